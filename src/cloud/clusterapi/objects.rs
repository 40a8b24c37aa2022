//! The fields that are read of Cluster API's objects, in one type for all kinds and for v1beta1 and v1beta2.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::Time;
use crate::model::k8s::well_known::PLACEHOLDER_SCHEME;

pub const GROUP_KINDS: [&str; 3] = ["MachineDeployment", "MachineSet", "MachinePool"];

type Strings = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    pub kind: String,
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
    /// `spec` or `status`, if it could not be read. It is then empty.
    pub unreadable: Option<&'static str>,
    /// The resource version again, in the form that kube's watcher asks for.
    watch_metadata: ObjectMeta,
}

replies! {
    struct Metadata {
        name: String,
        namespace: String,
        uid: String,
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

/// One odd object must not fail the list that it is in, so only its metadata, which the API server checks, must be sound.
impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Parts<'a> {
            kind: String,
            metadata: Metadata,
            #[serde(borrow)]
            spec: Option<&'a RawValue>,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        fn read<T: DeserializeOwned + Default>(part: Option<&RawValue>) -> Option<T> {
            part.map_or(Some(T::default()), |json| serde_json::from_str(json.get()).ok())
        }

        let Parts { kind, mut metadata, spec, status } = Parts::deserialize(deserializer)?;
        metadata.annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        // Infrastructure templates are each provider's own, and only their status has an agreed shape.
        let has_known_spec = GROUP_KINDS.contains(&kind.as_str()) || ["Machine", "Cluster"].contains(&kind.as_str());
        let spec: Option<Spec> = read(spec.filter(|_| has_known_spec));
        let status: Option<Status> = read(status.filter(|_| kind != "Cluster"));
        let unreadable = if spec.is_none() { Some("spec") } else { status.is_none().then_some("status") };
        let cluster_name = metadata.labels.get("cluster.x-k8s.io/cluster-name").cloned().unwrap_or_default();
        Ok(Self {
            watch_metadata: ObjectMeta {
                resource_version: Some(metadata.resource_version.clone()),
                ..ObjectMeta::default()
            },
            spec: spec.unwrap_or(Spec { cluster_name, ..Spec::default() }),
            status: status.unwrap_or_default(),
            unreadable,
            kind,
            metadata,
        })
    }
}

impl Resource for Object {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.watch_metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.watch_metadata
    }
}

impl Object {
    /// Names the part that could not be read, without quoting it.
    pub fn read_problem(&self) -> Option<String> {
        Some(format!("the {} of {} {} cannot be read", self.unreadable?, self.kind, self.metadata.name))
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
            "" => format!("{PLACEHOLDER_SCHEME}://{}/{}", self.metadata.namespace, self.metadata.name),
            id => id.into(),
        }
    }
}
