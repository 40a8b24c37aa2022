//! Nodes.

use super::well_known::{
    BETA_ZONE, DISCOURAGED, DO_NOT_DISRUPT, DRAINING, FIELD_MANAGER, GpuUnit, SCALE_DOWN_DISABLED, UNREACHABLE, ZONE,
};
use super::{Annotations, Condition, Present, Taint};
use crate::model::{Labels, ResourceList, Text, Time};

kubernetes! {
    struct Node misplaced ["labels", "taints", "allocatable", "capacity"] {
        kind "kind": Text,
        metadata "metadata": NodeMetadata,
        spec "spec": NodeSpec,
        status "status": NodeStatus,
    }

    struct NodeMetadata misplaced ["taints"] {
        name "name": Text,
        namespace "namespace": Text,
        uid "uid": Text,
        version "resourceVersion": Text,
        labels "labels": Labels,
        annotations "annotations": Annotations,
        /// When absent, the node is old.
        created "creationTimestamp": Option<Time>,
        deleted "deletionTimestamp": Option<Time>,
        /// Tells who wrote the taints. kubectl prints it with `--show-managed-fields`.
        managed_fields "managedFields": Vec<ManagedFields>,
    }

    struct ManagedFields {
        manager "manager": Text,
        time "time": Option<Time>,
        fields "fieldsV1": OwnedFields,
    }

    struct OwnedFields {
        spec "f:spec": OwnedSpecFields,
    }

    struct OwnedSpecFields {
        taints "f:taints": Option<Present>,
    }

    struct NodeSpec misplaced ["allocatable", "capacity", "labels"] {
        provider_id "providerID": Text,
        unschedulable "unschedulable": bool,
        taints "taints": Vec<Taint>,
    }

    struct NodeStatus {
        capacity "capacity": ResourceList,
        allocatable "allocatable": ResourceList,
        /// A node without conditions is Ready.
        conditions "conditions": Vec<Condition>,
    }
}

top_level!(Node, Nodes, kind: "Node", namespaced: false);

impl ManagedFields {
    pub fn owns_taints(&self) -> bool {
        self.fields.spec.taints.is_some()
    }
}

impl Node {
    pub fn name(&self) -> &Text {
        &self.metadata.name
    }

    pub fn created(&self) -> Time {
        self.metadata.created.unwrap_or(Time::LONG_AGO)
    }

    /// It registered within the last `grace` seconds, so each of its pods has only just come.
    pub(crate) fn is_new(&self, now: Time, grace: i64) -> bool {
        now.seconds_since(self.created()) < grace
    }

    pub fn is_ready(&self) -> bool {
        let conditions = &self.status.conditions;
        conditions.is_empty() || conditions.iter().any(|condition| condition.kind == "Ready" && condition.holds())
    }

    pub(crate) fn ready_condition(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == "Ready")
    }

    /// Its kubelet has stopped reporting.
    pub(crate) fn is_unreachable(&self) -> bool {
        self.has_taint(UNREACHABLE) || self.ready_condition().is_some_and(|ready| ready.status == "Unknown")
    }

    /// The API server defaults allocatable to capacity.
    pub fn allocatable(&self) -> &ResourceList {
        if self.status.allocatable.is_empty() { &self.status.capacity } else { &self.status.allocatable }
    }

    pub fn capacity(&self) -> &ResourceList {
        if self.status.capacity.is_empty() { &self.status.allocatable } else { &self.status.capacity }
    }

    pub fn zone(&self) -> Option<&Text> {
        zone_of(&self.metadata.labels)
    }

    /// The field manager that last wrote `spec.taints`.
    pub fn taint_writer(&self) -> Option<&Text> {
        self.last_taint_write().map(|entry| &entry.manager)
    }

    /// The last writer of its taints, if that write was no part of the node's start: it came over `grace` seconds after
    /// the node joined and not from its kubelet, or it was a scale-down's.
    ///
    /// Each write takes over the whole list, and a cordon alone causes one. So such a record does not tell which of the
    /// taints the node started with. An agent that lifts its own taint while the node starts leaves only the group's.
    pub(crate) fn late_taint_writer(&self, grace: i64) -> Option<&Text> {
        let write = self.last_taint_write().filter(|write| write.manager != "kubelet")?;
        let is_late = write.time.map_or(!self.is_tainted_by_hand(), |time| time > self.created().plus(grace));
        (is_late || write.manager == FIELD_MANAGER || self.is_discouraged()).then_some(&write.manager)
    }

    pub(crate) fn taints_written_at(&self) -> Option<Time> {
        self.last_taint_write()?.time
    }

    /// Its taints were written over so many seconds after it joined.
    pub(crate) fn has_taint_write_after(&self, seconds: i64) -> bool {
        self.taints_written_at() > Some(self.created().plus(seconds))
    }

    fn last_taint_write(&self) -> Option<&ManagedFields> {
        let owners = self.metadata.managed_fields.iter().filter(|entry| entry.owns_taints());
        owners.max_by_key(|entry| (entry.time, entry.manager.starts_with("kubectl")))
    }

    /// A virtual kubelet's. It is no machine, and its size is nominal.
    pub(crate) fn is_virtual(&self) -> bool {
        self.metadata.labels.get("type").is_some_and(|value| value == "virtual-kubelet")
            || self.spec.taints.iter().any(|taint| taint.key == "virtual-kubelet.io/provider")
    }

    /// Whether the device plugin has come up. A GPU that is split shows only as its slices or shares.
    pub(crate) fn advertises(&self, device: &str) -> bool {
        let is_whole_gpu = GpuUnit::of(device) == Some(GpuUnit::Whole);
        let is_part = |name: &str| is_whole_gpu && GpuUnit::of(name).is_some_and(|unit| unit != GpuUnit::Whole);
        self.allocatable().iter().any(|(name, amount)| amount.units() > 0 && (name == device || is_part(name)))
    }

    /// The annotation that keeps the node from being removed.
    pub(crate) fn pinned_by(&self) -> Option<&'static str> {
        [SCALE_DOWN_DISABLED, DO_NOT_DISRUPT].into_iter().find(|key| self.metadata.annotations.is(key, "true"))
    }

    pub fn is_draining(&self) -> bool {
        self.has_taint(DRAINING)
    }

    pub fn is_discouraged(&self) -> bool {
        self.has_taint(DISCOURAGED)
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == key)
    }

    pub fn is_tainted_by_hand(&self) -> bool {
        self.taint_writer().is_some_and(|manager| manager.starts_with("kubectl"))
    }
}

pub(crate) fn zone_of(labels: &Labels) -> Option<&Text> {
    labels.get(ZONE).or_else(|| labels.get(BETA_ZONE))
}
