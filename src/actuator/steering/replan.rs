//! Plans again between the loop's cycles, when a Node has come or a pod was bound elsewhere than planned.
//!
//! Such a plan only moves nominations. So it can take the groups as the loop last read them, and waits for no cloud.

use std::sync::Arc;

use anyhow::Result;
use tokio::time::{Instant, sleep};
use tracing::{Instrument, info_span};

use crate::actuator::Context;
use crate::actuator::gather::{NodesByMachine, drop_untried_pods};
use crate::actuator::resize::Resize;
use crate::model::Time;
use crate::model::api::{NodeGroup, Options, Snapshot};

/// What the loop's last plan rested on, besides the cluster.
pub struct Basis {
    term: u64,
    groups: Vec<NodeGroup>,
    options: Options,
}

impl Basis {
    /// The groups have the sizes that the plan is about to give them.
    pub fn new(term: u64, snapshot: &Snapshot, resizes: &[Resize], now: Time) -> Self {
        let (mut groups, mut options) = (snapshot.node_groups.clone(), snapshot.options.clone());
        for resize in resizes.iter().filter(|resize| resize.to > resize.from) {
            for group in groups.iter_mut().filter(|group| group.name == resize.group) {
                (group.target_size, group.resized_at) = (Some(resize.to), Some(now));
            }
        }
        options.scale_down.enabled = Some(false);
        Self { term, groups, options }
    }
}

pub async fn run(context: &Context) {
    loop {
        context.steering.drift.notified().await;
        let began = Instant::now();
        // The loop meets the same failure, and reports it.
        if let Err(error) = replan(context).instrument(info_span!("steer")).await {
            tracing::debug!("cannot plan for steering: {error:#}");
        }
        // This leaves half of the time to the loop and to others who call the service.
        sleep(began.elapsed()).await;
    }
}

async fn replan(context: &Context) -> Result<()> {
    let Ok(term) = context.leadership.term() else { return Ok(()) };
    let turn = context.steering.turn(term).await;
    let is_steering = context.steering.wishes_of(term).is_some_and(|wishes| wishes.are_in_force());
    let Some(basis) = turn.basis.as_ref().filter(|basis| basis.term == term && is_steering) else { return Ok(()) };

    let (view, now, mut node_groups) = (context.cluster.view()?, (context.clock)(), basis.groups.clone());
    let nodes = NodesByMachine::new(&view, &*context.provider);
    for instance in node_groups.iter_mut().flat_map(|group| &mut group.instances) {
        if let Some(node) = nodes.of(instance) {
            instance.node_name = node.name().clone();
        }
    }
    let mut snapshot = Snapshot { now: Some(now), options: basis.options.clone(), node_groups, ..view };
    drop_untried_pods(&mut snapshot, now);
    turn.recall(&mut snapshot);

    let (snapshot, began) = (Arc::new(snapshot), Instant::now());
    let plan = context.planner.plan(snapshot.clone()).await?;
    context.metrics.record_duration("steer", began.elapsed());
    turn.adopt(&snapshot, &plan, true);
    Ok(())
}
