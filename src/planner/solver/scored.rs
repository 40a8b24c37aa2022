//! Puts pods on nodes that are in use as the scheduler would: one at a time, each on the node that scores best.

use super::NodeList;
use super::waiting::Waiting;
use crate::fit;
use crate::planner::placement::Placement;
use crate::planner::problem::DemandId;
use crate::planner::tuning;

/// Places one of the demand's pods, and returns whether it could. `among` is how many nodes compete for it.
pub fn place_one<'a>(
    placement: &mut Placement<'_, 'a>,
    waiting: &mut Waiting,
    list: &mut NodeList<'a>,
    demand: DemandId,
    among: usize,
) -> bool {
    let mut steps = 0;
    let from = list.first_possible(placement, demand, &mut steps);
    waiting.count_steps(steps);
    // Where such a pod goes decides the fate of those that must join it.
    let among = if placement.problem().followers(demand).is_empty() {
        among
    } else {
        among.max(tuning::SCORED_NODES_FOR_LEADERS)
    };
    let mut feasible = list.newcomers.clone();
    feasible.retain(|node| waiting.can_put(placement, *node, demand));
    let nodes = if feasible.is_empty() { list.in_use() } else { list.first_choices() };
    let first = nodes.get(from..).and_then(|nodes| waiting.first_to_take(placement, nodes, demand));
    if let Some(first) = first.map(|position| from + position) {
        let end = first.saturating_add(among).min(list.last_resorts_from()).max(first + 1);
        feasible.push(nodes[first]);
        feasible.extend(nodes[first + 1..end].iter().filter(|node| waiting.can_put(placement, **node, demand)));
    }
    let best = fit::best_node(placement.cluster(), placement.problem().demands[demand].shape, &feasible);
    best.inspect(|node| placement.put(*node, demand)).is_some()
}
