//! The decision service: `POST /v1/plan` over HTTP. It keeps no state and holds no credentials.

mod admission;
mod auth;
mod metrics;
mod openapi;
mod page;
mod plan;
mod problem;
mod server;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Router, middleware};
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use tower_http::decompression::RequestDecompressionLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use utoipa_swagger_ui::{Config, SwaggerUi};

pub use admission::Limits;
pub use auth::{Tls, Tokens};
pub use page::{Source, page};
pub use problem::Problem;
pub use server::{listen, serve};

use admission::Admission;
use metrics::Metrics;

struct Service {
    admission: Admission,
    metrics: Metrics,
    tokens: Option<Tokens>,
}

fn api() -> OpenApiRouter<Arc<Service>> {
    OpenApiRouter::with_openapi(openapi::base())
        .routes(routes!(plan::plan))
        .routes(routes!(healthz))
        .routes(routes!(readyz))
        .routes(routes!(scrape))
}

/// The API description, as `/openapi.json` serves it.
pub fn spec() -> utoipa::openapi::OpenApi {
    api().into_openapi()
}

/// With `tokens`, a plan needs one of them. The other paths tell nothing about any cluster.
pub fn router(limits: Limits, tokens: Option<Tokens>) -> Router {
    let service = Arc::new(Service { admission: Admission::new(limits), metrics: Metrics::new(), tokens });
    let (routes, spec) = api().split_for_parts();
    // Swagger UI would otherwise send the spec's address to an outside validator.
    let docs = SwaggerUi::new("/docs").url("/openapi.json", spec).config(Config::default().validator_url("none"));
    routes
        .route("/", get(async || page(Source::Service)))
        .merge(docs)
        .layer(RequestDecompressionLayer::new())
        .layer(middleware::map_response(problem::for_bare_errors))
        .layer(middleware::from_fn_with_state(service.clone(), metrics::count_request))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .with_state(service)
}

/// Liveness
///
/// Answers at once, however busy the planner is.
#[utoipa::path(get, path = "/healthz", tag = "operations", responses((status = 200, description = "Alive.", body = str)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Readiness
///
/// The service depends on nothing, so it is ready whenever it accepts connections.
#[utoipa::path(get, path = "/readyz", tag = "operations", responses((status = 200, description = "Ready.", body = str)))]
async fn readyz() -> &'static str {
    "ok\n"
}

/// Metrics
///
/// For Prometheus, in the OpenMetrics text format.
#[utoipa::path(get, path = "/metrics", tag = "operations", operation_id = "metrics", responses(
    (status = 200, description = "The metrics.", body = str, content_type = "application/openmetrics-text"),
))]
async fn scrape(State(service): State<Arc<Service>>) -> impl IntoResponse {
    (StatusCode::OK, [(header::CONTENT_TYPE, crate::telemetry::OPEN_METRICS)], service.metrics.render())
}
