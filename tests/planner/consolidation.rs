//! What consolidation finds, what holds it back, and a replacement from plan to plan.

use std::collections::BTreeSet;

use fastrand::Rng;
use scaleplan::Plan;
use scaleplan::model::state::{Disruption, Stage};
use serde_json::{Value, json};

use crate::naive::bind;
use crate::random::{Cluster, ZONE};
use crate::scale_down::{cluster, pod, push, with};
use crate::{NOW, plan, remembering, reversed, state_of};

const LONG_AGO: &str = "2026-01-05T08:00:00Z";
const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn group(name: &str, cpu: u32, cost: f64) -> Value {
    let template = json!({"allocatable": {"cpu": cpu, "memory": "16Gi"}, "labels": {"pool": name}, "taints": []});
    json!({"name": name, "maxSize": 9, "hourlyCost": cost, "selector": {"pool": name}, "template": template})
}

/// The nodes cost 1, and a node of the group `other` is as given.
pub fn with_other_group(loads: &[(&str, u32)], cpu: u32, cost: f64) -> Value {
    let mut snapshot = with(cluster(loads), &[("nodeGroups|0|hourlyCost", json!(1)), ("unneededSince", json!({}))]);
    push(&mut snapshot, "nodeGroups", group("other", cpu, cost));
    snapshot
}

/// A node with a pod of 5 CPUs, which a node for half the price could hold.
pub fn dear() -> Value {
    with_other_group(&[("a", 5)], 6, 0.5)
}

pub fn due(snapshot: Value) -> Value {
    let since = json!({"a": LONG_AGO, "b": LONG_AGO, "c": LONG_AGO});
    with(snapshot, &[("options|consolidation|enabled", json!(true)), ("consolidation|since", since)])
}

/// The first saving's change, or else the code for why the node `a` stays.
pub fn verdict(snapshot: &Value) -> String {
    let found = plan(snapshot).consolidation;
    assert_eq!(found, plan(&reversed(snapshot)).consolidation);
    match found.savings.first() {
        Some(saving) => saving.message.split(':').next().unwrap().into(),
        None => found.blocked.iter().find(|kept| kept.node == "a").unwrap().code.to_string(),
    }
}

#[test]
fn without_the_option_a_saving_is_only_reported() {
    let found = plan(&with(dear(), &[("consolidation|since|a", json!(LONG_AGO))]));
    assert_eq!(found.consolidation.hourly_saving, 0.5);
    assert_eq!(found.consolidation.savings[0].message, "replace a by 1 node of group other: consolidation is off");
    assert!(state_of(&found).disruptions.is_empty() && state_of(&found).unneeded_since.is_empty());
    assert!(
        found.scale_ups.is_empty() && found.scale_down.removals.is_empty() && found.scale_down.discouraged.is_empty()
    );
}

#[test]
fn nodes_go_without_a_successor_or_with_one_or_with_several() {
    let mut two_pods = with_other_group(&[("a", 3)], 3, 0.3);
    push(&mut two_pods, "pods", pod("second", "a", 3));
    assert_eq!(verdict(&two_pods), "replace a by 2 nodes of group other");
    assert_eq!(verdict(&with_other_group(&[("a", 5), ("b", 5)], 10, 1.2)), "replace a, b by 1 node of group other");

    let mut well_used = with_other_group(&[("a", 3), ("b", 5), ("c", 6)], 8, 2.0);
    push(&mut well_used, "pods", pod("second", "a", 2));
    assert_eq!(verdict(&well_used), "remove a");
}

#[test]
fn all_that_holds_a_node_holds_it_here() {
    let replaced = "replace a by 1 node of group other";
    let annotation = format!("pods|0|metadata|annotations|{SAFE}");
    let budget = json!([{"metadata": {"name": "none"}, "spec": {"selector": {}}, "status": {"disruptionsAllowed": 0}}]);
    let prefers = |pool| {
        let term = json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]});
        json!({"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": term}]}})
    };
    let soft_spread = json!([{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}]);
    let in_x = ("nodes|0|metadata|labels", json!({"pool": "g", ZONE: "x"}));
    let failure = |at| json!({"code": "OutOfCapacity", "at": at});
    let cases: Vec<(Vec<(&str, Value)>, &str)> = vec![
        (vec![], replaced),
        (vec![(&annotation, json!("false"))], "BlockedByPod"),
        (vec![("pods|0|metadata|annotations", json!({"karpenter.sh/do-not-disrupt": "true"}))], "BlockedByPod"),
        (
            vec![("nodes|0|metadata|annotations", json!({"karpenter.sh/do-not-disrupt": "true"}))],
            "ScaleDownDisabledAnnotation",
        ),
        (vec![("pods|0|spec|volumes", json!([{"name": "tmp", "emptyDir": {}}]))], "BlockedByPod"),
        (vec![("podDisruptionBudgets", budget)], "DisruptionBudget"),
        (vec![("nodeGroups|0|minSize", json!(1))], "NodeGroupMinSizeReached"),
        (vec![("nodeGroups|1|maxSize", json!(0))], "NoSaving"),
        (vec![("options|maxNodesTotal", json!(1))], "NoSaving"),
        (vec![("nodeGroups|0|priority", json!(1))], "NoSaving"),
        (vec![("nodeGroups|1|priority", json!(1))], replaced),
        (vec![("nodeGroups|0|scaleDown|noConsolidation", json!("a tag"))], "GroupBlocked"),
        (vec![("nodeGroups|1|scaleDown|noConsolidation", json!("a tag"))], "NoSaving"),
        (vec![("nodeGroups|1|failure", failure("2026-01-05T09:59:00Z"))], "NoSaving"),
        (vec![("nodeGroups|1|failure", failure("2026-01-05T09:50:00Z"))], replaced),
        (vec![("nodeGroups|1|hourlyCost", json!(0.93))], "NoSaving"),
        (vec![("options|consolidation|minSavingPerPod", json!(0.6))], "NoSaving"),
        (vec![("pods|0|spec|nodeSelector", json!({"pool": "g"}))], "NoSaving"),
        (vec![("pods|0|spec|affinity", prefers("g"))], "AgainstPreference"),
        (vec![("pods|0|spec|affinity", prefers("other"))], replaced),
        (
            vec![("nodeGroups|1|template|taints", json!([{"key": "spot", "effect": "PreferNoSchedule"}]))],
            "AgainstPreference",
        ),
        (
            vec![
                in_x.clone(),
                ("pods|0|spec|topologySpreadConstraints", soft_spread.clone()),
                ("nodeGroups|1|zones", json!(["x"])),
            ],
            replaced,
        ),
        (
            vec![
                in_x.clone(),
                ("pods|0|spec|topologySpreadConstraints", soft_spread),
                ("nodeGroups|1|zones", json!(["y"])),
            ],
            replaced,
        ),
        (
            vec![in_x, ("pods|0|spec|nodeSelector", json!({ZONE: "x"})), ("nodeGroups|1|zones", json!(["x", "y"]))],
            "NoSaving",
        ),
        (vec![("consolidation|backoffs", json!([{"node": "a", "until": "2026-01-05T10:01:00Z"}]))], "Backoff"),
    ];
    for (changes, expected) in cases {
        assert_eq!(verdict(&with(dear(), &changes)), expected, "{changes:?}");
    }
}

#[test]
fn pods_that_prefer_to_be_apart_are_not_put_together() {
    let mut snapshot = with_other_group(&[("a", 5), ("b", 5)], 10, 1.2);
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    for (index, name) in ["a", "b"].into_iter().enumerate() {
        snapshot["nodes"][index]["metadata"]["labels"]["kubernetes.io/hostname"] = json!(name);
        snapshot["pods"][index]["spec"]["affinity"] =
            json!({"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}});
    }
    assert_eq!(verdict(&snapshot), "NoSaving");
}

#[test]
fn siblings_of_different_sizes_keep_their_soft_spread() {
    let mut snapshot = with_other_group(&[("a", 5), ("b", 6)], 11, 1.2);
    let spread = json!([{
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]);
    assert_eq!(verdict(&snapshot), "replace a, b by 1 node of group other");
    (0..2).for_each(|index| snapshot["pods"][index]["spec"]["topologySpreadConstraints"] = spread.clone());
    assert_eq!(verdict(&snapshot), "NoSaving");
}

#[test]
fn a_node_of_an_older_type_is_worth_its_own_price() {
    let of_type = |name: &str| json!({"pool": "g", "node.kubernetes.io/instance-type": name});
    let with_node = |name| {
        with(
            dear(),
            &[("nodes|0|metadata|labels", of_type(name)), ("nodeGroups|0|template|labels", of_type("m5.2xlarge"))],
        )
    };
    assert_eq!(verdict(&with_node("m5.large")), "NoSaving");
    assert_eq!(plan(&with_node("m5.4xlarge")).consolidation.hourly_saving, 1.5);
}

#[test]
fn nothing_is_bought_while_a_budget_is_empty_or_one_nodes_timer_is_young() {
    let budget = json!([{"metadata": {"name": "none"}, "spec": {"selector": {}}, "status": {"disruptionsAllowed": 0}}]);
    let both = json!({"a": "2026-01-05T09:45:00Z", "b": "2026-01-05T09:45:00Z"});
    let pair = with(due(with_other_group(&[("a", 5), ("b", 5)], 10, 1.2)), &[("consolidation|since", both)]);
    assert_eq!(plan(&pair).summary.added_nodes, 1);
    for change in [("podDisruptionBudgets", budget), ("consolidation|since|b", json!(NOW))] {
        let found = plan(&with(pair.clone(), &[change]));
        assert_eq!((found.summary.added_nodes, found.consolidation.savings.len()), (0, 1));
    }
}

#[test]
fn a_stored_round_that_counted_on_one_new_node_twice_fails_nothing() {
    let replacements = json!([{"nodes": ["a"], "nodeGroup": "other", "newNodes": 1}, {"nodes": ["b"]}]);
    let round = json!({"startedAt": NOW, "movedAt": NOW, "replacements": replacements, "draining": "a", "tries": 1});
    let changes = [
        ("consolidation|round", round),
        ("nodes|0|spec|taints", json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}])),
        ("pods|0|spec|nodeName", json!("new")),
    ];
    let found = plan(&with(with_new_node(due(with_other_group(&[("a", 1), ("b", 5)], 6, 0.5)), true), &changes));
    assert_eq!((failures(&found), found.summary.added_nodes), (0, 0));
}

#[test]
fn a_replacement_waits_for_its_timer_the_pause_and_the_end_of_quiet_hours() {
    let status = |changes: &[(&str, Value)]| {
        let found = plan(&with(due(dear()), changes));
        let status = found.consolidation.savings[0].message.split_once(": ").unwrap().1.to_owned();
        assert_eq!(found.scale_ups.is_empty(), status != "it begins now");
        status
    };
    assert_eq!(status(&[]), "it begins now");
    assert_eq!(status(&[("consolidation|since", json!({}))]), "the saving has lasted 0 s, and must last 10 min");
    assert!(status(&[("nodeGroups|0|scaledUpAt", json!("2026-01-05T09:55:00Z"))]).starts_with("removals pause"));
    let quiet = |hours| [("options|consolidation|quietHours", json!([hours]))];
    assert_eq!(status(&quiet("mon 9-11")), "it waits out the quiet hours mon 9-11");
    assert_eq!(status(&quiet("tue-sun 9-11")), "it begins now");
}

#[test]
fn replacements_take_only_their_share_of_the_nodes() {
    let snapshot = due(with_other_group(&[("a", 5), ("b", 5), ("c", 5)], 5, 0.5));
    let snapshot = with(snapshot, &[("options|consolidation|minSavingPerPod", json!(0.5))]);
    let replaced = |percent| {
        let found = plan(&with(snapshot.clone(), &[("options|consolidation|maxDisruptedPercent", json!(percent))]));
        assert_eq!(found.scale_down.discouraged.len(), found.summary.added_nodes);
        found.summary.added_nodes
    };
    assert_eq!([replaced(10), replaced(60), replaced(100)], [1, 2, 3]);
}

/// The snapshot in which the replacement of `dear` has begun, and its resize was accepted.
pub fn begun() -> Value {
    let first = plan(&due(dear()));
    next(&crate::resized(&due(dear()), &first), &first)
}

pub fn failures(plan: &Plan) -> usize {
    state_of(plan).disruptions.iter().filter(|it| it.has_failed()).count()
}

pub fn with_new_node(mut snapshot: Value, is_ready: bool) -> Value {
    let conditions = json!([{"type": "Ready", "status": is_ready}]);
    let status = json!({"allocatable": {"cpu": 6, "memory": "16Gi", "pods": 30}, "conditions": conditions});
    let metadata = json!({"name": "new", "labels": {"pool": "other"}, "creationTimestamp": NOW});
    push(&mut snapshot, "nodes", json!({"metadata": metadata, "status": status}));
    snapshot
}

/// The snapshot with the plan's state, and each of its actions done.
pub fn next(snapshot: &Value, plan: &Plan) -> Value {
    answered(snapshot, plan, "done")
}

fn answered(snapshot: &Value, plan: &Plan, outcome: &str) -> Value {
    let results = plan.actions.iter().map(|action| json!({"id": action.id, "outcome": outcome}));
    with(remembering(snapshot, plan), &[("results", results.collect())])
}

#[test]
fn the_old_node_is_drained_only_once_the_new_one_is_ready_and_nothing_is_bought_twice() {
    for waiting in [begun(), with_new_node(begun(), false)] {
        let found = plan(&waiting);
        assert!(found.scale_ups.is_empty() && found.scale_down.removals.is_empty());
        assert_eq!(state_of(&found).disruptions, state_of(&plan(&due(dear()))).disruptions);
    }
    let found = plan(&with_new_node(begun(), true));
    let [removal] = &found.scale_down.removals[..] else { panic!("{found:?}") };
    assert_eq!((removal.node.as_str(), removal.moves[0].node.as_str(), removal.in_order), ("a", "new", true));
    assert_eq!(found.scale_down.kept.iter().map(|it| it.code.to_string()).collect::<Vec<_>>(), ["Consolidating"]);
}

#[test]
fn a_replacement_that_fails_gives_its_node_back_and_backs_off() {
    let ready = with_new_node(begun(), true);
    let mut cancelled_often = state_of(&plan(&begun()));
    cancelled_often.disruptions[0].cancelled_drains = 3;
    let given_back = with(ready.clone(), &[("state", json!(cancelled_often.encode()))]);
    let mut long_settled = state_of(&plan(&begun()));
    long_settled.groups.clear();
    let taken_back = with(begun(), &[("state", json!(long_settled.encode())), ("nodeGroups|1|targetSize", json!(0))]);
    let mut taken = ready.clone();
    push(&mut taken, "pods", pod("stranger", "new", 2));
    let cases = [
        (with(begun(), &[("nodeGroups|1|launchError", json!({"code": "OutOfCapacity"}))]), "did not come", "10:05"),
        (taken_back, "not asked for", "10:30"),
        (given_back, "cancelled", "10:30"),
        (taken, "no other node can take", "10:30"),
        (with(ready, &[(&format!("pods|0|metadata|annotations|{SAFE}"), json!("false"))]), "safe-to-evict", "10:30"),
    ];
    for (snapshot, why, until) in cases {
        let found = plan(&snapshot);
        assert!(found.scale_down.removals.is_empty() && !found.scale_down.discouraged.contains(&"a".into()), "{why}");
        let [Disruption { stage: Stage::Failed { until: at, .. }, .. }] = &state_of(&found).disruptions[..] else {
            panic!("{why}: {:?}", state_of(&found).disruptions)
        };
        assert!(at.to_string().contains(until), "{why}: {at}");
        assert!(plan(&next(&snapshot, &found)).scale_ups.is_empty(), "{why}");
    }
}

#[test]
fn a_replacement_whose_resize_was_skipped_has_not_failed_and_begins_again() {
    let skipped = plan(&answered(&due(dear()), &plan(&due(dear())), "skipped"));
    assert_eq!((failures(&skipped), skipped.summary.added_nodes), (0, 1));
}

#[test]
fn nothing_is_bought_in_a_group_that_has_an_unneeded_node() {
    assert_eq!(plan(&with_new_node(due(dear()), true)).summary.added_nodes, 0);
}

#[test]
fn switching_it_off_ends_a_replacement_with_no_eviction() {
    let found = plan(&with(with_new_node(begun(), true), &[("options|consolidation|enabled", json!(false))]));
    assert!(state_of(&found).disruptions.is_empty() && found.scale_down.removals.is_empty());
}

#[test]
fn new_pods_are_kept_off_unneeded_nodes_and_those_that_only_short_jobs_hold() {
    let discouraged =
        |changes: &[(&str, Value)]| plan(&with(cluster(&[("a", 1), ("b", 5)]), changes)).scale_down.discouraged;
    let annotation = format!("pods|0|metadata|annotations|{SAFE}");
    let pinned = (annotation.as_str(), json!("false"));
    let young = ("pods|0|metadata|creationTimestamp", json!("2026-01-05T09:59:00Z"));
    let job = ("pods|0|metadata|ownerReferences|0|kind", json!("Job"));
    assert_eq!(discouraged(&[]), ["a"]);
    assert_eq!(discouraged(&[pinned.clone(), young.clone()]), ["a"]);
    assert_eq!(discouraged(&[pinned.clone(), job]), ["a"]);
    assert!(discouraged(std::slice::from_ref(&pinned)).is_empty());
    assert!(discouraged(&[pinned, young, ("nodeGroups|0|minSize", json!(2))]).is_empty());
}

#[test]
fn a_price_comes_from_the_table_unless_one_is_declared() {
    let price = |changes: &[(&str, Value)]| {
        let labels = json!({"node.kubernetes.io/instance-type": "m5zn.xlarge"});
        let snapshot = with(with(cluster(&[]), &[("nodeGroups|0|template|labels", labels)]), changes);
        let template = plan(&snapshot).node_groups.remove(0).template.unwrap();
        (template.hourly_cost, template.price.is_estimate, template.price.as_of.is_some())
    };
    assert_eq!(price(&[]), (0.3303, true, true));
    assert_eq!(price(&[("nodeGroups|0|costFactor", json!(0.5))]), (0.16515, true, true));
    assert_eq!(price(&[("nodeGroups|0|hourlyCost", json!(2))]), (2.0, false, false));
    assert_eq!(
        price(&[("nodeGroups|0|coreCost", json!(1)), ("nodeGroups|0|memoryCost", json!(0))]),
        (8.0, true, false)
    );
}

#[test]
fn the_pods_of_a_replacement_pass_the_naive_filters_and_no_node_is_named_twice() {
    let mut moved = 0;
    for seed in 0..800 {
        let cluster = Cluster { pending: Vec::new(), ..Cluster::new(&mut Rng::with_seed(seed)) };
        let members: Value = cluster.nodes.iter().map(|node| json!({"nodeName": node.name})).collect();
        let group = json!([{"name": "all", "maxSize": cluster.nodes.len(), "hourlyCost": 1, "instances": members}]);
        let options =
            json!({"scaleDown": {"unneededSeconds": 0, "utilizationThreshold": 0}, "consolidation": {"enabled": true}});
        let mut snapshot = with(cluster.snapshot(), &[("nodeGroups", group), ("options", options)]);
        for pod in snapshot["pods"].as_array_mut().unwrap() {
            pod["metadata"]["annotations"] = json!({SAFE: "true"});
        }
        let first = plan(&snapshot);
        let old: Vec<_> = first.consolidation.savings.iter().flat_map(|it| &it.replacement.nodes).collect();
        assert_eq!(old.iter().collect::<BTreeSet<_>>().len(), old.len(), "seed {seed}");

        let mut nodes = cluster.nodes.clone();
        let index = |name: &str| cluster.nodes.iter().position(|node| node.name == name).unwrap();
        assert_eq!(failures(&plan(&next(&snapshot, &first))), 0, "seed {seed}");
        for removal in first.scale_down.removals.iter().filter(|removal| removal.in_order) {
            let pods = std::mem::take(&mut nodes[index(&removal.node)].pods);
            let home = |name: &str| &removal.moves.iter().find(|it| it.pod == format!("default/{name}")).unwrap().node;
            moved += pods.len();
            let stuck = bind(&mut nodes, pods.into_iter().map(|pod| (index(home(&pod.name)), pod)).collect());
            assert!(stuck.is_empty(), "seed {seed}: {stuck:?}");
        }
    }
    assert!(moved > 30, "only {moved} pods moved");
}
