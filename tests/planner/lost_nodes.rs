//! Nodes that die or are deleted, while their instances run on.

use scaleplan::Plan;
use serde_json::{Value, json};

use crate::scale_down::{fate, push, with};
use crate::{added, ago, merged, outcomes, plan, pod_of, refusal_codes, small_group, small_node, stable_plan};

fn id(name: &str) -> String {
    format!("aws:///a/{name}")
}

fn instance(name: &str, field: &str, minutes: i64) -> Value {
    json!({"providerID": id(name), field: ago(minutes)})
}

fn cluster(instances: Vec<Value>) -> Value {
    let group = merged(small_group("g", 9), json!({"instances": instances, "selector": null}));
    json!({"nodeGroups": [group], "nodes": [], "pods": []})
}

/// Adds a member that joined so many minutes ago.
fn with_node(mut snapshot: Value, name: &str, minutes: i64, patch: Value) -> Value {
    push(&mut snapshot["nodeGroups"][0], "instances", json!({"providerID": id(name)}));
    let own = json!({"metadata": {"creationTimestamp": ago(minutes)}, "spec": {"providerID": id(name)}});
    push(&mut snapshot, "nodes", merged(merged(small_node(name, "g"), own), patch));
    snapshot
}

/// It was bound so many minutes ago.
fn with_volume(snapshot: Value, key: &str, host: &str, minutes: i64) -> Value {
    let here = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [host]}]});
    let spec = json!({"claimRef": {"namespace": "db", "name": "data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}});
    let metadata = json!({"name": "disk", "creationTimestamp": ago(minutes)});
    merged(snapshot, json!({"persistentVolumes": [{"metadata": metadata, "spec": spec, "status": {"phase": "Bound"}}]}))
}

fn not_ready(status: &str, minutes: i64) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": ago(minutes)}]}})
}

/// Each instance's short name, with the reason.
fn ended(plan: &Plan) -> Vec<String> {
    let all = plan.node_groups.iter().flat_map(|group| &group.terminations);
    all.map(|it| format!("{} {}", it.instance.trim_start_matches(&id("")), it.code)).collect()
}

fn warns(plan: &Plan, code: &str) -> bool {
    plan.warnings.iter().any(|warning| warning.code.to_string() == code)
}

#[test]
fn an_instance_that_may_hold_a_volume_is_never_ended() {
    for key in ["kubernetes.io/hostname", "topology.topolvm.io/node", "openebs.io/nodeid"] {
        for field in ["launchedAt", "firstSeenAt", "nodeLostAt"] {
            let found = plan(&with_volume(cluster(vec![instance("i-1", field, 600)]), key, "ip-10-0-0-7", 300));
            assert_eq!((ended(&found), warns(&found, "NodeLost")), (vec![], true), "{key}, {field}");
            assert_eq!(found.node_groups[0].instances_with_data, [id("i-1").as_str()]);
        }
    }
}

#[test]
fn one_that_cannot_be_the_volumes_host_still_goes() {
    let stuck = || cluster(vec![instance("pool-x7k2", "launchedAt", 60)]);
    let host = "kubernetes.io/hostname";
    let launched_later = with_volume(stuck(), host, "ip-10-0-0-7", 300);
    let named_otherwise = with_volume(stuck(), host, "pool-m4q9", 30);
    let labels = json!({"metadata": {"labels": {host: "db-1"}}});
    let host_is_here = with_node(with_volume(stuck(), host, "db-1", 30), "db-1", 600, labels);
    let zonal = with_volume(stuck(), "topology.kubernetes.io/zone", "b", 30);
    let released =
        with(with_volume(stuck(), host, "db-1", 30), &[("persistentVolumes|0|status|phase", json!("Released"))]);
    let of_a_disk_type = with_volume(stuck(), "disk-type.gke.io/pd-ssd", "true", 30);
    let mut in_another_zone = with(with_volume(stuck(), host, "db-1", 30), &[("nodeGroups|0|zones", json!(["a"]))]);
    let term = &mut in_another_zone["persistentVolumes"][0]["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0];
    push(term, "matchExpressions", json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["b"]}));
    for snapshot in [launched_later, named_otherwise, host_is_here, zonal, released, of_a_disk_type, in_another_zone] {
        assert_eq!(ended(&plan(&snapshot)), ["pool-x7k2 NeverJoined"], "{snapshot}");
    }
    let named = with_volume(stuck(), host, "pool-x7k2", 300);
    let id = ("nodeGroups|0|instances|0|providerID", json!("metal://pool-x7k2"));
    let numbered_apart = with(with_volume(stuck(), host, "pool-m4q9", 30), &[id]);
    let label = ("nodeGroups|0|template|labels|kubernetes.io/hostname", json!("any"));
    for snapshot in [named, numbered_apart, with(with_volume(stuck(), host, "db-1", 30), &[label])] {
        assert_eq!(ended(&plan(&snapshot)), [""; 0], "{snapshot}");
    }
}

#[test]
fn a_volume_that_cannot_be_read_keeps_every_instance() {
    let unreadable = json!([{"kind": "PersistentVolume", "name": "disk"}]);
    let snapshot = with(cluster(vec![instance("i-1", "launchedAt", 60)]), &[("unreadableObjects", unreadable)]);
    assert_eq!(ended(&plan(&snapshot)), [""; 0]);
}

#[test]
fn an_old_instance_gets_its_whole_time_from_when_it_lost_its_node() {
    let lost =
        |minutes| cluster(vec![merged(instance("i-1", "nodeLostAt", minutes), json!({"launchedAt": ago(9000)}))]);
    assert_eq!(ended(&plan(&lost(14))), [""; 0]);
    assert_eq!(ended(&plan(&lost(16))), ["i-1 NodeLost"]);
    for (option, value) in [("enabled", json!(false)), ("pausedUntil", ago(-5))] {
        assert_eq!(ended(&plan(&with(lost(16), &[(&format!("options|scaleDown|{option}"), value)]))), [""; 0]);
    }
}

#[test]
fn a_lost_node_is_no_room_and_no_failure_of_its_group() {
    let snapshot = with(cluster(vec![instance("i-1", "nodeLostAt", 1)]), &[("pods", json!([pod_of("web", "3", "")]))]);
    let found = stable_plan(&snapshot);
    assert_eq!((added(&found), found.node_groups[0].join_failed_at), (vec![("g", 1)], None));
}

#[test]
fn many_lost_nodes_are_an_outage() {
    let losing = |lost: usize, working: usize| {
        let snapshot = cluster((0..lost).map(|it| instance(&format!("i-{it}"), "nodeLostAt", 60)).collect());
        plan(&(0..working).fold(snapshot, |snapshot, it| with_node(snapshot, &format!("n-{it}"), 600, json!({}))))
    };
    for (lost, working, is_outage) in [(2, 5, false), (2, 1, true), (4, 20, true)] {
        let found = losing(lost, working);
        assert_eq!((ended(&found).is_empty(), warns(&found, "NodeLost")), (is_outage, is_outage), "{lost} of them");
    }
}

#[test]
fn a_foreign_node_keeps_one_instance_unless_it_runs_pods() {
    let mut snapshot = cluster((0..3).map(|it| instance(&format!("i-{it}"), "launchedAt", 60 + it)).collect());
    let own = json!({"metadata": {"creationTimestamp": ago(50)}, "spec": {"providerID": "k3s://stranger"}});
    push(&mut snapshot, "nodes", merged(small_node("stranger", "other"), own));
    assert_eq!(ended(&plan(&snapshot)).len(), 2);
    push(&mut snapshot, "pods", pod_of("web", "1", "stranger"));
    assert_eq!(ended(&plan(&snapshot)).len(), 0);
    let long_there = with(snapshot, &[("nodes|0|metadata|creationTimestamp", ago(9000))]);
    assert_eq!(ended(&plan(&long_there)).len(), 2);
}

#[test]
fn a_young_node_that_was_ready_and_died_is_no_room() {
    let waiting =
        |status| with_node(with(cluster(vec![]), &[("pods", json!([pod_of("web", "3", "")]))]), "n", 4, status);
    assert_eq!(outcomes(&plan(&waiting(not_ready("False", 4))))["default/web"], "fitsUpcoming");
    let mut has_run_a_pod = waiting(not_ready("False", 4));
    push(&mut has_run_a_pod, "pods", merged(pod_of("old", "100m", "n"), json!({"status": {"phase": "Running"}})));
    let taint = json!([{"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}]);
    let lost_its_network =
        with(has_run_a_pod.clone(), &[("nodes|0|status|conditions", json!([])), ("nodes|0|spec|taints", taint)]);
    let tolerant = with(lost_its_network.clone(), &[("pods|1|spec|tolerations", json!([{"operator": "Exists"}]))]);
    assert_eq!(outcomes(&plan(&tolerant))["default/web"], "fitsUpcoming");
    for snapshot in [waiting(not_ready("Unknown", 4)), waiting(not_ready("False", 1)), has_run_a_pod, lost_its_network]
    {
        assert_eq!(added(&stable_plan(&snapshot)), [("g", 1)], "{snapshot}");
    }
}

#[test]
fn a_group_whose_nodes_die_one_after_the_other_is_not_grown_without_end() {
    let snapshot = with(cluster(vec![]), &[("pods", json!([pod_of("web", "3", "")]))]);
    let first = with_node(snapshot, "first", 9, not_ready("Unknown", 6));
    let found = stable_plan(&with_node(first, "second", 4, not_ready("Unknown", 1)));
    assert_eq!((added(&found), refusal_codes(&found)), (vec![], vec!["Backoff".into()]));
}

/// One node in zone a, with this status and no pod, and two busy ones in zone b.
fn uneven_zones(status: Value) -> Value {
    let zone = |zone| json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}});
    let mut snapshot = with_node(cluster(vec![]), "lone", 600, merged(zone("a"), status));
    for name in ["b1", "b2"] {
        snapshot = with_node(snapshot, name, 600, zone("b"));
        push(&mut snapshot, "pods", pod_of(name, "3", name));
    }
    let changes = [
        ("nodeGroups|0|zones", json!(["a", "b"])),
        ("nodeGroups|0|scaleDown|rebalancesZones", json!(true)),
        ("unneededSince|lone", ago(120)),
    ];
    with(snapshot, &changes)
}

#[test]
fn in_a_smaller_zone_a_dead_node_is_replaced_and_an_idle_one_is_told_of() {
    let removals = plan(&uneven_zones(not_ready("Unknown", 120))).scale_down.removals;
    assert_eq!(removals.iter().map(|it| (it.node.as_str(), it.replace)).collect::<Vec<_>>(), [("lone", true)]);
    let idle = uneven_zones(json!({}));
    assert_eq!((fate(&idle, "lone"), warns(&plan(&idle), "ZoneBalance")), ("ZoneBalance".into(), true));
}

#[test]
fn a_failure_that_a_caller_keeps_sending_expires() {
    let failed = |minutes| {
        let spot = merged(small_group("spot", 9), json!({"failure": {"code": "Dry", "at": ago(minutes)}}));
        let sure = merged(small_group("sure", 9), json!({"hourlyCost": 3}));
        stable_plan(&json!({"nodeGroups": [spot, sure], "pods": [pod_of("web", "3", "")]}))
    };
    assert_eq!(added(&failed(20)), [("sure", 1)]);
    assert_eq!(added(&failed(40)), [("spot", 1)]);
}
