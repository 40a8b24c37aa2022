//! The choices that can make the solver find another placement for the same task.

use std::cmp::Reverse;

use crate::fit::{CounterId, Domain, Forecasts};
use crate::planner::problem::{DemandId, Problem};

#[derive(Clone, Debug, Default)]
pub struct Strategy {
    pub forecasts: Forecasts,
    /// By demand, or empty. A limit keeps these from getting enough nodes, so they go first, and a node is judged by how
    /// many pods it takes rather than by its price.
    pub limit_bound: Vec<bool>,
    pub small_first: bool,
    /// By demand, or empty: the value of placing one pod, where that is not its cost share.
    pub values: Vec<f64>,
    pub gap_choice: GapChoice,
    /// For the counter of a pod affinity: the domain that must get a pod which it counts before any other may.
    pub first_domains: Vec<(CounterId, Domain)>,
    /// By group, or empty. These get no new node.
    pub barred_groups: Vec<bool>,
}

/// Which of the nodes in use a pod gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GapChoice {
    /// The first that takes it, which packs tightly.
    #[default]
    First,
    /// The one that the scheduler would pick, among this many nodes from the first that takes it.
    Scored { among: usize },
}

impl Strategy {
    pub fn with_forecasts(forecasts: Forecasts) -> Self {
        Self { forecasts, ..Self::default() }
    }

    #[inline]
    pub fn value(&self, problem: &Problem, demand: DemandId) -> f64 {
        self.values.get(demand).copied().unwrap_or(problem.demands[demand].cost_share)
    }

    pub fn is_limit_bound(&self, demand: DemandId) -> bool {
        self.limit_bound.get(demand).is_some_and(|is_bound| *is_bound)
    }

    /// Puts demands in the order for buying nodes: the most valuable first, and those that join others after them. Where
    /// limits bind, priority comes before that, and so does having few groups to choose from.
    pub fn sort(&self, problem: &Problem, demands: &mut [DemandId]) {
        let limits_bind = !self.limit_bound.is_empty();
        demands.sort_by_cached_key(|&id| {
            let demand = &problem.demands[id];
            let urgency = limits_bind.then(|| (Reverse(demand.shape.traits.priority), !self.is_limit_bound(id)));
            let joins_others = !demand.shape.affinity.is_empty() && !demand.shape.attracts_itself;
            let value = self.value(problem, id).to_bits();
            (
                urgency,
                joins_others,
                limits_bind.then_some(demand.choices),
                if self.small_first { value } else { !value },
            )
        });
    }
}
