//! Taints that tell one node's state, and so never enter a template. On a real node they repel as usual.

use crate::model::Text;
use crate::model::api::Options;
use crate::model::k8s::Notice;
use crate::model::k8s::well_known::{DISCOURAGED, DRAINING, UNREACHABLE};
use crate::model::k8s::{Node, Taint};

/// A trailing `*` makes a prefix.
const STARTUP: &[&str] = &[
    "node.kubernetes.io/not-ready",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "node.cilium.io/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
    "fsx.csi.aws.com/agent-not-ready",
    "s3.csi.aws.com/agent-not-ready",
    "disk.csi.azure.com/agent-not-ready",
    "readiness.k8s.io/*",
    "startup-taint.cluster-autoscaler.kubernetes.io/*",
    "ignore-taint.cluster-autoscaler.kubernetes.io/*",
];

const LEAVING: &[&str] = &[
    DRAINING,
    "karpenter.sh/disrupted",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/shutdown",
];

const STATUS: &[&str] = &[
    UNREACHABLE,
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    NETWORK_UNAVAILABLE,
    "node.cluster.x-k8s.io/outdated-revision",
    "NodeWithImpairedVolumes",
    "autoscaling.gke.io/defrag-candidate",
    "node.gke.io/balloon-pod-resize",
    "remediator.aks.microsoft.com/unschedulable",
    "remediator.kubernetes.azure.com/unschedulable",
    DISCOURAGED,
    "status-taint.cluster-autoscaler.kubernetes.io/*",
];

pub(super) const NETWORK_UNAVAILABLE: &str = "node.kubernetes.io/network-unavailable";

fn is_listed(taint: &Taint, built_in: &[&str], configured: &[Text]) -> bool {
    let mut patterns = built_in.iter().copied().chain(configured.iter().map(Text::as_str));
    patterns
        .any(|pattern| pattern.strip_suffix('*').map_or(taint.key == pattern, |prefix| taint.key.starts_with(prefix)))
}

pub fn is_startup(taint: &Taint, options: &Options) -> bool {
    is_listed(taint, STARTUP, &options.startup_taints)
}

fn is_leaving(taint: &Taint) -> bool {
    is_listed(taint, LEAVING, &[])
        || Notice::is_sign(&taint.key)
        || (taint.key == "eks.amazonaws.com/nodegroup" && taint.value == "unschedulable")
}

pub fn is_transient(taint: &Taint, options: &Options) -> bool {
    is_startup(taint, options) || is_leaving(taint) || is_listed(taint, STATUS, &options.status_taints)
}

/// Being deleted, or with a leaving taint.
pub fn is_about_to_end(node: &Node) -> bool {
    node.metadata.deleted.is_some() || node.spec.taints.iter().any(is_leaving)
}

/// That, or cordoned.
pub fn is_leaving_node(node: &Node) -> bool {
    node.spec.unschedulable || is_about_to_end(node)
}

/// The node's taints that could be its group's: none, if someone tainted it by hand.
pub fn lasting<'a>(node: &'a Node, options: &'a Options) -> impl Iterator<Item = &'a Taint> {
    let taints = if node.is_tainted_by_hand() { &[][..] } else { &node.spec.taints };
    taints.iter().filter(|taint| !is_transient(taint, options))
}
