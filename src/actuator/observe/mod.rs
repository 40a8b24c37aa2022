//! Builds the snapshot for the planner from the cluster, the cloud and the journal.

mod clusters;
pub mod controls;
mod reservations;
mod snapshot;

pub use snapshot::{Sources, gather};
