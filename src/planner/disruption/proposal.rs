//! A disruption that the simulation has found possible, and that has not begun.

use std::collections::BTreeMap;

use super::candidates::Candidate;
use crate::groups::rounded;
use crate::model::state::{Digest, Disruption, Purchase, Reason};
use crate::planner::inventory::{GroupId, Inventory};
use crate::planner::problem::fingerprints;

#[derive(Clone)]
pub struct Proposal<'k, 'a> {
    /// In the order of their drains. Never empty.
    pub old: Vec<&'k Candidate<'a>>,
    /// The group of each new node.
    pub new: Vec<GroupId>,
    /// The node is dead, and its group launches another in its place.
    pub keeps_target: bool,
}

impl<'k, 'a> Proposal<'k, 'a> {
    pub fn new(old: Vec<&'k Candidate<'a>>, new: Vec<GroupId>) -> Self {
        Self { old, new, keeps_target: false }
    }

    pub fn reason(&self) -> Reason {
        self.old[0].reason
    }

    pub fn old_cost(&self) -> f64 {
        self.old.iter().map(|candidate| candidate.cost).sum()
    }

    pub fn saving(&self, inventory: &Inventory) -> f64 {
        let new_cost: f64 = self.new.iter().map(|group| inventory.groups[*group].hourly_cost()).sum();
        if self.keeps_target { 0.0 } else { rounded(self.old_cost() - new_cost) }
    }

    pub fn evictions(&self) -> usize {
        self.old.iter().map(|candidate| candidate.pods.len()).sum()
    }

    /// As it is stored if it begins now.
    pub fn to_disruption(&self, inventory: &Inventory) -> Disruption {
        let mut counts = BTreeMap::new();
        self.new.iter().for_each(|group| *counts.entry(*group).or_default() += 1);
        let purchase = |(id, count): (GroupId, u32)| Purchase {
            node_group: inventory.groups[id].name().clone(),
            count,
            room: inventory.offerings.least_room(id).to_list(),
            setup: fingerprints::of_setup(inventory.groups[id].spec, fingerprints::of_daemon_sets(inventory.snapshot)),
            ..Purchase::default()
        };
        // Only a new launch specification can keep pods from starting.
        let pods = self.old.iter().filter(|it| it.is_outdated && it.reason != Reason::Cheaper).flat_map(|it| &it.pods);
        Disruption {
            reason: self.reason(),
            old: self.old.iter().map(|candidate| candidate.name.clone()).collect(),
            node_group: inventory.groups[self.old[0].group].name().clone(),
            new: counts.into_iter().map(purchase).collect(),
            began_at: inventory.now,
            moved_at: inventory.now,
            hourly_saving: self.saving(inventory),
            evictions: self.evictions() as u32,
            workloads: pods
                .filter(|(pod, _)| pod.has_started())
                .filter_map(|(pod, _)| Digest::of_controller(pod))
                .collect(),
            ..Disruption::default()
        }
    }
}
