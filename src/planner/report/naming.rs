//! The solver places pods on copies of templates. This gives those copies their names.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use crate::fit::NodeId;
use crate::groups::MemberState;
use crate::model::Text;
use crate::planner::inventory::{GroupId, OfferingId, SteeringTarget, named_upcoming, planned_node_name};
use crate::planner::placement::Placement;

/// A planned node with its name.
pub struct NamedNode {
    pub node: NodeId,
    pub offering: OfferingId,
    pub name: Text,
    /// The name is a Node's.
    pub is_registered: bool,
}

/// A group's planned nodes: first those that are on their way, then those to add.
pub fn name_nodes(placement: &Placement, id: GroupId, mut nodes: Vec<(NodeId, OfferingId)>) -> Vec<NamedNode> {
    let problem = placement.problem();
    let inventory = problem.inventory;
    let group = &inventory.groups[id];
    // Small pods find room without help, so the nodes that come first are those with the largest pods.
    nodes.sort_by_cached_key(|&(node, _)| {
        let target = placement.target(node);
        let largest_pod = placement.pods_on(node).iter().map(|it| problem.demands[*it].cost_share.to_bits()).max();
        Reverse((matches!(target, Some(SteeringTarget::Named { .. })), target.is_some(), largest_pod))
    });
    // Each zone that is known to get a node must be among those on their way.
    let mut known = problem.supply.groups[id].upcoming_in_zone.clone();
    nodes.sort_by_cached_key(|(_, offering)| {
        let known = &mut known[inventory.offerings[*offering].zone];
        std::mem::replace(known, known.saturating_sub(1)) == 0
    });

    let own_name = |node: NodeId, offering: OfferingId| match placement.target(node) {
        Some(SteeringTarget::Named { offering: home, member }) if home == offering => group.members[member].node_name(),
        _ => None,
    };
    let claimed: HashSet<_> = nodes.iter().filter_map(|(node, offering)| own_name(*node, *offering)).collect();
    let mut unclaimed = HashMap::<OfferingId, VecDeque<&Text>>::default();
    for upcoming in named_upcoming((id, group), &inventory.offerings, &inventory.nodes) {
        if !claimed.contains(upcoming.name) {
            unclaimed.entry(upcoming.offering).or_default().push_back(upcoming.name);
        }
    }
    let starting = group.members.iter().filter(|member| member.state == MemberState::Starting);
    let registered: HashSet<_> = starting.filter_map(|member| Some(member.node?.name())).collect();
    let named = nodes.into_iter().enumerate().map(|(number, (node, offering))| {
        let node_name = own_name(node, offering).or_else(|| unclaimed.get_mut(&offering)?.pop_front());
        let node_name = node_name.filter(|_| number < problem.supply.groups[id].upcoming);
        let planned = || planned_node_name(group.name(), inventory.offerings[offering].zone, number);
        NamedNode {
            node,
            offering,
            name: node_name.cloned().unwrap_or_else(planned),
            is_registered: node_name.is_some_and(|name| registered.contains(name)),
        }
    });
    named.collect()
}
