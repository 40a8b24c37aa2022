//! Scale-down, as the scheduler and the Eviction API would let it happen.

use serde_json::{Value, json};

use crate::plan;
use crate::random::HOST;
use crate::scale_down::{cluster, fate, pod, push, with};

fn with_hostnames(mut snapshot: Value) -> Value {
    for node in snapshot["nodes"].as_array_mut().unwrap() {
        node["metadata"]["labels"][HOST] = node["metadata"]["name"].clone();
    }
    snapshot
}

fn dead() -> Value {
    json!([{"type": "Ready", "status": "Unknown"}])
}

fn term(app: &str) -> Value {
    json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}})
}

/// Node `a` has a pod of 1 CPU, and one of 2 that must be beside it.
fn with_a_pair(others: &[(&str, u32)]) -> Value {
    let mut snapshot = with_hostnames(cluster(&[&[("a", 1)], others].concat()));
    snapshot["pods"][0]["metadata"]["labels"]["app"] = json!("cache");
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term("cache")]}});
    push(&mut snapshot, "pods", with(pod("follower", "a", 2), &[("spec|affinity", affinity)]));
    snapshot
}

#[test]
fn a_pod_goes_to_the_emptiest_node_and_its_follower_must_fit_there() {
    let roomy = with_a_pair(&[("b", 7), ("c", 5)]);
    assert_eq!(fate(&roomy, "a"), "removed");
    let mut with_a_tiny_node = roomy;
    let tiny = json!({"cpu": 2, "memory": "4Gi", "pods": 9});
    let node = json!({"metadata": {"name": "tiny", "labels": {HOST: "tiny"}}, "status": {"allocatable": tiny}});
    push(&mut with_a_tiny_node, "nodes", node);
    assert_eq!(fate(&with_a_tiny_node, "a"), "NoPlaceToMovePods");
}

#[test]
fn a_drain_under_way_is_judged_as_it_was_planned() {
    let taint = json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]);
    let found = plan(&with(with_a_pair(&[("b", 7), ("c", 5)]), &[("nodes|0|spec|taints", taint)]));
    let places: Vec<_> = found.scale_down.displaced.iter().map(|it| it.node.as_deref()).collect();
    assert_eq!(places, [Some("c"), Some("c")]);
}

#[test]
fn where_a_small_pod_could_take_a_large_ones_only_room_they_go_in_order() {
    let mut snapshot = cluster(&[("a", 1), ("b", 5), ("c", 7)]);
    push(&mut snapshot, "pods", pod("large", "a", 3));
    let removal = plan(&snapshot).scale_down.removals.remove(0);
    assert_eq!((removal.in_order, removal.moves[0].pod.as_str()), (true, "default/large"));
}

#[test]
fn preferences_outweigh_emptiness() {
    let destination = |changes: &[(&str, Value)]| {
        let snapshot = with(with_hostnames(cluster(&[("a", 1), ("b", 5), ("c", 6)])), changes);
        plan(&snapshot).scale_down.removals[0].moves[0].node.to_string()
    };
    let preferring = |kind: &str, key: &str, term: Value| {
        (
            "pods|0|spec|affinity",
            json!({kind: {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, key: term}]}}),
        )
    };
    let on_c = json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": ["c"]}]});
    let db_on_c = ("pods|2|metadata|labels|app", json!("db"));
    assert_eq!(destination(&[]), "b");
    assert_eq!(destination(&[preferring("nodeAffinity", "preference", on_c)]), "c");
    assert_eq!(destination(&[db_on_c.clone(), preferring("podAffinity", "podAffinityTerm", term("db"))]), "c");
    assert_eq!(destination(&[db_on_c, preferring("podAntiAffinity", "podAffinityTerm", term("web"))]), "c");
    assert_eq!(destination(&[("nodes|1|spec|taints", json!([{"key": "x", "effect": "PreferNoSchedule"}]))]), "c");
}

#[test]
fn a_draining_node_is_a_spread_domain_unless_taints_are_honoured() {
    let fate_with = |policy: &str, min_domains: u32| {
        let mut spread = term("web");
        spread["maxSkew"] = json!(1);
        spread["nodeTaintsPolicy"] = json!(policy);
        spread["minDomains"] = json!(min_domains);
        let snapshot = with_hostnames(cluster(&[("a", 1), ("b", 5), ("c", 5)]));
        fate(&with(snapshot, &[("pods|0|spec|topologySpreadConstraints", json!([spread]))]), "a")
    };
    assert_eq!(fate_with("Honor", 2), "removed");
    assert_eq!(fate_with("Honor", 3), "NoPlaceToMovePods");
    assert_eq!(fate_with("Ignore", 2), "NoPlaceToMovePods");
}

#[test]
fn a_dead_or_cordoned_node_goes_before_a_live_one() {
    for fault in [("nodes|1|status|conditions", dead()), ("nodes|1|spec|unschedulable", json!(true))] {
        let snapshot = with(cluster(&[("a", 0), ("b", 0)]), &[fault, ("nodeGroups|0|minSize", json!(1))]);
        assert_eq!([fate(&snapshot, "a"), fate(&snapshot, "b")], ["NodeGroupMinSizeReached", "removed"]);
        assert!(!plan(&snapshot).scale_down.removals[0].replace);
    }
}

#[test]
fn a_dead_node_at_the_minimum_is_replaced_whatever_its_daemons_request() {
    let changes = [
        ("nodes|0|status|conditions", dead()),
        ("pods|0|metadata|ownerReferences|0|kind", json!("DaemonSet")),
        ("nodeGroups|0|minSize", json!(2)),
    ];
    let snapshot = with(cluster(&[("a", 7), ("b", 0)]), &changes);
    let removals = plan(&snapshot).scale_down.removals;
    assert!(matches!(&removals[..], [only] if only.node == "a" && only.replace), "{removals:?}");
    assert_eq!(fate(&with(snapshot, &[("nodeGroups|0|suspended", json!(true))]), "a"), "NodeGroupMinSizeReached");
}

#[test]
fn an_empty_node_stays_for_pods_that_are_about_to_lose_theirs() {
    let cordoned = ("nodes|0|spec|unschedulable", json!(true));
    let deleted = ("pods|0|metadata|deletionTimestamp", json!("2026-01-05T10:05:00Z"));
    let owner = |kind: &str| ("pods|0|metadata|ownerReferences|0|kind", json!(kind));
    let taint = |key: &str| ("nodes|0|spec|taints", json!([{"key": key, "effect": "NoSchedule"}]));
    let terminating = ("nodeGroups|0|instances", json!([{"nodeName": "a", "state": "terminating"}]));
    let cases = [
        (vec![terminating], "ReceivesPods"),
        (vec![taint("aws-node-termination-handler/spot-itn")], "ReceivesPods"),
        (vec![("nodes|0|status|conditions", dead())], "ReceivesPods"),
        (vec![taint("ToBeDeletedByClusterAutoscaler"), deleted.clone(), owner("Kafka")], "ReceivesPods"),
        (vec![cordoned.clone(), deleted.clone(), owner("StatefulSet")], "ReceivesPods"),
        // Its replacement exists already.
        (vec![cordoned.clone(), deleted], "removed"),
        (vec![cordoned], "removed"),
    ];
    for (changes, expected) in cases {
        assert_eq!(fate(&with(cluster(&[("a", 6), ("b", 0)]), &changes), "b"), expected, "{changes:?}");
    }
}

#[test]
fn a_budget_holds_only_the_pods_that_the_eviction_api_would() {
    let crashing = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]});
    let fate_with = |status: &Value, policy: &str, healthy: u32| {
        let spec = json!({"selector": {}, "unhealthyPodEvictionPolicy": policy});
        let counts = json!({"disruptionsAllowed": 0, "currentHealthy": healthy, "desiredHealthy": 1});
        let budgets = json!([{"metadata": {"name": "web"}, "spec": spec, "status": counts}]);
        let changes = [("podDisruptionBudgets", budgets), ("pods|0|status", status.clone())];
        fate(&with(cluster(&[("a", 1), ("b", 5)]), &changes), "a")
    };
    assert_eq!(fate_with(&crashing, "AlwaysAllow", 0), "removed");
    assert_eq!(fate_with(&crashing, "IfHealthyBudget", 1), "removed");
    assert_eq!(fate_with(&json!({"phase": "Pending"}), "IfHealthyBudget", 0), "removed");
    assert_eq!(fate_with(&crashing, "IfHealthyBudget", 0), "DisruptionBudget");
    assert_eq!(fate_with(&json!({"phase": "Running"}), "AlwaysAllow", 1), "DisruptionBudget");
}

#[test]
fn karpenters_mark_holds_a_pod_or_a_node() {
    let marked = |path| with(cluster(&[("a", 1), ("b", 5)]), &[(path, json!({"karpenter.sh/do-not-disrupt": "true"}))]);
    assert_eq!(fate(&marked("pods|0|metadata|annotations"), "a"), "BlockedByPod");
    assert_eq!(fate(&marked("nodes|0|metadata|annotations"), "a"), "ScaleDownDisabledAnnotation");
}

#[test]
fn a_node_with_parts_of_gpus_is_judged_by_those() {
    for resource in ["nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared"] {
        let has = format!("nodes|0|status|allocatable|{resource}");
        let takes = format!("pods|0|spec|containers|0|resources|requests|{resource}");
        assert_eq!(
            fate(
                &with(cluster(&[("a", 5), ("b", 3)]), &[(&has, json!(2)), ("nodes|1|metadata|labels", json!({}))]),
                "a"
            ),
            "removed"
        );
        let busy = with(cluster(&[("a", 1), ("b", 5)]), &[(&has, json!(2)), (&takes, json!(2))]);
        assert_eq!(fate(&busy, "a"), "NotUnderutilized");
    }
}

#[test]
fn a_virtual_node_does_not_make_up_the_minimum() {
    let mut snapshot = with(cluster(&[("a", 0)]), &[("options|scaleDown|minCoresTotal", json!(8))]);
    let metadata = json!({"name": "virtual", "labels": {"type": "virtual-kubelet"}});
    push(&mut snapshot, "nodes", json!({"metadata": metadata, "status": {"allocatable": {"cpu": 9000}}}));
    assert_eq!(fate(&snapshot, "a"), "ClusterMinimumReached");
}

#[test]
fn a_node_that_is_due_but_must_wait_its_turn_still_draws_pods() {
    let mut snapshot = with_a_pair(&[("b", 5), ("tiny", 0)]);
    snapshot["nodes"][2]["status"]["allocatable"] = json!({"cpu": 2, "memory": "4Gi", "pods": 9});
    push(&mut snapshot, "pods", pod("idle-1", "tiny", 0));
    push(&mut snapshot, "pods", pod("idle-2", "tiny", 0));
    push(&mut snapshot, "pods", pod("idle-3", "tiny", 0));
    assert_eq!([fate(&snapshot, "a"), fate(&snapshot, "tiny")], ["NoPlaceToMovePods", "removed"]);
}

#[test]
fn a_leader_is_scored_against_all_nodes_of_a_large_cluster() {
    let names: Vec<_> = (10..40).map(|number| format!("b{number}")).collect();
    let nearly_full = names.iter().map(|name| (name.as_str(), 7));
    assert_eq!(fate(&with_a_pair(&nearly_full.chain([("c", 5)]).collect::<Vec<_>>()), "a"), "removed");
}

#[test]
fn a_cordoned_node_that_stays_does_not_make_up_the_minimum() {
    let changes = [("nodes|1|spec|unschedulable", json!(true)), ("nodeGroups|0|minSize", json!(1))];
    assert_eq!(fate(&with(cluster(&[("a", 0), ("b", 6)]), &changes), "a"), "NodeGroupMinSizeReached");
}

#[test]
fn dead_nodes_are_replaced_one_at_a_time() {
    let changes = [
        ("nodes|0|status|conditions", dead()),
        ("nodes|1|status|conditions", dead()),
        ("nodeGroups|0|minSize", json!(2)),
    ];
    let snapshot = with(cluster(&[("a", 0), ("b", 0)]), &changes);
    assert_eq!([fate(&snapshot, "a"), fate(&snapshot, "b")], ["removed", "RemovalLimit"]);
}

#[test]
fn no_pod_waits_for_a_young_machine_that_the_cloud_has_stopped() {
    let changes = [
        ("now", json!("2026-01-05T10:00:00Z")),
        ("nodes|0|metadata|creationTimestamp", json!("2026-01-05T09:58:00Z")),
        ("nodes|0|status|conditions", json!([{"type": "Ready", "status": "False"}])),
        ("pods", json!([pod("waiting", "", 6)])),
    ];
    let snapshot = with(cluster(&[("a", 0)]), &changes);
    for (state, upcoming_and_added) in [("running", (1, 0)), ("stopped", (0, 1))] {
        let instances = json!([{"nodeName": "a", "state": state}]);
        let found = plan(&with(snapshot.clone(), &[("nodeGroups|0|instances", instances)]));
        assert_eq!((found.fits_upcoming.len(), found.summary.added_nodes), upcoming_and_added, "{state}");
    }
}
