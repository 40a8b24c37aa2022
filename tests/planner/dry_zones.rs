//! A group in several zones, of which some have no capacity.

use scaleplan::model::Time;
use serde_json::{Value, json};

use crate::random::{ZONE, ZONES};
use crate::scale_down::with;
use crate::{NOW, added, merged, plan, pod_of, refusal_codes, remembering, seeds, small_group, stable_plan};

fn seconds_ago(seconds: i64) -> Value {
    json!(NOW.parse::<Time>().unwrap().plus(-seconds))
}

/// The cheap group is in three zones, and has a full node in each of `zones`. Its last launch has failed in `dry`.
fn cluster(zones: &[&str], dry: &[&str], pending: Vec<Value>) -> Value {
    let (mut nodes, mut pods) = (Vec::new(), pending);
    for (number, zone) in zones.iter().enumerate() {
        let name = format!("n{number}");
        let metadata =
            json!({"name": name, "labels": {"group": "cheap", ZONE: zone}, "creationTimestamp": seconds_ago(3600)});
        nodes.push(json!({"metadata": metadata, "status": {"allocatable": {"cpu": 4, "memory": "16Gi", "pods": 50}}}));
        pods.push(pod_of(&format!("on-{name}"), "4", &name));
    }
    let error = json!({"code": "OutOfCapacity", "at": seconds_ago(10), "zones": dry});
    let cheap = merged(small_group("cheap", 50), json!({"zones": ZONES, "launchError": error}));
    let dear = merged(small_group("dear", 50), json!({"zones": ["d"], "hourlyCost": 5}));
    json!({"nodeGroups": [cheap, dear], "nodes": nodes, "pods": pods})
}

fn anywhere() -> Value {
    pod_of("anywhere", "3", "")
}

fn in_zone(zone: &str) -> Value {
    merged(pod_of(&format!("in-{zone}"), "3", ""), json!({"spec": {"nodeSelector": {ZONE: zone}}}))
}

#[test]
fn the_group_grows_while_any_of_its_zones_has_capacity() {
    let grown =
        |dry: &[&str]| stable_plan(&cluster(&["a", "b"], dry, vec![anywhere()])).scale_ups[0].node_group.clone();
    assert_eq!([grown(&["c"]), grown(&["a", "c"]), grown(&ZONES), grown(&[])], ["cheap", "cheap", "dear", "dear"]);
}

#[test]
fn zones_that_fail_one_after_the_other_add_up() {
    let first = plan(&cluster(&["a"], &["a", "b"], vec![]));
    assert_eq!(added(&plan(&remembering(&cluster(&["a"], &["c"], vec![anywhere()]), &first))), [("dear", 1)]);
}

#[test]
fn only_a_pod_that_needs_the_dry_zone_is_refused() {
    let found = stable_plan(&cluster(&[["a"; 7], ["b"; 7]].concat(), &["c"], vec![in_zone("a"), in_zone("c")]));
    assert_eq!((added(&found), &found.rejections[0].pods), (vec![("cheap", 2)], &vec!["default/in-c".to_owned()]));
    assert!(refusal_codes(&found).contains(&"Backoff".to_owned()), "{:?}", refusal_codes(&found));
}

#[test]
fn the_zone_is_tried_again_after_the_backoff_or_once_an_instance_has_come_there() {
    let snapshot = cluster(&["a", "b", "c"], &["c"], vec![in_zone("c")]);
    let is_refused = |changes: &[(&str, Value)]| !plan(&with(snapshot.clone(), changes)).rejections.is_empty();
    assert!(is_refused(&[]));
    assert!(!is_refused(&[("nodeGroups|0|launchError|at", seconds_ago(301))]));
    assert!(!is_refused(&[("nodes|2|metadata|creationTimestamp", seconds_ago(0))]));
}

#[test]
fn an_unfilled_target_is_given_up_if_the_cloud_does_not_turn_to_another_zone() {
    let failed = |seconds: i64| {
        let changes = [("nodeGroups|0|targetSize", json!(3)), ("nodeGroups|0|launchError|at", seconds_ago(seconds))];
        plan(&with(cluster(&["a", "b"], &["c"], vec![anywhere()]), &changes))
    };
    assert_eq!(added(&failed(60)), []);
    assert_eq!(added(&failed(100)), [("dear", 1)]);
}

#[test]
fn no_node_is_planned_in_a_dry_zone() {
    for (seed, mut rng) in seeds() {
        let zones: Vec<_> = (0..rng.usize(1..6)).map(|_| ZONES[rng.usize(..3)]).collect();
        let dry = ZONES[rng.usize(..3)];
        let spread = json!([{"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
                             "labelSelector": {"matchLabels": {"app": "web"}}}]);
        let spread = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"topologySpreadConstraints": spread}});
        let kinds = [anywhere(), in_zone("a"), in_zone("b"), merged(pod_of("web", "2", ""), spread)];
        let pods = kinds.into_iter().map(|pod| merged(pod, json!({"replicas": rng.u8(1..6)})));
        let found = stable_plan(&cluster(&zones, &[dry], pods.collect()));
        let mut planned = found.scale_ups.iter().flat_map(|it| &it.nodes);
        assert!(planned.all(|node| node.zone.as_deref() != Some(dry)), "seed {seed}");
    }
}
