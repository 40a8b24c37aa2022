//! `plan(&Snapshot) -> Plan`: pure and deterministic, with no I/O and no clock.

mod actions;
mod disruption;
mod inventory;
mod placement;
mod problem;
mod report;
mod scale_up;
mod solver;
mod trend;
mod tuning;

pub use actions::Checks;
pub use inventory::is_planned_node;

use crate::machines::instance_types;
use crate::model::api::{InvalidSnapshot, Plan, Snapshot};
use actions::{Findings, Memory};
use inventory::Inventory;
use placement::Placement;
use problem::{Problem, Supply};
use scale_up::Admission;

/// Plans for a snapshot whose `now` is set. One build gives the same plan for the same snapshot.
///
/// # Errors
///
/// If the snapshot has no time, repeats a name, has a `state` that cannot be read, or is past one of the
/// [limits](crate::model::api::limits).
pub fn plan(snapshot: &Snapshot) -> Result<Plan, InvalidSnapshot> {
    // What earlier plans began, and what became of it.
    snapshot.validate()?;
    let memory = Memory::recall(snapshot)?;
    let snapshot = &*memory.with_expected_taints(instance_types::resolved(snapshot));

    // What is there, and what the groups can add.
    let (placeholders, pod_sets) = inventory::placeholders::of(snapshot);
    let inventory = Inventory::new(snapshot, (&memory.state, memory.now), &placeholders, pod_sets)?;
    let supply = Supply::new(&inventory)?;
    let mut admission = Admission::new(&inventory);
    loop {
        // Pods that have room already, or will have in a moment, need no node.
        let mut cluster = supply.cluster();
        let pods = inventory.pods_without(&admission.verdicts);
        let (existing_room, mut demands) = scale_up::use_existing_room(&supply, &mut cluster, pods);
        problem::bar_groups_tried_in_vain(&supply, &existing_room, &mut cluster, &mut demands);

        // The others get the cheapest nodes that the search finds.
        let problem = Problem::new(&supply, &existing_room, demands);
        let mut placement = Placement::new(&problem, &mut cluster);
        scale_up::add_nodes(&mut placement)?;
        let mut outcomes = report::outcomes(&mut placement, &admission.verdicts);

        // Half a gang is worth nothing, so the plan is made again without it.
        if admission.revise(&mut placement, &outcomes) {
            continue;
        }
        if scale_up::add_probe_nodes(&mut placement, &admission.verdicts) {
            outcomes = report::outcomes(&mut placement, &admission.verdicts);
        }
        let zone_sizes = scale_up::expected_zone_sizes(&placement);

        // What that leaves unneeded can go, and what is wasteful, outdated or about to end is replaced.
        let mut disrupted = disruption::disrupt(&mut placement, outcomes.displaced());
        let terminations = disruption::end_instances(&placement, &disrupted.scale_down, outcomes.rejections());
        let deletion_costs = disruption::deletion_costs(&supply, &disrupted.scale_down.discouraged);

        // The report says what should be, and the actions take the steps towards it that are due.
        let in_vain = problem::in_vain_records(&inventory, &admission.in_vain);
        let report = report::write(&mut placement, outcomes, &mut disrupted, terminations, &in_vain)?;
        let daemon_room = disruption::win_back_room(&inventory, &mut cluster, &report.scale_down);
        let findings = Findings { in_vain, disruptions: disrupted.remembered, deletion_costs, daemon_room, zone_sizes };
        return Ok(actions::decide(report, &inventory, &memory, findings));
    }
}
