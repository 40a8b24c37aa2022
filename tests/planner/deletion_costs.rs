//! Which pods get a deletion cost, and in which order a ReplicaSet would then delete them.

use std::collections::BTreeMap;

use scaleplan::model::api::Call;
use scaleplan::model::k8s::well_known::{DELETION_COST, OWN_DELETION_COST};
use serde_json::{Value, json};

use crate::random::ZONE;
use crate::scale_down::{cluster, pod, push, with};
use crate::{plan, remembering};

/// Each node has this many pods of one ReplicaSet, named after it.
fn fleet(loads: &[(&str, usize)]) -> Value {
    let nodes: Vec<_> = loads.iter().map(|(name, _)| (*name, 0)).collect();
    let mut snapshot =
        with(cluster(&nodes), &[("options|consolidation|enabled", json!(true)), ("unneededSince", json!({}))]);
    for (node, pods) in loads {
        (0..*pods).for_each(|index| push(&mut snapshot, "pods", pod(&format!("{node}{index}"), node, 1)));
    }
    snapshot
}

/// By the pod's name.
fn writes(snapshot: &Value) -> BTreeMap<String, Option<i32>> {
    let writes = plan(snapshot).actions.into_iter().filter_map(|action| match action.call {
        Call::SetDeletionCost { pod, cost, .. } => Some((pod.replace("default/", ""), cost)),
        _ => None,
    });
    writes.collect()
}

fn written(mut snapshot: Value) -> Value {
    let writes = writes(&snapshot);
    for pod in snapshot["pods"].as_array_mut().unwrap() {
        if let Some(Some(cost)) = writes.get(pod["metadata"]["name"].as_str().unwrap()) {
            pod["metadata"]["annotations"] =
                json!({DELETION_COST: cost.to_string(), OWN_DELETION_COST: cost.to_string()});
        }
    }
    snapshot
}

/// The nodes of the pods that have a cost, in the order in which those would be deleted.
fn order(snapshot: &Value) -> String {
    let mut writes: Vec<_> = writes(snapshot).into_iter().collect();
    writes.sort_by_key(|(_, cost)| *cost);
    writes.iter().map(|(pod, _)| &pod[..1]).collect()
}

fn uneven() -> Value {
    fleet(&[("a", 8), ("b", 6), ("c", 7), ("d", 5)])
}

#[test]
fn the_emptiest_nodes_run_empty_first_and_nothing_is_written_twice() {
    assert_eq!(order(&uneven()), "dddddbbbbbb");
    assert!(writes(&uneven()).values().all(|cost| cost.unwrap() < 0));
    assert_eq!(writes(&written(uneven())), BTreeMap::new());
}

#[test]
fn a_cost_that_is_asked_for_again_has_a_new_id() {
    let snapshot = with(uneven(), &[("unneededSince", json!(null))]);
    let second = plan(&remembering(&snapshot, &plan(&snapshot)));
    assert_ne!(plan(&remembering(&snapshot, &second)).actions[0].id, second.actions[0].id);
}

#[test]
fn a_node_that_cannot_go_is_not_emptied() {
    let pinned = json!({"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"});
    assert!(!order(&with(uneven(), &[("nodes|3|metadata|annotations", pinned)])).contains('d'));
}

#[test]
fn a_workload_that_has_its_own_costs_or_keeps_apart_is_left_alone() {
    let spread =
        json!([{"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}]);
    for change in [
        ("pods|0|metadata|annotations", json!({DELETION_COST: "5"})),
        ("pods|0|metadata|annotations", json!({DELETION_COST: "5", OWN_DELETION_COST: "-7"})),
        ("pods|0|spec|topologySpreadConstraints", spread),
        ("options|paused", json!("by hand")),
        ("options|scaleDown|enabled", json!(false)),
        ("options|consolidation|deletionCosts", json!(false)),
    ] {
        assert_eq!(order(&with(uneven(), std::slice::from_ref(&change))), "", "{change:?}");
    }
}

#[test]
fn switching_off_clears_the_plans_own_costs_and_no_others() {
    let changes = [
        ("options|consolidation|enabled", json!(false)),
        ("pods|8|metadata|annotations|controller.kubernetes.io/pod-deletion-cost", json!("5")),
    ];
    let cleared = writes(&with(written(uneven()), &changes));
    assert!(cleared.len() == 10 && !cleared.contains_key("b0") && cleared.values().all(Option::is_none), "{cleared:?}");
}

fn in_two_zones() -> Value {
    let snapshot = fleet(&[("a", 5), ("b", 1), ("c", 4), ("d", 2)]);
    (0..4).fold(snapshot, |it, node| {
        with(it, &[(&format!("nodes|{node}|metadata|labels|{ZONE}"), json!(["x", "y"][node / 2]))])
    })
}

#[test]
fn a_workload_in_several_zones_shrinks_evenly_and_leaves_the_emptiest_node_of_each() {
    let order = order(&in_two_zones());
    let pairs: Vec<_> = order.as_bytes().chunks(2).map(|pair| str::from_utf8(pair).unwrap()).collect();
    assert_eq!(pairs, ["bd", "ad", "ac", "ac", "ac", "ac"]);
}

#[test]
fn one_more_pod_in_a_zone_takes_few_writes() {
    let mut grown = written(in_two_zones());
    push(&mut grown, "pods", pod("a9", "a", 1));
    assert_eq!(writes(&grown).keys().collect::<Vec<_>>(), ["a9", "b0"]);
}

#[test]
fn a_plan_writes_at_most_a_hundred() {
    let names: Vec<_> = (0..40).map(|index| format!("n{index}-")).collect();
    let snapshot = fleet(&names.iter().map(|name| (name.as_str(), 7)).collect::<Vec<_>>());
    assert_eq!(writes(&with(snapshot, &[("nodeGroups|0|maxSize", json!(40))])).len(), 100);
}
