//! Scale-down: which nodes the cluster can do without, which may go now, and why the others stay.

mod budgets;
mod candidates;
mod evidence;
mod instances;
mod local_volumes;
mod minimums;
mod pace;
mod pods;
mod simulation;
mod stay;
mod successors;
mod unreadable;

use std::cmp::Reverse;

use foldhash::HashSet;

pub use instances::end_instances;

use super::inventory::Inventory;
use super::placement::Placement;
use super::tuning;
use crate::fit::NodeId;
use crate::model::api::{Move, Removal, ScaleDown, Unneeded};
use budgets::Budgets;
use candidates::Candidate;
use pace::Pace;
use simulation::{Departure, Simulation};
use successors::Successors;

/// `placement` is the finished scale-up, and is left as it is.
pub fn remove_nodes(placement: &mut Placement) -> ScaleDown {
    let inventory = placement.problem().inventory;
    if inventory.snapshot.options.scale_down.enabled == Some(false) {
        return ScaleDown::default();
    }
    let budgets = Budgets::new(inventory);
    let (mut candidates, kept) = candidates::find(placement, &budgets);
    // Among equals, a node whose timer runs keeps its turn, or timers would never run out.
    candidates.sort_by_key(|it| {
        (it.service, Reverse(it.cost.to_bits()), it.since, it.pods.len(), it.utilization.to_bits(), it.node)
    });
    let mut result = ScaleDown { kept, ..ScaleDown::default() };
    if !candidates.is_empty() {
        let successors = Successors::of(placement.problem(), &candidates);
        let problem = successors.added_to(placement.problem());
        placement.with_more_demands(&problem, |placement| {
            simulate(placement, &successors, &candidates, budgets, &mut result)
        });
    }
    result.kept.sort_unstable_by(|a, b| (&a.node_group, &a.node).cmp(&(&b.node_group, &b.node)));
    result
}

/// Finds the nodes that could all go together. Those of them that are due are then simulated again by themselves, since
/// the others will still be there.
fn simulate<'a>(
    placement: &mut Placement<'_, 'a>,
    successors: &Successors<'a>,
    candidates: &[Candidate],
    budgets: Budgets<'a>,
    result: &mut ScaleDown,
) {
    let inventory = placement.problem().inventory;
    let all: Vec<_> = candidates.iter().map(|candidate| candidate.node).collect();
    let together = Simulation::new(placement, successors, &all, tuning::SCORED_NODES).remove_all(candidates);
    let mut pace = Pace::new(inventory, placement.sizes(), budgets);
    let due = pace.clone().choose(&together);
    let is_due: HashSet<_> = due.iter().collect();
    let moving = candidates.iter().filter(|it| is_due.contains(&it.node)).map(|it| it.pods.len()).sum();
    let mut simulation = Simulation::new(placement, successors, &due, tuning::scored_nodes_for_drain(moving));
    for (candidate, departure) in together {
        let departure = departure.and_then(|departure| {
            result.unneeded.push(Unneeded {
                node: inventory.nodes[candidate.node].node.name().clone(),
                node_group: inventory.groups[candidate.group].name().clone(),
                since: candidate.since,
            });
            pace.check(candidate, &departure)?;
            simulation.remove(candidate)
        });
        match departure {
            Ok(departure) => {
                pace.note_removal(candidate, &departure);
                result.removals.push(removal(inventory, candidate, departure));
            }
            Err(stay) => result.kept.push(candidate.kept(inventory, stay)),
        }
    }
}

fn removal(inventory: &Inventory, candidate: &Candidate, departure: Departure) -> Removal {
    let name = |node: NodeId| inventory.nodes[node].node.name().clone();
    // A pod with `replicas` is listed once for each copy.
    let pods = candidate.pods.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).flat_map(|copies| copies[0].0.keys());
    Removal {
        node: name(candidate.node),
        node_group: inventory.groups[candidate.group].name().clone(),
        hourly_cost: candidate.cost,
        replace: departure.is_replaced,
        moves: pods.zip(departure.places).map(|(pod, to)| Move { pod, node: name(to) }).collect(),
    }
}
