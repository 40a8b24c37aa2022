//! When a pod may be nominated again.
//!
//! A failed attempt clears the pod's nomination, and any cleared nomination makes the scheduler try all waiting pods
//! again. Writing each one back at once would keep that going without end. So it is let die down first.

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

/// When a pod last lost its nomination, and when a Node last joined or turned Ready.
pub struct Stir {
    pub clearing: Instant,
    pub node: Instant,
}

/// The writes to one pod so far.
#[derive(Default)]
pub struct Pace {
    nominations: u32,
    to_an_open_node: u32,
    /// The pod as it was before the last write.
    last: Option<(Arc<Pod>, Instant)>,
}

impl Pace {
    pub fn note_write(&mut self, pod: &Arc<Pod>, is_nomination: bool, is_node_open: bool) {
        self.nominations += u32::from(is_nomination);
        self.to_an_open_node += u32::from(is_node_open);
        self.last = Some((pod.clone(), Instant::now()));
    }

    /// The watch has yet to show the last write.
    pub fn is_under_way(&self, pod: &Arc<Pod>) -> bool {
        self.last.as_ref().is_some_and(|(seen, at)| Arc::ptr_eq(seen, pod) && at.elapsed() < WATCH_LAG)
    }

    pub fn is_exhausted(&self) -> bool {
        self.nominations >= MOST_NOMINATIONS
    }

    pub fn must_wait(&self, is_node_open: bool, last: &Stir) -> bool {
        let is_urgent = is_node_open && self.to_an_open_node < URGENT_NOMINATIONS;
        let gap = SHORTEST_GAP.max(last.node.elapsed() / LULL_PER_GAP);
        !is_urgent && last.clearing.elapsed() < QUIET && self.last.as_ref().is_some_and(|(_, at)| at.elapsed() < gap)
    }
}
