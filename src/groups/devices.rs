//! The devices that a group's next node will publish for resource claims.

use std::collections::BTreeMap;

use super::context::Context;
use super::sample::{Sample, Source};
use crate::fit::{NEW_NODE, Pool};
use crate::model::Text;
use crate::model::api::{DeclaredDevices, NodeGroup};
use crate::model::k8s::{Attribute, Device, Node};

/// In the order of their drivers. What nodes show of a driver wins over what is declared.
pub(super) fn derive(spec: &NodeGroup, sample: &Sample, context: &Context) -> Vec<(Pool, Source)> {
    let Some(pools) = context.pools else { return Vec::new() };
    let mut typical = typical_nodes(sample, context, spec.template.mixed);
    // A mixed group's next node may be of another type.
    typical
        .retain(|driver, _| !spec.template.mixed || (is_on_all(driver, sample, context) && !is_declared(driver, spec)));
    let seen = typical.iter().flat_map(|(driver, node)| {
        let own = context.pools_on(node).iter().filter(move |pool| pool.driver == **driver);
        own.map(|pool| (copied(pool, node), Sample { nodes: vec![node], ..*sample }.source()))
    });
    let has_a_plugin = |it: &DeclaredDevices| sample.nodes.iter().any(|node| node.advertises(&it.resource));
    let declared = spec.template.devices.iter().filter(|it| !typical.contains_key(&it.driver) && !has_a_plugin(it));
    let declared = declared.enumerate().map(|(number, it)| (pool_of(number, it), Source::Declared));
    let mut all: Vec<_> = seen.chain(declared).map(|(pool, source)| (pools.tainted(pool), source)).collect();
    all.sort_by(|a, b| a.0.driver.cmp(&b.0.driver));
    all
}

/// By driver: a node with the usual number of its devices or, in a mixed group, the least. A node without any is only late.
fn typical_nodes<'s>(sample: &Sample<'s>, context: &'s Context, is_mixed: bool) -> BTreeMap<&'s Text, &'s Node> {
    let mut by_driver = BTreeMap::<&Text, BTreeMap<usize, Vec<&Node>>>::new();
    for &node in &sample.nodes {
        for pools in context.pools_on(node).chunk_by(|a, b| a.driver == b.driver) {
            let count = pools.iter().map(|pool| pool.devices.len()).sum();
            by_driver.entry(&pools[0].driver).or_default().entry(count).or_default().push(node);
        }
    }
    let typical = by_driver.into_iter().filter_map(|(driver, by_count)| {
        let nodes = if is_mixed { by_count.values().next() } else { by_count.values().max_by_key(|nodes| nodes.len()) };
        Some((driver, nodes?[0]))
    });
    typical.collect()
}

fn is_on_all(driver: &Text, sample: &Sample, context: &Context) -> bool {
    sample.nodes.iter().all(|node| context.publishes(node, driver))
}

fn is_declared(driver: &Text, spec: &NodeGroup) -> bool {
    spec.template.devices.iter().any(|declared| declared.driver == *driver)
}

/// The extended resources that are declared for these devices, but that the group's nodes offer only to claims.
pub(super) fn replaced_resources<'s>(
    spec: &'s NodeGroup,
    sample: &'s Sample,
    context: &'s Context,
) -> impl Iterator<Item = &'s Text> {
    let is_replaced = |it: &&DeclaredDevices| {
        sample.nodes.iter().any(|node| context.publishes(node, &it.driver))
            && !sample.nodes.iter().any(|node| node.advertises(&it.resource))
    };
    spec.template.devices.iter().filter(is_replaced).map(|declared| &declared.resource)
}

fn pool_of(number: usize, declared: &DeclaredDevices) -> Pool {
    let device = |index| Device {
        name: format!("device-{index}").into(),
        attributes: declared.attributes.clone(),
        capacity: declared.capacity.clone(),
        ..Device::default()
    };
    Pool {
        driver: declared.driver.clone(),
        name: format!("{NEW_NODE} {number}").into(),
        devices: (0..declared.count).map(device).collect(),
        is_declared: true,
        resource: declared.resource.clone(),
        ..Pool::default()
    }
}

/// Without what is true of this one node alone: its devices' identities, and their taints, which tell their health.
fn copied(pool: &Pool, node: &Node) -> Pool {
    let renamed = |(name, attribute): (Text, Attribute)| {
        let lower = name.to_lowercase();
        let is_identity = lower.contains("uuid") || lower.contains("serial") || lower.ends_with("mac");
        // The parts of one card keep sharing their parent's.
        let own = attribute.string.as_ref().filter(|value| is_identity || *value == node.name());
        let fresh = own.map(|value| Attribute::of_string(&format!("{NEW_NODE} {value}")));
        (name, fresh.unwrap_or(attribute))
    };
    let devices = pool.devices.iter().map(|device| Device {
        attributes: device.attributes.entries().map(renamed).collect(),
        taints: Default::default(),
        ..device.clone()
    });
    Pool { name: format!("{NEW_NODE} {}", pool.name).into(), devices: devices.collect(), ..pool.clone() }
}
