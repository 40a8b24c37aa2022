//! The resizes that are due: scale-ups, second tries, and failed targets that are taken back or asked for again.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::agenda::Agenda;
use crate::groups::{ResolvedGroup, count_possible_members};
use crate::model::Text;
use crate::model::api::{ActionCode, Call, InstanceState, Plan, ScaleUp};
use crate::model::k8s::{Pod, pods_and_workloads};
use crate::model::state::{Change, Disruption, GroupState, SETTLING, State};
use crate::planner::inventory::{GroupId, Inventory};
use crate::words::{counted, listed};

/// A launch that fails mostly does so within this many seconds, and its pods should then not wait for the routine.
const QUICK_FAILURE: i64 = 10;
const WHILE_IT_MAY_FAIL: f64 = 5.0;

struct Resize {
    from: i64,
    to: i64,
    code: ActionCode,
    message: String,
}

/// Gives each scale-up its message. `begun` are the disruptions that begin now.
pub fn describe(plan: &mut Plan, begun: &[Disruption], inventory: &Inventory) {
    if plan.scale_ups.is_empty() {
        return;
    }
    let pods = inventory.pending.iter().map(|pending| (pending.key.as_str(), pending.pod)).collect();
    for scale_up in &mut plan.scale_ups {
        scale_up.message = message(scale_up, begun, inventory, &pods);
    }
}

fn message(scale_up: &ScaleUp, begun: &[Disruption], inventory: &Inventory, pending: &HashMap<&str, &Pod>) -> String {
    let ScaleUp { node_group, from, to, nodes, .. } = scale_up;
    let Some(group) = inventory.group_named(node_group).map(|id| &inventory.groups[id]) else { return String::new() };
    let pods: Vec<_> =
        nodes.iter().flat_map(|node| &node.pods).filter_map(|key| pending.get(&**key).copied()).collect();
    let reservations: BTreeSet<_> = nodes.iter().flat_map(|node| &node.reserved_for).collect();
    let replaced = listed(begun.iter().filter(|it| it.buys_from(node_group)).flat_map(|it| &it.old));

    let mut purposes = Vec::new();
    purposes.extend((!pods.is_empty()).then(|| format!("for {}", pods_and_workloads(pods.len(), pods.into_iter()))));
    purposes.extend((!reservations.is_empty()).then(|| format!("for {}", listed(reservations))));
    purposes.extend((!replaced.is_empty()).then(|| format!("to replace {replaced}")));
    purposes.extend((*from < group.spec.min_size).then(|| format!("to reach its minimum of {}", group.spec.min_size)));
    if purposes.is_empty() {
        purposes.push(
            "for the pods of nodes that are leaving, for a topology spread, or to try one node for a gang".into(),
        );
    }
    let cost = group.describe_cost(group.hourly_cost() * nodes.len() as f64);
    format!("group {node_group} from {from} to {to} {}, which adds {cost}", purposes.join(" and "))
}

/// Returns the groups that are resized. A disruption stays in `begun` only if its nodes are asked for. Its timers go on, so
/// otherwise it is proposed again.
pub fn ask(
    plan: &mut Plan,
    inventory: &Inventory,
    begun: &mut Vec<Disruption>,
    state: &mut State,
    agenda: &mut Agenda,
) -> HashSet<GroupId> {
    let needless = needless_growth(plan, inventory, state);
    let mut scale_ups: HashMap<_, _> = plan.scale_ups.iter_mut().map(|it| (it.node_group.clone(), it)).collect();
    let is_paused = !inventory.snapshot.options.paused.is_empty();
    let mut resized = HashSet::default();
    let mut grown = HashSet::default();
    for (id, group) in inventory.groups.iter().enumerate() {
        let record = state.groups.entry(group.name().clone()).or_default();
        let scale_up = scale_ups.remove(group.name()).and_then(|scale_up| {
            scale_up.waits_for = obstacle(scale_up, group, inventory, &needless);
            let ScaleUp { from, to, ref message, ref waits_for, .. } = *scale_up;
            waits_for.is_none().then(|| Resize { from, to, code: ActionCode::ScaleUp, message: message.clone() })
        });
        let may_write = !is_paused && group.spec.paused.is_empty() && group.invalid.is_none();
        let mending = || second_try(group, inventory).or_else(|| of_failed_target(group, record, inventory));
        if let Some(Resize { from, to, code, message }) = scale_up.or_else(|| may_write.then(mending)?) {
            let action = agenda.add(Call::Resize { node_group: group.name().clone(), from, to }, code, message);
            record.writes.send(action, Change::Resize { from, to }, inventory.now);
            resized.insert(id);
            let purchases = begun.iter().flat_map(|it| &it.new).filter(|it| it.node_group == *group.name());
            if code == ActionCode::ScaleUp {
                grown.insert(group.name());
                if purchases.map(|it| it.missing() as i64).sum::<i64>() == to - from {
                    record.replaced_at = Some(inventory.now);
                }
            }
        }
        if record.writes.iter().any(|write| write.is_raise() && inventory.now < write.since.plus(QUICK_FAILURE)) {
            agenda.ask_within(WHILE_IT_MAY_FAIL);
        }
    }
    begun.retain(|it| !is_paused && it.new.iter().all(|it| it.missing() == 0 || grown.contains(&it.node_group)));
    resized
}

/// The groups that the plan grows for pods whose drain is being cancelled.
fn needless_growth(plan: &Plan, inventory: &Inventory, state: &State) -> HashSet<Text> {
    // Where the taint stays for longer, the pods do need other nodes.
    let is_given_back = |pod: &Pod| {
        let drain = state.drains.get(&pod.spec.node_name);
        drain.is_some_and(|drain| drain.is_cancelled() && inventory.now < drain.since.plus(SETTLING))
    };
    let staying = inventory.pending.iter().filter(|pending| pending.is_displaced() && is_given_back(pending.pod));
    let staying: HashSet<_> = staying.map(|pending| &pending.key).collect();
    let displaced = plan.scale_down.displaced.iter().filter(|displaced| staying.contains(&displaced.pod));
    displaced.filter_map(|displaced| displaced.node_group.clone()).collect()
}

fn obstacle(
    scale_up: &ScaleUp,
    group: &ResolvedGroup,
    inventory: &Inventory,
    needless: &HashSet<Text>,
) -> Option<String> {
    let paused = &inventory.snapshot.options.paused;
    if !paused.is_empty() {
        Some(paused.to_string())
    } else if group.is_target_unseen || !admits(group, scale_up.from, scale_up.to) {
        Some("the cloud does not show its last resize or removal yet".into())
    } else if needless.contains(group.name()) {
        Some("a drain is being cancelled, and that node has room for the pods".into())
    } else {
        None
    }
}

fn admits(group: &ResolvedGroup, from: i64, to: i64) -> bool {
    group.state.writes.admit(&Change::Resize { from, to }, group.spec.quirks.resizes_by_delta)
}

/// Sending the same size again does no harm, but after a try without a result it prolongs the doubt. So that is done once.
fn second_try(group: &ResolvedGroup, inventory: &Inventory) -> Option<Resize> {
    let write = group.unseen_resize.as_ref()?;
    let Change::Resize { from, to } = write.change else { return None };
    let is_overdue = write.may_land() && write.since == write.asked_at && inventory.now >= write.since.plus(SETTLING);
    let still_holds = group.spec.target_size == Some(from) && (group.size..=group.spec.max_size).contains(&to);
    ((is_overdue || write.has_failed_for_now()) && still_holds && admits(group, from, to)).then(|| {
        let message =
            format!("the resize of group {} from {from} to {to} does not show, so it is sent again", group.name());
        Resize { from, to, code: ActionCode::Repeat, message }
    })
}

/// A group stays in backoff while its failed target is unfilled. So that is taken back, or else asked for again.
fn of_failed_target(group: &ResolvedGroup, record: &mut GroupState, inventory: &Inventory) -> Option<Resize> {
    let now = inventory.now;
    let spec = group.spec;
    let name = group.name();
    let is_changing = group.is_target_unseen || record.writes.iter().any(|write| write.instance().is_some());
    let is_given_up = record.given_up_at.is_some() && group.upcoming() == 0 && group.pause.is_none() && !is_changing;
    let failure = group.health.failure.as_ref().filter(|_| is_given_up && group.health.in_backoff)?;
    let from = group.target;
    let to = lowest_safe_target(group, inventory).min(from);
    if !admits(group, from, to) {
        return None;
    }
    if to < from {
        // A time-out shows only in the unfilled target, which is about to go.
        if record.failure.as_ref().is_none_or(|known| Some(known.at) < record.unfilled_since) {
            record.fail(&failure.code, &failure.message, now, record.unfilled_since);
        }
        let message = format!(
            "cancelled the launch of {} in group {name}, which failed ({}); its target goes from {from} back to {to}, \
             and no node is removed",
            counted(from - to, "node"),
            failure.code
        );
        return Some(Resize { from, to, code: ActionCode::FailedTarget, message });
    }
    // Not every cloud goes on trying by itself, and the same size can end no instance. The target stays given up, so no
    // pod waits for it, and what comes is a late arrival.
    let next_try = record.asked_again_at.map_or(failure.until, |at| at.plus(inventory.snapshot.options.backoff(1)));
    let has_failed_member = spec.instances.iter().any(|instance| instance.state == InstanceState::Failed);
    let is_of_no_use = spec.suspended || spec.quirks.resizes_by_delta || group.blocked().is_some() || has_failed_member;
    if now < failure.until.max(next_try) || is_of_no_use {
        return None;
    }
    record.asked_again_at = Some(now);
    let nodes = counted(group.health.unfilled, "node");
    let message = format!("asked group {name} again for the {nodes} that it failed to launch ({})", failure.code);
    Some(Resize { from, to, code: ActionCode::FailedTarget, message })
}

/// A group without instances may only seem to have no members, as when its selector is wrong.
fn lowest_safe_target(group: &ResolvedGroup, inventory: &Inventory) -> i64 {
    let spec = group.spec;
    let may_have_more = spec.instances.is_empty() && spec.quirks.keeps_failed_target.is_none();
    let possible = if may_have_more { count_possible_members(inventory.snapshot, &inventory.groups, spec) } else { 0 };
    spec.lowest_safe_target(group.target, group.size.saturating_add(possible as i64))
}
