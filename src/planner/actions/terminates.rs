//! The terminates that are due: of drained nodes, and of instances without a Node.

use foldhash::HashSet;

use super::agenda::Agenda;
use crate::groups::{Member, ResolvedGroup};
use crate::model::api::{ActionCode, Call, InstanceTermination, Plan, TerminationCode};
use crate::model::state::{Change, Drain, GroupState, State};
use crate::model::{MINUTE, Text};
use crate::planner::inventory::{GroupId, Inventory};

/// Instances without a Node cannot be drained, so at most this many are ended in each period.
const PER_PERIOD: usize = 3;
const PERIOD_SECONDS: i64 = 10;
/// Instances that are ended within this time of each other count as one failure of their group.
const ONE_FAILURE: i64 = 5 * MINUTE;

/// `drained` are the nodes that are ready to be ended, and `resized` the groups that this plan writes to already.
pub fn ask(
    plan: &Plan,
    inventory: &Inventory,
    (drained, resized): (&HashSet<Text>, &HashSet<GroupId>),
    state: &mut State,
    agenda: &mut Agenda,
) {
    if !inventory.snapshot.options.paused.is_empty() {
        return;
    }
    let writes = state.groups.values().flat_map(|group| group.writes.iter());
    let recent = writes.filter(|it| it.instance().is_some() && inventory.now < it.asked_at.plus(PERIOD_SECONDS));
    let mut allowance = PER_PERIOD.saturating_sub(recent.count());
    for (id, group) in inventory.groups.iter().enumerate().filter(|(id, _)| !resized.contains(id)) {
        let record = state.groups.entry(group.name().clone()).or_default();
        let mut terminator = Terminator { inventory, group, record, agenda };
        if !drained.is_empty() {
            let own = group.members.iter().filter(|member| drained.contains(member.name()));
            terminator.end_drained(own.filter_map(|member| Some((member, state.drains.get(member.name())?))).collect());
        }
        for termination in &plan.node_groups[id].terminations {
            if allowance > 0 && terminator.end_unregistered(termination) {
                allowance -= 1;
            }
        }
    }
}

struct Terminator<'t, 'a> {
    inventory: &'t Inventory<'a>,
    group: &'t ResolvedGroup<'a>,
    record: &'t mut GroupState,
    agenda: &'t mut Agenda,
}

impl Terminator<'_, '_> {
    /// A plan keeps the zones even only if all its removals succeed. So they go from the fullest zone down.
    fn end_drained(&mut self, mut waiting: Vec<(&Member, &Drain)>) {
        waiting.sort_by_key(|(member, drain)| (drain.since, member.name()));
        let mut zones = self.group.zone_balance(|_| false);
        loop {
            let is_due = |(member, drain): &(&Member, &Drain)| {
                drain.keeps_target || !member.instance.is_some_and(|instance| zones.is_upset_without(instance))
            };
            let Some(index) = waiting.iter().position(is_due) else { return };
            let (member, drain) = waiting.remove(index);
            let message = format!("node {} of group {} is drained", member.name(), self.group.name());
            if self.end(member, drain.keeps_target, drain.code, message) && !drain.keeps_target {
                member.instance.into_iter().for_each(|instance| zones.remove(instance));
            }
        }
    }

    /// Returns whether it is asked for.
    fn end_unregistered(&mut self, termination: &InstanceTermination) -> bool {
        let InstanceTermination { instance, code, replace } = termination;
        let member = self.group.members.iter().find(|member| member.node.is_none() && *instance == member.name());
        let Some(member) = member.filter(|member| !member.is_unverified && !instance.is_empty()) else { return false };
        let message = format!("instance {instance} of group {}: {}", self.group.name(), code.meaning());
        if !self.end(member, *replace, (*code).into(), message) {
            return false;
        }
        // The instance is the only sign of its group's failure, and is about to go.
        let now = self.inventory.now;
        let is_noted = self.record.failure.as_ref().is_some_and(|failure| now <= failure.at.plus(ONE_FAILURE));
        if *code == TerminationCode::NeverJoined && !is_noted {
            let message = format!("instance {instance} never joined the cluster");
            self.record.fail("NodeNotUsable", &message, now, Some(member.created));
        }
        true
    }

    /// The terminates of one plan do not hold each other up, since the caller does them one after another.
    fn end(&mut self, member: &Member, keep_target: bool, code: ActionCode, message: String) -> bool {
        let group = self.group;
        let (instance, has_node) = (member.key().into(), member.node.is_some());
        let change = Change::Terminate { instance, from: group.target, keeps_target: keep_target, has_node };
        if !group.state.writes.admit(&change, group.spec.quirks.resizes_by_delta) {
            return false;
        }
        let ids = [member.instance.map(|it| &it.provider_id), member.node.map(|node| &node.spec.provider_id)];
        let provider_id = ids.into_iter().flatten().find(|id| !id.is_empty()).cloned();
        let node = member.node.map(|node| node.name().clone()).or(provider_id.is_none().then(|| member.key().into()));
        let call = Call::Terminate { node_group: group.name().clone(), provider_id, node, keep_target };
        let id = self.agenda.add(call, code, message);
        self.record.writes.send(id, change, self.inventory.now);
        true
    }
}
