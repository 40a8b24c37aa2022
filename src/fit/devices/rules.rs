//! All about devices that does not change while pods are placed.

use std::rc::Rc;

use foldhash::HashMap;

use super::allocator::Site;
use super::device_set::{DeviceSet, NodeDevices, Share};
use super::needs::DeviceNeeds;
use super::pools::Pool;
use super::selectors::{SelectionId, Selectors, Verdict};
use super::usage::Usage;
use crate::fit::Amounts;
use crate::fit::filters::node_affinity;
use crate::model::k8s::{AllocatedDevice, Device};
use crate::model::{Labels, Quantity, Text};

#[derive(Debug, Default)]
pub struct DeviceRules {
    pub(super) selectors: Selectors,
    pub(super) network: DeviceSet,
    /// By driver and pool: what claims hold whatever becomes of the pods.
    pub(super) reserved: HashMap<(Text, Text), Vec<AllocatedDevice>>,
    /// The extended resources that classes stand for.
    pub(super) class_resources: Vec<(Text, SelectionId)>,
    /// By driver, for the groups' declarations: all its devices.
    pub(super) of_driver: HashMap<Text, SelectionId>,
}

/// How much of one of a node's pools is allocated.
pub struct PoolUse {
    pub is_of_gpus: bool,
    pub share: f64,
}

impl DeviceRules {
    /// `None` if the node reaches no device. The extended resources that its devices serve are added to `allocatable`.
    pub fn of_node(
        &self,
        (name, labels): (&Text, &Labels),
        pools: &[Pool],
        allocatable: &mut Amounts,
    ) -> Option<Rc<NodeDevices>> {
        let is_reached = |device: &Device| match &device.node_selector {
            Some(selector) => node_affinity::matches(selector, Some(name), labels),
            None => device.all_nodes || device.node_name == *name,
        };
        let reaches: Vec<_> = (0..self.network.len()).filter(|id| is_reached(self.network.get(*id).device)).collect();
        if pools.is_empty() && reaches.is_empty() {
            return None;
        }
        let own = DeviceSet::new(pools.to_vec());
        // A device plugin that offers more than there are cards shares them.
        let declared =
            pools.iter().filter(|pool| (1..=pool.devices.len() as i64).contains(&allocatable.get(&pool.resource)));
        let mut resources: Vec<_> =
            declared.filter_map(|pool| Some((pool.resource.clone(), *self.of_driver.get(&pool.driver)?))).collect();
        for (resource, selection) in &self.class_resources {
            // A device plugin's amount comes first.
            if allocatable.get(resource) == 0 {
                let count =
                    own.verdicts(&self.selectors, *selection).iter().filter(|it| **it == Verdict::Matches).count();
                allocatable.set_quantity(resource, Quantity::from_units(count as i64));
                resources.extend((count > 0).then(|| (resource.clone(), *selection)));
            }
        }
        Some(Rc::new(NodeDevices { reserved: self.reserved_in(&own), own, reaches, resources }))
    }

    pub(super) fn reserved_in(&self, set: &DeviceSet) -> Vec<Share> {
        let held = set.pools.iter().filter_map(|pool| self.reserved.get(&(pool.driver.clone(), pool.name.clone())));
        held.flatten().filter_map(|device| set.share_of(device)).collect()
    }

    /// Whether the claims could be served on the node if no device were in use.
    pub fn could_serve(&self, node: Option<&NodeDevices>, needs: &DeviceNeeds) -> bool {
        let (none, unused) = (NodeDevices::default(), Usage::default());
        let site = self.site(node.unwrap_or(&none), &unused, &unused);
        matches!(site.allocate(&needs.claims.iter().collect::<Vec<_>>()), Ok(Some(_)))
    }

    pub(super) fn site<'s>(
        &'s self,
        node: &'s NodeDevices,
        own_usage: &'s Usage,
        network_usage: &'s Usage,
    ) -> Site<'s> {
        Site { selectors: &self.selectors, node, own_usage, network: &self.network, network_usage }
    }

    /// Whether a pod on another node can take a device away from a pod with these needs.
    pub fn is_contested(&self, needs: &DeviceNeeds) -> bool {
        needs.claims.iter().any(|claim| claim.shared_as.is_some() || self.network.len() > 0)
    }

    /// For each of the node's own pools, by its devices or by its fullest counter. `pods` are those that count.
    pub fn pool_uses<'n>(node: &NodeDevices, pods: impl Iterator<Item = &'n DeviceNeeds>) -> Vec<PoolUse> {
        let set = &node.own;
        let held: Vec<_> = pods.flat_map(|needs| &needs.held).filter_map(|device| set.share_of(device)).collect();
        let usage = Usage::of(set, held.iter().chain(&node.reserved));
        let of_pool = |pool: &Pool| {
            let devices = (0..set.len()).filter(|device| std::ptr::eq(set.get(*device).pool, pool));
            let in_use: Vec<_> = devices.filter(|device| usage.is_in_use(*device)).collect();
            let counters = in_use.iter().flat_map(|device| set.get(*device).draws);
            let counters = counters.map(|(stock, _)| usage.used(*stock) as f64 / set.stock(*stock).max(1) as f64);
            let share = counters.fold(in_use.len() as f64 / pool.devices.len().max(1) as f64, f64::max);
            PoolUse { is_of_gpus: pool.gpu_maker().is_some(), share }
        };
        set.pools.iter().map(of_pool).collect()
    }
}
