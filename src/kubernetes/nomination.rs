//! Writes a pod's `status.nominatedNodeName`, and tells our own values from the scheduler's by their field manager.

use anyhow::Result;
use kube::Client;
use serde::Deserialize;
use serde_json::json;

use super::PodWrite;
use super::request::{patch, pod_write};
use crate::model::k8s::Pod;

/// It writes no other field, and the API server drops a manager's entry with its last field.
const MANAGER: &str = "scaleplan-steering";

pub async fn write(client: &Client, pod: &Pod, node: Option<&str>) -> Result<PodWrite> {
    const FIELD: &str = "/status/nominatedNodeName";
    // A test for null passes when the field is absent.
    let current = pod.actuators_nomination();
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": pod.metadata.uid},
        {"op": "test", "path": "/spec/nodeName", "value": null},
        {"op": "test", "path": FIELD, "value": current},
        match node {
            Some(node) => json!({"op": "add", "path": FIELD, "value": node}),
            None => json!({"op": "remove", "path": FIELD}),
        },
    ]);
    let namespace = pod.metadata.namespace();
    let name = &pod.metadata.name;
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/status?fieldManager={MANAGER}");
    pod_write(patch(client, &path, &operations).await)
}

/// `json` is the pod as the API server sent it. Few pods are nominated, so only those are read a second time.
pub fn mark_if_ours(pod: &mut Pod, json: &str) {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        managed_fields: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        #[serde(default)]
        manager: String,
    }
    let is_ours = |object: Object| object.metadata.managed_fields.iter().any(|entry| entry.manager == MANAGER);
    pod.is_nominated_by_actuator =
        !pod.is_bound() && pod.nomination().is_some() && serde_json::from_str(json).is_ok_and(is_ours);
}
