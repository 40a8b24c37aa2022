//! Puts our taints on a Node and lifts them.

use anyhow::{Result, bail};
use axum::http::Method;
use kube::Client;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::request::{Refusal, call, get, query};
use super::salvage::Salvaged;
use crate::model::Time;
use crate::model::k8s::well_known::FIELD_MANAGER;
use crate::model::k8s::{Node, Taint};

const TRIES: usize = 5;

pub async fn set(client: &Client, node: &Node, taint: &Taint, is_wanted: bool) -> Result<()> {
    let path = format!("/api/v1/nodes/{}", node.name());
    for _ in 0..TRIES {
        let Some(mut object) = get::<Value>(client, &path).await? else { return Ok(()) };
        // A node that has become unreadable must still be given back.
        let live = serde_json::from_str::<Salvaged<Node>>(&object.to_string())?.object;
        if live.metadata.uid != node.metadata.uid || live.has_taint(&taint.key) == is_wanted {
            return Ok(());
        }
        let mut taints = object["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.retain(|other| other["key"] != taint.key.as_str());
        // Cluster Autoscaler, and the tools around it, read the time from the value.
        let since = (Time::now().unix_millis() / 1000).to_string();
        taints.extend(is_wanted.then(|| json!({"key": taint.key, "value": since, "effect": taint.effect})));
        object["spec"]["taints"] = taints.into();
        let path = format!("{path}?{}", query("fieldManager", FIELD_MANAGER));
        match call::<IgnoredAny>(client, Method::PUT, &path, Some(&object)).await {
            Err(error) if is_conflict(&error) => {}
            result => return result.map(drop),
        }
    }
    bail!("node {} keeps changing", node.name())
}

fn is_conflict(error: &anyhow::Error) -> bool {
    Refusal::of(error).is_some_and(|refusal| refusal.code == 409)
}
