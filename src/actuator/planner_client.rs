//! Asks the decision service for a plan.

use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::Flags;
use crate::http::telemetry;
use crate::http::{Problem, Tokens};
use crate::model::api::{InvalidSnapshot, Plan, Snapshot};

const CHUNK_BYTES: usize = 256 << 10;

#[async_trait]
pub trait Planner: Send + Sync {
    async fn plan(&self, snapshot: Arc<Snapshot>) -> Result<Plan>;
}

pub struct Service {
    client: reqwest::Client,
    url: String,
    tokens: Option<Tokens>,
}

impl Service {
    pub fn new(flags: &Flags) -> Result<Self> {
        // The service is in the pod or the cluster, where a proxy meant for the cloud's APIs must not see snapshots.
        let client = reqwest::Client::builder()
            .no_proxy()
            .connect_timeout(Duration::from_secs(3))
            .timeout(Duration::from_secs(30));
        // The service closes a connection that is idle for 10 s.
        let client = client.pool_idle_timeout(Duration::from_secs(5));
        Ok(Self {
            client: client.build()?,
            tokens: flags.planner_token_file.clone().map(Tokens::open).transpose()?,
            url: flags.planner_url.as_str().trim_end_matches('/').into(),
        })
    }

    /// Passes on a request of the page's, so that someone's files never take the actuator's own memory.
    pub async fn forward(&self, request: Request) -> Result<Response> {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let request = self.request(head.method, path)?.headers(only_content_type(&head.headers));
        let request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
        let response = request.send().await.context("cannot reach the planner")?;
        // The visitor has no token that could help.
        ensure!(response.status() != StatusCode::UNAUTHORIZED, "the planner refuses the actuator's token");
        let status = response.status();
        let headers = only_content_type(response.headers());
        Ok((status, headers, Body::from_stream(response.bytes_stream())).into_response())
    }

    fn request(&self, method: Method, path: &str) -> Result<reqwest::RequestBuilder> {
        let request = self.client.request(method, format!("{}{path}", self.url));
        Ok(match &self.tokens {
            Some(tokens) => request.bearer_auth(&tokens.read()?[0]),
            None => request,
        })
    }
}

#[async_trait]
impl Planner for Service {
    async fn plan(&self, snapshot: Arc<Snapshot>) -> Result<Plan> {
        let body = streamed(snapshot);
        let mut request = self.request(Method::POST, "/v1/plan")?.header(CONTENT_TYPE, "application/json").body(body);
        for (name, value) in telemetry::trace_headers() {
            request = request.header(name, value);
        }
        let response = request.send().await.context("cannot reach the planner")?;
        let status = response.status();
        let body = response.bytes().await.context("cannot read the plan")?;
        if !status.is_success() {
            let problem = serde_json::from_slice(&body).map(|it: Problem| (it.pointer.unwrap_or_default(), it.detail));
            let (pointer, detail) = problem.unwrap_or_default();
            let message = format!("the planner answers {status}: {detail} {pointer}");
            return Err(InvalidSnapshot::new(pointer, message).into());
        }
        serde_json::from_slice(&body).context("the planner's answer is not a plan")
    }
}

fn only_content_type(headers: &HeaderMap) -> HeaderMap {
    headers.get(CONTENT_TYPE).map(|value| (CONTENT_TYPE, value.clone())).into_iter().collect()
}

/// The JSON is half as large as the objects themselves, so it is never held whole.
fn streamed(snapshot: Arc<Snapshot>) -> reqwest::Body {
    let (reader, writer) = tokio::io::duplex(CHUNK_BYTES);
    let mut writer = BufWriter::with_capacity(CHUNK_BYTES, SyncIoBridge::new(writer));
    // Writing fails only once the request has, and that is reported.
    tokio::task::spawn_blocking(move || {
        serde_json::to_writer(&mut writer, &*snapshot)?;
        writer.flush()
    });
    reqwest::Body::wrap_stream(ReaderStream::with_capacity(reader, CHUNK_BYTES))
}
