//! Asks the decision service for a plan.

use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::Flags;
use crate::http::telemetry;
use crate::http::{Problem, Tokens};
use crate::model::api::{Plan, Snapshot};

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
            url: format!("{}/v1/plan", flags.planner_url.as_str().trim_end_matches('/')),
        })
    }
}

#[async_trait]
impl Planner for Service {
    async fn plan(&self, snapshot: Arc<Snapshot>) -> Result<Plan> {
        let body = streamed(snapshot);
        let mut request = self.client.post(&self.url).header("content-type", "application/json").body(body);
        for (name, value) in telemetry::trace_headers() {
            request = request.header(name, value);
        }
        if let Some(tokens) = &self.tokens {
            request = request.bearer_auth(&tokens.read()?[0]);
        }
        let response = request.send().await.context("cannot reach the planner")?;
        let status = response.status();
        let body = response.bytes().await.context("cannot read the plan")?;
        if !status.is_success() {
            let problem = serde_json::from_slice(&body)
                .map(|it: Problem| format!("{} {}", it.detail, it.pointer.unwrap_or_default()));
            bail!("the planner answers {status}: {}", problem.unwrap_or_default());
        }
        serde_json::from_slice(&body).context("the planner's answer is not a plan")
    }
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
