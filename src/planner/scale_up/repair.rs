//! Finds room for pods without a place on the nodes that are paid for, by moving other pending pods aside.
//!
//! A tight packing leaves no gap that a large pod fits into, though the gaps together may be enough. So the pod takes
//! the place of smaller ones, which do the same in turn. A kind of pod that keeps coming back without a place gets a
//! higher penalty for being moved again, which ends cycles. This is guided ejection search (Nagata and Bräysy).

use std::collections::BinaryHeap;

use fastrand::Rng;
use smallvec::SmallVec;

use super::attempt::try_on_top;
use super::settle::pack_and_settle;
use crate::fit::{Forecasts, NodeId};
use crate::planner::placement::{Placement, Role, filters};
use crate::planner::problem::{Demand, DemandId, Problem, Rank, Resource, Size, least_request};
use crate::planner::solver::Strategy;
use crate::planner::tuning;

/// Up to this share is added by chance to the cost of a move, which keeps equal choices from repeating in a cycle.
const NOISE: f64 = 0.2;

/// The nodes whose pods may be moved aside.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    NotYetReady,
    All,
}

impl Scope {
    fn includes(self, role: Role) -> bool {
        self == Self::All || role != Role::Ready
    }
}

/// Tries to do without the new nodes, and to place the pods that were left out. The placement must be settled.
pub fn repair(placement: &mut Placement, strategy: &Strategy) {
    if !needs_repair(placement) {
        return;
    }
    let roles: Vec<_> = placement.nodes().filter(|it| !placement.is_empty(*it)).map(|it| placement.role(it)).collect();
    let has_pods_on_ready_nodes = roles.contains(&Role::Ready);
    let has_pods_on_coming_nodes = roles.iter().any(|role| matches!(role, Role::Starting(_) | Role::Upcoming(_)));
    // The scheduler is binding the pods on Ready nodes right now, and may be quicker than a change of their nominations.
    let is_enough = |it: &mut Placement| move_aside(it, strategy, Scope::NotYetReady) && !needs_repair(it);
    if has_pods_on_ready_nodes && has_pods_on_coming_nodes && try_on_top(placement, is_enough) {
        return;
    }
    if has_pods_on_ready_nodes || has_pods_on_coming_nodes {
        try_on_top(placement, |placement| move_aside(placement, strategy, Scope::All));
    }
}

pub fn needs_repair(placement: &Placement) -> bool {
    placement.has_new_nodes() || placement.has_shortage()
}

/// Returns whether more pods got room on the nodes that are paid for. If not, the placement must be rolled back.
fn move_aside(placement: &mut Placement, strategy: &Strategy, scope: Scope) -> bool {
    placement.vacate(&placement.nodes_where(|node| placement.role(node).is_new()));
    let has_gained = Ejections::new(placement, &strategy.forecasts, scope).is_some_and(|search| search.run(placement));
    if has_gained {
        pack_and_settle(placement, strategy);
    }
    has_gained
}

struct Ejections<'s, 'a> {
    problem: &'a Problem<'a>,
    forecasts: &'s Forecasts,
    nodes: Vec<NodeId>,
    scope: Scope,
    /// They weigh a size such that a mean node is 1.
    weights: Size,
    /// By demand.
    kinds: Vec<Kind>,
    /// The pods without a place, by the bits of their weight, so the largest is on top.
    unplaced: BinaryHeap<(u64, DemandId)>,
    rng: Rng,
}

/// What it takes to move one of a demand's pods aside.
struct Kind {
    weight: f64,
    /// It grows each time that one of them finds no gap.
    cost_of_moving: f64,
    /// A pod that shares its node with others by affinity cannot move alone.
    can_move: bool,
}

/// Room for a pod on a node, and what it takes.
struct Room {
    node: NodeId,
    ejected: SmallVec<[DemandId; 8]>,
    cost: f64,
}

impl<'s, 'a> Ejections<'s, 'a> {
    /// `None` if the free room is too little however it is arranged.
    fn new(placement: &Placement<'_, 'a>, forecasts: &'s Forecasts, scope: Scope) -> Option<Self> {
        let problem = placement.problem();
        let cluster = placement.cluster();
        let least = least_request(&problem.demands)?;
        // A node that none of these pods can use must not sway the weights or the draws.
        let is_usable = |node| {
            cluster.could_hold(node, &least)
                && (0..problem.demands.len()).any(|id| filters::might_admit(placement, node, id))
        };
        let nodes = placement.nodes_where(|node| !placement.is_empty(node) || is_usable(node));
        let unplaced: Vec<_> =
            placement.shortages().flat_map(|id| std::iter::repeat_n(id, placement.unplaced(id))).collect();
        let needed: Size = unplaced.iter().map(|id| problem.demands[*id].size).sum();
        if nodes.is_empty() || !needed.fits_in(&nodes.iter().map(|node| Size::of(cluster.free(*node))).sum()) {
            return None;
        }
        let room: Size = nodes.iter().map(|node| Size::of(&cluster.shape(*node).room)).sum();
        let counts = |resource: Resource| resource.is_main() && room[resource] > 0.0;
        let resources = Resource::ALL.into_iter().filter(|resource| counts(*resource)).count() as f64;
        let weights = Size::from_fn(|it| if counts(it) { nodes.len() as f64 / room[it] / resources } else { 0.0 });
        let kind = |(id, demand): (DemandId, &Demand)| {
            let weight = demand.size.weighed(&weights);
            let can_move = problem.followers(id).is_empty() && demand.shape.affinity.is_empty();
            Kind { weight, cost_of_moving: weight + tuning::REPAIR_MOVE_COST, can_move }
        };
        let kinds: Vec<_> = problem.demands.iter().enumerate().map(kind).collect();
        Some(Self {
            problem,
            forecasts,
            nodes,
            scope,
            weights,
            unplaced: unplaced.into_iter().map(|id| (kinds[id].weight.to_bits(), id)).collect(),
            kinds,
            rng: Rng::with_seed(0),
        })
    }

    /// Ends in the best state that it met. Returns whether more pods, by weight, have a place there than before.
    fn run(mut self, placement: &mut Placement) -> bool {
        let nodes = self.nodes.len();
        let most_idle_turns = (tuning::REPAIR_STEPS / nodes).min(tuning::REPAIR_TURNS_PER_NODE * nodes);
        let mut best = placement.checkpoint();
        let mut best_gain = 0.0;
        let mut gain = 0.0;
        let mut idle_turns = 0;
        while let Some((_, demand)) = self.unplaced.pop().filter(|_| idle_turns < most_idle_turns) {
            let Some(ejected_weight) = self.place(placement, demand) else { continue };
            gain += self.weight(demand) - ejected_weight;
            idle_turns += 1;
            if gain > best_gain + 1e-9 {
                best = placement.checkpoint();
                best_gain = gain;
                idle_turns = 0;
            }
        }
        placement.rollback(best);
        best_gain > 0.0
    }

    fn weight(&self, demand: DemandId) -> f64 {
        self.kinds[demand].weight
    }

    /// Returns the weight of the pods that had to make way, or `None` if no node could take the pod at all.
    fn place(&mut self, placement: &mut Placement, demand: DemandId) -> Option<f64> {
        let Room { node, ejected, .. } = self.tightest_gap(placement, demand).or_else(|| {
            self.kinds[demand].cost_of_moving += self.weight(demand) + tuning::REPAIR_MOVE_COST;
            self.cheapest_room(placement, demand)
        })?;
        let before = placement.checkpoint();
        ejected.iter().for_each(|other| placement.take(node, *other));
        // The choice went by the sizes, which leave some resources out.
        if !filters::admits(placement, node, demand, self.forecasts) {
            placement.rollback(before);
            return None;
        }
        placement.put(node, demand);
        for &other in &ejected {
            self.unplaced.push((self.weight(other).to_bits(), other));
        }
        Some(ejected.iter().map(|other| self.weight(*other)).sum())
    }

    fn tightest_gap(&self, placement: &Placement, demand: DemandId) -> Option<Room> {
        let admits = |node: &NodeId| {
            filters::admits(placement, *node, demand, self.forecasts)
                && filters::rank(placement, *node, demand) == Rank::PaidFor
        };
        let free = |node: &NodeId| Size::of(placement.cluster().free(*node)).weighed(&self.weights).to_bits();
        let node = self.nodes.iter().copied().filter(admits).min_by_key(free)?;
        Some(Room { node, ejected: SmallVec::new(), cost: 0.0 })
    }

    fn cheapest_room(&mut self, placement: &Placement, demand: DemandId) -> Option<Room> {
        let mut best: Option<Room> = None;
        for &node in self.nodes.iter().filter(|node| self.scope.includes(placement.role(**node))) {
            let noise = 1.0 + NOISE * self.rng.f64();
            let to_beat = best.as_ref().map_or(f64::INFINITY, |best| best.cost / noise);
            if let Some(room) = self.room_on(placement, node, demand, to_beat)
                && filters::admits_apart_from_room(placement, node, demand, self.forecasts)
                && filters::rank(placement, node, demand) == Rank::PaidFor
            {
                best = Some(Room { cost: room.cost * noise, ..room });
            }
        }
        best
    }

    /// Greedily ejects the pod that covers the most of the shortfall for its cost, until nothing is short.
    fn room_on(&self, placement: &Placement, node: NodeId, demand: DemandId, to_beat: f64) -> Option<Room> {
        let size = |demand: DemandId| self.problem.demands[demand].size;
        let needs = size(demand);
        let mut short = needs - Size::of(placement.cluster().free(node));
        if Size::from_fn(|it| short[it].max(0.0)).weighed(&self.weights) >= to_beat {
            return None;
        }
        let cost_of_moving = |other: DemandId| self.kinds[other].cost_of_moving;
        let may_make_way =
            |other: &DemandId| *other != demand && self.kinds[*other].can_move && cost_of_moving(*other) < to_beat;
        let mut staying: SmallVec<[_; 32]> = placement.pods_on(node).iter().copied().filter(may_make_way).collect();
        if !short.fits_in(&staying.iter().map(|other| size(*other)).sum()) {
            return None;
        }
        let mut ejected = SmallVec::new();
        while short.largest() > 0.0 {
            let urgency = Size::from_fn(|it| if short[it] > 0.0 { 1.0 / needs[it] } else { 0.0 });
            let covered = |frees: Size| Size::from_fn(|it| frees[it].min(short[it])).weighed(&urgency);
            let values = staying.iter().map(|other| covered(size(*other)) / cost_of_moving(*other));
            let (index, _) = values.enumerate().filter(|(_, value)| *value > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
            let other = staying.swap_remove(index);
            short -= size(other);
            ejected.push(other);
        }
        // A large pod that was taken last may free enough without some of the earlier ones.
        ejected.retain(|other: &mut DemandId| {
            let is_needed = (short + size(*other)).largest() > 0.0;
            if !is_needed {
                short += size(*other);
            }
            is_needed
        });
        let cost = ejected.iter().map(|other| cost_of_moving(*other)).sum();
        (cost < to_beat && !ejected.is_empty()).then_some(Room { node, ejected, cost })
    }
}
