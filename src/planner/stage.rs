//! Paces a large scale-up: a first wave, smaller ones just behind it, and then nodes for what is really left.
//!
//! The scheduler spreads early pods over all new nodes, so a large pod late in its queue finds no room, even on a
//! fleet with a node meant for it. Nodes that join a few seconds later are still empty when the small pods are gone.

use super::draft::{Draft, Kind};
use super::hedge::spent_in_vain;
use super::problem::{DemandId, Problem};
use super::settle::audit;
use super::waves::Waves;
use crate::model::MINUTE;

/// Smaller scale-ups lose too little to be worth holding any pod back.
const FEW_PODS: usize = 100;
/// In this time the scheduler has filled a wave.
const SECONDS_BETWEEN_WAVES: i64 = 10;
/// A share of the scale-up that is too small to count as a wave.
const STRAGGLERS: f64 = 0.1;
const SECONDS_FOR_STRAGGLERS: i64 = 5;

/// `start` has the prepaid nodes and no pods. Returns nothing if the `whole` plan should be applied at once.
pub fn stage<'a>(problem: &Problem<'a>, start: &Draft<'a>, whole: &Draft<'a>) -> Option<Draft<'a>> {
    let world = problem.world;
    // After a failure the pods have waited long enough.
    if world.groups.iter().any(|group| group.health.in_backoff) || world.waiting.len() <= FEW_PODS {
        return None;
    }
    let whole = marked_from(problem, start, whole.clone());
    let (coming, total) = (problem.cost(&start.planned_nodes()), problem.cost(&whole.planned_nodes()));
    let spent = spent_in_vain(problem, &whole);
    if spent > STRAGGLERS * total {
        // Until the scheduler has filled the waves, it is not known which pods are left.
        let is_filling = if coming > STRAGGLERS * spent || !problem.placed_now.is_empty() {
            has_node_joined_within(problem, MINUTE)
        } else {
            coming > 0.0 && has_node_joined_within(problem, SECONDS_FOR_STRAGGLERS)
        };
        return is_filling.then(|| without_nodes_for(problem, whole, |id| was_planned_for(problem, id)));
    }
    // Where limits leave many pods out, every node will be full in any case.
    if problem.worth(&whole.left) > STRAGGLERS * total {
        return None;
    }
    let waves = Waves::if_needed(problem, start, &whole)?;
    if coming > (1.0 - STRAGGLERS) * total || (coming > STRAGGLERS * total && was_just_resized(problem, start)) {
        return Some(without_nodes_for(problem, whole, |id| competes(problem, start, id)));
    }
    if coming < total / 2.0 { waves.first() } else { waves.later() }
}

/// The search may end on a draft that counts the nodes which it adds as prepaid. Here the difference matters.
fn marked_from<'a>(problem: &Problem, start: &Draft, mut draft: Draft<'a>) -> Draft<'a> {
    let mut prepaid: Vec<_> = start.groups.iter().map(|group| group.prepaid).collect();
    draft.groups.iter_mut().zip(&prepaid).for_each(|(group, prepaid)| group.prepaid = *prepaid);
    for slot in &mut draft.slots {
        if let Some(offer) = slot.kind.offer() {
            let left = &mut prepaid[problem.world.offers[offer].group];
            slot.kind = if *left > 0 { Kind::Prepaid(offer) } else { Kind::New(offer) };
            *left = left.saturating_sub(1);
        }
    }
    draft
}

/// Whether the scheduler could put the demand's pods on a node that is on its way.
fn competes(problem: &Problem, start: &Draft, id: DemandId) -> bool {
    let demand = &problem.demands[id];
    let mut offers = problem.world.offers.iter().enumerate().filter(|(offer, _)| start.planned_in_zone[*offer] > 0);
    offers
        .any(|(offer, it)| demand.access[offer].is_usable() && demand.shape.traits.requests.fits_in(&it.blueprint.room))
}

/// Only the group with the most on its way counts, so that resizes of others cannot put the next wave off.
fn was_just_resized(problem: &Problem, start: &Draft) -> bool {
    let world = problem.world;
    let coming = |group: &usize| (problem.pools[*group].cost * start.groups[*group].planned as f64).to_bits();
    let resized = (0..world.groups.len()).max_by_key(coming).and_then(|group| world.groups[group].spec.resized_at);
    resized.is_some_and(|at| (at..at.plus(SECONDS_BETWEEN_WAVES)).contains(&world.now))
}

fn has_node_joined_within(problem: &Problem, seconds: i64) -> bool {
    let mut nodes = problem.world.groups.iter().flat_map(|group| group.witnesses());
    nodes.any(|node| problem.world.now < node.created().plus(seconds))
}

/// Whether all of the demand's pods are older than the last scale-up.
fn was_planned_for(problem: &Problem, id: DemandId) -> bool {
    let world = problem.world;
    let asked = world.groups.iter().filter_map(|group| group.spec.scaled_up_at.or(group.spec.resized_at)).max();
    problem.demands[id].pods.last().is_some_and(|pod| Some(world.waiting[*pod].pod.metadata.created()) <= asked)
}

fn without_nodes_for<'a>(problem: &Problem, mut draft: Draft<'a>, can_wait: impl Fn(DemandId) -> bool) -> Draft<'a> {
    let (can_wait, refused): (Vec<_>, _) = ((0..problem.demands.len()).map(can_wait).collect(), draft.left.clone());
    for node in draft.nodes_where(|slot| matches!(slot.kind, Kind::New(_)) && slot.pods.iter().all(|id| can_wait[*id]))
    {
        draft.close(problem, node);
    }
    // Spread and affinity can unseat more pods, now that those are gone.
    audit(problem, &mut draft);
    for ((deferred, left), refused) in draft.deferred.iter_mut().zip(&mut draft.left).zip(refused) {
        (*deferred, *left) = (*left - refused, refused);
    }
    draft
}
