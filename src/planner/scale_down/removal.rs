//! The steps of a scale-down, in their order.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::budgets::Budgets;
use super::candidates::{Candidate, Screening, Service};
use super::consolidation::{Consolidator, Outcome};
use super::pace::Pace;
use super::simulation::{Departure, Simulation};
use super::stay::Stay;
use super::successors::Successors;
use crate::groups::rounded;
use crate::model::api::{Consolidation, Removal, ScaleDown, Unneeded};
use crate::model::state::ConsolidationState;
use crate::planner::inventory::GroupId;
use crate::planner::placement::Placement;
use crate::planner::tuning;

#[derive(Default)]
pub struct Shrinkage {
    pub scale_down: ScaleDown,
    pub consolidation: Consolidation,
    pub consolidation_state: ConsolidationState,
    /// The nodes to add for the replacements that begin now.
    pub new_nodes: Vec<(GroupId, usize)>,
}

/// `placement` is the finished scale-up, and is left as it is.
pub fn remove_nodes(placement: &mut Placement) -> Shrinkage {
    let inventory = placement.problem().inventory;
    let options = &inventory.snapshot.options;
    if options.scale_down.enabled == Some(false) || options.only_steers {
        return Shrinkage::default();
    }
    let budgets = Budgets::new(inventory);
    let mut consolidator = Consolidator::new(inventory);
    let in_round = consolidator.nodes_in_round();
    let screening = Screening::new(placement, &budgets, &in_round);
    let (mut candidates, kept) = screening.all_members();
    // Among equals, a node whose timer runs keeps its turn, or timers would never run out.
    candidates.sort_by_key(|it| {
        let is_held = it.passing_hold.is_some();
        (
            is_held,
            it.service,
            Reverse(it.cost.to_bits()),
            it.since,
            it.pods.len(),
            it.utilization.share.to_bits(),
            it.node,
        )
    });
    let replaceable = consolidator.candidates(placement, &screening, &candidates);
    let successors = Successors::of(placement.problem(), &candidates, &replaceable);
    let problem = successors.added_to(placement.problem());

    let mut scale_down = ScaleDown { kept, ..ScaleDown::default() };
    let outcome = placement.with_more_demands(&problem, |placement| {
        // First find the nodes that could all go together, and what could be saved on top of that.
        let all: Vec<_> = candidates.iter().map(|candidate| candidate.node).collect();
        let mut simulation = Simulation::new(placement, &successors, &all, &in_round, tuning::SCORED_NODES);
        let together = simulation.remove_all(&candidates);
        let (remains, minimums) = simulation.remains();
        let findings = consolidator.judge(remains, &successors, minimums, &replaceable);
        drop(simulation);

        // Those that are due are simulated again by themselves, since the others will still be there.
        let mut pace = Pace::new(inventory, placement.sizes(), budgets.clone());
        let unneeded = set_held_nodes_aside(placement, together, &mut scale_down);
        let due = pace.clone().choose(&unneeded);
        let is_due: HashSet<_> = due.iter().collect();
        let moving = candidates.iter().filter(|it| is_due.contains(&it.node)).map(|it| it.pods.len()).sum();
        let mut simulation =
            Simulation::new(placement, &successors, &due, &in_round, tuning::scored_nodes_for_drain(moving));
        remove_those_due(&mut simulation, &mut pace, unneeded, &mut scale_down);
        consolidator.act(findings, &pace, &scale_down)
    });
    join(scale_down, outcome)
}

type Judged<'k, 'a> = Vec<(&'k Candidate<'a>, Result<Departure, Stay>)>;

/// Also notes the nodes that new pods should keep off. Returns the candidates that no pod holds.
fn set_held_nodes_aside<'k, 'a>(
    placement: &Placement,
    mut judged: Judged<'k, 'a>,
    result: &mut ScaleDown,
) -> Judged<'k, 'a> {
    let inventory = placement.problem().inventory;
    judged.retain(|(candidate, departure)| {
        let name = inventory.nodes[candidate.node].node.name();
        // A write would put its taints in doubt, and each pod that they refuse would then get a node to find out.
        let template = inventory.groups[candidate.group].template.as_ref();
        let is_witness = template.is_some_and(|it| it.taint_witness.as_ref() == Some(name));
        if departure.is_ok() && candidate.service == Service::Working && !is_witness {
            result.discouraged.push(name.clone());
        }
        result.kept.extend(candidate.passing_hold.clone().map(|stay| candidate.kept(inventory, stay)));
        candidate.passing_hold.is_none()
    });
    judged
}

fn remove_those_due(simulation: &mut Simulation, pace: &mut Pace, judged: Judged, result: &mut ScaleDown) {
    let inventory = simulation.inventory();
    for (candidate, departure) in judged {
        let departure = departure.and_then(|departure| {
            let hourly_saving = if departure.is_replaced { 0.0 } else { candidate.cost };
            result.unneeded.push(Unneeded {
                node: inventory.nodes[candidate.node].node.name().clone(),
                node_group: inventory.groups[candidate.group].name().clone(),
                since: candidate.since,
                removable_at: Some(pace.removable_at(candidate)),
                hourly_saving,
            });
            result.hourly_saving = rounded(result.hourly_saving + hourly_saving);
            pace.check(candidate, &departure)?;
            simulation.remove(candidate)
        });
        match departure {
            Ok(departure) => {
                pace.note_removal(candidate, &departure);
                let removal = candidate.removal(inventory, &departure.places, candidate.why_unneeded(inventory));
                result.removals.push(Removal { replace: departure.is_replaced, ..removal });
            }
            Err(stay) => result.kept.push(candidate.kept(inventory, stay)),
        }
    }
}

fn join(mut scale_down: ScaleDown, Outcome { report, state, new_nodes, removal, discouraged }: Outcome) -> Shrinkage {
    if let Some(removal) = removal {
        scale_down.kept.retain(|kept| kept.node != removal.node);
        scale_down.removals.push(removal);
    }
    scale_down.kept.sort_unstable_by(|a, b| (&a.node_group, &a.node).cmp(&(&b.node_group, &b.node)));
    scale_down.discouraged.extend(discouraged);
    scale_down.discouraged.sort_unstable();
    scale_down.discouraged.dedup();
    Shrinkage { scale_down, consolidation: report, consolidation_state: state, new_nodes }
}
