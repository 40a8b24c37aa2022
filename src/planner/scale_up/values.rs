//! Corrects each pod's value from a packing, and packs again with that.
//!
//! The solver is greedy, so it uses up the pods that pack well and leaves the awkward ones for nodes that stay half empty.
//! Sharing each node's price among its pods shows which those are. With a higher value they are placed earlier in the next
//! packing, while there are still pods to fill their nodes. This is sequential value correction (Mukhacheva and Zalgaller).

use super::attempt::try_instead;
use super::settle::pack_and_settle;
use crate::planner::placement::{Checkpoint, Placement};
use crate::planner::solver::Strategy;
use crate::planner::tuning;

/// The placement was packed from `start` by `best`, in about `steps` steps. It and `best` end as the cheapest found.
pub fn correct_values(placement: &mut Placement, start: Checkpoint, best: &mut Strategy, steps: usize) {
    if !placement.has_new_nodes() {
        return;
    }
    let cost_shares: Vec<_> = placement.problem().demands.iter().map(|demand| demand.cost_share).collect();
    let mut values = corrected(placement, &cost_shares);
    for _ in 0..tuning::VALUE_ROUNDS.min(tuning::VALUE_STEPS / steps.max(1)) {
        let strategy = Strategy { values: std::mem::take(&mut values), ..best.clone() };
        // A packing that is no better still has something to teach.
        let is_cheaper = try_instead(placement, start, |placement| {
            pack_and_settle(placement, &strategy);
            values = corrected(placement, &strategy.values);
        });
        if is_cheaper {
            *best = strategy;
        }
    }
}

/// By demand: what its pods pay on average, if each new node's price is shared in proportion to `values`.
fn corrected(placement: &Placement, values: &[f64]) -> Vec<f64> {
    let mut paid = vec![0.0; values.len()];
    let mut pods = vec![0.0; values.len()];
    for node in placement.nodes().filter(|node| placement.role(*node).is_new()) {
        let total: f64 = placement.pods_on(node).iter().map(|demand| values[*demand]).sum();
        for &demand in placement.pods_on(node).iter().filter(|_| total > 0.0) {
            paid[demand] += placement.cost_of(node) * values[demand] / total;
            pods[demand] += 1.0;
        }
    }
    (0..values.len())
        .map(|demand| if pods[demand] > 0.0 { paid[demand] / pods[demand] } else { values[demand] })
        .collect()
}
