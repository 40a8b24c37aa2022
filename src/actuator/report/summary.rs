//! What the status ConfigMap, the metrics and the events all take from a plan.

use foldhash::HashMap;
use serde_json::{Value, json};

use crate::model::api::{GroupReport, Plan, Snapshot, Warning, WarningCode};
use crate::model::k8s::Node;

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
    pub fn of(snapshot: &Snapshot, plan: &Plan, nodes: &HashMap<&str, &Node>, group: Option<&str>) -> Self {
        let is_counted = |name: &str| group.is_none_or(|group| group == name);
        let members = snapshot.node_groups.iter().filter(|it| is_counted(&it.name)).flat_map(|it| it.alive());
        let long_unregistered =
            plan.node_groups.iter().filter(|it| is_counted(&it.name)).map(|it| it.unregistered.len()).sum();
        let mut counts = Self { long_unregistered, ..Self::default() };
        let mut registered = Vec::new();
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
            if node.is_draining() {
                counts.being_deleted += 1;
            } else if node.is_ready() {
                counts.ready += 1;
            } else if is_young {
                counts.not_started += 1;
            } else {
                counts.unready += 1;
            }
        }
        counts
    }

    pub fn health(self, is_healthy: bool) -> Value {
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

pub fn is_cluster_healthy(snapshot: &Snapshot) -> bool {
    snapshot.unready_beyond_limit().is_none()
}

pub fn is_group_healthy(group: &GroupReport) -> bool {
    group.template.is_some() && group.members.overdue <= group.members.ready
}

/// They point out slips in a hand-written request, or say what the status ConfigMap says anyway.
const NOT_FOR_A_CLUSTER: [WarningCode; 8] = {
    use WarningCode::*;
    [
        TargetWithoutMembers,
        UnfilledTarget,
        TargetBelowMembers,
        InstanceWithoutNode,
        UngroupedNodes,
        UnknownNode,
        NoRequests,
        NearMiss,
    ]
};

pub fn warnings(plan: &Plan) -> impl Iterator<Item = &Warning> {
    plan.warnings.iter().filter(|warning| !NOT_FOR_A_CLUSTER.contains(&warning.code))
}
