//! Looks along a list for a node that takes a pod.

use std::borrow::Borrow;

use fixedbitset::FixedBitSet;

use crate::cancel;
use crate::fit::{NodeId, SIFTED_PER_STEP};
use crate::planner::placement::Placement;

/// The position of the first node that `accepts`. Most pods find one early, so `sift` is called only once asking in
/// turn has taken as long as that will. It returns the existing nodes that are worth asking.
#[inline]
pub fn find<Sifted: Borrow<FixedBitSet>>(
    placement: &Placement,
    nodes: &[NodeId],
    sift: impl FnOnce() -> Sifted,
    mut accepts: impl FnMut(NodeId) -> bool,
) -> Option<usize> {
    let mut accepts = |node| {
        cancel::check();
        accepts(node)
    };
    let existing = placement.problem().inventory.nodes.len();
    let asked_in_turn = if existing == 0 { nodes.len() } else { 1 + existing / SIFTED_PER_STEP };
    // What is left must be worth it too.
    let (first, rest) = nodes.split_at(if nodes.len() > 2 * asked_in_turn { asked_in_turn } else { nodes.len() });
    let found = first.iter().position(|node| accepts(*node));
    if found.is_some() || rest.is_empty() {
        return found;
    }
    let sifted = sift();
    let is_worth_asking = |node: NodeId| node >= existing || sifted.borrow().contains(node);
    rest.iter().position(|node| is_worth_asking(*node) && accepts(*node)).map(|position| first.len() + position)
}
