//! Empties nodes, one step with each plan: taint, wait, evict, wait for the pods to go, evict the daemons, terminate.
//!
//! The state says only how far a drain has got. Whether it may go on is judged anew from each snapshot.

mod cancellation;
mod evictions;
mod lifecycle;
mod objections;
mod residents;
mod start;

pub use cancellation::{Cancellation, cancel};
pub use lifecycle::advance;
pub use start::begin;
