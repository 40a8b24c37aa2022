//! The calls to Compute Engine, GKE and Resource Manager, and the parts of their answers that are read.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use uuid::Uuid;

use super::discovery::Place;
use crate::cloud::environment::variable;
use crate::cloud::error::{CallError, ErrorClass};
use crate::cloud::operations::Progress;
use crate::cloud::rest::{Call, Credentials, ErrorAnswer, Page, Rest};

pub const LIST: &str = "compute.instanceGroupManagers.list";
pub const GET: &str = "compute.instanceGroupManagers.get";
pub const UPDATE: &str = "compute.instanceGroupManagers.update";
pub const TEMPLATES: &str = "compute.instanceTemplates.get";
pub const MACHINE_TYPES: &str = "compute.machineTypes.get";
pub const OPERATIONS: &str = "compute.zoneOperations.get";
pub const POOLS: &str = "container.clusters.get";
const REGIONS: &str = "compute.regions.get";

json_replies! {
    struct Mig {
        id: String,
        name: String,
        description: String,
        base_instance_name: String,
        target_size: i64,
        target_stopped_size: i64,
        target_suspended_size: i64,
        target_size_policy: SizePolicy,
        instance_template: String,
        versions: Vec<Version>,
        update_policy: UpdatePolicy,
        current_actions: BTreeMap<String, i64>,
        status: MigStatus,
        stateful_policy: StatefulPolicy,
        instance_flexibility_policy: Flexibility,
        all_instances_config: AllInstances,
    }
    struct SizePolicy { mode: String, }
    struct Version { instance_template: String, target_size: Option<Value>, }
    struct UpdatePolicy { #[serde(rename = "type")] kind: String, }
    struct MigStatus { autoscaler: String, version_target: VersionTarget, }
    struct VersionTarget { is_reached: bool, }
    struct StatefulPolicy { preserved_state: PreservedState, }
    struct PreservedState {
        disks: BTreeMap<String, Value>,
        #[serde(rename = "internalIPs")] internal_ips: BTreeMap<String, Value>,
        #[serde(rename = "externalIPs")] external_ips: BTreeMap<String, Value>,
    }
    struct Flexibility { instance_selections: BTreeMap<String, Selection>, }
    struct Selection { machine_types: Vec<String>, }
    struct AllInstances { properties: PropertiesPatch, }
    struct PropertiesPatch { metadata: BTreeMap<String, String>, }

    struct ManagedInstance {
        name: String,
        instance: String,
        instance_status: String,
        current_action: String,
        version: Version,
        last_attempt: LastAttempt,
        preserved_state_from_config: PreservedState,
    }
    struct LastAttempt { errors: Errors, }
    struct Errors { errors: Vec<Error>, }
    struct Error { code: String, message: String, }

    struct InstanceTemplate { properties: Properties, }
    struct Properties {
        machine_type: String,
        labels: BTreeMap<String, String>,
        metadata: Metadata,
        disks: Vec<Disk>,
        guest_accelerators: Vec<Accelerator>,
        scheduling: Scheduling,
        advanced_machine_features: MachineFeatures,
    }
    struct Metadata { items: Vec<MetadataItem>, }
    struct MetadataItem { key: String, value: String, }
    struct Disk { boot: bool, disk_size_gb: String, initialize_params: DiskParams, }
    struct DiskParams { disk_size_gb: String, }
    struct Accelerator {
        #[serde(alias = "guestAcceleratorType")] accelerator_type: String,
        #[serde(alias = "guestAcceleratorCount")] accelerator_count: u16,
    }
    struct Scheduling { preemptible: bool, provisioning_model: String, }
    struct MachineFeatures { threads_per_core: u16, visible_core_count: u16, }

    struct MachineType {
        name: String,
        guest_cpus: u16,
        memory_mb: u32,
        architecture: String,
        accelerators: Vec<Accelerator>,
        maximum_persistent_disks: u16,
    }

    struct NodePool { status: String, autoscaling: Autoscaling, }
    struct Autoscaling { enabled: bool, }
    struct Region { zones: Vec<String>, }
    struct Permissions { permissions: Vec<String>, }
    struct Operation { name: String, status: String, error: Errors, }

    struct Refusal { error: Problem, }
    struct Problem { status: String, message: String, errors: Vec<Reason>, }
    struct Reason { reason: String, }
}

impl PreservedState {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Google leaves out a list that is empty.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct List<T> {
    #[serde(default = "Vec::new", alias = "managedInstances", alias = "skus")]
    items: Vec<T>,
    next_page_token: Option<String>,
}

impl<T: DeserializeOwned> Page for List<T> {
    type Item = T;

    fn split(self, first: &Url) -> (Vec<T>, Option<String>) {
        let next = self.next_page_token.filter(|token| !token.is_empty()).map(|token| {
            let mut url = first.clone();
            url.query_pairs_mut().append_pair("pageToken", &token);
            url.into()
        });
        (self.items, next)
    }
}

/// `name` is as in gcloud's variables, which override the address.
pub fn service(name: &str, usual: &str, login: &Arc<dyn Credentials>) -> Result<Rest> {
    let own = variable(&format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{name}"));
    Rest::new(own.as_deref().unwrap_or(usual), Some(login.clone()), read_error)
}

/// Links name one of several hosts, so only the part from `projects/` counts.
pub fn path_of(link: &str) -> &str {
    link.find("projects/").map_or(link, |start| &link[start..])
}

pub struct Api {
    compute: Rest,
    container: Rest,
    resource_manager: Rest,
}

impl Api {
    pub fn new(login: &Arc<dyn Credentials>) -> Result<Self> {
        Ok(Self {
            compute: service("COMPUTE", "https://compute.googleapis.com/compute/v1", login)?,
            container: service("CONTAINER", "https://container.googleapis.com", login)?,
            resource_manager: service("CLOUDRESOURCEMANAGER", "https://cloudresourcemanager.googleapis.com", login)?,
        })
    }

    fn mig_url(&self, place: &Place, rest: &str, query: &[(&str, &str)]) -> Url {
        self.compute.url(&format!("{}/instanceGroupManagers{rest}", place.path()), query)
    }

    pub async fn zones(&self, region: &Place) -> Result<Vec<Place>, CallError> {
        let Region { zones } = self.compute.get(REGIONS, self.compute.url(&region.path(), &[])).await?;
        let names = zones.iter().filter_map(|link| link.rsplit('/').next());
        Ok(names.map(|zone| Place { project: region.project.clone(), location: zone.into() }).collect())
    }

    pub async fn migs(&self, place: &Place) -> Result<Vec<Mig>, CallError> {
        self.compute.list::<List<_>>(Call::get(LIST, self.mig_url(place, "", &[]))).await
    }

    pub async fn mig(&self, place: &Place, name: &str) -> Result<Option<Mig>, CallError> {
        match self.compute.get(GET, self.mig_url(place, &format!("/{name}"), &[])).await {
            Err(error) if error.code == "notFound" => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn managed_instances(&self, place: &Place, mig: &str) -> Result<Vec<ManagedInstance>, CallError> {
        let url = self.mig_url(place, &format!("/{mig}/listManagedInstances"), &[]);
        self.compute.list::<List<_>>(Call::post(LIST, url, None)).await
    }

    /// It can hold secrets, in its metadata.
    pub async fn template(&self, link: &str) -> Result<InstanceTemplate, CallError> {
        self.compute.get(TEMPLATES, self.compute.url(path_of(link), &[])).await
    }

    pub async fn machine_type(&self, zone: &Place, name: &str) -> Result<MachineType, CallError> {
        self.compute.get(MACHINE_TYPES, self.compute.url(&format!("{}/machineTypes/{name}", zone.path()), &[])).await
    }

    /// `path` is from `projects/`.
    pub async fn node_pool(&self, path: &str) -> Result<NodePool, CallError> {
        self.container.get(POOLS, self.container.url(&format!("v1/{path}"), &[])).await
    }

    /// Those of the permissions that the caller has on the whole project.
    pub async fn held(&self, project: &str, permissions: &[&str]) -> Result<Vec<String>, CallError> {
        let url = self.resource_manager.url(&format!("v1/projects/{project}:testIamPermissions"), &[]);
        let call = Call::post("testIamPermissions", url, Some(json!({"permissions": permissions})));
        Ok(self.resource_manager.send(call).await?.json::<Permissions>()?.permissions)
    }

    /// It raises the target by their number. Google ignores a second request with the same ID.
    pub async fn create(&self, zone: &Place, mig: &str, names: &[String], id: Uuid) -> Result<Url, CallError> {
        let url = self.mig_url(zone, &format!("/{mig}/createInstances"), &[("requestId", &id.to_string())]);
        let instances: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        self.begin(zone, url, json!({"instances": instances})).await
    }

    /// It lowers the target too. An instance that is gone or going is skipped.
    pub async fn delete(&self, zone: &Place, mig: &str, name: &str) -> Result<Url, CallError> {
        let instance = format!("zones/{}/instances/{name}", zone.location);
        let body = json!({"instances": [instance], "skipInstancesOnValidationError": true});
        self.begin(zone, self.mig_url(zone, &format!("/{mig}/deleteInstances"), &[]), body).await
    }

    /// Returns the operation.
    async fn begin(&self, zone: &Place, url: Url, body: Value) -> Result<Url, CallError> {
        let operation: Operation = self.compute.send(Call::post(UPDATE, url, Some(body))).await?.json()?;
        Ok(self.compute.url(&format!("{}/operations/{}", zone.path(), operation.name), &[]))
    }

    pub async fn progress(&self, operation: Url) -> Result<Progress, CallError> {
        let Operation { status, error, .. } = self.compute.get(OPERATIONS, operation).await?;
        Ok(match error.errors.into_iter().next() {
            _ if status != "DONE" => Progress::UnderWay(None),
            Some(Error { code, message }) => Progress::Failed { code, message },
            None => Progress::Over,
        })
    }
}

fn read_error(status: u16, body: &[u8]) -> ErrorAnswer {
    let Problem { status: word, message, errors } = serde_json::from_slice::<Refusal>(body).unwrap_or_default().error;
    let code = errors.into_iter().next().map_or(word, |first| first.reason);
    // Compute Engine throttles with 403.
    let is_throttling = status == 429 || code.to_lowercase().ends_with("ratelimitexceeded");
    let class = match (status, code.as_str()) {
        _ if is_throttling => ErrorClass::Unavailable,
        (401, _) | (400, "resourceNotReady") => ErrorClass::Unavailable,
        (403, "quotaExceeded") => ErrorClass::Refused,
        (403, _) => ErrorClass::Denied,
        _ => ErrorClass::of_status(status),
    };
    ErrorAnswer { code, message, class, is_throttling }
}
