//! What the loop and its tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use super::act::Denials;
use super::act::steering::Steering;
use super::lease::Leadership;
use super::report::events::Events;
use super::report::history::History;
use super::report::metrics::Metrics;
use super::{Flags, Planner};
use crate::cloud::{Provider, WriteError};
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
    pub steering: Steering,
    loop_state: Mutex<LoopState>,
    history: Mutex<History>,
    cost_denials: Mutex<Denials>,
}

/// How the loop is doing.
pub struct LoopState {
    pub last_run: Instant,
    pub failing_since: Option<Instant>,
    /// The last cycle made no plan.
    pub is_stalled: bool,
    pub is_paused: bool,
}

impl Context {
    pub fn new(flags: Flags, Surroundings { cluster, provider, planner, clock }: Surroundings, events: Events) -> Self {
        let loop_state =
            LoopState { last_run: Instant::now(), failing_since: None, is_stalled: false, is_paused: false };
        Self {
            leadership: Leadership::new(flags.holds_a_lease()),
            flags,
            cluster,
            provider,
            planner,
            clock,
            events,
            metrics: Metrics::new(),
            steering: Steering::default(),
            loop_state: Mutex::new(loop_state),
            history: Mutex::default(),
            cost_denials: Mutex::default(),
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

    pub fn cost_denials(&self) -> MutexGuard<'_, Denials> {
        self.cost_denials.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// To be asked just before every write.
    pub fn check_may_write(&self, term: u64) -> Result<(), WriteError> {
        let state = self.loop_state();
        if self.leadership.term() != Ok(term) || state.is_paused {
            Err(WriteError::Stale("the Lease is lost, or scaling is paused".into()))
        } else if state.is_stalled {
            Err(WriteError::Unavailable("the last loop made no plan".into()))
        } else {
            Ok(())
        }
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
