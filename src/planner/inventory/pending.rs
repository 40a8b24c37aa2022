//! Which pending pods are worth a node.

use foldhash::HashSet;

use super::offerings::OfferingId;
use crate::fit::{Catalog, NodeId, ShapeId};
use crate::model::api::{Ignored, IgnoredCode, Options, Snapshot};
use crate::model::go::parse_go_duration;
use crate::model::k8s::Pod;
use crate::model::k8s::well_known::SCALE_UP_DELAY;
use crate::model::{Text, Time};

/// An index into the pending pods, which are oldest first.
pub type PodId = usize;

pub struct PendingPod<'a> {
    /// `namespace/name`.
    pub key: String,
    pub pod: &'a Pod,
    pub shape: ShapeId,
    /// Where the caller steers it, if that place still exists.
    pub target: Option<SteeringTarget>,
}

impl PendingPod<'_> {
    /// It is still on a draining node, and stands for its replacement.
    pub fn is_displaced(&self) -> bool {
        self.pod.is_bound()
    }

    /// Less is sooner. The scheduler tries pods of one priority in the order in which they last failed, and the write
    /// that reports a failure gives the pod its `resourceVersion`.
    pub fn place_in_queue(&self) -> Option<u64> {
        self.pod.metadata.version.parse().ok()
    }
}

/// A place that pods are steered to. The more definite ones come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SteeringTarget {
    Existing(NodeId),
    /// An upcoming node that has its Node. `member` is an index into the group's members.
    Registered {
        offering: OfferingId,
        member: usize,
    },
    /// A node that had no Node yet. Any of the group's will do.
    Planned {
        number: usize,
        offering: OfferingId,
    },
}

/// The pods on draining nodes that a controller will make again.
pub struct Displaced<'a> {
    nodes: HashSet<&'a Text>,
    options: &'a Options,
}

impl<'a> Displaced<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let nodes = snapshot.nodes.each().filter(|node| node.is_draining()).map(|node| node.name()).collect();
        Self { nodes, options: &snapshot.options }
    }

    pub fn includes(&self, pod: &Pod) -> bool {
        self.nodes.contains(&pod.spec.node_name)
            && pod.has_successor_to_come()
            && !(pod.is_finished() || self.options.is_expendable(pod.spec.priority()))
    }
}

/// The pods to plan for, oldest first, and the rest.
pub fn triage<'a>(snapshot: &'a Snapshot, now: Time, catalog: &mut Catalog<'a>) -> (Vec<PendingPod<'a>>, Vec<Ignored>) {
    let displaced = Displaced::new(snapshot);
    let mut pending = Vec::new();
    let mut ignored = Vec::new();
    for pod in snapshot.pods.each().filter(|pod| pod.is_pending() || displaced.includes(pod)) {
        match reason_to_ignore(pod, &snapshot.options, now).filter(|_| !pod.is_bound()) {
            Some(code) => ignored.extend(pod.keys().map(|pod| Ignored { pod, code })),
            None => {
                let shape = if pod.is_bound() { catalog.add_successor(pod) } else { catalog.add_pod(pod) };
                pending.extend(pod.keys().map(|key| PendingPod { key, pod, shape, target: None }));
            }
        }
    }
    pending.sort_unstable_by(|a, b| (a.pod.metadata.created, &a.key).cmp(&(b.pod.metadata.created, &b.key)));
    ignored.sort_unstable();
    (pending, ignored)
}

fn reason_to_ignore(pod: &Pod, options: &Options, now: Time) -> Option<IgnoredCode> {
    let own_delay = pod.metadata.annotations.get(SCALE_UP_DELAY).and_then(|delay| parse_go_duration(delay).ok());
    let delay = own_delay.map_or(0, |delay| delay.as_secs() as i64).max(options.new_pod_delay_seconds.into());
    if !pod.spec.scheduling_gates.is_empty() {
        Some(IgnoredCode::SchedulingGated)
    } else if pod.is_daemon() {
        Some(IgnoredCode::DaemonSetPod)
    } else if options.is_expendable(pod.spec.priority()) {
        Some(IgnoredCode::Expendable)
    } else if !pod.has_default_scheduler() && pod.unschedulable().is_none() {
        Some(IgnoredCode::OtherScheduler)
    } else if delay > 0 && now.seconds_since(pod.metadata.created()) < delay {
        Some(IgnoredCode::TooNew)
    } else {
        None
    }
}
