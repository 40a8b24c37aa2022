//! The actuator: it gathers a snapshot, asks the service for a plan, and delivers the plan's actions. All decisions
//! are the planner's.

mod act;
mod commands;
mod context;
mod cycle;
mod flags;
mod journal;
mod lease;
mod observe;
mod planner_client;
mod report;
mod run;

pub use commands::{Exit, snapshot, start};
pub use context::Surroundings;
pub use flags::Flags;
pub use planner_client::Planner;
pub use run::Actuator;
