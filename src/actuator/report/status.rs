//! Cluster Autoscaler's status ConfigMap, in its layout.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;
use tokio::time::timeout;

use super::summary::{NodeCounts, is_cluster_healthy, is_group_healthy};
use crate::actuator::context::Context;
use crate::model::Time;
use crate::model::api::{Plan, Snapshot};

const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";
/// It is rewritten at every change, and this often without one.
const HEARTBEAT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// What keeps the actuator from acting.
    pub message: String,
    /// As of the last plan.
    pub sections: Option<Sections>,
    /// When the loop last worked. The times in the ConfigMap are this one, so they age while it fails.
    pub probed_at: Option<Time>,
}

/// Without their times.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sections {
    cluster_wide: Value,
    node_groups: Vec<Value>,
}

/// Also returns the whole cluster's counts.
pub fn sections(snapshot: &Snapshot, plan: &Plan) -> (Sections, NodeCounts) {
    let nodes = snapshot.nodes.each().map(|node| (node.name().as_str(), node)).collect();
    let scale_up = |is_growing: bool| json!({"status": if is_growing { "InProgress" } else { "NoActivity" }});
    let scale_down = |count: usize| json!({"status": if count > 0 { "CandidatesPresent" } else { "NoCandidates" }, "candidates": count});
    let groups = plan.node_groups.iter().map(|group| {
        let mut health = NodeCounts::of(snapshot, plan, &nodes, Some(&group.name)).health(is_group_healthy(group));
        for (key, size) in [("cloudProviderTarget", group.target_size), ("minSize", group.min_size), ("maxSize", group.max_size)] {
            health[key] = size.into();
        }
        if group.members.outdated > 0 {
            health["nodeCounts"]["outdated"] = group.members.outdated.into();
        }
        let backoff = group.backoff.as_ref().map(|it| json!({"status": "Backoff", "backoffInfo": {"errorCode": it.code, "errorMessage": it.message}}));
        let candidates = plan.scale_down.unneeded.iter().filter(|it| it.node_group == group.name).count();
        json!({"name": group.name, "health": health, "scaleUp": backoff.unwrap_or(scale_up(group.upcoming > 0)), "scaleDown": scale_down(candidates)})
    });
    let counts = NodeCounts::of(snapshot, plan, &nodes, None);
    let cluster = json!({
        "health": counts.health(is_cluster_healthy(snapshot)),
        "scaleUp": scale_up(plan.node_groups.iter().any(|group| group.upcoming > 0)),
        "scaleDown": scale_down(plan.scale_down.unneeded.len()),
    });
    (Sections { cluster_wide: cluster, node_groups: groups.collect() }, counts)
}

pub async fn publish(context: &Context, mut status: Receiver<Status>) {
    let mut transitions = BTreeMap::new();
    let started_at = context.now();
    while !matches!(timeout(HEARTBEAT, status.changed()).await, Ok(Err(_))) {
        let latest = status.borrow_and_update().clone();
        let probed_at = latest.probed_at.unwrap_or(started_at);
        if context.leadership.term().is_ok()
            && let Err(error) = write(context, document(latest, probed_at, &mut transitions)).await
        {
            tracing::warn!(error = format!("{error:#}"), "cannot write the status ConfigMap");
        }
    }
}

/// `transitions` holds each condition's status, and since when it has had it.
fn document(status: Status, now: Time, transitions: &mut BTreeMap<(String, &str), (Value, Time)>) -> Value {
    let state = if status.sections.is_some() { "Running" } else { "Initializing" };
    let Sections { cluster_wide: mut cluster, node_groups: mut groups } = status.sections.unwrap_or_default();
    let before = std::mem::take(transitions);
    for section in groups.iter_mut().chain([&mut cluster]).filter(|section| section.is_object()) {
        for name in ["health", "scaleUp", "scaleDown"] {
            let key = (section["name"].to_string(), name);
            let status = section[name]["status"].clone();
            let since = before.get(&key).filter(|(was, _)| *was == status).map_or(now, |(_, since)| *since);
            section[name]["lastProbeTime"] = format!("{now:.0}").into();
            section[name]["lastTransitionTime"] = format!("{since:.0}").into();
            transitions.insert(key, (status, since));
        }
    }
    let time = format!("{now:.3}").replace('T', " ").replace('Z', " +0000 UTC");
    json!({"time": time, "autoscalerStatus": state, "message": status.message, "clusterWide": cluster, "nodeGroups": groups})
}

async fn write(context: &Context, document: Value) -> Result<()> {
    let name = &context.flags.status_config_map_name;
    let mut config_map = context.cluster.config_map(name).await?.unwrap_or_default();
    config_map.annotations.insert(LAST_UPDATED.into(), document["time"].as_str().unwrap_or_default().into());
    config_map.data.insert("status".into(), serde_saphyr::to_string(&document)?);
    context.cluster.save_config_map(name, &config_map).await.map(drop)
}
