//! Takes each drain that is under way as far as the snapshot allows.

use foldhash::HashSet;

use super::cancellation::{Cancellation, cancel};
use super::evictions::Evictor;
use super::objections::Objections;
use super::residents::{Resident, residents};
use crate::groups::{Member, ResolvedGroup};
use crate::model::api::{ActionCode, DrainReport, Plan};
use crate::model::k8s::Node;
use crate::model::k8s::well_known::DELAY_DELETION_PREFIX;
use crate::model::state::{Drain, Eviction, Phase, SETTLING, State};
use crate::model::{MINUTE, Text};
use crate::planner::actions::agenda::{AFTER_A_WRITE, Agenda};
use crate::planner::disruption::grace_seconds;
use crate::planner::inventory::Inventory;

/// Beyond a pod's grace period, for the kubelet to report that it is gone.
const GRACE_MARGIN: i64 = 45;
const DAEMON_MARGIN: i64 = 2;
/// A daemon pod that takes longer to stop ends with its machine.
const LONGEST_WAIT_FOR_DAEMONS: i64 = 10 * MINUTE;
/// How long a drained node may wait until its group can take a terminate.
const LONGEST_QUEUE: i64 = 3 * SETTLING;
/// A node whose drain was cancelled is not drained again for this long.
const REST_AFTER_CANCELLATION: i64 = 30;

/// What a drain comes to in this plan.
enum Step {
    /// With what it waits for.
    Waits(&'static str),
    Drained,
    /// Its instance has been ended.
    Removed,
    /// There is nothing left to do for it.
    Over,
    Cancelled(Cancellation),
    GivingBack,
}

/// Returns the nodes that are ready to be ended.
pub fn advance(plan: &mut Plan, inventory: &Inventory, state: &mut State, agenda: &mut Agenda) -> HashSet<Text> {
    let options = &inventory.snapshot.options.scale_down;
    let objections = Objections::new(plan, inventory);
    let mut drained = HashSet::default();
    let mut reports = Vec::new();
    let residents = residents(inventory, state.drains.keys());
    for (node, mut drain) in std::mem::take(&mut state.drains) {
        let mut evictor =
            Evictor { inventory, node: &node, residents: &residents[&node], held: HashSet::default(), agenda };
        let step = step(&mut drain, state, &objections, &mut evictor);
        let node_group = drain.node_group.clone();
        let mut report = |waits_for: &str| {
            reports.push(DrainReport { node: node.clone(), node_group: node_group.clone(), message: waits_for.into() })
        };
        state.drains.insert(node.clone(), drain);
        match step {
            Step::Waits(message) => report(message),
            Step::Drained => {
                report("it is empty, and its instance is to be terminated");
                drained.insert(node);
            }
            Step::Removed => {
                state.drains.remove(&node);
                state.groups.entry(node_group).or_default().denial = Text::default();
                state.pause_removals(inventory.now, options.delay_after_delete_seconds.into());
            }
            Step::Over => _ = state.drains.remove(&node),
            Step::Cancelled(why) => agenda.events.extend(cancel(state, &node, why, inventory.now, options)),
            Step::GivingBack => {}
        }
    }
    plan.scale_down.drains = reports;
    drained
}

fn step<'a>(drain: &mut Drain, state: &State, objections: &Objections<'_, 'a>, evictor: &mut Evictor<'_, 'a>) -> Step {
    let inventory = evictor.inventory;
    let writes = state.groups.get(&drain.node_group).map(|group| &group.writes);
    if let Some(write) = writes.and_then(|writes| writes.terminate_of(&drain.instance)) {
        return if write.has_landed() { Step::Removed } else { Step::Waits("its instance is being terminated") };
    }
    let existing = inventory.node_named(evictor.node).map(|node| &inventory.nodes[node]);
    let Some(existing) = existing.filter(|existing| existing.node.metadata.uid == drain.node_uid) else {
        return Step::Over;
    };
    let node = existing.node;
    let group = existing.group.map(|group| &inventory.groups[group]);
    let member =
        group.and_then(|group| group.members.iter().find(|it| it.node.is_some_and(|it| it.name() == node.name())));
    if member.is_some_and(|member| member.terminating) {
        return Step::Over;
    }
    if drain.is_cancelled() {
        let is_over = !node.is_draining() && inventory.now >= drain.since.plus(REST_AFTER_CANCELLATION);
        return if is_over { Step::Over } else { Step::GivingBack };
    }
    let is_the_same = |(group, member): &(&ResolvedGroup, &Member)| {
        *group.name() == drain.node_group && drain.instance == member.key()
    };
    let Some((group, member)) = group.zip(member).filter(is_the_same) else {
        return Step::Cancelled(Cancellation::Outdated("its group no longer lists it".into()));
    };
    if member.notice.is_some() && node.is_ready() {
        (drain.code, drain.in_order, drain.successor) = (ActionCode::Ending, false, None);
    }
    if drain.code == ActionCode::Ending {
        if member.notice.is_none() {
            return Step::Cancelled(Cancellation::Outdated("its notice was withdrawn".into()));
        }
        let held = evictor.residents.iter().filter(|resident| objections.hold(node, resident.pod).is_some());
        evictor.held = held.map(|resident| resident.digest).collect();
    }
    if let Some(why) = objections.to(drain, group, node, evictor.residents) {
        return Step::Cancelled(why);
    }
    let step = loop {
        match in_phase(drain, node, evictor) {
            Ok(next) => drain.enter(next, inventory.now),
            Err(step) => break step,
        }
    };
    // To give such a node back would only bring new pods to it.
    let is_left_to_the_cloud = match step {
        Step::Cancelled(_) => !matches!(drain.phase, Phase::Tainting(_)),
        Step::Drained => group.surplus() < 0 || !evictor.held.is_empty(),
        _ => false,
    };
    if drain.code == ActionCode::Ending && is_left_to_the_cloud {
        Step::Waits("it waits for the cloud to end it")
    } else {
        step
    }
}

/// The next phase, if the present one is over.
fn in_phase(drain: &mut Drain, node: &Node, evictor: &mut Evictor) -> Result<Phase, Step> {
    let now = evictor.inventory.now;
    let options = &evictor.inventory.snapshot.options.scale_down;
    let since = drain.since;
    let has_lasted = |seconds: i64| now >= since.plus(seconds);
    let outdated = |why: &str| Err(Step::Cancelled(Cancellation::Outdated(why.into())));
    let residents = evictor.residents;
    // Whatever the state says, no later phase is reached while such a pod is there.
    let running = residents.iter().find(|resident| !resident.pod.is_node_bound());
    let waits_for = match (&drain.phase, running) {
        (Phase::Tainting(_), _) if has_lasted(SETTLING) => return outdated("its taint did not show"),
        (Phase::Tainting(_), _) => "it is being tainted",
        (Phase::Tainted, _) => {
            let delay = options.taint_delay();
            if has_lasted(delay) {
                return Ok(Phase::Evicting);
            }
            evictor.agenda.ask_at(since.plus(delay));
            return Err(Step::Waits("it waits for the bindings that were under way"));
        }
        (Phase::Evicting, _) => {
            return match evictor.evict_pods(drain).map_err(Step::Cancelled)? {
                true => Err(Step::Waits("its pods are being evicted")),
                false => Ok(Phase::Stopping),
            };
        }
        (Phase::Stopping, Some(resident)) => {
            let longest = options.max_grace_seconds.map(|most| i64::from(most) + GRACE_MARGIN);
            if longest.is_some_and(has_lasted) || !resident.is_stopping() {
                let why = format!("pod {} did not terminate in time", resident.key);
                return Err(Step::Cancelled(Cancellation::Failed(why)));
            }
            "it waits for its pods to stop"
        }
        (_, Some(resident)) => return outdated(&format!("pod {} is on the node", resident.key)),
        (Phase::Stopping, None) => return Ok(Phase::Delayed),
        (Phase::Delayed, None) => {
            let asks_for_delay = node.metadata.annotations.keys().any(|key| key.starts_with(DELAY_DELETION_PREFIX));
            if !asks_for_delay || has_lasted(options.deletion_delay_seconds.map_or(2 * MINUTE, i64::from)) {
                let daemons = evictor.evict_daemons(drain);
                drain.pods.extend(daemons);
                return Ok(Phase::Daemons);
            }
            "it waits for its delay-deletion annotation to go"
        }
        (Phase::Daemons, None) => {
            let is_evicted = |it: &&Resident| {
                drain.pods.iter().any(|pod| pod.pod == it.digest && !matches!(pod.eviction, Eviction::Refused { .. }))
            };
            let grace = residents.iter().filter(is_evicted).map(|it| grace_seconds(it.pod, options)).max();
            // On a dead node nothing stops them.
            let wait = grace.filter(|_| node.is_ready()).map(|it| (it + DAEMON_MARGIN).min(LONGEST_WAIT_FOR_DAEMONS));
            let Some(wait) = wait.filter(|wait| !has_lasted(*wait)) else { return Ok(Phase::Terminating) };
            evictor.agenda.ask_at(since.plus(wait));
            "it waits for its daemon pods to stop"
        }
        (Phase::Terminating, None) if has_lasted(LONGEST_QUEUE) => {
            return outdated("its instance was not terminated in time: its group was busy, or the action was skipped");
        }
        (Phase::Terminating, None) => {
            evictor.agenda.ask_within(AFTER_A_WRITE);
            return Err(Step::Drained);
        }
        (Phase::GivingBack(_), None) => return Err(Step::GivingBack),
    };
    evictor.agenda.poll(since);
    Err(Step::Waits(waits_for))
}
