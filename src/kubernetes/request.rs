//! Single requests to the API server. Their errors never quote an object.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::http::{Method, Request};
use kube::Client;
use kube::core::response::StatusCause;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::PodWrite;

const TIMEOUT: Duration = Duration::from_secs(10);

/// The API server's refusal.
#[derive(Debug, thiserror::Error)]
#[error("{code} {reason}: {message:.500}")]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
    causes: Vec<StatusCause>,
}

impl Refusal {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }

    /// The message of the cause with this reason.
    pub fn cause(&self, reason: &str) -> Option<&str> {
        self.causes.iter().find(|cause| cause.reason == reason).map(|cause| cause.message.as_str())
    }

    pub fn from_status(status: kube::core::Status) -> Self {
        let mut causes = status.details.map(|details| details.causes).unwrap_or_default();
        // The messages about an invalid object repeat its values.
        let message = match status.code {
            422 => format!("at {}", crate::words::listed(causes.drain(..).map(|cause| cause.field))),
            _ => status.message,
        };
        Self { code: status.code, reason: status.reason, message, causes }
    }
}

pub async fn call<T: DeserializeOwned>(client: &Client, method: Method, path: &str, body: Option<&Value>) -> Result<T> {
    send(client, method, path, "application/json", body).await
}

/// `operations` are a JSON Patch.
pub async fn patch(client: &Client, path: &str, operations: &Value) -> Result<()> {
    send::<IgnoredAny>(client, Method::PATCH, path, "application/json-patch+json", Some(operations)).await.map(drop)
}

/// A server-side apply.
pub async fn apply(client: &Client, path: &str, object: &Value) -> Result<()> {
    send::<IgnoredAny>(client, Method::PATCH, path, "application/apply-patch+yaml", Some(object)).await.map(drop)
}

/// What the answer to a patch of a pod means.
pub fn pod_write(answer: Result<()>) -> Result<PodWrite> {
    let Err(error) = answer else { return Ok(PodWrite::Written) };
    match Refusal::of(&error) {
        Some(refusal) if [404, 409, 422].contains(&refusal.code) => Ok(PodWrite::PodChanged),
        // An admission webhook refuses with 400 unless it names another code.
        Some(refusal) if [400, 403].contains(&refusal.code) => Ok(PodWrite::Forbidden(refusal.to_string())),
        _ => Err(error),
    }
}

async fn send<T: DeserializeOwned>(
    client: &Client,
    method: Method,
    path: &str,
    content_type: &str,
    body: Option<&Value>,
) -> Result<T> {
    let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
    let request = Request::builder().method(&method).uri(path).header("content-type", content_type).body(body)?;
    let answer = async {
        let text = tokio::time::timeout(TIMEOUT, client.request_text(request)).await?.map_err(|error| match error {
            kube::Error::Api(status) => anyhow!(Refusal::from_status(*status)),
            error => anyhow!(error),
        })?;
        serde_json::from_str(&text).map_err(|error| anyhow!("the answer cannot be read at column {}", error.column()))
    };
    answer.await.with_context(|| format!("{method} {path}"))
}

pub async fn get<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Option<T>> {
    match call(client, Method::GET, path, None).await {
        Err(error) if Refusal::of(&error).is_some_and(|refusal| refusal.code == 404) => Ok(None),
        result => result.map(Some),
    }
}

/// Creates the object, or replaces the version that it names. Returns the new version.
pub async fn save(client: &Client, collection: &str, name: &str, object: &Value) -> Result<String> {
    let saved: Value = match object["metadata"]["resourceVersion"] {
        Value::Null => call(client, Method::POST, collection, Some(object)).await?,
        _ => call(client, Method::PUT, &format!("{collection}/{name}"), Some(object)).await?,
    };
    Ok(saved["metadata"]["resourceVersion"].as_str().context("the answer has no resourceVersion")?.into())
}

pub fn query(name: &str, value: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish()
}
