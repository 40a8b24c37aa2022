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
        let path = format!("{path}?{}", query("fieldManager", owner.map_or("scaleplan", |owner| owner)));
        match call::<Value>(client, Method::PUT, &path, Some(&object)).await {
            Err(error) if Refusal::of(&error).is_some_and(|refusal| refusal.code == 409) => {}
            Err(error) => return Err(error),
            Ok(mut written) => {
                // The time of the owner's write tells a start-up agent from a later hand. Losing it costs one probe node.
                if owner.is_some_and(|owner| owner != "scaleplan") {
                    written["metadata"]["managedFields"] = object["metadata"]["managedFields"].take();
                    let _ = call::<Value>(client, Method::PUT, &path, Some(&written)).await;
                }
                return Ok(());
            }
        }
    }
    bail!("node {} keeps changing", node.name())
}
