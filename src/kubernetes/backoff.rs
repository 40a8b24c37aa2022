//! How long to leave an API server alone after a failure.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(1);

/// The wait doubles with each failure in a row.
pub struct Backoff {
    longest: Duration,
    last: Option<Duration>,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { longest, last: None }
    }

    /// Call after a failure.
    pub fn next_wait(&mut self) -> Duration {
        *self.last.insert(self.last.map_or(FIRST, |last| 2 * last).min(self.longest))
    }

    pub fn is_waiting(&self) -> bool {
        self.last.is_some()
    }

    pub fn reset(&mut self) {
        self.last = None;
    }
}
