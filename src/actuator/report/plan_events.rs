//! What a plan says of the cluster, as Cluster Autoscaler's events, on which people have alerts.

use super::summary::is_cluster_healthy;
use crate::actuator::context::Context;
use crate::kubernetes::Subject;
use crate::model::api::{ActionCode, Event, EventCode, Plan, ReasonCode, Snapshot};
use crate::model::k8s::{Node, Object};

pub fn tell(context: &Context, snapshot: &Snapshot, plan: &Plan) {
    let warn = |reason, message| context.events.warn(context.status_subject(), reason, message);
    if !is_cluster_healthy(snapshot) {
        warn("ClusterUnhealthy", "Cluster is unhealthy: too many nodes are not Ready, so none is removed".into());
    }
    let mut reasons = plan.rejections.iter().flat_map(|it| &it.node_groups).flat_map(|group| &group.reasons);
    if let Some(most) = snapshot.options.max_nodes_total
        && reasons.any(|it| it.code == ReasonCode::ClusterLimitReached && it.hint.contains("maxNodesTotal"))
    {
        warn("MaxNodesTotalReached", format!("Max total nodes in cluster reached: {most}"));
    }
    plan.events.iter().for_each(|event| tell_event(context, snapshot, event));
}

fn tell_event(context: &Context, snapshot: &Snapshot, event: &Event) {
    let Event { code, node_group: group, message, .. } = event;
    let is_for_a_saving = event.reason == Some(ActionCode::Consolidation);
    let warn = |reason| context.events.warn(context.status_subject(), reason, message.clone());
    match code {
        EventCode::NodeJoined => event.seconds.into_iter().for_each(|it| context.metrics.record_time_to_node(it)),
        EventCode::ScaleUpFailed | EventCode::ScaleUpTimedOut => {
            let is_late = *code == EventCode::ScaleUpTimedOut;
            tracing::warn!(group = group.as_deref(), "{message}");
            context.metrics.count_failed_scale_up(if is_late { "timeout" } else { "cloudProviderError" });
            is_late.then_some("ScaleUpTimedOut").into_iter().chain(["FailedToScaleUpGroup"]).for_each(warn);
        }
        EventCode::DrainCancelled => {
            let node = snapshot.nodes.each().find(|node| Some(node.name()) == event.node.as_ref());
            node.into_iter().for_each(|node| tell_of_cancelled_drain(context, node, message));
        }
        EventCode::EvictionRefused => {
            context.metrics.count_eviction(false);
            let id = event.pod.as_ref().and_then(|key| key.split_once('/'));
            let pod = snapshot.pods.each().find(|pod| Some(pod.id()) == id);
            pod.into_iter().for_each(|pod| context.events.warn(Subject::pod(pod), "ScaleDownFailed", message.clone()));
        }
        EventCode::ReplacementStarted => {
            tracing::info!("{message}");
            context.events.tell(
                context.status_subject(),
                if is_for_a_saving { "Consolidation" } else { "Replacement" },
                message.clone(),
            );
        }
        EventCode::ReplacementFailed => {
            tracing::warn!("{message}");
            warn(if is_for_a_saving { "ConsolidationFailed" } else { "ReplacementFailed" });
        }
        _ => tracing::info!("{message}"),
    }
}

pub fn tell_of_cancelled_drain(context: &Context, node: &Node, why: &str) {
    let name = node.name();
    tracing::warn!(node = %name, "cancelled the removal of node {name}, which takes pods again: {why}");
    context.events.warn(Subject::node(node), "ScaleDownFailed", format!("the node stays: {why}"));
}
