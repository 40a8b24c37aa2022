//! Consolidation: nodes that could go although they are well used, or be replaced by cheaper ones.
//!
//! First go those whose pods fit on the others. Then each wasteful node is tried alone and with a few others,
//! and the best replacement that holds is kept. The next node is judged on the cluster that this leaves.

use std::cmp::Reverse;

use foldhash::HashSet;

use crate::cancel;
use crate::groups::rounded;
use crate::model::api::KeptCode;
use crate::model::state::{Digest, Reason};
use crate::planner::disruption::candidates::Candidate;
use crate::planner::disruption::outcome::Outcome;
use crate::planner::disruption::proposal::Proposal;
use crate::planner::disruption::purchases::{self, Gaps};
use crate::planner::disruption::screening::Screening;
use crate::planner::disruption::simulation::Simulation;
use crate::planner::disruption::stay::Stay;
use crate::planner::inventory::{Availability, GroupId, Inventory};
use crate::planner::problem::{Rates, Supply};
use crate::planner::tuning::{self, Effort};

fn effort(inventory: &Inventory) -> Effort {
    tuning::consolidation_effort(inventory.snapshot.options.consolidation.enabled, inventory.snapshot.pods.len())
}

/// The most wasteful first. Scale-down has the first word on `underused` nodes, so those do not use up the effort.
pub fn candidates<'a>(
    supply: &Supply,
    screening: &Screening<'_, 'a>,
    underused: &[Candidate],
    outcome: &mut Outcome,
) -> Vec<Candidate<'a>> {
    let inventory = screening.inventory;
    let underused: HashSet<_> = underused.iter().map(|candidate| candidate.name.as_str()).collect();
    let mut candidates = Vec::new();
    // Those that are well used, and those that are not.
    let mut judged = [0, 0];
    for (id, position) in by_waste(supply) {
        let group = &inventory.groups[id];
        let name = group.members[position].name();
        let judged = &mut judged[usize::from(underused.contains(name))];
        if *judged >= effort(inventory).nodes * tuning::SCREENED_PER_CANDIDATE {
            outcome.consolidation.not_judged += 1;
            continue;
        }
        let is_kept_out = &group.spec.scale_down.no_consolidation;
        let screened = Stay::when(!is_kept_out.is_empty(), KeptCode::GroupBlocked, is_kept_out)
            .and_then(|()| screening.candidate(id, position, Reason::Cheaper))
            .and_then(|mut candidate| candidate.passing_hold.take().map_or(Ok(candidate), Err));
        *judged += if screened.is_ok() { tuning::SCREENED_PER_CANDIDATE } else { 1 };
        match screened {
            Ok(candidate) => candidates.push(candidate),
            Err(stay) if stay.code() == KeptCode::Consolidating => {}
            Err(stay) => outcome.consolidation.blocked.push(stay.of_member(name, group)),
        }
    }
    candidates
}

/// Each Ready member's group, and its index there. Those whose timers run keep their turn.
fn by_waste(supply: &Supply) -> Vec<(GroupId, usize)> {
    let (inventory, rates) = (supply.inventory, Rates::of(supply));
    let mut members = Vec::new();
    for (id, group) in inventory.groups.iter().enumerate().filter(|(_, group)| group.hourly_cost() > 0.0) {
        for (position, member) in group.members.iter().enumerate() {
            cancel::check();
            let node = member.node.and_then(|node| inventory.node_named(node.name()));
            let Some(node) = node.filter(|node| inventory.nodes[*node].availability == Availability::Ready) else {
                continue;
            };
            let price = group.price_of(inventory.nodes[node].node);
            let used = rates.cost_share_on(inventory, node) / price;
            let timers = &inventory.state.unneeded_since;
            let has_timer = !timers.is_empty() && timers.get(Digest::of(member.name())).is_some();
            members.push(((!has_timer, used.to_bits(), !member.outdated, group.spec.priority), node, id, position));
        }
    }
    members.sort_unstable();
    members.into_iter().map(|(_, _, group, position)| (group, position)).collect()
}

pub fn propose<'k, 'a>(
    simulation: &mut Simulation<'_, '_, 'a>,
    candidates: &'k [Candidate<'a>],
    outcome: &mut Outcome,
) -> Vec<Proposal<'k, 'a>> {
    let inventory = simulation.inventory();
    simulation.spare(&[], tuning::SCORED_NODES_FOR_REPLACEMENTS);
    let mut barred = purchases::barred_groups(inventory);
    for (is_barred, group) in barred.iter_mut().zip(&inventory.groups) {
        *is_barred |= !group.spec.scale_down.no_consolidation.is_empty();
    }
    let effort = effort(inventory);
    let rates = Rates::of(simulation.placement.problem().supply);
    let mut search = Search { last_step: simulation.steps + effort.steps, simulation, barred, rates, effort };
    let mut proposals = Vec::new();
    for candidate in candidates {
        if search.simulation.steps + effort.steps / 2 <= search.last_step {
            proposals.extend(search.removal_of(candidate));
        }
    }
    for (index, first) in candidates.iter().enumerate() {
        if search.simulation.minimums.has_removed(first) {
            continue;
        }
        if search.simulation.steps > search.last_step {
            outcome.consolidation.not_judged += 1;
            continue;
        }
        match search.best_for(first, &candidates[index + 1..]) {
            Ok(proposal) => proposals.push(proposal),
            Err(stay) => outcome.consolidation.blocked.push(first.kept(inventory, stay)),
        }
    }
    proposals
}

struct Search<'x, 's, 'c, 'a> {
    simulation: &'x mut Simulation<'s, 'c, 'a>,
    /// By group.
    barred: Vec<bool>,
    rates: Rates,
    effort: Effort,
    last_step: usize,
}

/// A proposal that saves enough, and has yet to be played as the scheduler would.
struct Attempt<'k, 'a> {
    proposal: Proposal<'k, 'a>,
    gaps: Gaps,
    /// The groups that have failed for the same old nodes.
    failed: Vec<GroupId>,
}

impl<'a> Search<'_, '_, '_, 'a> {
    /// The node goes, and nothing is bought. No replacement saves more for the same evictions.
    fn removal_of<'k>(&mut self, candidate: &'k Candidate<'a>) -> Option<Proposal<'k, 'a>> {
        let inventory = self.simulation.inventory();
        let proposal = Proposal::new(vec![candidate], Vec::new());
        let pays = proposal.saving(inventory) >= least_saving(inventory, &proposal);
        (pays && self.simulation.take_away(&proposal.old, &[]).is_ok()).then_some(proposal)
    }

    /// What it finds stays in the simulation.
    fn best_for<'k>(
        &mut self,
        first: &'k Candidate<'a>,
        others: &'k [Candidate<'a>],
    ) -> Result<Proposal<'k, 'a>, Stay> {
        let inventory = self.simulation.inventory();
        self.simulation.check_untouched(&[first])?;
        self.simulation.minimums.check(first)?;
        let is_partner =
            |other: &&Candidate<'a>| self.simulation.check_untouched(&[other]).is_ok() && self.is_wasteful(&[other]);
        let partners: Vec<_> = others.iter().filter(is_partner).take(self.effort.partners).collect();
        let pairs = partners.iter().map(|partner| vec![first, *partner]);
        let runs = (2..=partners.len().min(tuning::LONGEST_RUN)).map(|count| [&[first], &partners[..count]].concat());

        let mut attempts = Vec::new();
        for old in std::iter::once(vec![first]).chain(pairs).chain(runs) {
            if old.len() == 1 || self.is_wasteful(&old) {
                attempts.extend(self.attempt(&old, Gaps::Used, Vec::new()));
            }
            if self.is_wasteful(&old) {
                attempts.extend(self.attempt(&old, Gaps::Ignored, Vec::new()));
            }
        }
        let mut stay =
            Stay::new(KeptCode::NoSaving, "its pods fit neither the other nodes nor any that would save enough");
        while let Some(best) =
            (0..attempts.len()).min_by_key(|it| Reverse(merit(inventory, &attempts[*it].proposal).to_bits()))
        {
            let Attempt { proposal, gaps, failed } = attempts.remove(best);
            match purchases::replace(self.simulation, &proposal, &[], &HashSet::default()) {
                Ok(_) => return Ok(proposal),
                Err(why) if why.code() == KeptCode::AgainstPreference && proposal.old.len() == 1 => stay = why,
                Err(_) if self.simulation.steps > self.last_step + self.effort.steps => {
                    return Err(Stay::new(KeptCode::NotJudged, "the search reached its step limit before this node"));
                }
                Err(_) => {}
            }
            if !proposal.new.is_empty() && failed.len() < tuning::PURCHASE_TRIES {
                attempts.extend(self.attempt(&proposal.old, gaps, [failed, proposal.new].concat()));
            }
        }
        Err(stay)
    }

    /// Nodes that fitted their pods exactly would save enough.
    fn is_wasteful(&self, old: &[&Candidate<'a>]) -> bool {
        let placement = &*self.simulation.placement;
        let proposal = Proposal::new(old.to_vec(), Vec::new());
        let least = self.rates.cost_share(old.iter().map(|it| it.size(placement.problem().inventory)).sum());
        proposal.old_cost() - least >= least_saving(self.simulation.inventory(), &proposal)
    }

    fn attempt<'k>(&mut self, old: &[&'k Candidate<'a>], gaps: Gaps, failed: Vec<GroupId>) -> Option<Attempt<'k, 'a>> {
        let inventory = self.simulation.inventory();
        let priority = old.iter().map(|candidate| inventory.groups[candidate.group].spec.priority).max();
        let groups = self.barred.iter().zip(&inventory.groups).enumerate();
        let barred = groups
            .map(|(id, (is_barred, group))| *is_barred || Some(group.spec.priority) < priority || failed.contains(&id));
        let new = purchases::choose(self.simulation, old, &barred.collect::<Vec<_>>(), gaps)?;
        let proposal = Proposal::new(old.to_vec(), new);
        let saving = proposal.saving(inventory);
        (saving > 0.0 && saving >= least_saving(inventory, &proposal)).then_some(Attempt { proposal, gaps, failed })
    }
}

fn least_saving(inventory: &Inventory, proposal: &Proposal) -> f64 {
    let options = &inventory.snapshot.options.consolidation;
    let for_the_price = proposal.old_cost() * options.min_saving_percent.unwrap_or(10.0) / 100.0;
    for_the_price.max(proposal.evictions() as f64 * options.min_saving_per_pod.unwrap_or(0.001))
}

/// What it saves for each eviction. At a tie the fewest nodes win, since they are tried first.
fn merit(inventory: &Inventory, proposal: &Proposal) -> f64 {
    rounded(proposal.saving(inventory) / proposal.evictions().max(1) as f64)
}
