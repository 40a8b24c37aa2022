//! Packs the unplaced pods in a few ways, and keeps the best.

use super::attempt::try_instead;
use super::first_domains::try_first_domains;
use super::forecast::{Domains, forecast};
use super::improve::improve;
use super::settle::pack_and_settle;
use super::steered_spread::keep_siblings_apart;
use crate::planner::placement::{Checkpoint, Placement};
use crate::planner::solver::Strategy;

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
    improve(placement, &best, steps);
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
