//! `plan(&Snapshot) -> Plan`: pure and deterministic, with no I/O and no clock.

mod access;
mod candidate;
mod dice;
mod draft;
mod exhaustive;
mod existing;
mod explain;
mod fill;
mod improve;
mod in_vain;
mod naming;
mod outlook;
mod pack;
mod parts;
mod pending;
mod problem;
mod quota;
mod refusal;
mod removal;
mod repair;
mod report;
mod search;
mod settle;
mod steered_spread;
mod warnings;
mod wishes;
mod world;
mod zones;

use crate::model::api::{InvalidSnapshot, Plan, Snapshot, limits};
use problem::Problem;
use world::World;

/// Plans for a snapshot whose `now` is set.
///
/// ```
/// let json = r#"{
///     "now": "2026-01-05T10:00:00Z",
///     "nodeGroups": [{"name": "web", "maxSize": 9, "template": {"allocatable": {"cpu": 4, "memory": "16Gi"}}}],
///     "pods": [{"metadata": {"name": "api"}, "replicas": 5,
///               "spec": {"containers": [{"resources": {"requests": {"cpu": 2}}}]}}]
/// }"#;
/// let plan = scaleplan::plan(&scaleplan::Snapshot::from_json(json)?)?;
/// assert_eq!(plan.summary.added_nodes, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn plan(snapshot: &Snapshot) -> Result<Plan, InvalidSnapshot> {
    snapshot.validate()?;
    let now = snapshot.now.ok_or_else(|| InvalidSnapshot::new("/now", "the snapshot has no time"))?;
    let world = World::new(snapshot, now)?;
    let (mut problem, start) = Problem::new(&world)?;
    let mut draft = parts::solve(&problem, &start);
    if draft.planned_total > limits::PLANNED_NODES {
        return Err(too_many_nodes());
    }
    let (plan, places) = report::write(&problem, &mut draft);
    Ok(Plan { explanations: explain::explain(&mut problem, &draft, &plan, &places)?, ..plan })
}

fn too_many_nodes() -> InvalidSnapshot {
    let message = format!(
        "the plan would hold more than {} new, upcoming or full nodes; lower the groups' sizes, or set \
         options.maxNodesPerScaleUp",
        limits::PLANNED_NODES
    );
    InvalidSnapshot::new("/nodeGroups", message)
}
