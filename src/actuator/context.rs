//! What the loop and its tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashSet;
use tokio::time::Instant;

use super::clearance::Clearances;
use super::events::Events;
use super::history::History;
use super::lease::Leadership;
use super::metrics::Metrics;
use super::steering::Steering;
use super::{Flags, Planner};
use crate::cloud::Provider;
use crate::kubernetes::{Kubernetes, Subject};
use crate::model::{Text, Time};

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
    pub clearances: Clearances,
    pub steering: Steering,
    pub pulse: Mutex<Pulse>,
    pub history: Mutex<History>,
}

/// How the loop is doing.
pub struct Pulse {
    pub last_run: Instant,
    pub failing_since: Option<Instant>,
    /// The last cycle made no plan.
    pub is_stalled: bool,
    pub paused_groups: HashSet<Text>,
}

impl Context {
    pub fn pulse(&self) -> MutexGuard<'_, Pulse> {
        self.pulse.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether this term may act on the group at all. A write also needs the loop not to be stalled.
    pub fn has_charge_of(&self, term: u64, group: &Text) -> bool {
        self.leadership.term() == Ok(term) && !self.flags.dry_run && !self.pulse().paused_groups.contains(group)
    }

    pub fn health(&self) -> Result<(), &'static str> {
        let pulse = self.pulse();
        if pulse.last_run.elapsed() > self.flags.max_inactivity + self.flags.scan_interval {
            Err("the loop has stopped")
        } else if self.leadership.cut_off_for() > 2 * self.flags.election.leader_elect_lease_duration {
            Err("the Lease cannot be read or written; the log says why")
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
