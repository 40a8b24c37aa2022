//! With nothing pending, a large cluster is not planned again at every turn.

use std::time::Duration;

use tokio::time::Instant;

use crate::actuator::report::history::Decision;
use crate::model::api::{Plan, Snapshot};

/// The rest after a plan is this many times as long as the plan took, up to the limits below.
const REST_PER_PLAN_TIME: u32 = 200;
const LONGEST_REST_AFTER_CHANGE: Duration = Duration::from_secs(60);

pub struct LastPlan {
    pub decision: Decision,
    pub at: Instant,
    pub took: Duration,
    /// The count of changes that the watches had seen.
    pub changes: u64,
}

impl LastPlan {
    pub fn still_holds(&self, changes: u64, next: &Snapshot) -> bool {
        let Decision { snapshot, plan } = &self.decision;
        let rest = match plan.ask_again_seconds {
            ..=Plan::ROUTINE_SECONDS => Duration::ZERO,
            Plan::AT_REST_SECONDS.. if changes == self.changes => Duration::from_secs_f64(Plan::AT_REST_SECONDS),
            _ => (REST_PER_PLAN_TIME * self.took).min(LONGEST_REST_AFTER_CHANGE),
        };
        let is_alike = (&snapshot.node_groups, &snapshot.missing_groups, &snapshot.options)
            == (&next.node_groups, &next.missing_groups, &next.options);
        is_alike && self.at.elapsed() < rest && !next.pods.each().any(|pod| pod.is_pending())
    }

    /// A node's timer runs, so the next plan could remove it.
    pub fn could_remove(&self) -> bool {
        let Decision { snapshot, plan } = &self.decision;
        !plan.scale_down.unneeded.is_empty()
            || (snapshot.options.consolidation.enabled && !plan.consolidation.savings.is_empty())
    }

    /// When the plan wants the next, if that is sooner than the routine. A large cluster is given time to breathe.
    pub fn next_step_within(&self) -> Option<Duration> {
        let seconds = Some(self.decision.plan.ask_again_seconds).filter(|it| *it < Plan::ROUTINE_SECONDS)?;
        Some(Duration::try_from_secs_f64(seconds).unwrap_or_default().max(self.took))
    }
}
