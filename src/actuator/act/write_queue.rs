//! The writes to the cloud: each group's go one after another, and each is in the journal before it is sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::announcement::{self, Announcement};
use super::cloud_call::CloudCall;
use crate::actuator::context::Context;
use crate::actuator::journal::Journal;
use crate::cloud::WriteError;
use crate::model::api::{ActionResult, NodeGroup, Outcome, Plan, Snapshot};
use crate::model::k8s::Node;
use crate::model::state::{Change, GroupRead, Presence, SENDING, Writes};
use crate::model::{Text, Time};

/// A write that waits longer for its turn is left to a later plan. Otherwise its result could come so late that the
/// planner takes it for timed out, and locks the group.
const LONGEST_WAIT: i64 = SENDING / 2;

pub struct WriteQueue {
    context: Arc<Context>,
    /// By group: those that have been sent, for as long as that matters.
    sent: BTreeMap<Text, Writes>,
    waiting: Vec<CloudCall>,
    /// The groups for whose answer a task waits.
    busy: HashSet<Text>,
    /// By group.
    announcements: HashMap<Text, Announcement>,
}

impl WriteQueue {
    pub fn new(context: &Arc<Context>, sent: BTreeMap<Text, Writes>) -> Self {
        let (waiting, busy, announcements) = Default::default();
        Self { context: context.clone(), sent, waiting, busy, announcements }
    }

    /// If the actuator dies now, those that are waiting are never sent. So the journal has them as skipped.
    pub fn enter_into(&self, journal: &mut Journal) {
        journal.writes.clone_from(&self.sent);
        journal.results.extend(self.waiting.iter().map(skipped));
    }

    pub fn push(&mut self, call: CloudCall, plan: &Plan) {
        self.announcements.extend(Announcement::of(&call, plan, &self.context).map(|it| (call.group.clone(), it)));
        self.waiting.push(call);
    }

    /// Returns the calls whose turn it is, each with the time of its first try. They count as sent from now on.
    pub fn take_due(&mut self, results: &mut Vec<ActionResult>) -> Vec<(CloudCall, Time)> {
        let mut due = Vec::new();
        for call in std::mem::take(&mut self.waiting) {
            let writes = self.sent.entry(call.group.clone()).or_default();
            if call.snapshot.now.is_some_and(|planned_at| self.context.now() >= planned_at.plus(LONGEST_WAIT)) {
                self.announcements.remove(&call.group);
                results.push(skipped(&call));
            } else if self.busy.contains(&call.group) {
                self.waiting.push(call);
            } else if writes.admit(&call.change, call.spec().is_none_or(|group| group.quirks.resizes_by_delta)) {
                let first_tried_at = writes.send(call.action.id.clone(), call.change.clone(), self.context.now());
                self.busy.insert(call.group.clone());
                due.push((call, first_tried_at));
            } else {
                tracing::info!(group = %call.group, "group {} takes no write until its last one is settled", call.group);
                self.announcements.remove(&call.group);
                results.push(skipped(&call));
            }
        }
        due
    }

    pub fn finish(&mut self, call: &CloudCall, answer: &Result<(), WriteError>, results: &mut Vec<ActionResult>) {
        let group = &call.group;
        self.busy.remove(group);
        announcement::tell_answer(&self.context, call, answer);
        // The plan keeps the zones even only if the group's terminates succeed in their order.
        if answer.is_err() && call.spec().is_some_and(|spec| spec.scale_down.rebalances_zones) {
            results.extend(self.waiting.extract_if(.., |other| other.group == *group).map(|it| skipped(&it)));
        }
        if let Some(result) = call.result(answer) {
            self.sent.entry(group.clone()).or_default().note_result(&result, self.context.now());
            results.push(result);
        }
        self.announce();
    }

    /// Moves the writes on by what the snapshot's read of the cloud shows.
    pub fn observe(&mut self, snapshot: &Snapshot) {
        let at = snapshot.groups_read_at.unwrap_or(Time::LONG_AGO);
        for (name, writes) in &mut self.sent {
            let Some(group) = snapshot.group(name) else {
                writes.forget_old(at);
                continue;
            };
            let find =
                |id: &str| group.instances.iter().find(|it| it.provider_id == id).map_or(Presence::Gone, Presence::of);
            let target = group.target_size.unwrap_or_default();
            writes.observe(&GroupRead { at, target, write_seconds: group.write_seconds(), find: &find });
        }
        self.sent.retain(|_, writes| !writes.is_empty());
        self.announce();
    }

    fn announce(&mut self) {
        for (group, announcement) in std::mem::take(&mut self.announcements) {
            let is_waiting = self.waiting.iter().any(|call| call.group == group);
            let writes = self.sent.get(&group).into_iter().flat_map(Writes::iter).filter(|_| !is_waiting);
            let mut tries = writes.filter(|write| write.change == announcement.change());
            if tries.clone().any(|write| write.has_landed()) {
                announcement.make(&self.context, &group);
            } else if is_waiting || tries.any(|write| write.may_take_effect()) {
                self.announcements.insert(group, announcement);
            }
        }
    }

    /// Whether a write that was sent, or is about to be, may end the Node's instance.
    pub fn could_end(&self, group: &NodeGroup, instance: &Text, node: &Node) -> bool {
        let is_about_it =
            |call: &CloudCall| matches!(&call.change, Change::Terminate { instance: it, .. } if it == instance);
        let members = group.alive().count() as i64;
        self.waiting.iter().any(is_about_it)
            || self.sent.get(&group.name).is_some_and(|writes| writes.could_end(instance, node.created(), members))
    }

    /// A write that may still land could end an instance that is booting.
    pub fn could_lose_an_instance(&self) -> bool {
        self.sent.values().flat_map(Writes::iter).any(|write| !write.is_raise() && write.may_take_effect())
    }
}

fn skipped(call: &CloudCall) -> ActionResult {
    ActionResult::new(&call.action.id, Outcome::Skipped)
}
