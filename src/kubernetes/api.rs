//! [`Kubernetes`] on a real API server.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use axum::http::Method;
use kube::Client;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::watch::{Receiver, Sender};

use super::deletion_cost;
use super::demand::{DemandStores, Wanted};
use super::interface::OtherMetadata;
use super::prune::{UNFINISHED, Watchable};
use super::request::{Refusal, call, get, query, save};
use super::salvage::Salvaged;
use super::slim::SlimStore;
use super::{Activity, ConfigMap, Event, Eviction, Kubernetes, Lease, NodeIdentity, PodWrite, nomination, taints};
use crate::model::api::Snapshot;
use crate::model::k8s::Notice;
use crate::model::k8s::{
    CsiNode, DaemonSet, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodDisruptionBudget,
    StorageClass, Taint,
};
use crate::model::{Text, Time};

const PAGE: usize = 500;
const LEASES: &str = "/apis/coordination.k8s.io/v1";

pub struct ApiServer {
    client: Client,
    namespace: String,
    activity: Sender<Activity>,
    pods: SlimStore<Pod>,
    nodes: SlimStore<Node>,
    daemon_sets: SlimStore<DaemonSet>,
    namespaces: SlimStore<Namespace>,
    claims: SlimStore<PersistentVolumeClaim>,
    volumes: SlimStore<PersistentVolume>,
    storage_classes: SlimStore<StorageClass>,
    csi_nodes: SlimStore<CsiNode>,
    budgets: SlimStore<PodDisruptionBudget>,
    demand: DemandStores,
}

#[derive(Deserialize)]
struct List<T> {
    #[serde(default)]
    metadata: StoredMetadata,
    items: Vec<T>,
}

/// A ConfigMap or a Lease, with only the fields that are used, so that no other can make it unreadable.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: StoredMetadata,
    data: BTreeMap<String, String>,
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredMetadata {
    namespace: String,
    resource_version: Option<String>,
    annotations: BTreeMap<String, String>,
    /// Of a list that has another page.
    #[serde(rename = "continue")]
    next_page: String,
    #[serde(flatten)]
    other: OtherMetadata,
}

fn metadata_to_save(
    name: &str,
    version: &Option<String>,
    annotations: &BTreeMap<String, String>,
    other: &OtherMetadata,
) -> Value {
    let mut metadata = other.clone();
    // Left out, they stay as they are.
    metadata.remove("managedFields");
    metadata.extend([("name".into(), json!(name)), ("resourceVersion".into(), json!(version))]);
    metadata.insert("annotations".into(), json!(annotations));
    metadata.into()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    holder_identity: String,
    lease_duration_seconds: i32,
    acquire_time: Option<Time>,
    renew_time: Option<Time>,
    lease_transitions: i32,
}

impl ApiServer {
    /// Starts the watches.
    pub fn new(client: Client, namespace: &str, wanted: Wanted) -> Self {
        let activity = Sender::default();
        fn quiet<T: Watchable>(client: &Client, activity: &Sender<Activity>) -> SlimStore<T> {
            SlimStore::start(client, activity, |_, _, _| {})
        }
        Self {
            pods: SlimStore::start(&client, &activity, |before, after, activity| {
                let was_refused = before.is_some_and(|pod| pod.unschedulable().is_some());
                activity.refusals += u64::from(!was_refused && after.unschedulable().is_some() && !after.is_daemon());
                activity.arrivals += u64::from(was_refused && after.is_bound());
            }),
            nodes: SlimStore::start(&client, &activity, |before, after, activity| {
                activity.arrivals += u64::from(before.is_none());
                activity.refusals +=
                    u64::from(Notice::of_node(after).is_some() && before.and_then(Notice::of_node).is_none());
                activity.new_nodes +=
                    u64::from(after.spec.provider_id != before.map_or("", |node| &node.spec.provider_id));
            }),
            daemon_sets: quiet(&client, &activity),
            namespaces: quiet(&client, &activity),
            claims: quiet(&client, &activity),
            volumes: quiet(&client, &activity),
            storage_classes: quiet(&client, &activity),
            csi_nodes: quiet(&client, &activity),
            budgets: quiet(&client, &activity),
            demand: DemandStores::start(&client, &activity, wanted),
            namespace: namespace.into(),
            activity,
            client,
        }
    }
}

fn lease_from(Stored { metadata, spec, .. }: Stored) -> Lease {
    Lease {
        version: metadata.resource_version,
        namespace: metadata.namespace,
        holder: spec.holder_identity,
        seconds: spec.lease_duration_seconds,
        acquired: spec.acquire_time,
        renewed: spec.renew_time,
        transitions: spec.lease_transitions,
        annotations: metadata.annotations,
        other_metadata: metadata.other,
    }
}

#[async_trait]
impl Kubernetes for ApiServer {
    fn view(&self) -> Result<Snapshot> {
        let mut demand = self.demand.view()?;
        let mut unreadable = std::mem::take(&mut demand.unreadable);
        Ok(Snapshot {
            pods: self.pods.objects(&mut unreadable)?,
            nodes: self.nodes.objects(&mut unreadable)?,
            daemon_sets: self.daemon_sets.objects(&mut unreadable)?,
            namespaces: self.namespaces.objects(&mut unreadable)?,
            claims: self.claims.objects(&mut unreadable)?,
            volumes: self.volumes.objects(&mut unreadable)?,
            storage_classes: self.storage_classes.objects(&mut unreadable)?,
            csi_nodes: self.csi_nodes.objects(&mut unreadable)?,
            budgets: self.budgets.objects(&mut unreadable)?,
            unreadable,
            ..demand
        })
    }

    fn view_of_unbound_pods(&self, and_these: &[(Text, Text)]) -> Result<Snapshot> {
        Ok(Snapshot {
            pods: self.pods.some_objects(|pod| !pod.is_bound(), and_these)?,
            nodes: self.nodes.objects(&mut Vec::new())?,
            ..Snapshot::default()
        })
    }

    fn activity(&self) -> Receiver<Activity> {
        self.activity.subscribe()
    }

    async fn config_map(&self, name: &str) -> Result<Option<ConfigMap>> {
        let found = get(&self.client, &format!("/api/v1/namespaces/{}/configmaps/{name}", self.namespace)).await?;
        Ok(found.map(|Stored { metadata, data, .. }| ConfigMap {
            version: metadata.resource_version,
            annotations: metadata.annotations,
            data,
            other_metadata: metadata.other,
        }))
    }

    async fn save_config_map(&self, name: &str, config_map: &ConfigMap) -> Result<String> {
        let ConfigMap { version, annotations, data, other_metadata } = config_map;
        let object = json!({"metadata": metadata_to_save(name, version, annotations, other_metadata), "data": data});
        save(&self.client, &format!("/api/v1/namespaces/{}/configmaps", self.namespace), name, &object).await
    }

    async fn lease(&self, name: &str) -> Result<Option<Lease>> {
        Ok(get(&self.client, &format!("{LEASES}/namespaces/{}/leases/{name}", self.namespace)).await?.map(lease_from))
    }

    async fn foreign_leases(&self, name: &str) -> Result<Vec<Lease>> {
        let fields = query("fieldSelector", &format!("metadata.name={name},metadata.namespace!={}", self.namespace));
        // Every node has a Lease. Version 0 lets the API server filter them from memory.
        let list: List<_> =
            call(&self.client, Method::GET, &format!("{LEASES}/leases?resourceVersion=0&{fields}"), None).await?;
        Ok(list.items.into_iter().map(lease_from).collect())
    }

    async fn save_lease(&self, name: &str, lease: &Lease) -> Result<()> {
        let micro = |time: Option<Time>| time.map(|time| format!("{time:.6}"));
        let object = json!({
            "metadata": metadata_to_save(name, &lease.version, &lease.annotations, &lease.other_metadata),
            "spec": {
                "holderIdentity": lease.holder, "leaseDurationSeconds": lease.seconds, "leaseTransitions": lease.transitions,
                "acquireTime": micro(lease.acquired), "renewTime": micro(lease.renewed),
            },
        });
        save(&self.client, &format!("{LEASES}/namespaces/{}/leases", self.namespace), name, &object).await.map(drop)
    }

    async fn emit(&self, event: &Event) -> Result<()> {
        let subject = &event.subject;
        let now = format!("{:.0}", Time::now());
        let object = json!({
            "metadata": {"name": format!("{}.{:x}", format!("{:.200}", subject.name).trim_end_matches(['.', '-']), fastrand::u64(..))},
            "involvedObject": {"apiVersion": "v1", "kind": subject.kind, "namespace": subject.namespace, "name": subject.name, "uid": subject.uid},
            "reason": event.reason, "message": event.message[..event.message.floor_char_boundary(1024)],
            "type": if event.is_warning { "Warning" } else { "Normal" },
            // Alerts and event exporters filter on Cluster Autoscaler's name.
            "source": {"component": "cluster-autoscaler"}, "reportingComponent": "scaleplan",
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
        call::<IgnoredAny>(&self.client, Method::POST, &format!("/api/v1/namespaces/{namespace}/events"), Some(&object))
            .await
            .map(drop)
    }

    async fn node(&self, name: &str) -> Result<Option<Node>> {
        let found = get::<Salvaged<Node>>(&self.client, &format!("/api/v1/nodes/{name}")).await?;
        let mut node = found.map(Salvaged::whole).transpose()?;
        node.as_mut().map(Watchable::prune);
        Ok(node)
    }

    async fn node_identities(&self) -> Result<Vec<NodeIdentity>> {
        let mut identities = Vec::new();
        let mut next_page = String::new();
        loop {
            let path = format!("/api/v1/nodes?limit={PAGE}&{}", query("continue", &next_page));
            let page: List<Salvaged<Node>> = call(&self.client, Method::GET, &path, None).await?;
            identities.extend(page.items.into_iter().map(|Salvaged { object: node, .. }| NodeIdentity {
                name: node.metadata.name,
                provider_id: node.spec.provider_id,
            }));
            next_page = page.metadata.next_page;
            if next_page.is_empty() {
                return Ok(identities);
            }
        }
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>> {
        let fields = query("fieldSelector", &format!("spec.nodeName={node},{UNFINISHED}"));
        let list: List<Salvaged<Pod>> =
            call(&self.client, Method::GET, &format!("/api/v1/pods?{fields}"), None).await?;
        list.items.into_iter().map(Salvaged::whole).collect()
    }

    async fn set_taint(&self, node: &Node, taint: &Taint, is_wanted: bool) -> Result<()> {
        taints::set(&self.client, node, taint, is_wanted).await
    }

    async fn nominate(&self, pod: &Pod, node: Option<&str>) -> Result<PodWrite> {
        nomination::write(&self.client, pod, node).await
    }

    async fn set_deletion_cost(&self, pod: &Pod, cost: Option<i32>) -> Result<PodWrite> {
        deletion_cost::write(&self.client, pod, cost).await
    }

    async fn set_status(&self, object: &Value) -> Result<()> {
        self.demand.set_status(&self.client, object).await
    }

    async fn evict(&self, pod: &Pod, grace_seconds: i64) -> Result<Eviction> {
        let namespace = pod.metadata.namespace();
        let name = &pod.metadata.name;
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name},
            // Its replacement may have the same name, on another node.
            "deleteOptions": {"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": pod.metadata.uid}},
        });
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
        let Err(error) = call::<IgnoredAny>(&self.client, Method::POST, &path, Some(&eviction)).await else {
            return Ok(Eviction::Accepted);
        };
        match Refusal::of(&error) {
            Some(refusal) if refusal.code == 404 => Ok(Eviction::Accepted),
            Some(refusal) if refusal.cause("NamespaceTerminating").is_some() => Ok(Eviction::Accepted),
            Some(refusal) if [409, 429].contains(&refusal.code) => {
                // Only the cause names the budget.
                let budget = refusal.cause("DisruptionBudget").map(|cause| format!(" {cause}")).unwrap_or_default();
                Ok(Eviction::Refused(format!("{}{budget}", refusal.message)))
            }
            _ => Err(error),
        }
    }
}
