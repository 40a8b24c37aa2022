//! What the loop and its tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

use super::events::Events;
use super::history::History;
use super::lease::Leadership;
use super::metrics::Metrics;
use super::{Flags, Planner};
use crate::cloud::Provider;
use crate::cluster::{Kubernetes, Subject};
use crate::model::{Text, Time};

/// A drain goes on only while plans do: without them, nobody would add a node for the pods that it evicts.
const LONGEST_BLINDNESS: Duration = Duration::from_secs(60);

pub type Clock = Box<dyn Fn() -> Time + Send + Sync>;

pub struct Context {
    pub flags: Flags,
    pub cluster: Arc<dyn Kubernetes>,
    pub provider: Arc<dyn Provider>,
    pub planner: Arc<dyn Planner>,
    pub clock: Clock,
    pub leadership: Leadership,
    pub events: Events,
    pub metrics: Metrics,
    pub pulse: Mutex<Pulse>,
    pub history: Mutex<History>,
}

/// How the loop is doing.
pub struct Pulse {
    pub last_run: Instant,
    pub failing_since: Option<Instant>,
    pub paused_groups: HashSet<Text>,
}

impl Context {
    pub fn pulse(&self) -> MutexGuard<'_, Pulse> {
        self.pulse.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn may_write(&self, term: u64, group: &Text) -> bool {
        let pulse = self.pulse();
        self.leadership.term() == Ok(term)
            && !self.flags.dry_run
            && !pulse.paused_groups.contains(group)
            && pulse.failing_since.is_none_or(|since| since.elapsed() < LONGEST_BLINDNESS)
    }

    pub fn health(&self) -> Result<(), &'static str> {
        let pulse = self.pulse();
        if pulse.last_run.elapsed() > self.flags.max_inactivity + self.flags.scan_interval {
            Err("the loop has stopped")
        } else if pulse.failing_since.is_some_and(|since| since.elapsed() > self.flags.max_failing_time) {
            Err("the loop keeps failing; the log says why")
        } else {
            Ok(())
        }
    }

    /// Events about groups go on the status ConfigMap, as Cluster Autoscaler's do.
    pub fn status_subject(&self) -> Subject {
        let (namespace, name) =
            (self.flags.namespace.as_str().into(), self.flags.status_config_map_name.as_str().into());
        Subject { kind: "ConfigMap", namespace, name, uid: Text::default() }
    }
}
