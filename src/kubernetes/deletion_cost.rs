//! Writes a pod's deletion cost, with a second annotation by which a plan knows the value for its own.

use anyhow::Result;
use kube::Client;
use serde_json::json;

use super::PodWrite;
use super::request::{apply, pod_write};
use crate::model::k8s::Pod;
use crate::model::k8s::well_known::{DELETION_COST, OWN_DELETION_COST};

const MANAGER: &str = "scaleplan-deletion-cost";

/// The API server refuses to apply over another writer's value, and takes away what is no longer applied.
pub async fn write(client: &Client, pod: &Pod, cost: Option<i32>) -> Result<PodWrite> {
    let (namespace, name) = (pod.metadata.namespace(), &pod.metadata.name);
    let mut object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "uid": pod.metadata.uid}});
    if let Some(cost) = cost.map(|cost| cost.to_string()) {
        object["metadata"]["annotations"] = json!({DELETION_COST: cost, OWN_DELETION_COST: cost});
    }
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}?fieldManager={MANAGER}");
    pod_write(apply(client, &path, &object).await)
}
