//! Corrects each pod's value from a packing, and packs the most wasteful nodes' pods again with that.
//!
//! The solver is greedy, so it uses up the pods that pack well and leaves the awkward ones for nodes that stay half empty.
//! Sharing each node's price among its pods shows which those are. With a higher value they are placed earlier in the next
//! packing, while there are still pods to fill their nodes. This is sequential value correction (Mukhacheva and Zalgaller).

use super::attempt::try_on_top;
use super::settle::pack_and_settle;
use crate::fit::NodeId;
use crate::planner::placement::Placement;
use crate::planner::solver::Strategy;
use crate::planner::tuning;

/// `steps` is what it took to pack all the new nodes.
pub fn correct_values(placement: &mut Placement, strategy: &Strategy, steps: usize) {
    let shares: Vec<_> = placement.problem().demands.iter().map(|demand| demand.cost_share).collect();
    let mut strategy = Strategy { values: corrected(placement, &shares), ..strategy.clone() };
    let mut steps_left = tuning::VALUE_STEPS;
    for share in tuning::REPACKED_SHARES.iter().cycle().take(tuning::VALUE_ROUNDS) {
        if share * steps as f64 > steps_left as f64 {
            continue;
        }
        let mut nodes = most_wasteful_first(placement, &strategy.values);
        nodes.truncate(((share * nodes.len() as f64).ceil() as usize).max(2));
        try_on_top(placement, |placement| {
            placement.vacate(&nodes);
            steps_left = steps_left.saturating_sub(pack_and_settle(placement, &strategy));
            // A packing that is no better still has something to teach.
            strategy.values = corrected(placement, &strategy.values);
            true
        });
    }
}

/// The new nodes, by their pods' value for their price.
fn most_wasteful_first(placement: &Placement, values: &[f64]) -> Vec<NodeId> {
    let mut nodes = placement.nodes_where(|node| placement.role(node).is_new());
    nodes.sort_by_cached_key(|node| (value_on(placement, *node, values) / placement.cost_of(*node)).to_bits());
    nodes
}

fn value_on(placement: &Placement, node: NodeId, values: &[f64]) -> f64 {
    placement.pods_on(node).iter().fold(0.0, |sum, demand| sum + values[*demand])
}

/// By demand: what its pods pay on average, if each new node's price is shared in proportion to `values`.
fn corrected(placement: &Placement, values: &[f64]) -> Vec<f64> {
    let mut paid = vec![0.0; values.len()];
    let mut pods = vec![0.0; values.len()];
    for node in placement.nodes().filter(|node| placement.role(*node).is_new()) {
        let total = value_on(placement, node, values);
        for &demand in placement.pods_on(node).iter().filter(|_| total > 0.0) {
            paid[demand] += placement.cost_of(node) * values[demand] / total;
            pods[demand] += 1.0;
        }
    }
    (0..values.len())
        .map(|demand| if pods[demand] > 0.0 { paid[demand] / pods[demand] } else { values[demand] })
        .collect()
}
