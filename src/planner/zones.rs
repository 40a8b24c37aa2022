//! Groups in several zones. A resize cannot pick the zone: the cloud fills the emptiest, and ties go against us.

use super::draft::{Draft, Kind};
use super::problem::{DemandId, Problem};
use super::world::{GroupId, OfferId};
use crate::fit::{NodeId, Outlook};

/// The nodes to add so that the last is sure to take the pod, if twice the number of zones is enough.
pub fn route(
    problem: &Problem,
    draft: &mut Draft,
    group: GroupId,
    demand: DemandId,
    outlook: &Outlook,
) -> Option<Vec<OfferId>> {
    let offers = problem.world.offers_of[group].clone();
    if offers.len() == 1 {
        return Some(offers.collect());
    }
    let accepts = |draft: &mut Draft, offer| {
        let node = draft.open(problem, offer);
        let accepts = draft.admits(problem, node, demand, outlook);
        draft.close(problem, node);
        accepts
    };
    let accepting: Vec<_> = offers.clone().map(|offer| accepts(draft, offer)).collect();
    route_to(problem, draft, group, &accepting)
}

/// `accepting` tells for each of the group's zones whether a node there would do.
pub fn route_to(problem: &Problem, draft: &Draft, group: GroupId, accepting: &[bool]) -> Option<Vec<OfferId>> {
    let offers = problem.world.offers_of[group].clone();
    let mut zones: Vec<_> =
        offers.zip(accepting).map(|(offer, accepts)| (draft.zone_size(problem, offer), *accepts, offer)).collect();
    let mut route = Vec::new();
    for _ in 0..2 * zones.len() {
        let (size, accepts, offer) = zones.iter_mut().min()?;
        route.push(*offer);
        if *accepts {
            return Some(route);
        }
        *size += 1;
    }
    None
}

/// Makes the group's planned nodes land as the cloud would put them, and its pods fit however ties fall. It moves
/// nodes, adds empty ones, or failing that takes pods off. Returns whether it took any off.
pub fn secure(problem: &Problem, draft: &mut Draft, group: GroupId) -> bool {
    let offers = problem.world.offers_of[group].clone();
    let mut evicted = false;
    while offers.len() > 1 {
        let Some((node, zone)) = next_risk(problem, draft, group) else { break };
        if draft.can_add(problem, group, 1) {
            draft.open(problem, zone);
        } else {
            for demand in stranded_in(problem, draft, node, zone) {
                draft.take(problem, node, demand);
                draft.unsure.insert((demand, group));
            }
            evicted = true;
        }
    }
    evicted
}

/// A node whose pods could not follow it to a zone where it might land instead. Moves those that can.
fn next_risk(problem: &Problem, draft: &mut Draft, group: GroupId) -> Option<(NodeId, OfferId)> {
    let (offers, pool) = (problem.world.offers_of[group].clone(), &problem.pools[group]);
    'moved: loop {
        let least = offers.clone().map(|offer| draft.zone_size(problem, offer)).min()?;
        let emptiest: Vec<_> = offers.clone().filter(|offer| draft.zone_size(problem, *offer) == least).collect();
        let mut fuller: Vec<_> = offers.clone().filter(|offer| draft.zone_size(problem, *offer) > least).collect();
        fuller.sort_by_key(|offer| std::cmp::Reverse(draft.zone_size(problem, *offer)));
        for offer in fuller {
            let known = pool.upcoming_in_zone[offer - offers.start].min(draft.groups[group].prepaid);
            if draft.planned_in_zone[offer] <= known {
                continue;
            }
            let is_tie = draft.zone_size(problem, offer) == least + 1;
            let targets = if is_tie { &emptiest[..] } else { &emptiest[..1] };
            let mut nodes = draft.nodes_where(|slot| slot.kind.offer() == Some(offer));
            nodes.sort_by_key(|node| draft.slots[*node].pods.len());
            let mut risk = None;
            for node in nodes {
                match targets.iter().find(|zone| !stranded_in(problem, draft, node, **zone).is_empty()) {
                    Some(zone) => risk = risk.or(Some((node, *zone))),
                    None if is_tie => {
                        risk = None;
                        break;
                    }
                    None => {
                        let pods = relocate(problem, draft, node, targets[0]);
                        pods.into_iter().for_each(|demand| draft.put(problem, node, demand));
                        continue 'moved;
                    }
                }
            }
            if risk.is_some() {
                return risk;
            }
        }
        return None;
    }
}

/// Empties the node and puts it in another zone, under the same ID. Returns its pods.
fn relocate(problem: &Problem, draft: &mut Draft, node: NodeId, zone: OfferId) -> Vec<DemandId> {
    let was_prepaid = matches!(draft.slots[node].kind, Kind::Prepaid(_));
    let pods = draft.close(problem, node);
    draft.open(problem, zone);
    if was_prepaid {
        draft.slots[node].kind = Kind::Prepaid(zone);
    }
    pods
}

/// The node's pods that would not fit if it landed in `zone`.
fn stranded_in(problem: &Problem, draft: &mut Draft, node: NodeId, zone: OfferId) -> Vec<DemandId> {
    let Some(home) = draft.slots[node].kind.offer() else { return Vec::new() };
    let pods = relocate(problem, draft, node, zone);
    // Pods that were found unsure on another node keep the places that they have.
    let unsure = std::mem::take(&mut draft.unsure);
    let mut stranded = pods.clone();
    stranded.retain(|demand| !draft.put_all(problem, node, &[*demand], &Outlook::default()));
    draft.unsure = unsure;
    relocate(problem, draft, node, home);
    pods.into_iter().for_each(|demand| draft.put(problem, node, demand));
    stranded
}
