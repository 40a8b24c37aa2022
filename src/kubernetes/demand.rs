//! The kinds that a cluster or a role may lack: devices and their claims, storage capacity, gangs,
//! ProvisioningRequests and CapacityBuffers.

use anyhow::{Context, Result, bail};
use axum::http::Method;
use kube::Client;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::watch::Sender;

use super::Activity;
use super::optional::OptionalStore;
use super::prune::Watchable;
use super::request::call;
use super::rights::Right;
use super::slim::Classifier;
use crate::model::api::Snapshot;
use crate::model::k8s::{
    CapacityBuffer, CsiDriver, CsiStorageCapacity, DeviceClass, DeviceTaintRule, LimitRange, NamedPodTemplate, Object,
    PodGroup, ProvisioningRequest, ResourceClaim, ResourceClaimTemplate, ResourceSlice, RuntimeClass,
};

const POD_GROUP_APIS: [(&str, &[&str]); 3] = [
    (PodGroup::OF_KUBERNETES, &["v1", "v1beta1", "v1alpha2"]),
    (PodGroup::OF_COSCHEDULING, &["v1alpha1"]),
    (PodGroup::OF_VOLCANO, &["v1beta1"]),
];

/// Which of the kinds are wanted. Gangs and storage capacity always are.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub devices: bool,
    pub requests: bool,
    pub buffers: bool,
    pub writes_buffers: bool,
}

pub struct DemandStores {
    device_classes: OptionalStore<DeviceClass>,
    slices: OptionalStore<ResourceSlice>,
    claims: OptionalStore<ResourceClaim>,
    claim_templates: OptionalStore<ResourceClaimTemplate>,
    device_taint_rules: OptionalStore<DeviceTaintRule>,
    csi_drivers: OptionalStore<CsiDriver>,
    storage_capacities: OptionalStore<CsiStorageCapacity>,
    pod_groups: [OptionalStore<PodGroup>; 3],
    pod_templates: OptionalStore<NamedPodTemplate>,
    limit_ranges: OptionalStore<LimitRange>,
    runtime_classes: OptionalStore<RuntimeClass>,
    requests: OptionalStore<ProvisioningRequest>,
    buffers: OptionalStore<CapacityBuffer>,
}

impl Wanted {
    /// Those without which a flag would do nothing.
    pub fn needed_rights(self) -> Vec<Right> {
        let mut rights = Vec::from_iter(self.templates().then(to_watch::<NamedPodTemplate>));
        let to_write = |resource| Right::new(CapacityBuffer::GROUP, resource, &["update"]);
        if self.requests {
            rights.extend([to_watch::<ProvisioningRequest>(), to_write("provisioningrequests/status")]);
        }
        rights.extend(self.buffers.then(to_watch::<CapacityBuffer>));
        rights.extend(self.writes_buffers.then(|| to_write("capacitybuffers/status")));
        rights
    }

    /// Those that only a cluster with such objects needs.
    pub fn optional_rights(self) -> Vec<Right> {
        let devices = [
            to_watch::<DeviceClass>(),
            to_watch::<ResourceSlice>(),
            to_watch::<ResourceClaim>(),
            to_watch::<ResourceClaimTemplate>(),
            to_watch::<DeviceTaintRule>(),
        ];
        let gangs = POD_GROUP_APIS.map(|(group, _)| Right { group: group.into(), ..to_watch::<PodGroup>() });
        let storage = [to_watch::<CsiDriver>(), to_watch::<CsiStorageCapacity>()];
        let admission = [to_watch::<LimitRange>(), to_watch::<RuntimeClass>()];
        let admission = admission.into_iter().filter(|_| self.templates());
        devices.into_iter().filter(|_| self.devices).chain(gangs).chain(storage).chain(admission).collect()
    }

    fn templates(self) -> bool {
        self.requests || self.buffers
    }
}

fn to_watch<T: Watchable>() -> Right {
    Right::new(T::GROUP, T::PLURAL, &["list", "watch"])
}

struct Starter<'s> {
    client: &'s Client,
    activity: &'s Sender<Activity>,
}

impl Starter<'_> {
    fn start<T: Watchable>(
        &self,
        is_wanted: bool,
        versions: &'static [&str],
        classify: Classifier<T>,
    ) -> OptionalStore<T> {
        if is_wanted {
            OptionalStore::start(self.client, self.activity, (T::GROUP, versions), classify)
        } else {
            OptionalStore::switched_off()
        }
    }
}

impl DemandStores {
    pub fn start(client: &Client, activity: &Sender<Activity>, wanted: Wanted) -> Self {
        let starter = Starter { client, activity };
        Self {
            device_classes: starter.start(wanted.devices, &["v1"], |_, _, _| {}),
            slices: starter.start(wanted.devices, &["v1"], |before, _, it| it.arrivals += u64::from(before.is_none())),
            claims: starter.start(wanted.devices, &["v1"], |_, _, _| {}),
            claim_templates: starter.start(wanted.devices, &["v1"], |_, _, _| {}),
            device_taint_rules: starter.start(wanted.devices, &["v1", "v1beta2", "v1alpha3"], |_, _, _| {}),
            csi_drivers: starter.start(true, &["v1"], |_, _, _| {}),
            storage_capacities: starter.start(true, &["v1"], |_, _, _| {}),
            pod_groups: POD_GROUP_APIS.map(|api| OptionalStore::start(client, activity, api, |_, _, _| {})),
            pod_templates: starter.start(wanted.templates(), &["v1"], |_, _, _| {}),
            limit_ranges: starter.start(wanted.templates(), &["v1"], |_, _, _| {}),
            runtime_classes: starter.start(wanted.templates(), &["v1"], |_, _, _| {}),
            requests: starter.start(wanted.requests, &["v1", "v1beta1"], |before, _, activity| {
                activity.refusals += u64::from(before.is_none());
            }),
            buffers: starter.start(wanted.buffers, &["v1beta1", "v1alpha1"], |before, after, activity| {
                activity.refusals += u64::from(before.is_none_or(|before| before.spec != after.spec));
            }),
        }
    }

    /// A snapshot with only these kinds.
    pub fn view(&self) -> Result<Snapshot> {
        let mut view = Snapshot::default();
        let unreadable = &mut view.unreadable;
        let devices = (
            self.device_classes.objects(unreadable)?,
            self.slices.objects(unreadable)?,
            self.claims.objects(unreadable)?,
            self.claim_templates.objects(unreadable)?,
        );
        // Without the claims, every device would seem to be free.
        if let (Some(classes), Some(slices), Some(claims), Some(templates)) = devices {
            (view.device_classes, view.slices, view.resource_claims, view.claim_templates) =
                (classes, slices, claims, templates);
        }
        if !view.slices.is_empty() {
            view.device_taint_rules = self.device_taint_rules.protecting_objects(unreadable)?;
        }
        view.csi_drivers = self.csi_drivers.objects(unreadable)?.unwrap_or_default();
        view.storage_capacities = self.storage_capacities.objects(unreadable)?.unwrap_or_default();
        // A pod that names a PodGroup which is not here holds its node.
        for store in &self.pod_groups {
            view.pod_groups.append(&mut store.objects(unreadable)?.unwrap_or_default());
        }
        view.pod_templates = self.pod_templates.protecting_objects(unreadable)?;
        view.limit_ranges = self.limit_ranges.objects(unreadable)?.unwrap_or_default();
        view.runtime_classes = self.runtime_classes.objects(unreadable)?.unwrap_or_default();
        view.provisioning_requests = self.requests.protecting_objects(unreadable)?;
        view.capacity_buffers = self.buffers.protecting_objects(unreadable)?;
        Ok(view)
    }

    pub async fn set_status(&self, client: &Client, object: &Value) -> Result<()> {
        let (plural, endpoint) = match object["kind"].as_str() {
            Some(ProvisioningRequest::KIND) => (ProvisioningRequest::PLURAL, self.requests.endpoint()),
            Some(CapacityBuffer::KIND) => (CapacityBuffer::PLURAL, self.buffers.endpoint()),
            _ => bail!("no status of that kind is written"),
        };
        let endpoint = endpoint.with_context(|| format!("{plural} are no longer watched"))?;
        let mut object = object.clone();
        object["apiVersion"] = format!("{}/{}", endpoint.group, endpoint.version).into();
        let [namespace, name] = ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
        let path = format!("{}/namespaces/{namespace}/{plural}/{name}/status", endpoint.path());
        call::<IgnoredAny>(client, Method::PUT, &path, Some(&object)).await.map(drop)
    }
}
