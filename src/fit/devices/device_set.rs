//! The devices of one node, or of the network, numbered for the allocator.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::pools::Pool;
use super::selectors::{SelectionId, Selectors, Verdict};
use crate::model::k8s::{AllocatedDevice, Attribute, Device, DeviceAmount};
use crate::model::{Map, Text};

/// Something that allocations use up: a pool's counter, or one capacity of a shareable device.
pub type StockId = usize;

#[derive(Debug, Default)]
pub struct DeviceSet {
    pub pools: Vec<Pool>,
    entries: Vec<Entry>,
    /// By stock, in thousandths.
    stocks: Vec<i64>,
    /// By selection, and then by device.
    verdicts: RefCell<HashMap<SelectionId, Rc<[Verdict]>>>,
}

#[derive(Debug)]
struct Entry {
    pool: usize,
    position: usize,
    /// What it takes of its pool's counters while it is in use.
    draws: Vec<(StockId, i64)>,
    /// Of a shareable device: the stock of its first capacity. The others follow.
    first_capacity: StockId,
}

/// One allocation's part of a device.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub device: usize,
    /// Of a shareable device: what it takes of each capacity.
    pub amounts: Vec<(StockId, i64)>,
}

/// A device, with what its set knows of it.
#[derive(Clone, Copy)]
pub struct Published<'s> {
    pub pool: &'s Pool,
    pub device: &'s Device,
    pub draws: &'s [(StockId, i64)],
    first_capacity: StockId,
}

/// What a node offers to resource claims.
#[derive(Debug, Default)]
pub struct NodeDevices {
    pub(super) own: DeviceSet,
    /// What claims hold of those whatever becomes of the pods.
    pub(super) reserved: Vec<Share>,
    /// The network's devices that it reaches.
    pub(super) reaches: Vec<usize>,
    /// The extended resources whose requests it serves with devices, each with the devices that count.
    pub(super) resources: Vec<(Text, SelectionId)>,
}

impl NodeDevices {
    pub fn resources(&self) -> impl Iterator<Item = &Text> {
        self.resources.iter().map(|(name, _)| name)
    }
}

impl DeviceSet {
    pub fn new(pools: Vec<Pool>) -> Self {
        let mut entries = Vec::new();
        let mut stocks = Vec::new();
        for (index, pool) in pools.iter().enumerate() {
            let mut add_stock = |amount| {
                stocks.push(amount);
                stocks.len() - 1
            };
            let mut counters = HashMap::default();
            for set in &pool.counters {
                counters
                    .extend(set.counters.iter().map(|(name, it)| ((&set.name, name), add_stock(it.value.millis()))));
            }
            for (position, device) in pool.devices.iter().enumerate() {
                let consumed = device.consumes.iter().flat_map(|it| it.counters.iter().map(move |one| (&it.set, one)));
                // A counter that the pool lacks has nothing to give.
                let draws = consumed.map(|(set, (name, counter))| {
                    (*counters.entry((set, name)).or_insert_with(|| add_stock(0)), counter.value.millis())
                });
                let draws = draws.collect();
                let capacities = device.capacity.iter().filter(|_| device.is_shareable);
                let first_capacity = capacities.map(|(_, it)| add_stock(it.value.millis())).min().unwrap_or(0);
                entries.push(Entry { pool: index, position, draws, first_capacity });
            }
        }
        Self { pools, entries, stocks, verdicts: RefCell::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, device: usize) -> Published<'_> {
        let Entry { pool, position, draws, first_capacity } = &self.entries[device];
        let pool = &self.pools[*pool];
        Published { pool, device: &pool.devices[*position], draws, first_capacity: *first_capacity }
    }

    pub fn stock(&self, stock: StockId) -> i64 {
        self.stocks[stock]
    }

    /// By device.
    pub fn verdicts(&self, selectors: &Selectors, selection: SelectionId) -> Rc<[Verdict]> {
        let judge = |it: Published| selectors.judge(selection, &it.pool.driver, it.device);
        let judge_all = || (0..self.len()).map(|device| judge(self.get(device))).collect();
        self.verdicts.borrow_mut().entry(selection).or_insert_with(judge_all).clone()
    }

    /// `None` if the device is not in this set.
    pub fn share_of(&self, held: &AllocatedDevice) -> Option<Share> {
        let pool = self.pools.iter().position(|pool| pool.name == held.pool && pool.driver == held.driver)?;
        let position = self.pools[pool].devices.iter().position(|device| device.name == held.device)?;
        let device = self.entries.partition_point(|entry| entry.pool < pool) + position;
        // An allocation from before the device became shareable has all of it.
        let amounts = self.get(device).capacities().map(|(stock, name, capacity)| {
            let whole = held.consumed.is_empty().then_some(&capacity.value);
            (stock, held.consumed.get(name).or(whole).map_or(0, |amount| amount.millis()))
        });
        Some(Share { device, amounts: amounts.collect() })
    }
}

impl<'s> Published<'s> {
    /// None unless it is shareable.
    pub fn capacities(self) -> impl Iterator<Item = (StockId, &'s Text, &'s DeviceAmount)> {
        let capacities = self.device.capacity.iter().filter(move |_| self.device.is_shareable);
        (self.first_capacity..).zip(capacities).map(|(stock, (name, capacity))| (stock, name, capacity))
    }

    pub fn attribute(self, name: &str) -> Option<&'s Attribute> {
        self.look_up(&self.device.attributes, name)
    }

    /// A name without a domain is in the driver's, whichever side leaves it out.
    pub fn look_up<'m, V>(self, named: &'m Map<V>, name: &str) -> Option<&'m V> {
        named.get(name).or_else(|| match name.split_once('/') {
            Some((domain, bare)) => named.get(bare).filter(|_| self.pool.driver == domain),
            None => named.get(&format!("{}/{name}", self.pool.driver)),
        })
    }
}
