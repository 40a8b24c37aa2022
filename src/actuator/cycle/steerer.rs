//! Plans again between the loop's cycles, when a Node has come or a pod was bound elsewhere than planned.
//!
//! Such a plan only moves nominations. So it can take the groups as the loop last read them, and waits for no cloud.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, info_span};

use super::cloud_reads::Reads;
use crate::actuator::act::Term;
use crate::actuator::context::Context;

/// From a new Node to the plan that gives it pods.
const REACTION_TIME: Duration = Duration::from_secs(1);

pub struct Steerer {
    /// Those of the loop's last plan.
    pub reads: Option<Reads>,
    rests_until: Instant,
}

impl Steerer {
    pub fn new() -> Self {
        Self { reads: None, rests_until: Instant::now() }
    }

    /// Completes when such a plan is due. Safe to cancel.
    pub async fn wait(&self, context: &Context) {
        sleep_until(self.rests_until).await;
        context.steering.drift.notified().await;
    }

    pub async fn steer(&mut self, context: &Context, term: &mut Term) {
        let began = Instant::now();
        // The loop meets the same failure, and reports it.
        if let Err(error) = self.plan(context, term).instrument(info_span!("steer")).await {
            tracing::debug!("cannot plan for steering: {error:#}");
        }
        // Half of the time is left to others who call the service, as far as a Node that came just too late for one plan
        // still gets the next in time.
        let took = began.elapsed();
        self.rests_until = Instant::now() + took.min(REACTION_TIME.saturating_sub(2 * took));
    }

    async fn plan(&self, context: &Context, term: &mut Term) -> Result<()> {
        let Some(reads) = &self.reads else { return Ok(()) };
        let mut snapshot = reads.snapshot(context, &term.journal)?;
        snapshot.options.only_steers = true;
        let snapshot = Arc::new(snapshot);
        let began = Instant::now();
        let plan = context.planner.plan(snapshot.clone()).await?;
        context.metrics.record_duration("steer", began.elapsed());
        context.steering.adopt(&snapshot, &plan, term.number());
        term.journal.state = plan.state;
        Ok(())
    }
}
