//! Gives each purchase its own nodes. Pending pods come first, so a node that gets any is not among them.

use foldhash::{HashMap, HashSet};

use super::screening::Screening;
use crate::fit::NodeId;
use crate::model::state::Disruption;
use crate::model::{Text, Time};
use crate::planner::inventory::{Availability, GroupId, Inventory};
use crate::planner::placement::{Placement, Role};

pub struct Arrivals<'a> {
    inventory: &'a Inventory<'a>,
    /// By group.
    unclaimed: HashMap<GroupId, Unclaimed>,
}

#[derive(Default)]
struct Unclaimed {
    /// Ready nodes that came since a purchase began, with when they did. The newest is first.
    empty: Vec<(NodeId, Time)>,
    used: Vec<(NodeId, Time)>,
    on_their_way: Vec<NodeId>,
    /// How many nodes all purchases still lack.
    missing: usize,
}

impl<'a> Arrivals<'a> {
    pub fn new(placement: &Placement<'_, 'a>, screening: &Screening<'_, 'a>, records: &[&Disruption]) -> Self {
        let inventory = screening.inventory;
        let mut unclaimed = HashMap::<_, Unclaimed>::default();
        let mut first_begun = HashMap::default();
        let mut claimed = HashSet::default();
        for (record, purchase) in records.iter().flat_map(|record| record.new.iter().map(move |it| (record, it))) {
            claimed.extend(purchase.nodes.iter().map(Text::as_str));
            let lacks_nodes = purchase.missing() > 0 && !record.old.is_empty();
            if let Some(group) = inventory.group_named(&purchase.node_group).filter(|_| lacks_nodes) {
                let own = unclaimed.entry(group).or_default();
                own.missing = own.missing.saturating_add(purchase.missing());
                first_begun.entry(group).or_insert(record.began_at);
            }
        }
        for (group, own) in &mut unclaimed {
            let members = inventory.groups[*group].members.iter();
            for member in
                members.filter(|it| came_after(it.created, first_begun[group]) && !claimed.contains(it.name()))
            {
                match ready_node(inventory, member.name()).filter(|node| !screening.gets_pods(*node)) {
                    Some(node) if inventory.nodes[node].is_empty() => own.empty.push((node, member.created)),
                    Some(node) => own.used.push((node, member.created)),
                    None => {}
                }
            }
        }
        for node in placement.nodes().filter(|node| !screening.gets_pods(*node)) {
            let group = match placement.role(node) {
                Role::Upcoming(offering) => inventory.offerings[offering].group,
                Role::Starting(group) => group,
                _ => continue,
            };
            unclaimed.entry(group).and_modify(|own| own.on_their_way.push(node));
        }
        // The oldest purchase is served first, and should get a node that has registered.
        unclaimed.values_mut().for_each(|own| own.on_their_way.reverse());
        Self { inventory, unclaimed }
    }

    /// Enters the Ready ones in the record. Returns those, and the ones on their way.
    pub fn claim(&mut self, record: &mut Disruption) -> Vec<NodeId> {
        let inventory = self.inventory;
        let mut new = Vec::new();
        for purchase in &mut record.new {
            purchase.nodes.retain(|name| ready_node(inventory, name).is_some());
            let unclaimed =
                inventory.group_named(&purchase.node_group).and_then(|group| self.unclaimed.get_mut(&group));
            let (ready, coming) = unclaimed.map(|it| it.take(purchase.missing(), record.began_at)).unwrap_or_default();
            purchase.nodes.extend(ready.into_iter().map(|node| inventory.nodes[node].node.name().clone()));
            new.extend(purchase.nodes.iter().filter_map(|name| ready_node(inventory, name)).chain(coming));
        }
        new
    }
}

impl Unclaimed {
    /// Returns Ready nodes, and those on their way. A used node may have been bought for its pods, so it is taken only if
    /// there are too few others. Without that, its purchase would wait for a later one's node.
    fn take(&mut self, count: usize, began_at: Time) -> (Vec<NodeId>, Vec<NodeId>) {
        let shortfall = self.missing.saturating_sub(self.empty.len() + self.on_their_way.len());
        let take_oldest = |nodes: &mut Vec<(NodeId, Time)>, most: usize| {
            let own = nodes.iter().take_while(|(_, created)| came_after(*created, began_at)).count();
            nodes.drain(own.saturating_sub(most)..own).map(|(node, _)| node).collect::<Vec<_>>()
        };
        let mut ready = take_oldest(&mut self.empty, count);
        ready.extend(take_oldest(&mut self.used, shortfall.min(count - ready.len())));
        let coming = self.on_their_way.split_off(self.on_their_way.len().saturating_sub(count - ready.len()));
        self.missing = self.missing.saturating_sub(count);
        (ready, coming)
    }
}

/// A Node's time is in whole seconds.
fn came_after(created: Time, began_at: Time) -> bool {
    created > began_at.plus(-1)
}

fn ready_node(inventory: &Inventory, name: &str) -> Option<NodeId> {
    inventory.node_named(name).filter(|node| inventory.nodes[*node].availability == Availability::Ready)
}
