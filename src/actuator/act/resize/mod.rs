//! Turns a plan's scale-ups into journalled writes, each sent by a task of its own.

mod announcement;
mod checks;
mod failed_targets;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use tokio::task::{JoinError, JoinSet};
use tracing::Instrument;

use super::ledger::{Decided, Ledger};
use crate::actuator::journal::{GroupRecord, Unanswered, Write};
use crate::actuator::report::decisions;
use crate::cloud::{self, Change, WriteError};
use crate::kubernetes::Subject;
use crate::model::{Text, Time};
use announcement::{Announcement, Purpose};
use failed_targets::FailedTargets;

/// A group's resize goes from top to bottom, and ends as soon as the cloud is known to have taken or refused it.
enum Phase {
    /// It is in the journal, and is sent once that has been saved.
    Journalled(Try),
    /// A task waits for the answer.
    Sent(Try),
    /// The answer was neither yes nor no. Reads will tell, and it may be journalled again as a repeat.
    Unconfirmed,
}

struct Resize {
    phase: Phase,
    /// Made once: when the cloud accepts it or, if that answer is lost, when a read shows it.
    announcement: Option<Announcement>,
}

struct Try {
    from: i64,
    to: i64,
    kind: TryKind,
    /// An earlier try that may still land, whatever becomes of this one.
    earlier: Option<Unanswered>,
    journalled_at: Time,
}

enum TryKind {
    /// If it is refused, nothing was written, and the record goes back to this.
    First { record_before: Box<GroupRecord> },
    /// An earlier try may have been applied, so a refusal undoes nothing.
    Repeat,
}

pub struct Answer {
    group: Text,
    result: Result<(), WriteError>,
}

#[derive(Default)]
pub struct Resizes {
    by_group: BTreeMap<Text, Resize>,
    tasks: JoinSet<Answer>,
    failed_targets: FailedTargets,
}

impl Resizes {
    /// Journals the resizes that can be made now. Returns, by group, why the plan's other scale-ups are held.
    pub fn choose(
        &mut self,
        ledger: &mut Ledger,
        decided: Decided,
        needless_growth: &HashSet<Text>,
    ) -> HashMap<Text, String> {
        let held = self.choose_scale_ups(ledger, decided, needless_growth);
        if !ledger.context.flags.dry_run {
            for group in decided.groups.iter().filter(|group| group.paused.is_none()) {
                let name = &group.spec.name;
                if let Some(write) = group.unapplied.as_ref().filter(|_| !ledger.is_writing(name)) {
                    self.journal_try(ledger, name, write.from, write.to, TryKind::Repeat);
                } else if let Some(resize) = self.failed_targets.resize(ledger, group, decided) {
                    self.journal_first_try(ledger, name, resize);
                }
            }
        }
        held
    }

    fn choose_scale_ups(
        &mut self,
        ledger: &mut Ledger,
        decided: Decided,
        needless_growth: &HashSet<Text>,
    ) -> HashMap<Text, String> {
        let mut held = HashMap::default();
        if decided.plan.scale_ups.is_empty() {
            return held;
        }
        let pods = decided.snapshot.pending_pods();
        let common_objection = checks::common_objection(decided);
        for scale_up in &decided.plan.scale_ups {
            let name = &scale_up.node_group;
            let group = decided.group(name);
            if let Some(why) = checks::objection(scale_up, decided).or(common_objection.clone()) {
                ledger.log_once(format!("not resizing group {name}: {why}"));
                held.insert(name.clone(), why);
            } else if !ledger.is_free(name) || group.is_some_and(|group| group.lags) {
                held.insert(name.clone(), "the cloud does not show its last resize or removal yet".into());
            } else if needless_growth.contains(name) {
                held.insert(name.clone(), "a drain is being cancelled, and that node has room for the pods".into());
            } else if ledger.context.flags.dry_run {
                if ledger.is_news(format!("resize of {name} to {}", scale_up.to)) {
                    let line = decisions::scale_up(scale_up, decided.plan, &pods);
                    tracing::info!(group = %name, from = scale_up.from, to = scale_up.to, "would resize {line}");
                }
            } else {
                let served = scale_up.nodes.iter().flat_map(|node| &node.pods).filter_map(|key| pods.get(key));
                let announcement = Announcement {
                    from: scale_up.from,
                    to: scale_up.to,
                    line: format!("resized {}", decisions::scale_up(scale_up, decided.plan, &pods)),
                    plan: ledger.context.history().next_number(),
                    purpose: Purpose::ScaleUp {
                        max: group.map_or(0, |group| group.spec.max_size),
                        pods: served.map(|pod| Subject::pod(pod)).collect(),
                    },
                };
                self.journal_first_try(ledger, name, announcement);
            }
        }
        held
    }

    fn journal_first_try(&mut self, ledger: &mut Ledger, group: &Text, announcement: Announcement) {
        let Announcement { from, to, .. } = announcement;
        let now = ledger.context.now();
        let record = ledger.record_mut(group);
        let record_before = Box::new(record.clone());
        record.write = Some(Write { from, to, at: now, ..Write::default() });
        record.target = to;
        if to > from {
            record.resized_at = Some(now);
            record.scaled_up_at = Some(now);
            record.given_up_at = None;
        }
        self.journal_try(ledger, group, from, to, TryKind::First { record_before });
        self.by_group.entry(group.clone()).and_modify(|resize| resize.announcement = Some(announcement));
    }

    fn journal_try(&mut self, ledger: &mut Ledger, group: &Text, from: i64, to: i64, kind: TryKind) {
        let now = ledger.context.now();
        let record = ledger.record_mut(group);
        let repeated =
            from == to || record.unanswered.is_some() || record.write.as_ref().is_some_and(|write| write.failed);
        let earlier = record.unanswered.replace(Unanswered { size: to, at: now, repeated });
        ledger.begin_write(group);
        let announcement = self.by_group.remove(group).and_then(|resize| resize.announcement);
        let phase = Phase::Journalled(Try { from, to, kind, earlier, journalled_at: now });
        self.by_group.insert(group.clone(), Resize { phase, announcement });
    }

    fn journalled(&self) -> impl Iterator<Item = (&Text, &Try)> {
        self.by_group.iter().filter_map(|(group, resize)| match &resize.phase {
            Phase::Journalled(attempt) => Some((group, attempt)),
            _ => None,
        })
    }

    /// The groups that are about to grow, with their new targets.
    pub fn raises(&self) -> Vec<(Text, i64)> {
        self.journalled().filter(|(_, it)| it.to > it.from).map(|(group, it)| (group.clone(), it.to)).collect()
    }

    pub fn has_first_try(&self) -> bool {
        self.journalled().any(|(_, attempt)| matches!(attempt.kind, TryKind::First { .. }))
    }

    /// The journal must have been saved.
    pub fn send_journalled(&mut self, ledger: &Ledger) {
        for (group, resize) in &mut self.by_group {
            resize.phase = match std::mem::replace(&mut resize.phase, Phase::Unconfirmed) {
                Phase::Journalled(attempt) => {
                    let Try { from, to, journalled_at, .. } = attempt;
                    let permit = ledger.permit(group, journalled_at);
                    let write = ledger.record(group).and_then(|record| record.write.as_ref());
                    let change = Change::Resize { from, to, decided_at: write.map_or(journalled_at, |write| write.at) };
                    let task = async move {
                        let provider = &*permit.context.provider;
                        let result = cloud::write(provider, &permit.group, change, &permit).await;
                        Answer { group: permit.group, result }
                    };
                    self.tasks.spawn(task.instrument(tracing::info_span!("resize", %group, from, to)));
                    Phase::Sent(attempt)
                }
                other => other,
            };
        }
    }

    /// `None` at once if no task runs.
    pub async fn next_answer(&mut self) -> Option<Result<Answer, JoinError>> {
        self.tasks.join_next().await
    }

    pub fn finish(&mut self, ledger: &mut Ledger, Answer { group, result }: Answer) {
        ledger.end_write(&group);
        let Some(Resize { phase: Phase::Sent(attempt), announcement }) = self.by_group.remove(&group) else { return };
        let Try { from, to, kind, earlier, .. } = attempt;
        if result.is_err() && to <= from {
            ledger.note_failure(&group);
        }
        let now = ledger.context.now();
        let record = ledger.record_mut(&group);
        match &result {
            Err(WriteError::Unknown(_)) => {}
            // This try may have set the size, so a read that shows it no longer tells that the earlier one has landed.
            Ok(()) | Err(WriteError::Failed(_)) => {
                record.unanswered = earlier.map(|it| Unanswered { repeated: true, ..it })
            }
            Err(_) => record.unanswered = earlier,
        }
        let Err(error) = result else {
            if let Some(write) = &mut record.write {
                write.accepted = true;
                // Reads may lag from now on, however long the tries took.
                write.at = now;
            }
            return match announcement {
                Some(announcement) => announcement.make(&ledger.context, &group),
                None => tracing::info!(%group, from, to, "sent the resize of group {group} from {from} to {to} again"),
            };
        };
        tracing::warn!(%group, from, to, "cannot resize group {group} from {from} to {to}: {error}");
        record.write.iter_mut().for_each(|write| write.failed |= matches!(error, WriteError::Failed(_)));
        match (&error, kind) {
            (WriteError::Stale(_) | WriteError::Refused { .. }, TryKind::First { record_before }) => {
                record.write = record_before.write;
                record.target = record_before.target;
                record.resized_at = record_before.resized_at;
                record.scaled_up_at = record_before.scaled_up_at;
            }
            _ => _ = self.by_group.insert(group, Resize { phase: Phase::Unconfirmed, announcement }),
        }
        if let WriteError::Refused { code, message, .. } = &error
            && to > from
        {
            record.fail(code, message, now);
        }
    }

    /// Also forgets the unconfirmed resizes that a read has shown, or that the journal has given up.
    pub fn announce_those_seen(&mut self, ledger: &Ledger) {
        self.by_group.retain(|group, resize| {
            let write = ledger.record(group).and_then(|record| record.write.as_ref());
            if let Some(announcement) = resize.announcement.take_if(|_| write.is_some_and(|write| write.seen)) {
                announcement.make(&ledger.context, group);
            }
            !matches!(resize.phase, Phase::Unconfirmed) || write.is_some_and(|write| !write.seen)
        });
    }

    pub fn is_idle(&self) -> bool {
        self.by_group.is_empty()
    }
}
