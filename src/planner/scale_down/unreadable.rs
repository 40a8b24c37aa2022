//! The nodes that an object might protect, if only it could be read in full.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};

use crate::model::api::{Snapshot, UnreadableObject};
use crate::model::k8s::{Node, Object, PersistentVolume, PersistentVolumeClaim, Pod, PodDisruptionBudget};
use crate::planner::inventory::ExistingNode;

pub struct Unreadable<'a> {
    /// By kind, namespace and name.
    objects: HashMap<(&'a str, &'a str, &'a str), &'a UnreadableObject>,
    /// By namespace. Such a budget could cover any pod there.
    budgets: HashMap<&'a str, &'a UnreadableObject>,
    /// A volume whose node affinity is not known could be on any node.
    volume: Option<&'a UnreadableObject>,
}

impl<'a> Unreadable<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut all: Vec<_> = snapshot.unreadable.iter().collect();
        all.sort_unstable_by_key(|it| (&it.kind, &it.namespace, &it.name));
        let with_affinity = LazyCell::new(|| {
            let volumes = snapshot.volumes.each().filter(|volume| volume.spec.node_affinity.required.is_some());
            volumes.map(|volume| &volume.metadata.name).collect::<HashSet<_>>()
        });
        let has_affinity = |object: &UnreadableObject| {
            !object.field.starts_with("/spec/nodeAffinity") && with_affinity.contains(&object.name)
        };
        let of_kind = |kind: &'static str| all.iter().copied().filter(move |object| object.kind == kind);
        Self {
            objects: all.iter().map(|it| ((it.kind.as_str(), it.namespace.as_str(), it.name.as_str()), *it)).collect(),
            budgets: of_kind(PodDisruptionBudget::KIND).map(|it| (it.namespace.as_str(), it)).collect(),
            volume: of_kind(PersistentVolume::KIND).find(|volume| !has_affinity(volume)),
        }
    }

    pub fn protecting(&self, existing: &ExistingNode<'a>) -> Option<&'a UnreadableObject> {
        if self.objects.is_empty() {
            return None;
        }
        let by_pods = existing.pods.iter().filter_map(|(pod, _)| self.protecting_pod(pod));
        let own = self.objects.get(&(Node::KIND, "", existing.node.name())).copied();
        own.or(self.volume).or(by_pods.min_by_key(|it| (&it.kind, &it.namespace, &it.name)))
    }

    fn protecting_pod(&self, pod: &'a Pod) -> Option<&'a UnreadableObject> {
        let (namespace, name) = pod.id();
        let own = self.objects.get(&(Pod::KIND, namespace, name));
        if pod.is_node_bound() {
            return own.copied();
        }
        let mut claims = pod.spec.volumes.iter().filter_map(|volume| volume.claim.as_ref());
        let claim = claims.find_map(|claim| self.objects.get(&(PersistentVolumeClaim::KIND, namespace, &claim.name)));
        own.or(claim).or(self.budgets.get(namespace)).copied()
    }
}
