//! One pod's nomination, and when it may be written again.
//!
//! A failed attempt clears the pod's nomination, and any cleared nomination makes the scheduler try all waiting pods
//! again. Writing each one back at once would keep that going without end. So the round is allowed to end first, unless
//! a node is likely to open meanwhile: with none of its pods nominated, the scheduler would fill it at random.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::events::RecentEvents;
use crate::model::k8s::Pod;

/// The scheduler's round is over when it has cleared nothing for this long. By default it writes every 20 ms.
pub const QUIET: Duration = Duration::from_millis(100);
/// While nodes keep coming, the next one may open at any moment, so a pod waits only this long after its last nomination.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
/// In a lull the gap grows to this part of it. Once it is longer than a round, the round can end.
const LULL_PER_GAP: u32 = 4;
/// On an open node the room can be taken at any moment, so this many nominations do not wait.
const URGENT_NOMINATIONS: u32 = 10;
/// While nodes open in quick succession, a pod's first nominations do not wait either. The rest are kept for later nodes.
const NOMINATIONS_WITHOUT_WAITING: u32 = MOST_NOMINATIONS / 2;
/// Every Node that joins can cost a few. Past this a pod is left to the scheduler.
const MOST_NOMINATIONS: u32 = 200;
/// How long the watch may take to show a write.
pub const WATCH_LAG: Duration = Duration::from_secs(2);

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
    to_an_open_node: u32,
}

impl Nomination {
    pub fn note_write(&mut self, pod: &Arc<Pod>, nominates: bool, is_node_open: bool) {
        self.phase = Phase::Writing { before: pod.clone(), nominates };
        self.last_write = Some(Instant::now());
        self.nominations += u32::from(nominates);
        self.to_an_open_node += u32::from(is_node_open);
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

    pub fn must_wait(&self, is_node_open: bool, events: &RecentEvents) -> bool {
        let is_urgent = (is_node_open && self.to_an_open_node < URGENT_NOMINATIONS)
            || (events.are_nodes_opening_quickly() && self.nominations < NOMINATIONS_WITHOUT_WAITING);
        let gap = SHORTEST_GAP.max(events.lull() / LULL_PER_GAP);
        !is_urgent && events.last_clearing.elapsed() < QUIET && self.has_written_within(gap)
    }

    fn has_written_within(&self, time: Duration) -> bool {
        self.last_write.is_some_and(|at| at.elapsed() < time)
    }
}

#[cfg(test)]
mod tests {
    use super::super::events::OpenNodes;
    use super::*;

    /// A nomination that the scheduler has cleared right after each of its writes, as `nodes` opened.
    fn just_cleared(writes: u32, nodes: usize) -> (Nomination, RecentEvents) {
        let mut nomination = Nomination::default();
        (0..writes).for_each(|_| nomination.note_write(&Arc::default(), true, false));
        let mut events = RecentEvents::new();
        events.note_nodes(0, OpenNodes { untainted: 100, with_devices: 0 });
        events.note_nodes(0, OpenNodes { untainted: 100 + nodes, with_devices: 0 });
        (nomination, events)
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_single_node_the_schedulers_round_may_end() {
        let (nomination, events) = just_cleared(1, 1);
        assert!(nomination.must_wait(false, &events));
        tokio::time::advance(QUIET).await;
        assert!(!nomination.must_wait(false, &events));
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_waits_for_as_long_as_nodes_open_quickly() {
        let (mut nomination, mut events) = just_cleared(1, 3);
        assert!(!nomination.must_wait(false, &events));
        tokio::time::advance(Duration::from_secs(2)).await;
        nomination.note_write(&Arc::default(), true, false);
        events.last_clearing = Instant::now();
        assert!(nomination.must_wait(false, &events));
    }

    #[tokio::test(start_paused = true)]
    async fn quick_nodes_leave_a_pod_nominations_for_the_later_ones() {
        let (nomination, events) = just_cleared(NOMINATIONS_WITHOUT_WAITING, 3);
        assert!(nomination.must_wait(false, &events) && !nomination.is_exhausted());
    }
}
