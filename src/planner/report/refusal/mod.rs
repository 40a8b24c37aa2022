//! Why each group refuses the pods that are left, judged against the finished placement.

mod case;
mod cause;
mod devices;
mod distance;
mod filters;
mod near_miss;
mod states;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::cancel;
use crate::model::api::{GroupRefusal, Reason, ReasonCode, Rejection};
use crate::planner::inventory::GroupId;
use crate::planner::placement::Placement;
use crate::planner::problem::DemandId;
use crate::words::counted;
use case::Case;
use cause::{Cause, causes};
use distance::Distance;

/// A rejection lists this many of the nearest groups.
pub const LISTED_GROUPS: usize = 25;
/// Demands that are judged on one trial node: enough to pay for it, few enough to stay in the cache.
const BATCH: usize = 32;
/// Kubernetes cuts an event's message at 1,024 bytes.
const SENTENCE_BYTES: usize = 900;

/// `pods` holds the names of each demand's refused pods.
pub fn rejections(placement: &mut Placement, pods: Vec<(DemandId, Vec<String>)>) -> Vec<Rejection> {
    let groups = &placement.problem().inventory.groups;
    let demands: Vec<_> = pods.iter().map(|(demand, _)| *demand).collect();
    let nearest: Vec<_> = demands.chunks(BATCH).flat_map(|demands| nearest_groups(placement, demands)).collect();
    let mut by_reasons = IndexMap::<Vec<GroupRefusal>, Vec<String>, RandomState>::default();
    for ((demand, names), nearest) in pods.into_iter().zip(nearest) {
        let refusals = nearest.into_iter().map(|Refusal { group, causes, .. }| {
            let mut reasons = words(placement, demand, group, &causes);
            reasons.dedup();
            GroupRefusal { node_group: groups[group].name().clone(), reasons }
        });
        by_reasons.entry(refusals.collect()).or_default().extend(names);
    }
    let rejections = by_reasons.into_iter().map(|(node_groups, mut pods)| {
        pods.sort_unstable();
        let omitted_groups = groups.len() - node_groups.len();
        Rejection { pods, message: sentence(&node_groups, omitted_groups), omitted_groups, node_groups }
    });
    rejections.collect()
}

/// One group's reasons against one demand. A pod that has its place elsewhere may meet none.
pub fn reasons(placement: &mut Placement, demand: DemandId, group: GroupId, is_placed: bool) -> Vec<Reason> {
    let mut causes = causes(placement, group, &[demand]).concat();
    causes.retain(|cause| !(is_placed && matches!(cause, Cause::Unsettling)));
    words(placement, demand, group, &causes)
}

fn words(placement: &Placement, demand: DemandId, group: GroupId, causes: &[Cause]) -> Vec<Reason> {
    cancel::check();
    let case = Case::new(placement, demand, group);
    causes.iter().map(|cause| states::reason_for(&case, cause)).collect()
}

#[derive(Clone)]
struct Refusal {
    distance: Distance,
    group: GroupId,
    causes: Vec<Cause>,
}

/// For each demand, nearest first.
fn nearest_groups(placement: &mut Placement, demands: &[DemandId]) -> Vec<Vec<Refusal>> {
    let mut nearest: Vec<Vec<Refusal>> = vec![Vec::new(); demands.len()];
    let problem = placement.problem();
    for group in 0..problem.inventory.groups.len() {
        for ((causes, nearest), demand) in causes(placement, group, demands).into_iter().zip(&mut nearest).zip(demands)
        {
            let distance = Distance::of(problem.inventory, &problem.demands[*demand].shape.traits, &causes);
            if nearest.get(LISTED_GROUPS - 1).is_none_or(|farthest| distance < farthest.distance) {
                nearest.truncate(LISTED_GROUPS - 1);
                let position = nearest.partition_point(|other| other.distance <= distance);
                nearest.insert(position, Refusal { distance, group, causes });
            }
        }
    }
    nearest
}

fn sentence(groups: &[GroupRefusal], omitted: usize) -> String {
    let Some(nearest) = groups.first() else { return "There is no node group to add a node to.".into() };
    let first = &nearest.reasons[0];
    let is_hopeless = [ReasonCode::Unsupported, ReasonCode::VolumeUnavailable, ReasonCode::DeviceUnavailable];
    if is_hopeless.contains(&first.code) && nearest.reasons.len() == 1 {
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
