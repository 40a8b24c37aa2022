//! The stored disruptions, as the snapshot shows them.

use foldhash::HashMap;

use super::arrivals::Arrivals;
use super::candidates::Candidate;
use super::screening::Screening;
use super::simulation::{Departure, Simulation};
use super::stay::Stay;
use crate::fit::NodeId;
use crate::model::Text;
use crate::model::k8s::{Object, Pod};
use crate::model::state::{Digest, Disruption, Stage};
use crate::planner::inventory::Inventory;
use crate::planner::placement::Placement;

pub struct UnderWay<'a> {
    /// With the old nodes that are still there, and the new ones that have become Ready.
    pub record: Disruption,
    /// Those old nodes.
    pub old: Vec<NodeId>,
    /// Those of them that are not draining yet, or why one can no longer go.
    pub left: Result<Vec<Candidate<'a>>, Stay>,
    /// Its Ready nodes, and those on their way that it counts on.
    pub new: Vec<NodeId>,
}

impl<'a> UnderWay<'a> {
    /// Oldest first, without those that have failed.
    pub fn all(placement: &Placement<'_, 'a>, screening: &Screening<'_, 'a>) -> Vec<Self> {
        let inventory = screening.inventory;
        let records: Vec<_> = inventory.state.disruptions.iter().filter(|record| !record.has_failed()).collect();
        if records.is_empty() {
            return Vec::new();
        }
        let mut members = HashMap::default();
        for (id, group) in inventory.groups.iter().enumerate() {
            let staying = group.members.iter().enumerate().filter(|(_, it)| !it.terminating && it.notice.is_none());
            members.extend(staying.filter_map(|(position, it)| Some((it.node?.name(), (id, position)))));
        }
        let mut arrivals = Arrivals::new(placement, screening, &records);
        let follow = |record: &Disruption| {
            // A node that is named twice is drained once.
            let old = record.old.iter().filter_map(|name| Some((inventory.node_named(name)?, members.remove(name)?)));
            let old: Vec<_> = old.collect();
            let mut record = Disruption {
                old: old.iter().map(|(node, _)| inventory.nodes[*node].node.name().clone()).collect(),
                ..record.clone()
            };
            let left = old.iter().filter(|(node, _)| !inventory.nodes[*node].node.is_draining());
            let left = left.map(|&(_, (group, position))| {
                let mut candidate = screening.candidate(group, position, record.reason)?;
                candidate.passing_hold.take().map_or(Ok(candidate), Err)
            });
            let left = left.collect();
            let new = if old.is_empty() { Vec::new() } else { arrivals.claim(&mut record) };
            Self { record, old: old.into_iter().map(|(node, _)| node).collect(), left, new }
        };
        records.iter().copied().map(follow).collect()
    }

    pub fn candidates(&self) -> &[Candidate<'a>] {
        self.left.as_deref().unwrap_or_default()
    }

    /// Keeps room for its pods. Once some have moved, each further node that can go is a gain.
    pub fn simulate(&self, simulation: &mut Simulation<'_, '_, 'a>) -> Option<Result<Departure<'a>, Stay>> {
        let left: Vec<_> = self.candidates().iter().collect();
        let first = *left.first()?;
        let has_begun = self.record.stage == Stage::Draining && left.len() > 1;
        Some(
            simulation
                .take_away(&left, &self.new)
                .or_else(|stay| if has_begun { simulation.take_away(&[first], &self.new) } else { Err(stay) }),
        )
    }

    /// A pod that was made in place of a Ready one, and has not become so.
    pub fn unready_successor(&self, inventory: &Inventory<'a>) -> Option<&'a Pod> {
        let Disruption { workloads, began_at, moved_at, .. } = &self.record;
        // A pod's time is in whole seconds.
        let was_moved = |pod: &&Pod| (began_at.plus(-1)..=moved_at.plus(1)).contains(&pod.metadata.created());
        let pods = inventory.snapshot.pods.each().filter(|_| !workloads.is_empty()).filter(was_moved);
        let unready = pods
            .filter(|pod| pod.is_bound() && pod.metadata.deleted.is_none() && !pod.is_finished() && !pod.has_started());
        unready
            .filter(|pod| Digest::of_controller(pod).is_some_and(|it| workloads.contains(it)))
            .min_by_key(|pod| pod.id())
    }

    /// Its group and the fault, if the pods that it moved have had their time to become Ready.
    pub fn stops_roll(&self, inventory: &Inventory<'a>) -> Option<(&Text, String)> {
        let options = &inventory.snapshot.options;
        let has_had_time = inventory.now >= self.record.moved_at.plus(options.grace().min(options.provision()));
        let pod = has_had_time.then(|| self.unready_successor(inventory))??;
        let fault = format!("pod {} was moved to node {}, and has not become Ready", pod.key(), pod.spec.node_name);
        Some((&self.record.node_group, fault))
    }
}
