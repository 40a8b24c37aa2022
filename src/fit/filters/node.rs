//! The filters that look only at a node's name, labels, taints and storage, so that no other pod can change their answer.

use std::ops::ControlFlow::{self, Continue};

use super::{FirstMiss, Miss, MissSink, node_affinity, taints, volume_zone};
use crate::fit::shapes::{NodeTraits, PodTraits};
use crate::model::Text;
use crate::model::k8s::well_known::OS;
use crate::model::k8s::{Operator, Requirement};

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
    if !pod.os.is_empty() {
        let miss =
            || Miss::NodeAffinity(vec![Requirement::new(&OS.into(), Operator::In, std::slice::from_ref(&pod.os))]);
        misses.require(pod.os == node.labels.get(OS).map_or("linux", Text::as_str), miss)?;
    }
    for place in pod.volumes.iter().flat_map(|needs| &needs.places) {
        volume_zone::check(place, node, misses)?;
    }
    for &(ref class, needs) in pod.volumes.iter().flat_map(|needs| &needs.new_volumes) {
        let largest = node.largest_volumes.get(class).copied().unwrap_or(i64::MAX);
        misses.require(needs <= largest, || Miss::VolumeCapacity { class: class.clone(), needs, largest })?;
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
