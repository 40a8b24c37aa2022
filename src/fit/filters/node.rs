//! The filters that look only at a node's name, labels and taints, so that no other pod can change their answer.

use std::ops::ControlFlow::{self, Continue};

use super::{FirstMiss, Miss, MissSink, node_affinity, taints, volume_zone};
use crate::fit::shapes::{NodeTraits, PodTraits};

pub fn suits(node: &NodeTraits, pod: &PodTraits) -> bool {
    check(node, pod, &mut FirstMiss).is_continue()
}

pub fn suits_apart_from_taints(node: &NodeTraits, pod: &PodTraits) -> bool {
    check_labels(node, pod, &mut FirstMiss).is_continue()
}

pub fn check(node: &NodeTraits, pod: &PodTraits, misses: &mut impl MissSink) -> ControlFlow<()> {
    taints::check(&pod.tolerations, &node.taints, misses)?;
    check_labels(node, pod, misses)
}

fn check_labels(node: &NodeTraits, pod: &PodTraits, misses: &mut impl MissSink) -> ControlFlow<()> {
    pod.node_rules.check(&node.name, &node.labels, misses)?;
    for place in pod.volumes.iter().flat_map(|needs| &needs.places) {
        volume_zone::check(place, node, misses)?;
    }
    for (claim, place) in pod.devices.iter().flat_map(|needs| &needs.places) {
        let miss = || Miss::DeviceTopology(claim.clone(), node_affinity::unmet(place, Some(&node.name), &node.labels));
        misses.require(node_affinity::matches(place, Some(&node.name), &node.labels), miss)?;
    }
    for (_, key) in &pod.affinity {
        misses.require(node.labels.contains(key), || Miss::NoAffinityKey(key.clone()))?;
    }
    for key in pod.spread.iter().map(|constraint| &constraint.topology_key) {
        misses.require(node.labels.contains(key), || Miss::NoSpreadKey(key.clone()))?;
    }
    Continue(())
}
