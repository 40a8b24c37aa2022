//! Names that Kubernetes and Cluster Autoscaler give a meaning.

pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// The only field that a node selector's `matchFields` can name.
pub const NAME_FIELD: &str = "metadata.name";
pub const OS: &str = "kubernetes.io/os";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const ARCH: &str = "kubernetes.io/arch";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// Labels whose value is the type of a node's GPUs.
pub const ACCELERATOR_LABELS: [&str; 4] = [
    "k8s.amazonaws.com/accelerator",
    "kubernetes.azure.com/accelerator",
    "cluster-api/accelerator",
    "cloud.google.com/gke-accelerator",
];

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const STORAGE: &str = "ephemeral-storage";
pub const PODS: &str = "pods";

pub const MIRROR_POD: &str = "kubernetes.io/config.mirror";
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const BETA_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub const DEFAULT_STORAGE_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
pub const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
pub const DAEMON_SET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const SAFE_LOCAL_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
pub const EVICT_DAEMON: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// A ReplicaSet that shrinks deletes the pods with the lowest first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// A copy of the deletion cost that a plan has set. Where the two differ, the cost is another writer's.
pub const OWN_DELETION_COST: &str = "scaleplan/pod-deletion-cost";
/// Karpenter's mark, on a pod or a node.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const DELAY_DELETION_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";
/// The newer key is first.
pub const CONSUMED_REQUEST: [&str; 2] = [
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
];
/// A daemon set's annotation, and the label that its pods of that template have.
pub const DAEMON_SET_GENERATION: &str = "deprecated.daemonset.template.generation";
pub const DAEMON_POD_GENERATION: &str = "pod-template-generation";
/// This one is a label.
pub const COSCHEDULING_GROUP: &str = "scheduling.x-k8s.io/pod-group";
pub const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
pub const VOLCANO_TASK: &str = "volcano.sh/task-spec";

/// The taint on a node whose kubelet has stopped reporting.
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// The taint on a node that is being drained. Load balancer controllers know it by this name.
pub const DRAINING: &str = "ToBeDeletedByClusterAutoscaler";
/// The soft taint on a node that new pods should keep off.
pub const DISCOURAGED: &str = "DeletionCandidateOfClusterAutoscaler";

/// The name under which the actuator writes those two.
pub const FIELD_MANAGER: &str = "scaleplan";

/// The scheme of an ID that stands in for a provider ID which the cloud has not given yet.
pub(crate) const PLACEHOLDER_SCHEME: &str = "machine";

/// The only annotations that are read. Others can hold secrets, as `last-applied-configuration` does.
pub(crate) fn is_read_annotation(key: &str) -> bool {
    let of_storage = [BIND_COMPLETED, SELECTED_NODE, BETA_STORAGE_CLASS, DEFAULT_STORAGE_CLASS];
    let of_pods = [MIRROR_POD, SCALE_UP_DELAY, DAEMON_SET_POD, SAFE_TO_EVICT, SAFE_LOCAL_VOLUMES, EVICT_DAEMON];
    of_pods.contains(&key)
        || of_storage.contains(&key)
        || [SCALE_DOWN_DISABLED, DO_NOT_DISRUPT, VOLCANO_GROUP, VOLCANO_TASK, DAEMON_SET_GENERATION].contains(&key)
        || [DELETION_COST, OWN_DELETION_COST].contains(&key)
        || CONSUMED_REQUEST.contains(&key)
        || key.starts_with(DELAY_DELETION_PREFIX)
}

/// A resource that a device plugin or an operator advertises, often only after the node is Ready.
pub(crate) fn is_extended_resource(name: &str) -> bool {
    name.contains('/')
}

/// What one unit of a resource is of a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GpuUnit {
    Whole,
    /// A MIG device with this many of a GPU's [`GpuUnit::SLICES`].
    Slices(i64),
    /// One of an unknown number of turns on a time-sliced GPU.
    Share,
}

impl GpuUnit {
    pub const SLICES: i64 = 7;

    pub fn of(resource: &str) -> Option<Self> {
        let (_, name) = resource.rsplit_once('/')?;
        if name == "gpu" || ["gpu.intel.com/i915", "habana.ai/gaudi"].contains(&resource) {
            Some(Self::Whole)
        } else if name == "gpu.shared" || (name.starts_with("mig-") && name.ends_with(".shared")) {
            Some(Self::Share)
        } else {
            let (slices, _) = name.strip_prefix("mig-")?.split_once('g')?;
            slices.parse::<u8>().ok().map(|slices| Self::Slices(slices.into()))
        }
    }
}

pub(crate) fn is_accelerator(resource: &str) -> bool {
    GpuUnit::of(resource).is_some() || ["aws.amazon.com/neuron", "google.com/tpu"].contains(&resource)
}
