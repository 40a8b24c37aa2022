//! Runs the loop and the tasks beside it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::Flags;
use super::act::steering;
use super::context::{Context, Surroundings};
use super::cycle::Loop;
use super::lease::election::Candidate;
use super::report::events::{Events, Queues};
use super::report::status;

const LONGEST_RESIGNATION: Duration = Duration::from_secs(5);

pub struct Actuator {
    pub(super) context: Arc<Context>,
    queues: Queues,
}

impl Actuator {
    pub fn new(flags: Flags, surroundings: Surroundings) -> Self {
        let (events, queues) = Events::new();
        Self { context: Arc::new(Context::new(flags, surroundings, events)), queues }
    }

    /// Runs until `shutdown` completes. Dropping the future at any point is as safe as that.
    pub async fn run(self, identity: String, shutdown: impl Future<Output = ()>) {
        let Self { context, queues } = self;
        let flags = &context.flags;
        let (status, statuses) = tokio::sync::watch::channel(Default::default());
        let mut main_loop = Loop::new(context.clone(), status);
        let mut candidate = Candidate::new(context.clone(), identity);
        tokio::select! {
            biased;
            () = shutdown => {}
            () = candidate.campaign(), if flags.holds_a_lease() => {}
            () = main_loop.run() => {}
            () = steering::run(&context), if !flags.dry_run => {}
            () = queues.deliver((!flags.dry_run).then_some(&*context.cluster), flags.write_status_configmap) => {}
            () = status::publish(&context, statuses), if flags.write_status_configmap && !flags.dry_run => {}
        }
        // Its tasks must have stopped before another replica may start.
        drop(main_loop);
        if flags.holds_a_lease() && !matches!(timeout(LONGEST_RESIGNATION, candidate.resign()).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the Lease; it will run out by itself");
        }
    }
}
