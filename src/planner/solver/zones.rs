//! Groups in several zones. A resize cannot pick the zone, so a plan must hold wherever the cloud may put a node.
//!
//! Where the cloud fills the emptiest zone, ties are taken to go against the pod, and more nodes can make sure of a zone.

use std::cmp::Reverse;

use crate::fit::{Forecasts, NodeId};
use crate::model::api::ZoneChoice;
use crate::planner::inventory::{GroupId, OfferingId};
use crate::planner::placement::{Placement, filters};
use crate::planner::problem::DemandId;

/// The nodes to add so that the last is sure to take the pod, if twice the number of zones is enough.
pub(super) fn route(
    placement: &mut Placement,
    group: GroupId,
    demand: DemandId,
    forecasts: &Forecasts,
) -> Option<Vec<OfferingId>> {
    let offerings = placement.problem().inventory.offerings.of(group);
    if offerings.len() == 1 {
        return Some(offerings.collect());
    }
    let start = placement.checkpoint();
    let accepting = offerings.map(|offering| {
        let node = placement.add_new_node(offering);
        let accepts = filters::admits(placement, node, demand, forecasts);
        placement.rollback(start);
        accepts
    });
    let accepting: Vec<_> = accepting.collect();
    route_to(placement, group, &accepting)
}

/// `accepting` tells for each of the group's zones whether a node there would do.
pub fn route_to(placement: &Placement, group: GroupId, accepting: &[bool]) -> Option<Vec<OfferingId>> {
    let inventory = placement.problem().inventory;
    let zones = inventory.offerings.of(group).zip(accepting).filter(|(it, _)| !inventory.offerings[*it].is_dry);
    if inventory.groups[group].spec.zone_choice == ZoneChoice::Any && zones.clone().any(|(_, accepts)| !accepts) {
        return None;
    }
    // Among zones of one size, those that refuse sort first.
    let mut zones: Vec<_> =
        zones.map(|(offering, accepts)| (placement.sizes().zone_size(offering), *accepts, offering)).collect();
    let mut route = Vec::new();
    for _ in 0..2 * zones.len() {
        let (size, accepts, offering) = zones.iter_mut().min()?;
        route.push(*offering);
        if *accepts {
            return Some(route);
        }
        *size += 1;
    }
    None
}

/// Makes the group's planned nodes land as the cloud would put them, and its pods fit wherever they may land. It moves
/// nodes, adds empty ones, or failing that takes pods off. Returns whether it took any off.
pub fn secure(placement: &mut Placement, group: GroupId) -> bool {
    let inventory = placement.problem().inventory;
    let choice = inventory.groups[group].spec.zone_choice;
    let mut has_taken = false;
    while inventory.offerings.of(group).len() > 1 {
        let risk = match choice {
            ZoneChoice::Emptiest => next_risk_of_emptiest(placement, group),
            ZoneChoice::Any => next_risk_of_any(placement, group),
        };
        let Some(Risk { node, zone }) = risk else { break };
        let is_in_dry_zone = placement.role(node).offering().is_some_and(|it| inventory.offerings[it].is_dry);
        if choice == ZoneChoice::Emptiest && !is_in_dry_zone && placement.sizes().can_add(group, 1) {
            placement.add_new_node(zone);
        } else {
            for demand in stranded_in(placement, node, zone) {
                placement.take(node, demand);
                placement.mark_unsure_of_zone(demand, group);
            }
            has_taken = true;
        }
    }
    has_taken
}

/// The node might land in this other zone, and some of its pods could not follow it there.
struct Risk {
    node: NodeId,
    zone: OfferingId,
}

/// Also moves the nodes that can go without harm from a zone that has too many to the emptiest.
fn next_risk_of_emptiest(placement: &mut Placement, group: GroupId) -> Option<Risk> {
    let offerings = &placement.problem().inventory.offerings;
    let nodes = planned_nodes(placement, group);
    'moved: loop {
        let size = |offering: &OfferingId| placement.sizes().zone_size(*offering);
        let least = offerings.launchable(group).map(|offering| size(&offering)).min()?;
        let is_emptiest = |offering: &OfferingId| size(offering) == least && !offerings[*offering].is_dry;
        let (emptiest, mut fuller): (Vec<_>, Vec<_>) = offerings.of(group).partition(is_emptiest);
        fuller.sort_by_key(|offering| Reverse(size(offering)));
        for offering in fuller {
            if placement.sizes().planned_in_zone()[offering] <= known_in_zone(placement, offering) {
                continue;
            }
            // One node ahead is how a tie could have fallen. It is safe if any one of the zone's nodes can land elsewhere.
            let is_tie = placement.sizes().zone_size(offering) == least + 1 && !offerings[offering].is_dry;
            let others = if is_tie { &emptiest[..] } else { &emptiest[..1] };
            let mut risk = None;
            for node in in_zone(placement, &nodes, offering) {
                match others.iter().find(|zone| !stranded_in(placement, node, **zone).is_empty()) {
                    Some(&zone) => risk = risk.or(Some(Risk { node, zone })),
                    None if is_tie => {
                        risk = None;
                        break;
                    }
                    None => {
                        let pods = placement.pods_on(node).to_vec();
                        placement.move_to_zone(node, others[0]);
                        pods.into_iter().for_each(|demand| placement.put(node, demand));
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

/// Pods that need their zone are safe on only as many nodes as are known to be there.
fn next_risk_of_any(placement: &mut Placement, group: GroupId) -> Option<Risk> {
    let offerings = &placement.problem().inventory.offerings;
    let nodes = planned_nodes(placement, group);
    offerings.of(group).find_map(|offering| {
        let known = known_in_zone(placement, offering);
        let fullest_first = in_zone(placement, &nodes, offering).into_iter().rev();
        let mut risks = fullest_first.filter_map(|node| {
            let mut others = offerings.launchable(group).filter(|zone| *zone != offering);
            let zone = others.find(|zone| !stranded_in(placement, node, *zone).is_empty())?;
            Some(Risk { node, zone })
        });
        risks.nth(known)
    })
}

/// The upcoming nodes whose zone the cloud has told.
fn known_in_zone(placement: &Placement, offering: OfferingId) -> usize {
    let problem = placement.problem();
    let offering = &problem.inventory.offerings[offering];
    problem.supply.groups[offering.group].upcoming_in_zone[offering.zone]
        .min(placement.sizes().upcoming(offering.group))
}

/// Those with the fewest pods first.
fn planned_nodes(placement: &Placement, group: GroupId) -> Vec<NodeId> {
    let offerings = placement.problem().inventory.offerings.of(group);
    let mut nodes =
        placement.nodes_where(|node| placement.role(node).offering().is_some_and(|it| offerings.contains(&it)));
    nodes.sort_by_key(|node| placement.pods_on(*node).len());
    nodes
}

fn in_zone(placement: &Placement, nodes: &[NodeId], offering: OfferingId) -> Vec<NodeId> {
    nodes.iter().copied().filter(|node| placement.role(*node).offering() == Some(offering)).collect()
}

/// The node's pods that would not fit if it landed in `zone`.
fn stranded_in(placement: &mut Placement, node: NodeId, zone: OfferingId) -> Vec<DemandId> {
    let start = placement.checkpoint();
    let mut stranded = placement.pods_on(node).to_vec();
    placement.move_to_zone(node, zone);
    // A pod may come before the one that it must join.
    loop {
        let before = stranded.len();
        stranded.retain(|&demand| {
            let fits = filters::admits_in_its_zone(placement, node, demand);
            if fits {
                placement.put(node, demand);
            }
            !fits
        });
        if stranded.len() == before {
            break;
        }
    }
    placement.rollback(start);
    stranded
}
