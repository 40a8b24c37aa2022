//! Watches for the pod that takes an evicted one's place.

use std::time::Duration;

use anyhow::Result;
use foldhash::HashSet;
use tokio::time::Instant;

use crate::actuator::context::Context;
use crate::model::Text;
use crate::model::api::Snapshot;
use crate::model::k8s::Pod;

/// Beyond the evicted pod's grace period, since some controllers make a successor only once it is gone.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub struct Successor {
    evicted: Pod,
    /// The UIDs of its controller's pods before the eviction.
    earlier: HashSet<Text>,
    deadline: Instant,
}

pub enum Arrival {
    Awaited,
    /// It is bound, or none comes.
    Over,
    Refused,
}

impl Successor {
    /// Call before the eviction. `None` if nothing will make the pod again.
    pub fn of(context: &Context, pod: &Pod, grace_seconds: i64) -> Result<Option<Self>> {
        if pod.metadata.controller().is_none() {
            return Ok(None);
        }
        let view = context.cluster.view()?;
        let earlier = siblings(&view, pod).map(|sibling| sibling.metadata.uid.clone()).collect();
        let deadline = Instant::now() + Duration::from_secs(grace_seconds.unsigned_abs()) + LONGEST_WAIT;
        Ok(Some(Self { evicted: pod.clone(), earlier, deadline }))
    }

    pub fn look(&self, context: &Context) -> Result<Arrival> {
        let view = context.cluster.view()?;
        let evicted = &self.evicted;
        let new: Vec<_> = siblings(&view, evicted).filter(|pod| !self.earlier.contains(&pod.metadata.uid)).collect();
        let is_refused = new.iter().any(|pod| pod.unschedulable().is_some());
        // Its rules, volumes or devices may keep the successor waiting until the old pod has ended.
        let may_pass_later =
            evicted.spec.affinity.is_some() || !evicted.spec.volumes.is_empty() || evicted.has_resource_claims();
        let is_late = Instant::now() >= self.deadline;
        Ok(if new.iter().any(|pod| pod.is_bound()) {
            Arrival::Over
        } else if is_refused && (is_late || !may_pass_later) {
            Arrival::Refused
        } else if is_late {
            Arrival::Over
        } else {
            Arrival::Awaited
        })
    }
}

fn siblings<'v>(view: &'v Snapshot, pod: &'v Pod) -> impl Iterator<Item = &'v Pod> {
    let is_sibling = |other: &&Pod| {
        other.metadata.controller() == pod.metadata.controller()
            && other.metadata.namespace() == pod.metadata.namespace()
    };
    view.pods.each().filter(is_sibling)
}
