//! Calls the solver until the placement is settled: it is valid once all its nodes exist, and no pod that is left out
//! could have a place.

use crate::fit::Forecasts;
use crate::planner::placement::{Placement, Role};
use crate::planner::problem::{DemandId, least_request};
use crate::planner::solver::{self, NodeList, Strategy, Task, zones};
use crate::planner::tuning;

/// Places the unplaced pods, on new nodes if need be, and settles the result. Returns the solver's steps.
pub fn pack_and_settle(placement: &mut Placement, strategy: &Strategy) -> usize {
    place_unplaced(placement, strategy) + settle(placement, strategy)
}

/// Forecasts can be wrong, and a node that is added for one pod can open a domain that unseats another. So this checks
/// and places again by the exact rule, until nothing changes. Returns the solver's steps.
pub fn settle(placement: &mut Placement, strategy: &Strategy) -> usize {
    let mut steps = 0;
    let exact = Strategy { forecasts: Forecasts::default(), ..strategy.clone() };
    for _ in 0..tuning::SETTLE_ROUNDS {
        let has_changed = check(placement);
        let before = placement.checkpoint();
        steps += place_unplaced(placement, &exact);
        if !has_changed && placement.pods_put_since(before).next().is_none() {
            return steps;
        }
    }
    unseat(placement);
    let demands = &placement.problem().demands;
    let unseated: Vec<_> = placement.shortages().filter(|id| demands[*id].shape.depends_on_order()).collect();
    unseated.into_iter().for_each(|demand| placement.note_steps_ran_out(demand));
    steps
}

/// Makes the placement valid, and places no pod again.
pub fn unseat(placement: &mut Placement) {
    if (0..=tuning::SETTLE_ROUNDS).all(|_| check(placement)) {
        placement.take_pods_out_of_order();
    }
}

/// Returns whether anything had to change.
fn check(placement: &mut Placement) -> bool {
    let has_unseated = placement.take_pods_out_of_order();
    tidy_nodes(placement) || has_unseated
}

fn place_unplaced(placement: &mut Placement, strategy: &Strategy) -> usize {
    let problem = placement.problem();
    let has_starting_nodes = problem.supply.groups.iter().any(|group| group.has_starting_node);
    // The Ready nodes have been tried, so a pod that no group takes needs some other reason to hope.
    let has_hope = |id: &DemandId| {
        let demand = &problem.demands[*id];
        placement.unplaced(*id) > 0 && (demand.is_servable() || has_starting_nodes || demand.shape.depends_on_order())
    };
    let mut demands: Vec<_> = (0..problem.demands.len()).filter(has_hope).collect();
    let Some(least) = least_request(&problem.demands).filter(|_| !demands.is_empty()) else { return 0 };
    strategy.sort(problem, &mut demands);
    let is_usable = |node| placement.role(node) != Role::Closed && placement.cluster().could_hold(node, &least);
    let mut nodes = NodeList::new(placement, placement.nodes_where(is_usable));
    solver::place(placement, Task { demands: &demands, nodes: &mut nodes, may_add_nodes: true, strategy })
}

/// Drops the new nodes that nothing needs, and makes sure of the zones. Returns whether nodes or their pods changed.
fn tidy_nodes(placement: &mut Placement) -> bool {
    let before = placement.sizes().planned_in_zone().to_vec();
    for node in placement.nodes_where(|node| placement.role(node).is_new() && placement.is_empty(node)) {
        placement.remove_node(node);
    }
    let mut has_taken_pods = false;
    for group in 0..placement.sizes().planned().len() {
        has_taken_pods |= placement.sizes().planned()[group] > 0 && zones::secure(placement, group);
    }
    has_taken_pods || placement.sizes().planned_in_zone() != before
}
