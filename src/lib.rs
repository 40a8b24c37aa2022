//! scaleplan decides which nodes a Kubernetes cluster needs, and says why when a pod cannot have one.
//!
//! [`plan`] is the whole decision: a pure function from a [`Snapshot`] to a [`Plan`].

#[cfg(feature = "actuator")]
pub mod actuator;
pub mod cli;
#[cfg(feature = "actuator")]
pub mod cloud;
#[cfg(feature = "actuator")]
pub mod cluster;
pub mod memory;
pub mod model;
pub mod planner;
pub mod service;
pub mod telemetry;

mod fit;
mod groups;

pub use model::{Plan, Snapshot};
pub use planner::plan;
