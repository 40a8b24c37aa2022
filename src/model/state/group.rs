//! What is remembered of one node group.

use super::{Digests, Timers, Writes};
use crate::model::{Text, Time};

stored! {
    /// Instances are known by the digests of their provider IDs.
    struct GroupState {
        /// The target that the last plan reckoned with.
        target: i64,
        writes: Writes,
        unfilled_since: Option<Time>,
        /// When the last raise was asked for that the cloud has taken.
        scaled_up_at: Option<Time>,
        /// When the last raise was asked for that was only to replace nodes. No pause follows such a one.
        replaced_at: Option<Time>,
        failure: Option<FailureRecord>,
        /// When a launch last failed in each zone that is dry.
        dry_zones: Timers,
        /// When the unfilled target was first taken for lost.
        given_up_at: Option<Time>,
        /// When that target was last asked for again.
        asked_again_at: Option<Time>,
        /// When a member was launched that never became usable, if no later one has joined.
        join_failed_at: Option<Time>,
        /// The cloud's words when it refused to end an instance, until it ends one.
        denial: Text,
        /// The instances that have a Node. `None` until a plan has seen the group.
        joined: Option<Digests>,
        /// When each instance that is booting was launched or, if the cloud does not tell, first seen.
        booting: Timers,
        /// For those that were seen to appear: an earlier time at which the group did not have them.
        absent_at: Timers,
        /// When each instance that has lost its Node was first seen without it.
        lost: Timers,
        /// When each instance was seen that came after `given_up_at`.
        late: Timers,
        /// Since when snapshots have lacked the group.
        missing_since: Option<Time>,
    }

    struct FailureRecord {
        code: Text,
        message: Text,
        at: Time,
        /// How many resizes in a row have failed. Each doubles the backoff.
        count: u32,
    }
}

impl GroupState {
    /// When the cloud last had reason to launch.
    pub fn asked_at(&self) -> Option<Time> {
        self.unfilled_since.max(self.scaled_up_at)
    }

    /// The count rises once for each resize, however often the cloud retries it. `asked_at` is that resize's time.
    pub fn fail(&mut self, code: &str, message: &str, at: Time, asked_at: Option<Time>) {
        let count = match &self.failure {
            Some(known) => known.count.saturating_add((Some(known.at) < asked_at).into()),
            None => 1,
        };
        let [code, message] = [format!("{code:.100}"), format!("{message:.300}")].map(Text::from);
        self.failure = Some(FailureRecord { code, message, at, count });
    }

    pub(super) fn limit_to(&mut self, now: Time) {
        let times = [
            &mut self.unfilled_since,
            &mut self.scaled_up_at,
            &mut self.given_up_at,
            &mut self.asked_again_at,
            &mut self.join_failed_at,
            &mut self.missing_since,
        ];
        let failed_at = self.failure.as_mut().map(|failure| &mut failure.at);
        times.into_iter().flatten().chain(failed_at).for_each(|time| *time = now.min(*time));
        [&mut self.booting, &mut self.absent_at, &mut self.lost, &mut self.late, &mut self.dry_zones]
            .into_iter()
            .for_each(|timers| timers.limit_to(now));
        self.writes.limit_to(now);
    }
}
