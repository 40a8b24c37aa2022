//! The page that shows a plan. It is one document that loads nothing else.

use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};

const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Where the page gets its plans.
pub enum Source {
    /// From snapshots that the visitor gives it, or from these examples, by name.
    Service { examples: Value },
    /// From an actuator's history.
    Actuator,
}

pub fn page(source: Source) -> Response {
    let settings = match source {
        Source::Actuator => json!({"history": true, "examples": {}}),
        Source::Service { examples } => json!({"history": false, "examples": examples}),
    };
    let html = include_str!("page.html")
        .replace("/*STYLE*/", include_str!("page.css"))
        .replace("/*SCRIPT*/", include_str!("page.js"))
        .replace("/*SETTINGS*/", &settings.to_string().replace('<', "\\u003c"));
    ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(html)).into_response()
}
