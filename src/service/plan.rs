//! `POST /v1/plan`.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::oneshot;

use super::admission::Admitted;
use super::openapi;
use super::state::Service;
use crate::cancel::{self, Cancelled};
use crate::http::Problem;
use crate::http::telemetry;
use crate::model::Time;
use crate::model::api::{Plan, Snapshot, limits};

/// Plan a scale-up
///
/// Says which groups should grow for the pending pods, and gives a reason for every refusal. One build gives the same
/// plan for the same snapshot, in whatever order its objects come. Bodies may be gzipped both ways.
#[utoipa::path(
    post,
    path = "/v1/plan",
    tag = "planning",
    security((), ("token" = [])),
    request_body(content = Snapshot, example = json!(openapi::example_request())),
    responses(
        (status = 200, description = "The plan, refusals included.", body = Plan, example = json!(openapi::example_plan())),
        (status = 400, description = "The body is not JSON.", body = Problem, content_type = "application/problem+json"),
        (status = 401, description = "The service has a token file, and no valid token was sent.", body = Problem, content_type = "application/problem+json"),
        (status = 408, description = "The body came too slowly.", body = Problem, content_type = "application/problem+json"),
        (status = 413, description = "The body is too large.", body = Problem, content_type = "application/problem+json"),
        (status = 415, description = "The encoding is not gzip.", body = Problem, content_type = "application/problem+json"),
        (status = 422, description = "The content is wrong, or past a limit.", body = Problem, content_type = "application/problem+json"),
        (
            status = 503, description = "Too many plans are under way.", body = Problem, content_type = "application/problem+json",
            headers(("Retry-After" = u32, description = "Seconds to wait.")),
        ),
    ),
)]
pub async fn plan(State(service): State<Arc<Service>>, headers: HeaderMap, body: Body) -> Result<Response, Problem> {
    service.tokens.as_ref().map_or(Ok(()), |tokens| tokens.check(&headers))?;
    let span = tracing::info_span!("POST /v1/plan", otel.kind = "server");
    telemetry::continue_trace(&span, &headers);
    let length = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let Admitted { body, permits } = service.admission.admit(body, length).await?;
    let (reply, answer) = oneshot::channel();
    // When the client hangs up, this handler is dropped, and its interest with it.
    let (_interest, work) = cancel::pair();
    tokio::task::spawn_blocking(move || {
        // Held here, since the thread's place is taken until the work has stopped.
        let _permits = permits;
        let _span = span.entered();
        let began = Instant::now();
        let Ok(snapshot) = work.run(|| read(body)) else { return service.metrics.count_cancelled_plan() };
        let json = match &snapshot {
            Ok(snapshot) => work.run(|| decide(&service, snapshot, began)),
            Err(problem) => Ok(Err(problem.clone())),
        };
        // Freeing a large snapshot takes a while, so the answer goes first.
        match json {
            Ok(json) => _ = reply.send(json),
            Err(Cancelled) => service.metrics.count_cancelled_plan(),
        }
    });
    let json = answer.await.map_err(|_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the planner failed"))??;
    Ok(([(header::CONTENT_TYPE, "application/json")], json).into_response())
}

#[tracing::instrument(skip_all, fields(bytes = body.len()))]
fn read(body: Vec<u8>) -> Result<Snapshot, Problem> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&body);
    if malformed {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            "the body is not UTF-8; if it is gzipped, say so in Content-Encoding",
        ));
    }
    let mut snapshot = Snapshot::from_json(&text)?;
    snapshot.now.get_or_insert_with(Time::now);
    Ok(snapshot)
}

#[tracing::instrument(skip_all, fields(pods = snapshot.pods.len(), nodes = snapshot.nodes.len()))]
fn decide(service: &Service, snapshot: &Snapshot, began: Instant) -> Result<Vec<u8>, Problem> {
    let plan = crate::plan(snapshot)?;
    service.metrics.record(&plan, began.elapsed());
    let mut json = Bounded(Vec::new());
    serde_json::to_writer(&mut json, &plan).map_err(|_| {
        let detail =
            format!("the plan would be over the limit of {} MiB; its names are too long", limits::PLAN_BYTES >> 20);
        Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    })?;
    Ok(json.0)
}

/// A plan holds a name once however often it names it, so its text can be far larger than it is.
struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > limits::PLAN_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
