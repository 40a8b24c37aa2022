//! Makes a plan that the scheduler can be steered to, although its pods are spread over zones.
//!
//! Such a pod fails on its own node whenever its zone is ahead, or `maxSkew` of its siblings are nominated there too.
//! Each failure clears its nomination, and a smaller pod can then take part of its room.

use std::cmp::Reverse;

use super::candidate::Candidate;
use super::draft::{Draft, Kind};
use super::pack::Strategy;
use super::problem::{DemandId, Problem};
use super::settle::audit;
use super::world::{GroupId, OfferId};
use crate::fit::Spread;

/// How much more a plan may cost if it keeps siblings on different nodes.
const PRICE_OF_KEEPING_APART: f64 = 0.02;
/// Spare nodes, as a share of the cost of the nodes on which a pod can lose its room.
const SPARE_SHARE: f64 = 0.05;

fn zone_spreads<'a>(problem: &Problem<'a>, demand: DemandId) -> impl Iterator<Item = &'a Spread> {
    problem.demands[demand].shape.spread.iter().filter(|it| it.counts_itself && !problem.is_per_node(it.counter))
}

/// `best` was packed from `start`. Workloads with too many pods for its nodes stay as they are.
pub fn keep_siblings_apart<'a>(problem: &Problem<'a>, start: &Draft<'a>, best: Candidate<'a>) -> Candidate<'a> {
    let mut outlook = best.strategy.outlook.clone();
    for (id, demand) in problem.demands.iter().enumerate() {
        for spread in zone_spreads(problem, id) {
            let most = spread.max_skew as usize;
            if let Some(forecast) = outlook.get_mut(&spread.counter) {
                forecast.keeps_apart |=
                    demand.pods.len() > most && demand.pods.len() <= most * best.draft.planned_total;
            }
        }
    }
    if outlook == best.strategy.outlook {
        return best;
    }
    let apart =
        Candidate::packed(problem, start.clone(), Strategy { outlook, ..best.strategy.clone() }).improved(problem);
    let (own, other) = (&apart.score, &best.score);
    let is_affordable =
        own.cost_in_billionths as f64 <= other.cost_in_billionths as f64 * (1.0 + PRICE_OF_KEEPING_APART);
    if is_affordable && (&own.unplaced, own.detours) <= (&other.unplaced, other.detours) { apart } else { best }
}

/// A pod that has lost its room needs it back in one zone, so the zones take turns. Within a zone, the groups get the
/// spare nodes in proportion to their nodes at risk.
pub fn add_spare_nodes<'a>(problem: &Problem<'a>, draft: Draft<'a>) -> Draft<'a> {
    let at_risk = cost_at_risk(problem, &draft);
    let mut budget = SPARE_SHARE * at_risk.iter().sum::<f64>();
    if budget <= 0.0 {
        return draft;
    }
    let (mut larger, mut spent_in_zone) = (draft.clone(), vec![0.0; problem.world.offers.len()]);
    loop {
        let can_grow = |group: &GroupId| {
            at_risk[*group] > 0.0 && problem.pools[*group].cost <= budget && larger.can_add(problem, *group, 1)
        };
        let turn = |offer: &OfferId| {
            let group = problem.world.offers[*offer].group;
            let spares = larger.groups[group].planned - draft.groups[group].planned;
            (
                f64::to_bits(spent_in_zone[problem.zone_of[*offer]]),
                Reverse((at_risk[group] / (spares + 1) as f64).to_bits()),
            )
        };
        let offers = (0..at_risk.len()).filter(can_grow).filter_map(|group| larger.next_offer(problem, group));
        let Some(offer) = offers.min_by_key(turn) else { break };
        larger.open(problem, offer);
        spent_in_zone[problem.zone_of[offer]] += problem.pool_of(offer).cost;
        budget -= problem.pool_of(offer).cost;
    }
    // An empty node is a domain too, and can unseat a pod.
    if audit(problem, &mut larger) { draft } else { larger }
}

/// By group: the cost of its new nodes that hold a spread pod, if some spread pod is smaller.
fn cost_at_risk(problem: &Problem, draft: &Draft) -> Vec<f64> {
    let is_spread = |demand: &DemandId| zone_spreads(problem, *demand).next().is_some();
    let worth = |demand: DemandId| problem.demands[demand].worth;
    let smallest = (0..problem.demands.len()).filter(is_spread).map(worth).fold(f64::INFINITY, f64::min);
    let mut at_risk = vec![0.0; problem.pools.len()];
    for slot in &draft.slots {
        if let Kind::New(offer) = slot.kind
            && slot.pods.iter().any(|demand| is_spread(demand) && worth(*demand) > smallest)
        {
            at_risk[problem.world.offers[offer].group] += problem.pool_of(offer).cost;
        }
    }
    at_risk
}
