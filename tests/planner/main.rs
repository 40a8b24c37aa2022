//! The planner, through its public function.
#![allow(clippy::unwrap_used)]

mod cases;
mod catalogue;
mod caution;
mod consolidation;
mod contract;
mod daemons;
mod day;
mod deletion_costs;
mod devices;
mod drains;
mod dry_zones;
mod ending;
mod fuzz;
mod gangs;
mod idle_machines;
mod instance_types;
mod lost_nodes;
mod many;
mod migration;
mod naive;
mod next_node;
mod platform;
mod properties;
mod random;
mod reading;
mod renewal;
mod replacements;
mod reservations;
mod scale_down;
mod state;
mod steering;
mod successors;
mod taints;

use std::collections::BTreeMap;

use fastrand::Rng;
use scaleplan::model::Time;
use scaleplan::model::state::State;
use scaleplan::{Plan, Snapshot};
use serde_json::{Value, json};

const NOW: &str = "2026-01-05T10:00:00Z";

fn ago(minutes: i64) -> Value {
    json!(NOW.parse::<Time>().unwrap().plus(-60 * minutes))
}

fn seeds() -> impl Iterator<Item = (u64, Rng)> {
    let count = std::env::var("SEEDS").map_or(150, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, Rng::with_seed(seed)))
}

/// Those on which a property once failed.
fn hard_seeds<const N: usize>(seeds: [u64; N]) -> impl Iterator<Item = (u64, Rng)> {
    seeds.into_iter().map(|seed| (seed, Rng::with_seed(seed)))
}

fn plan(snapshot: &Value) -> Plan {
    let mut snapshot = Snapshot::from_json(&snapshot.to_string()).unwrap();
    snapshot.now = Some(NOW.parse().unwrap());
    scaleplan::plan(&snapshot).unwrap()
}

fn state_of(plan: &Plan) -> State {
    State::decode(&plan.state).unwrap()
}

/// The snapshot with the plan's state in place of any consolidation state of its own.
fn remembering(snapshot: &Value, plan: &Plan) -> Value {
    merged(snapshot.clone(), json!({"state": plan.state, "consolidation": null}))
}

/// Each pending pod's outcome. No pod may have two.
fn outcomes(plan: &Plan) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    let mut add = |pod: &String, outcome: &str| assert_eq!(all.insert(pod.clone(), outcome.to_owned()), None, "{pod}");
    plan.scale_ups.iter().flat_map(|it| &it.nodes).flat_map(|node| &node.pods).for_each(|pod| add(pod, "scaleUp"));
    plan.fits_existing.iter().for_each(|it| add(&it.pod, "fitsExisting"));
    plan.fits_upcoming.iter().for_each(|it| add(&it.pod, "fitsUpcoming"));
    plan.rejections.iter().flat_map(|it| &it.pods).for_each(|pod| add(pod, "rejected"));
    plan.ignored.iter().for_each(|it| add(&it.pod, &it.code.to_string()));
    assert_eq!(all.len(), plan.summary.pending_pods);
    all
}

/// New nodes by group.
fn added(plan: &Plan) -> Vec<(&str, i64)> {
    plan.scale_ups.iter().map(|it| (it.node_group.as_str(), it.to - it.from)).collect()
}

/// Of all rejections and groups.
fn refusal_codes(plan: &Plan) -> Vec<String> {
    let refusals = plan.rejections.iter().flat_map(|it| &it.node_groups);
    refusals.flat_map(|it| &it.reasons).map(|it| it.code.to_string()).collect()
}

/// Why the node stays, or `None` if it is unneeded.
fn kept_for(plan: &Plan, node: &str) -> Option<String> {
    let is_unneeded = plan.scale_down.unneeded.iter().any(|it| it.node == node);
    (!is_unneeded).then(|| plan.scale_down.kept.iter().find(|it| it.node == node).unwrap().code.to_string())
}

/// Its nodes have 4 cores, and the label `group`.
fn small_group(name: &str, most: i64) -> Value {
    json!({"name": name, "maxSize": most, "selector": {"group": name}, "hourlyCost": 1,
           "template": {"labels": {"group": name}, "allocatable": {"cpu": 4, "memory": "16Gi"}}})
}

fn small_node(name: &str, group: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"group": group}}, "status": {"allocatable": {"cpu": 4, "memory": "16Gi", "pods": 50}}})
}

/// A ReplicaSet's. An empty `node` leaves it pending.
fn pod_of(name: &str, cpu: &str, node: &str) -> Value {
    let owners = json!([{"kind": "ReplicaSet", "name": "web-5d8f", "controller": true}]);
    json!({"metadata": {"name": name, "ownerReferences": owners},
           "spec": {"nodeName": node, "containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
}

/// The value with the patch's fields, merged at every level of objects.
fn merged(mut value: Value, patch: Value) -> Value {
    let (Some(fields), Some(more)) = (value.as_object_mut(), patch.as_object()) else { return patch };
    for (key, part) in more {
        let field = fields.entry(key).or_insert(Value::Null);
        *field = merged(field.take(), part.clone());
    }
    value
}

/// The plan, which must not depend on the order of the objects, and after which no more is bought.
fn stable_plan(snapshot: &Value) -> Plan {
    let found = plan(snapshot);
    outcomes(&found);
    assert_eq!(plan(&reversed(snapshot)), found);
    assert_eq!(added(&plan(&applied(snapshot, &found))), [], "after {:?} for {snapshot}", added(&found));
    found
}

fn reversed(snapshot: &Value) -> Value {
    let mut snapshot = snapshot.clone();
    snapshot.as_object_mut().unwrap().values_mut().filter_map(Value::as_array_mut).for_each(|list| list.reverse());
    snapshot
}

/// The next snapshot, with the plan's state.
fn applied(snapshot: &Value, plan: &Plan) -> Value {
    remembering(&resized(snapshot, plan), plan)
}

/// The snapshot once the cloud has accepted the plan's sizes.
fn resized(snapshot: &Value, plan: &Plan) -> Value {
    let mut snapshot = snapshot.clone();
    for scale_up in &plan.scale_ups {
        let groups = snapshot["nodeGroups"].as_array_mut().unwrap();
        let group = groups.iter_mut().find(|group| group["name"] == *scale_up.node_group).unwrap();
        (group["targetSize"], group["resizedAt"]) = (json!(scale_up.to), json!(NOW));
    }
    snapshot
}
