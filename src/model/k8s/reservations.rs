//! Objects that ask for room before any pod exists: ProvisioningRequests and CapacityBuffers.

use super::{Condition, PodTemplate};
use crate::model::{Labels, ResourceList, Text, Time};

kubernetes! {
    struct VersionedMetadata {
        name "name": Text,
        namespace "namespace": Text,
        uid "uid": Text,
        version "resourceVersion": Text,
        generation "generation": i64,
        created "creationTimestamp": Option<Time>,
        deleted "deletionTimestamp": Option<Time>,
    }

    /// An object of the kind PodTemplate.
    struct NamedPodTemplate misplaced ["spec"] {
        kind "kind": Text,
        metadata "metadata": VersionedMetadata,
        template "template": PodTemplate,
    }

    struct LocalReference {
        name "name": Text,
    }

    struct ProvisioningRequest {
        kind "kind": Text,
        metadata "metadata": VersionedMetadata,
        spec "spec": ProvisioningSpec,
        status "status": ProvisioningStatus,
    }

    struct ProvisioningSpec {
        class "provisioningClassName": Text,
        parameters "parameters": Labels,
        pod_sets "podSets": Vec<RequestedPods>,
    }

    struct RequestedPods {
        count "count": u32,
        template "podTemplateRef": LocalReference,
    }

    struct ProvisioningStatus {
        conditions "conditions": Vec<Condition>,
    }

    struct CapacityBuffer {
        kind "kind": Text,
        metadata "metadata": VersionedMetadata,
        spec "spec": BufferSpec,
        status "status": BufferStatus,
    }

    struct BufferSpec {
        strategy "provisioningStrategy": Text,
        template "podTemplateRef": Option<LocalReference>,
        workload "scalableRef": Option<WorkloadReference>,
        replicas "replicas": Option<u32>,
        percentage "percentage": Option<u32>,
        limits "limits": ResourceList,
    }

    struct WorkloadReference {
        kind "kind": Text,
        name "name": Text,
    }

    struct BufferStatus {
        strategy "provisioningStrategy": Text,
        template "podTemplateRef": Option<LocalReference>,
        template_generation "podTemplateGeneration": Option<i64>,
        replicas "replicas": Option<u32>,
        conditions "conditions": Vec<Condition>,
    }
}

top_level!(NamedPodTemplate, PodTemplates, kind: "PodTemplate", namespaced: true);
top_level!(ProvisioningRequest, ProvisioningRequests, kind: "ProvisioningRequest", namespaced: true);
top_level!(CapacityBuffer, CapacityBuffers, kind: "CapacityBuffer", namespaced: true);

impl ProvisioningRequest {
    pub const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";
    pub const ATOMIC_SCALE_UP: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

    /// The condition, if it is true.
    pub fn holding(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind && condition.holds())
    }

    /// It is of one of the two classes, and has not ended.
    pub fn is_open(&self) -> bool {
        [Self::CHECK_CAPACITY, Self::ATOMIC_SCALE_UP].contains(&self.spec.class.as_str())
            && self.metadata.deleted.is_none()
            && ["Failed", "BookingExpired", "CapacityRevoked"].iter().all(|end| self.holding(end).is_none())
    }
}

impl CapacityBuffer {
    pub const ACTIVE_CAPACITY: &str = "buffer.x-k8s.io/active-capacity";

    /// Another strategy is another controller's.
    pub fn is_active(&self) -> bool {
        ["", Self::ACTIVE_CAPACITY].contains(&self.spec.strategy.as_str()) && self.metadata.deleted.is_none()
    }
}
