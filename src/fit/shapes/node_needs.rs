//! What a pod asks of a node's name, labels and taints. Many shapes ask the same, and can share an answer.

use super::{PodTraits, VolumePlace};
use crate::fit::filters::node_affinity::NodeRules;
use crate::model::k8s::{NodeSelector, Toleration};
use crate::model::{List, Text};

/// All that [`suits`](crate::fit::suits) looks at.
#[derive(PartialEq, Eq, Hash)]
pub struct NodeNeeds<'p> {
    node_rules: &'p NodeRules,
    os: &'p Text,
    tolerations: &'p List<Toleration>,
    volume_places: &'p [VolumePlace],
    new_volumes: &'p [(Text, i64)],
    device_places: &'p [(Text, NodeSelector)],
    topology_keys: Vec<&'p Text>,
}

impl<'p> NodeNeeds<'p> {
    pub fn of(pod: &'p PodTraits) -> Self {
        // Every trait is named, so that a new one cannot be left out here unnoticed.
        let PodTraits {
            node_rules,
            os,
            tolerations,
            volumes,
            devices,
            affinity: _,
            spread: _,
            namespace: _,
            labels: _,
            requests: _,
            priority: _,
            expendable: _,
            preempts: _,
            terminating: _,
            ports: _,
            anti_affinity: _,
            preferences: _,
            unsupported: _,
        } = pod;
        let volume_places = volumes.as_ref().map_or(&[][..], |needs| &needs.places);
        let device_places = devices.as_ref().map_or(&[][..], |needs| &needs.places);
        Self {
            node_rules,
            os,
            tolerations,
            volume_places,
            new_volumes: volumes.as_ref().map_or(&[][..], |needs| &needs.new_volumes),
            device_places,
            topology_keys: pod.needed_topology_keys().collect(),
        }
    }
}
