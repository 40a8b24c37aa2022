//! Packs the unplaced pods in a few ways, and keeps the best.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::attempt::try_instead;
use super::forecast::{Domains, forecast};
use super::improve::improve;
use super::settle::pack_and_settle;
use super::steered_spread::keep_siblings_apart;
use super::values::correct_values;
use crate::fit::CounterId;
use crate::planner::placement::{Checkpoint, Placement};
use crate::planner::solver::Strategy;
use crate::planner::tuning;

/// Returns the strategy that won.
pub fn pack_best(placement: &mut Placement) -> Strategy {
    let start = placement.checkpoint();
    let present = forecast(placement, Domains::Present);
    let mut best = Strategy::with_forecasts(forecast(placement, Domains::Possible));
    let steps = pack_and_settle(placement, &best);
    // Opening further domains can cost more than staying in the present ones, or be impossible.
    if present != best.forecasts {
        try_strategy(placement, start, Strategy::with_forecasts(present), &mut best);
    }
    if placement.has_shortage() && !placement.sizes().is_too_large() {
        try_first_domains(placement, start, &mut best, steps);
    }
    if placement.has_shortage() && !placement.sizes().is_too_large() {
        try_for_limits(placement, start, &mut best);
    }
    correct_values(placement, start, &mut best, steps);
    improve(placement, &best);
    if placement.problem().inventory.snapshot.options.steers {
        keep_siblings_apart(placement, start, &mut best);
    }
    best
}

fn try_strategy(placement: &mut Placement, start: Checkpoint, strategy: Strategy, best: &mut Strategy) {
    if try_instead(placement, start, |placement| _ = pack_and_settle(placement, &strategy)) {
        *best = strategy;
    }
}

/// The first pod that an affinity counts decides the zone of all that must join it. Where some of those are left out, this
/// tries each domain that they could use. `steps` is what one packing takes.
fn try_first_domains(placement: &mut Placement, start: Checkpoint, best: &mut Strategy, steps: usize) {
    let problem = placement.problem();
    let rules = &problem.inventory.rules;
    let is_pending = |counter: &CounterId| {
        problem.demands.iter().any(|demand| rules.matches_of(demand.shape).counted_by.contains(counter))
    };
    let mut choices = IndexMap::<_, Vec<_>, RandomState>::default();
    for id in placement.shortages() {
        let demand = &problem.demands[id];
        for counter in demand.shape.affinity.iter().filter(|it| !rules.is_per_node(**it) && is_pending(it)) {
            let offerings = problem.inventory.offerings.all().iter().zip(demand.eligibility.iter());
            let usable = offerings.filter(|(_, eligibility)| eligibility.is_usable());
            for domain in usable.filter_map(|(offering, _)| offering.shape.shared_domain(rules.counter(*counter))) {
                choices.entry((*counter, domain)).or_default().push(id);
            }
        }
    }
    let mut trials_left = (tuning::FIRST_DOMAIN_STEPS / steps.max(1)).max(tuning::FIRST_DOMAIN_TRIALS);
    for ((counter, domain), followers) in choices {
        if trials_left > 0 && followers.iter().any(|id| placement.unplaced(*id) > 0) {
            trials_left -= 1;
            let mut strategy = best.clone();
            strategy.first_domains.retain(|(other, _)| *other != counter);
            strategy.first_domains.push((counter, domain));
            try_strategy(placement, start, strategy, best);
        }
    }
}

/// Where limits leave pods out, the cheapest packing may not be the one that places the most.
fn try_for_limits(placement: &mut Placement, start: Checkpoint, best: &mut Strategy) {
    let all = vec![true; placement.problem().demands.len()];
    let mut short = vec![false; all.len()];
    placement.shortages().for_each(|demand| short[demand] = true);
    for (limit_bound, small_first) in [(short, false), (all.clone(), false), (all, true)] {
        try_strategy(placement, start, Strategy { limit_bound, small_first, ..best.clone() }, best);
        if !placement.has_shortage() {
            break;
        }
    }
}
