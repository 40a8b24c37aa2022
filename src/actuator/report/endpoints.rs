//! The actuator's own endpoints.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, middleware};

use crate::actuator::context::Context;
use crate::http::telemetry::OPEN_METRICS;
use crate::http::{Problem, Source, page};

type Shared = State<Arc<Context>>;

pub fn monitoring(context: Arc<Context>) -> Router {
    let metrics = async |State(context): Shared| ([(header::CONTENT_TYPE, OPEN_METRICS)], context.metrics.render());
    let health = async |State(context): Shared| {
        context.health().map(|()| "OK").map_err(|why| (StatusCode::INTERNAL_SERVER_ERROR, why))
    };
    Router::new().route("/metrics", get(metrics)).route("/health-check", get(health)).with_state(context)
}

/// The page, and the snapshots and plans that it shows.
pub fn history(context: Arc<Context>, is_local: bool) -> Router {
    let index = async |State(context): Shared| Json(context.history().index());
    let part = async |State(context): Shared, Path((id, part)): Path<(String, String)>| {
        let decision = context.history().get(&id);
        match (decision, part.as_str()) {
            (Some(decision), "snapshot") => Json(decision.snapshot).into_response(),
            (Some(decision), "plan") => Json(decision.plan).into_response(),
            _ => {
                Problem::new(StatusCode::NOT_FOUND, context.history().obstacle.clone().unwrap_or("no such plan".into()))
                    .into_response()
            }
        }
    };
    // A web page that points a name of its own at 127.0.0.1 must not read a forwarded port.
    let guard = move |request: Request| async move {
        let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
        let is_loopback = host.is_some_and(|it| {
            ["localhost", "[::1]"].contains(&it.host()) || it.host().parse().is_ok_and(|ip: Ipv4Addr| ip.is_loopback())
        });
        if is_loopback || !is_local { Ok(request) } else { Err(Problem::new(StatusCode::FORBIDDEN, "use localhost")) }
    };
    let routes = Router::new().route("/", get(async || page(Source::Actuator))).route("/plans", get(index));
    routes.route("/plans/{id}/{part}", get(part)).layer(middleware::map_request(guard)).with_state(context)
}
