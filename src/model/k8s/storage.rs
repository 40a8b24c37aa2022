//! Volumes, claims, storage classes and attach limits.

use std::sync::Arc;

use super::well_known::{ARCH, BETA_STORAGE_CLASS, INSTANCE_TYPE, OS};
use super::{LabelSelector, Metadata, NodeSelector, Operator, Present, Requirement, Resources};
use crate::model::{Quantity, ResourceList, Text, Time};

keywords! {
    enum BindingMode { Immediate, WaitForFirstConsumer }
}

kubernetes! {
    struct Volume misplaced ["claimName"] {
        name "name": Text,
        claim "persistentVolumeClaim": Option<Arc<ClaimSource>>,
        ephemeral "ephemeral": Option<Arc<EphemeralSource>>,
        aws "awsElasticBlockStore": Option<Arc<DiskSource>>,
        gce "gcePersistentDisk": Option<Arc<DiskSource>>,
        azure "azureDisk": Option<Arc<DiskSource>>,
        iscsi "iscsi": Option<Arc<DiskSource>>,
        rbd "rbd": Option<Arc<DiskSource>>,
        host_path "hostPath": Option<Present>,
        empty_dir "emptyDir": Option<EmptyDir>,
    }

    struct ClaimSource {
        name "claimName": Text,
    }

    struct EphemeralSource {
        // Inline, since unlike the claims in a snapshot it needs no name.
        #[schema(inline)]
        template "volumeClaimTemplate": PersistentVolumeClaim,
    }

    struct EmptyDir {
        medium "medium": Text,
    }

    /// The fields that identify a disk, for all in-tree kinds.
    struct DiskSource {
        volume_id "volumeID": Text,
        pd_name "pdName": Text,
        disk_uri "diskURI": Text,
        iqn "iqn": Text,
        pool "pool": Text,
        image "image": Text,
        monitors "monitors": Vec<Text>,
        read_only "readOnly": bool,
    }

    struct PersistentVolumeClaim {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": ClaimSpec,
        status "status": StorageStatus,
    }

    struct ClaimSpec {
        volume_name "volumeName": Text,
        storage_class "storageClassName": Option<Text>,
        attributes_class "volumeAttributesClassName": Text,
        access_modes "accessModes": Vec<Text>,
        volume_mode "volumeMode": Text,
        resources "resources": Resources,
        selector "selector": Option<LabelSelector>,
    }

    struct StorageStatus {
        phase "phase": Text,
        /// Of a volume.
        since "lastPhaseTransitionTime": Option<Time>,
    }

    struct PersistentVolume {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": PersistentVolumeSpec,
        status "status": StorageStatus,
    }

    struct PersistentVolumeSpec {
        storage_class "storageClassName": Text,
        attributes_class "volumeAttributesClassName": Text,
        access_modes "accessModes": Vec<Text>,
        volume_mode "volumeMode": Text,
        capacity "capacity": ResourceList,
        claim_ref "claimRef": Option<ClaimReference>,
        node_affinity "nodeAffinity": VolumeNodeAffinity,
        host_path "hostPath": Option<Present>,
        csi "csi": Option<CsiSource>,
        aws "awsElasticBlockStore": Option<Arc<DiskSource>>,
        gce "gcePersistentDisk": Option<Arc<DiskSource>>,
        azure "azureDisk": Option<Arc<DiskSource>>,
    }

    struct ClaimReference {
        namespace "namespace": Text,
        name "name": Text,
        uid "uid": Text,
    }

    struct VolumeNodeAffinity {
        required "required": Option<NodeSelector>,
    }

    struct CsiSource {
        driver "driver": Text,
        handle "volumeHandle": Text,
    }

    struct StorageClass {
        kind "kind": Text,
        metadata "metadata": Metadata,
        provisioner "provisioner": Text,
        binding_mode "volumeBindingMode": BindingMode,
        allowed_topologies "allowedTopologies": Vec<TopologyTerm>,
    }

    struct TopologyTerm {
        expressions "matchLabelExpressions": Vec<TopologyExpression>,
    }

    struct TopologyExpression {
        key "key": Text,
        values "values": Vec<Text>,
    }

    struct CsiNode {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": CsiNodeSpec,
    }

    struct CsiNodeSpec {
        drivers "drivers": Vec<CsiNodeDriver>,
    }

    struct CsiNodeDriver {
        name "name": Text,
        allocatable "allocatable": AttachLimit,
    }

    struct AttachLimit {
        count "count": Option<i64>,
    }

    struct CsiDriver {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": CsiDriverSpec,
    }

    struct CsiDriverSpec {
        tracks_capacity "storageCapacity": bool,
    }

    struct CsiStorageCapacity {
        kind "kind": Text,
        metadata "metadata": Metadata,
        storage_class "storageClassName": Text,
        /// When absent, no node reaches the storage.
        nodes "nodeTopology": Option<LabelSelector>,
        capacity "capacity": Option<Quantity>,
        largest_volume "maximumVolumeSize": Option<Quantity>,
    }
}

top_level!(PersistentVolumeClaim, Claims, kind: "PersistentVolumeClaim", namespaced: true);
top_level!(PersistentVolume, PersistentVolumes, kind: "PersistentVolume", namespaced: false);
top_level!(StorageClass, StorageClasses, kind: "StorageClass", namespaced: false);
top_level!(CsiNode, CsiNodes, kind: "CSINode", namespaced: false);
top_level!(CsiDriver, CsiDrivers, kind: "CSIDriver", namespaced: false);
top_level!(CsiStorageCapacity, CsiStorageCapacities, kind: "CSIStorageCapacity", namespaced: true);

impl PersistentVolumeClaim {
    /// It was made for a pod's ephemeral volume, and ends with that pod.
    pub fn is_ephemeral(&self) -> bool {
        let pod = self.metadata.controller().filter(|owner| owner.kind == "Pod");
        pod.and_then(|pod| self.metadata.name.strip_prefix(pod.name.as_str())).is_some_and(|rest| rest.starts_with('-'))
    }

    /// Its volume can be mounted on only one node at a time.
    pub(crate) fn is_for_one_node(&self) -> bool {
        let allows = |wanted: &str| self.spec.access_modes.iter().any(|mode| mode == wanted);
        !allows("ReadWriteMany") && (allows("ReadWriteOnce") || !allows("ReadOnlyMany"))
    }

    /// `None` asks for the default class, and an empty name for no class.
    pub fn class_name(&self) -> Option<&Text> {
        self.metadata.annotations.get(BETA_STORAGE_CLASS).or(self.spec.storage_class.as_ref())
    }
}

impl PersistentVolume {
    pub(crate) fn node_requirements(&self) -> impl Iterator<Item = &Requirement> {
        let terms = self.spec.node_affinity.required.iter().flat_map(|affinity| &affinity.terms);
        terms.flat_map(|term| term.expressions.iter().chain(&term.fields))
    }

    /// The requirements of its node affinity that could single out one node.
    pub(crate) fn node_ties(&self) -> impl Iterator<Item = &Requirement> {
        self.node_requirements().filter(|it| it.operator == Operator::In && could_name_a_node(&it.key))
    }

    pub fn class_name(&self) -> &Text {
        self.metadata.annotations.get(BETA_STORAGE_CLASS).unwrap_or(&self.spec.storage_class)
    }
}

impl CsiNode {
    pub fn limits(&self) -> impl Iterator<Item = (Text, i64)> {
        self.spec.drivers.iter().filter_map(|driver| Some((driver.name.clone(), driver.allocatable.count?)))
    }
}

/// Whether a label of this key could single out one node, as that of a zone or a kind of machine cannot.
pub(crate) fn could_name_a_node(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    let is_for_a_kind = [OS, ARCH, INSTANCE_TYPE].contains(&key) || key.starts_with("disk-type.gke.io/");
    !(name.contains("zone") || name.contains("region") || is_for_a_kind)
}
