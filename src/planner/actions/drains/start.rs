//! Begins a drain for each of the plan's removals, with its taint.

use foldhash::HashMap;

use super::residents::{Resident, residents};
use crate::groups::{Member, ResolvedGroup};
use crate::model::api::{ActionCode, Call, DrainReport, Plan, Removal};
use crate::model::k8s::{Node, Taint, pods_and_workloads};
use crate::model::state::{Drain, Phase, State, Write};
use crate::planner::actions::agenda::{AFTER_A_WRITE, Agenda};
use crate::planner::inventory::Inventory;

pub fn begin(plan: &mut Plan, inventory: &Inventory, state: &mut State, agenda: &mut Agenda) {
    if !inventory.snapshot.options.paused.is_empty() {
        return;
    }
    // A drain that has just failed pauses the others, unless their nodes end anyway.
    let is_paused = state.removals_paused_until > Some(inventory.now);
    let removals = &plan.scale_down.removals;
    let mut residents = residents(inventory, removals.iter().map(|removal| &removal.node));
    // One whose drain was just cancelled is left alone for a moment.
    for removal in removals.iter().filter(|removal| !inventory.state.drains.contains_key(&removal.node)) {
        let is_ending = removal.code == ActionCode::Ending;
        if is_paused && !is_ending {
            continue;
        }
        let Some((group, member, node)) = find(removal, inventory) else { continue };
        let mut pods = residents.remove(&removal.node).unwrap_or_default();
        pods.retain(|resident| !resident.pod.is_node_bound());
        // If that write gets no result, the group is locked, and the pods would have been evicted in vain.
        if !pods.is_empty() && !is_ending && group.state.writes.iter().any(Write::may_land) {
            agenda.ask_within(AFTER_A_WRITE);
            continue;
        }
        let turns: HashMap<_, _> = removal.moves.iter().enumerate().map(|(turn, it)| (&it.pod, turn)).collect();
        pods.sort_by_key(|resident| turns.get(&resident.key).copied().unwrap_or(usize::MAX));
        let code = removal.code;
        let call = Call::Taint { node: removal.node.clone(), taint: Taint::of_drain() };
        let id = agenda.add(call, code, message(removal, group, &pods));
        let drain = Drain {
            node_uid: node.metadata.uid.clone(),
            node_group: removal.node_group.clone(),
            instance: member.key().into(),
            code,
            keeps_target: removal.replace,
            // A late arrival goes whether or not it gets Ready.
            may_be_ready: node.is_ready() || (member.is_late && pods.is_empty() && !removal.replace),
            was_empty: pods.is_empty(),
            phase: Phase::Tainting(id),
            since: inventory.now,
            pods: pods.iter().map(Resident::to_drain).collect(),
            in_order: removal.in_order,
            successor: None,
        };
        state.drains.insert(removal.node.clone(), drain);
        let (node, node_group) = (removal.node.clone(), removal.node_group.clone());
        plan.scale_down.drains.push(DrainReport { node, node_group, message: "it is being tainted".into() });
        agenda.poll(inventory.now);
    }
}

fn find<'i, 'a>(
    removal: &Removal,
    inventory: &'i Inventory<'a>,
) -> Option<(&'i ResolvedGroup<'a>, &'i Member<'a>, &'a Node)> {
    let group = &inventory.groups[inventory.group_named(&removal.node_group)?];
    let member = group.members.iter().find(|member| member.node.is_some_and(|node| *node.name() == removal.node))?;
    Some((group, member, member.node?))
}

fn message(removal: &Removal, group: &ResolvedGroup, pods: &[Resident]) -> String {
    let Removal { node, node_group, message, .. } = removal;
    let gain = match removal.code {
        _ if removal.replace => " to have it replaced".into(),
        ActionCode::Outdated | ActionCode::Expired | ActionCode::AtRisk | ActionCode::Ending => String::new(),
        _ => format!(" to save {}", group.describe_cost(removal.hourly_cost)),
    };
    let evicted: Vec<_> = pods.iter().filter(|it| !it.is_stopping()).map(|resident| resident.pod).collect();
    let evicted = pods_and_workloads(evicted.len(), evicted.into_iter());
    format!("node {node} of group {node_group}{gain}: {message}; it evicts {evicted}")
}
