//! When the loop should look again before its interval is up.

use std::time::Duration;

use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep_until};

use crate::kubernetes::Activity;

/// A burst of refused pods is over after this much quiet.
const BURST_QUIET: Duration = Duration::from_millis(300);
/// A burst that goes on is not waited for longer than this.
const LONGEST_BURST: Duration = Duration::from_millis(1500);
/// While nodes arrive and pods are being bound, a plan would be out of date at once.
const ARRIVAL_QUIET: Duration = Duration::from_millis(1500);
const SHORTEST_GAP: Duration = Duration::from_secs(1);

pub struct Schedule {
    activity: Receiver<Activity>,
    seen: Activity,
    earliest: Instant,
    scheduled: Instant,
    /// When the first and the last refusal or guarded Node came that no plan has seen.
    burst: Option<(Instant, Instant)>,
    last_arrival: Option<Instant>,
    /// Arrivals matter only while pods wait.
    pub pods_wait: bool,
    /// A write may yet end an instance that is booting. Its Node must be tainted before it is Ready.
    pub guards_new_nodes: bool,
}

impl Schedule {
    pub fn new(activity: Receiver<Activity>) -> Self {
        let seen = *activity.borrow();
        let now = Instant::now();
        Self {
            activity,
            seen,
            earliest: now,
            scheduled: now,
            burst: None,
            last_arrival: None,
            pods_wait: false,
            guards_new_nodes: false,
        }
    }

    /// Call as a cycle begins. Returns the count of changes so far.
    pub fn reset(&mut self, interval: Duration) -> u64 {
        self.seen = *self.activity.borrow_and_update();
        self.earliest = Instant::now() + SHORTEST_GAP.min(interval);
        self.scheduled = Instant::now() + interval;
        self.burst = None;
        self.last_arrival = None;
        self.seen.changes
    }

    pub fn run_within(&mut self, delay: Duration) {
        self.scheduled = self.scheduled.min(Instant::now() + delay);
    }

    /// The same for a step that the plan waits for, and that need not keep the usual gap.
    pub fn hurry(&mut self, delay: Duration) {
        self.run_within(delay);
        self.earliest = self.earliest.min(self.scheduled);
    }

    /// Completes when the next cycle is due. Safe to cancel.
    pub async fn wait(&mut self) {
        loop {
            let burst_ends = self.burst.map(|(first, last)| (first + LONGEST_BURST).min(last + BURST_QUIET));
            let arrivals_end = self.last_arrival.filter(|_| self.pods_wait).map(|last| last + ARRIVAL_QUIET);
            let scheduled = arrivals_end.map_or(self.scheduled, |end| end.min(self.scheduled + 2 * ARRIVAL_QUIET));
            let due = burst_ends.map_or(scheduled, |end| end.min(scheduled)).max(self.earliest);
            tokio::select! {
                biased;
                () = sleep_until(due) => return,
                Ok(()) = self.activity.changed() => self.note(),
            }
        }
    }

    fn note(&mut self) {
        let activity = *self.activity.borrow_and_update();
        let now = Instant::now();
        if activity.refusals != self.seen.refusals
            || (self.guards_new_nodes && activity.new_nodes != self.seen.new_nodes)
        {
            self.burst = Some((self.burst.map_or(now, |(first, _)| first), now));
        }
        if activity.arrivals != self.seen.arrivals {
            self.last_arrival = Some(now);
        }
        self.seen = activity;
    }
}
