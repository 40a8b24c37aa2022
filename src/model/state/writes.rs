//! The life of each write to a group: from its action, through its result, until reads of the cloud must show it.
//!
//! A resize is an absolute size, so one that lands late would undo a later write. A group therefore has one at a time.

use serde::{Deserialize, Serialize};

use crate::model::api::{ActionResult, Instance, InstanceState, Outcome};
use crate::model::{HOUR, MINUTE, Text, Time};

/// For how many seconds a read of the cloud may lag behind a write.
pub const SETTLING: i64 = 60;
/// For how many seconds after its snapshot's time an action may be sent.
pub const SENDING: i64 = 60;
/// How long a read may lag behind a terminate, which may itself have been 20 s under way.
pub const ENDING: i64 = 90;
/// Even after the cloud has taken a terminate, the instance is not waited for without end.
const LONGEST_ENDING: i64 = 15 * MINUTE;
const PAUSE_AFTER_SKIP: i64 = 5;
const PAUSE_AFTER_REFUSAL: i64 = 30;
const CLOCK_SKEW: i64 = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Change {
    Resize {
        from: i64,
        to: i64,
    },
    /// `from` is the group's target before it.
    Terminate {
        instance: Text,
        from: i64,
        keeps_target: bool,
        has_node: bool,
    },
}

/// A write begins as `Sent`. Its result, or a read that shows it, moves it on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Life {
    /// It has no result, and may still land.
    Sent,
    /// The same, but the size may be another try's, so no read can tell whether this one has landed.
    Masked,
    /// A resize that was turned away for now. It is still expected, since it is sent again at once.
    Throttled,
    /// It ended in a passing error. It may have been applied, but cannot land later.
    Interrupted,
    /// The cloud has taken it.
    Done,
    /// A read has shown it. A later one may still lag.
    Shown,
    /// Nothing was written, and it may be asked for again shortly.
    Skipped,
    /// Nothing was written, and asking again at once would not help.
    Refused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    /// Of its action.
    pub id: Text,
    pub change: Change,
    /// When the first try of the change was asked for.
    pub asked_at: Time,
    pub life: Life,
    /// When this try was asked for, or got its result.
    pub since: Time,
}

/// One group's writes, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Writes(Vec<Write>);

/// One read of a group from the cloud.
pub struct GroupRead<'a> {
    /// When it began.
    pub at: Time,
    pub target: i64,
    /// How many seconds after it was sent a write can still land.
    pub write_seconds: i64,
    /// By provider ID.
    pub find: &'a dyn Fn(&str) -> Presence,
}

pub enum Presence {
    Gone,
    Ending,
    Running { launched_at: Option<Time> },
}

impl Presence {
    pub fn of(instance: &Instance) -> Self {
        match instance.state {
            InstanceState::Terminating => Self::Ending,
            _ => Self::Running { launched_at: instance.launched_at },
        }
    }
}

impl Write {
    pub fn may_land(&self) -> bool {
        matches!(self.life, Life::Sent | Life::Masked)
    }

    pub fn has_landed(&self) -> bool {
        matches!(self.life, Life::Done | Life::Shown)
    }

    pub fn has_failed_for_now(&self) -> bool {
        matches!(self.life, Life::Throttled | Life::Interrupted)
    }

    /// It has been applied, or that cannot be ruled out.
    pub fn may_take_effect(&self) -> bool {
        !matches!(self.life, Life::Skipped | Life::Refused)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.may_take_effect() && !self.has_landed()
    }

    pub fn is_raise(&self) -> bool {
        matches!(self.change, Change::Resize { from, to } if to > from)
    }

    pub fn instance(&self) -> Option<&Text> {
        match &self.change {
            Change::Terminate { instance, .. } => Some(instance),
            Change::Resize { .. } => None,
        }
    }

    /// When it would show in every read, if it were ever to land.
    pub fn end_of_doubt(&self, write_seconds: i64) -> Time {
        self.since.plus(SENDING + write_seconds + SETTLING)
    }

    /// Until then a read that lacks a resize is taken to lag. One without a result gets time for a second try.
    pub fn expected_until(&self) -> Time {
        match self.life {
            Life::Sent | Life::Masked => self.asked_at.plus(2 * SETTLING),
            Life::Throttled | Life::Interrupted => self.asked_at.plus(SETTLING),
            Life::Done | Life::Shown => self.since.plus(SETTLING),
            Life::Skipped | Life::Refused => Time::LONG_AGO,
        }
    }

    /// Whether the read's target is from before this resize. `decrements` are those of the terminates since.
    fn is_ahead_of(&self, read: &GroupRead, decrements: i64) -> bool {
        let Change::Resize { from, to } = self.change else { return false };
        if to > from { read.target < to.saturating_sub(decrements) } else { to < from && read.target == from }
    }

    fn observe_resize(&mut self, to: i64, has_twin: bool, read: &GroupRead) {
        // Just after a target is taken back, a read that lags behind the raise shows the same size.
        let is_telling = self.is_raise() || read.at >= self.since.plus(SETTLING);
        match self.life {
            Life::Sent if read.target == to && has_twin => self.life = Life::Masked,
            Life::Sent if read.target == to && is_telling => (self.life, self.since) = (Life::Shown, read.at),
            Life::Throttled | Life::Interrupted | Life::Done if !self.is_ahead_of(read, 0) => self.life = Life::Shown,
            _ => {}
        }
    }

    /// Returns when the write can be forgotten. `is_lowered` tells that the read's target shows the terminate.
    fn observe_terminate(&mut self, presence: Presence, is_lowered: bool, read: &GroupRead) -> Time {
        match presence {
            // It has gone, and the cloud has given its ID to a new one.
            Presence::Running { launched_at } if launched_at > Some(self.since.plus(CLOCK_SKEW)) => Time::LONG_AGO,
            Presence::Running { .. } if self.has_landed() => self.since.plus(LONGEST_ENDING),
            Presence::Running { .. } if self.may_land() => self.end_of_doubt(read.write_seconds),
            Presence::Running { .. } => self.since.plus(ENDING),
            // A lifecycle hook can keep it running, and its Node must stay empty meanwhile.
            Presence::Ending => {
                self.life = Life::Shown;
                self.since.plus(LONGEST_ENDING)
            }
            Presence::Gone => {
                // A read that lags may also be too old to show a new instance.
                if is_lowered || read.at >= self.since.plus(SETTLING) {
                    self.life = Life::Shown;
                }
                self.since.plus(ENDING)
            }
        }
    }
}

impl Writes {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Write> + Clone {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the change may be sent now. Only another try of the same size cannot undo a write that may still land.
    pub fn admit(&self, change: &Change, resizes_by_delta: bool) -> bool {
        let is_resize = matches!(change, Change::Resize { .. });
        let is_raise = matches!(change, Change::Resize { from, to } if to > from);
        self.0.iter().all(|write| match (&write.change, write.life) {
            (_, Life::Refused) => is_raise,
            (_, Life::Skipped) => is_raise || write.change != *change,
            (_, Life::Throttled) => write.change == *change,
            (Change::Resize { .. }, Life::Sent | Life::Masked | Life::Interrupted) => {
                write.change == *change && !resizes_by_delta
            }
            // A read that lags behind a lower size, or has never shown a higher one, could not tell what a terminate changed.
            (Change::Resize { .. }, Life::Done | Life::Shown) => {
                is_resize || (write.is_raise() && write.life == Life::Shown)
            }
            (Change::Terminate { .. }, Life::Sent | Life::Masked | Life::Interrupted) => false,
            (Change::Terminate { instance, .. }, Life::Done | Life::Shown) => {
                !matches!(change, Change::Terminate { instance: again, .. } if again == instance)
            }
        })
    }

    /// Returns the time of the change's first try.
    pub fn send(&mut self, id: Text, change: Change, now: Time) -> Time {
        let is_earlier_try = |it: &Write| it.change == change && (it.may_land() || it.has_failed_for_now());
        let asked_at = self.0.iter().find(|it| is_earlier_try(it)).map_or(now, |it| it.asked_at);
        self.0.retain(|it| it.change != change || it.may_land());
        let life = if matches!(change, Change::Resize { from, to } if from == to) { Life::Masked } else { Life::Sent };
        self.0.push(Write { id, change, asked_at, life, since: now });
        asked_at
    }

    /// Returns the write as the result leaves it, unless the result is another action's, comes twice, or is too late.
    pub fn note_result(&mut self, result: &ActionResult, now: Time) -> Option<Write> {
        let write = self.0.iter_mut().find(|write| write.id == result.id && write.may_land())?;
        write.since = now;
        write.life = match (result.outcome, result.code.as_str()) {
            (Outcome::Done, _) => Life::Done,
            (Outcome::Skipped, _) => Life::Skipped,
            (Outcome::Failed, ActionResult::UNAVAILABLE) if write.instance().is_some() => Life::Skipped,
            (Outcome::Failed, ActionResult::UNAVAILABLE) => Life::Throttled,
            (Outcome::Failed, ActionResult::INTERNAL_ERROR) => Life::Interrupted,
            (Outcome::Failed, _) => Life::Refused,
        };
        let write = write.clone();
        for twin in self.0.iter_mut().filter(|it| it.change == write.change && it.life == Life::Sent) {
            twin.life = if write.may_take_effect() { Life::Masked } else { Life::Sent };
        }
        Some(write)
    }

    /// Moves each write on by what the read shows, and forgets those that no longer matter.
    pub fn observe(&mut self, read: &GroupRead) {
        let tries: Vec<_> = self.0.iter().filter(|it| it.may_land()).map(|it| it.change.clone()).collect();
        // A lower target may then be from before the raise.
        let may_lag_behind_a_raise = self.0.iter().any(|write| write.is_raise() && write.may_take_effect());
        self.0.retain_mut(|write| {
            let end = match (write.change.clone(), write.life) {
                // Few instances without a Node are ended at a time, and the others must get their turn.
                (_, Life::Refused) | (Change::Terminate { has_node: false, .. }, Life::Skipped) => {
                    write.since.plus(PAUSE_AFTER_REFUSAL)
                }
                (_, Life::Skipped) => write.since.plus(PAUSE_AFTER_SKIP),
                (Change::Terminate { instance, from, .. }, _) => {
                    write.observe_terminate((read.find)(&instance), read.target < from && !may_lag_behind_a_raise, read)
                }
                (change @ Change::Resize { to, .. }, _) => {
                    write.observe_resize(to, tries.iter().filter(|it| **it == change).count() > 1, read);
                    if write.may_land() { write.end_of_doubt(read.write_seconds) } else { write.expected_until() }
                }
            };
            read.at < end
        });
    }

    /// For a group that is no longer read.
    pub fn forget_old(&mut self, now: Time) {
        self.0.retain(|write| now < write.since.plus(HOUR));
    }

    /// The last resize, if it is expected to show and the read lags behind it, and the target that is expected.
    pub fn unseen_resize(&self, read: &GroupRead) -> Option<(&Write, i64)> {
        let last = self.0.iter().rposition(|it| it.instance().is_none() && read.at < it.expected_until())?;
        let (write, later) = self.0[last..].split_first()?;
        let Change::Resize { to, .. } = write.change else { return None };
        let shrinks =
            |it: &&Write| matches!(it.change, Change::Terminate { keeps_target: false, .. }) && it.has_landed();
        let decrements = later.iter().filter(shrinks).count() as i64;
        write.is_ahead_of(read, decrements).then_some((write, to.saturating_sub(decrements)))
    }

    /// The last raise, if the read lacks it although its time is up. Ask before [`Self::observe`], which forgets it.
    pub fn unapplied_raise(&self, read: &GroupRead) -> Option<&Write> {
        let last = self.0.iter().rfind(|write| write.instance().is_none() && write.may_take_effect())?;
        let is_unchanged = matches!(last.change, Change::Resize { from, .. } if from == read.target);
        let is_overdue = last.life != Life::Shown && read.at >= last.expected_until();
        (last.is_raise() && is_unchanged && is_overdue && self.unseen_resize(read).is_none()).then_some(last)
    }

    /// The terminate of the instance that has been applied, or may be.
    pub fn terminate_of(&self, instance: &str) -> Option<&Write> {
        self.0.iter().find(|write| write.instance().is_some_and(|it| *it == instance) && write.may_take_effect())
    }

    /// Whether one may end the member, whose Node joined at that time. A lower size could reach any that came after it.
    pub fn could_end(&self, instance: &str, joined_at: Time, members: i64) -> bool {
        let could_reach_it = |write: &Write| {
            write.may_land()
                && joined_at >= write.asked_at
                && matches!(write.change, Change::Resize { to, .. } if to < members)
        };
        self.terminate_of(instance).is_some() || self.0.iter().any(could_reach_it)
    }

    pub(super) fn limit_to(&mut self, now: Time) {
        for write in &mut self.0 {
            write.asked_at = write.asked_at.min(now);
            write.since = write.since.min(now);
        }
    }
}

impl FromIterator<Write> for Writes {
    fn from_iter<I: IntoIterator<Item = Write>>(writes: I) -> Self {
        Self(writes.into_iter().collect())
    }
}
