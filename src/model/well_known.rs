//! Names that Kubernetes and Cluster Autoscaler give a meaning.

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// Labels whose value is the type of a node's GPUs.
pub const ACCELERATOR_LABELS: [&str; 3] =
    ["k8s.amazonaws.com/accelerator", "cluster-api/accelerator", "cloud.google.com/gke-accelerator"];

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

/// The only annotations that are read. Others can hold secrets, as `last-applied-configuration` does.
pub fn is_read_annotation(key: &str) -> bool {
    [
        MIRROR_POD,
        BIND_COMPLETED,
        SELECTED_NODE,
        BETA_STORAGE_CLASS,
        DEFAULT_STORAGE_CLASS,
        SCALE_UP_DELAY,
        DAEMON_SET_POD,
    ]
    .contains(&key)
}

/// A resource that a device plugin or an operator advertises, often only after the node is Ready.
pub fn is_extended_resource(name: &str) -> bool {
    name.contains('/')
}

pub fn is_gpu(resource: &str) -> bool {
    resource.ends_with("/gpu") || ["gpu.intel.com/i915", "habana.ai/gaudi"].contains(&resource)
}

pub fn is_accelerator(resource: &str) -> bool {
    is_gpu(resource) || ["aws.amazon.com/neuron", "google.com/tpu"].contains(&resource)
}
