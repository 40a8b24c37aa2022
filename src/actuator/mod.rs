//! The actuator: it watches a cluster, asks the service for a plan, and applies it to the cloud. Decisions are the
//! planner's; what is here is the care that acting on them takes.

mod act;
mod commands;
mod context;
mod cycle;
mod flags;
mod journal;
mod lease;
mod objections;
mod observe;
mod planner_client;
mod report;
mod run;

pub use commands::{Exit, snapshot, start};
pub use context::Surroundings;
pub use flags::Flags;
pub use planner_client::Planner;
pub use run::Actuator;
