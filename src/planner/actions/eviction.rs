//! The call that evicts one pod.

use crate::model::api::Call;
use crate::model::k8s::Pod;
use crate::planner::disruption::grace_seconds;
use crate::planner::inventory::Inventory;

/// `key` names the pod, or one of its copies.
pub fn eviction_of(pod: &Pod, key: String, inventory: &Inventory) -> Call {
    Call::Evict {
        pod: key,
        node: pod.spec.node_name.clone(),
        uid: Some(pod.metadata.uid.clone()).filter(|uid| !uid.is_empty()),
        grace_period_seconds: grace_seconds(pod, &inventory.snapshot.options.scale_down),
    }
}
