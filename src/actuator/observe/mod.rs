//! Builds the snapshot for the planner from the cluster, the cloud and the journal.

mod clusters;
pub mod controls;
mod nodes;
mod reconcile;
mod reservations;
mod sightings;
mod snapshot;

pub use nodes::NodesByInstance;
pub use reconcile::ReconciledGroup;
pub use snapshot::{Sources, drop_untried_pods, gather};
