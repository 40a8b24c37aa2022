//! Bounds what requests can hold at once: memory for bodies, threads for plans, and time for slow clients.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use crate::http::Problem;

/// Any number of the admitted requests may hold this much. A larger body needs one of a few places.
const SMALL_BODY: usize = 4 << 20;

const LONGEST_SILENCE: Duration = Duration::from_secs(10);
const LONGEST_UPLOAD: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, clap::Args)]
pub struct Limits {
    /// The largest request body in MiB, after decompression
    #[arg(long, default_value_t = Self::default().max_body_mib, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_body_mib: u32,
    /// Plans that are worked out at once
    #[arg(long, default_value_t = Self::default().max_concurrent_plans, value_parser = clap::value_parser!(u16).range(1..))]
    pub max_concurrent_plans: u16,
    /// Plan requests that are admitted at once, whether being read, waiting or planned
    #[arg(long, default_value_t = Self::default().max_requests, value_parser = clap::value_parser!(u16).range(1..))]
    pub max_requests: u16,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_body_mib: 512, max_concurrent_plans: 2, max_requests: 64 }
    }
}

pub struct Admission {
    limits: Limits,
    requests: Arc<Semaphore>,
    large_bodies: Arc<Semaphore>,
    plans: Arc<Semaphore>,
}

/// A whole body, and the right to plan it. Dropping the permits lets the next request in.
pub struct Admitted {
    pub body: Vec<u8>,
    pub permits: Vec<OwnedSemaphorePermit>,
}

impl Admission {
    pub fn new(limits: Limits) -> Self {
        let semaphore = |permits: u16| Arc::new(Semaphore::new(permits.into()));
        Self {
            requests: semaphore(limits.max_requests),
            large_bodies: semaphore(limits.max_concurrent_plans),
            plans: semaphore(limits.max_concurrent_plans),
            limits,
        }
    }

    pub async fn admit(&self, mut body: Body, stated_length: Option<u64>) -> Result<Admitted, Problem> {
        let most = u64::from(self.limits.max_body_mib) << 20;
        let too_large = || {
            let detail = format!("the body is over the limit of {} MiB after decompression", self.limits.max_body_mib);
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        };
        let expected = stated_length.unwrap_or(0).max(body.size_hint().lower());
        if expected > most {
            return Err(too_large());
        }
        let mut permits = vec![self.requests.clone().try_acquire_owned().map_err(|_| busy())?];
        let mut bytes = Vec::with_capacity(SMALL_BODY.min(expected as usize));
        let deadline = Instant::now() + LONGEST_UPLOAD;
        loop {
            let frame = timeout_at(deadline.min(Instant::now() + LONGEST_SILENCE), body.frame())
                .await
                .map_err(|_| too_slow())?;
            let Some(frame) = frame else { break };
            let unreadable = |error| Problem::new(StatusCode::BAD_REQUEST, format!("the body cannot be read: {error}"));
            let Ok(chunk) = frame.map_err(unreadable)?.into_data() else { continue };
            let length = bytes.len() + chunk.len();
            if length as u64 > most {
                return Err(too_large());
            }
            if bytes.len() <= SMALL_BODY && length > SMALL_BODY {
                permits.push(wait_for(&self.large_bodies).await?);
                bytes.reserve((expected as usize).saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);
            // A small gzip body can unfold for a long time without ever waiting for the network.
            tokio::task::consume_budget().await;
        }
        permits.push(wait_for(&self.plans).await?);
        Ok(Admitted { body: bytes, permits })
    }
}

async fn wait_for(semaphore: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Problem> {
    timeout(LONGEST_WAIT, semaphore.clone().acquire_owned()).await.ok().and_then(Result::ok).ok_or_else(busy)
}

fn busy() -> Problem {
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many plans are under way; try again")
}

fn too_slow() -> Problem {
    let silence = LONGEST_SILENCE.as_secs();
    let upload = LONGEST_UPLOAD.as_secs();
    Problem::new(
        StatusCode::REQUEST_TIMEOUT,
        format!("the body paused for {silence} s, or took over {upload} s in all"),
    )
}
