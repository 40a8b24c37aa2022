//! How many nodes each group and zone will have, and what that leaves of the limits.

use crate::model::api::limits;
use crate::planner::inventory::{GroupId, OfferingId};
use crate::planner::problem::Supply;

/// A group's planned nodes are its upcoming ones and its new ones.
#[derive(Clone)]
pub struct GroupSizes<'a> {
    supply: &'a Supply<'a>,
    /// By group.
    planned: Vec<usize>,
    /// By group: the planned nodes that cost extra.
    new: Vec<usize>,
    planned_total: usize,
    /// By offering.
    planned_in_zone: Vec<usize>,
    /// By zone: the members of all groups there, planned ones included.
    in_zone: Vec<usize>,
    /// By cluster limit.
    used: Vec<i64>,
}

/// A planned node, as the sizes count it.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    pub group: GroupId,
    /// `None` in a group without a template.
    pub offering: Option<OfferingId>,
    pub is_new: bool,
}

impl<'a> GroupSizes<'a> {
    pub(super) fn new(supply: &'a Supply<'a>) -> Self {
        let offerings = supply.inventory.offerings.all();
        let mut in_zone = vec![0; offerings.len()];
        for (offering, zone) in offerings.iter().zip(&supply.zone_of) {
            in_zone[*zone] += supply.groups[offering.group].existing_in_zone[offering.zone];
        }
        Self {
            supply,
            planned: vec![0; supply.groups.len()],
            new: vec![0; supply.groups.len()],
            planned_total: 0,
            planned_in_zone: vec![0; offerings.len()],
            in_zone,
            used: supply.limits.iter().map(|limit| limit.used).collect(),
        }
    }

    pub(super) fn add(&mut self, node: Counted) {
        self.change(node, 1);
    }

    pub(super) fn remove(&mut self, node: Counted) {
        self.change(node, -1);
    }

    fn change(&mut self, Counted { group, offering, is_new }: Counted, by: isize) {
        let change = |count: &mut usize| *count = count.saturating_add_signed(by);
        change(&mut self.planned[group]);
        change(&mut self.planned_total);
        if is_new {
            change(&mut self.new[group]);
        }
        if let Some(offering) = offering {
            change(&mut self.planned_in_zone[offering]);
            change(&mut self.in_zone[self.supply.zone_of[offering]]);
        }
        for (used, limit) in self.used.iter_mut().zip(&self.supply.limits) {
            *used = used.saturating_add(limit.charge[group] * by as i64);
        }
    }

    /// By group.
    pub fn planned(&self) -> &[usize] {
        &self.planned
    }

    /// By offering.
    pub fn planned_in_zone(&self) -> &[usize] {
        &self.planned_in_zone
    }

    pub fn planned_total(&self) -> usize {
        self.planned_total
    }

    /// The group's planned nodes that come whether or not they get pods.
    pub fn upcoming(&self, group: GroupId) -> usize {
        self.planned[group] - self.new[group]
    }

    /// How far the group's target is to be raised.
    pub fn growth(&self, group: GroupId) -> usize {
        self.planned[group] - self.supply.groups[group].upcoming
    }

    pub fn used(&self, limit: usize) -> i64 {
        self.used[limit]
    }

    /// The plan holds more nodes than any plan may.
    pub fn is_too_large(&self) -> bool {
        self.planned_total > limits::PLANNED_NODES
    }

    /// One node past the most that a plan may hold is allowed, so that [`Self::is_too_large`] can tell.
    pub fn can_add(&self, group: GroupId, nodes: usize) -> bool {
        self.planned[group] + nodes <= self.supply.groups[group].most_planned
            && !self.is_too_large()
            && self.limits_exceeded_by(group, nodes).next().is_none()
    }

    /// The cluster limits that this many more nodes of the group would exceed.
    pub fn limits_exceeded_by(&self, group: GroupId, nodes: usize) -> impl Iterator<Item = usize> {
        (0..self.used.len()).filter(move |index| {
            let limit = &self.supply.limits[*index];
            let more = limit.charge[group].saturating_mul(nodes as i64);
            more > 0 && self.used[*index].saturating_add(more) > limit.most
        })
    }

    /// Whether the planned nodes take the cluster past a limit, or further past it.
    pub fn exceeds_a_limit(&self) -> bool {
        self.used.iter().zip(&self.supply.limits).any(|(used, limit)| *used > limit.most.max(limit.used))
    }

    /// The members of the offering's group in its zone, planned ones included.
    pub fn zone_size(&self, offering: OfferingId) -> usize {
        let zone = self.supply.inventory.offerings[offering].zone;
        self.supply.group_of(offering).existing_in_zone[zone] + self.planned_in_zone[offering]
    }

    /// Where the group's next node is expected. Among its emptiest zones, that is the emptiest of the cluster.
    #[inline]
    pub fn next_offering(&self, group: GroupId) -> Option<OfferingId> {
        self.next_offering_by(group, |_| ())
    }

    /// The same, but of the group's emptiest zones those with the least `key` come first.
    #[inline]
    pub fn next_offering_by<K: Ord>(&self, group: GroupId, key: impl Fn(OfferingId) -> K) -> Option<OfferingId> {
        let offerings = &self.supply.inventory.offerings;
        if offerings.of(group).len() == 1 {
            return offerings.of(group).next();
        }
        offerings
            .launchable(group)
            .min_by_key(|it| (self.zone_size(*it), key(*it), self.in_zone[self.supply.zone_of[*it]]))
    }

    /// Among equal groups, the next node goes to the least crowded.
    pub fn crowding(&self, group: GroupId) -> Crowding {
        Crowding {
            zone: self.next_offering(group).map_or(0, |offering| self.in_zone[self.supply.zone_of[offering]]),
            group: self.supply.groups[group].existing + self.planned[group],
        }
    }

    /// Sums of squared sizes, which are least when the sizes are even.
    pub(super) fn unevenness(&self) -> Crowding {
        let groups = self.supply.groups.iter().zip(&self.planned);
        Crowding {
            zone: self.in_zone.iter().map(|size| size * size).sum(),
            group: groups.map(|(group, planned)| (group.existing + planned).pow(2)).sum(),
        }
    }

    /// The hourly cost of the new nodes in billionths, so that sums in any order agree.
    pub(super) fn cost_in_billionths(&self) -> u128 {
        self.supply
            .groups
            .iter()
            .zip(&self.new)
            .filter(|(_, new)| **new > 0)
            .map(|(group, new)| (group.cost * 1e9).round() as u128 * *new as u128)
            .sum()
    }
}

/// Even zones matter more than even groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Crowding {
    zone: usize,
    group: usize,
}
