//! Errors as RFC 9457 problems.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::ReadError;
use crate::model::api::InvalidSnapshot;

const CONTENT_TYPE: &str = "application/problem+json";
const RETRY_AFTER_SECONDS: u16 = 1;

/// An error, in the form of RFC 9457.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(examples(json!({
    "type": "about:blank", "title": "Unprocessable Entity", "status": 422,
    "detail": "unknown field \"maxsize\"; did you mean \"maxSize\"?", "pointer": "/nodeGroups/0/maxsize",
})))]
pub struct Problem {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    /// The cause, for a person.
    pub detail: String,
    /// The JSON pointer of the field at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pointer: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let mut detail: String = detail.into();
        // It may quote the request, which may be huge.
        detail.truncate(detail.floor_char_boundary(2000));
        let title = status.canonical_reason().unwrap_or_default().into();
        Self { kind: "about:blank".into(), title, status: status.as_u16(), detail, pointer: None }
    }
}

impl From<ReadError> for Problem {
    fn from(error: ReadError) -> Self {
        let ReadError { unreadable, pointer, message, line, column } = error;
        let problem = if unreadable {
            Self::new(
                StatusCode::BAD_REQUEST,
                format!("the body is not JSON: {message} at line {line}, column {column}"),
            )
        } else {
            Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
        };
        Self { pointer: Some(pointer), ..problem }
    }
}

impl From<InvalidSnapshot> for Problem {
    fn from(error: InvalidSnapshot) -> Self {
        Self { pointer: Some(error.pointer), ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, error.message) }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(header::CONTENT_TYPE, CONTENT_TYPE)], Json(self)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, RETRY_AFTER_SECONDS.into());
        }
        response
    }
}
