//! scaleplan decides which nodes a Kubernetes cluster needs, and says why when a pod cannot have one.
//!
//! [`plan`] is the whole decision: a pure function from a [`Snapshot`] to a [`Plan`].

pub mod cli;
pub mod model;
pub mod planner;
pub mod service;
pub mod telemetry;

mod fit;
mod groups;

pub use model::{Plan, Snapshot};
pub use planner::plan;
