//! The part of a plan that is about removing nodes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ActionCode, KeptCode};
use crate::model::{Counts, Text, Time};

/// Every member of a group is in `removals` or `kept`, unless scale-down is switched off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ScaleDown {
    /// Nodes whose drain is due now, costliest first.
    pub removals: Vec<Removal>,
    /// Nodes that the cluster can do without, all at once.
    pub unneeded: Vec<Unneeded>,
    /// What those cost together.
    #[serde(rename = "hourlySaving")]
    pub hourly_saving: f64,
    pub kept: Vec<Kept>,
    /// The members that new pods should keep off, by the taint `DeletionCandidateOfClusterAutoscaler:PreferNoSchedule`.
    pub discouraged: Vec<Text>,
    /// Pods on nodes that are draining, or about to end. They are planned for as if pending.
    pub displaced: Vec<DisplacedPod>,
    /// The drains that are under way, with those that this plan begins.
    pub drains: Vec<DrainReport>,
    /// Those under way of nodes that are outdated, expired or at risk.
    pub replacements: Vec<ReplacementReport>,
}

/// Some nodes go, and perhaps others come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Replacement {
    pub nodes: Vec<Text>,
    /// The group of the new nodes, or of most of them. Absent if the pods fit on nodes that are there.
    #[serde(skip_serializing_if = "crate::model::read::is_default")]
    pub node_group: Text,
    pub new_nodes: u32,
    pub new_nodes_by_group: Counts,
    pub hourly_saving: f64,
    pub evictions: u32,
}

/// A replacement that is not for a saving, and how far it has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ReplacementReport {
    pub code: ActionCode,
    pub replacement: Replacement,
    /// What it does, and what it waits for.
    pub message: String,
}

/// A drain that is under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DrainReport {
    pub node: Text,
    pub node_group: Text,
    /// What it waits for.
    pub message: String,
}

/// A node to drain and end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Removal {
    pub node: Text,
    pub node_group: Text,
    pub hourly_cost: f64,
    /// Why it goes.
    pub code: ActionCode,
    pub message: String,
    /// The node is dead, and its group's minimum or zones need it. End its instance but keep the target, so that another comes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replace: bool,
    /// Where each pod would go. A forecast: the scheduler decides.
    pub moves: Vec<Move>,
    /// The pods have room only if they are evicted in the order of `moves`, each once the last one's successor is bound.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_order: bool,
}

/// Where an evicted pod is expected to go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Move {
    pub pod: String,
    pub node: Text,
}

/// A node that the cluster can do without, and since when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Unneeded {
    pub node: Text,
    pub node_group: Text,
    pub since: Time,
    /// When its timer and any pause after a scale-up end. Limits on drains, and disruption budgets, can delay it further.
    pub removable_at: Option<Time>,
    /// What its going saves: nothing, if it is dead and is replaced.
    pub hourly_saving: f64,
}

/// A member that stays, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Kept {
    /// The Node's name or, without one, the instance's.
    pub node: Text,
    pub node_group: Text,
    pub code: KeptCode,
    pub message: String,
}

/// With neither a node nor a group, the pod has no place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DisplacedPod {
    pub pod: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_group: Option<Text>,
}
