//! What all requests share.

use super::admission::Admission;
use super::metrics::Metrics;
use crate::http::Tokens;

pub struct Service {
    pub admission: Admission,
    pub metrics: Metrics,
    pub tokens: Option<Tokens>,
}
