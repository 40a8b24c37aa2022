//! The response: what to do, what that adds and removes, and why the rest is refused.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Action, Consolidation, Event, IgnoredCode, Reason, Rejection, Reservation, ScaleDown, TerminationCode, VerdictCode,
    WarningCode,
};
use crate::model::k8s::Taint;
use crate::model::{Counts, Labels, ResourceList, Text, Time};

/// Store `state`, and then do the `actions`. The rest reports on them.
///
/// Every pending pod is in exactly one of `scaleUps`, `fitsExisting`, `fitsUpcoming`, `rejections` and `ignored`. Pods are
/// named `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Plan {
    /// Send it back, untouched, in the next request.
    pub state: Text,
    /// To be done in this order.
    pub actions: Vec<Action>,
    /// Ask again within this time, even if nothing changes. It is under 10 only while a step is about to be due.
    pub ask_again_seconds: f64,
    pub events: Vec<Event>,
    /// One entry for each group that should grow.
    pub scale_ups: Vec<ScaleUp>,
    /// Pods that have room on a node now.
    pub fits_existing: Vec<FitsExisting>,
    /// Pods that have room on a node that is already on its way, or whose room is about to be freed.
    pub fits_upcoming: Vec<FitsUpcoming>,
    /// Pods that no group takes. Pods with the same reasons share an entry.
    pub rejections: Vec<Rejection>,
    /// Pods that are not considered.
    pub ignored: Vec<Ignored>,
    pub warnings: Vec<Warning>,
    /// Each group's state and resolved template.
    pub node_groups: Vec<GroupReport>,
    /// Which nodes can go, and why the others stay.
    pub scale_down: ScaleDown,
    pub consolidation: Consolidation,
    /// The ProvisioningRequests and CapacityBuffers that are planned for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<Reservation>,
    /// Nodes that came for pods and could not take them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bought_in_vain: Vec<BoughtInVain>,
    pub summary: Summary,
    /// One for each pod in the request's `explain`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub explanations: Vec<Explanation>,
}

impl Plan {
    /// `askAgainSeconds` while pods or nodes are on their way.
    pub(crate) const ROUTINE_SECONDS: f64 = 10.0;
    /// The same when no timer runs.
    pub(crate) const AT_REST_SECONDS: f64 = 300.0;

    pub(crate) fn group(&self, name: &Text) -> Option<&GroupReport> {
        self.node_groups.iter().find(|group| group.name == *name)
    }

    /// How many pending pods are in each of the five lists.
    pub fn pods_by_outcome(&self) -> [(&'static str, usize); 5] {
        [
            ("scaleUp", self.scale_ups.iter().flat_map(|it| &it.nodes).map(|node| node.pods.len()).sum()),
            ("fitsExisting", self.fits_existing.len()),
            ("fitsUpcoming", self.fits_upcoming.len()),
            ("rejected", self.summary.rejected_pods),
            ("ignored", self.ignored.len()),
        ]
    }
}

/// A group that should grow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScaleUp {
    pub node_group: Text,
    /// The group's `targetSize` in the snapshot, with any write that the snapshot does not show yet.
    pub from: i64,
    pub to: i64,
    /// Exactly `to - from` entries.
    pub nodes: Vec<NewNode>,
    /// What the nodes are for, and what they cost.
    pub message: String,
    /// Why `actions` has no resize for it yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
}

impl ScaleUp {
    pub(crate) fn new(node_group: &Text, from: i64, nodes: Vec<NewNode>) -> Self {
        let to = from + nodes.len() as i64;
        Self { node_group: node_group.clone(), from, to, nodes, message: String::new(), waits_for: None }
    }
}

/// A node that came for pending pods and could not take them. Its group is not grown for those pods again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BoughtInVain {
    pub node_group: Text,
    pub node: Text,
    /// When the group's newest node had joined. A later one is new evidence.
    pub last_joined_at: Time,
    /// What was wrong with the node.
    pub problem: Text,
}

/// The scheduler decides where pods go, unless they are steered, and the cloud decides the zone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NewNode {
    /// An opaque name for the node until it has a Node.
    pub planned_node: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<Text>,
    pub pods: Vec<String>,
    /// The ProvisioningRequests and CapacityBuffers that have room on it, as `KIND namespace/name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reserved_for: Vec<String>,
    /// What all those and the node's daemons ask for together.
    pub requested: ResourceList,
}

/// A pod that has room on a node now.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FitsExisting {
    pub pod: String,
    pub node: Text,
}

/// A pod that has room on a node that is on its way, or whose room is about to be freed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FitsUpcoming {
    pub pod: String,
    /// Empty if the node is in no group.
    pub node_group: Text,
    /// Once the Node exists. It is starting, or the pod's room there is held by a pod that is about to end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Text>,
    /// Until then, as in a scale-up's nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned_node: Option<Text>,
}

/// A pending pod that is not considered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Ignored {
    pub pod: String,
    pub code: IgnoredCode,
}

/// Something that the caller should know although a plan was made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Warning {
    pub code: WarningCode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_group: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    pub message: String,
}

impl Warning {
    pub(crate) fn new(code: WarningCode, message: String) -> Self {
        Self { code, node_group: None, pod: None, message }
    }

    pub(crate) fn of_group(code: WarningCode, group: &Text, message: String) -> Self {
        Self { node_group: Some(group.clone()), ..Self::new(code, message) }
    }

    pub(crate) fn of_pod(code: WarningCode, pod: &str, message: String) -> Self {
        Self { pod: Some(pod.to_owned()), ..Self::new(code, message) }
    }
}

/// What the planner made of a group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupReport {
    pub name: Text,
    pub min_size: i64,
    pub max_size: i64,
    pub target_size: i64,
    pub members: MemberCounts,
    /// Starting members, and the unfilled part of the target while it is expected to come.
    pub upcoming: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backoff: Option<BackoffReport>,
    /// Instances that are past their time to join and have no Node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unregistered: Vec<Text>,
    /// Instances without a Node that may hold a volume's data. They are never ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instances_with_data: Vec<Text>,
    /// Instances without a Node that are to be ended. `actions` has each when its turn comes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub terminations: Vec<InstanceTermination>,
    /// When a member was launched that never became usable, if no later one has joined. Until one does, the group
    /// gets one node at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub join_failed_at: Option<Time>,
    /// The next node. Absent when nothing tells its CPU and memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<TemplateReport>,
}

/// An instance without a Node that is to be ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct InstanceTermination {
    pub instance: Text,
    pub code: TerminationCode,
    /// Keep the group's target, so that the cloud launches another. Otherwise lower it by one.
    pub replace: bool,
}

/// A group's members by state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct MemberCounts {
    pub ready: usize,
    pub starting: usize,
    pub overdue: usize,
    pub leaving: usize,
    /// Of all those, how many come from an older launch specification.
    pub outdated: usize,
}

/// The failure for which a group is not grown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BackoffReport {
    pub code: Text,
    pub message: Text,
    /// The earliest end. It also lasts while the failed target stays unfilled.
    pub until: Time,
}

/// A group's next node, as the planner expects it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TemplateReport {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: ResourceList,
    pub volume_limits: Counts,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<TemplateDevices>,
    pub zones: Vec<Text>,
    /// The daemon sets and mirror pods that will be on the node.
    pub daemons: Vec<Text>,
    pub daemon_requests: ResourceList,
    pub hourly_cost: f64,
    pub price: PriceReport,
    /// Where each value came from, by `labels.KEY`, `taints`, `allocatable.NAME`, `volumeLimits.DRIVER` and `hourlyCost`.
    pub sources: BTreeMap<String, String>,
}

/// One pool of the devices that a group's next node publishes for resource claims.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TemplateDevices {
    pub driver: Text,
    pub count: usize,
    pub source: String,
}

/// Where a group's `hourlyCost` comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PriceReport {
    pub source: Text,
    /// When the source gave it, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Time>,
    pub is_estimate: bool,
}

/// The plan's totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    pub added_nodes: usize,
    pub added_hourly_cost: f64,
    pub pending_pods: usize,
    pub rejected_pods: usize,
}

/// Why each group was or was not chosen for one pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    pub pod: String,
    /// `scaleUp`, `fitsExisting`, `fitsUpcoming`, `rejected` or `ignored`.
    pub outcome: String,
    pub message: String,
    /// Every group, the chosen one first.
    pub node_groups: Vec<GroupVerdict>,
}

/// Why one group was or was not chosen for a pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupVerdict {
    pub node_group: Text,
    pub code: VerdictCode,
    pub message: String,
    /// Empty unless the code is `Refused`.
    pub reasons: Vec<Reason>,
}
