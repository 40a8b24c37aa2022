//! The search places copies of shapes on copies of templates. This gives both their names.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::HashMap;

use super::draft::Draft;
use super::problem::Problem;
use super::wishes::{Wish, WishId, planned_node_name};
use super::world::{GroupId, OfferId};
use crate::fit::NodeId;
use crate::model::Text;

/// The waiting pods on each node. A steered pod keeps its place if one of its shape is there, and the oldest of the
/// others get the remaining places.
pub struct Occupants {
    /// By node.
    pub placed: Vec<Vec<usize>>,
    /// By demand.
    pub refused: Vec<Vec<usize>>,
}

impl Occupants {
    pub fn of(problem: &Problem, draft: &Draft) -> Self {
        let waiting = &problem.world.waiting;
        let mut steered = HashMap::<(usize, WishId), VecDeque<usize>>::default();
        for (id, demand) in problem.demands.iter().enumerate().filter(|(_, demand)| demand.is_steered) {
            for (pod, wish) in demand.pods.iter().filter_map(|pod| Some((*pod, waiting[*pod].wish?))) {
                steered.entry((id, wish)).or_default().push_back(pod);
            }
        }
        let (mut placed, mut is_placed, mut open) =
            (vec![Vec::new(); draft.slots.len()], vec![false; waiting.len()], Vec::new());
        for (node, slot) in draft.slots.iter().enumerate() {
            for &demand in &slot.pods {
                match slot.wish.and_then(|wish| steered.get_mut(&(demand, wish))?.pop_front()) {
                    Some(pod) => {
                        is_placed[pod] = true;
                        placed[node].push(pod);
                    }
                    None => open.push((node, demand)),
                }
            }
        }
        let mut others: Vec<_> =
            problem.demands.iter().map(|it| it.pods.iter().copied().filter(|pod| !is_placed[*pod])).collect();
        for (node, demand) in open {
            placed[node].extend(others[demand].next());
        }
        Self { placed, refused: others.into_iter().map(Iterator::collect).collect() }
    }
}

/// A planned node of the draft, with its name.
pub struct Named {
    pub node: NodeId,
    pub offer: OfferId,
    pub name: Text,
    /// The name is a Node's.
    pub is_registered: bool,
}

/// A group's planned nodes: first those that are on their way, then those to add.
pub fn name_nodes(problem: &Problem, draft: &Draft, group: GroupId, mut nodes: Vec<(NodeId, OfferId)>) -> Vec<Named> {
    let (world, pool) = (problem.world, &problem.pools[group]);
    let wish = |node: NodeId| draft.slots[node].wish.map(|wish| world.wishes[wish]);
    // Small pods find room without help, so the nodes that come first are those with the largest pods.
    let largest_pod = |node: NodeId| draft.slots[node].pods.iter().map(|it| problem.demands[*it].worth.to_bits()).max();
    nodes.sort_by_cached_key(|(node, _)| {
        (!matches!(wish(*node), Some(Wish::Registered { .. })), wish(*node).is_none(), Reverse(largest_pod(*node)))
    });
    // Each zone that is known to get a node must be among those on their way.
    let mut known = pool.upcoming_in_zone.clone();
    nodes.sort_by_cached_key(|(_, offer)| {
        let known = &mut known[world.offers[*offer].zone];
        std::mem::replace(known, known.saturating_sub(1)) == 0
    });

    let own_name = |node: NodeId, offer: OfferId| match wish(node) {
        Some(Wish::Registered { offer: home, name }) if home == offer => Some(name),
        _ => None,
    };
    let mut unclaimed = HashMap::<Option<OfferId>, VecDeque<&Text>>::default();
    let claimed: foldhash::HashSet<_> = nodes.iter().filter_map(|(node, offer)| own_name(*node, *offer)).collect();
    for node in world.registered_copies(group).filter(|node| !claimed.contains(node.name())) {
        unclaimed.entry(world.offer_like(group, node)).or_default().push_back(node.name());
    }
    let named = nodes.into_iter().enumerate().map(|(number, (node, offer))| {
        let registered = own_name(node, offer).or_else(|| unclaimed.get_mut(&Some(offer))?.pop_front());
        let registered = registered.filter(|_| number < pool.upcoming);
        let name = registered.cloned().unwrap_or_else(|| planned_node_name(world, offer, number));
        Named { node, offer, name, is_registered: registered.is_some() }
    });
    named.collect()
}
