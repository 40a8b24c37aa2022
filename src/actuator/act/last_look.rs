//! Asks the API server itself, and not a watch, just before a pod is evicted or a machine ends.

use std::sync::Arc;

use foldhash::HashSet;

use crate::actuator::context::Context;
use crate::cloud::WriteError;
use crate::model::api::Snapshot;
use crate::model::k8s::well_known::SAFE_TO_EVICT;
use crate::model::k8s::{Node, Object, Pod};

/// The pods of a node that is being drained, provided that it is as the plan saw it, and has no pod but `planned` ones
/// and its own, such as daemons.
pub async fn at_drained_node(context: &Context, seen: &Node, planned: &[Arc<Pod>]) -> Result<Vec<Pod>, WriteError> {
    let stale = |why: &str| Err(WriteError::Stale(why.into()));
    match context.cluster.node(seen.name()).await.map_err(unavailable)? {
        Some(node) if node.metadata.uid != seen.metadata.uid => return stale("the Node was replaced"),
        Some(node) if !node.is_draining() => return stale("the Node does not have the taint"),
        Some(node) if node.pinned_by().is_some() => return stale("scale-down was disabled on the Node"),
        Some(node) if node.is_ready() && !seen.is_ready() => return stale("the Node is Ready again"),
        Some(_) => {}
        None => return stale("the Node is gone"),
    }
    let mut pods = context.cluster.pods_on(seen.name()).await.map_err(unavailable)?;
    pods.retain(|pod| !pod.is_long_terminating(context.now()));
    let consent = |pod: &Pod| (pod.metadata.uid.clone(), pod.metadata.annotations.get(SAFE_TO_EVICT).cloned());
    let planned: HashSet<_> = planned.iter().map(|pod| consent(pod)).collect();
    let is_in_the_way = |pod: &&Pod| {
        pod.holding_annotation(context.now()).is_some() || !(pod.is_node_bound() || planned.contains(&consent(pod)))
    };
    match pods.iter().find(is_in_the_way) {
        Some(pod) => stale(&format!("pod {} came or changed after the plan was made", pod.key())),
        None => Ok(pods),
    }
}

/// The pods that may be evicted from a node whose fate does not hang on it: it stays, or the cloud is about to end it. One
/// that must stay is no reason to keep the others.
pub async fn at_each_pod(context: &Context, seen: &Node) -> Result<Vec<Pod>, WriteError> {
    let mut pods = context.cluster.pods_on(seen.name()).await.map_err(unavailable)?;
    pods.retain(|pod| pod.holding_annotation(context.now()).is_none());
    Ok(pods)
}

/// Fails if a Node is there now that is, or could be, the instance's. From then on it is removed like any node.
pub async fn for_a_node(context: &Context, instance: &str, seen: &Snapshot) -> Result<(), WriteError> {
    let nodes = context.cluster.node_identities().await.map_err(unavailable)?;
    let own_id = context.provider.instance_id(instance);
    // The plan has taken those without a provider ID that it saw for other instances.
    let known: HashSet<_> = seen.nodes.each().filter(|it| it.spec.provider_id.is_empty()).map(Node::name).collect();
    let found = nodes.iter().find(|node| match node.provider_id.as_str() {
        "" => !known.contains(&node.name),
        id => context.provider.instance_id(id) == own_id,
    });
    found.map_or(Ok(()), |node| Err(WriteError::Stale(format!("it may have joined as node {}", node.name))))
}

fn unavailable(error: anyhow::Error) -> WriteError {
    WriteError::Unavailable(format!("{error:#}"))
}
