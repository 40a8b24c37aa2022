//! What must be left of the groups, their zones and the cluster, however many nodes are unneeded.

use foldhash::{HashMap, HashSet};

use super::candidates::{Candidate, Service};
use super::stay::Stay;
use crate::fit::{Amounts, NodeId};
use crate::groups::ResolvedGroup;
use crate::model::api::KeptCode;
use crate::model::k8s::Node;
use crate::model::{Labels, Text};
use crate::planner::inventory::{Availability, Inventory};
use crate::planner::problem::{cores, gpus_of_kind};

pub struct Minimums<'a> {
    inventory: &'a Inventory<'a>,
    /// By group: how many members it can lose.
    surplus: Vec<i64>,
    /// By group: its dead and cordoned nodes. They do not make up the minimum in place of a working one.
    out_of_service: Vec<i64>,
    /// By group: how many members stay in each zone.
    zone_sizes: Vec<HashMap<Option<&'a Text>, i64>>,
    totals: Vec<Total>,
    removed: HashSet<NodeId>,
}

type Measure = Box<dyn Fn(&Amounts, &Labels) -> i64>;

/// A total that the cluster must not fall below.
struct Total {
    option: String,
    /// How far above it the cluster is.
    surplus: i64,
    measure: Measure,
}

impl Total {
    fn share_of(&self, node: &Node) -> i64 {
        if node.is_ready() { (self.measure)(&Amounts::of(node.capacity()), &node.metadata.labels) } else { 0 }
    }
}

impl<'a> Minimums<'a> {
    pub fn new(inventory: &'a Inventory<'a>) -> Self {
        Self {
            inventory,
            surplus: inventory.groups.iter().map(ResolvedGroup::surplus).collect(),
            out_of_service: out_of_service(inventory),
            zone_sizes: inventory.groups.iter().map(zone_sizes).collect(),
            totals: totals(inventory),
            removed: HashSet::default(),
        }
    }

    /// A dead node that its group's minimum or zones would hold for good is ended so that another comes.
    pub fn replaces(&self, candidate: &Candidate) -> bool {
        candidate.service == Service::Dead
            && (self.surplus[candidate.group] <= 0 || self.upsets_zones(candidate))
            && self.inventory.groups[candidate.group].can_launch()
    }

    pub fn check(&self, candidate: &Candidate) -> Result<(), Stay> {
        if self.replaces(candidate) {
            return Ok(());
        }
        let reserved = if candidate.service == Service::Working { self.out_of_service[candidate.group] } else { 0 };
        if self.surplus[candidate.group] <= reserved {
            let least = self.inventory.groups[candidate.group].spec.min_size;
            return Err(Stay::new(
                KeptCode::NodeGroupMinSizeReached,
                format!("its group would fall below its minimum of {least}"),
            ));
        }
        let node = self.inventory.nodes[candidate.node].node;
        if let Some(Total { option, .. }) = self.totals.iter().find(|total| total.share_of(node) > total.surplus.max(0))
        {
            return Err(Stay::new(KeptCode::ClusterMinimumReached, format!("the cluster would fall below {option}")));
        }
        let why = "its group has more nodes in another zone, so the cloud would rebalance by terminating one of those";
        Stay::when(self.upsets_zones(candidate), KeptCode::ZoneBalance, why)
    }

    pub fn upsets_zones(&self, candidate: &Candidate) -> bool {
        let sizes = &self.zone_sizes[candidate.group];
        let zone = self.inventory.nodes[candidate.node].node.zone();
        self.inventory.groups[candidate.group].spec.scale_down.rebalances_zones
            && sizes.get(&zone) < sizes.values().max()
    }

    /// For working nodes that go together.
    pub fn check_all(&mut self, old: &[&Candidate]) -> Result<(), Stay> {
        let Some((first, rest)) = old.split_first() else { return Ok(()) };
        self.check(first)?;
        self.count(first, -1);
        let result = self.check_all(rest);
        self.count(first, 1);
        result
    }

    pub fn has_removed(&self, candidate: &Candidate) -> bool {
        self.removed.contains(&candidate.node)
    }

    pub fn note_removal(&mut self, candidate: &Candidate) {
        if !self.replaces(candidate) {
            self.count(candidate, -1);
        }
        self.removed.insert(candidate.node);
    }

    /// Its group gets another node in its place.
    pub fn note_replacement(&mut self, candidate: &Candidate) {
        self.removed.insert(candidate.node);
    }

    fn count(&mut self, candidate: &Candidate, change: i64) {
        let node = self.inventory.nodes[candidate.node].node;
        self.surplus[candidate.group] += change;
        self.out_of_service[candidate.group] += change * i64::from(candidate.service != Service::Working);
        self.zone_sizes[candidate.group].entry(node.zone()).and_modify(|size| *size += change);
        for total in &mut self.totals {
            total.surplus = total.surplus.saturating_add(change * total.share_of(node));
        }
    }
}

fn out_of_service(inventory: &Inventory) -> Vec<i64> {
    let of_group = |group: &ResolvedGroup| {
        let staying = group.members.iter().filter(|member| !member.terminating && !member.is_draining());
        let nodes = staying.filter_map(|member| inventory.node_named(member.node?.name()));
        nodes.filter(|node| inventory.nodes[*node].availability == Availability::Closed).count() as i64
    };
    inventory.groups.iter().map(of_group).collect()
}

fn zone_sizes<'a>(group: &'a ResolvedGroup) -> HashMap<Option<&'a Text>, i64> {
    let zones = group.template.iter().flat_map(|template| &template.zones).filter_map(|zone| zone.name.as_ref());
    let mut sizes = HashMap::default();
    for member in group.members.iter().filter(|member| !member.terminating && !member.is_draining()) {
        let zone = member.node.and_then(Node::zone).or_else(|| member.zone_among(zones.clone()));
        *sizes.entry(zone).or_default() += 1;
    }
    sizes
}

fn totals(inventory: &Inventory) -> Vec<Total> {
    let options = &inventory.snapshot.options.scale_down;
    let mut totals = Vec::new();
    let mut add = |option: String, least: i64, measure: Measure| {
        if least > 0 {
            let nodes = inventory
                .snapshot
                .nodes
                .each()
                .filter(|node| node.is_ready() && !node.is_draining() && !node.is_virtual());
            let total =
                nodes.map(|it| measure(&Amounts::of(it.capacity()), &it.metadata.labels)).fold(0, i64::saturating_add);
            totals.push(Total { option, surplus: total - least, measure });
        }
    };
    add("minCoresTotal".into(), options.min_cores_total.into(), Box::new(|size, _| cores(size)));
    add("minMemoryTotal".into(), options.min_memory_total.units(), Box::new(|size, _| size.memory()));
    for (kind, least) in options.min_gpus_by_type.entries() {
        add(format!("minGpusByType[{kind}]"), least, Box::new(move |size, labels| gpus_of_kind(&kind, size, labels)));
    }
    totals
}
