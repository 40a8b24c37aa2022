//! The nodes that an object might protect, if only it could be read in full.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};

use crate::model::api::{Snapshot, UnreadableObject};
use crate::model::k8s::{
    CapacityBuffer, DeviceClass, DeviceTaintRule, LimitRange, NamedPodTemplate, Node, Object, PersistentVolume,
    PersistentVolumeClaim, Pod, PodDisruptionBudget, PodGroup, ProvisioningRequest, ResourceClaim, ResourceSlice,
    RuntimeClass,
};
use crate::planner::inventory::{ExistingNode, named_by_metadata};

/// Without all of these, devices can look free that are not.
const DEVICE_KINDS: [&str; 4] = [DeviceClass::KIND, DeviceTaintRule::KIND, ResourceClaim::KIND, ResourceSlice::KIND];

pub struct Unreadable<'a> {
    /// By kind, namespace and name.
    objects: HashMap<(&'a str, &'a str, &'a str), &'a UnreadableObject>,
    /// By namespace. Such a budget could cover any pod there.
    budgets: HashMap<&'a str, &'a UnreadableObject>,
    /// A volume whose node affinity is not known could be on any node.
    volume: Option<&'a UnreadableObject>,
    /// It could keep room on any working node, or cover any pod.
    anywhere: Option<&'a UnreadableObject>,
    /// It could take away the devices that a pod would need elsewhere.
    devices: Option<&'a UnreadableObject>,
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
            anywhere: all.iter().copied().find(|object| could_protect_any_node(object, snapshot)),
            devices: DEVICE_KINDS.into_iter().flat_map(of_kind).next(),
        }
    }

    /// Whether any instance without a Node could hold a volume that is not known.
    pub fn hides_a_volume(&self) -> bool {
        self.volume.is_some()
    }

    pub fn protecting(&self, existing: &ExistingNode<'a>) -> Option<&'a UnreadableObject> {
        if self.objects.is_empty() {
            return None;
        }
        let by_pods = existing.pods.iter().filter_map(|(pod, _)| self.protecting_pod(pod));
        let own = self.objects.get(&(Node::KIND, "", existing.node.name())).copied();
        let anywhere = self.anywhere.filter(|_| existing.node.is_ready());
        own.or(self.volume).or(anywhere).or(by_pods.min_by_key(|it| (&it.kind, &it.namespace, &it.name)))
    }

    fn protecting_pod(&self, pod: &'a Pod) -> Option<&'a UnreadableObject> {
        let (namespace, name) = pod.id();
        let find = |kind, name| self.objects.get(&(kind, namespace, name)).copied();
        let own = find(Pod::KIND, name);
        if pod.is_node_bound() {
            return own;
        }
        let claim = pod.claim_names().find_map(|claim| find(PersistentVolumeClaim::KIND, claim));
        let group = pod.spec.scheduling_group.as_ref().map(|group| group.name.as_str());
        let group =
            group.or(named_by_metadata(pod).map(|(_, name, _)| name)).and_then(|name| find(PodGroup::KIND, name));
        let devices = self.devices.filter(|_| pod.has_resource_claims());
        own.or(claim).or(group).or(devices).or(self.budgets.get(namespace).copied())
    }
}

fn could_protect_any_node(object: &UnreadableObject, snapshot: &Snapshot) -> bool {
    let is_whole_kind = object.name.is_empty();
    let of_buffers = snapshot.capacity_buffers.each().filter_map(|it| Some((it.id().0, it.spec.template.as_ref()?)));
    let of_requests = snapshot.provisioning_requests.each();
    let of_requests = of_requests.flat_map(|it| it.spec.pod_sets.iter().map(|set| (it.id().0, &set.template)));
    let mut templates = of_buffers.chain(of_requests);
    match object.kind.as_str() {
        CapacityBuffer::KIND | ProvisioningRequest::KIND => true,
        NamedPodTemplate::KIND => templates.any(|(namespace, template)| {
            is_whole_kind || (object.namespace == namespace && object.name == template.name)
        }),
        // A pod whose PodGroup is missing holds its node anyway. The other two only add to a template.
        PodGroup::KIND | LimitRange::KIND | RuntimeClass::KIND => false,
        kind => is_whole_kind && !DEVICE_KINDS.contains(&kind),
    }
}
