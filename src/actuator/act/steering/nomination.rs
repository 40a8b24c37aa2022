//! One pod's nomination, and when it may be written again.
//!
//! A failed attempt clears the pod's nomination, and any cleared nomination makes the scheduler try all waiting pods
//! again. Writing each one back at once would keep that going without end. But while a pod waits, its node may open and
//! be filled at random. The longer nothing has happened, the less likely that is, so the wait grows with the lull.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::k8s::Pod;

/// The scheduler's round is over when it has cleared nothing for this long. By default it writes every 20 ms.
pub const QUIET: Duration = Duration::from_millis(100);
/// Between two writes a pod waits for this part of the lull. Once that is longer than a round, the round ends.
const LULL_PER_WAIT: u32 = 4;
/// Every Node that joins can cost a few. Past this a pod is left to the scheduler.
const MOST_NOMINATIONS: u32 = 500;
/// How long the watch may take to show a write.
pub const WATCH_LAG: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct LastEvents {
    /// A pod lost its nomination.
    pub clearing: Instant,
    /// A Node joined, or a steered pod was bound.
    pub progress: Instant,
}

/// It goes round: absent, being written, held, and absent again when an attempt of the scheduler's fails.
#[derive(Default)]
enum Phase {
    #[default]
    Absent,
    /// The watch still shows the pod as it was before our write.
    Writing {
        before: Arc<Pod>,
        nominates: bool,
    },
    Held,
}

#[derive(Default)]
pub struct Nomination {
    phase: Phase,
    last_write: Option<Instant>,
    nominations: u32,
}

impl Nomination {
    pub fn note_write(&mut self, pod: &Arc<Pod>, nominates: bool) {
        self.phase = Phase::Writing { before: pod.clone(), nominates };
        self.last_write = Some(Instant::now());
        self.nominations += u32::from(nominates);
    }

    /// Follows what the watch shows of the pod. Returns whether the pod has lost its nomination.
    pub fn observe(&mut self, pod: &Arc<Pod>) -> bool {
        let had_one = match &self.phase {
            Phase::Writing { before, .. } if Arc::ptr_eq(before, pod) && self.has_written_within(WATCH_LAG) => {
                return false;
            }
            Phase::Writing { nominates, .. } => *nominates,
            Phase::Held => true,
            Phase::Absent => false,
        };
        self.phase = if pod.is_nominated_by_actuator { Phase::Held } else { Phase::Absent };
        had_one && !pod.is_nominated_by_actuator
    }

    pub fn is_being_written(&self) -> bool {
        matches!(self.phase, Phase::Writing { .. })
    }

    pub fn is_exhausted(&self) -> bool {
        self.nominations >= MOST_NOMINATIONS
    }

    pub fn must_wait(&self, last: LastEvents) -> bool {
        last.clearing.elapsed() < QUIET && self.has_written_within(last.progress.elapsed() / LULL_PER_WAIT)
    }

    fn has_written_within(&self, time: Duration) -> bool {
        self.last_write.is_some_and(|at| at.elapsed() < time)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    /// A nomination that was written `lull` after the last progress, and cleared 50 ms later.
    async fn cleared_after(lull: Duration) -> (Nomination, LastEvents) {
        let progress = Instant::now();
        advance(lull).await;
        let mut nomination = Nomination::default();
        nomination.note_write(&Arc::default(), true);
        advance(Duration::from_millis(50)).await;
        (nomination, LastEvents { clearing: Instant::now(), progress })
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_waits_while_nodes_join_or_pods_are_bound() {
        let (nomination, last) = cleared_after(Duration::from_millis(100)).await;
        assert!(!nomination.must_wait(last));
    }

    #[tokio::test(start_paused = true)]
    async fn in_a_lull_the_schedulers_round_may_end() {
        let (nomination, last) = cleared_after(Duration::from_secs(2)).await;
        assert!(nomination.must_wait(last));
        advance(QUIET).await;
        assert!(!nomination.must_wait(last));
    }
}
