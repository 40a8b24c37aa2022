//! Which pending pods are worth a node.

use foldhash::{HashMap, HashSet};

use super::gangs::Gangs;
use super::leaving::Leaving;
use super::offerings::OfferingId;
use super::placeholders::{Placeholders, awaited_requests};
use super::pod_set::{PodSet, PodSetId, Verdict};
use crate::fit::{Catalog, NodeId, ShapeId};
use crate::model::Time;
use crate::model::api::{Ignored, IgnoredCode, Options, ReservationCode, Snapshot};
use crate::model::go::parse_go_duration;
use crate::model::k8s::well_known::SCALE_UP_DELAY;
use crate::model::k8s::{Object, Pod};

/// An index into the pending pods. Real ones come oldest first, and then the placeholders.
pub type PodId = usize;

pub struct PendingPod<'a> {
    /// `namespace/name`.
    pub key: String,
    pub pod: &'a Pod,
    pub shape: ShapeId,
    /// Where the last plan put it, if that place still exists.
    pub target: Option<SteeringTarget>,
    pub set: Option<PodSetId>,
    /// It is imaginary, and keeps room for its set.
    pub is_placeholder: bool,
}

impl PendingPod<'_> {
    /// It is still on a node that is leaving, and stands for its replacement.
    pub fn is_displaced(&self) -> bool {
        self.pod.is_bound()
    }

    /// It is one of the snapshot's pending pods.
    pub fn is_real(&self) -> bool {
        !self.is_displaced() && !self.is_placeholder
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
    /// An upcoming node whose name is known. `member` is an index into the group's members.
    Named {
        offering: OfferingId,
        member: usize,
    },
    /// A node that had no name yet. Any of the group's will do.
    Planned {
        number: usize,
        offering: OfferingId,
    },
}

pub struct Triage<'a> {
    /// The pods to plan for.
    pub pending: Vec<PendingPod<'a>>,
    pub ignored: Vec<Ignored>,
    pub gangs: Gangs<'a>,
}

/// `sets` are those of the placeholders. They get their pods, and the gangs are added.
pub fn triage<'a>(
    snapshot: &'a Snapshot,
    (now, leaving): (Time, &Leaving),
    (placeholders, sets): (&'a Placeholders, &mut Vec<PodSet>),
    catalog: &mut Catalog<'a>,
) -> Triage<'a> {
    let waiting: Vec<_> = snapshot.pods.each().filter(|pod| pod.is_pending() || leaving.displaces(pod)).collect();
    let gangs = Gangs::new(snapshot, &waiting);
    let refused_gangs: HashSet<_> = gangs.refused().collect();
    let awaited = awaited_requests(sets);
    let mut pending = Vec::new();
    let mut ignored = Vec::new();
    for pod in waiting {
        let is_refused = pod.unschedulable().is_some() || gangs.of(pod).is_some_and(|id| refused_gangs.contains(&id));
        let awaits_request =
            pod.provisioning_request().is_some_and(|name| awaited.contains(&*format!("{}/{name}", pod.id().0)));
        let reason = reason_to_ignore(pod, is_refused, &snapshot.options, now);
        match reason.or(awaits_request.then_some(IgnoredCode::AwaitsProvisioning)).filter(|_| !pod.is_bound()) {
            Some(code) => ignored.extend(pod.keys().map(|pod| Ignored { pod, code })),
            None => pending
                .extend(copies(pod, if pod.is_bound() { catalog.add_successor(pod) } else { catalog.add_pod(pod) })),
        }
    }
    pending.sort_unstable_by(|a, b| (a.pod.metadata.created, &a.key).cmp(&(b.pod.metadata.created, &b.key)));
    ignored.sort_unstable();
    add_gangs(&gangs, &mut pending, sets);
    for (id, (set, pods)) in sets.iter_mut().zip(&placeholders.pods).enumerate() {
        let first = pending.len();
        for pod in pods {
            let shape = catalog.add_placeholder(pod, set.purpose.placeholder_priority().unwrap_or_default());
            pending.extend(copies(pod, shape).map(|it| PendingPod { set: Some(id), is_placeholder: true, ..it }));
        }
        set.pods.extend(first..pending.len());
    }
    Triage { pending, ignored, gangs }
}

fn copies(pod: &Pod, shape: ShapeId) -> impl Iterator<Item = PendingPod<'_>> {
    pod.keys().map(move |key| PendingPod { key, pod, shape, target: None, set: None, is_placeholder: false })
}

fn add_gangs<'a>(gangs: &Gangs<'a>, pending: &mut [PendingPod<'a>], sets: &mut Vec<PodSet>) {
    let first = sets.len();
    let mut ids = HashMap::default();
    for (gang, set) in gangs.incomplete() {
        ids.insert(gang, sets.len());
        sets.push(set);
    }
    for (id, member) in pending.iter_mut().enumerate().filter(|(_, it)| !ids.is_empty() && !it.is_displaced()) {
        member.set = gangs.of(member.pod).and_then(|gang| ids.get(&gang).copied());
        member.set.into_iter().for_each(|set| sets[set].pods.push(id));
    }
    for set in &mut sets[first..] {
        if let Some((quorum, count)) = set.unmet_by(set.pods.iter().map(|id| pending[*id].pod)) {
            let problem = format!("needs {} at once, and has {count} to schedule", quorum.describe());
            set.verdict = Some(Verdict::new(ReservationCode::Short, problem));
        }
    }
}

/// `is_refused` tells whether its scheduler has given up on it.
fn reason_to_ignore(pod: &Pod, is_refused: bool, options: &Options, now: Time) -> Option<IgnoredCode> {
    let own_delay = pod.metadata.annotations.get(SCALE_UP_DELAY).and_then(|delay| parse_go_duration(delay).ok());
    let delay = own_delay.map_or(0, |delay| delay.as_secs() as i64).max(options.new_pod_delay_seconds.into());
    if !pod.spec.scheduling_gates.is_empty() {
        Some(IgnoredCode::SchedulingGated)
    } else if pod.is_daemon() {
        Some(IgnoredCode::DaemonSetPod)
    } else if options.is_expendable(pod.spec.priority()) {
        Some(IgnoredCode::Expendable)
    } else if !pod.has_default_scheduler() && !is_refused {
        Some(IgnoredCode::OtherScheduler)
    } else if delay > 0 && now.seconds_since(pod.metadata.created()) < delay {
        Some(IgnoredCode::TooNew)
    } else {
        None
    }
}
