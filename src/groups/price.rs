//! What one node of a group costs.

use crate::fit::Amounts;
use crate::model::api::NodeGroup;

// For a group that declares no prices of its own. They are dollars an hour, but only their ratios decide a plan.
const DEFAULT_CORE_COST: f64 = 0.034;
const DEFAULT_GIBIBYTE_COST: f64 = 0.0036;
const DEFAULT_ACCELERATOR_COST: f64 = 0.45;

/// The declared price, or else an estimate from the node's capacity.
pub fn hourly_cost(spec: &NodeGroup, capacity: &Amounts) -> f64 {
    spec.hourly_cost.unwrap_or_else(|| {
        let cores = spec.core_cost.unwrap_or(DEFAULT_CORE_COST) * capacity.cpu() as f64 / 1000.0;
        let memory = spec.memory_cost.unwrap_or(DEFAULT_GIBIBYTE_COST) * capacity.memory() as f64 / f64::from(1 << 30);
        let accelerators =
            spec.accelerator_cost.unwrap_or(DEFAULT_ACCELERATOR_COST) * capacity.accelerator_cards() as f64;
        (cores + memory + accelerators) * spec.cost_factor.unwrap_or(1.0)
    })
}
