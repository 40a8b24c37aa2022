//! kube-scheduler's hard filters, one per file, over a cluster that pods and nodes can be added to and taken from.

mod amounts;
mod catalog;
mod cluster;
mod miss;
pub mod node_affinity;
mod pod_affinity;
mod ports;
pub mod requests;
mod rules;
mod selected_labels;
mod spread;
pub mod taints;
mod tally;
mod volume_claims;
mod volume_needs;
mod volumes;

pub use amounts::Amounts;
pub use catalog::{Catalog, Traits};
pub use cluster::{Blueprint, Cluster, Machine, NEW_NODE, NodeId};
pub use miss::{FirstMiss, Miss, Verdict};
pub use rules::{CounterId, Rules, Shape, ShapeId};
pub use spread::{Forecast, Outlook, Spread};
pub use volume_needs::{Place, Unavailable};
