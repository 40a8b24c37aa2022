//! The round that is under way, as the snapshot shows it.

use foldhash::{HashMap, HashSet};

use crate::fit::NodeId;
use crate::groups::{Member, ResolvedGroup};
use crate::model::Time;
use crate::model::api::Replacement;
use crate::model::state::Round;
use crate::planner::inventory::{Availability, GroupId, Inventory};

pub struct RoundUnderWay<'a> {
    pub recorded: &'a Round,
    /// One for each of its replacements.
    pub steps: Vec<Step<'a>>,
}

pub struct Step<'a> {
    pub recorded: &'a Replacement,
    /// Those that are still there, in the order of their drains.
    pub old: Vec<OldNode>,
    /// Those that are Ready.
    pub new: Vec<NodeId>,
}

#[derive(Clone, Copy)]
pub struct OldNode {
    pub node: NodeId,
    pub group: GroupId,
    /// An index into the group's members.
    pub member: usize,
    pub is_draining: bool,
}

impl<'a> RoundUnderWay<'a> {
    pub fn new(inventory: &Inventory<'a>, recorded: &'a Round) -> Self {
        let mut members = HashMap::default();
        let wanted: HashSet<_> = recorded.old_nodes().map(|name| name.as_str()).collect();
        for (id, group) in inventory.groups.iter().enumerate() {
            let alive =
                group.members.iter().enumerate().filter(|(_, it)| !it.terminating && wanted.contains(it.name()));
            members.extend(alive.map(|(index, member)| (member.name(), (id, index))));
        }
        let mut arrivals = HashMap::default();
        let steps = recorded.replacements.iter().map(|replacement| {
            let old = replacement.nodes.iter().filter_map(|name| {
                // A node that is named twice is drained once.
                let (group, member) = members.remove(name.as_str())?;
                let node = inventory.node_named(name)?;
                Some(OldNode { node, group, member, is_draining: inventory.nodes[node].node.is_draining() })
            });
            let old = old.collect();
            let new = inventory.group_named(&replacement.node_group).map(|group| {
                let arrivals = arrivals
                    .entry(group)
                    .or_insert_with(|| arrived(inventory, &inventory.groups[group], recorded.started_at));
                arrivals.by_ref().take(replacement.new_nodes as usize).flatten().collect()
            });
            Step { recorded: replacement, old, new: new.unwrap_or_default() }
        });
        Self { recorded, steps: steps.collect() }
    }

    /// The old and the new nodes of the replacements that are not over.
    pub fn nodes(&self) -> HashSet<NodeId> {
        nodes_of(&self.steps)
    }

    /// The same without the replacements that have had their turn, whose new nodes are open to the later ones' pods.
    pub fn nodes_from_current(&self, inventory: &Inventory) -> HashSet<NodeId> {
        nodes_of(&self.steps[self.current(inventory).unwrap_or(0)..])
    }

    /// The index of the replacement whose turn it is: the first with a pod that is yet to move.
    pub fn current(&self, inventory: &Inventory) -> Option<usize> {
        let is_unfinished = |old: &OldNode| !old.is_draining || has_displaced_pods(inventory, old.node);
        self.steps.iter().position(|step| step.old.iter().any(is_unfinished))
    }
}

impl Step<'_> {
    pub fn has_all_new_nodes(&self) -> bool {
        self.new.len() == self.recorded.new_nodes as usize
    }

    pub fn left_to_drain(&self) -> impl Iterator<Item = &OldNode> {
        self.old.iter().filter(|old| !old.is_draining)
    }
}

fn nodes_of(steps: &[Step]) -> HashSet<NodeId> {
    let open = steps.iter().filter(|step| !step.old.is_empty());
    open.flat_map(|step| step.old.iter().map(|old| old.node).chain(step.new.iter().copied())).collect()
}

fn has_displaced_pods(inventory: &Inventory, node: NodeId) -> bool {
    inventory.pending.iter().any(|pending| pending.pod.spec.node_name == *inventory.nodes[node].node.name())
}

/// The Nodes that have joined the group since then, oldest first. `None` stands for one that takes no pods.
fn arrived(inventory: &Inventory, group: &ResolvedGroup, since: Time) -> std::vec::IntoIter<Option<NodeId>> {
    // A Node's time is in whole seconds.
    let is_new = |member: &&Member| member.node.is_some() && member.created > since.plus(-1);
    let ready = |member: &Member| {
        inventory.node_named(member.name()).filter(|node| inventory.nodes[*node].availability == Availability::Ready)
    };
    group.members.iter().rev().filter(is_new).map(ready).collect::<Vec<_>>().into_iter()
}
