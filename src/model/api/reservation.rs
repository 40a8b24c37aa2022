//! What became of each ProvisioningRequest and CapacityBuffer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{GroupRefusal, ReservationCode};
use crate::model::Text;

/// Room for pods that do not exist yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Reservation {
    /// `ProvisioningRequest` or `CapacityBuffer`.
    pub kind: Text,
    /// `namespace/name`.
    pub name: String,
    pub code: ReservationCode,
    pub message: String,
    /// How many pods it wants room for.
    pub pods: usize,
    /// So many of them have room on Ready nodes.
    pub ready: usize,
    /// So many have room on nodes that are on their way, or that this plan adds.
    pub coming: usize,
    /// Why the groups take no more of them, nearest miss first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_groups: Vec<GroupRefusal>,
}
