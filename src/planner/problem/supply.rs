//! What the groups can add, at what price, and within which limits.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::limits::{ClusterLimit, cluster_limits};
use super::rank::Level;
use crate::fit::{Amounts, Cluster, NodeId};
use crate::groups::{Member, MemberState, ResolvedGroup};
use crate::model::api::{InvalidSnapshot, limits};
use crate::planner::inventory::{GroupId, Inventory, Offering, OfferingId};

/// Even a free node counts for something, or there would be no reason to add few.
const LEAST_COST: f64 = 1e-6;

pub struct Supply<'a> {
    pub inventory: &'a Inventory<'a>,
    /// By group.
    pub groups: Vec<GroupSupply>,
    /// By level, then by cost.
    pub classes: Vec<Class>,
    /// How many levels the groups are on.
    pub levels: Level,
    pub limits: Vec<ClusterLimit>,
    /// By offering: an index that the offerings in one zone share.
    pub zone_of: Vec<usize>,
    /// The offering of each of the groups' `fullNodes`.
    full_nodes: Vec<OfferingId>,
}

#[derive(Clone, Default)]
pub struct GroupSupply {
    pub level: Level,
    /// Of one node.
    pub cost: f64,
    /// Copies of the template that are on their way.
    pub upcoming: usize,
    /// How many of those are known to be in each zone. All zero if the group has only one.
    pub upcoming_in_zone: Vec<usize>,
    /// The most planned nodes, upcoming ones included. Applying a plan does not change it.
    pub most_planned: usize,
    /// Its members that are not upcoming.
    pub existing: usize,
    pub existing_in_zone: Vec<usize>,
    /// One of those is still starting.
    pub has_starting_node: bool,
}

/// Groups whose nodes pack alike, cost the same and are on one level, so that a trial of one stands for all.
pub struct Class {
    pub level: Level,
    pub cost: f64,
    pub room: Amounts,
    pub groups: Vec<GroupId>,
}

impl<'a> Supply<'a> {
    pub fn new(inventory: &'a Inventory<'a>) -> Result<Self, InvalidSnapshot> {
        let mut groups: Vec<_> = (0..inventory.groups.len()).map(|group| GroupSupply::new(inventory, group)).collect();
        let full_nodes = inventory.groups.iter().map(|group| group.full_nodes() as usize);
        let upcoming = groups.iter().map(|group| group.upcoming);
        if full_nodes.chain(upcoming).fold(0, usize::saturating_add) > limits::PLANNED_NODES {
            return Err(too_many_nodes());
        }
        let all: Vec<_> = (0..groups.len()).collect();
        let levels = set_levels(inventory, &mut groups, &all);
        let mut zones = IndexSet::<_, RandomState>::default();
        Ok(Self {
            inventory,
            full_nodes: spread_full_nodes(inventory, &mut groups),
            classes: classes(inventory, &groups, &all),
            groups,
            levels,
            limits: cluster_limits(inventory),
            zone_of: inventory.offerings.all().iter().map(|it| zones.insert_full(&it.zone_name).0).collect(),
        })
    }

    /// The supply as it would be if only these groups, which are sorted, could have planned nodes.
    pub fn restricted_to(&self, kept: &[GroupId]) -> Self {
        let groups = self.groups.iter().enumerate().map(|(id, group)| match kept.binary_search(&id) {
            Ok(_) => group.clone(),
            Err(_) => GroupSupply {
                upcoming_in_zone: vec![0; group.upcoming_in_zone.len()],
                existing_in_zone: vec![0; group.existing_in_zone.len()],
                has_starting_node: group.has_starting_node,
                ..GroupSupply::default()
            },
        });
        let mut groups: Vec<_> = groups.collect();
        let levels = set_levels(self.inventory, &mut groups, kept);
        Self {
            inventory: self.inventory,
            classes: classes(self.inventory, &groups, kept),
            groups,
            levels,
            limits: self.limits.clone(),
            zone_of: self.zone_of.clone(),
            full_nodes: self.full_nodes.clone(),
        }
    }

    /// The supply with only prices to choose by.
    pub fn on_one_level(&self) -> Self {
        let groups: Vec<_> = self.groups.iter().map(|group| GroupSupply { level: 0, ..group.clone() }).collect();
        Self {
            inventory: self.inventory,
            classes: classes(self.inventory, &groups, &(0..groups.len()).collect::<Vec<_>>()),
            groups,
            levels: 1,
            limits: self.limits.clone(),
            zone_of: self.zone_of.clone(),
            full_nodes: self.full_nodes.clone(),
        }
    }

    /// The supply as it would be if these existing members were gone.
    pub fn without(&self, nodes: &[NodeId]) -> Self {
        let mut supply = self.restricted_to(&(0..self.groups.len()).collect::<Vec<_>>());
        for offering in nodes.iter().filter_map(|node| self.inventory.nodes[*node].offering) {
            let Offering { group: id, zone, .. } = self.inventory.offerings[offering];
            let group = &mut supply.groups[id];
            group.existing = group.existing.saturating_sub(1);
            group.existing_in_zone[zone] = group.existing_in_zone[zone].saturating_sub(1);
            group.most_planned += usize::from(self.inventory.groups[id].can_launch());
            supply.limits.iter_mut().for_each(|limit| limit.used = limit.used.saturating_sub(limit.charge[id]));
        }
        supply
    }

    /// The cluster before any pending pod is placed. The existing nodes come first, so their IDs are their indices.
    pub fn cluster(&self) -> Cluster {
        let mut cluster = Cluster::new(&self.inventory.rules);
        for existing in &self.inventory.nodes {
            let node = cluster.add_node(&existing.shape);
            existing.pods.iter().for_each(|(_, shape)| cluster.add_pod(node, *shape));
        }
        for &offering in &self.full_nodes {
            cluster.add_node(&self.inventory.offerings[offering].shape);
        }
        cluster
    }

    #[inline]
    pub fn group_of(&self, offering: OfferingId) -> &GroupSupply {
        &self.groups[self.inventory.offerings[offering].group]
    }
}

impl GroupSupply {
    fn new(inventory: &Inventory, id: GroupId) -> Self {
        let group = &inventory.groups[id];
        let is_upcoming = |member: &&Member| {
            member.state == MemberState::Starting
                && member.node.is_none_or(|it| inventory.node_named(it.name()).is_none())
        };
        let alive = group.members.iter().filter(|member| !member.terminating);
        let (starting, existing): (Vec<_>, Vec<_>) = alive.partition(is_upcoming);
        let zones = inventory.offerings.of(id).len();
        let by_zone = |members: &[&Member]| {
            let mut counts = vec![0; zones];
            members.iter().filter_map(|member| group.zone_of(member)).for_each(|zone| counts[zone] += 1);
            counts
        };
        let expected = if group.invalid.is_some() { 0 } else { group.health.expected as usize };
        let upcoming = starting.len().saturating_add(expected);
        Self {
            level: 0,
            cost: group.hourly_cost().max(LEAST_COST),
            upcoming,
            upcoming_in_zone: if zones == 1 { vec![0] } else { by_zone(&starting) },
            most_planned: upcoming.saturating_add(group.room_to_grow() as usize),
            existing: existing.len().saturating_add(group.full_nodes() as usize),
            existing_in_zone: if zones == 1 { vec![existing.len()] } else { by_zone(&existing) },
            has_starting_node: existing.iter().any(|member| member.state == MemberState::Starting),
        }
    }
}

/// Orders the groups `among` themselves. Returns how many levels that takes.
fn set_levels(inventory: &Inventory, groups: &mut [GroupSupply], among: &[GroupId]) -> Level {
    let order = |group: &ResolvedGroup| (group.health.is_last_resort(), Reverse(group.spec.priority));
    let mut levels: Vec<_> = among.iter().map(|id| order(&inventory.groups[*id])).collect();
    levels.sort_unstable();
    levels.dedup();
    for &id in among {
        groups[id].level = levels.partition_point(|other| *other < order(&inventory.groups[id])) as Level;
    }
    levels.len() as Level
}

/// A snapshot does not say where `fullNodes` are, so each is taken to be in its group's emptiest zone.
fn spread_full_nodes(inventory: &Inventory, groups: &mut [GroupSupply]) -> Vec<OfferingId> {
    let mut nodes = Vec::new();
    for (id, group) in groups.iter_mut().enumerate() {
        for _ in 0..inventory.groups[id].full_nodes() {
            let zones = inventory.offerings.of(id).zip(&mut group.existing_in_zone);
            if let Some((offering, size)) = zones.min_by_key(|(_, size)| **size) {
                *size += 1;
                nodes.push(offering);
            }
        }
    }
    nodes
}

fn classes(inventory: &Inventory, groups: &[GroupSupply], among: &[GroupId]) -> Vec<Class> {
    let mut classes = IndexMap::<_, Vec<_>, RandomState>::default();
    for &id in among.iter().filter(|id| !inventory.offerings.of(**id).is_empty()) {
        // Daemons can differ by zone. The filters judge each zone; this only has to rule nothing out.
        let mut room = Amounts::default();
        inventory.offerings.of(id).for_each(|offering| room.raise_to(&inventory.offerings[offering].shape.room));
        classes.entry((groups[id].level, groups[id].cost.to_bits(), room)).or_default().push(id);
    }
    classes.sort_by_cached_key(|(level, cost, _), _| (*level, *cost));
    let classes = classes.into_iter();
    classes.map(|((level, cost, room), groups)| Class { level, cost: f64::from_bits(cost), room, groups }).collect()
}

pub fn too_many_nodes() -> InvalidSnapshot {
    let message = format!(
        "the plan would hold more than {} new, upcoming or full nodes; lower the groups' sizes, or set \
         options.maxNodesPerScaleUp",
        limits::PLANNED_NODES
    );
    InvalidSnapshot::new("/nodeGroups", message)
}
