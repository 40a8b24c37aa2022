//! The pods on the nodes that are being drained.

use foldhash::HashMap;

use crate::model::Text;
use crate::model::k8s::Pod;
use crate::model::state::{Digest, DrainedPod};
use crate::planner::inventory::Inventory;

pub struct Resident<'a> {
    pub pod: &'a Pod,
    /// `namespace/name`.
    pub key: String,
    /// It tells the pod from a successor of the same name.
    pub digest: Digest,
}

impl<'a> Resident<'a> {
    pub fn copies_of(pod: &'a Pod) -> impl Iterator<Item = Self> {
        pod.keys().map(move |key| {
            let digest = Digest::of(&format!("{key} {} {}", pod.metadata.uid, pod.metadata.created().unix_millis()));
            Self { pod, key, digest }
        })
    }

    pub fn controller(&self) -> Option<Digest> {
        Digest::of_controller(self.pod)
    }

    pub fn is_stopping(&self) -> bool {
        self.pod.metadata.deleted.is_some()
    }

    pub fn to_drain(&self) -> DrainedPod {
        DrainedPod { pod: self.digest, controller: self.controller(), ..DrainedPod::default() }
    }
}

/// For each of the nodes, those that may still be running, in the order of their names.
pub fn residents<'a, 'n>(
    inventory: &Inventory<'a>,
    nodes: impl Iterator<Item = &'n Text>,
) -> HashMap<Text, Vec<Resident<'a>>> {
    let mut by_node: HashMap<_, _> = nodes.map(|node| (node.clone(), Vec::new())).collect();
    if by_node.is_empty() {
        return by_node;
    }
    for pod in
        inventory.snapshot.pods.each().filter(|pod| !pod.is_finished() && !pod.is_long_terminating(inventory.now))
    {
        by_node.get_mut(&pod.spec.node_name).into_iter().for_each(|pods| pods.extend(Resident::copies_of(pod)));
    }
    by_node.values_mut().for_each(|pods| pods.sort_unstable_by(|a, b| a.key.cmp(&b.key)));
    by_node
}
