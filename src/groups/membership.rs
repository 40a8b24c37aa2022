//! Which Nodes and instances belong to each group.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Member;
use crate::cancel;
use crate::model::api::{InstanceState, NodeGroup, Snapshot, Warning, WarningCode};
use crate::model::k8s::Node;
use crate::model::{Text, Time};

/// The members of each group. A Node has one group: an instance's claim beats a selector's, then the first name wins.
pub(super) fn find<'a>(
    specs: &[&'a NodeGroup],
    snapshot: &'a Snapshot,
    now: Time,
    warnings: &mut Vec<Warning>,
) -> Vec<Vec<Member<'a>>> {
    let mut nodes: Vec<_> = snapshot.nodes.each().collect();
    nodes.sort_unstable_by_key(|node| (node.created(), node.name()));
    let by_name: HashMap<_, _> = nodes.iter().map(|node| (node.name(), *node)).collect();
    // Where a machine has registered twice, the newer Node is the live one.
    let by_provider_id: HashMap<_, _> = nodes
        .iter()
        .filter(|node| !node.spec.provider_id.is_empty())
        .map(|node| (&node.spec.provider_id, *node))
        .collect();

    let mut owners = HashMap::<&Text, &Text>::default();
    let mut shared = BTreeMap::<&Text, SharedNodes>::new();
    let mut claim = |spec: &'a NodeGroup, node: &'a Node| match owners.get(node.name()) {
        None => owners.insert(node.name(), &spec.name).is_none(),
        Some(owner) => {
            if **owner != spec.name {
                shared.entry(&spec.name).or_insert(SharedNodes { first: node.name(), owner, count: 0 }).count += 1;
            }
            false
        }
    };
    let mut all = vec![Vec::new(); specs.len()];
    for (spec, members) in specs.iter().zip(&mut all) {
        let mut instances: Vec<_> = spec.instances.iter().collect();
        instances
            .sort_by_key(|it| (it.state != InstanceState::Terminating, &it.provider_id, &it.node_name, it.launched_at));
        for instance in instances {
            let node = by_provider_id.get(&instance.provider_id).or_else(|| by_name.get(&instance.node_name)).copied();
            if node.is_none_or(|node| claim(spec, node)) {
                members.push(Member::new(spec, Some(instance), node, now));
            }
        }
    }
    for (spec, members) in specs.iter().zip(&mut all) {
        cancel::check();
        let selects =
            |node: &&&Node| spec.selector.iter().all(|(key, value)| node.metadata.labels.get(key) == Some(value));
        if !spec.selector.is_empty() {
            let selected = nodes.iter().filter(selects).filter(|node| claim(spec, node));
            members.extend(selected.map(|node| Member::new(spec, None, Some(node), now)));
        }
        members.sort_by_key(|member| (Reverse(member.created), member.name()));
    }
    warnings.extend(shared.into_iter().map(|(group, nodes)| nodes.warning(group)));
    all
}

/// The Nodes that match a group, but are counted in others.
struct SharedNodes<'a> {
    first: &'a Text,
    /// The first one's group.
    owner: &'a Text,
    count: usize,
}

impl SharedNodes<'_> {
    fn warning(&self, group: &Text) -> Warning {
        let Self { first, owner, count } = self;
        let mut message = format!("Node {first:?} is counted in group {owner:?}, but also matches {group:?}.");
        if *count > 1 {
            message += &format!(" In all, {count} of the Nodes that match it are counted in other groups.");
        }
        Warning::of_group(WarningCode::SharedNode, group, message)
    }
}
