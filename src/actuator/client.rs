//! Asks the decision service for a plan.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;

use super::Flags;
use crate::model::{Plan, Snapshot};
use crate::service::{BODY_CAPACITY, Problem, Tokens};
use crate::telemetry;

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
        let mut body = Vec::with_capacity(BODY_CAPACITY);
        let body =
            tokio::task::spawn_blocking(move || serde_json::to_writer(&mut body, &*snapshot).map(|()| body)).await??;
        let mut request = self.client.post(&self.url).header("content-type", "application/json").body(body);
        for (name, value) in telemetry::trace_headers() {
            request = request.header(name, value);
        }
        if let Some(tokens) = &self.tokens {
            request = request.bearer_auth(&tokens.read()?[0]);
        }
        let response = request.send().await.context("cannot reach the planner")?;
        let (status, body) = (response.status(), response.bytes().await.context("cannot read the plan")?);
        if !status.is_success() {
            let problem = serde_json::from_slice(&body)
                .map(|it: Problem| format!("{} {}", it.detail, it.pointer.unwrap_or_default()));
            bail!("the planner answers {status}: {}", problem.unwrap_or_default());
        }
        serde_json::from_slice(&body).context("the planner's answer is not a plan")
    }
}
