//! Makes a draft valid once all its nodes exist, and complete: no waiting pod has a place that it was not given.

use super::draft::{Draft, Kind};
use super::pack::{Strategy, pack};
use super::problem::Problem;
use super::zones;
use crate::fit::{FirstMiss, Outlook};

/// Placing a pod can open a domain that unseats another. Past this many rounds, the unseated stay out.
const MOST_ROUNDS: usize = 12;

pub fn settle<'a>(problem: &Problem<'a>, draft: &mut Draft<'a>, strategy: &Strategy) {
    let exact = Strategy { outlook: Outlook::default(), ..strategy.clone() };
    for round in 0.. {
        let evicted = audit(problem, draft);
        let changed = tidy(problem, draft);
        let placed = round < MOST_ROUNDS && pack(problem, draft, &exact);
        if !(evicted || changed || placed) {
            break;
        }
        if round > 2 * MOST_ROUNDS {
            audit(problem, draft);
            break;
        }
    }
}

/// Drops the new nodes that nothing needs. Returns whether the nodes or their pods changed.
fn tidy(problem: &Problem, draft: &mut Draft) -> bool {
    let before = draft.planned_in_zone.clone();
    for node in draft.nodes_where(|slot| matches!(slot.kind, Kind::New(_)) && slot.pods.is_empty()) {
        draft.close(problem, node);
    }
    let mut evicted = false;
    for group in 0..draft.groups.len() {
        evicted |= draft.groups[group].planned > 0 && zones::secure(problem, draft, group);
    }
    evicted || draft.planned_in_zone != before
}

/// Replays spread and affinity with every node present, retrying as the scheduler would, and takes off the pods that
/// never pass. Returns whether there were any.
pub fn audit(problem: &Problem, draft: &mut Draft) -> bool {
    let mut waiting = Vec::new();
    for (node, slot) in draft.slots.iter().enumerate().rev() {
        for &id in slot.pods.iter().rev().filter(|id| problem.demands[**id].shape.depends_on_order()) {
            let demand = &problem.demands[id];
            draft.cluster.uncount(node, demand.shape_id);
            // Its place in its domain's line. Taking the lines in step lets most pods pass at their first try.
            let turn: u32 = demand.shape.spread.iter().map(|spread| draft.cluster.count_at(node, spread.counter)).sum();
            waiting.push((turn, node, id));
        }
    }
    waiting.sort_unstable();
    loop {
        let before = waiting.len();
        waiting.retain(|&(_, node, id)| {
            let demand = &problem.demands[id];
            let passes =
                draft.cluster.check_order(node, demand.shape, &Outlook::default(), &mut FirstMiss).is_continue();
            if passes {
                draft.cluster.count(node, demand.shape_id);
            }
            !passes
        });
        if waiting.len() == before {
            break;
        }
    }
    for &(_, node, id) in &waiting {
        draft.cluster.count(node, problem.demands[id].shape_id);
        draft.take(problem, node, id);
    }
    !waiting.is_empty()
}
