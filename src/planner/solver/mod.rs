//! The one way in which pods are given nodes: these demands, on these nodes, with or without leave to add more.
//!
//! Pods that fit the cluster as it is, a scale-up, each round that improves it and the trial of a scale-down are all
//! calls of [`place`].

mod fill;
mod first_fit;
mod merit;
mod node_list;
mod pack;
mod scan;
mod scored;
mod strategy;
mod waiting;
pub mod zones;

pub use node_list::{ListCheckpoint, NodeList};
pub use strategy::{GapChoice, Strategy};

use super::placement::Placement;
use super::problem::DemandId;
use first_fit::{FirstFit, Reach};
use pack::Packer;
use waiting::Waiting;

pub struct Task<'t, 'a> {
    /// In the order in which they are to be served.
    pub demands: &'t [DemandId],
    /// The nodes that may take them. New nodes are appended.
    pub nodes: &'t mut NodeList<'a>,
    pub may_add_nodes: bool,
    pub strategy: &'t Strategy,
}

/// Places as many of the demands' unplaced pods as it can. Returns the work done, in pairs of pod and node tried.
///
/// Gaps on nodes that are in use come first, then empty upcoming nodes, and then new ones.
pub fn place<'a>(placement: &mut Placement<'_, 'a>, task: Task<'_, 'a>) -> usize {
    let Task { demands, nodes, may_add_nodes, strategy } = task;
    let mut waiting = Waiting::new(demands, strategy);
    if let GapChoice::Scored { among } = strategy.gap_choice {
        debug_assert!(!may_add_nodes, "the scheduler adds no nodes");
        waiting::in_rounds(placement, demands, |placement, demand| {
            scored::place_one(placement, &mut waiting, nodes, demand, among)
        });
        return waiting.steps();
    }
    let mut first_fit = FirstFit::new(nodes);
    for &demand in demands {
        while !waiting.leads(placement, demand) && first_fit.place(placement, &mut waiting, demand, Reach::AllNodes) {}
    }
    if may_add_nodes || first_fit.nodes().has_empty_upcoming() {
        Packer::new(placement, &mut waiting, first_fit).run(placement, may_add_nodes);
    } else {
        waiting::in_rounds(placement, demands, |placement, demand| {
            first_fit.place(placement, &mut waiting, demand, Reach::AllNodes)
        });
    }
    waiting.steps()
}
