//! What the loop and its tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashSet;
use tokio::time::Instant;

use super::act::steering::Steering;
use super::lease::Leadership;
use super::objections::Objections;
use super::report::events::Events;
use super::report::history::History;
use super::report::metrics::Metrics;
use super::{Flags, Planner};
use crate::cloud::Provider;
use crate::kubernetes::{Kubernetes, Subject};
use crate::model::{Text, Time};

/// The world outside the actuator.
pub struct Surroundings {
    pub cluster: Arc<dyn Kubernetes>,
    pub provider: Arc<dyn Provider>,
    pub planner: Arc<dyn Planner>,
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
}

pub struct Context {
    pub flags: Flags,
    pub cluster: Arc<dyn Kubernetes>,
    pub provider: Arc<dyn Provider>,
    pub planner: Arc<dyn Planner>,
    clock: Box<dyn Fn() -> Time + Send + Sync>,
    pub leadership: Leadership,
    pub events: Events,
    pub metrics: Metrics,
    pub objections: Objections,
    pub steering: Steering,
    loop_state: Mutex<LoopState>,
    history: Mutex<History>,
}

/// Why nothing may be written to a group or its nodes just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("the Lease is lost, or scaling is paused")]
    NoCharge,
    #[error("the last loop made no plan")]
    Stalled,
}

/// How the loop is doing.
pub struct LoopState {
    pub last_run: Instant,
    pub failing_since: Option<Instant>,
    /// The last cycle made no plan.
    pub is_stalled: bool,
    pub paused_groups: HashSet<Text>,
}

impl Context {
    pub fn new(flags: Flags, Surroundings { cluster, provider, planner, clock }: Surroundings, events: Events) -> Self {
        let loop_state = LoopState {
            last_run: Instant::now(),
            failing_since: None,
            is_stalled: false,
            paused_groups: HashSet::default(),
        };
        Self {
            leadership: Leadership::new(flags.holds_a_lease()),
            flags,
            cluster,
            provider,
            planner,
            clock,
            events,
            metrics: Metrics::new(),
            objections: Objections::default(),
            steering: Steering::default(),
            loop_state: Mutex::new(loop_state),
            history: Mutex::default(),
        }
    }

    pub fn now(&self) -> Time {
        (self.clock)()
    }

    pub fn loop_state(&self) -> MutexGuard<'_, LoopState> {
        self.loop_state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether this term may act on the group at all.
    pub fn check_charge(&self, term: u64, group: &Text) -> Result<(), Obstacle> {
        let has_charge = self.leadership.term() == Ok(term)
            && !self.flags.dry_run
            && !self.loop_state().paused_groups.contains(group);
        if has_charge { Ok(()) } else { Err(Obstacle::NoCharge) }
    }

    /// To be asked just before every write.
    pub fn check_may_write(&self, term: u64, group: &Text) -> Result<(), Obstacle> {
        self.check_charge(term, group)?;
        if self.loop_state().is_stalled { Err(Obstacle::Stalled) } else { Ok(()) }
    }

    pub fn health(&self) -> Result<(), &'static str> {
        let state = self.loop_state();
        if state.last_run.elapsed() > self.flags.max_inactivity + self.flags.scan_interval {
            Err("the loop has stopped")
        } else if self.leadership.cut_off_for() > 2 * self.flags.election.leader_elect_lease_duration {
            Err("the Lease cannot be read or written; the log says why")
        } else if state.failing_since.is_some_and(|since| since.elapsed() > self.flags.max_failing_time) {
            Err("the loop keeps failing; the log says why")
        } else {
            Ok(())
        }
    }

    /// Events about groups go on the status ConfigMap, as Cluster Autoscaler's do.
    pub fn status_subject(&self) -> Subject {
        let namespace = self.flags.namespace.as_str().into();
        let name = self.flags.status_config_map_name.as_str().into();
        Subject { kind: "ConfigMap", namespace, name, uid: Text::default() }
    }
}
