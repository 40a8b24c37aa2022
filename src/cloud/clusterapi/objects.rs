//! The fields that are read of Cluster API's objects, in one type for all kinds and for v1beta1 and v1beta2.

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use serde_json::Value;

use crate::model::Time;

pub const GROUP_KINDS: [&str; 3] = ["MachineDeployment", "MachineSet", "MachinePool"];

type Strings = BTreeMap<String, String>;

replies! {
    struct Object {
        kind: String,
        metadata: Metadata,
        spec: Spec,
        status: Status,
    }
    struct Metadata {
        name: String,
        namespace: String,
        resource_version: String,
        labels: Strings,
        annotations: Strings,
        owner_references: Vec<Reference>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
    }
    struct Reference {
        kind: String,
        name: String,
        /// In v1beta1.
        api_version: String,
        /// In v1beta2.
        api_group: String,
    }
    struct Spec {
        cluster_name: String,
        replicas: Option<i64>,
        paused: bool,
        template: MachineTemplate,
        #[serde(rename = "providerID")]
        provider_id: String,
        #[serde(rename = "providerIDList")]
        provider_ids: Vec<String>,
    }
    struct MachineTemplate {
        metadata: Metadata,
        spec: MachineSpec,
    }
    struct MachineSpec {
        infrastructure_ref: Reference,
        taints: Vec<MachineTaint>,
    }
    struct MachineTaint {
        key: String,
        value: String,
        effect: String,
        propagation: String,
    }
    struct Status {
        replicas: i64,
        node_ref: Option<Reference>,
        conditions: Vec<Condition>,
        failure_reason: String,
        failure_message: String,
        deprecated: Deprecated,
        /// Of an infrastructure template.
        capacity: BTreeMap<String, Value>,
        node_info: NodeInfo,
    }
    struct Deprecated {
        v1beta1: Option<Box<Status>>,
    }
    struct Condition {
        #[serde(rename = "type")]
        kind: String,
        status: String,
        severity: String,
        reason: String,
        message: String,
        last_transition_time: Option<Time>,
    }
    struct NodeInfo {
        architecture: String,
        operating_system: String,
    }
}

impl Object {
    pub fn read(kind: &str, object: DynamicObject) -> serde_json::Result<Self> {
        let mut object = serde_json::to_value(object)?;
        // Infrastructure templates are each provider's own, and only their status has an agreed shape.
        if !GROUP_KINDS.contains(&kind) && !["Machine", "Cluster"].contains(&kind) {
            object["spec"] = Value::Object(Default::default());
        }
        let mut object = Self { kind: kind.into(), ..serde_json::from_value(object)? };
        object.metadata.annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        Ok(object)
    }

    /// Cluster Autoscaler's ID for a group, which patterns of the priority expander match.
    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.kind, self.metadata.namespace, self.metadata.name)
    }

    /// The ID of the deployment, set or pool that it belongs to.
    pub fn owner_id(&self) -> Option<String> {
        let owner = self.metadata.owner_references.iter().find(|owner| GROUP_KINDS.contains(&owner.kind.as_str()))?;
        Some(format!("{}/{}/{}", owner.kind, self.metadata.namespace, owner.name))
    }

    pub fn annotation(&self, prefix: &str, name: &str) -> Option<&str> {
        self.metadata.annotations.get(&format!("{prefix}/{name}")).map(|value| value.trim())
    }

    /// A Machine that has no provider ID yet goes by its name.
    pub fn instance_id(&self) -> String {
        match self.spec.provider_id.as_str() {
            "" => format!("machine://{}/{}", self.metadata.namespace, self.metadata.name),
            id => id.into(),
        }
    }
}
