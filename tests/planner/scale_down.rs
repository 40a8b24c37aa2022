//! Which nodes go, and why the others stay.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::naive::bind;
use crate::random::{Cluster, ZONE};
use crate::{NOW, plan, reversed};

const LONG_AGO: &str = "2026-01-05T08:00:00Z";
const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

pub fn pod(name: &str, node: &str, cpu: u32) -> Value {
    let owners = json!([{"kind": "ReplicaSet", "name": "web", "controller": true}]);
    let spec = json!({"nodeName": node, "containers": [{"resources": {"requests": {"cpu": cpu}}}]});
    json!({"metadata": {"name": name, "labels": {"app": "web"}, "ownerReferences": owners}, "spec": spec})
}

/// Nodes of 8 CPUs in one group, each with one pod of the given size, and all unneeded for two hours.
pub fn cluster(loads: &[(&str, u32)]) -> Value {
    let room = json!({"cpu": 8, "memory": "16Gi", "pods": 30});
    let nodes = loads
        .iter()
        .map(|(name, _)| json!({"metadata": {"name": name, "labels": {"pool": "g"}}, "status": {"allocatable": room}}));
    let pods = loads.iter().filter(|(_, cpu)| *cpu > 0).map(|(node, cpu)| pod(&format!("on-{node}"), node, *cpu));
    json!({
        "nodeGroups": [{"name": "g", "maxSize": 9, "selector": {"pool": "g"}, "template": {"allocatable": room}}],
        "nodes": nodes.collect::<Value>(), "pods": pods.collect::<Value>(),
        "unneededSince": loads.iter().map(|(name, _)| (name.to_string(), json!(LONG_AGO))).collect::<serde_json::Map<_, _>>(),
    })
}

pub fn with(mut snapshot: Value, changes: &[(&str, Value)]) -> Value {
    for (path, value) in changes {
        let place = path.split('|').fold(&mut snapshot, |at, key| match key.parse::<usize>() {
            Ok(index) => &mut at[index],
            Err(_) => &mut at[key],
        });
        *place = value.clone();
    }
    snapshot
}

pub fn push(snapshot: &mut Value, field: &str, item: Value) {
    snapshot[field].as_array_mut().unwrap().push(item);
}

/// `removed`, or the code for why the node stays.
pub fn fate(snapshot: &Value, node: &str) -> String {
    let down = plan(snapshot).scale_down;
    assert_eq!(down, plan(&reversed(snapshot)).scale_down);
    let removed = down.removals.iter().filter(|it| it.node == node).map(|_| "removed".to_owned());
    let fates: Vec<_> =
        removed.chain(down.kept.iter().filter(|it| it.node == node).map(|it| it.code.to_string())).collect();
    assert_eq!(fates.len(), 1, "{down:?}");
    fates[0].clone()
}

fn budget(allowed: u32) -> Value {
    json!({"metadata": {"name": format!("allows-{allowed}")}, "spec": {"selector": {}}, "status": {"disruptionsAllowed": allowed}})
}

#[test]
fn one_change_decides_a_nodes_fate() {
    let annotation = format!("pods|0|metadata|annotations|{SAFE}");
    let daemon = ("pods|0|metadata|ownerReferences|0|kind", json!("DaemonSet"));
    let bare = ("pods|0|metadata|ownerReferences", json!([]));
    let system = ("pods|0|metadata|namespace", json!("kube-system"));
    let scratch = ("pods|0|spec|volumes", json!([{"name": "tmp", "emptyDir": {}}]));
    let unready = ("nodes|0|status|conditions", json!([{"type": "Ready", "status": "Unknown"}]));
    let recent = ("unneededSince|a", json!("2026-01-05T09:45:00Z"));
    let cases: Vec<(Vec<(&str, Value)>, &str)> = vec![
        (vec![], "removed"),
        (vec![recent.clone()], "removed"),
        (vec![("unneededSince", json!({}))], "NotUnneededLongEnough"),
        (vec![recent.clone(), unready], "NotUnneededLongEnough"),
        (vec![recent, ("nodeGroups|0|scaleDown|unneededSeconds", json!(3600))], "NotUnneededLongEnough"),
        (vec![("nodes|0|metadata|creationTimestamp", json!("2026-01-05T09:54:00Z"))], "NotUnneededLongEnough"),
        (vec![("options|scaleDown|utilizationThreshold", json!(0.1))], "NotUnderutilized"),
        (vec![(&annotation, json!("false"))], "BlockedByPod"),
        (vec![(&annotation, json!("on-completion"))], "BlockedByPod"),
        (vec![(&annotation, json!("false")), daemon.clone()], "BlockedByPod"),
        (vec![(&annotation, json!("false")), system.clone()], "BlockedByPod"),
        (vec![(&annotation, json!("false")), ("pods|0|spec|priority", json!(-99))], "BlockedByPod"),
        (vec![daemon, scratch.clone()], "removed"),
        (vec![bare.clone()], "BlockedByPod"),
        (vec![bare, (&annotation, json!("true"))], "removed"),
        (vec![("pods|0|metadata|ownerReferences|0|kind", json!("SparkApplication"))], "BlockedByPod"),
        (vec![system.clone()], "removed"),
        (vec![system, ("pods|0|metadata|creationTimestamp", json!("2026-01-05T09:30:00Z"))], "BlockedByPod"),
        (vec![scratch.clone()], "BlockedByPod"),
        (vec![scratch, ("pods|0|metadata|annotations", json!({format!("{SAFE}-local-volumes"): "x,tmp"}))], "removed"),
        (vec![("podDisruptionBudgets", json!([budget(0)]))], "DisruptionBudget"),
        (vec![("podDisruptionBudgets", json!([budget(1), budget(2)]))], "BlockedByPod"),
        (vec![("nodes|1|spec|taints", json!([{"key": "x", "effect": "NoSchedule"}]))], "NoPlaceToMovePods"),
        (vec![("nodes|1|spec|unschedulable", json!(true))], "NoPlaceToMovePods"),
        (vec![("pods|0|spec|resourceClaims", json!([{}]))], "NoPlaceToMovePods"),
        (vec![("nodeGroups|0|minSize", json!(2))], "NodeGroupMinSizeReached"),
        (vec![("options|scaleDown|minCoresTotal", json!(9))], "ClusterMinimumReached"),
        (vec![("nodeGroups|0|scaleDown|blocked", json!("updating"))], "GroupBlocked"),
        (vec![("nodeGroups|0|resizedAt", json!("2026-01-05T09:55:00Z"))], "Cooldown"),
        (
            vec![(
                "nodes|0|metadata|annotations",
                json!({"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}),
            )],
            "ScaleDownDisabledAnnotation",
        ),
        (
            vec![
                ("nodes|0|metadata|creationTimestamp", json!(NOW)),
                ("nodes|0|spec|taints", json!([{"key": "node.kubernetes.io/not-ready"}])),
            ],
            "Starting",
        ),
    ];
    for (changes, expected) in cases {
        assert_eq!(fate(&with(cluster(&[("a", 1), ("b", 5)]), &changes), "a"), expected, "{changes:?}");
    }
}

#[test]
fn removals_share_room_budgets_and_limits() {
    let many = ("options|scaleDown|maxDrains", json!(9));
    let fates = |snapshot: &Value| ["a", "b"].map(|node| fate(snapshot, node));
    let roomy = cluster(&[("a", 1), ("b", 2), ("c", 5)]);
    assert_eq!(fates(&roomy), ["removed", "RemovalLimit"]);
    assert_eq!(fates(&with(roomy.clone(), std::slice::from_ref(&many))), ["removed", "removed"]);
    assert_eq!(
        fates(&with(roomy, &[many.clone(), ("podDisruptionBudgets", json!([budget(1)]))])),
        ["removed", "DisruptionBudget"]
    );
    assert_eq!(fates(&with(cluster(&[("a", 2), ("b", 3), ("c", 5)]), &[many])), ["removed", "NoPlaceToMovePods"]);
}

#[test]
fn the_costliest_node_goes_first() {
    let mut snapshot = with(cluster(&[("a", 1), ("b", 3)]), &[("nodes|1|metadata|labels|pool", json!("dear"))]);
    push(
        &mut snapshot,
        "nodeGroups",
        json!({"name": "dear", "maxSize": 9, "selector": {"pool": "dear"}, "hourlyCost": 9}),
    );
    let why = "38% of its CPU is requested, and it has been unneeded for 2 h";
    let removals = serde_json::to_value(plan(&snapshot).scale_down.removals).unwrap();
    assert_eq!(
        removals,
        json!([{"node": "b", "nodeGroup": "dear", "hourlyCost": 9.0, "code": "Underused", "message": why, "moves": [{"pod": "default/on-b", "node": "a"}]}])
    );
}

#[test]
fn scale_down_does_not_fight_scale_up() {
    let mut snapshot = cluster(&[("a", 0), ("b", 5)]);
    push(&mut snapshot, "pods", pod("pending", "", 4));
    assert_eq!(fate(&snapshot, "a"), "ReceivesPods");

    let selective = ("pods|1|spec|nodeSelector", json!({"disk": "ssd"}));
    let young = ("nodes|0|metadata|creationTimestamp", json!("2026-01-05T09:30:00Z"));
    let lying = with(snapshot.clone(), &[selective, young, ("nodeGroups|0|template|labels", json!({"disk": "ssd"}))]);
    assert_eq!(fate(&lying, "a"), "Evidence");

    // Only the node tells of the taint. Without it, the group would look right for the pod again.
    let mut tainted =
        with(cluster(&[("a", 0)]), &[("nodes|0|spec|taints", json!([{"key": "x", "effect": "NoSchedule"}]))]);
    assert_eq!(fate(&tainted, "a"), "removed");
    push(&mut tainted, "pods", pod("pending", "", 4));
    assert_eq!(fate(&tainted, "a"), "Evidence");
}

#[test]
fn pods_on_a_draining_node_get_a_node_if_their_room_is_gone() {
    let draining = ("nodes|0|spec|taints", json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]));
    let found = plan(&with(cluster(&[("a", 4), ("b", 5)]), &[draining]));
    assert_eq!((found.summary.added_nodes, found.summary.pending_pods), (1, 0));
    assert_eq!(
        serde_json::to_value(found.scale_down.displaced).unwrap(),
        json!([{"pod": "default/on-a", "nodeGroup": "g"}])
    );
}

#[test]
fn a_rebalancing_group_shrinks_only_in_its_fullest_zone() {
    let mut snapshot =
        with(cluster(&[("a", 0), ("b", 5), ("c", 5)]), &[("nodeGroups|0|scaleDown|rebalancesZones", json!(true))]);
    for (node, zone) in ["x", "y", "y"].into_iter().enumerate() {
        snapshot["nodes"][node]["metadata"]["labels"][ZONE] = json!(zone);
    }
    assert_eq!(fate(&snapshot, "a"), "ZoneBalance");
    snapshot["nodes"][1]["metadata"]["labels"][ZONE] = json!("x");
    assert_eq!(fate(&snapshot, "a"), "removed");
}

#[test]
fn nothing_goes_while_much_of_the_cluster_is_unready() {
    let mut snapshot = cluster(&[("a", 0), ("b", 0), ("c", 0), ("d", 0), ("e", 0)]);
    (1..5).for_each(|node| {
        snapshot["nodes"][node]["status"]["conditions"] = json!([{"type": "Ready", "status": "Unknown"}])
    });
    assert_eq!([fate(&snapshot, "a"), fate(&snapshot, "b")], ["ClusterUnready", "ClusterUnready"]);
}

#[test]
fn moved_pods_pass_the_naive_filters() {
    let mut moved = 0;
    for seed in 0..800 {
        let cluster = Cluster { pending: Vec::new(), ..Cluster::new(&mut Rng::with_seed(seed)) };
        let members: Value = cluster.nodes.iter().map(|node| json!({"nodeName": node.name})).collect();
        let eager = json!({"unneededSeconds": 0, "maxDrains": 9, "utilizationThreshold": 1});
        let group = json!([{"name": "all", "maxSize": 9, "instances": members}]);
        let mut snapshot = with(cluster.snapshot(), &[("nodeGroups", group), ("options|scaleDown", eager)]);
        snapshot["pods"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|pod| pod["metadata"]["annotations"] = json!({SAFE: "true"}));

        let (mut nodes, removals) = (cluster.nodes.clone(), plan(&snapshot).scale_down.removals);
        let index = |name: &str| cluster.nodes.iter().position(|node| node.name == name).unwrap();
        for removal in &removals {
            let pods = std::mem::take(&mut nodes[index(&removal.node)].pods);
            let home = |name: &str| &removal.moves.iter().find(|it| it.pod == format!("default/{name}")).unwrap().node;
            assert!(pods.iter().all(|pod| removals.iter().all(|other| other.node != *home(&pod.name))), "seed {seed}");
            moved += pods.len();
            let stuck = bind(&mut nodes, pods.into_iter().map(|pod| (index(home(&pod.name)), pod)).collect());
            assert!(stuck.is_empty(), "seed {seed}: {stuck:?}");
        }
    }
    assert!(moved > 50, "only {moved} pods moved");
}

#[test]
fn daemons_and_mirror_pods_count_as_use_unless_they_are_ignored() {
    let daemon = ("pods|0|metadata|ownerReferences|0|kind", json!("DaemonSet"));
    let mirror = ("pods|0|metadata|annotations", json!({"kubernetes.io/config.mirror": "x"}));
    let no_daemons = ("options|scaleDown|ignoreDaemonSetsUtilization", json!(true));
    let no_mirrors = ("options|scaleDown|ignoreMirrorPodsUtilization", json!(true));
    let fate_with = |changes: [&(&str, Value); 2]| fate(&with(cluster(&[("a", 6)]), &changes.map(Clone::clone)), "a");
    assert_eq!([fate_with([&daemon, &no_daemons]), fate_with([&mirror, &no_mirrors])], ["removed"; 2]);
    assert_eq!([fate_with([&daemon, &no_mirrors]), fate_with([&mirror, &no_daemons])], ["NotUnderutilized"; 2]);
    assert_eq!(plan(&cluster(&[("a", 6)])).scale_down.kept[0].message, "75% of its CPU is requested, above 50%");
}

#[test]
fn a_group_that_allows_no_eviction_still_loses_its_empty_nodes() {
    let snapshot =
        with(cluster(&[("a", 0), ("b", 1), ("c", 5)]), &[("nodeGroups|0|scaleDown|emptyOnly", json!("denied"))]);
    assert_eq!([fate(&snapshot, "a"), fate(&snapshot, "b")], ["removed", "GroupBlocked"]);
}

#[test]
fn an_empty_budget_stops_a_timer_only_after_an_hour() {
    let is_unneeded = |since: &str| {
        let changes = [("podDisruptionBudgets", json!([budget(0)])), ("unneededSince|a", json!(since))];
        !plan(&with(cluster(&[("a", 1), ("b", 5)]), &changes)).scale_down.unneeded.is_empty()
    };
    assert_eq!([is_unneeded("2026-01-05T09:30:00Z"), is_unneeded(LONG_AGO)], [true, false]);
}

#[test]
fn each_removal_changes_which_zone_is_the_fullest() {
    let nodes = cluster(&[("a", 0), ("b", 0), ("c", 0), ("d", 5), ("e", 5)]);
    let mut snapshot = with(nodes, &[("nodeGroups|0|scaleDown|rebalancesZones", json!(true))]);
    for (node, zone) in ["x", "x", "x", "y", "y"].into_iter().enumerate() {
        snapshot["nodes"][node]["metadata"]["labels"][ZONE] = json!(zone);
    }
    assert_eq!(["a", "b", "c"].map(|node| fate(&snapshot, node)), ["removed", "removed", "ZoneBalance"]);
}
