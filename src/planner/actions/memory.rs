//! Opens the request's state, enters its results, and seals the state for the next request.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::drains::{Cancellation, cancel};
use crate::model::api::{ActionResult, Event, InvalidSnapshot, Outcome, ScaleDownOptions, Snapshot};
use crate::model::k8s::Taint;
use crate::model::state::{Change, Eviction, Life, Phase, State, Write};
use crate::model::{MINUTE, Text, Time, migration};
use crate::planner::inventory::cordons;
use crate::planner::trend;

/// The state's time tells since when a new instance can have been there, so it is not left to grow older than this.
const REFRESH: i64 = 5 * MINUTE;

pub struct Memory {
    pub now: Time,
    /// As the request has it.
    pub sent: State,
    /// With the request's results.
    pub state: State,
    /// What the results have caused.
    pub events: Vec<Event>,
}

impl Memory {
    pub fn recall(snapshot: &Snapshot) -> Result<Self, InvalidSnapshot> {
        let now = snapshot.now.ok_or_else(|| InvalidSnapshot::new("/now", "the snapshot has no time"))?;
        let sent = migration::state_of(snapshot, now)?;
        let mut memory = Self { now, state: sent.clone(), sent, events: Vec::new() };
        memory.state.limit_to(now, &snapshot.options.scale_down);
        let mut results = HashMap::default();
        for result in &snapshot.results {
            // Of two results for one action, the first counts.
            results.entry(&result.id).or_insert(result);
        }
        memory.note_writes(&results, &snapshot.options.scale_down);
        memory.note_drains(&results, snapshot);
        memory.state.cordons = cordons(snapshot, &memory.state.cordons, now);
        memory.state.load = trend::sampled(&memory.state.load, snapshot, now);
        Ok(memory)
    }

    /// A drain's taint counts from when it is asked for, or its node could be chosen again, or be given pods.
    pub fn with_expected_taints<'s>(&self, mut snapshot: Cow<'s, Snapshot>) -> Cow<'s, Snapshot> {
        let is_tainting =
            |node: &Text| self.state.drains.get(node).is_some_and(|it| matches!(it.phase, Phase::Tainting(_)));
        if self.state.drains.keys().any(is_tainting) {
            for node in snapshot.to_mut().nodes.iter_mut().filter(|node| is_tainting(node.name())) {
                Arc::make_mut(node).spec.taints.push(Taint::of_drain());
            }
        }
        snapshot
    }

    /// A state that has not changed keeps its text, so that the caller need not store it again. `needs_new_ids` tells
    /// of actions that leave no trace in it, and that a later plan may ask for anew.
    pub fn seal(&self, mut next: State, needs_new_ids: bool) -> Text {
        if needs_new_ids || next != self.sent || self.now >= self.sent.at.plus(REFRESH) {
            next.at = self.now.max(Time::from_unix_millis(self.sent.at.unix_millis().saturating_add(1)));
        }
        next.encode()
    }

    fn note_writes(&mut self, results: &HashMap<&Text, &ActionResult>, options: &ScaleDownOptions) {
        let mut answered = Vec::new();
        for (name, group) in &mut self.state.groups {
            let own: Vec<_> = group.writes.iter().filter_map(|write| results.get(&write.id).copied()).collect();
            for result in own {
                answered.extend(group.writes.note_result(result, self.now).map(|write| (name.clone(), write, result)));
            }
        }
        for (group, write, result) in answered {
            match &write.change {
                Change::Resize { .. } if write.is_raise() => self.note_raise(&group, &write, result),
                Change::Resize { .. } => {}
                Change::Terminate { instance, .. } => {
                    self.note_terminate(&group, instance, write.life, result, options)
                }
            }
        }
    }

    fn note_raise(&mut self, group: &Text, write: &Write, result: &ActionResult) {
        let state = &mut self.state;
        let record = state.groups.entry(group.clone()).or_default();
        match write.life {
            Life::Refused => record.fail(&code_of(result), &result.message, self.now, Some(write.asked_at)),
            // A replacement has not failed merely because the caller did nothing.
            Life::Skipped if !record.writes.iter().any(Write::may_land) => {
                state.disruptions.retain(|it| it.has_failed() || it.began_at != write.asked_at || !it.buys_from(group));
            }
            _ => {}
        }
    }

    fn note_terminate(
        &mut self,
        group: &Text,
        instance: &Text,
        life: Life,
        result: &ActionResult,
        options: &ScaleDownOptions,
    ) {
        let drained = self.state.drains.iter().find(|(_, it)| it.instance == *instance).map(|(node, _)| node.clone());
        let record = self.state.groups.entry(group.clone()).or_default();
        if life == Life::Done {
            record.denial = Text::default();
        }
        if life != Life::Refused {
            return;
        }
        // A denial stops the group's drains until a terminate works. A drained node is there to try that with, so any
        // refusal counts. For other instances only a missing right does.
        if drained.is_some() || result.code == ActionResult::FORBIDDEN {
            record.denial = words_of(result).into();
        }
        if let Some(node) = drained {
            let why = Cancellation::Failed(format!("its instance could not be terminated: {}", words_of(result)));
            self.events.extend(cancel(&mut self.state, &node, why, self.now, options));
        }
    }

    fn note_drains(&mut self, results: &HashMap<&Text, &ActionResult>, snapshot: &Snapshot) {
        let now = self.now;
        for node in snapshot.nodes.each().filter(|node| node.is_draining()) {
            let tainting = self.state.drains.get_mut(node.name()).filter(|it| matches!(it.phase, Phase::Tainting(_)));
            tainting.into_iter().for_each(|drain| drain.enter(Phase::Tainted, now));
        }
        let mut untainted = Vec::new();
        for (node, drain) in &mut self.state.drains {
            if let Phase::Tainting(id) = &drain.phase {
                untainted.extend(results.get(id).map(|result| (node.clone(), *result)));
            }
            for pod in &mut drain.pods {
                let Eviction::Asked { id, .. } = &pod.eviction else { continue };
                match results.get(id).map(|result| (result.outcome, result)) {
                    Some((Outcome::Done, _)) => pod.eviction = Eviction::Done { at: now },
                    Some((Outcome::Failed, result)) => {
                        pod.eviction = Eviction::Refused { why: words_of(result).into(), at: now }
                    }
                    Some((Outcome::Skipped, _)) => pod.eviction = Eviction::Skipped { at: now },
                    None => {}
                }
            }
        }
        for (node, result) in untainted {
            match result.outcome {
                Outcome::Done => {}
                // Its timer goes on, so the drain begins again after a rest.
                Outcome::Skipped => {
                    let resting = Phase::GivingBack("its taint was skipped".into());
                    self.state.drains.entry(node).and_modify(|drain| drain.enter(resting, now));
                }
                Outcome::Failed => {
                    let why = Cancellation::Outdated(words_of(result));
                    self.events.extend(cancel(&mut self.state, &node, why, now, &snapshot.options.scale_down));
                }
            }
        }
    }
}

fn code_of(result: &ActionResult) -> Text {
    if result.code.is_empty() { "Refused".into() } else { result.code.clone() }
}

fn words_of(result: &ActionResult) -> String {
    format!("{:.300}", if result.message.is_empty() { code_of(result) } else { result.message.clone() })
}
