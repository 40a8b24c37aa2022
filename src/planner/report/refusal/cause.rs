//! What keeps a demand out of a group, as facts. The words are chosen later, for the few that are shown.

use crate::fit::Miss;
use crate::planner::inventory::{GroupId, OfferingId};
use crate::planner::placement::Placement;
use crate::planner::problem::{DemandId, Eligibility};
use crate::planner::solver::zones;

#[derive(Clone, Debug)]
pub enum Cause {
    Filter(OfferingId, Miss),
    /// No node at all would help.
    Hopeless,
    Invalid,
    NoTemplate,
    Suspended,
    Backoff,
    MaxSize {
        nodes_needed: usize,
    },
    ClusterLimit {
        limit: usize,
        nodes_needed: usize,
    },
    Refuted(OfferingId),
    Doubted(OfferingId),
    InVain,
    OneAtATime(&'static str),
    /// With a zone that would do.
    ZoneSkipped(OfferingId),
    ZoneOutOfReach(OfferingId),
    /// The pod would fit, but its node would unseat others.
    Unsettling,
}

/// For each demand, what keeps it out of the group. No list is empty.
pub fn causes(placement: &mut Placement, group: GroupId, demands: &[DemandId]) -> Vec<Vec<Cause>> {
    let problem = placement.problem();
    let start = placement.checkpoint();
    let mut misses_by_zone = vec![Vec::new(); demands.len()];
    for offering in problem.inventory.offerings.of(group) {
        let node = placement.add_new_node(offering);
        for (demand, by_zone) in demands.iter().zip(&mut misses_by_zone) {
            by_zone.push(placement.cluster().misses(node, problem.demands[*demand].shape));
        }
        placement.rollback(start);
    }
    demands.iter().zip(misses_by_zone).map(|(demand, misses)| of_demand(placement, *demand, group, misses)).collect()
}

/// `misses` holds the filters' answer for a new node in each of the group's zones.
fn of_demand(placement: &Placement, id: DemandId, group: GroupId, mut misses: Vec<Vec<Miss>>) -> Vec<Cause> {
    let problem = placement.problem();
    let demand = &problem.demands[id];
    let offerings = problem.inventory.offerings.of(group);
    if demand.shape.traits.is_hopeless() {
        return vec![Cause::Hopeless];
    }
    if problem.inventory.groups[group].invalid.is_some() {
        return vec![Cause::Invalid];
    }
    for (misses, offering) in misses.iter_mut().zip(offerings.clone()) {
        if demand.eligibility[offering] == Eligibility::Doubtful && misses.iter().all(|it| matches!(it, Miss::Taint(_)))
        {
            misses.clear();
        }
    }
    let accepting = misses
        .iter()
        .zip(offerings.clone())
        .map(|(misses, it)| misses.is_empty() && demand.eligibility[it].is_usable());
    let route = zones::route_to(placement, group, &accepting.collect::<Vec<_>>());

    let mut causes = Vec::new();
    let zones = misses.into_iter().zip(offerings);
    match zones.min_by_key(|(misses, offering)| (misses.len(), !demand.eligibility[*offering].is_usable())) {
        None => causes.push(Cause::NoTemplate),
        Some((misses, offering)) => {
            let would_fit = misses.is_empty();
            causes.extend(misses.into_iter().map(|miss| Cause::Filter(offering, miss)));
            causes.extend(match demand.eligibility[offering] {
                Eligibility::Contradicted => Some(Cause::Refuted(offering)),
                _ if !would_fit => None,
                Eligibility::InVain => Some(Cause::InVain),
                Eligibility::ZoneSkipped => Some(Cause::ZoneSkipped(offering)),
                Eligibility::Doubtful if !placement.can_add_probe_node(group) => Some(Cause::Doubted(offering)),
                _ if route.is_none() || placement.is_unsure_of_zone(id, group) => Some(Cause::ZoneOutOfReach(offering)),
                _ => None,
            });
        }
    }
    add_limits_to_growth(placement, group, route.map_or(1, |nodes| nodes.len()), &mut causes);
    if causes.is_empty() {
        causes.push(Cause::Unsettling);
    }
    causes
}

fn add_limits_to_growth(placement: &Placement, id: GroupId, nodes_needed: usize, causes: &mut Vec<Cause>) {
    let group = &placement.problem().inventory.groups[id];
    let sizes = placement.sizes();
    causes.extend((group.spec.suspended || group.pause.is_some()).then_some(Cause::Suspended));
    causes.extend(group.health.in_backoff.then_some(Cause::Backoff));
    if group.target.saturating_add((sizes.growth(id) + nodes_needed) as i64) > group.spec.max_size {
        causes.push(Cause::MaxSize { nodes_needed });
    }
    if group.can_launch() && sizes.planned()[id] + nodes_needed > placement.problem().supply.groups[id].most_planned {
        causes.extend(group.one_at_a_time().map(Cause::OneAtATime));
    }
    causes.extend(sizes.limits_exceeded_by(id, nodes_needed).map(|limit| Cause::ClusterLimit { limit, nodes_needed }));
}
