//! What EC2's machines cost, roughly, for a group without a price tag.

use aws_sdk_autoscaling::types::AutoScalingGroup;

use super::template::Launch;
use crate::model::api::NodeGroup;

// Dollars an hour, fitted to the on-demand prices of common types.
const CORE_COST: f64 = 0.034;
const GIBIBYTE_COST: f64 = 0.0036;
/// Spot capacity usually costs 30 to 50% of the on-demand price.
pub const SPOT_FACTOR: f64 = 0.4;

pub fn declare(asg: &AutoScalingGroup, launches: &[Launch], spec: &mut NodeGroup) {
    let is_spot = launches.iter().any(|launch| launch.data.instance_market_options.market_type == "spot");
    spec.core_cost = Some(CORE_COST);
    spec.memory_cost = Some(GIBIBYTE_COST);
    spec.accelerator_cost = gpu_price(launches);
    spec.cost_factor = cost_factor(asg).or(is_spot.then_some(SPOT_FACTOR));
}

/// The share of the on-demand price that the group's next node is expected to cost.
fn cost_factor(asg: &AutoScalingGroup) -> Option<f64> {
    let distribution = asg.mixed_instances_policy()?.instances_distribution()?;
    let is_above_base = asg.desired_capacity.unwrap_or(0) >= distribution.on_demand_base_capacity.unwrap_or(0);
    let on_demand = f64::from(distribution.on_demand_percentage_above_base_capacity?) / 100.0;
    (is_above_base && on_demand < 1.0).then_some(on_demand + (1.0 - on_demand) * SPOT_FACTOR)
}

/// Roughly what one GPU adds to the on-demand price, in dollars an hour. Models differ more than tenfold.
fn gpu_price(launches: &[Launch]) -> Option<f64> {
    let prices = [
        ("T4", 0.4),
        ("L4", 0.6),
        ("A10G", 0.85),
        ("L40S", 1.6),
        ("A100", 1.8),
        ("V100", 2.6),
        ("H100", 5.0),
        ("H200", 6.0),
    ];
    let gpus =
        launches.iter().filter_map(|launch| launch.instance_type.as_ref()).flat_map(|kind| &kind.gpu_info.gpus.item);
    gpus.filter_map(|gpu| prices.iter().find(|(name, _)| gpu.name == *name)).map(|(_, price)| *price).reduce(f64::max)
}
