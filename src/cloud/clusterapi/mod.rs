//! Cluster API: MachineDeployments, standalone MachineSets and MachinePools in a management cluster.

mod discovery;
mod group;
mod objects;
mod provider;
mod template;
mod watches;
mod write;

pub use discovery::Discovery;
pub use provider::ClusterApi;
