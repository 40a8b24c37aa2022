//! All that the actuator asks of a cluster. Tests put a simulated one behind it.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;

use crate::model::api::Snapshot;
use crate::model::k8s::{Node, Pod, Taint};
use crate::model::{Text, Time};

/// The rest of an object's metadata as it was read, such as labels and owners. Saving would otherwise wipe it.
pub type OtherMetadata = serde_json::Map<String, serde_json::Value>;

/// A ConfigMap. Saving is a compare-and-swap on `version`, and creates the object when that is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigMap {
    pub version: Option<String>,
    pub annotations: BTreeMap<String, String>,
    pub data: BTreeMap<String, String>,
    pub other_metadata: OtherMetadata,
}

/// Saved like a [`ConfigMap`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lease {
    pub version: Option<String>,
    pub namespace: String,
    pub holder: String,
    pub seconds: i32,
    pub acquired: Option<Time>,
    pub renewed: Option<Time>,
    pub transitions: i32,
    pub annotations: BTreeMap<String, String>,
    pub other_metadata: OtherMetadata,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeIdentity {
    pub name: Text,
    /// Empty until the kubelet or the cloud's controller sets it.
    pub provider_id: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub kind: &'static str,
    /// Empty for a Node.
    pub namespace: Text,
    pub name: Text,
    pub uid: Text,
}

impl Subject {
    pub fn pod(pod: &Pod) -> Self {
        let metadata = &pod.metadata;
        Self {
            kind: "Pod",
            namespace: metadata.namespace().into(),
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
        }
    }

    pub fn node(node: &Node) -> Self {
        Self { kind: "Node", namespace: Text::default(), name: node.name().clone(), uid: node.metadata.uid.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub subject: Subject,
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
}

/// Counts that rise as the watches see things.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// Any change to a field that the planner reads.
    pub changes: u64,
    /// Pods that the scheduler has newly given up on, and Nodes whose pods will need others since they are about to end.
    pub refusals: u64,
    /// Nodes that came, and refused pods that were bound after all.
    pub arrivals: u64,
    /// Nodes that have got their provider ID, and so can be matched to a group.
    pub new_nodes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// Or the pod was gone already, or goes with its namespace.
    Accepted,
    /// Not now, such as for its disruption budget.
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodWrite {
    Written,
    /// It is gone, or another writer came first.
    PodChanged,
    Forbidden(String),
}

/// ConfigMaps and Leases are those of the actuator's namespace.
#[async_trait]
pub trait Kubernetes: Send + Sync {
    /// The watched objects. Fails unless every watch is in sync.
    fn view(&self) -> Result<Snapshot>;

    /// A view that has at least the Nodes, the pods that are not bound, and the pods with these namespaces and names. It
    /// is much quicker to take in a large cluster.
    fn view_of_unbound_pods(&self, _and_these: &[(Text, Text)]) -> Result<Snapshot> {
        self.view()
    }

    fn activity(&self) -> tokio::sync::watch::Receiver<Activity>;

    async fn config_map(&self, name: &str) -> Result<Option<ConfigMap>>;

    /// Returns the new version.
    async fn save_config_map(&self, name: &str, config_map: &ConfigMap) -> Result<String>;

    async fn lease(&self, name: &str) -> Result<Option<Lease>>;

    /// The Leases of this name in all other namespaces.
    async fn foreign_leases(&self, name: &str) -> Result<Vec<Lease>>;

    async fn save_lease(&self, name: &str, lease: &Lease) -> Result<()>;

    async fn emit(&self, event: &Event) -> Result<()>;

    /// From the API server itself, not a watch.
    async fn node(&self, name: &str) -> Result<Option<Node>>;

    /// Every Node, from the API server itself, not a watch.
    async fn node_identities(&self) -> Result<Vec<NodeIdentity>>;

    /// From the API server itself, not a watch. Finished pods are left out.
    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>>;

    /// Adds or lifts the taint. A node that is gone, or is another of the same name, is left alone.
    async fn set_taint(&self, node: &Node, taint: &Taint, is_wanted: bool) -> Result<()>;

    /// Sets or clears `status.nominatedNodeName`, unless the pod has been bound or has got another nomination since it
    /// was seen. A view tells which nominations were set this way.
    async fn nominate(&self, pod: &Pod, node: Option<&str>) -> Result<PodWrite>;

    /// Sets or clears the pod's deletion cost, unless that is another writer's.
    async fn set_deletion_cost(&self, pod: &Pod, cost: Option<i32>) -> Result<PodWrite>;

    /// Of a ProvisioningRequest or a CapacityBuffer. Fails if the object has changed since its `resourceVersion`.
    async fn set_status(&self, object: &serde_json::Value) -> Result<()>;

    async fn evict(&self, pod: &Pod, grace_seconds: i64) -> Result<Eviction>;
}
