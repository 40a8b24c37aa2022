//! The actuator's own endpoints.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;

use super::Context;
use crate::telemetry::OPEN_METRICS;

type Shared = State<Arc<Context>>;

pub fn monitoring(context: Arc<Context>) -> Router {
    let metrics = async |State(context): Shared| ([(header::CONTENT_TYPE, OPEN_METRICS)], context.metrics.render());
    let health = async |State(context): Shared| {
        context.health().map(|()| "OK").map_err(|why| (StatusCode::INTERNAL_SERVER_ERROR, why))
    };
    Router::new().route("/metrics", get(metrics)).route("/health-check", get(health)).with_state(context)
}
