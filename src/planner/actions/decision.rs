//! The steps from a report to its actions, in the order in which the caller is to do them.

use super::agenda::{AFTER_A_WRITE, Agenda};
use super::memory::Memory;
use super::{drains, events, nominations, resizes, statuses, taints, terminates};
use crate::model::HOUR;
use crate::model::api::{KeptCode, Plan};
use crate::model::state::{ConsolidationState, Digest, InVainRecord, State};
use crate::planner::inventory::Inventory;

/// A group that could not be read for a while must not lose its backoff, or its writes that may still land.
const MISSING_GROUP_MEMORY: i64 = 3 * HOUR;
/// No timer that runs by itself needs to be finer.
const WHILE_TIMERS_RUN: f64 = 60.0;

/// The last argument has what scale-up and consolidation hand to the next plan.
pub fn decide(
    mut plan: Plan,
    inventory: &Inventory,
    memory: &Memory,
    (in_vain, consolidation): (Vec<InVainRecord>, ConsolidationState),
) -> Plan {
    let mut agenda = Agenda::new(memory.now, memory.sent.at, memory.events.clone());
    resizes::describe(&mut plan, consolidation.round.as_ref(), inventory);
    if inventory.snapshot.options.only_steers {
        let packing = nominations::steer(&plan, inventory, &mut agenda);
        let state = State { packing, ..memory.sent.clone() }.encode();
        return Plan { state, actions: agenda.actions, ask_again_seconds: Plan::ROUTINE_SECONDS, ..plan };
    }
    let mut state = State { bought_in_vain: in_vain, consolidation, ..memory.state.clone() };
    keep_timers(&mut state, &plan, inventory);

    let drained = drains::advance(&mut plan, inventory, &mut state, &mut agenda);
    taints::correct_drain_taints(inventory, &mut state, &mut agenda);
    let resized = resizes::ask(&mut plan, inventory, &mut state, &mut agenda);
    terminates::ask(&plan, inventory, (&drained, &resized), &mut state, &mut agenda);
    drains::begin(&mut plan, inventory, &mut state, &mut agenda);
    state.packing = nominations::steer(&plan, inventory, &mut agenda);
    taints::correct_soft_taints(&plan, inventory, &state, &mut agenda);
    statuses::update(&plan, inventory, &mut agenda);

    agenda.events.extend(events::between(&memory.sent, &state, &plan, inventory));
    if state.consolidation.round.is_some() {
        // Two nodes are paid for in place of one until the round is over.
        agenda.ask_within(AFTER_A_WRITE);
    }
    agenda.ask_within(routine_wait(&plan, inventory, &state));
    let Agenda { actions, events, ask_again_seconds, .. } = agenda;
    Plan { state: memory.seal(state), actions, events, ask_again_seconds, ..plan }
}

fn keep_timers(state: &mut State, plan: &Plan, inventory: &Inventory) {
    let now = inventory.now;
    state.groups.retain(|name, group| {
        inventory.group_named(name).is_some() || now < group.missing_since.get_or_insert(now).plus(MISSING_GROUP_MEMORY)
    });
    state.groups.extend(inventory.groups.iter().map(|group| (group.name().clone(), group.state.clone())));

    // A node that is draining keeps its timer, so that a drain which was forgotten starts again without a new wait.
    let leaving = plan.scale_down.kept.iter().filter(|kept| kept.code == KeptCode::Leaving);
    let leaving = leaving.map(|kept| Digest::of(&kept.node)).filter_map(|it| Some((it, state.unneeded_since.get(it)?)));
    let unneeded = plan.scale_down.unneeded.iter().map(|it| (Digest::of(&it.node), it.since));
    state.unneeded_since = unneeded.chain(leaving).collect();
    state.removals_paused_until.take_if(|until| *until <= now);
    if !state.returned_pods.is_empty() {
        let pods = inventory.snapshot.pods.each().flat_map(|pod| pod.keys()).map(|key| Digest::of(&key));
        state.returned_pods = pods.filter(|pod| state.returned_pods.contains(*pod)).collect();
    }
}

fn routine_wait(plan: &Plan, inventory: &Inventory, state: &State) -> f64 {
    let is_in_motion = plan.summary.pending_pods > 0
        || !state.drains.is_empty()
        || state.groups.values().any(|group| !group.writes.is_empty())
        || !inventory.snapshot.provisioning_requests.is_empty()
        || plan.reservations.iter().any(|reservation| reservation.coming > 0)
        || plan.node_groups.iter().any(|group| group.upcoming > 0 || !group.terminations.is_empty());
    let has_timers = !plan.scale_down.unneeded.is_empty()
        || !plan.scale_down.discouraged.is_empty()
        || !state.consolidation.since.is_empty()
        || inventory.snapshot.nodes.each().any(|node| node.is_discouraged() || node.is_draining())
        || plan.node_groups.iter().any(|group| group.backoff.is_some() || !group.unregistered.is_empty());
    match (is_in_motion, has_timers) {
        (true, _) => Plan::ROUTINE_SECONDS,
        (false, true) => WHILE_TIMERS_RUN,
        (false, false) => Plan::AT_REST_SECONDS,
    }
}
