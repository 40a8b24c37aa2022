//! Cluster Autoscaler's status ConfigMap, in its layout.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;
use tokio::time::timeout;

use super::Context;
use crate::kubernetes::ConfigMap;
use crate::model::Time;
use crate::model::api::{GroupReport, KeptCode, Plan, Snapshot};

/// It is rewritten at every change, and this often without one.
const HEARTBEAT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// What keeps the actuator from acting.
    pub message: String,
    /// `clusterWide` and `nodeGroups` as of the last plan, without their times.
    pub sections: Option<(Value, Vec<Value>)>,
}

#[derive(Clone, Copy, Default)]
pub struct NodeCounts {
    pub ready: usize,
    pub unready: usize,
    pub not_started: usize,
    pub being_deleted: usize,
    pub unregistered: usize,
    pub long_unregistered: usize,
}

impl NodeCounts {
    /// Of one group's members, or of the whole cluster.
    fn of(
        snapshot: &Snapshot,
        plan: &Plan,
        nodes: &foldhash::HashMap<&str, &crate::model::k8s::Node>,
        group: Option<&str>,
    ) -> Self {
        let is_counted = |name: &str| group.is_none_or(|group| group == name);
        let members = snapshot.node_groups.iter().filter(|it| is_counted(&it.name)).flat_map(|it| it.alive());
        let long_unregistered =
            plan.node_groups.iter().filter(|it| is_counted(&it.name)).map(|it| it.unregistered.len()).sum();
        let (mut counts, mut registered) = (Self { long_unregistered, ..Self::default() }, Vec::new());
        for member in members {
            match nodes.get(member.node_name.as_str()) {
                Some(node) => registered.push(*node),
                None => counts.unregistered += 1,
            }
        }
        counts.unregistered = counts.unregistered.saturating_sub(long_unregistered);
        for node in if group.is_some() { registered } else { nodes.values().copied().collect() } {
            let is_young =
                snapshot.now.is_some_and(|now| now.seconds_since(node.created()) < snapshot.options.provision());
            *match () {
                () if node.is_draining() => &mut counts.being_deleted,
                () if node.is_ready() => &mut counts.ready,
                () if is_young => &mut counts.not_started,
                () => &mut counts.unready,
            } += 1;
        }
        counts
    }

    fn health(self, is_healthy: bool) -> Value {
        json!({
            "status": if is_healthy { "Healthy" } else { "Unhealthy" },
            "nodeCounts": {
                "registered": {
                    "total": self.ready + self.unready + self.not_started + self.being_deleted, "ready": self.ready,
                    "notStarted": self.not_started, "beingDeleted": self.being_deleted,
                    "unready": {"total": self.unready, "resourceUnready": 0},
                },
                "unregistered": self.unregistered, "longUnregistered": self.long_unregistered,
            },
        })
    }
}

pub fn is_cluster_healthy(plan: &Plan) -> bool {
    !plan.scale_down.kept.iter().any(|kept| kept.code == KeptCode::ClusterUnready)
}

pub fn is_group_healthy(group: &GroupReport) -> bool {
    group.template.is_some() && group.members.overdue <= group.members.ready
}

/// Also returns the whole cluster's counts.
pub fn sections(snapshot: &Snapshot, plan: &Plan) -> ((Value, Vec<Value>), NodeCounts) {
    let nodes = snapshot.nodes.each().map(|node| (node.name().as_str(), node)).collect();
    let scale_up = |is_growing: bool| json!({"status": if is_growing { "InProgress" } else { "NoActivity" }});
    let scale_down = |count: usize| json!({"status": if count > 0 { "CandidatesPresent" } else { "NoCandidates" }, "candidates": count});
    let groups = plan.node_groups.iter().map(|group| {
        let mut health = NodeCounts::of(snapshot, plan, &nodes, Some(&group.name)).health(is_group_healthy(group));
        for (key, size) in [("cloudProviderTarget", group.target_size), ("minSize", group.min_size), ("maxSize", group.max_size)] {
            health[key] = size.into();
        }
        let backoff = group.backoff.as_ref().map(|it| json!({"status": "Backoff", "backoffInfo": {"errorCode": it.code, "errorMessage": it.message}}));
        let candidates = plan.scale_down.unneeded.iter().filter(|it| it.node_group == group.name).count();
        json!({"name": group.name, "health": health, "scaleUp": backoff.unwrap_or(scale_up(group.upcoming > 0)), "scaleDown": scale_down(candidates)})
    });
    let counts = NodeCounts::of(snapshot, plan, &nodes, None);
    let cluster = json!({
        "health": counts.health(is_cluster_healthy(plan)),
        "scaleUp": scale_up(plan.node_groups.iter().any(|group| group.upcoming > 0)),
        "scaleDown": scale_down(plan.scale_down.unneeded.len()),
    });
    ((cluster, groups.collect()), counts)
}

pub async fn publish(context: &Context, mut status: Receiver<Status>) {
    let mut transitions = BTreeMap::new();
    while !matches!(timeout(HEARTBEAT, status.changed()).await, Ok(Err(_))) {
        let latest = status.borrow_and_update().clone();
        if context.leadership.term().is_ok()
            && let Err(error) = write(context, document(latest, (context.clock)(), &mut transitions)).await
        {
            tracing::warn!(error = format!("{error:#}"), "cannot write the status ConfigMap");
        }
    }
}

/// `transitions` holds each condition's status, and since when it has had it.
fn document(status: Status, now: Time, transitions: &mut BTreeMap<(String, &str), (Value, Time)>) -> Value {
    let state = if status.sections.is_some() { "Running" } else { "Initializing" };
    let (mut cluster, mut groups) = status.sections.unwrap_or_default();
    let before = std::mem::take(transitions);
    for section in groups.iter_mut().chain([&mut cluster]).filter(|section| section.is_object()) {
        for name in ["health", "scaleUp", "scaleDown"] {
            let (key, status) = ((section["name"].to_string(), name), section[name]["status"].clone());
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
    let config_map = ConfigMap {
        version: context.cluster.config_map(name).await?.and_then(|found| found.version),
        annotations: [(
            "cluster-autoscaler.kubernetes.io/last-updated".into(),
            document["time"].as_str().unwrap_or_default().into(),
        )]
        .into(),
        data: [("status".into(), serde_saphyr::to_string(&document)?)].into(),
    };
    context.cluster.save_config_map(name, &config_map).await.map(drop)
}
