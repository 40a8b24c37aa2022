//! One pod's nomination, and when it may be written again.
//!
//! A failed attempt clears the pod's nomination, and any cleared nomination makes the scheduler try all waiting pods
//! again. Writing each one back at once would keep that going without end. So the round is allowed to end first.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::k8s::Pod;

/// The scheduler's round is over when it has cleared nothing for this long. By default it writes every 20 ms.
pub const QUIET: Duration = Duration::from_millis(100);
/// While nodes keep coming, the next one may open at any moment, so a pod waits only this long after its last nomination.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
/// In a lull the gap grows to this part of it. Once it is longer than a round, the round can end.
const LULL_PER_GAP: u32 = 4;
/// On an open node the room can be taken at any moment, so this many nominations do not wait.
const URGENT_NOMINATIONS: u32 = 10;
/// Every Node that joins can cost a few. Past this a pod is left to the scheduler.
const MOST_NOMINATIONS: u32 = 200;
/// How long the watch may take to show a write.
pub const WATCH_LAG: Duration = Duration::from_secs(2);

/// When the scheduler last had reason to try all waiting pods.
pub struct LastEvents {
    /// A pod lost its nomination.
    pub clearing: Instant,
    /// A Node joined or turned Ready.
    pub node: Instant,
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
        self.phase = if pod.steered_to.is_empty() { Phase::Absent } else { Phase::Held };
        had_one && pod.steered_to.is_empty()
    }

    pub fn is_being_written(&self) -> bool {
        matches!(self.phase, Phase::Writing { .. })
    }

    pub fn is_exhausted(&self) -> bool {
        self.nominations >= MOST_NOMINATIONS
    }

    pub fn must_wait(&self, is_node_open: bool, last: &LastEvents) -> bool {
        let is_urgent = is_node_open && self.to_an_open_node < URGENT_NOMINATIONS;
        let gap = SHORTEST_GAP.max(last.node.elapsed() / LULL_PER_GAP);
        !is_urgent && last.clearing.elapsed() < QUIET && self.has_written_within(gap)
    }

    fn has_written_within(&self, time: Duration) -> bool {
        self.last_write.is_some_and(|at| at.elapsed() < time)
    }
}
