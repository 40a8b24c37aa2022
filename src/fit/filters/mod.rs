//! kube-scheduler's hard filters, one to a file. `node.rs` and `../cluster.rs` run them.

mod miss;
pub mod node;
pub mod node_affinity;
pub(super) mod pod_affinity;
pub(super) mod ports;
pub(super) mod spread;
pub mod taints;
mod volume_zone;
pub(super) mod volumes;

pub use miss::{FirstMiss, MOST_OF_A_KIND, Miss, MissSink};
