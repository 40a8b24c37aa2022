//! Why each group refuses the pods that are left, judged against the finished plan.

mod filters;
mod states;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::access::Access;
use super::draft::Draft;
use super::problem::{Demand, DemandId, Problem};
use super::world::{GroupId, OfferId};
use super::zones;
use crate::fit::Miss;
use crate::model::api::{GroupRefusal, Reason, ReasonCode, Rejection};
use crate::words::counted;

const MOST_GROUPS: usize = 25;
/// Demands that are judged on one trial node: enough to pay for it, few enough to stay in the cache.
const BATCH: usize = 32;
/// Kubernetes cuts an event's message at 1,024 bytes.
const SENTENCE_BYTES: usize = 900;

#[derive(Clone, Debug)]
enum Cause {
    Filter(OfferId, Miss),
    Hopeless,
    Invalid,
    NoTemplate,
    Suspended,
    Backoff,
    /// With the number of nodes that the pod needs.
    MaxSize(usize),
    Quota(usize, usize),
    Refuted(OfferId),
    Doubted(OfferId),
    InVain(DemandId),
    OneAtATime(&'static str),
    /// A zone that would do.
    ZoneSkipped(OfferId),
    ZoneOutOfReach(OfferId),
    /// The pod would fit, but its node would unseat others.
    Unsettling,
}

/// Less is nearer.
type Distance = (u32, u64);

/// `pods` holds the names of each demand's refused pods.
pub fn explain(problem: &Problem, draft: &mut Draft, pods: Vec<(DemandId, Vec<String>)>) -> Vec<Rejection> {
    let nearest: Vec<_> = pods.chunks(BATCH).flat_map(|pods| nearest_groups(problem, draft, pods)).collect();
    let mut by_reasons = IndexMap::<Vec<GroupRefusal>, Vec<String>, RandomState>::default();
    for ((demand, names), nearest) in pods.into_iter().zip(nearest) {
        let refusals = nearest.into_iter().map(|(_, group, causes)| {
            let case = Case { problem, draft, demand: &problem.demands[demand], group };
            let mut reasons: Vec<_> = causes.iter().map(|cause| case.reason(cause)).collect();
            reasons.dedup();
            GroupRefusal { node_group: problem.world.groups[group].name().clone(), reasons }
        });
        by_reasons.entry(refusals.collect()).or_default().extend(names);
    }
    let rejections = by_reasons.into_iter().map(|(node_groups, mut pods)| {
        pods.sort_unstable();
        let omitted_groups = problem.pools.len() - node_groups.len();
        Rejection { pods, message: sentence(&node_groups, omitted_groups), omitted_groups, node_groups }
    });
    let mut rejections: Vec<_> = rejections.collect();
    rejections.sort_by(|a, b| a.pods.cmp(&b.pods));
    rejections
}

fn nearest_groups(
    problem: &Problem,
    draft: &mut Draft,
    pods: &[(DemandId, Vec<String>)],
) -> Vec<Vec<(Distance, GroupId, Vec<Cause>)>> {
    let mut nearest: Vec<Vec<(Distance, GroupId, Vec<Cause>)>> = vec![Vec::new(); pods.len()];
    for group in 0..problem.pools.len() {
        let misses = misses(problem, draft, group, pods.iter().map(|(demand, _)| *demand));
        for (((demand, _), misses), nearest) in pods.iter().zip(misses).zip(&mut nearest) {
            let causes = causes(problem, draft, *demand, group, misses);
            let distance = distance(&causes);
            if nearest.get(MOST_GROUPS - 1).is_none_or(|(farthest, ..)| distance < *farthest) {
                nearest.truncate(MOST_GROUPS - 1);
                nearest.insert(nearest.partition_point(|(other, ..)| *other <= distance), (distance, group, causes));
            }
        }
    }
    nearest
}

/// For each demand, the filters' verdict on a new node in each of the group's zones.
fn misses(
    problem: &Problem,
    draft: &mut Draft,
    group: GroupId,
    demands: impl ExactSizeIterator<Item = DemandId> + Clone,
) -> Vec<Vec<Vec<Miss>>> {
    let mut misses = vec![Vec::new(); demands.len()];
    for offer in problem.world.offers_of[group].clone() {
        let node = draft.open(problem, offer);
        for (demand, misses) in demands.clone().zip(&mut misses) {
            misses.push(draft.cluster.misses(node, problem.demands[demand].shape));
        }
        draft.close(problem, node);
    }
    misses
}

/// One group's reasons against one demand. A pod that has its place elsewhere may meet none.
pub fn reasons(problem: &Problem, draft: &mut Draft, demand: DemandId, group: GroupId, is_placed: bool) -> Vec<Reason> {
    let misses = misses(problem, draft, group, std::iter::once(demand)).concat();
    let mut causes = causes(problem, draft, demand, group, misses);
    causes.retain(|cause| !(is_placed && matches!(cause, Cause::Unsettling)));
    let case = Case { problem, draft, demand: &problem.demands[demand], group };
    causes.iter().map(|cause| case.reason(cause)).collect()
}

/// `misses` holds the filters' verdict on a new node in each of the group's zones.
fn causes(problem: &Problem, draft: &Draft, id: DemandId, group: GroupId, mut misses: Vec<Vec<Miss>>) -> Vec<Cause> {
    let (demand, state) = (&problem.demands[id], &problem.world.groups[group]);
    let offers = problem.world.offers_of[group].clone();
    if demand.shape.traits.is_hopeless() {
        return vec![Cause::Hopeless];
    }
    if state.invalid.is_some() {
        return vec![Cause::Invalid];
    }
    for (misses, offer) in misses.iter_mut().zip(offers.clone()) {
        if demand.access[offer] == Access::Doubtful && misses.iter().all(|miss| matches!(miss, Miss::Taint(_))) {
            misses.clear();
        }
    }
    let accepting: Vec<_> = misses
        .iter()
        .zip(offers.clone())
        .map(|(it, offer)| it.is_empty() && demand.access[offer].is_usable())
        .collect();
    let route = zones::route_to(problem, draft, group, &accepting);
    let needed = route.as_ref().map_or(1, Vec::len);

    let mut causes = Vec::new();
    let zones = misses.into_iter().zip(offers);
    let nearest_zone = zones.min_by_key(|(misses, offer)| (misses.len(), !demand.access[*offer].is_usable()));
    match nearest_zone {
        None => causes.push(Cause::NoTemplate),
        Some((misses, offer)) => {
            let would_fit = misses.is_empty();
            causes.extend(misses.into_iter().map(|miss| Cause::Filter(offer, miss)));
            match demand.access[offer] {
                Access::Refuted => causes.push(Cause::Refuted(offer)),
                Access::InVain if would_fit => causes.push(Cause::InVain(id)),
                Access::Skipped if would_fit => causes.push(Cause::ZoneSkipped(offer)),
                Access::Doubtful if would_fit && !draft.can_probe(problem, group) => causes.push(Cause::Doubted(offer)),
                _ if would_fit && (route.is_none() || draft.unsure.contains(&(id, group))) => {
                    causes.push(Cause::ZoneOutOfReach(offer));
                }
                _ => {}
            }
        }
    }
    causes.extend(state.spec.suspended.then_some(Cause::Suspended));
    causes.extend(state.health.in_backoff.then_some(Cause::Backoff));
    if size_after(problem, draft, group).saturating_add(needed as i64) > state.spec.max_size {
        causes.push(Cause::MaxSize(needed));
    }
    if state.can_launch() && draft.groups[group].planned + needed > problem.pools[group].most {
        causes.extend(state.one_at_a_time().map(Cause::OneAtATime));
    }
    causes.extend(draft.exceeded_quotas(problem, group, needed).map(|quota| Cause::Quota(quota, needed)));
    if causes.is_empty() {
        causes.push(Cause::Unsettling);
    }
    causes
}

fn size_after(problem: &Problem, draft: &Draft, group: GroupId) -> i64 {
    let added = draft.groups[group].planned - problem.pools[group].upcoming;
    problem.world.groups[group].target.saturating_add(added as i64)
}

/// A group that is only held back for now is nearer than one whose nodes are wrong for the pod.
fn distance(causes: &[Cause]) -> Distance {
    let each = causes.iter().map(|cause| match cause {
        Cause::Invalid | Cause::NoTemplate => (1000, 0),
        Cause::Filter(_, Miss::Resource { needs, free, .. }) => {
            (10, (1e6 * (1.0 - (*free).max(0) as f64 / *needs as f64)) as u64)
        }
        Cause::Filter(_, Miss::NodeAffinity(unmet)) => (10 * unmet.len().clamp(1, 9) as u32 + 2, 0),
        Cause::Filter(..) => (12, 0),
        _ => (1, 0),
    });
    each.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1))
}

fn sentence(groups: &[GroupRefusal], omitted: usize) -> String {
    let Some(nearest) = groups.first() else { return "There is no node group to add a node to.".into() };
    let first = &nearest.reasons[0];
    if matches!(first.code, ReasonCode::Unsupported | ReasonCode::VolumeUnavailable) && nearest.reasons.len() == 1 {
        return format!("No new node would help: {:.SENTENCE_BYTES$}.", first.message.as_str());
    }
    let mut sentence = String::from("No node group can take the pod: ");
    let mut told = 0;
    for group in groups.iter().take(4) {
        let reasons: Vec<_> = group.reasons.iter().map(|reason| reason.message.as_str()).collect();
        let clause = reasons.join(", and ");
        if told > 0 && sentence.len() + clause.len() > SENTENCE_BYTES {
            break;
        }
        sentence += if told > 0 { " | " } else { "" };
        sentence += &clause[..clause.floor_char_boundary(SENTENCE_BYTES)];
        told += 1;
    }
    match groups.len() + omitted - told {
        0 => sentence + ".",
        more => format!("{sentence} | and {}.", counted(more, "more group")),
    }
}

/// One group's refusal of one demand, to be put into words.
struct Case<'c, 'a> {
    problem: &'c Problem<'a>,
    draft: &'c Draft<'c>,
    demand: &'c Demand<'a>,
    group: GroupId,
}

fn reason(code: ReasonCode, message: String, hint: impl AsRef<str>) -> Reason {
    Reason { code, message: message.into(), hint: hint.as_ref().into() }
}
