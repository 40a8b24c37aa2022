//! The taints that are wrong: a drain's on a node that stays, none on a node that may be ended, and the soft ones.

use foldhash::HashSet;

use super::agenda::{AFTER_A_WRITE, Agenda};
use crate::model::api::{ActionCode, Call, Plan};
use crate::model::k8s::well_known::FIELD_MANAGER;
use crate::model::k8s::{Node, Taint};
use crate::model::state::{Drain, Phase, SETTLING, State};
use crate::planner::inventory::Inventory;

/// A member must have the taint while a write could end it. Any other that has it, and is in no drain, is left from
/// one that was cancelled or forgotten, unless another autoscaler may be draining it.
pub fn correct_drain_taints(inventory: &Inventory, state: &mut State, agenda: &mut Agenda) {
    let mut guarded = HashSet::default();
    for group in &inventory.groups {
        for (member, node) in group.members.iter().filter_map(|member| Some((member, member.node?))) {
            let name = node.name();
            let is_ours = || {
                !group.spec.quirks.may_have_another_autoscaler
                    || node.taint_writer().is_some_and(|it| *it == FIELD_MANAGER)
            };
            if group.state.writes.could_end(member.key(), node.created(), group.size) {
                guarded.insert(name);
                if !node.is_draining() {
                    let call = Call::Taint { node: name.clone(), taint: Taint::of_drain() };
                    let message = format!("a write that is under way could end node {name}, so no pod may go there");
                    agenda.add(call, ActionCode::MayBeEnded, message);
                }
            } else if node.is_draining() && !member.terminating && !state.drains.contains_key(name) && is_ours() {
                let phase = Phase::GivingBack("no drain of it is under way".into());
                let node_uid = node.metadata.uid.clone();
                state.drains.insert(name.clone(), Drain { node_uid, phase, since: inventory.now, ..Drain::default() });
            }
        }
    }
    for (name, drain) in state.drains.iter().filter(|(name, _)| !guarded.contains(name)) {
        let Phase::GivingBack(why) = &drain.phase else { continue };
        if inventory.node_named(name).is_some_and(|node| inventory.nodes[node].node.is_draining()) {
            let call = Call::Untaint { node: name.clone(), taint: Taint::of_drain() };
            agenda.add(call, ActionCode::DrainCancelled, format!("node {name} takes pods again: {why}"));
            if inventory.now < drain.since.plus(SETTLING) {
                agenda.ask_within(AFTER_A_WRITE);
            }
        }
    }
}

/// Keeps new pods off the nodes that the plan wants to be rid of. A node that is needed again comes first.
pub fn correct_soft_taints(plan: &Plan, inventory: &Inventory, state: &State, agenda: &mut Agenda) {
    let options = &inventory.snapshot.options;
    let wanted = plan.scale_down.discouraged.iter().filter(|_| options.scale_down.soft_taints != Some(false));
    let wanted: HashSet<_> = wanted.collect();
    let groups = inventory.groups.iter().filter(|group| group.spec.paused.is_empty() && options.paused.is_empty());
    let nodes = groups.flat_map(|group| &group.members).filter(|it| !it.terminating).filter_map(|member| member.node);
    let is_wrong = |node: &&Node| node.is_discouraged() != wanted.contains(node.name());
    let is_leaving =
        |node: &Node| node.is_draining() || state.drains.get(node.name()).is_some_and(|it| !it.is_cancelled());
    let (needed, unneeded): (Vec<_>, Vec<_>) =
        nodes.filter(is_wrong).filter(|node| !is_leaving(node)).partition(|node| node.is_discouraged());
    for name in needed.into_iter().map(Node::name) {
        let call = Call::Untaint { node: name.clone(), taint: Taint::of_unneeded() };
        agenda.add(call, ActionCode::Needed, format!("node {name} is needed again"));
    }
    for name in unneeded.into_iter().map(Node::name) {
        let call = Call::Taint { node: name.clone(), taint: Taint::of_unneeded() };
        agenda.add(call, ActionCode::Unneeded, format!("node {name} is to go, so new pods should prefer others"));
    }
}
