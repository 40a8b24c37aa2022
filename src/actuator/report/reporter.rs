//! Tells of each cycle and each plan, wherever people look.

use std::sync::Arc;

use tokio::sync::watch::Sender;

use super::decisions::{self, Once, Refusals};
use super::history::Decision;
use super::status::{self, Status};
use super::{plan_events, pod_events};
use crate::actuator::context::Context;
use crate::model::api::{ActionCode, Call};
use crate::model::k8s::well_known::DRAINING;

pub struct Reporter {
    context: Arc<Context>,
    status: Sender<Status>,
    refusals: Refusals,
    dry_run_lines: Once,
    /// The last line logged about why nothing is done.
    obstacle: Option<String>,
}

impl Reporter {
    pub fn new(context: Arc<Context>, status: Sender<Status>) -> Self {
        Self { context, status, refusals: Refusals::default(), dry_run_lines: Once::default(), obstacle: None }
    }

    pub fn plan(&mut self, decision: &Decision) {
        let context = &self.context;
        let Decision { snapshot, plan } = decision;
        let (sections, counts) = status::sections(snapshot, plan);
        self.status.send_if_modified(|status| {
            status.probed_at = Some(context.now());
            status.sections.replace(sections) != status.sections
        });
        context.metrics.record_plan(snapshot, plan, counts);
        plan_events::tell(context, snapshot, plan);
        pod_events::tell(context, snapshot, plan, &mut self.refusals);
        if context.flags.dry_run {
            decisions::log_dry_run(plan, &mut self.dry_run_lines);
        }
        let has_effect = plan.actions.iter().any(|action| match &action.call {
            Call::Resize { .. } => action.code != ActionCode::Repeat,
            Call::Taint { taint, .. } => taint.key == DRAINING,
            _ => false,
        });
        context.history().record(decision.clone(), has_effect);
    }

    /// For a cycle that has worked.
    pub fn cycle(&mut self, obstacle: Option<String>) {
        let now = self.context.now();
        for activity in ["autoscaling", "scaleUp", "scaleDown"] {
            self.context.metrics.record_activity(activity, now);
        }
        self.status.send_if_modified(|status| {
            status.probed_at = Some(now);
            // The next heartbeat writes it.
            false
        });
        self.obstacle(obstacle);
    }

    pub fn obstacle(&mut self, obstacle: Option<String>) {
        if self.obstacle != obstacle {
            match &obstacle {
                Some(why) => tracing::warn!("{why}"),
                None => tracing::info!(dry_run = self.context.flags.dry_run, "running"),
            }
            self.set_obstacle(obstacle);
        }
    }

    /// For a wait that every start or every standby has, and that calls for no warning.
    pub fn wait(&mut self, why: String) {
        if self.obstacle.as_ref() != Some(&why) {
            tracing::info!("{why}");
            self.set_obstacle(Some(why));
        }
    }

    fn set_obstacle(&mut self, obstacle: Option<String>) {
        self.status.send_modify(|status| status.message = obstacle.clone().unwrap_or_default());
        self.context.history().obstacle.clone_from(&obstacle);
        self.obstacle = obstacle;
    }
}
