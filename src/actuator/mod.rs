//! The actuator: it watches a cluster, asks the service for a plan, and applies it to the cloud. Decisions are the
//! planner's; what is here is the care that acting on them takes.

mod clearance;
mod client;
mod commands;
mod context;
mod control;
mod controls;
mod drain;
mod events;
mod flags;
mod gather;
mod history;
mod http;
mod journal;
mod lease;
mod metrics;
mod narrate;
mod observe;
mod permit;
mod progress;
mod remove;
mod resize;
mod status;
mod steering;
mod term;
mod terminate;
mod unregistered;
mod wake;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};

pub use client::Planner;
pub use commands::{Exit, snapshot, start};
pub use context::Clock;
pub use flags::Flags;

use crate::cloud::Provider;
use crate::kubernetes::Kubernetes;
use context::{Context, Pulse};

/// The world outside the actuator.
pub struct Surroundings {
    pub cluster: Arc<dyn Kubernetes>,
    pub provider: Arc<dyn Provider>,
    pub planner: Arc<dyn Planner>,
    pub clock: Clock,
}

pub struct Actuator {
    context: Arc<Context>,
    queues: events::Queues,
}

impl Actuator {
    pub fn new(flags: Flags, surroundings: Surroundings) -> Self {
        let Surroundings { cluster, provider, planner, clock } = surroundings;
        let (events, queues) = events::Events::new();
        let leadership = lease::Leadership::new(flags.holds_a_lease());
        let pulse = Mutex::new(Pulse {
            last_run: Instant::now(),
            failing_since: None,
            is_stalled: false,
            paused_groups: Default::default(),
        });
        let metrics = metrics::Metrics::new();
        Self {
            context: Arc::new(Context {
                flags,
                cluster,
                provider,
                planner,
                clock,
                leadership,
                events,
                metrics,
                clearances: Default::default(),
                steering: Default::default(),
                pulse,
                history: Mutex::default(),
            }),
            queues,
        }
    }

    /// Runs until `shutdown` completes. Dropping the future at any point is as safe as that.
    pub async fn run(self, identity: String, shutdown: impl Future<Output = ()>) {
        let Self { context, queues } = self;
        let (flags, (status, statuses)) = (&context.flags, tokio::sync::watch::channel(Default::default()));
        let mut control = control::Control::new(context.clone(), status);
        let mut candidate = lease::Candidate::new(context.clone(), identity);
        tokio::select! {
            biased;
            () = shutdown => {}
            () = candidate.campaign(), if flags.holds_a_lease() => {}
            () = control.run() => {}
            () = steering::run(&context), if !flags.dry_run => {}
            () = queues.deliver((!flags.dry_run).then_some(&*context.cluster)) => {}
            () = status::publish(&context, statuses), if flags.write_status_configmap && !flags.dry_run => {}
        }
        // Its tasks must have stopped before another replica may start.
        drop(control);
        if flags.holds_a_lease() && !matches!(timeout(Duration::from_secs(5), candidate.resign()).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the Lease; it will run out by itself");
        }
    }
}
