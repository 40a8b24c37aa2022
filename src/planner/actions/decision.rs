//! The steps from a report to its actions, in the order in which the caller is to do them.

use std::collections::BTreeMap;

use super::agenda::{AFTER_A_WRITE, Agenda};
use super::memory::Memory;
use super::{daemons, drains, events, nominations, resizes, statuses, taints, terminates};
use crate::model::api::{ActionCode, Call, Plan};
use crate::model::k8s::Object;
use crate::model::state::{Digest, InVainRecord, Packing, Stage, State};
use crate::model::{HOUR, Text};
use crate::planner::disruption::{CostChange, Remembered, RoomWonBack};
use crate::planner::inventory::Inventory;

/// A group that could not be read for a while must not lose its backoff, or its writes that may still land.
const MISSING_GROUP_MEMORY: i64 = 3 * HOUR;
/// No timer that runs by itself needs to be finer.
const WHILE_TIMERS_RUN: f64 = 60.0;

/// What a plan has found beside its report.
pub struct Findings<'a> {
    pub in_vain: Vec<InVainRecord>,
    pub disruptions: Remembered,
    pub deletion_costs: Vec<CostChange<'a>>,
    pub daemon_room: Vec<RoomWonBack<'a>>,
    pub zone_sizes: BTreeMap<Text, Vec<usize>>,
}

pub fn decide(mut plan: Plan, inventory: &Inventory, memory: &Memory, findings: Findings) -> Plan {
    let Remembered { timers, under_way, mut begun, next_step_at } = findings.disruptions;
    let mut agenda = Agenda::new(memory.now, memory.sent.at, memory.events.clone());
    resizes::describe(&mut plan, &begun, inventory);
    if inventory.snapshot.options.only_steers {
        daemons::keep_room(inventory, &[], &mut agenda);
        let packing = Packing { zone_sizes: findings.zone_sizes, ..nominations::steer(&plan, inventory, &mut agenda) };
        let state = State { packing, ..memory.sent.clone() }.encode();
        return Plan { state, actions: agenda.actions, ask_again_seconds: Plan::ROUTINE_SECONDS, ..plan };
    }
    let mut state = State {
        bought_in_vain: findings.in_vain,
        unneeded_since: timers,
        disruptions: under_way,
        ..memory.state.clone()
    };
    forget_the_past(&mut state, inventory);

    let drained = drains::advance(&mut plan, inventory, &mut state, &mut agenda);
    taints::correct_drain_taints(inventory, &mut state, &mut agenda);
    let resized = resizes::ask(&mut plan, inventory, &mut begun, &mut state, &mut agenda);
    agenda.events.extend(begun.iter().map(events::of_start));
    state.disruptions.extend(begun);
    terminates::ask(&plan, inventory, (&drained, &resized), &mut state, &mut agenda);
    drains::begin(&mut plan, inventory, &mut state, &mut agenda);
    daemons::keep_room(inventory, &findings.daemon_room, &mut agenda);
    state.packing = Packing { zone_sizes: findings.zone_sizes, ..nominations::steer(&plan, inventory, &mut agenda) };
    taints::correct_soft_taints(&plan, inventory, &state, &mut agenda);
    statuses::update(&plan, inventory, &mut agenda);
    let sets_costs = !findings.deletion_costs.is_empty();
    findings.deletion_costs.into_iter().for_each(|change| set_deletion_cost(change, &mut agenda));

    agenda.events.extend(events::between(&memory.sent, &state, inventory));
    if state.disruptions.iter().any(|it| matches!(it.stage, Stage::Launching | Stage::Draining)) {
        // Two nodes may be paid for in place of one until it is over.
        agenda.ask_within(AFTER_A_WRITE);
    }
    next_step_at.into_iter().for_each(|time| agenda.ask_at(time));
    agenda.ask_within(routine_wait(&plan, inventory, &state));
    let Agenda { actions, events, ask_again_seconds, .. } = agenda;
    Plan { state: memory.seal(state, sets_costs), actions, events, ask_again_seconds, ..plan }
}

fn set_deletion_cost(CostChange { pod, cost }: CostChange, agenda: &mut Agenda) {
    let message = match cost {
        Some(_) => "if its workload shrinks, that should empty the nodes that are of least use",
        None => "its node need not run empty",
    };
    let uid = Some(pod.metadata.uid.clone()).filter(|uid| !uid.is_empty());
    agenda.add(Call::SetDeletionCost { pod: pod.key(), uid, cost }, ActionCode::DeletionCost, message.into());
}

fn forget_the_past(state: &mut State, inventory: &Inventory) {
    let now = inventory.now;
    state.groups.retain(|name, group| {
        inventory.group_named(name).is_some() || now < group.missing_since.get_or_insert(now).plus(MISSING_GROUP_MEMORY)
    });
    state.groups.extend(inventory.groups.iter().map(|group| (group.name().clone(), group.state.clone())));

    state.removals_paused_until.take_if(|until| *until <= now);
    if !state.returned_pods.is_empty() {
        let pods = inventory.snapshot.pods.each().flat_map(|pod| pod.keys()).map(|key| Digest::of(&key));
        state.returned_pods = pods.filter(|pod| state.returned_pods.contains(*pod)).collect();
    }
}

fn routine_wait(plan: &Plan, inventory: &Inventory, state: &State) -> f64 {
    let is_in_motion = plan.summary.pending_pods > 0
        || !state.drains.is_empty()
        || !plan.scale_down.displaced.is_empty()
        || !plan.scale_down.replacements.is_empty()
        || state.groups.values().any(|group| !group.writes.is_empty())
        || !inventory.snapshot.provisioning_requests.is_empty()
        || plan.reservations.iter().any(|reservation| reservation.coming > 0)
        || plan.node_groups.iter().any(|group| group.upcoming > 0 || !group.terminations.is_empty());
    let has_timers = !plan.scale_down.unneeded.is_empty()
        || !plan.scale_down.discouraged.is_empty()
        || !state.unneeded_since.is_empty()
        || !state.cordons.is_empty()
        || inventory.snapshot.nodes.each().any(|node| node.is_discouraged() || node.is_draining())
        || plan.node_groups.iter().any(|group| group.backoff.is_some() || !group.unregistered.is_empty());
    match (is_in_motion, has_timers) {
        (true, _) => Plan::ROUTINE_SECONDS,
        (false, true) => WHILE_TIMERS_RUN,
        (false, false) => Plan::AT_REST_SECONDS,
    }
}
