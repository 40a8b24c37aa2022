//! With nothing pending, a large cluster is not planned again at every turn.

use std::time::Duration;

use tokio::time::Instant;

use crate::actuator::act::Decided;
use crate::actuator::observe::ReconciledGroup;
use crate::model::Text;
use crate::model::api::{KeptCode, Snapshot};

/// The rest after a plan is this many times as long as the plan took, up to the limits below.
const REST_PER_PLAN_TIME: u32 = 200;
const LONGEST_REST_AFTER_CHANGE: Duration = Duration::from_secs(60);
const LONGEST_REST: Duration = Duration::from_secs(300);

/// What the last plan rested on.
pub struct LastPlan {
    at: Instant,
    took: Duration,
    /// The count of changes that the watches had seen.
    changes: u64,
    groups: Vec<ReconciledGroup>,
    missing_groups: Vec<Text>,
    /// It had timers running, taints to change, or nodes on their way.
    is_in_motion: bool,
}

impl LastPlan {
    pub fn new(Decided { groups, snapshot, plan }: Decided, at: Instant, took: Duration, changes: u64) -> Self {
        let is_in_motion = !plan.scale_down.unneeded.is_empty()
            || !plan.scale_down.discouraged.is_empty()
            || plan.scale_down.kept.iter().any(|it| it.code == KeptCode::Leaving)
            || !plan.consolidation.state.since.is_empty()
            || snapshot.nodes.each().any(|node| node.is_discouraged())
            || plan.summary.pending_pods > 0
            || !snapshot.provisioning_requests.is_empty()
            || plan.reservations.iter().any(|it| it.coming > 0)
            || plan.node_groups.iter().any(|group| group.upcoming > 0 || group.backoff.is_some());
        Self {
            at,
            took,
            changes,
            groups: groups.to_vec(),
            missing_groups: snapshot.missing_groups.clone(),
            is_in_motion,
        }
    }

    pub fn still_holds(&self, changes: u64, groups: &[ReconciledGroup], snapshot: &Snapshot) -> bool {
        let could_differ = self.is_in_motion || changes != self.changes;
        let rest =
            if could_differ { (REST_PER_PLAN_TIME * self.took).min(LONGEST_REST_AFTER_CHANGE) } else { LONGEST_REST };
        self.groups == groups && self.missing_groups == snapshot.missing_groups && self.at.elapsed() < rest
    }
}
