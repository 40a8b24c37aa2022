//! The request: a cluster at one instant.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet, HashSetExt};

use super::{ActionResult, NodeGroup, Options, UnreadableObject, limits};
use crate::model::k8s::{
    Budgets, CapacityBuffers, Checked, Claims, CsiDrivers, CsiNodes, CsiStorageCapacities, DaemonSets, DeviceClasses,
    DeviceTaintRules, LimitRanges, Namespaces, Node, Nodes, Object, Objects, PersistentVolumes, Pod, PodGroups,
    PodTemplates, Pods, ProvisioningRequests, ResourceClaimTemplates, ResourceClaims, ResourceSlices, RuntimeClasses,
    StorageClasses,
};
use crate::model::migration::FormerSnapshot;
use crate::model::read::{Allowance, Array, NearMiss, ReadResult, Reader, from_json, read_in_halves};
use crate::model::{ReadError, Text, Time};

strict! {
    /// A cluster at one instant. Kubernetes objects come in their own JSON; fields not listed here are skipped. No two
    /// of a kind may have the same name, and there are limits on the totals of pods and nodes.
    struct Snapshot {
        /// The service fills in its clock when this is absent.
        now "now": Option<Time>,
        /// The last plan's, untouched. Absent at first, or if it was lost or refused.
        state "state": Text,
        /// One for each action that has ended since that plan.
        results "results": Vec<ActionResult>,
        options "options": Options,
        #[schema(max_items = 1000)]
        node_groups "nodeGroups": Vec<NodeGroup>,
        /// When the read of the cloud began that gave `nodeGroups`. Default: `now`.
        groups_read_at "nodeGroupsReadAt": Option<Time>,
        /// Pending and bound pods.
        pods "pods": Pods,
        nodes "nodes": Nodes,
        daemon_sets "daemonSets": DaemonSets,
        namespaces "namespaces": Namespaces,
        claims "persistentVolumeClaims": Claims,
        volumes "persistentVolumes": PersistentVolumes,
        storage_classes "storageClasses": StorageClasses,
        csi_nodes "csiNodes": CsiNodes,
        csi_drivers "csiDrivers": CsiDrivers,
        storage_capacities "csiStorageCapacities": CsiStorageCapacities,
        budgets "podDisruptionBudgets": Budgets,
        device_classes "deviceClasses": DeviceClasses,
        slices "resourceSlices": ResourceSlices,
        resource_claims "resourceClaims": ResourceClaims,
        claim_templates "resourceClaimTemplates": ResourceClaimTemplates,
        device_taint_rules "deviceTaintRules": DeviceTaintRules,
        pod_groups "podGroups": PodGroups,
        pod_templates "podTemplates": PodTemplates,
        /// They apply to `podTemplates` alone, since a pod has been through admission.
        limit_ranges "limitRanges": LimitRanges,
        /// The same.
        runtime_classes "runtimeClasses": RuntimeClasses,
        provisioning_requests "provisioningRequests": ProvisioningRequests,
        capacity_buffers "capacityBuffers": CapacityBuffers,
        /// The nodes that these objects might protect stay.
        unreadable "unreadableObjects": Vec<UnreadableObject>,
        /// Names or filters under which the caller looked for groups and found none. They come back as warnings.
        missing_groups "missingNodeGroups": Vec<Text>,
        /// Pending pods, as `namespace/name`, for which to say why each group was or was not chosen.
        #[schema(max_items = 20)]
        explain "explain": Vec<Text>,
    } local {
        /// Found while reading; the plan warns of them.
        near_misses: Vec<NearMiss>,
    } former FormerSnapshot;
}

/// Content that no plan can be made for.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct InvalidSnapshot {
    /// The JSON pointer of the field.
    pub pointer: String,
    pub message: String,
}

impl InvalidSnapshot {
    pub(crate) fn new(pointer: impl Into<String>, message: impl Into<String>) -> Self {
        Self { pointer: pointer.into(), message: message.into() }
    }
}

impl Snapshot {
    /// How many nodes are past their start and not Ready, if that is more than the options allow.
    pub(crate) fn unready_beyond_limit(&self) -> Option<usize> {
        let started_before = self.now?.plus(-self.options.provision());
        let unready = self.nodes.each().filter(|node| !node.is_ready() && node.created() <= started_before).count();
        let limits = &self.options.scale_down;
        let is_beyond = limits.is_above_ok_count(unready) && limits.is_above_ok_share(unready, self.nodes.len());
        is_beyond.then_some(unready)
    }

    /// Reads a snapshot as `POST /v1/plan` does. An error has the JSON pointer of the field at fault.
    pub fn from_json(json: &str) -> Result<Self, ReadError> {
        Self::from_json_within(json, &mut Allowance::for_text(json))
    }

    pub(crate) fn from_json_within(json: &str, allowance: &mut Allowance) -> Result<Self, ReadError> {
        let (snapshot, mut near_misses) =
            Self::read_pods_in_halves(json, allowance).unwrap_or_else(|| from_json(json, allowance))?;
        let snapshot = snapshot.ok_or_else(|| ReadError {
            unreadable: false,
            pointer: String::new(),
            message: "expected a snapshot, not null".into(),
            line: 1,
            column: 1,
        })?;
        for miss in near_misses.iter_mut().filter(|miss| miss.object.is_empty()) {
            // Outside Kubernetes objects only a group's taints can have one. Its index depends on the input's order.
            let (index, rest) = miss.pointer.trim_start_matches("/nodeGroups/").split_once('/').unwrap_or_default();
            if let Some(group) = index.parse().ok().and_then(|index: usize| snapshot.node_groups.get(index)) {
                let pointer = format!("/{rest}");
                miss.object = format!("group {:.600}", group.name);
                miss.pointer = pointer;
            }
        }
        Ok(Self { near_misses, ..snapshot })
    }

    /// `None` if the text is to be read plainly, which also finds its first error.
    fn read_pods_in_halves(json: &str, allowance: &mut Allowance) -> Option<ReadResult<Option<Self>>> {
        let mut reader = Reader::new(json, *allowance);
        let Array { items, text } = match read_in_halves::<Checked<Pod>>(json, "pods", &mut reader)? {
            Ok(pods) => pods,
            Err(error) => return Some(Err(error)),
        };
        let rest = [&json[..text.start], r#"[{"metadata": {"name": "(stand-in)"}}]"#, &json[text.end..]].concat();
        let mut snapshot = match reader.read_whole::<Self>(&rest) {
            Ok(snapshot) => snapshot,
            Err(error) => return reader.is_past_limit().then_some(Err(error)),
        };
        // The stand-in is gone if the field is there twice.
        let has_stand_in = matches!(&snapshot.pods[..], [pod] if pod.metadata.name == "(stand-in)");
        *snapshot.pods = items.into_iter().map(|Checked(pod)| pod).collect();
        if !has_stand_in || reader.has_most_near_misses() {
            return None;
        }
        *allowance = reader.allowance;
        Some(Ok((Some(snapshot), reader.near_misses)))
    }

    pub(crate) fn group(&self, name: &Text) -> Option<&NodeGroup> {
        self.node_groups.iter().find(|group| group.name == *name)
    }

    /// The Nodes that count towards the limits on the cluster.
    pub(crate) fn machines(&self) -> impl Iterator<Item = &Node> {
        self.nodes.each().filter(|node| !node.is_virtual())
    }

    /// By `namespace/name`.
    pub(crate) fn pending_pods(&self) -> HashMap<String, &Pod> {
        self.pods.each().filter(|pod| pod.is_pending()).map(|pod| (pod.key(), pod)).collect()
    }

    /// Checks the limits, and that names are unique.
    pub fn validate(&self) -> Result<(), InvalidSnapshot> {
        let groups = self.node_groups.len();
        if groups > limits::GROUPS {
            let message = format!("{groups} node groups; the limit is {}", limits::GROUPS);
            return Err(InvalidSnapshot::new("/nodeGroups", message));
        }
        let has_copies = self.check_pod_limits()?;
        let mut names = HashSet::new();
        for (index, group) in self.node_groups.iter().enumerate() {
            let problem = match group.name.as_str() {
                "" => "a node group has no name".into(),
                name if !names.insert(name) => format!("two node groups are named {name:?}"),
                _ => continue,
            };
            return Err(InvalidSnapshot::new(format!("/nodeGroups/{index}/name"), problem));
        }
        unique("pods", &self.pods)?;
        if has_copies {
            self.unique_copies()?;
        }
        unique("nodes", &self.nodes)?;
        unique("daemonSets", &self.daemon_sets)?;
        unique("namespaces", &self.namespaces)?;
        unique("persistentVolumeClaims", &self.claims)?;
        unique("persistentVolumes", &self.volumes)?;
        unique("storageClasses", &self.storage_classes)?;
        unique("csiNodes", &self.csi_nodes)?;
        unique("csiDrivers", &self.csi_drivers)?;
        unique("csiStorageCapacities", &self.storage_capacities)?;
        unique("deviceClasses", &self.device_classes)?;
        unique("resourceSlices", &self.slices)?;
        unique("resourceClaims", &self.resource_claims)?;
        unique("resourceClaimTemplates", &self.claim_templates)?;
        unique("deviceTaintRules", &self.device_taint_rules)?;
        unique("podTemplates", &self.pod_templates)?;
        unique("limitRanges", &self.limit_ranges)?;
        unique("runtimeClasses", &self.runtime_classes)?;
        unique("provisioningRequests", &self.provisioning_requests)?;
        unique("capacityBuffers", &self.capacity_buffers)?;
        unique("podDisruptionBudgets", &self.budgets)
    }

    /// Returns whether any pod has `replicas`.
    fn check_pod_limits(&self) -> Result<bool, InvalidSnapshot> {
        let places = self.node_groups.iter().map(|group| &group.name).chain(self.nodes.each().map(|node| node.name()));
        let longest_place = places.map(|name| name.len()).max().unwrap_or(0);
        let mut pods = 0_usize;
        let mut name_bytes = 0_usize;
        let mut has_copies = false;
        for pod in self.pods.each() {
            let each = pod.metadata.namespace().len() + pod.metadata.name.len() + 2 * longest_place;
            pods = pods.saturating_add(pod.copies());
            name_bytes = name_bytes.saturating_add(each.saturating_mul(pod.copies()));
            has_copies |= pod.replicas.is_some();
        }
        if pods > limits::PODS {
            return Err(InvalidSnapshot::new("/pods", format!("{pods} pods; the limit is {}", limits::PODS)));
        }
        if name_bytes > limits::NAME_BYTES {
            let message = format!(
                "the names of {pods} pods, each with its node and group, would take {} MiB; the limit is {} MiB",
                name_bytes >> 20,
                limits::NAME_BYTES >> 20
            );
            return Err(InvalidSnapshot::new("/pods", message));
        }
        Ok(has_copies)
    }

    fn unique_copies(&self) -> Result<(), InvalidSnapshot> {
        let copies: HashSet<_> =
            self.pods.each().filter(|pod| pod.replicas.is_some()).flat_map(|pod| pod.keys()).collect();
        match self.pods.each().position(|pod| pod.replicas.is_none() && copies.contains(&pod.key())) {
            Some(index) => Err(InvalidSnapshot::new(
                format!("/pods{}/metadata/name", self.pods.pointer(index)),
                format!("{:?} is also the name of a copy of a pod with replicas", self.pods[index].key()),
            )),
            None => Ok(()),
        }
    }
}

fn unique<T: Object>(field: &str, objects: &Objects<T>) -> Result<(), InvalidSnapshot> {
    // Sorting the hashes is much quicker than a set of all names.
    let hasher = RandomState::default();
    let mut hashes: Vec<_> = objects.each().map(|object| hasher.hash_one(object.id())).collect();
    hashes.sort_unstable();
    if hashes.is_sorted_by(|a, b| a < b) {
        return Ok(());
    }
    let mut seen = HashSet::with_capacity(objects.len());
    match objects.each().position(|object| !seen.insert(object.id())) {
        Some(index) => Err(InvalidSnapshot::new(
            format!("/{field}{}/metadata/name", objects.pointer(index)),
            format!("two {} objects are named {:?}", T::KIND, objects[index].key()),
        )),
        None => Ok(()),
    }
}
