//! Looks for replacements. Each wasteful node is tried alone and with a few others, with no new node and with ever
//! dearer ones, and the best replacement that holds is kept. The next node is judged on the cluster that this leaves.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::findings::{Proposal, Purchase, Searched};
use super::start::nodes_per_round;
use super::trial::Trials;
use crate::fit::NodeId;
use crate::groups::rounded;
use crate::model::api::KeptCode;
use crate::planner::inventory::{GroupId, Inventory, OfferingId};
use crate::planner::placement::{Placement, Role};
use crate::planner::problem::{Eligibility, Size};
use crate::planner::scale_down::candidates::Candidate;
use crate::planner::scale_down::stay::Stay;
use crate::planner::tuning::{self, Effort};

/// `candidates` are in the order in which they are to be judged. What is found stays in the trials' placement.
pub fn search<'k, 'a>(
    trials: &mut Trials<'_, '_, 'a>,
    candidates: &'k [Candidate<'a>],
    effort: Effort,
    searched: &mut Searched<'k, 'a>,
) {
    let inventory = trials.placement.problem().inventory;
    let mut stays = Vec::new();
    for (index, first) in candidates.iter().enumerate() {
        if trials.placement.role(first.node) == Role::Closed {
            continue;
        }
        if trials.steps > effort.steps {
            searched.not_judged += 1;
            continue;
        }
        match best_for(trials, first, &candidates[index + 1..], effort) {
            Ok(proposal) => searched.proposals.push(proposal),
            Err(stay) => stays.push((first, stay)),
        }
    }
    searched.blocked.extend(stays.into_iter().map(|(candidate, stay)| candidate.kept(inventory, stay)));
}

fn best_for<'k, 'a>(
    trials: &mut Trials<'_, '_, 'a>,
    first: &'k Candidate<'a>,
    others: &'k [Candidate<'a>],
    effort: Effort,
) -> Result<Proposal<'k, 'a>, Stay> {
    let inventory = trials.placement.problem().inventory;
    let has_received = !trials.placement.is_empty(first.node);
    Stay::when(
        has_received,
        KeptCode::ReceivesPods,
        "it is needed for the pods of other nodes that are removed first",
    )?;
    trials.check_minimums(&[first])?;
    let destinations = trials.destinations(first);
    let placement = &*trials.placement;
    let can_go = |other: &&Candidate| placement.role(other.node) == Role::Ready && placement.is_empty(other.node);
    let partners: Vec<_> = others.iter().filter(can_go).take(effort.partners).collect();

    let mut proposals = proposals(trials, first, &partners, &destinations);
    let nodes_per_round = nodes_per_round(inventory);
    proposals.sort_by_cached_key(|proposal| Reverse(worth(inventory, proposal, nodes_per_round).to_bits()));
    let mut stay = Stay::new(KeptCode::NoSaving, "its pods fit neither the other nodes nor any that would save enough");
    for proposal in proposals {
        match try_out(trials, &proposal, &destinations) {
            Ok(()) => return Ok(proposal),
            Err(why) if why.code() == KeptCode::AgainstPreference && proposal.old.len() == 1 => stay = why,
            Err(_) if trials.steps > 2 * effort.steps => {
                return Err(Stay::new(KeptCode::NotJudged, "the search reached its step limit before this node"));
            }
            Err(_) => {}
        }
    }
    Err(stay)
}

/// Between the saving and its share of the price: by the first alone, large sloppy replacements would crowd out neat ones.
/// Size beyond a round's counts for nothing, so such a replacement wins only if it saves a larger share.
fn worth(inventory: &Inventory, proposal: &Proposal, nodes_per_round: usize) -> f64 {
    let within_round = (nodes_per_round as f64 / proposal.old.len() as f64).min(1.0);
    rounded(proposal.saving(inventory) * (within_round / proposal.old_cost()).sqrt())
}

/// Those that would save enough, and for which the sums of the requests allow some hope.
fn proposals<'k, 'a>(
    trials: &mut Trials<'_, '_, 'a>,
    first: &'k Candidate<'a>,
    partners: &[&'k Candidate<'a>],
    destinations: &[NodeId],
) -> Vec<Proposal<'k, 'a>> {
    let placement = &*trials.placement;
    let inventory = placement.problem().inventory;
    let pairs = partners.iter().map(|partner| vec![first, *partner]);
    let runs = (2..=partners.len().min(tuning::LONGEST_RUN)).map(|count| [&[first], &partners[..count]].concat());

    let mut proposals = Vec::new();
    let mut steps = 0;
    for old in std::iter::once(vec![first]).chain(pairs).chain(runs) {
        let sizes = || {
            old.iter()
                .flat_map(|it| &it.pods)
                .map(|(_, shape)| Size::of(&inventory.rules.shape(*shape).traits.requests))
        };
        let staying = destinations.iter().filter(|node| old.iter().all(|it| it.node != **node));
        let gaps: Size = staying.map(|node| Size::of(placement.cluster().free(*node))).sum();
        let needed: Size = sizes().sum();
        let mut purchases = purchases(placement, trials, &old, needed, gaps);
        purchases.extend(needed.fits_in(&gaps).then_some(None));
        steps += destinations.len() + placement.problem().supply.groups.len();
        let all = purchases.into_iter().map(|purchase| Proposal { old: old.clone(), purchase });
        proposals.extend(all.filter(|proposal| saves_enough(inventory, proposal)));
    }
    trials.steps += steps;
    proposals
}

fn saves_enough(inventory: &Inventory, proposal: &Proposal) -> bool {
    let options = &inventory.snapshot.options.consolidation;
    let for_the_price = proposal.old_cost() * options.min_saving_percent.unwrap_or(10.0) / 100.0;
    let for_the_evictions = proposal.evictions() as f64 * options.min_saving_per_pod.unwrap_or(0.001);
    let saving = proposal.saving(inventory);
    saving > 0.0 && saving >= for_the_price.max(for_the_evictions)
}

/// For each class, from as few nodes as could do with all gaps filled, to as many as could do with none.
fn purchases(
    placement: &Placement,
    trials: &Trials,
    old: &[&Candidate],
    needed: Size,
    gaps: Size,
) -> Vec<Option<Purchase>> {
    let problem = placement.problem();
    let old_cost: f64 = old.iter().map(|candidate| candidate.cost).sum();
    let mut purchases = Vec::new();
    for class in problem.supply.classes.iter().filter(|class| class.cost < old_cost) {
        let room = Size::of(&class.room);
        let nodes_for =
            |size: Size| Size::from_fn(|it| if size[it] > 0.0 { size[it] / room[it] } else { 0.0 }).largest().ceil();
        let fewest = nodes_for(needed - gaps).max(1.0);
        let most = (nodes_for(needed) + 1.0).min(old_cost / class.cost).floor();
        if fewest > most {
            continue;
        }
        let counts = (fewest as usize..=most as usize).rev().take(tuning::NODE_COUNTS);
        for group in groups_to_try(placement, trials, old, &class.groups) {
            let allowed = counts.clone().filter(|nodes| placement.sizes().can_add(group, *nodes));
            purchases.extend(allowed.map(|nodes| Some(Purchase { group, nodes })));
        }
    }
    purchases
}

/// Among groups of one class that take the same pods, and lie in the same zone if that can matter, only the least crowded.
fn groups_to_try(placement: &Placement, trials: &Trials, old: &[&Candidate], groups: &[GroupId]) -> Vec<GroupId> {
    let problem = placement.problem();
    let inventory = problem.inventory;
    let priority = old.iter().map(|candidate| inventory.groups[candidate.group].spec.priority).max();
    let may_grow = |id: &GroupId| {
        let group = &inventory.groups[*id];
        Some(group.spec.priority) >= priority
            && group.spec.scale_down.no_consolidation.is_empty()
            && group.blocked().is_none()
            && !group.health.is_unreachable
            && !trials.is_growing(*id)
            && placement.sizes().can_add(*id, 1)
    };
    let mut groups: Vec<_> = groups.iter().copied().filter(may_grow).collect();
    groups.sort_by_cached_key(|group| placement.sizes().crowding(*group));

    let pods = || old.iter().flat_map(|candidate| &candidate.pods);
    let zones_matter = pods().any(|(pod, _)| pod.spec.affinity.is_some() || !pod.spec.spread.is_empty());
    let mut demands: Vec<_> = pods().filter_map(|(pod, shape)| trials.successors.demand_of(pod, *shape)).collect();
    demands.dedup_by_key(|demand| problem.demands[*demand].eligibility.as_ptr());
    let mut seen = HashSet::default();
    groups.retain(|group| {
        let offerings = inventory.offerings.of(*group);
        let takes = |demand: &usize| {
            problem.demands[*demand].eligibility[offerings.clone()].iter().all(|it| *it == Eligibility::Eligible)
        };
        let taken: Vec<_> = demands.iter().map(takes).collect();
        let zones = zones_matter.then(|| &problem.supply.zone_of[offerings.clone()]);
        taken.contains(&true) && seen.insert((taken, zones))
    });
    groups
}

/// The cloud picks the zone, so the replacement must hold in each. If it does, it stays in the placement.
fn try_out<'a>(
    trials: &mut Trials<'_, '_, 'a>,
    proposal: &Proposal<'_, 'a>,
    destinations: &[NodeId],
) -> Result<(), Stay> {
    let inventory = trials.placement.problem().inventory;
    let start = trials.placement.checkpoint();
    let sites: Vec<Vec<OfferingId>> = match proposal.purchase {
        Some(Purchase { group, nodes }) => inventory.offerings.of(group).map(|zone| vec![zone; nodes]).collect(),
        None => vec![Vec::new()],
    };
    let mut new = Vec::new();
    for offerings in sites {
        trials.placement.rollback(start);
        new = offerings.into_iter().map(|offering| trials.placement.add_new_node(offering)).collect();
        let drained = trials.drain(&proposal.old, &[&new, destinations].concat()).and_then(|_| {
            let has_idle_node = new.iter().any(|node| trials.placement.is_empty(*node));
            Stay::when(has_idle_node, KeptCode::NoSaving, "a new node would stay empty")
        });
        drained.inspect_err(|_| trials.placement.rollback(start))?;
    }
    trials.keep(&proposal.old);
    trials.add_destinations(&new);
    Ok(())
}
