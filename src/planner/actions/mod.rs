//! Turns a plan's report into the calls that are due now, and into the state for the next plan.

mod agenda;
mod checks;
mod daemons;
mod decision;
mod drains;
mod events;
mod eviction;
mod memory;
mod nominations;
mod resizes;
mod statuses;
mod taints;
mod terminates;

pub use checks::Checks;
pub use decision::{Findings, decide};
pub use memory::Memory;
