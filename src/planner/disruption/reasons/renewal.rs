//! Nodes that should go whatever they cost: outdated and expired ones, and those that their cloud may end.

use foldhash::HashSet;

use crate::fit::NodeId;
use crate::groups::{Member, ResolvedGroup};
use crate::model::Text;
use crate::model::api::{KeptCode, Warning, WarningCode};
use crate::model::state::Reason;
use crate::planner::disruption::candidates::Candidate;
use crate::planner::disruption::gate::Gate;
use crate::planner::disruption::outcome::Outcome;
use crate::planner::disruption::proposal::Proposal;
use crate::planner::disruption::purchases::{self, Gaps};
use crate::planner::disruption::rolls::Rolls;
use crate::planner::disruption::screening::Screening;
use crate::planner::disruption::simulation::Simulation;
use crate::planner::disruption::stay::Stay;
use crate::planner::inventory::Inventory;
use crate::planner::tuning;

/// Why the member should be replaced, if the options ask for that.
fn reason(inventory: &Inventory, member: &Member) -> Option<Reason> {
    let options = &inventory.snapshot.options;
    let is_expired = |most: u32| inventory.now.seconds_since(member.created) >= most.into();
    if !member.is_working() || member.notice.is_some() {
        None
    } else if member.instance.is_some_and(|instance| instance.at_risk || instance.ends_at.is_some()) {
        Some(Reason::AtRisk)
    } else if member.outdated && options.replace_outdated {
        Some(Reason::Outdated)
    } else {
        options.max_node_age_seconds.is_some_and(is_expired).then_some(Reason::Expired)
    }
}

/// Those at risk first, and then the oldest. New pods are kept off them.
pub fn candidates<'a>(screening: &Screening<'_, 'a>, rolls: &Rolls, outcome: &mut Outcome) -> Vec<Candidate<'a>> {
    let inventory = screening.inventory;
    let barred = std::cell::LazyCell::new(|| purchases::barred_groups(inventory));
    let mut candidates = Vec::new();
    for (id, group) in inventory.groups.iter().enumerate() {
        let members =
            group.members.iter().enumerate().filter_map(|(position, it)| Some((position, reason(inventory, it)?)));
        let members: Vec<_> = members.collect();
        let is_rolling = members.iter().any(|(_, reason)| reason.is_of_a_roll());
        let fault = is_rolling.then(|| rolls.fault(id).or_else(|| launch_fault(group, barred[id]))).flatten();
        if let Some(fault) = &fault {
            let message = format!("Group {:?} has no more of its nodes replaced for now: {fault}.", group.name());
            outcome.warnings.push(Warning::of_group(WarningCode::RollStopped, group.name(), message));
        }
        let rolling = Some(&group.spec.scale_down.rolling).filter(|why| !why.is_empty());
        let obstacle = rolling.map(Text::to_string).or(fault);
        for (position, reason) in members {
            let candidate = match obstacle.as_ref().filter(|_| reason.is_of_a_roll()) {
                Some(why) => Err(Stay::new(KeptCode::GroupBlocked, why)),
                None => screening.candidate(id, position, reason),
            };
            let candidate = candidate.inspect(|candidate| outcome.discourage(inventory, candidate));
            match candidate.and_then(|mut candidate| candidate.passing_hold.take().map_or(Ok(candidate), Err)) {
                Ok(candidate) => candidates.push(candidate),
                Err(stay) => outcome.keep_although_due(stay.of_member(group.members[position].name(), group)),
            }
        }
    }
    candidates.sort_by_key(|it| (it.reason != Reason::AtRisk, inventory.nodes[it.node].node.created(), it.node));
    candidates
}

/// Why the group's new nodes are not to be relied on.
fn launch_fault(group: &ResolvedGroup, is_barred: bool) -> Option<String> {
    let has_unusable_node =
        group.health.failure.as_ref().filter(|_| group.health.in_backoff || group.health.join_failed_at.is_some());
    match has_unusable_node {
        Some(failure) => Some(format!("its new nodes do not come ({}: {})", failure.code, failure.message)),
        None => (is_barred && group.blocked().is_none())
            .then(|| "its new nodes cannot be counted on to take the pods".into()),
    }
}

/// Only those that `gate` lets begin are simulated, so that the others can still go as unneeded.
pub fn propose<'k, 'a>(
    simulation: &mut Simulation<'_, '_, 'a>,
    mut gate: Gate,
    candidates: &'k [Candidate<'a>],
    outcome: &mut Outcome,
) -> Vec<Proposal<'k, 'a>> {
    let inventory = simulation.inventory();
    let mut proposals = Vec::new();
    if candidates.is_empty() {
        return proposals;
    }
    let nodes: Vec<_> = candidates.iter().map(|candidate| candidate.node).collect();
    simulation.spare(&nodes, tuning::SCORED_NODES_FOR_REPLACEMENTS);
    let going = nodes.into_iter().collect();
    let barred = purchases::barred_groups(inventory);
    for candidate in candidates {
        let is_within_steps = simulation.steps <= tuning::RENEWAL_STEPS;
        let found = gate.check(&Proposal::new(vec![candidate], Vec::new())).and_then(|()| {
            Stay::when(!is_within_steps, KeptCode::NotJudged, "the search reached its step limit before this node")?;
            replacement(simulation, candidate, &barred, &going)
        });
        match found {
            Ok(proposal) => {
                gate.note_start(&proposal);
                proposals.push(proposal);
            }
            Err(stay) => outcome.keep_although_due(candidate.kept(inventory, stay)),
        }
    }
    proposals
}

/// The first that works: the room that is there, a node of its own group, or the cheapest nodes of any.
fn replacement<'k, 'a>(
    simulation: &mut Simulation<'_, '_, 'a>,
    candidate: &'k Candidate<'a>,
    barred: &[bool],
    going: &HashSet<NodeId>,
) -> Result<Proposal<'k, 'a>, Stay> {
    let attempt = |simulation: &mut Simulation<'_, '_, 'a>, new| {
        let proposal = Proposal::new(vec![candidate], new);
        purchases::replace(simulation, &proposal, &[], going).map(|_| proposal)
    };
    let mut found = attempt(simulation, Vec::new());
    if found.is_err() && !barred[candidate.group] {
        found = attempt(simulation, vec![candidate.group]);
    }
    let mut barred = barred.to_vec();
    for _ in 0..tuning::PURCHASE_TRIES {
        let Err(stay) = found else { break };
        let new = purchases::choose(simulation, &[candidate], &barred, Gaps::Ignored).ok_or(stay)?;
        new.iter().for_each(|group| barred[*group] = true);
        found = attempt(simulation, new);
    }
    found
}
