//! Delivers a plan's actions, and collects their results.

mod announcement;
mod cloud_call;
mod cluster_calls;
mod denials;
mod last_look;
pub mod steering;
mod term;
mod write_queue;

pub use denials::Denials;
pub use term::{Done, Term};
