//! What pods ask of devices, and what they were given.

use super::{DeviceSelector, Metadata, NodeSelector, Toleration};
use crate::model::{List, ResourceList, Text};

keywords! {
    enum AllocationMode { ExactCount, All }
}

kubernetes! {
    /// An entry of a pod's `resourceClaims`, or of its `resourceClaimStatuses`.
    struct PodClaim misplaced ["source"] {
        name "name": Text,
        claim "resourceClaimName": Text,
        template "resourceClaimTemplateName": Text,
    }

    struct ResourceClaim {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": ResourceClaimSpec,
        status "status": ResourceClaimStatus,
    }

    struct ResourceClaimTemplate {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": ResourceClaimTemplateSpec,
    }

    struct ResourceClaimTemplateSpec misplaced ["devices"] {
        spec "spec": ResourceClaimSpec,
    }

    struct ResourceClaimSpec misplaced ["requests", "constraints"] {
        devices "devices": DeviceClaim,
    }

    struct DeviceClaim {
        #[schema(value_type = Vec<DeviceRequest>)]
        requests "requests": List<DeviceRequest>,
        #[schema(value_type = Vec<DeviceConstraint>)]
        constraints "constraints": List<DeviceConstraint>,
    }

    struct DeviceRequest misplaced ["deviceClassName", "selectors", "count", "allocationMode"] {
        name "name": Text,
        exactly "exactly": Option<ExactRequest>,
        first_available "firstAvailable": Vec<ExactRequest>,
    }

    struct ExactRequest {
        /// Of an alternative.
        name "name": Text,
        class "deviceClassName": Text,
        selectors "selectors": Vec<DeviceSelector>,
        mode "allocationMode": AllocationMode,
        count "count": u32,
        admin_access "adminAccess": bool,
        #[schema(value_type = Vec<Toleration>)]
        tolerations "tolerations": List<Toleration>,
        capacity "capacity": CapacityRequest,
    }

    struct CapacityRequest {
        requests "requests": ResourceList,
    }

    struct DeviceConstraint {
        requests "requests": Vec<Text>,
        match_attribute "matchAttribute": Text,
        distinct_attribute "distinctAttribute": Text,
    }

    struct ResourceClaimStatus {
        allocation "allocation": Option<Allocation>,
        #[schema(value_type = Vec<Consumer>)]
        reserved_for "reservedFor": List<Consumer>,
    }

    struct Allocation {
        devices "devices": AllocatedDevices,
        node_selector "nodeSelector": Option<NodeSelector>,
    }

    struct AllocatedDevices {
        #[schema(value_type = Vec<AllocatedDevice>)]
        results "results": List<AllocatedDevice>,
    }

    struct AllocatedDevice {
        driver "driver": Text,
        pool "pool": Text,
        device "device": Text,
        admin_access "adminAccess": bool,
        consumed "consumedCapacity": ResourceList,
    }

    struct Consumer {
        resource "resource": Text,
        name "name": Text,
    }
}

top_level!(ResourceClaim, ResourceClaims, kind: "ResourceClaim", namespaced: true);
top_level!(ResourceClaimTemplate, ResourceClaimTemplates, kind: "ResourceClaimTemplate", namespaced: true);

impl ResourceClaim {
    /// Admin access holds no device.
    pub(crate) fn held_devices(&self) -> impl Iterator<Item = &AllocatedDevice> {
        self.status.allocation.iter().flat_map(|it| &it.devices.results).filter(|device| !device.admin_access)
    }
}
