//! Tries every packing of the emptiest nodes' pods that could be cheaper than the one in hand.
//!
//! In a small plan those are all its pods, so it gets the cheapest fleet. In a large one they are the leftovers.

use std::cmp::Reverse;

use crate::fit::{Forecasts, NodeId};
use crate::planner::inventory::GroupId;
use crate::planner::placement::{Changes, Checkpoint, Placement, filters};
use crate::planner::problem::{DemandId, Rank};
use crate::planner::tuning;

/// Groups of one class can differ in their zones, which pods with different rules may need.
const GROUPS_PER_CLASS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
struct Pod {
    demand: DemandId,
    worst_rank: Rank,
}

struct Search<'s> {
    forecasts: &'s Forecasts,
    /// Largest first.
    pods: Vec<Pod>,
    /// The nodes that the pods may go on so far.
    nodes: Vec<NodeId>,
    start: Checkpoint,
    cost_to_beat: f64,
    best: Option<Changes>,
    steps_left: usize,
}

pub fn repack_exhaustively(placement: &mut Placement, forecasts: &Forecasts) {
    let demands = &placement.problem().demands;
    let mut nodes = Vec::new();
    let mut pods = Vec::new();
    for node in emptiest_first(placement).into_iter().take(2 * tuning::EXHAUSTIVE_PODS) {
        if pods.len() + placement.pods_on(node).len() > tuning::EXHAUSTIVE_PODS {
            break;
        }
        nodes.push(node);
        // A pod may leave an upcoming node for a new one, if that frees room for a costlier pod.
        let worst_rank = |demand: DemandId| {
            filters::rank(placement, node, demand).max(demands[demand].best_rank.unwrap_or(Rank::PaidFor))
        };
        pods.extend(placement.pods_on(node).iter().map(|&demand| Pod { demand, worst_rank: worst_rank(demand) }));
    }
    pods.sort_by_key(|pod| {
        let demand = &demands[pod.demand];
        (!demand.shape.affinity.is_empty(), Reverse(demand.cost_share.to_bits()), pod.demand, pod.worst_rank)
    });
    let start = placement.checkpoint();
    let cost_to_beat: f64 = nodes.iter().map(|node| placement.cost_of(*node)).sum();
    // The effort falls quickly with the share of the plan's cost that is at stake.
    let at_stake = cost_to_beat / placement.nodes().map(|node| placement.cost_of(node)).sum::<f64>();
    let steps_left = (at_stake.powi(2) * tuning::EXHAUSTIVE_STEPS as f64) as usize;
    let nodes = placement.vacate(&nodes);
    let mut search = Search { forecasts, pods, nodes, start, cost_to_beat, best: None, steps_left };
    search.place_from(placement, 0, 0, 0.0);
    match search.best {
        Some(best) => placement.restore(&best),
        None => placement.rollback(start),
    }
}

/// The planned nodes that no pod is steered to. New ones come first, since only those can be saved.
fn emptiest_first(placement: &Placement) -> Vec<NodeId> {
    let problem = placement.problem();
    let fullness = |node: NodeId| {
        let offering = placement.role(node).offering().filter(|_| placement.target(node).is_none())?;
        let value = placement.pods_on(node).iter().fold(0.0, |sum, demand| sum + problem.demands[*demand].cost_share);
        Some((!placement.role(node).is_new(), (value / problem.supply.group_of(offering).cost).to_bits(), node))
    };
    let mut nodes: Vec<_> = placement.nodes().filter_map(fullness).collect();
    nodes.sort_unstable();
    nodes.into_iter().map(|(.., node)| node).collect()
}

impl Search<'_> {
    fn is_worth_going_on(&self, cost: f64) -> bool {
        cost < self.cost_to_beat * (1.0 - 1e-9) && self.steps_left > 0
    }

    /// Tries every place for the pod at `index`, on the nodes from `first_node` on or on a new one, and goes on from each.
    fn place_from(&mut self, placement: &mut Placement, index: usize, first_node: usize, cost: f64) {
        let Some(&pod) = self.pods.get(index) else {
            if self.is_worth_going_on(cost) {
                self.best = Some(placement.changes_since(self.start));
                self.cost_to_beat = cost;
            }
            return;
        };
        for position in first_node..self.nodes.len() {
            self.try_node(placement, index, position, cost);
        }
        let problem = placement.problem();
        let demand = &problem.demands[pod.demand];
        for class in problem.supply.classes.iter().filter(|class| Rank::New(class.level) <= pod.worst_rank) {
            if !self.is_worth_going_on(cost + class.cost) || !demand.shape.traits.requests.fits_in(&class.room) {
                continue;
            }
            // Groups in several zones, and doubtful ones, have rules of their own that only the solver follows.
            let is_plain = |group: &GroupId| {
                problem.inventory.offerings.of(*group).len() == 1
                    && demand.rank_in_group(problem.supply, *group) == Some(Rank::New(class.level))
                    && placement.sizes().can_add(*group, 1)
            };
            let mut groups: Vec<_> = class.groups.iter().copied().filter(is_plain).collect();
            groups.sort_by_cached_key(|group| placement.sizes().crowding(*group));
            for group in groups.into_iter().take(if problem.demands.len() > 1 { GROUPS_PER_CLASS } else { 1 }) {
                let before = placement.checkpoint();
                self.nodes.push(placement.add_new_node(problem.inventory.offerings.of(group).start));
                self.try_node(placement, index, self.nodes.len() - 1, cost + class.cost);
                self.nodes.pop();
                placement.rollback(before);
            }
        }
    }

    fn try_node(&mut self, placement: &mut Placement, index: usize, position: usize, cost: f64) {
        let node = self.nodes[position];
        let pod = self.pods[index];
        self.steps_left = self.steps_left.saturating_sub(1);
        if self.is_worth_going_on(cost)
            && filters::admits(placement, node, pod.demand, self.forecasts)
            && filters::rank(placement, node, pod.demand) <= pod.worst_rank
        {
            let before = placement.checkpoint();
            placement.put(node, pod.demand);
            // Like pods take their nodes in order, since swapping two of them changes nothing.
            let first_node = if self.pods.get(index + 1) == Some(&pod) { position } else { 0 };
            self.place_from(placement, index + 1, first_node, cost);
            placement.rollback(before);
        }
    }
}
