//! Leader election on Cluster Autoscaler's own Lease, so that the two never act together.
//!
//! Leadership is a deadline on this process's clock, set before each renewal is sent. So it runs out by itself when
//! the API server cannot be reached, before anyone else may take the Lease.

pub mod election;
mod leadership;

pub use leadership::Leadership;
