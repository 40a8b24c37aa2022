//! Nodes that are empty, underused or dead, and whose pods fit on those that stay.

use std::cmp::Reverse;

use crate::model::state::Reason;
use crate::planner::disruption::candidates::{Candidate, Service};
use crate::planner::disruption::outcome::Outcome;
use crate::planner::disruption::proposal::Proposal;
use crate::planner::disruption::screening::Screening;
use crate::planner::disruption::simulation::Simulation;
use crate::planner::tuning;

/// In the order in which they get room for their pods. All other members are entered as kept.
pub fn candidates<'a>(screening: &Screening<'_, 'a>, outcome: &mut Outcome) -> Vec<Candidate<'a>> {
    let inventory = screening.inventory;
    let mut candidates = Vec::new();
    for (id, group) in inventory.groups.iter().enumerate() {
        for (position, member) in group.members.iter().enumerate() {
            match screening.candidate(id, position, Reason::Underused) {
                Ok(candidate) => candidates.push(candidate),
                Err(stay) => outcome.keep(inventory, stay.of_member(member.name(), group)),
            }
        }
    }
    // Among equals, a node whose timer runs keeps its turn, or timers would never run out.
    candidates.sort_by_key(|it| {
        (
            it.passing_hold.is_some(),
            it.service,
            Reverse(it.cost.to_bits()),
            it.standing(inventory),
            it.since,
            it.pods.len(),
            it.utilization.share.to_bits(),
            inventory.nodes[it.node].node.created(),
            it.node,
        )
    });
    candidates
}

/// The candidates that can all go together.
pub fn propose<'k, 'a>(
    simulation: &mut Simulation<'_, '_, 'a>,
    candidates: &'k [Candidate<'a>],
    outcome: &mut Outcome,
) -> Vec<Proposal<'k, 'a>> {
    let inventory = simulation.inventory();
    simulation.spare(&simulation.successors.candidates, tuning::SCORED_NODES);
    let mut proposals = Vec::new();
    let mut waiting: Vec<_> = candidates.iter().collect();
    // A candidate outside its group's fullest zone is asked again once others have gone.
    let mut is_last_turn = false;
    while !waiting.is_empty() {
        let before = waiting.len();
        for candidate in std::mem::take(&mut waiting) {
            if !is_last_turn && simulation.minimums.upsets_zones(candidate) {
                waiting.push(candidate);
                continue;
            }
            let keeps_target = simulation.minimums.replaces(candidate);
            let departure = simulation.take_away(&[candidate], &[]);
            if departure.is_ok() && candidate.service == Service::Working {
                outcome.discourage(inventory, candidate);
            }
            match candidate.passing_hold.clone().or(departure.err()) {
                Some(stay) => outcome.keep(inventory, candidate.kept(inventory, stay)),
                None => proposals.push(Proposal { keeps_target, ..Proposal::new(vec![candidate], Vec::new()) }),
            }
        }
        is_last_turn = waiting.len() == before;
    }
    proposals
}
