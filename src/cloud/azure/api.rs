//! The calls to Azure Resource Manager, and the parts of their answers that are read.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use reqwest::{Method, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::cloud::error::{CallError, ErrorClass};
use crate::cloud::operations::Progress;
use crate::cloud::rest::{Call, Credentials, ErrorAnswer, Page, Reply, Rest, retry_after};
use crate::model::Time;

pub const READ: &str = "Microsoft.Compute/virtualMachineScaleSets/read";
pub const RESIZE: &str = "Microsoft.Compute/virtualMachineScaleSets/write";
pub const DELETE: &str = "Microsoft.Compute/virtualMachineScaleSets/delete/action";
pub const MEMBERS: &str = "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read";
pub const STATUS: &str = "Microsoft.Compute/virtualMachineScaleSets/instanceView/read";
pub const POOLS: &str = "Microsoft.ContainerService/managedClusters/agentPools/read";
pub const RESOURCE_GROUP: &str = "Microsoft.Resources/subscriptions/resourceGroups/read";
pub const AUTOSCALE: &str = "Microsoft.Insights/autoscaleSettings/read";
const OPERATIONS: &str = "Microsoft.Compute/locations/operations/read";
const SIZES: &str = "Microsoft.Compute/skus/read";
const PERMISSIONS: &str = "Microsoft.Authorization/permissions/read";

const COMPUTE_VERSION: (&str, &str) = ("api-version", "2024-11-01");
/// Azure says "not now" with these under a status that usually means "no".
const PASSING_CODES: [&str; 5] = [
    "Conflict",
    "RetryableError",
    "OperationPreempted",
    "AnotherOperationInProgress",
    "ConflictingConcurrentWriteNotAllowed",
];
pub const STALE_ETAG: &str = "PreconditionFailed";

json_replies! {
    struct ScaleSet {
        id: String,
        name: String,
        location: String,
        etag: String,
        zones: Vec<String>,
        tags: BTreeMap<String, Option<String>>,
        sku: Sku,
        properties: SetProperties,
    }
    struct Sku { name: String, capacity: Option<i64>, }
    struct SetProperties {
        provisioning_state: String,
        orchestration_mode: String,
        overprovision: Option<bool>,
        platform_fault_domain_count: i64,
        upgrade_policy: UpgradePolicy,
        virtual_machine_profile: Profile,
    }
    struct UpgradePolicy { mode: String, }
    struct Profile { priority: String, storage_profile: Storage, os_profile: OsProfile, }
    struct OsProfile { windows_configuration: Option<Nothing>, }
    struct Nothing {}
    struct Storage { os_disk: OsDisk, image_reference: Image, }
    struct OsDisk { os_type: String, #[serde(rename = "diskSizeGB")] gibibytes: Option<i64>, }
    struct Image { id: String, version: String, }

    struct Vm { instance_id: String, zones: Vec<String>, properties: VmProperties, }
    struct VmProperties {
        provisioning_state: String,
        latest_model_applied: Option<bool>,
        time_created: Option<Time>,
        instance_view: InstanceView,
    }
    struct InstanceView { statuses: Vec<Status>, }
    struct Status { code: String, message: String, time: Option<Time>, }

    struct Pool { name: String, properties: PoolProperties, }
    struct PoolProperties {
        node_labels: BTreeMap<String, Option<String>>,
        node_taints: Vec<String>,
        max_pods: Option<i64>,
        mode: String,
        #[serde(rename = "osSKU")] os_sku: String,
        enable_auto_scaling: bool,
        provisioning_state: String,
        power_state: Status,
    }
    struct ResourceGroup { managed_by: String, }
    struct Autoscale { properties: AutoscaleProperties, }
    struct AutoscaleProperties { enabled: bool, target_resource_uri: String, }
    struct ResourceSku { resource_type: String, name: String, capabilities: Vec<Capability>, }
    struct Capability { name: String, value: String, }
    struct Permission { actions: Vec<String>, not_actions: Vec<String>, }

    struct Outcome { status: String, error: Problem, }
    struct Problem { code: String, message: String, details: Vec<Problem>, }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct List<T> {
    value: Vec<T>,
    next_link: Option<String>,
}

impl<T: DeserializeOwned> Page for List<T> {
    type Item = T;

    fn split(self, _: &Url) -> (Vec<T>, Option<String>) {
        (self.value, self.next_link.filter(|link| !link.is_empty()))
    }
}

/// Of tags or labels, where an empty value may be null.
pub fn entries(map: &BTreeMap<String, Option<String>>) -> impl Iterator<Item = (&str, &str)> {
    map.iter().map(|(key, value)| (key.as_str(), value.as_deref().unwrap_or_default()))
}

impl ScaleSet {
    /// Azure ignores the case of a tag's name.
    pub fn tag(&self, name: &str) -> Option<&str> {
        entries(&self.tags).find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn pool_name(&self) -> Option<&str> {
        self.tag("aks-managed-poolName").or_else(|| self.tag("orchestrator").and(self.tag("poolName")))
    }

    pub fn is_spot(&self) -> bool {
        ["Spot", "Low"].contains(&self.properties.virtual_machine_profile.priority.as_str())
    }

    pub fn is_windows(&self) -> bool {
        let profile = &self.properties.virtual_machine_profile;
        profile.storage_profile.os_disk.os_type == "Windows" || profile.os_profile.windows_configuration.is_some()
    }

    pub fn is_flexible(&self) -> bool {
        self.properties.orchestration_mode == "Flexible"
    }
}

impl Problem {
    /// The cause is often in the details.
    fn words(&self) -> String {
        self.details.iter().fold(self.message.clone(), |words, it| format!("{words} {}: {}", it.code, it.message))
    }
}

/// One resource group.
pub struct Api {
    rest: Rest,
    subscription: String,
    pub resource_group: String,
}

impl Api {
    pub fn new(
        endpoint: &str,
        login: Arc<dyn Credentials>,
        subscription: String,
        resource_group: String,
    ) -> Result<Self> {
        Ok(Self { rest: Rest::new(endpoint, Some(login), read_error)?, subscription, resource_group })
    }

    fn group_path(&self) -> String {
        format!("/subscriptions/{}/resourceGroups/{}", self.subscription, self.resource_group)
    }

    fn set_url(&self, rest: &str, query: &[(&str, &str)]) -> Url {
        let path = format!("{}/providers/Microsoft.Compute/virtualMachineScaleSets{rest}", self.group_path());
        self.rest.url(&path, &[&[COMPUTE_VERSION], query].concat())
    }

    /// As a Node has it, with the resource group in lower case.
    pub fn provider_id(&self, set: &str, instance: &str) -> String {
        let group =
            format!("/subscriptions/{}/resourceGroups/{}", self.subscription, self.resource_group.to_lowercase());
        format!("azure://{group}/providers/Microsoft.Compute/virtualMachineScaleSets/{set}/virtualMachines/{instance}")
    }

    async fn list<T: DeserializeOwned>(&self, action: &'static str, url: Url) -> Result<Vec<T>, CallError> {
        self.rest.list::<List<T>>(Call::get(action, url)).await
    }

    pub async fn scale_sets(&self) -> Result<Vec<ScaleSet>, CallError> {
        self.list(READ, self.set_url("", &[])).await
    }

    pub async fn scale_set(&self, name: &str) -> Result<Option<ScaleSet>, CallError> {
        match self.rest.get(READ, self.set_url(&format!("/{name}"), &[])).await {
            Err(error) if error.code.ends_with("NotFound") => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn status(&self, set: &str) -> Result<InstanceView, CallError> {
        self.rest.get(STATUS, self.set_url(&format!("/{set}/instanceView"), &[])).await
    }

    pub async fn vms(&self, set: &str) -> Result<Vec<Vm>, CallError> {
        self.list(MEMBERS, self.set_url(&format!("/{set}/virtualMachines"), &[("$expand", "instanceView")])).await
    }

    /// The AKS cluster that owns the resource group.
    pub async fn owner(&self) -> Result<String, CallError> {
        let url = self.rest.url(&self.group_path(), &[("api-version", "2021-04-01")]);
        let group: ResourceGroup = self.rest.get(RESOURCE_GROUP, url).await?;
        Some(group.managed_by)
            .filter(|id| id.to_lowercase().contains("/managedclusters/"))
            .ok_or_else(|| CallError::not_found(POOLS, "the resource group's AKS cluster"))
    }

    pub async fn pools(&self, cluster: &str) -> Result<Vec<Pool>, CallError> {
        self.list(POOLS, self.rest.url(&format!("{cluster}/agentPools"), &[("api-version", "2025-05-01")])).await
    }

    pub async fn autoscale_settings(&self) -> Result<Vec<Autoscale>, CallError> {
        let path = format!("{}/providers/Microsoft.Insights/autoscalesettings", self.group_path());
        self.list(AUTOSCALE, self.rest.url(&path, &[("api-version", "2022-10-01")])).await
    }

    pub async fn skus(&self, location: &str) -> Result<Vec<ResourceSku>, CallError> {
        let path = format!("/subscriptions/{}/providers/Microsoft.Compute/skus", self.subscription);
        let filter = format!("location eq '{location}'");
        self.list(SIZES, self.rest.url(&path, &[("api-version", "2021-07-01"), ("$filter", &filter)])).await
    }

    pub async fn permissions(&self) -> Result<Vec<Permission>, CallError> {
        let path = format!("{}/providers/Microsoft.Authorization/permissions", self.group_path());
        self.list(PERMISSIONS, self.rest.url(&path, &[("api-version", "2022-04-01")])).await
    }

    /// Only if the set is still as it was read.
    pub async fn resize(&self, set: &ScaleSet, capacity: i64) -> Result<Reply, CallError> {
        let url = self.set_url(&format!("/{}", set.name), &[]);
        let call = Call::post(RESIZE, url, Some(json!({"sku": {"capacity": capacity}})));
        let if_match = Some(set.etag.clone()).filter(|etag| !etag.is_empty());
        self.rest.send(Call { method: Method::PATCH, if_match, ..call }).await
    }

    /// It lowers the capacity too.
    pub async fn delete(&self, set: &str, instance: &str, is_forced: bool) -> Result<Reply, CallError> {
        let query = if is_forced { &[("forceDeletion", "true")][..] } else { &[] };
        let url = self.set_url(&format!("/{set}/delete"), query);
        self.rest.send(Call::post(DELETE, url, Some(json!({"instanceIds": [instance]})))).await
    }

    pub fn operation_of(&self, reply: &Reply) -> Option<Url> {
        self.rest.follow(OPERATIONS, reply.headers.get("Azure-AsyncOperation")?.to_str().ok()?).ok()
    }

    pub async fn progress(&self, operation: Url) -> Result<Progress, CallError> {
        let reply = self.rest.send(Call::get(OPERATIONS, operation)).await?;
        let Outcome { status, error } = reply.json()?;
        Ok(match status.as_str() {
            "Failed" if error.code != "OperationPreempted" => {
                Progress::Failed { message: error.words(), code: error.code }
            }
            "Succeeded" | "Canceled" | "Failed" => Progress::Over,
            _ => Progress::UnderWay(retry_after(&reply.headers)),
        })
    }
}

/// A server error may be Resource Manager's, which gave up while Compute goes on.
pub fn read_error(status: u16, body: &[u8]) -> ErrorAnswer {
    let problem = serde_json::from_slice::<Outcome>(body).unwrap_or_default().error;
    let class = match status {
        401 => ErrorClass::Unavailable,
        403 if problem.code.ends_with("AuthorizationFailed") => ErrorClass::Denied,
        400..500 if PASSING_CODES.contains(&problem.code.as_str()) => ErrorClass::Unavailable,
        _ => ErrorClass::of_status(status),
    };
    let message = problem.words();
    ErrorAnswer {
        code: if status == 412 { STALE_ETAG.into() } else { problem.code },
        message,
        class,
        is_throttling: status == 429,
    }
}
