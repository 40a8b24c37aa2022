//! Machines that do no work: those that never join, come too late, or cannot take the pod that they came for.

use scaleplan::Plan;
use serde_json::{Value, json};

use crate::scale_down::{fate, pod, push, with};
use crate::{ago, applied, plan, remembering};

const TYPE: &str = "node.kubernetes.io/instance-type";

/// An empty group with nodes of 4 CPUs, and pods of 3 that have waited for two hours.
fn waiting(pods: u32) -> Value {
    let template = json!({"labels": {TYPE: "m5"}, "taints": [], "allocatable": {"cpu": 4, "memory": "16Gi"}});
    let pending = with(pod("web", "", 3), &[("replicas", json!(pods)), ("metadata|creationTimestamp", ago(120))]);
    json!({"nodeGroups": [{"name": "g", "maxSize": 30, "template": template, "instances": []}], "pods": [pending], "nodes": []})
}

fn add_instance(snapshot: &mut Value, name: &str, minutes: i64) {
    let instance = json!({"providerID": format!("aws:///a/{name}"), "launchedAt": ago(minutes)});
    push(&mut snapshot["nodeGroups"][0], "instances", instance);
}

fn node(name: &str, minutes: i64) -> Value {
    json!({
        "metadata": {"name": name, "labels": {TYPE: "m5"}, "creationTimestamp": ago(minutes)},
        "spec": {"providerID": format!("aws:///a/{name}")},
        "status": {"allocatable": {"cpu": 4, "memory": "16Gi", "pods": 30}},
    })
}

fn add_node(snapshot: &mut Value, name: &str, minutes: i64) {
    add_instance(snapshot, name, minutes + 1);
    push(snapshot, "nodes", node(name, minutes));
}

fn with_stuck_instances(pods: u32, count: usize) -> Value {
    let mut snapshot = waiting(pods);
    (0..count).for_each(|index| add_instance(&mut snapshot, &format!("i-{index}"), 65));
    snapshot
}

fn ended(plan: &Plan) -> usize {
    plan.node_groups[0].terminations.len()
}

fn refusal(plan: &Plan) -> String {
    let reason = &plan.rejections[0].node_groups[0].reasons[0];
    format!("{}: {}", reason.code, reason.message)
}

#[test]
fn stuck_instances_are_ended_and_not_joined_by_more() {
    let found = plan(&with_stuck_instances(3, 3));
    assert_eq!((found.summary.added_nodes, ended(&found)), (0, 3));
    assert!(refusal(&found).contains("3 instances never joined"), "{}", refusal(&found));
}

#[test]
fn after_a_failure_to_join_one_node_is_tried_at_a_time() {
    let once_stuck = with_stuck_instances(3, 1);
    let failed_at = json!(plan(&once_stuck).node_groups[0].join_failed_at);
    let remembered = with(waiting(3), &[("nodeGroups|0|joinFailedAt", failed_at)]);
    let unread = with(waiting(3), &[("nodeGroups|0|template|incomplete", json!(true))]);
    for mut snapshot in [once_stuck, remembered, unread] {
        let found = plan(&snapshot);
        assert!(found.summary.added_nodes == 1 && refusal(&found).starts_with("OneAtATime"), "{found:?}");
        assert_eq!(plan(&applied(&snapshot, &found)).summary.added_nodes, 0);

        add_node(&mut snapshot, "sound", 20);
        let found = plan(&snapshot);
        assert_eq!((found.summary.added_nodes, found.node_groups[0].join_failed_at), (2, None));
    }
}

#[test]
fn stuck_instances_stay_only_if_a_node_could_be_one_of_them() {
    let id = |id: &str| ("spec|providerID", json!(id));
    let other_type = ("metadata|labels", json!({TYPE: "c7"}));
    let old = ("metadata|creationTimestamp", ago(9000));
    let cases = [
        (vec![], true),
        (vec![id(""), old.clone()], true),
        (vec![id("k3s://stranger"), other_type.clone()], true),
        (vec![("metadata|name", json!("i-0.internal")), other_type.clone()], true),
        (vec![other_type.clone()], false),
        (vec![id(""), other_type], false),
        (vec![old], false),
        (vec![id(""), ("metadata|labels", json!({"node-role.kubernetes.io/control-plane": ""}))], false),
        (vec![("metadata|labels", json!({TYPE: "m5", "karpenter.sh/nodepool": "default"}))], false),
    ];
    for (changes, could_be) in cases {
        let mut snapshot = with_stuck_instances(0, 1);
        add_node(&mut snapshot, "sound", 600);
        push(&mut snapshot, "nodes", with(node("stranger", 64), &changes));
        let found = plan(&snapshot);
        let is_named = found.warnings.iter().any(|warning| warning.message.contains("matches no instance"));
        assert_eq!((ended(&found), is_named), (usize::from(!could_be), could_be), "{changes:?}");
    }
}

#[test]
fn an_old_node_is_not_taken_for_a_machine_that_has_no_provider_id_yet() {
    let mut snapshot =
        with(with_stuck_instances(0, 1), &[("nodeGroups|0|instances|0|providerID", json!("machine://a/m"))]);
    push(&mut snapshot, "nodes", node("old", 9000));
    assert_eq!(ended(&plan(&snapshot)), 1);
    push(&mut snapshot, "nodes", node("new", 60));
    assert_eq!(ended(&plan(&snapshot)), 0);
}

#[test]
fn ending_stuck_instances_keeps_the_minimum_and_even_zones() {
    let at_minimum = with(with_stuck_instances(0, 3), &[("nodeGroups|0|minSize", json!(2))]);
    assert_eq!(ended(&plan(&at_minimum)), 1);

    let zones = [("nodeGroups|0|zones", json!(["a", "b"])), ("nodeGroups|0|scaleDown|rebalancesZones", json!(true))];
    let mut snapshot = with(with_stuck_instances(0, 2), &zones);
    for name in ["x", "y"] {
        push(&mut snapshot["nodeGroups"][0], "instances", json!({"providerID": format!("aws:///b/{name}")}));
    }
    assert_eq!(ended(&plan(&snapshot)), 1);
}

#[test]
fn a_late_arrival_goes_while_it_starts_unless_a_pod_needs_it() {
    for (pods, goes) in [(0, true), (1, false)] {
        let mut snapshot = waiting(pods);
        add_instance(&mut snapshot, "late", 1);
        snapshot["nodeGroups"][0]["instances"][0]["late"] = json!(true);
        assert_eq!(ended(&plan(&snapshot)), usize::from(goes));

        let unready = ("status|conditions", json!([{"type": "Ready", "status": "False"}]));
        push(&mut snapshot, "nodes", with(node("late", 0), &[unready]));
        assert_eq!(fate(&snapshot, "late"), if goes { "removed" } else { "ReceivesPods" });
    }
}

/// A node has come for the pod, and runs a pod of the daemon set `agent`, whose template asks for nothing.
fn with_a_new_node(daemon: &[(&str, Value)]) -> Value {
    let mut snapshot = waiting(1);
    add_node(&mut snapshot, "first", 20);
    let owner = json!([{"kind": "DaemonSet", "name": "agent", "controller": true}]);
    push(&mut snapshot, "pods", with(with(pod("agent", "first", 0), &[("metadata|ownerReferences", owner)]), daemon));
    let set =
        json!({"metadata": {"name": "agent"}, "spec": {"template": {"spec": {"containers": [{"name": "main"}]}}}});
    with(snapshot, &[("daemonSets", json!([set])), ("unneededSince|first", ago(15))])
}

fn without_nodes(snapshot: &Value) -> Value {
    let changes = [("nodes", json!([])), ("nodeGroups|0|instances", json!([])), ("pods", json!([snapshot["pods"][0]]))];
    with(snapshot.clone(), &changes)
}

#[test]
fn a_node_that_came_in_vain_is_not_bought_again_until_something_changes() {
    let port = json!([{"containerPort": 80, "hostPort": 80}]);
    let causes = [
        (with_a_new_node(&[("spec|containers|0|resources|requests|cpu", json!(2))]), "had 2 cpu left"),
        (with(with_a_new_node(&[]), &[("nodes|0|status|allocatable|cpu", json!(2))]), "had 2 cpu left"),
        (
            with(
                with_a_new_node(&[("spec|containers|0|ports", port.clone())]),
                &[("pods|0|spec|containers|0|ports", port)],
            ),
            "host port",
        ),
        (
            with(with_a_new_node(&[]), &[("nodes|0|spec|taints", json!([{"key": "x", "effect": "NoSchedule"}]))]),
            "taint x",
        ),
    ];
    for (snapshot, words) in causes {
        let found = plan(&snapshot);
        assert_eq!((found.summary.added_nodes, fate(&snapshot, "first").as_str()), (0, "Evidence"), "{words}");
        let remembered = remembering(&snapshot, &found);
        assert_eq!(plan(&remembered).bought_in_vain, found.bought_in_vain);
        // A node that contradicts a declared taint is kept for an hour in any case, for pods that come and go.
        assert_eq!(fate(&remembered, "first"), if words == "taint x" { "Evidence" } else { "removed" });

        let gone = without_nodes(&remembered);
        let later = plan(&gone);
        assert!(refusal(&later).starts_with("TemplateMismatch") && refusal(&later).contains(words), "{later:?}");
        assert_eq!(later.bought_in_vain, found.bought_in_vain);
        let changes = [
            ("pods|0|metadata|creationTimestamp", ago(1)),
            ("nodeGroups|0|template|revision", json!("2")),
            ("daemonSets", json!([])),
        ];
        for change in changes {
            let retried = plan(&with(gone.clone(), std::slice::from_ref(&change)));
            assert_eq!((retried.summary.added_nodes, retried.bought_in_vain.len()), (1, 0), "{change:?}");
        }
    }
}

#[test]
fn a_node_that_others_filled_or_that_is_unwell_did_not_come_in_vain() {
    let mut filled = with_a_new_node(&[]);
    push(&mut filled, "pods", pod("rival", "first", 3));
    assert_eq!(plan(&filled).summary.added_nodes, 1);

    let pressure = ("spec|taints", json!([{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]));
    for state in [pressure, ("spec|unschedulable", json!(true))] {
        let mut snapshot = waiting(1);
        for (name, minutes, added) in [("first", 20, 1), ("second", 10, 0)] {
            add_instance(&mut snapshot, name, minutes);
            push(&mut snapshot, "nodes", with(node(name, minutes), std::slice::from_ref(&state)));
            assert_eq!(plan(&snapshot).summary.added_nodes, added, "{name} with {state:?}");
        }
    }
}
