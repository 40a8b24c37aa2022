//! The actuator's journal in formats 1 and 2, in which it kept by itself what is now in `state`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::consolidation::FormerConsolidation;
use super::fields::FormerInVain;
use crate::model::state::{Change, Digest, FailureRecord, GroupState, Life, State, Timers, Write, Writes, stored};
use crate::model::{Text, Time};

stored! {
    struct Journal {
        groups: BTreeMap<Text, GroupRecord>,
        unneeded_since: Timers,
        removals_paused_until: Option<Time>,
        bought_in_vain: Vec<FormerInVain>,
        consolidation: FormerConsolidation,
        returned_pods: BTreeMap<Text, Time>,
    }

    struct GroupRecord {
        target: i64,
        write: Option<Resize>,
        unanswered: Option<Unanswered>,
        resized_at: Option<Time>,
        scaled_up_at: Option<Time>,
        failure: Option<FailureRecord>,
        given_up_at: Option<Time>,
        join_failed_at: Option<Time>,
        denial: Text,
        booting: Timers,
        found: Timers,
        lost: Timers,
        late: Vec<Digest>,
        /// By provider ID: the name of the Node that the instance has lost.
        former_nodes: BTreeMap<Text, Text>,
        ending: BTreeMap<Text, Ending>,
    }

    /// The last resize, for as long as reads could lag behind it.
    struct Resize {
        from: i64,
        to: i64,
        at: Time,
        seen: bool,
        accepted: bool,
    }

    /// A try that may still land.
    struct Unanswered {
        size: i64,
        at: Time,
        repeated: bool,
    }

    struct Ending {
        at: Time,
        accepted: bool,
        failed: bool,
        replaces: bool,
    }
}

pub fn from_format_2(text: &str, now: Time) -> serde_json::Result<State> {
    Ok(migrated(serde_json::from_str(text)?, now))
}

/// Format 1 has whole names where format 2 has digests, and does not tell whether a resize was answered.
pub fn from_format_1(text: &str, now: Time) -> serde_json::Result<State> {
    let digest_timers = |timers: &mut Value| {
        let named: BTreeMap<String, Time> = serde_json::from_value(timers.take())?;
        let digested: Timers = named.iter().map(|(name, time)| (Digest::of(name), *time)).collect();
        serde_json::to_value(digested).map(|digested| *timers = digested)
    };
    let mut stored: Value = serde_json::from_str(text)?;
    stored.get_mut("unneededSince").map(digest_timers).transpose()?;
    for group in stored.get_mut("groups").and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut()) {
        group.get_mut("booting").map(digest_timers).transpose()?;
        if let Some(late) = group.get_mut("late") {
            let names: Vec<String> = serde_json::from_value(late.take())?;
            *late = serde_json::to_value(names.iter().map(|name| Digest::of(name)).collect::<Vec<_>>())?;
        }
    }
    let mut journal: Journal = serde_json::from_value(stored)?;
    for record in journal.groups.values_mut() {
        let unseen = record.write.as_ref().filter(|write| !write.seen);
        record.unanswered = unseen.map(|write| Unanswered { size: write.to, at: write.at, repeated: false });
    }
    Ok(migrated(journal, now))
}

fn migrated(journal: Journal, now: Time) -> State {
    let mut state = State {
        groups: journal.groups.into_iter().map(|(name, record)| (name, migrated_group(record, now))).collect(),
        unneeded_since: journal.unneeded_since,
        removals_paused_until: journal.removals_paused_until,
        returned_pods: journal.returned_pods.keys().map(|pod| Digest::of(pod)).collect(),
        bought_in_vain: journal.bought_in_vain.iter().filter_map(FormerInVain::migrated).collect(),
        ..State::default()
    };
    journal.consolidation.add_to(&mut state);
    state
}

fn migrated_group(mut record: GroupRecord, now: Time) -> GroupState {
    let writes = writes(&record);
    // An instance whose Node was deleted was also counted as booting, from then on.
    for instance in record.former_nodes.keys().map(|instance| Digest::of(instance)) {
        record.lost.insert(instance, record.booting.get(instance).unwrap_or(now));
        record.booting.remove(instance);
    }
    GroupState {
        target: record.target,
        writes,
        unfilled_since: record.resized_at,
        scaled_up_at: record.scaled_up_at,
        failure: record.failure,
        given_up_at: record.given_up_at,
        join_failed_at: record.join_failed_at,
        denial: record.denial,
        booting: record.booting.iter().chain(record.found.iter()).collect(),
        lost: record.lost,
        late: record.late.iter().map(|it| (*it, record.booting.get(*it).unwrap_or(now))).collect(),
        ..GroupState::default()
    }
}

/// They have no IDs, since no result can come for them.
fn writes(record: &GroupRecord) -> Writes {
    let write = |change, asked_at, life, since| Write { id: Text::default(), change, asked_at, life, since };
    let unanswered = record.unanswered.iter().map(|it| {
        // Once the resize itself is forgotten, no read is expected to show it.
        let (from, asked_at) = record.write.as_ref().map_or((it.size, it.at), |resize| (resize.from, resize.at));
        let life = if it.repeated || from == it.size { Life::Masked } else { Life::Sent };
        write(Change::Resize { from, to: it.size }, asked_at.min(it.at), life, it.at)
    });
    let answered = record.write.iter().filter(|it| it.seen || it.accepted || record.unanswered.is_none()).map(|it| {
        let life = match it {
            Resize { seen: true, .. } => Life::Shown,
            Resize { accepted: true, .. } => Life::Done,
            _ => Life::Interrupted,
        };
        write(Change::Resize { from: it.from, to: it.to }, it.at, life, it.at)
    });
    let terminates = record.ending.iter().map(|(instance, it)| {
        let life = match it {
            Ending { accepted: true, .. } => Life::Done,
            Ending { failed: true, .. } => Life::Interrupted,
            _ => Life::Sent,
        };
        let (instance, from, keeps_target) = (instance.clone(), record.target, it.replaces);
        // `has_node` matters only once a terminate is skipped, which these cannot be.
        let change = Change::Terminate { instance, from, keeps_target, has_node: true };
        write(change, it.at, life, it.at)
    });
    terminates.chain(unanswered).chain(answered).collect()
}
