//! Puts ResourceSlices together to the pools that the scheduler allocates from.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use crate::cancel;
use crate::fit::Amounts;
use crate::model::api::Snapshot;
use crate::model::k8s::{CounterSet, Device, DeviceTaint, DeviceTaintSelector, SliceSpec, Taint};
use crate::model::{List, Quantity, Text};

/// One driver's devices that belong together, such as a node's GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pool {
    pub driver: Text,
    pub name: Text,
    pub devices: List<Device>,
    pub counters: List<CounterSet>,
    pub is_declared: bool,
    /// Of a declared pool: the extended resource under which a device plugin would offer the same devices.
    pub resource: Text,
}

#[derive(Default)]
pub struct Pools {
    /// By node, in the order of their drivers and names.
    local: HashMap<Text, Vec<Pool>>,
    /// Those that belong to no one node. Each device says which nodes reach it.
    pub(super) network: Vec<Pool>,
    /// By the name of the pool that they select, which is empty for any.
    taint_rules: HashMap<Text, Vec<(DeviceTaintSelector, Taint)>>,
}

impl Pools {
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut slices: Vec<_> = snapshot.slices.each().collect();
        slices.sort_unstable_by_key(|it| {
            (&it.spec.driver, &it.spec.pool.name, it.spec.pool.generation, &it.metadata.name)
        });
        let slices: Vec<_> = slices.into_iter().map(|slice| &slice.spec).collect();
        let mut pools = Self::default();
        for rule in snapshot.device_taint_rules.each() {
            let Some(selector) = &rule.spec.selector else { continue };
            let DeviceTaint { key, value, effect } = rule.spec.taint.clone();
            let taint = Taint { key, value, effect: effect.as_str().into() };
            pools.taint_rules.entry(selector.pool.clone()).or_default().push((selector.clone(), taint));
        }
        for all in slices.chunk_by(|a, b| (&a.driver, &a.pool.name) == (&b.driver, &b.pool.name)) {
            cancel::check();
            let newest = all.chunk_by(|a, b| a.pool.generation == b.pool.generation).next_back();
            newest.filter(|slices| is_usable(slices)).into_iter().for_each(|slices| pools.add(slices));
        }
        pools
    }

    pub fn on(&self, node: &str) -> &[Pool] {
        self.local.get(node).map_or(&[], Vec::as_slice)
    }

    /// With the taints that DeviceTaintRules put on its devices.
    pub fn tainted(&self, pool: Pool) -> Pool {
        let selects = |wanted: &Text, own: &Text| wanted.is_empty() || wanted == own;
        let rules = [pool.name.as_str(), ""].into_iter().filter_map(|name| self.taint_rules.get(name)).flatten();
        let rules: Vec<_> = rules.filter(|(selector, _)| selects(&selector.driver, &pool.driver)).collect();
        if rules.is_empty() {
            return pool;
        }
        cancel::check();
        let devices = pool.devices.iter().map(|device| {
            let added = rules.iter().filter(|(selector, _)| selects(&selector.device, &device.name));
            let taints: BTreeSet<_> = device.taints.iter().chain(added.map(|(_, taint)| taint)).collect();
            Device { taints: taints.into_iter().cloned().collect(), ..device.clone() }
        });
        Pool { devices: devices.collect(), ..pool }
    }

    fn add(&mut self, slices: &[&SliceSpec]) {
        let counters: List<_> = slices.iter().flat_map(|slice| &slice.shared_counters).cloned().collect();
        let devices = slices.iter().flat_map(|slice| slice.devices.iter().map(|device| with_reach(device, slice)));
        let devices: Vec<_> = devices.collect();
        // Counters that several nodes draw on are no node's own.
        let is_shared = !counters.is_empty() && devices.iter().any(|it| it.node_name != devices[0].node_name);
        let mut by_node = BTreeMap::<Text, Vec<Device>>::new();
        for mut device in devices {
            let node = if is_shared { Text::default() } else { std::mem::take(&mut device.node_name) };
            by_node.entry(node).or_default().push(device);
        }
        for (node, devices) in by_node {
            let pool = self.tainted(Pool {
                driver: slices[0].driver.clone(),
                name: slices[0].pool.name.clone(),
                devices: devices.into(),
                counters: counters.clone(),
                ..Pool::default()
            });
            let pools = if node.is_empty() { &mut self.network } else { self.local.entry(node).or_default() };
            pools.push(pool);
        }
    }
}

/// The scheduler skips a pool that lacks a slice, or that has two devices of one name.
fn is_usable(slices: &[&SliceSpec]) -> bool {
    let mut names = HashSet::default();
    [0, slices.len() as i64].contains(&slices[0].pool.slices)
        && slices.iter().flat_map(|slice| &slice.devices).all(|device| names.insert(&device.name))
}

fn with_reach(device: &Device, slice: &SliceSpec) -> Device {
    Device {
        node_name: if slice.node_name.is_empty() { device.node_name.clone() } else { slice.node_name.clone() },
        node_selector: slice.node_selector.clone().or_else(|| device.node_selector.clone()),
        all_nodes: slice.all_nodes || device.all_nodes,
        ..device.clone()
    }
}

impl Pool {
    /// `nvidia.com` for `gpu.nvidia.com`. `None` if its devices are no GPUs.
    pub fn gpu_maker(&self) -> Option<&str> {
        self.driver.strip_prefix("gpu.")
    }
}

/// The cards among the devices, under the names that a device plugin gives them. The parts of a card count once.
pub fn gpus_in(pools: &[Pool]) -> Amounts {
    let mut gpus = Amounts::default();
    for (pool, maker) in pools.iter().filter_map(|pool| Some((pool, pool.gpu_maker()?))) {
        let cards = pool.devices.iter().map(|device| {
            let identity = ["parentUUID", "uuid"].iter().find_map(|name| device.attributes.get(name)?.string.as_ref());
            identity.unwrap_or(&device.name)
        });
        let resource = format!("{maker}/gpu");
        let count = gpus.get(&resource) + cards.collect::<BTreeSet<_>>().len() as i64;
        gpus.set_quantity(&resource, Quantity::from_units(count));
    }
    gpus
}

/// The last of each driver's `expected` pools, as many as it has yet to publish. They are in the order of their drivers.
pub fn awaited_pools<'p>(expected: &'p [Pool], published: &[Pool]) -> impl Iterator<Item = &'p Pool> {
    expected.chunk_by(|a, b| a.driver == b.driver).flat_map(|of_driver| {
        let own = published.iter().filter(|pool| pool.driver == of_driver[0].driver);
        // A declaration says nothing of how the driver divides its devices.
        let is_declared = of_driver[0].is_declared;
        of_driver.iter().skip(if is_declared && own.clone().next().is_some() { usize::MAX } else { own.count() })
    })
}
