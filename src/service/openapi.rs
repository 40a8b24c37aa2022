//! The parts of the API description that no handler or type gives.

use serde_json::Value;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

use crate::model::api::Snapshot;

const EXAMPLE: &str = include_str!("../../examples/request.json");

#[derive(OpenApi)]
#[openapi(
    info(
        title = "scaleplan",
        description = "Takes a snapshot of pods and node groups, and returns the actions that scale them, with a \
                       reason for every refusal. Clients must treat codes as open sets, and skip response fields that they do not know.",
        license(name = "Apache-2.0", identifier = "Apache-2.0"),
    ),
    tags((name = "planning", description = "Decisions."), (name = "operations", description = "Probes and metrics.")),
)]
struct Description;

pub fn base() -> utoipa::openapi::OpenApi {
    let mut spec = Description::openapi();
    spec.info.contact = None;
    spec.components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    spec
}

pub fn example_request() -> Value {
    serde_json::from_str(EXAMPLE).unwrap_or_default()
}

/// Worked out, so that it cannot drift from the request.
pub fn example_plan() -> Option<crate::Plan> {
    crate::plan(&Snapshot::from_json(EXAMPLE).ok()?).ok()
}
