//! What pods would cost if nodes could be cut to their size.

use super::{Resource, Size, Supply};
use crate::fit::NodeId;
use crate::planner::inventory::Inventory;
use crate::planner::tuning;

/// The price and the room of the classes that are cheapest for their cores, their memory or their accelerators.
pub struct Rates(Vec<(f64, Size)>);

impl Rates {
    pub fn of(supply: &Supply) -> Self {
        let mut all: Vec<_> = supply.classes.iter().map(|class| (class.cost, Size::of(&class.room))).collect();
        let cheapest = [Resource::Cpu, Resource::Memory, Resource::Accelerators].into_iter().flat_map(|resource| {
            all.sort_by_key(|(cost, room)| (cost / room[resource]).to_bits());
            all[..all.len().min(tuning::CLASS_TRIALS)].to_vec()
        });
        Self(cheapest.collect())
    }

    /// What pods of this size in all would cost on the nodes that suit them best, if those could be cut up.
    pub fn cost_share(&self, used: Size) -> f64 {
        let cost_on = |(cost, room): &(f64, Size)| {
            cost * Size::from_fn(|it| if it.is_main() && used[it] > 0.0 { used[it] / room[it] } else { 0.0 }).largest()
        };
        self.0.iter().map(cost_on).fold(f64::INFINITY, f64::min)
    }

    /// The same for the pods that would need another node without this one.
    pub fn cost_share_on(&self, inventory: &Inventory, node: NodeId) -> f64 {
        let pods = inventory.nodes[node].pods.iter().filter(|(pod, _)| pod.has_successor_to_come());
        self.cost_share(pods.map(|(_, shape)| Size::of(&inventory.rules.shape(*shape).traits.requests)).sum())
    }
}
