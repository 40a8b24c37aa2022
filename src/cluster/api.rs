//! [`Kubernetes`] on a real API server.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use axum::http::{Method, Request};
use k8s_openapi::api::coordination::v1 as coordination;
use k8s_openapi::api::core::v1 as core;
use kube::Client;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::watch::{Receiver, Sender};

use super::prune::{UNFINISHED, Watchable};
use super::watch::Store;
use super::{Activity, ConfigMap, Event, Eviction, Kubernetes, Lease};
use crate::model::well_known::DRAINING;
use crate::model::{
    CsiNode, DaemonSet, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodDisruptionBudget, Snapshot,
    StorageClass, Time,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const LEASES: &str = "/apis/coordination.k8s.io/v1";

pub struct ApiServer {
    client: Client,
    namespace: String,
    activity: Sender<Activity>,
    pods: Store<Pod>,
    nodes: Store<Node>,
    daemon_sets: Store<DaemonSet>,
    namespaces: Store<Namespace>,
    claims: Store<PersistentVolumeClaim>,
    volumes: Store<PersistentVolume>,
    storage_classes: Store<StorageClass>,
    csi_nodes: Store<CsiNode>,
    budgets: Store<PodDisruptionBudget>,
}

#[derive(serde::Deserialize)]
struct List<T> {
    items: Vec<T>,
}

impl ApiServer {
    /// Starts the watches.
    pub fn new(client: Client, namespace: &str) -> Self {
        let activity = Sender::default();
        fn quiet<T: Watchable>(client: &Client, activity: &Sender<Activity>) -> Store<T> {
            Store::start(client, activity, |_, _, _| {})
        }
        Self {
            pods: Store::start(&client, &activity, |before, after, activity| {
                let was_refused = before.is_some_and(|pod| pod.unschedulable().is_some());
                activity.refusals += u64::from(!was_refused && after.unschedulable().is_some() && !after.is_daemon());
                activity.arrivals += u64::from(was_refused && after.is_bound());
            }),
            nodes: Store::start(&client, &activity, |before, _, activity| {
                activity.arrivals += u64::from(before.is_none())
            }),
            daemon_sets: quiet(&client, &activity),
            namespaces: quiet(&client, &activity),
            claims: quiet(&client, &activity),
            volumes: quiet(&client, &activity),
            storage_classes: quiet(&client, &activity),
            csi_nodes: quiet(&client, &activity),
            budgets: quiet(&client, &activity),
            namespace: namespace.into(),
            activity,
            client,
        }
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Value>) -> Result<T> {
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request =
            Request::builder().method(&method).uri(path).header("content-type", "application/json").body(body)?;
        let answer = async { anyhow::Ok(tokio::time::timeout(TIMEOUT, self.client.request(request)).await??) };
        answer.await.with_context(|| format!("{method} {path}"))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        match self.call(Method::GET, path, None).await {
            Err(error) if status_of(&error).is_some_and(|status| status.code == 404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Creates the object, or replaces the version that it names.
    async fn save(&self, collection: &str, name: &str, object: &Value) -> Result<Value> {
        match object["metadata"]["resourceVersion"] {
            Value::Null => self.call(Method::POST, collection, Some(object)).await,
            _ => self.call(Method::PUT, &format!("{collection}/{name}"), Some(object)).await,
        }
    }
}

fn status_of(error: &anyhow::Error) -> Option<&kube::core::Status> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status),
        _ => None,
    }
}

fn query(name: &str, value: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish()
}

fn lease_from(lease: coordination::Lease) -> Lease {
    let spec = lease.spec.unwrap_or_default();
    let time = |time: k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime| {
        Time::from_unix_millis(time.0.as_millisecond())
    };
    Lease {
        version: lease.metadata.resource_version,
        namespace: lease.metadata.namespace.unwrap_or_default(),
        holder: spec.holder_identity.unwrap_or_default(),
        seconds: spec.lease_duration_seconds.unwrap_or_default(),
        acquired: spec.acquire_time.map(time),
        renewed: spec.renew_time.map(time),
        transitions: spec.lease_transitions.unwrap_or_default(),
    }
}

#[async_trait]
impl Kubernetes for ApiServer {
    fn view(&self) -> Result<Snapshot> {
        Ok(Snapshot {
            pods: self.pods.objects()?,
            nodes: self.nodes.objects()?,
            daemon_sets: self.daemon_sets.objects()?,
            namespaces: self.namespaces.objects()?,
            claims: self.claims.objects()?,
            volumes: self.volumes.objects()?,
            storage_classes: self.storage_classes.objects()?,
            csi_nodes: self.csi_nodes.objects()?,
            budgets: self.budgets.objects()?,
            ..Snapshot::default()
        })
    }

    fn activity(&self) -> Receiver<Activity> {
        self.activity.subscribe()
    }

    async fn config_map(&self, name: &str) -> Result<Option<ConfigMap>> {
        let found: Option<core::ConfigMap> =
            self.get(&format!("/api/v1/namespaces/{}/configmaps/{name}", self.namespace)).await?;
        Ok(found.map(|it| ConfigMap {
            version: it.metadata.resource_version,
            annotations: it.metadata.annotations.unwrap_or_default(),
            data: it.data.unwrap_or_default(),
        }))
    }

    async fn save_config_map(&self, name: &str, config_map: &ConfigMap) -> Result<String> {
        let ConfigMap { version, annotations, data } = config_map;
        let object =
            json!({"metadata": {"name": name, "resourceVersion": version, "annotations": annotations}, "data": data});
        let saved = self.save(&format!("/api/v1/namespaces/{}/configmaps", self.namespace), name, &object).await?;
        Ok(saved["metadata"]["resourceVersion"].as_str().context("the answer has no resourceVersion")?.into())
    }

    async fn lease(&self, name: &str) -> Result<Option<Lease>> {
        Ok(self.get(&format!("{LEASES}/namespaces/{}/leases/{name}", self.namespace)).await?.map(lease_from))
    }

    async fn foreign_leases(&self, name: &str) -> Result<Vec<Lease>> {
        let fields = query("fieldSelector", &format!("metadata.name={name},metadata.namespace!={}", self.namespace));
        // Every node has a Lease. Version 0 lets the API server filter them from memory.
        let list: List<_> =
            self.call(Method::GET, &format!("{LEASES}/leases?resourceVersion=0&{fields}"), None).await?;
        Ok(list.items.into_iter().map(lease_from).collect())
    }

    async fn save_lease(&self, name: &str, lease: &Lease) -> Result<()> {
        let micro = |time: Option<Time>| time.map(|time| format!("{time:.6}"));
        let object = json!({
            "metadata": {"name": name, "resourceVersion": lease.version},
            "spec": {
                "holderIdentity": lease.holder, "leaseDurationSeconds": lease.seconds, "leaseTransitions": lease.transitions,
                "acquireTime": micro(lease.acquired), "renewTime": micro(lease.renewed),
            },
        });
        self.save(&format!("{LEASES}/namespaces/{}/leases", self.namespace), name, &object).await.map(drop)
    }

    async fn emit(&self, event: &Event) -> Result<()> {
        let (subject, now) = (&event.subject, format!("{:.0}", Time::now()));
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
        self.call::<IgnoredAny>(Method::POST, &format!("/api/v1/namespaces/{namespace}/events"), Some(&object))
            .await
            .map(drop)
    }

    async fn node(&self, name: &str) -> Result<Option<Node>> {
        let mut node: Option<Node> = self.get(&format!("/api/v1/nodes/{name}")).await?;
        node.as_mut().map(Watchable::prune);
        Ok(node)
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>> {
        let fields = query("fieldSelector", &format!("spec.nodeName={node},{UNFINISHED}"));
        Ok(self.call::<List<Pod>>(Method::GET, &format!("/api/v1/pods?{fields}"), None).await?.items)
    }

    async fn set_draining(&self, node: &Node, draining: bool) -> Result<()> {
        let path = format!("/api/v1/nodes/{}", node.name());
        for _ in 0..5 {
            let Some(mut object) = self.get::<Value>(&path).await? else { return Ok(()) };
            let live: Node = serde_json::from_value(object.clone())?;
            if live.metadata.uid != node.metadata.uid || live.is_draining() == draining {
                return Ok(());
            }
            let mut taints = object["spec"]["taints"].as_array().cloned().unwrap_or_default();
            taints.retain(|taint| taint["key"] != DRAINING);
            // The list has one owner. Writing as that owner keeps the record of who set the node's other taints.
            let manager = live.taint_writer().filter(|_| !taints.is_empty()).map_or("scaleplan", |writer| writer);
            let since = (Time::now().unix_millis() / 1000).to_string();
            taints.extend(draining.then(|| json!({"key": DRAINING, "value": since, "effect": "NoSchedule"})));
            object["spec"]["taints"] = taints.into();
            match self
                .call::<IgnoredAny>(Method::PUT, &format!("{path}?{}", query("fieldManager", manager)), Some(&object))
                .await
            {
                Err(error) if status_of(&error).is_some_and(|status| status.code == 409) => {}
                result => return result.map(drop),
            }
        }
        bail!("node {} keeps changing", node.name())
    }

    async fn evict(&self, pod: &Pod, grace_seconds: i64) -> Result<Eviction> {
        let (namespace, name) = (pod.metadata.namespace(), &pod.metadata.name);
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name},
            // Its replacement may have the same name, on another node.
            "deleteOptions": {"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": pod.metadata.uid}},
        });
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
        let Err(error) = self.call::<IgnoredAny>(Method::POST, &path, Some(&eviction)).await else {
            return Ok(Eviction::Accepted);
        };
        match status_of(&error) {
            Some(status) if status.code == 404 => Ok(Eviction::Accepted),
            Some(status) if [409, 429].contains(&status.code) => Ok(Eviction::Refused(status.message.clone())),
            _ => Err(error),
        }
    }
}
