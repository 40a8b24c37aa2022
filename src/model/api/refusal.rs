//! Why pods are refused.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ReasonCode;
use crate::model::Text;

/// Pods that no group takes, all for the same reasons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rejection {
    pub pods: Vec<String>,
    /// One sentence, fit for a pod's event.
    pub message: String,
    /// Groups past the nearest 25.
    pub omitted_groups: usize,
    /// Nearest miss first, each with all of its reasons.
    pub node_groups: Vec<GroupRefusal>,
}

impl Rejection {
    /// The first reason of the nearest group, as a metric's label.
    pub(crate) fn nearest_code(&self) -> String {
        let reason = self.node_groups.first().and_then(|group| group.reasons.first());
        reason.map_or("NoNodeGroups".into(), |reason| reason.code.to_string())
    }
}

/// Why one group does not take the pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupRefusal {
    pub node_group: Text,
    pub reasons: Vec<Reason>,
}

/// One thing that keeps a pod out of a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reason {
    pub code: ReasonCode,
    /// The numbers, and where they came from.
    pub message: Text,
    /// What to change.
    pub hint: Text,
}
