//! Which replacements are worth making and can be carried out, and several of them at once.

use serde_json::{Value, json};

use crate::consolidation::{begun, dear, due, failures, group, next, verdict, with_new_node, with_other_group};
use crate::platform::Platform;
use crate::random::ZONE;
use crate::scale_down::{cluster, fate, pod, push, with};
use crate::{NOW, added, ago, plan, state_of};

const REPLACED: &str = "replace a by 1 node of group other";
const HOST: &str = "kubernetes.io/hostname";
const ARCH: &str = "kubernetes.io/arch";

#[test]
fn a_running_job_holds_its_node_against_consolidation_only() {
    let job = ("pods|0|metadata|ownerReferences|0|kind", json!("Job"));
    let safe = ("pods|0|metadata|annotations", json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}));
    assert_eq!(verdict(&with(dear(), std::slice::from_ref(&job))), "BlockedByPod");
    assert_eq!(verdict(&with(dear(), &[job.clone(), safe])), REPLACED);
    assert_eq!(fate(&with(cluster(&[("a", 1), ("b", 5)]), &[job]), "a"), "removed");
}

#[test]
fn a_pod_changes_its_architecture_only_if_it_or_a_sibling_shows_that_it_can() {
    let on_arm = [
        ("nodes|0|metadata|labels", json!({"pool": "g", ARCH: "amd64"})),
        ("nodeGroups|1|template|labels", json!({"pool": "other", ARCH: "arm64"})),
    ];
    let unproven = with(dear(), &on_arm);
    assert_eq!(verdict(&unproven), "NoSaving");

    let terms = json!([{"matchExpressions": [{"key": ARCH, "operator": "In", "values": ["amd64", "arm64"]}]}]);
    let either =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    assert_eq!(verdict(&with(unproven.clone(), &[("pods|0|spec|affinity", either)])), REPLACED);

    let mut proven = with(with_new_node(unproven, true), &[("nodes|1|metadata|labels", on_arm[1].1.clone())]);
    push(&mut proven, "pods", pod("sibling", "new", 5));
    assert_eq!(verdict(&proven), REPLACED);
}

fn softly_spread(mut snapshot: Value) -> Value {
    let spread = json!([{"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    snapshot["nodes"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["metadata"]["labels"][HOST] = it["metadata"]["name"].clone());
    snapshot["pods"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["spec"]["topologySpreadConstraints"] = spread.clone());
    snapshot
}

#[test]
fn a_soft_spread_allows_the_moves_that_keep_its_skew() {
    assert_eq!(verdict(&softly_spread(with_other_group(&[("a", 5), ("b", 7)], 6, 0.5))), REPLACED);
}

#[test]
fn replicas_that_are_softly_spread_over_two_zones_do_not_end_in_one() {
    let mut snapshot = softly_spread(with_other_group(&[("a", 5), ("b", 7)], 6, 0.5));
    for (index, zone) in ["x", "y"].into_iter().enumerate() {
        snapshot["nodes"][index]["metadata"]["labels"][ZONE] = json!(zone);
        snapshot["pods"][index]["spec"]["topologySpreadConstraints"][0]["topologyKey"] = json!(ZONE);
    }
    let in_zone = |zone| verdict(&with(snapshot.clone(), &[("nodeGroups|1|zones", json!([zone]))]));
    assert_eq!([in_zone("x"), in_zone("y"), in_zone("z")], [REPLACED, "AgainstPreference", REPLACED]);
}

#[test]
fn pods_that_need_each_other_are_not_moved_where_the_first_could_not_start() {
    let needs = |app| {
        let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}});
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    };
    let mut pair =
        with(with_other_group(&[("a", 3)], 6, 0.5), &[("nodes|0|metadata|labels", json!({"pool": "g", HOST: "a"}))]);
    push(
        &mut pair,
        "pods",
        with(pod("cache", "a", 2), &[("metadata|labels|app", json!("cache")), ("spec|affinity", needs("web"))]),
    );
    assert_eq!(verdict(&pair), REPLACED);
    assert_eq!(verdict(&with(pair, &[("pods|0|spec|affinity", needs("cache"))])), "NoSaving");
}

#[test]
fn new_nodes_must_serve_in_whichever_zones_they_land() {
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}});
    let together = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let mut snapshot =
        with(with_other_group(&[("a", 3)], 3, 0.3), &[("nodes|0|metadata|labels", json!({"pool": "g", ZONE: "x"}))]);
    push(
        &mut snapshot,
        "pods",
        with(pod("cache", "a", 3), &[("metadata|labels|app", json!("cache")), ("spec|affinity", together)]),
    );
    let in_zones = |zones| verdict(&with(snapshot.clone(), &[("nodeGroups|1|zones", zones)]));
    assert_eq!(
        [in_zones(json!(["x"])), in_zones(json!(["x", "y"]))],
        ["replace a by 2 nodes of group other", "NoSaving"]
    );
}

#[test]
fn at_one_price_the_group_of_the_lower_priority_loses_its_node() {
    for (priority, goes) in [(1, "a"), (-1, "new")] {
        let mut snapshot = with_new_node(with_other_group(&[("a", 1)], 6, 1.0), true);
        push(&mut snapshot, "pods", pod("second", "new", 1));
        let changes = [("nodeGroups|1|priority", json!(priority)), ("nodes|1|metadata|creationTimestamp", ago(60))];
        assert_eq!(plan(&with(snapshot, &changes)).scale_down.unneeded[0].node, goes);
    }
}

#[test]
fn a_replacement_begins_while_another_group_grows() {
    let mut snapshot = due(dear());
    push(
        &mut snapshot,
        "nodeGroups",
        with(group("busy", 8, 5.0), &[("targetSize", json!(1)), ("resizedAt", json!(NOW))]),
    );
    assert_eq!(added(&plan(&with(snapshot, &[("options|scaleDown|delayPerGroup", json!(true))]))), [("other", 1)]);
}

#[test]
fn a_node_that_stands_empty_serves_in_place_of_a_new_one() {
    let mut platform = Platform::new(&[("a-dear", 1, 3.0), ("cheap", 0, 1.0)], 3, 1);
    platform.groups.get_mut("cheap").unwrap().size = 1;
    platform.pass(3600);
    platform.options["consolidation"] = json!({"enabled": true});
    platform.groups.get_mut("cheap").unwrap().more = json!({"scaleDown": {"unneededSeconds": 600}});
    (0..60).for_each(|_| _ = platform.turn());
    assert!(platform.has_settled_at(&[0, 1]) && platform.launches == 1, "{}", platform.request());
}

#[test]
fn a_new_node_that_another_pod_got_to_first_is_still_its_replacements_own() {
    let mut snapshot = with_new_node(begun(), true);
    push(&mut snapshot, "pods", pod("stranger", "new", 1));
    assert_eq!(state_of(&plan(&snapshot)).disruptions[0].new[0].nodes, ["new"]);
}

#[test]
fn a_group_whose_node_proved_too_small_is_not_tried_for_the_next_old_node() {
    let too_small = with(with_new_node(begun(), true), &[("nodes|1|status|allocatable|cpu", json!(4))]);
    let failed = plan(&too_small);
    assert_eq!(failures(&failed), 1);

    // The small node has gone, and with it what the group's template had learnt.
    let another = with(due(with_other_group(&[("b", 5)], 6, 0.5)), &[("options|scaleDown|unneededSeconds", json!(0))]);
    let another =
        with(another, &[("options|scaleDown|delayAfterAddSeconds", json!(0)), ("nodeGroups|1|targetSize", json!(0))]);
    assert_eq!(plan(&another).consolidation.savings.len(), 1);
    assert_eq!(plan(&next(&another, &failed)).consolidation.savings, []);
}

#[test]
fn a_node_of_a_mixed_group_costs_what_its_own_type_does() {
    let mut snapshot = cluster(&[("a", 1), ("b", 1)]);
    for (node, kind) in ["m5.2xlarge", "r5.2xlarge"].into_iter().enumerate() {
        snapshot["nodes"][node]["metadata"]["labels"]["node.kubernetes.io/instance-type"] = json!(kind);
    }
    let removals = plan(&snapshot).scale_down.removals;
    assert_eq!((removals[0].node.as_str(), removals[0].hourly_cost), ("b", 0.504));
}
