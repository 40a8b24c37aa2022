//! Kubernetes' objects, with only the fields that a plan depends on.
//!
//! Each type is read from Kubernetes' own JSON, and a field means what the Kubernetes API reference says it does.

#[macro_use]
mod objects;

mod admission;
mod annotations;
mod devices;
mod meta;
mod node;
mod notice;
mod pod;
mod pod_group;
mod reservations;
mod resource_claims;
mod resources;
mod selector;
mod storage;
pub mod well_known;
mod workload;

pub use admission::{
    LimitRange, LimitRangeItem, LimitRangeSpec, LimitRanges, RuntimeClass, RuntimeClasses, RuntimeOverhead,
    RuntimeScheduling,
};
pub use annotations::Annotations;
pub use devices::{
    Attribute, CapacityPolicy, CapacityRange, CelSelector, CounterConsumption, CounterSet, Device, DeviceAmount,
    DeviceClass, DeviceClassSpec, DeviceClasses, DeviceCounter, DeviceSelector, DeviceTaint, DeviceTaintRule,
    DeviceTaintRuleSpec, DeviceTaintRules, DeviceTaintSelector, ResourceSlice, ResourceSlices, SlicePool, SliceSpec,
};
pub use meta::{Condition, Metadata, Namespace, Namespaces, Owner, Present};
pub use node::{ManagedFields, Node, NodeMetadata, NodeSpec, NodeStatus, Nodes, OwnedFields, OwnedSpecFields};
pub(crate) use notice::{Notice, NoticeCause};
pub use objects::{Object, Objects};
pub use pod::{
    Affinity, Container, ContainerStatus, InclusionPolicy, NodeAffinity, Phase, Pod, PodAffinity, PodAffinityTerm,
    PodOs, PodSpec, PodStatus, Pods, Port, PreemptionPolicy, PreferredNodes, PreferredPods, RestartRule,
    SpreadConstraint, WhenUnsatisfiable,
};
pub use pod_group::{
    GangPolicy, NetworkTopology, PodGroup, PodGroupSpec, PodGroupStatus, PodGroups, SchedulingConstraints,
    SchedulingGroup, SchedulingPolicy,
};
pub use reservations::{
    BufferSpec, BufferStatus, CapacityBuffer, CapacityBuffers, LocalReference, NamedPodTemplate, PodTemplates,
    ProvisioningRequest, ProvisioningRequests, ProvisioningSpec, ProvisioningStatus, RequestedPods, VersionedMetadata,
    WorkloadReference,
};
pub use resource_claims::{
    AllocatedDevice, AllocatedDevices, Allocation, AllocationMode, CapacityRequest, Consumer, DeviceClaim,
    DeviceConstraint, DeviceRequest, ExactRequest, PodClaim, ResourceClaim, ResourceClaimSpec, ResourceClaimStatus,
    ResourceClaimTemplate, ResourceClaimTemplateSpec, ResourceClaimTemplates, ResourceClaims,
};
pub use resources::Resources;
pub use selector::{
    Effect, LabelSelector, NodeSelector, NodeSelectorTerm, Operator, Requirement, Taint, Toleration, TolerationOperator,
};
pub(crate) use storage::could_name_a_node;
pub use storage::{
    AttachLimit, BindingMode, ClaimReference, ClaimSource, ClaimSpec, Claims, CsiDriver, CsiDriverSpec, CsiDrivers,
    CsiNode, CsiNodeDriver, CsiNodeSpec, CsiNodes, CsiSource, CsiStorageCapacities, CsiStorageCapacity, DiskSource,
    EmptyDir, EphemeralSource, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, PersistentVolumes,
    StorageClass, StorageClasses, StorageStatus, TopologyExpression, TopologyTerm, Volume, VolumeNodeAffinity,
};
pub use workload::{
    BudgetSpec, BudgetStatus, Budgets, DaemonSet, DaemonSetSpec, DaemonSets, PodDisruptionBudget, PodTemplate,
    UnhealthyPodEvictionPolicy,
};

pub(crate) use node::zone_of;
pub(crate) use objects::Checked;
pub(crate) use pod::pods_and_workloads;
