//! How good it would be to start a node with certain pods.

use super::Strategy;
use crate::planner::inventory::GroupId;
use crate::planner::placement::Placement;
use crate::planner::problem::DemandId;

/// More is better, and the fields are compared in order. All merits for one pod are of one kind.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Merit {
    ForPrice {
        /// Pods that must share a node with the first, and have no other chance.
        followers: usize,
        /// The pods' value for each unit of the price.
        value_for_money: f64,
        /// Of equals, the larger node wastes less on daemons.
        value: f64,
    },
    ForLimit {
        /// Pods of the first one's priority or a higher one, for each share that the nodes take of the tightest limit.
        important_pods_per_share: f64,
        pods_per_share: f64,
        cheapness: f64,
    },
}

/// Nodes of one group that were filled around a first pod.
pub struct Filled<'f> {
    pub group: GroupId,
    pub nodes: usize,
    pub first: DemandId,
    /// Of all the nodes.
    pub pods: &'f [DemandId],
}

impl Merit {
    pub fn for_price(placement: &Placement, filled: &Filled, strategy: &Strategy) -> Self {
        let problem = placement.problem();
        let cost = problem.supply.groups[filled.group].cost * filled.nodes as f64;
        let value: f64 = filled.pods.iter().map(|id| strategy.value(problem, *id)).sum();
        Self::ForPrice {
            followers: filled.pods.iter().filter(|id| problem.followers(filled.first).contains(id)).count(),
            // Rounded, so that sums in a different order still tie.
            value_for_money: (value / cost * 1e9).round(),
            value,
        }
    }

    pub fn for_limit(placement: &Placement, filled: &Filled) -> Self {
        let problem = placement.problem();
        let shares = problem.supply.limits.iter().enumerate().map(|(index, limit)| {
            limit.charge[filled.group] as f64 / limit.most.saturating_sub(placement.sizes().used(index)).max(1) as f64
        });
        // Without a cluster limit it is a group's size that binds, and every node counts the same.
        let share = filled.nodes as f64 * shares.fold(1e-9, f64::max);
        let priority = |id: DemandId| problem.demands[id].shape.traits.priority;
        let important_pods = filled.pods.iter().filter(|id| priority(**id) >= priority(filled.first)).count();
        Self::ForLimit {
            important_pods_per_share: important_pods as f64 / share,
            pods_per_share: filled.pods.len() as f64 / share,
            cheapness: -problem.supply.groups[filled.group].cost * filled.nodes as f64,
        }
    }

    /// The part that tells how well the class of node does for other pods too.
    pub fn efficiency(self) -> f64 {
        match self {
            Self::ForPrice { value_for_money, .. } => value_for_money,
            Self::ForLimit { pods_per_share, .. } => pods_per_share,
        }
    }
}
