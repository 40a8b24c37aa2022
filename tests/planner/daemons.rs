//! A daemon's pod is made only as its node opens. Its room is kept, won back, or else warned of.

use scaleplan::Plan;
use scaleplan::model::api::{ActionCode, Call, WarningCode};
use serde_json::{Value, json};

use crate::scale_down::{cluster, pod, push, with};
use crate::{added, ago, plan, reversed};

/// Node `a` has just joined, and the daemon set `agent` needs 2 of each node's 8 CPUs.
fn opening(loads: &[(&str, u32)]) -> Value {
    let template = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": 2}}}]}});
    let changes = [
        ("nodes|0|metadata|creationTimestamp", ago(1)),
        ("daemonSets", json!([{"metadata": {"name": "agent"}, "spec": {"template": template}}])),
        ("options", json!({"steers": true})),
        ("unneededSince", json!({})),
    ];
    with(cluster(loads), &changes)
}

fn daemon_pod(node: &str) -> Value {
    let only_there = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": only_there}}});
    let changes = [
        ("metadata|labels", json!({})),
        ("metadata|creationTimestamp", ago(1)),
        ("metadata|ownerReferences", json!([{"kind": "DaemonSet", "name": "agent", "controller": true}])),
        ("spec|affinity", affinity),
    ];
    with(pod(&format!("agent-{node}"), "", 2), &changes)
}

fn with_pods(mut snapshot: Value, pods: impl IntoIterator<Item = Value>) -> Value {
    pods.into_iter().for_each(|pod| push(&mut snapshot, "pods", pod));
    snapshot
}

/// The pods are the large one on `a`, that on `b`, the small one on `a`, and the daemon's.
fn shut_out() -> Value {
    with_pods(opening(&[("a", 6), ("b", 7)]), [pod("small", "a", 1), daemon_pod("a")])
}

fn steps(plan: &Plan) -> Vec<String> {
    let steps = plan.actions.iter().filter_map(|action| match &action.call {
        Call::Nominate { pod, node: Some(node) } => Some(format!("nominate {pod} {node}")),
        Call::Nominate { pod, node: None } => Some(format!("clear {pod}")),
        Call::Evict { pod, .. } if action.code == ActionCode::RoomForDaemon => Some(format!("evict {pod}")),
        _ => None,
    });
    steps.map(|step| step.replace("default/", "")).collect()
}

fn is_warned_of(plan: &Plan) -> bool {
    plan.warnings.iter().any(|warning| warning.code == WarningCode::DaemonShutOut)
}

#[test]
fn no_waiting_pod_is_given_the_room_of_a_daemon_pod_that_is_pending_or_not_yet_made() {
    let new_nodes = |snapshot: Value| plan(&with_pods(snapshot, [pod("web", "", 3)])).summary.added_nodes;
    let old = || with(opening(&[("a", 4)]), &[("nodes|0|metadata|creationTimestamp", ago(60))]);
    assert_eq!([new_nodes(opening(&[("a", 4)])), new_nodes(old())], [1, 0]);
    assert_eq!(new_nodes(with_pods(old(), [daemon_pod("a")])), 1);
    let bound = with(daemon_pod("a"), &[("spec|nodeName", json!("a"))]);
    for daemon in [daemon_pod("a"), bound] {
        assert_eq!(new_nodes(with_pods(opening(&[("a", 3)]), [daemon])), 0, "it is counted once");
    }
}

#[test]
fn a_daemon_pod_is_nominated_before_the_others_and_once() {
    let snapshot = with_pods(opening(&[("a", 3)]), [daemon_pod("a"), pod("web", "", 3)]);
    for only_steers in [false, true] {
        let found = plan(&with(snapshot.clone(), &[("options|onlySteers", json!(only_steers))]));
        assert_eq!(steps(&found), ["nominate agent-a a", "nominate web a"]);
    }
    let nominated = with(snapshot, &[("pods|1|status", json!({"nominatedNodeName": "a"}))]);
    assert_eq!(steps(&plan(&nominated)), ["nominate web a"]);
}

#[test]
fn the_smallest_pod_that_is_enough_gives_the_room_back_and_nothing_is_bought() {
    let roomy = with(shut_out(), &[("pods|1|spec|containers|0|resources|requests|cpu", json!(1))]);
    for snapshot in [shut_out(), reversed(&shut_out()), roomy] {
        let found = plan(&snapshot);
        assert_eq!(steps(&found), ["nominate agent-a a", "evict small"]);
        assert_eq!(added(&found), []);
    }
    let stopping = with(shut_out(), &[("pods|2|metadata|deletionTimestamp", ago(-1))]);
    assert_eq!(steps(&plan(&stopping)), ["nominate agent-a a"]);
}

#[test]
fn several_pods_go_only_if_all_of_them_can() {
    let two_small = |on_b| with_pods(with(shut_out(), &[("pods|1", pod("on-b", "b", on_b))]), [pod("tiny", "a", 1)]);
    assert_eq!(steps(&plan(&two_small(6))), ["nominate agent-a a", "evict tiny", "evict small"]);
    assert_eq!(steps(&plan(&two_small(7))), [""; 0]);
}

#[test]
fn where_no_pod_may_go_the_plan_warns_and_evicts_nothing() {
    let no_disruptions = json!([{"metadata": {"name": "web"}, "spec": {"selector": {}}, "status": {}}]);
    let apart = json!([{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "pool"}]);
    let changes = [
        ("nodes|0|metadata|creationTimestamp", ago(6)),
        ("nodes|0|metadata|annotations", json!({"karpenter.sh/do-not-disrupt": "true"})),
        ("nodes|1|spec", json!({"unschedulable": true})),
        ("daemonSets|0|metadata|creationTimestamp", ago(0)),
        ("podDisruptionBudgets", no_disruptions),
        ("options|steers", json!(false)),
        ("options|paused", json!("maintenance")),
        ("options|scaleDown", json!({"enabled": false})),
        ("nodeGroups|0|scaleDown", json!({"emptyOnly": "a freeze"})),
        ("pods|1|spec|containers|0|resources|requests|cpu", json!(8)),
        ("pods|2|spec|priority", json!(1)),
        ("pods|2|spec|volumes", json!([{"name": "scratch", "emptyDir": {}}])),
        ("pods|2|spec|affinity", json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}})),
        ("pods|2|metadata|annotations", json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"})),
        ("pods|2|metadata|ownerReferences|0|kind", json!("Job")),
        ("pods|2|metadata|ownerReferences", json!([])),
        ("pods|3|spec|preemptionPolicy", json!("Never")),
    ];
    let promised_away = with_pods(shut_out(), [pod("web", "", 1), pod("api", "", 1)]);
    for snapshot in changes.into_iter().map(|change| with(shut_out(), &[change])).chain([promised_away]) {
        let found = plan(&snapshot);
        assert!(!steps(&found).iter().any(|step| step.contains("agent") || step.starts_with("evict")), "{snapshot}");
        assert!(is_warned_of(&found), "{snapshot}");
    }
}

#[test]
fn a_daemon_that_can_preempt_is_left_to_the_scheduler() {
    let found = plan(&with(shut_out(), &[("pods|3|spec|priority", json!(1000))]));
    assert_eq!((steps(&found), is_warned_of(&found)), (vec!["nominate agent-a a".into()], false));
}

#[test]
fn a_daemon_pod_that_stays_shut_out_holds_no_room() {
    let changes = [("pods|1", pod("on-b", "b", 8)), ("pods|3|status", json!({"nominatedNodeName": "a"}))];
    let found = plan(&with_pods(with(shut_out(), &changes), [pod("web", "", 1)]));
    assert_eq!(steps(&found), ["clear agent-a", "nominate web a"]);
}
