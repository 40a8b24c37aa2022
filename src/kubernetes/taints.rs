//! Puts our taints on a Node and lifts them, without changing the record of who set its others.

use anyhow::{Result, bail};
use axum::http::Method;
use kube::Client;
use serde_json::{Value, json};

use super::OwnTaint;
use super::request::{Refusal, call, get, query};
use super::salvage::Salvaged;
use crate::model::Time;
use crate::model::k8s::Node;

const TRIES: usize = 5;
/// The API server drops a write that changes only times in `managedFields`. Removing this makes it a real change.
const UNRESTORED: &str = "scaleplan/restoring-managed-fields";

pub async fn set(client: &Client, node: &Node, taint: OwnTaint, is_wanted: bool) -> Result<()> {
    let path = format!("/api/v1/nodes/{}", node.name());
    for _ in 0..TRIES {
        let Some(mut object) = get::<Value>(client, &path).await? else { return Ok(()) };
        // A node that has become unreadable must still be given back.
        let live = serde_json::from_str::<Salvaged<Node>>(&object.to_string())?.object;
        if live.metadata.uid != node.metadata.uid || live.has_taint(taint.key()) == is_wanted {
            return Ok(());
        }
        let mut taints = object["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.retain(|other| other["key"] != taint.key());
        // The list has one owner. Writing as that owner keeps the record of who set the node's other taints.
        let owner = live.taint_writer().filter(|_| !taints.is_empty());
        let since = (Time::now().unix_millis() / 1000).to_string();
        taints.extend(is_wanted.then(|| json!({"key": taint.key(), "value": since, "effect": taint.effect()})));
        object["spec"]["taints"] = taints.into();
        let is_foreign = owner.is_some_and(|owner| owner != "scaleplan");
        if is_foreign {
            object["metadata"]["annotations"][UNRESTORED] = "true".into();
        }
        let path = format!("{path}?{}", query("fieldManager", owner.map_or("scaleplan", |owner| owner)));
        match call::<Value>(client, Method::PUT, &path, Some(&object)).await {
            Err(error) if is_conflict(&error) => {}
            Err(error) => return Err(error),
            Ok(written) => {
                if is_foreign {
                    // The taint is set either way, and losing the record costs one probe node.
                    let _ = restore_record(client, &path, written, &object).await;
                }
                return Ok(());
            }
        }
    }
    bail!("node {} keeps changing", node.name())
}

/// Puts back the time of the owner's own write, which tells a start-up agent from a later hand.
async fn restore_record(client: &Client, path: &str, mut live: Value, sent: &Value) -> Result<()> {
    let taints = live["spec"]["taints"].clone();
    for _ in 0..TRIES {
        if let Some(annotations) = live["metadata"]["annotations"].as_object_mut() {
            annotations.remove(UNRESTORED);
        }
        // If somebody has written the taints since, the record is theirs.
        if live["spec"]["taints"] == taints {
            live["metadata"]["managedFields"] = sent["metadata"]["managedFields"].clone();
        }
        match call::<Value>(client, Method::PUT, path, Some(&live)).await {
            Err(error) if is_conflict(&error) => {}
            result => return result.map(drop),
        }
        let Some(changed) = get::<Value>(client, path).await? else { break };
        live = changed;
    }
    Ok(())
}

fn is_conflict(error: &anyhow::Error) -> bool {
    Refusal::of(error).is_some_and(|refusal| refusal.code == 409)
}
