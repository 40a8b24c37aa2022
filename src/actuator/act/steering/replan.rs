//! Plans again between the loop's cycles, when a Node has come or a pod was bound elsewhere than planned.
//!
//! Such a plan only moves nominations. So it can take the groups as the loop last read them, and waits for no cloud.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};
use tracing::{Instrument, info_span};

use super::Basis;
use crate::actuator::context::Context;
use crate::actuator::observe::{NodesByInstance, drop_untried_pods};
use crate::model::api::Snapshot;

/// From a new Node to the plan that gives it pods.
const REACTION_TIME: Duration = Duration::from_secs(1);

pub async fn run(context: &Context) {
    loop {
        context.steering.drift.notified().await;
        let began = Instant::now();
        // The loop meets the same failure, and reports it.
        if let Err(error) = replan(context).instrument(info_span!("steer")).await {
            tracing::debug!("cannot plan for steering: {error:#}");
        }
        sleep(rest_after(began.elapsed())).await;
    }
}

/// Half of the time is left to others who call the service, as far as a Node that came just too late for one plan still
/// gets the next in time. The loop needs no rest: it gets its turn in order.
fn rest_after(plan: Duration) -> Duration {
    plan.min(REACTION_TIME.saturating_sub(2 * plan))
}

async fn replan(context: &Context) -> Result<()> {
    let Ok(term) = context.leadership.term() else { return Ok(()) };
    let turn = context.steering.turn(term).await;
    let Some(basis) = turn.basis() else { return Ok(()) };
    let mut snapshot = present_snapshot(context, basis)?;
    turn.recall(&mut snapshot);

    let snapshot = Arc::new(snapshot);
    let began = Instant::now();
    let plan = context.planner.plan(snapshot.clone()).await?;
    context.metrics.record_duration("steer", began.elapsed());
    turn.adopt(&snapshot, &plan, true);
    Ok(())
}

/// The cluster as it is now, with the groups at the sizes that the loop gave them.
fn present_snapshot(context: &Context, basis: &Basis) -> Result<Snapshot> {
    let view = context.cluster.view()?;
    let nodes = NodesByInstance::new(&view, &*context.provider);
    let mut node_groups = basis.snapshot.node_groups.clone();
    for group in &mut node_groups {
        if let Some((_, target)) = basis.raised.iter().find(|(name, _)| *name == group.name) {
            group.target_size = Some(*target);
            group.resized_at = Some(basis.raised_at);
        }
        for instance in &mut group.instances {
            if let Some(node) = nodes.of(instance) {
                instance.node_name = node.name().clone();
            }
        }
    }
    let mut options = basis.snapshot.options.clone();
    options.scale_down.enabled = Some(false);
    let now = context.now();
    let bought_in_vain = basis.snapshot.bought_in_vain.clone();
    let provisioning_requests = basis.snapshot.provisioning_requests.clone();
    let capacity_buffers = basis.snapshot.capacity_buffers.clone();
    let mut snapshot = Snapshot {
        now: Some(now),
        options,
        node_groups,
        bought_in_vain,
        provisioning_requests,
        capacity_buffers,
        ..view
    };
    drop_untried_pods(&mut snapshot, now);
    Ok(snapshot)
}
