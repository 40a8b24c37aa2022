//! Where the API server has refused to let deletion costs be written.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::kubernetes::PodWrite;
use crate::model::Text;

const RETRY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Denials {
    /// By namespace, since a webhook may guard only some.
    at: HashMap<Text, Instant>,
    has_written: bool,
}

impl Denials {
    pub fn note(&mut self, namespace: &str, answer: &PodWrite) {
        match answer {
            PodWrite::Written => self.has_written = true,
            PodWrite::PodChanged => {}
            PodWrite::Forbidden(why) => {
                if self.at.is_empty() {
                    tracing::warn!("pods get no deletion cost, so consolidation will evict more of them: {why}");
                }
                self.at.retain(|_, at| at.elapsed() < RETRY);
                self.at.insert(namespace.into(), Instant::now());
            }
        }
    }

    pub fn includes(&self, namespace: &str) -> bool {
        self.at.get(namespace).is_some_and(|at| at.elapsed() < RETRY)
    }

    /// As far as is known, the right is missing altogether.
    pub fn are_total(&self) -> bool {
        !self.has_written && self.at.values().any(|at| at.elapsed() < RETRY)
    }
}
