//! Cluster Autoscaler's events about the whole cluster, on which people have alerts.

use super::summary::is_cluster_healthy;
use crate::actuator::context::Context;
use crate::model::api::{Plan, ReasonCode, Snapshot};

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
}
