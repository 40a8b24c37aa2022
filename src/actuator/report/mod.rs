//! Tells people what the actuator sees and does: events, the status ConfigMap, metrics, and the last plans.

pub mod decisions;
pub mod endpoints;
pub mod events;
pub mod history;
pub mod metrics;
pub mod plan_events;
mod pod_events;
pub mod reporter;
pub mod status;
mod summary;
