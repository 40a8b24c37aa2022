//! Which Nodes and instances belong to each group.

use std::cell::LazyCell;

use foldhash::HashMap;

use super::Member;
use crate::cancel;
use crate::fit::index::{LabelIndex, NeededLabel};
use crate::model::api::{InstanceState, NodeGroup, Snapshot, Warning, WarningCode};
use crate::model::k8s::Node;
use crate::model::{Labels, Text, Time};

/// The members of each group. A Node has one group: an instance's claim beats a selector's, then the first name wins.
pub(super) fn find<'a>(
    specs: &[&'a NodeGroup],
    snapshot: &'a Snapshot,
    now: Time,
    warnings: &mut Vec<Warning>,
) -> Vec<Vec<Member<'a>>> {
    let mut nodes: Vec<_> = snapshot.nodes.each().collect();
    nodes.sort_unstable_by_key(|node| (node.created(), node.name()));
    let by_name: HashMap<_, _> = nodes.iter().enumerate().map(|(index, node)| (node.name(), index)).collect();
    // Where a machine has registered twice, the newer Node is the live one.
    let provider_ids = nodes.iter().enumerate().map(|(index, node)| (&node.spec.provider_id, index));
    let by_provider_id: HashMap<_, _> = provider_ids.filter(|(id, _)| !id.is_empty()).collect();

    let mut claims = Claims { owners: vec![None; nodes.len()], shared: vec![None; specs.len()] };
    let mut all = vec![Vec::new(); specs.len()];
    for (group, (spec, members)) in specs.iter().zip(&mut all).enumerate() {
        let mut instances: Vec<_> = spec.instances.iter().collect();
        instances
            .sort_by_key(|it| (it.state != InstanceState::Terminating, &it.provider_id, &it.node_name, it.launched_at));
        for instance in instances {
            let node = by_provider_id.get(&instance.provider_id).or_else(|| by_name.get(&instance.node_name)).copied();
            if node.is_none_or(|node| claims.claim(group, node)) {
                members.push(Member::new(spec, Some(instance), node.map(|node| nodes[node]), now));
            }
        }
    }
    let labels = LazyCell::new(|| {
        let mut labels = LabelIndex::default();
        nodes.iter().enumerate().for_each(|(index, node)| labels.insert(index, node.metadata.labels.iter()));
        labels
    });
    let mut by_selector = HashMap::default();
    for (group, (spec, members)) in specs.iter().zip(&mut all).enumerate() {
        cancel::check();
        if !spec.selector.is_empty() {
            let selected = by_selector.entry(&spec.selector).or_insert_with(|| select(&spec.selector, &nodes, &labels));
            let own = selected.iter().filter(|node| claims.claim(group, **node));
            members.extend(own.map(|node| Member::new(spec, None, Some(nodes[*node]), now)));
        }
    }
    let shared = specs.iter().zip(claims.shared).filter_map(|(spec, shared)| Some((spec, shared?)));
    warnings.extend(shared.map(|(spec, shared)| shared.warning(&spec.name, &nodes, specs)));
    all
}

/// Returns indices into `nodes`, which `labels` indexes.
fn select(selector: &Labels, nodes: &[&Node], labels: &LabelIndex) -> Vec<usize> {
    let mut selected = labels.narrowest(NeededLabel::of_pairs(selector)).unwrap_or_default().into_objects();
    selected.retain(|node| nodes[*node].metadata.labels.includes(selector));
    selected
}

/// Groups and Nodes are known by their indices.
struct Claims {
    /// By Node: its group.
    owners: Vec<Option<usize>>,
    /// By group.
    shared: Vec<Option<SharedNodes>>,
}

impl Claims {
    /// Returns whether the Node was in no group yet.
    fn claim(&mut self, group: usize, node: usize) -> bool {
        let Some(owner) = self.owners[node] else {
            self.owners[node] = Some(group);
            return true;
        };
        if owner != group {
            self.shared[group].get_or_insert(SharedNodes { first: node, owner, count: 0 }).count += 1;
        }
        false
    }
}

/// The Nodes that match a group, but are counted in others.
#[derive(Clone, Copy)]
struct SharedNodes {
    first: usize,
    /// The first one's group.
    owner: usize,
    count: usize,
}

impl SharedNodes {
    fn warning(self, group: &Text, nodes: &[&Node], specs: &[&NodeGroup]) -> Warning {
        let first = nodes[self.first].name();
        let owner = &specs[self.owner].name;
        let mut message = format!("Node {first:?} is counted in group {owner:?}, but also matches {group:?}.");
        if self.count > 1 {
            message += &format!(" In all, {} of the Nodes that match it are counted in other groups.", self.count);
        }
        Warning::of_group(WarningCode::SharedNode, group, message)
    }
}
