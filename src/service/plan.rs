//! `POST /v1/plan`.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;

use super::admission::Admitted;
use super::state::Service;
use super::{openapi, work};
use crate::http::Problem;
use crate::http::telemetry;
use crate::model::Time;
use crate::model::api::{Plan, Snapshot};

/// Plan a cluster
///
/// Store the answer's `state`, do its `actions` in order, and send the state and the `results` with the next snapshot.
/// One build gives the same plan for the same snapshot, in whatever order its objects come. Bodies may be gzipped both
/// ways.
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
        (status = 422, description = "The content is wrong, or past a limit. If `pointer` is `/state`, drop the state and ask again.", body = Problem, content_type = "application/problem+json"),
        (
            status = 503, description = "Too many plans are under way.", body = Problem, content_type = "application/problem+json",
            headers(("Retry-After" = u32, description = "Seconds to wait.")),
        ),
    ),
)]
pub async fn plan(State(service): State<Arc<Service>>, headers: HeaderMap, body: Body) -> Result<Response, Problem> {
    let span = tracing::info_span!("POST /v1/plan", otel.kind = "server");
    telemetry::continue_trace(&span, &headers);
    let Admitted { body, permits } = service.admit(&headers, body).await?;
    work::on_own_thread(service.clone(), permits, span, move |reply| {
        let began = Instant::now();
        let snapshot = read(body)?;
        reply.send(&decide(&service, &snapshot, began)?)
    })
    .await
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
fn decide(service: &Service, snapshot: &Snapshot, began: Instant) -> Result<Plan, Problem> {
    let plan = crate::plan(snapshot)?;
    service.metrics.record(&plan, began.elapsed());
    Ok(plan)
}
