//! Which nodes to judge, and in which order: those that waste the largest share of their price come first.

use foldhash::{HashMap, HashSet};

use crate::cancel;
use crate::fit::NodeId;
use crate::model::api::KeptCode;
use crate::planner::inventory::{Availability, GroupId};
use crate::planner::placement::Placement;
use crate::planner::problem::{Resource, Size};
use crate::planner::scale_down::candidates::{Candidate, Screening};
use crate::planner::scale_down::stay::Stay;
use crate::planner::tuning;

use super::findings::Searched;

/// The candidates, and in `searched` the nodes that cannot be any. Scale-down has the first word on `underused` ones, so
/// they do not count towards `most`.
pub fn rank<'a>(
    placement: &Placement<'_, 'a>,
    screening: &Screening<'_, 'a>,
    underused: &HashSet<NodeId>,
    most: usize,
    searched: &mut Searched,
) -> Vec<Candidate<'a>> {
    let inventory = placement.problem().inventory;
    let state = &inventory.state.consolidation;
    let backoffs: HashMap<_, _> = state.backoffs.iter().map(|backoff| (&backoff.node, backoff)).collect();
    let members = by_waste(placement);
    let mut candidates = Vec::new();
    // Those that are well used, and those that are not.
    let mut judged = [0, 0];
    for (node, id, member) in members {
        let judged = &mut judged[usize::from(underused.contains(&node))];
        if *judged >= most * tuning::SCREENED_PER_CANDIDATE {
            searched.not_judged += 1;
            continue;
        }
        let group = &inventory.groups[id];
        let name = inventory.nodes[node].node.name();
        let is_kept_out = &group.spec.scale_down.no_consolidation;
        let screened = Stay::when(!is_kept_out.is_empty(), KeptCode::GroupBlocked, is_kept_out).and_then(|()| {
            match backoffs.get(name).filter(|backoff| inventory.now < backoff.until) {
                Some(backoff) => {
                    let message = format!(
                        "its replacement failed, and is not tried again before {:.0}: {}",
                        backoff.until, backoff.why
                    );
                    Err(Stay::new(KeptCode::Backoff, message))
                }
                None => screening.for_consolidation(id, member),
            }
        });
        match screened {
            Ok(candidate) => {
                *judged += tuning::SCREENED_PER_CANDIDATE;
                candidates.push(candidate);
            }
            Err(stay) => {
                *judged += 1;
                searched.blocked.push(stay.of_member(name, group));
            }
        }
    }
    candidates
}

/// Each Ready member's node, group, and index among the members. Those whose timers run keep their turn.
fn by_waste(placement: &Placement) -> Vec<(NodeId, GroupId, usize)> {
    let problem = placement.problem();
    let inventory = problem.inventory;
    let mut rates: Vec<_> = problem.supply.classes.iter().map(|class| (class.cost, Size::of(&class.room))).collect();
    // With many classes, the few that are cheapest for their cores or their memory tell enough.
    rates = [Resource::Cpu, Resource::Memory, Resource::Accelerators]
        .into_iter()
        .flat_map(|resource| {
            rates.sort_by_key(|(cost, room)| (cost / room[resource]).to_bits());
            rates[..rates.len().min(tuning::CLASS_TRIALS)].to_vec()
        })
        .collect();
    let mut members = Vec::new();
    for (id, group) in inventory.groups.iter().enumerate().filter(|(_, group)| group.hourly_cost() > 0.0) {
        for (index, member) in group.members.iter().enumerate() {
            cancel::check();
            let node = member.node.and_then(|node| inventory.node_named(node.name()));
            let Some(node) = node.filter(|node| inventory.nodes[*node].availability == Availability::Ready) else {
                continue;
            };
            let cluster = placement.cluster();
            let used = Size::of(&cluster.shape(node).traits.allocatable) - Size::of(cluster.free(node));
            let cost_on = |(cost, room): &(f64, Size)| {
                cost * Size::from_fn(|it| if it.is_main() && used[it] > 0.0 { used[it] / room[it] } else { 0.0 })
                    .largest()
            };
            let worth = rates.iter().map(cost_on).fold(f64::INFINITY, f64::min) / group.hourly_cost();
            let timer = inventory.state.consolidation.since.get(member.name());
            members.push(((timer.is_none(), worth.to_bits()), node, id, index));
        }
    }
    members.sort_unstable();
    members.into_iter().map(|(_, node, group, member)| (node, group, member)).collect()
}
