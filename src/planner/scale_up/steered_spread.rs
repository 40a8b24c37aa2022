//! Makes a plan that the scheduler can be steered to, although its pods are spread over zones.
//!
//! Such a pod fails on its own node whenever its zone is ahead, or `maxSkew` of its siblings are nominated there too.
//! Each failure clears its nomination, and a smaller pod can then take part of its room.

use std::cmp::Reverse;

use super::attempt::try_instead_if;
use super::improve::improve;
use super::settle::pack_and_settle;
use crate::planner::inventory::{GroupId, OfferingId};
use crate::planner::placement::{Checkpoint, Placement, Role, Score};
use crate::planner::problem::DemandId;
use crate::planner::solver::Strategy;
use crate::planner::tuning;

/// The placement was packed from `start` by `strategy`. Workloads with too many pods for its nodes stay as they are.
pub fn keep_siblings_apart(placement: &mut Placement, start: Checkpoint, strategy: &mut Strategy) {
    let problem = placement.problem();
    let mut apart = strategy.clone();
    for (id, demand) in problem.demands.iter().enumerate() {
        for spread in problem.zone_spreads(id) {
            let per_node = spread.max_skew as usize;
            if let Some(forecast) = apart.forecasts.get_mut(&spread.counter) {
                let pods = demand.pods().len();
                forecast.keeps_apart |= pods > per_node && pods <= per_node * placement.sizes().planned_total();
            }
        }
    }
    if apart.forecasts == strategy.forecasts {
        return;
    }
    let pack_apart = |placement: &mut Placement| {
        let steps = pack_and_settle(placement, &apart);
        improve(placement, &apart, steps);
    };
    let is_affordable = |placement: &Placement, before: &Score| {
        let after = Score::of(placement);
        (&after.unplaced, after.detours) <= (&before.unplaced, before.detours)
            && after.cost_in_billionths as f64
                <= before.cost_in_billionths as f64 * (1.0 + tuning::PRICE_OF_KEEPING_APART)
    };
    if try_instead_if(placement, start, pack_apart, is_affordable) {
        *strategy = apart;
    }
}

/// A pod that has lost its room needs it back in one zone, so the zones take turns. Within a zone, the groups get the
/// spare nodes in proportion to their nodes at risk.
pub fn add_spare_nodes(placement: &mut Placement) {
    let supply = placement.problem().supply;
    let at_risk = cost_at_risk(placement);
    let mut budget = tuning::SPARE_SHARE * at_risk.iter().sum::<f64>();
    if budget <= 0.0 {
        return;
    }
    let start = placement.checkpoint();
    let mut spares = vec![0; supply.groups.len()];
    let mut spent_in_zone = vec![0.0_f64; supply.zone_of.len()];
    let group_of = |offering: OfferingId| supply.inventory.offerings[offering].group;
    loop {
        let sizes = placement.sizes();
        let can_grow =
            |group: &GroupId| at_risk[*group] > 0.0 && supply.groups[*group].cost <= budget && sizes.can_add(*group, 1);
        let turn = |offering: &OfferingId| {
            let risk_per_spare = at_risk[group_of(*offering)] / f64::from(spares[group_of(*offering)] + 1);
            (spent_in_zone[supply.zone_of[*offering]].to_bits(), Reverse(risk_per_spare.to_bits()))
        };
        let offerings = (0..at_risk.len()).filter(can_grow).filter_map(|group| sizes.next_offering(group));
        let Some(offering) = offerings.min_by_key(turn) else { break };
        placement.add_new_node(offering);
        spares[group_of(offering)] += 1;
        spent_in_zone[supply.zone_of[offering]] += supply.group_of(offering).cost;
        budget -= supply.group_of(offering).cost;
    }
    // An empty node is a domain too, and can unseat a pod.
    if placement.take_pods_out_of_order() {
        placement.rollback(start);
    }
}

/// By group: the cost of its new nodes that hold a spread pod, if some spread pod is smaller.
fn cost_at_risk(placement: &Placement) -> Vec<f64> {
    let problem = placement.problem();
    let is_spread = |demand: &DemandId| problem.zone_spreads(*demand).next().is_some();
    let size = |demand: DemandId| problem.demands[demand].cost_share;
    let smallest = (0..problem.demands.len()).filter(is_spread).map(size).fold(f64::INFINITY, f64::min);
    let mut at_risk = vec![0.0; problem.supply.groups.len()];
    for node in placement.nodes() {
        if let Role::New(offering) = placement.role(node)
            && placement.pods_on(node).iter().any(|demand| is_spread(demand) && size(*demand) > smallest)
        {
            at_risk[problem.inventory.offerings[offering].group] += placement.cost_of(node);
        }
    }
    at_risk
}
