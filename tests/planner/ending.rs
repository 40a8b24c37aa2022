//! Nodes that are about to go whatever a plan decides: the cloud ends them, or someone drains them.

use scaleplan::model::api::ActionCode;
use scaleplan::model::state::{Digest, State};
use serde_json::{Value, json};

use crate::consolidation::with_other_group;
use crate::platform::Platform;
use crate::scale_down::{cluster, fate, pod, push, with};
use crate::{NOW, added, ago, plan, remembering};

fn tainted(key: &str) -> (&'static str, Value) {
    ("nodes|0|spec|taints", json!([{"key": key, "effect": "NoSchedule"}]))
}

fn ends_in(minutes: i64) -> (&'static str, Value) {
    ("nodeGroups|0|instances", json!([{"nodeName": "a", "endsAt": ago(-minutes)}]))
}

#[test]
fn each_kind_of_notice_buys_at_once_and_a_reclaim_does_so_in_another_group() {
    let preempted = json!([{"type": "Ready", "status": "True"}, {"type": "PreemptionScheduled", "status": "True"}]);
    let cases = [
        (tainted("aws-node-termination-handler/spot-itn"), "other"),
        (tainted("cloud.google.com/impending-node-termination"), "other"),
        (("nodes|0|status|conditions", preempted), "other"),
        (ends_in(2), "other"),
        (tainted("aws-node-termination-handler/scheduled-maintenance"), "g"),
    ];
    for (notice, group) in cases {
        let found = plan(&with(with_other_group(&[("a", 5)], 8, 2.0), std::slice::from_ref(&notice)));
        assert_eq!(added(&found), [(group, 1)], "{notice:?}");
        assert!(found.scale_down.unneeded.is_empty() && found.scale_down.removals.is_empty(), "{notice:?}");
    }
}

#[test]
fn a_group_that_is_being_reclaimed_still_grows_if_no_other_can() {
    assert_eq!(added(&plan(&with(cluster(&[("a", 5)]), &[ends_in(2)]))), [("g", 1)]);
}

#[test]
fn only_the_pods_without_room_get_a_node_and_the_drain_begins_once_all_have_it() {
    let found = plan(&with(cluster(&[("a", 1), ("b", 5)]), &[tainted("aws-node-termination-handler/spot-itn")]));
    assert_eq!((added(&found), found.scale_down.unneeded.len()), (vec![], 0));
    assert_eq!(found.scale_down.removals.iter().map(|it| it.code).collect::<Vec<_>>(), [ActionCode::Ending]);
}

#[test]
fn a_node_that_its_group_is_ending_gets_room_and_is_not_ended_again() {
    let notice = [tainted("aws-node-termination-handler/asg-lifecycle-termination")];
    assert_eq!(added(&plan(&with(cluster(&[("a", 5)]), &notice))), [("g", 1)]);
    for pods in [0, 1] {
        assert_eq!(fate(&with(cluster(&[("a", pods), ("b", 5)]), &notice), "a"), "Leaving");
    }
}

#[test]
fn without_room_the_drain_begins_in_time_for_the_grace_periods() {
    let with_grace = |seconds| {
        with(cluster(&[("a", 5)]), &[ends_in(2), ("pods|0|spec|terminationGracePeriodSeconds", json!(seconds))])
    };
    assert_eq!([fate(&with_grace(30), "a"), fate(&with_grace(110), "a")], ["Leaving", "removed"]);
}

#[test]
fn the_pods_of_a_spot_node_never_wait_and_get_one_node() {
    let mut platform = Platform::new(&[("spot", 1, 1.0), ("sure", 0, 3.0)], 3, 1);
    let ends_at = platform.now.plus(120);
    platform.machines.get_mut("spot-1").unwrap().instance = json!({"endsAt": ends_at});
    while platform.now < ends_at {
        platform.turn();
        assert_eq!(platform.waiting_pods(), 0);
    }
    assert!(platform.has_settled_at(&[0, 1]));
    assert_eq!((platform.launches, platform.evictions), (1, 3));
}

const ADVICE: &str = "aws-node-termination-handler/rebalance-recommendation";

/// Node `a` has a pod that holds it, and a drain that is past its taint.
fn held_and_draining(mut snapshot: Value) -> Value {
    let taints = [ADVICE, "ToBeDeletedByClusterAutoscaler"].map(|key| json!({"key": key, "effect": "NoSchedule"}));
    snapshot["nodes"][0]["spec"] = json!({"taints": taints});
    let pods = ["on-a", "free"].map(|name| json!({"pod": Digest::of(&format!("default/{name}  0"))}));
    snapshot["pods"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["metadata"]["creationTimestamp"] = json!("1970-01-01T00:00:00Z"));
    let drain = json!({"pods": pods, "nodeGroup": "g", "instance": "a", "code": "Ending", "mayBeReady": true, "phase": "evicting", "since": NOW});
    let mut state: State = serde_json::from_value(json!({"drains": {"a": drain}})).unwrap();
    state.unneeded_since.insert(Digest::of("b"), serde_json::from_value(ago(60)).unwrap());
    with(
        snapshot,
        &[
            ("pods|0|metadata|ownerReferences", json!([])),
            ("unneededSince", json!(null)),
            ("state", json!(state.encode())),
        ],
    )
}

#[test]
fn a_node_that_waits_for_its_end_holds_up_no_other_drain() {
    assert_eq!(fate(&held_and_draining(cluster(&[("a", 5), ("b", 1), ("c", 5)])), "b"), "removed");
}

#[test]
fn a_pod_that_holds_an_ending_node_is_not_evicted_even_if_that_is_not_ready() {
    for is_ready in ["True", "Unknown"] {
        let mut snapshot = cluster(&[("a", 5), ("c", 5)]);
        push(&mut snapshot, "pods", pod("free", "a", 1));
        let snapshot = held_and_draining(snapshot);
        let actions =
            plan(&with(snapshot, &[("nodes|0|status|conditions", json!([{"type": "Ready", "status": is_ready}]))]))
                .actions;
        let evicted: Vec<_> = actions.iter().filter_map(|it| json!(it)["pod"].as_str().map(String::from)).collect();
        assert_eq!(evicted, ["default/free"], "{is_ready}");
    }
}

#[test]
fn rebalance_advice_buys_nothing_for_a_pod_that_may_not_be_evicted() {
    let held = ("pods|0|metadata|annotations", json!({"karpenter.sh/do-not-disrupt": "true"}));
    let bought = |notice| plan(&with(cluster(&[("a", 5)]), &[notice, held.clone()])).summary.added_nodes;
    assert_eq!([bought(tainted(ADVICE)), bought(ends_in(2))], [0, 1]);
}

/// Five pods, which need a whole other node.
fn cordoned() -> Value {
    let mut snapshot = with(cluster(&[("a", 1)]), &[("nodes|0|spec|unschedulable", json!(true))]);
    (1..5).for_each(|index| push(&mut snapshot, "pods", pod(&format!("web-{index}"), "a", 1)));
    snapshot
}

#[test]
fn a_cordon_buys_nothing_until_a_pod_is_evicted_and_then_for_all() {
    let first = plan(&cordoned());
    assert_eq!(added(&first), []);

    let evicted = json!([{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]);
    let stopping =
        with(cordoned(), &[("pods|0|status|conditions", evicted), ("pods|0|metadata|deletionTimestamp", json!(NOW))]);
    let made_again =
        with(remembering(&cordoned(), &first), &[("pods|0", pod("successor", "", 1)), ("unneededSince", json!(null))]);
    for snapshot in [stopping, made_again] {
        let found = plan(&snapshot);
        assert_eq!((added(&found), found.scale_down.displaced.len()), (vec![("g", 1)], 4));
    }
}

#[test]
fn a_pod_that_ends_by_itself_on_a_cordoned_node_buys_nothing() {
    let mut later = with(remembering(&cordoned(), &plan(&cordoned())), &[("unneededSince", json!(null))]);
    later["pods"].as_array_mut().unwrap().pop();
    assert_eq!(added(&plan(&later)), []);
}
