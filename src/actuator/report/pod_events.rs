//! Tells each pending pod's owner, and the cluster's, what a plan means for them.

use super::decisions::Refusals;
use super::summary::warnings;
use crate::actuator::context::Context;
use crate::kubernetes::{Event, Subject};
use crate::model::api::{Plan, Snapshot};
use crate::model::k8s::Pod;

/// A pod in any outcome but a refusal is told what it waits for after this many seconds.
const EXPLAIN_WAIT_AFTER: i64 = 120;

pub fn tell(context: &Context, snapshot: &Snapshot, plan: &Plan, refusals: &mut Refusals) {
    let pods = snapshot.pending_pods();
    let now = context.now();
    let event = |pod: &Pod, reason: &str, message: String| Event {
        subject: Subject::pod(pod),
        reason: reason.into(),
        message,
        is_warning: false,
    };
    context.events.forget_old();

    // The scheduler gives no verdict on a pod whose claim or PodGroup is missing.
    let is_stuck =
        |pod: &Pod| pod.unschedulable().is_some() || now.seconds_since(pod.metadata.created()) >= EXPLAIN_WAIT_AFTER;
    refusals.log(plan, |key| pods.get(key).copied().filter(|pod| is_stuck(pod)));
    for rejection in &plan.rejections {
        let gist: Vec<_> = rejection
            .node_groups
            .iter()
            .take(4)
            .flat_map(|it| it.reasons.iter().map(|reason| (&it.node_group, reason.code)))
            .collect();
        let hint =
            rejection.node_groups.first().and_then(|group| group.reasons.first()).map_or("", |reason| &reason.hint);
        for pod in rejection.pods.iter().filter_map(|key| pods.get(key)).filter(|pod| is_stuck(pod)) {
            context.events.send(&gist, event(pod, "NotTriggerScaleUp", format!("{} {hint}", rejection.message)));
        }
    }

    let waits = |key: &String, gist: &str, message: &dyn Fn() -> String| {
        if let Some(pod) = pods.get(key).filter(|pod| now.seconds_since(pod.metadata.created()) >= EXPLAIN_WAIT_AFTER) {
            context.events.send(gist, event(pod, "WaitingForScheduling", message()));
        }
    };
    for it in &plan.fits_upcoming {
        waits(&it.pod, "upcoming", &|| match &it.node {
            Some(node) => format!("waiting for node {node} to start, or for a pod on it to end"),
            None => format!("waiting for a node of group {} that is on its way", it.node_group),
        });
    }
    for it in &plan.fits_existing {
        waits(&it.pod, "existing", &|| {
            format!("waiting for the scheduler: the pod fits node {}, so none is added", it.node)
        });
    }
    for it in &plan.ignored {
        waits(&it.pod, "ignored", &|| format!("no node is added for the pod: {}", it.code.meaning()));
    }
    for scale_up in &plan.scale_ups {
        let Some(why) = &scale_up.waits_for else { continue };
        for key in scale_up.nodes.iter().flat_map(|node| &node.pods) {
            waits(key, "held", &|| format!("waiting for group {} to be resized: {why}", scale_up.node_group));
        }
    }

    for warning in warnings(plan) {
        let subject = warning
            .pod
            .as_ref()
            .and_then(|key| pods.get(key))
            .map_or_else(|| context.status_subject(), |pod| Subject::pod(pod));
        let event =
            Event { subject, reason: warning.code.to_string(), message: warning.message.clone(), is_warning: true };
        if context.events.send(&warning.message, event) {
            tracing::warn!(code = %warning.code, "{}", warning.message);
        }
    }
}
