//! While the load rises, the room that a new node has left will be used, provided that it suits the pods that come.
//! So each new node is exchanged for the one that would then waste the least.

use std::cmp::Reverse;

use super::settle::settle;
use crate::fit::{self, Forecasts, NodeId, PodShape};
use crate::planner::inventory::{Inventory, OfferingId};
use crate::planner::placement::{Placement, Score, filters};
use crate::planner::problem::{Rates, Size};
use crate::planner::solver::Strategy;
use crate::planner::{trend, tuning};

/// The placement must be settled, and is so afterwards.
pub fn prefer_usable_leftovers(placement: &mut Placement) {
    let problem = placement.problem();
    let nodes = placement.nodes_where(|node| placement.role(node).is_new() && placement.target(node).is_none());
    // A burst fills its nodes by itself.
    if nodes.is_empty() || nodes.len() > tuning::LEFTOVER_NODES || trend::rise(&problem.inventory.state.load) == 0.0 {
        return;
    }
    let start = placement.checkpoint();
    let before = Score::of(placement);
    let mut coming = Coming { pods: likely_pods(problem.inventory), rates: Rates::of(problem.supply) };
    nodes.into_iter().for_each(|node| exchange(placement, node, &mut coming));

    // A node of another group may open a domain, or come in another zone.
    let sizes = placement.sizes().planned().to_vec();
    settle(placement, &Strategy::with_forecasts(Forecasts::default()));
    if placement.sizes().planned() != sizes || Score::of(placement).unplaced > before.unplaced {
        placement.rollback(start);
    }
}

/// The next period's pods are taken to be like the newest ones.
fn likely_pods<'a>(inventory: &'a Inventory) -> Vec<&'a PodShape> {
    let bound = inventory.nodes.iter().flat_map(|existing| &existing.pods);
    let mut bound: Vec<_> = bound.filter(|(pod, _)| pod.has_successor_to_come() && !pod.is_of_a_job()).collect();
    let expected = (trend::rise(&inventory.state.load) * bound.len() as f64) as usize;
    bound.sort_unstable_by_key(|(pod, _)| (Reverse(pod.metadata.created), &pod.metadata.name));
    bound.truncate(expected);
    fastrand::Rng::with_seed(0).shuffle(&mut bound);
    bound.iter().take(tuning::LEFTOVER_PODS).map(|(_, shape)| inventory.rules.shape(*shape)).collect()
}

struct Coming<'a> {
    /// Those that no new node has room for yet.
    pods: Vec<&'a PodShape>,
    rates: Rates,
}

impl Coming<'_> {
    /// The indices of the pods that would fill the node, if they came from this one on.
    fn filling(&self, placement: &Placement, node: NodeId, first: usize) -> Vec<usize> {
        let mut free = Size::of(placement.cluster().free(node));
        let mut has_room = |pod: &PodShape| {
            let size = Size::of(&pod.traits.requests);
            let fits = size.fits_in(&free) && fit::suits(&placement.cluster().shape(node).traits, &pod.traits);
            free -= if fits { size } else { Size::default() };
            fits
        };
        (first..self.pods.len()).chain(0..first).filter(|index| has_room(self.pods[*index])).collect()
    }

    /// The node's price, less what the pods that fill it would cost elsewhere.
    fn net_cost(&self, placement: &Placement, node: NodeId) -> f64 {
        let value = |order: usize| {
            let filling = self.filling(placement, node, order * self.pods.len() / tuning::LEFTOVER_ORDERS);
            self.rates.cost_share(filling.into_iter().map(|index| Size::of(&self.pods[index].traits.requests)).sum())
        };
        placement.cost_of(node) - (0..tuning::LEFTOVER_ORDERS).map(value).sum::<f64>() / tuning::LEFTOVER_ORDERS as f64
    }
}

fn exchange(placement: &mut Placement, node: NodeId, coming: &mut Coming) {
    let problem = placement.problem();
    let (supply, offerings) = (problem.supply, &problem.inventory.offerings);
    let Some(own) = placement.role(node).offering() else { return };
    let pods = placement.pods_on(node).to_vec();
    let (detours, preference) = (filters::detours_on(placement, node), placement.preference_on(node));
    let is_peer = |other: &OfferingId| {
        supply.zone_of[*other] == supply.zone_of[own] && supply.group_of(*other).level == supply.group_of(own).level
    };
    let exchange_for = |placement: &mut Placement, offering: OfferingId| {
        placement.remove_node(node);
        let new = placement.sizes().can_add(offerings[offering].group, 1).then(|| placement.add_new_node(offering))?;
        let holds = filters::try_put_all(placement, new, &pods, &Forecasts::default());
        (holds && filters::detours_on(placement, new) <= detours && placement.preference_on(new) >= preference)
            .then_some(new)
    };

    let start = placement.checkpoint();
    let mut best = (coming.net_cost(placement, node) - 1e-9, None);
    for offering in (0..offerings.all().len()).filter(is_peer) {
        let net_cost = exchange_for(placement, offering).map(|new| coming.net_cost(placement, new));
        if let Some(net_cost) = net_cost.filter(|net_cost| *net_cost < best.0) {
            best = (net_cost, Some(offering));
        }
        placement.rollback(start);
    }
    let chosen = best.1.and_then(|offering| exchange_for(placement, offering)).unwrap_or(node);
    for index in coming.filling(placement, chosen, 0).into_iter().rev() {
        coming.pods.remove(index);
    }
}
