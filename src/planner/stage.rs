//! Splits a large scale-up in two, where the scheduler would force that anyway.
//!
//! The scheduler spreads early pods over all new nodes, so a large pod late in its queue finds no room, even on a
//! fleet with a node meant for it. That pod waits for a second scale-up regardless, and the room meant for it is paid
//! for twice. Leaving it out of the first costs it nothing, and the second is then planned on what is really left.

use super::candidate::Candidate;
use super::draft::{Draft, Kind};
use super::hedge::{Judge, Judged, SLACK, palettes, spent_in_vain, worth};
use super::pack::Strategy;
use super::problem::Problem;
use crate::model::MINUTE;

/// Smaller scale-ups lose too little to be worth holding any pod back.
const FEW_PODS: usize = 100;
/// The most that is held back, as a share of what the pods are worth.
const MOST_DEFERRED: f64 = 0.3;
const MOST_ROUNDS: usize = 5;
/// While the first stage is on its way, more is added only for this share of gain, not for noise in the estimate.
const HYSTERESIS: f64 = 0.03;
/// The first stage has come once no more than this share of it is outstanding, and the scheduler has filled it.
const STRAGGLERS: f64 = 0.1;

/// `start` has the prepaid nodes and no pods. `whole` is the plan for all pods.
pub fn stage<'a>(problem: &Problem<'a>, start: &Draft<'a>, whole: Draft<'a>, strategy: Strategy) -> Draft<'a> {
    let world = problem.world;

    // After a failure the pods have waited long enough.
    let has_failed = world.groups.iter().any(|group| group.health.in_backoff);
    if has_failed || world.waiting.len() <= FEW_PODS {
        return whole;
    }
    let spent = spent_in_vain(problem, &whole);
    let prepaid: f64 =
        problem.pools.iter().zip(&start.groups).map(|(pool, group)| pool.cost * group.planned as f64).sum();
    let whole = Candidate::settled(problem, marked_from(problem, start, whole), strategy);
    if spent > STRAGGLERS * (prepaid + worth(problem, &start.left)) {
        let is_arriving = prepaid > STRAGGLERS * spent || !problem.placed_now.is_empty();
        return wait_for_arrivals(problem, start, &whole).filter(|_| is_arriving).unwrap_or(whole.draft);
    }

    let mut judge = Judge::new(problem, &whole, SLACK / 2.0 * worth(problem, &start.left));
    let mut best = judge.judge(whole.clone());
    let (total, mut roots) = (worth(problem, &start.left), vec![(best.stranded.clone(), whole.strategy.clone())]);
    for palette in palettes(problem, start).into_iter().filter(|_| prepaid == 0.0) {
        roots.push((vec![0; start.left.len()], Strategy { palette, ..whole.strategy.clone() }));
    }
    for (mut deferred, strategy) in roots {
        for _ in 0..MOST_ROUNDS {
            if worth(problem, &deferred) > MOST_DEFERRED * total || judge.is_exhausted() {
                break;
            }
            let mut draft = start.clone();
            draft.defer(&deferred);
            let candidate = Candidate::packed(problem, draft, strategy.clone());
            if !judge.serves_as_well(&candidate) {
                break;
            }
            let judged = judge.judge(candidate);
            let is_stable = judged.stranded == deferred;
            deferred.clone_from(&judged.stranded);
            best = cheaper(best, judged, 0.0);
            if is_stable {
                break;
            }
        }
    }
    if let Some(nothing) =
        adding_nothing(problem, start, &whole).filter(|it| worth(problem, &it.draft.deferred) <= MOST_DEFERRED * total)
    {
        best = cheaper(best, judge.judge(nothing), HYSTERESIS);
    }
    best.candidate.draft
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

fn cheaper<'a>(best: Judged<'a>, other: Judged<'a>, benefit_of_doubt: f64) -> Judged<'a> {
    if other.expected_cost * (1.0 - benefit_of_doubt) < best.expected_cost { other } else { best }
}

/// The plan without its new nodes, provided that their pods all compete for the prepaid ones.
fn adding_nothing<'a>(problem: &Problem<'a>, start: &Draft<'a>, whole: &Candidate<'a>) -> Option<Candidate<'a>> {
    let competes = |id: usize| {
        let demand = &problem.demands[id];
        let mut offers = problem.world.offers.iter().enumerate().filter(|(offer, _)| start.planned_in_zone[*offer] > 0);
        offers.any(|(offer, it)| {
            demand.access[offer].is_usable() && demand.shape.traits.requests.fits_in(&it.blueprint.room)
        })
    };
    let candidate = without_nodes_for(problem, whole, competes);
    (candidate.draft.planned_total == start.planned_total).then_some(candidate)
}

/// Until the scheduler has filled the first stage, it is not known which pods are left. Newer pods do not wait.
fn wait_for_arrivals<'a>(problem: &Problem<'a>, start: &Draft<'a>, whole: &Candidate<'a>) -> Option<Draft<'a>> {
    let world = problem.world;
    let joined = || world.groups.iter().flat_map(|group| group.witnesses()).map(|node| node.created());
    let is_recent = joined().max().is_some_and(|newest| world.now < newest.plus(MINUTE));
    let asked = world.groups.iter().filter_map(|group| group.spec.scaled_up_at.or(group.spec.resized_at)).max();
    let has_waited = |id: usize| {
        problem.demands[id].pods.last().is_some_and(|pod| Some(world.waiting[*pod].pod.metadata.created()) <= asked)
    };
    (is_recent && start.planned_total < whole.draft.planned_total)
        .then(|| without_nodes_for(problem, whole, has_waited).draft)
}

fn without_nodes_for<'a>(
    problem: &Problem<'a>,
    whole: &Candidate<'a>,
    can_wait: impl Fn(usize) -> bool,
) -> Candidate<'a> {
    let (mut draft, mut deferred) = (whole.draft.clone(), vec![0; problem.demands.len()]);
    for node in draft.nodes_where(|slot| matches!(slot.kind, Kind::New(_)) && slot.pods.iter().all(|id| can_wait(*id)))
    {
        draft.close(problem, node).into_iter().for_each(|id| deferred[id] += 1);
    }
    draft.defer(&deferred);
    Candidate::settled(problem, draft, whole.strategy.clone())
}
