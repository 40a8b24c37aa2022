//! The stored disruptions, as the snapshot shows them.

use foldhash::HashMap;

use super::arrivals::Arrivals;
use super::candidates::Candidate;
use super::screening::Screening;
use super::simulation::{Departure, Simulation};
use super::stay::Stay;
use crate::fit::NodeId;
use crate::model::state::{Disruption, Stage};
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
}
