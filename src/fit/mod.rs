//! Whether a pod fits a node, as kube-scheduler would judge it.

mod amounts;
mod bindings;
mod cluster;
mod devices;
pub mod filters;
pub mod index;
mod node_index;
pub mod nominations;
mod score;
mod shapes;
mod sieve;
mod storage_capacity;
mod topology;

pub use amounts::{Amounts, DEVICES};
pub use cluster::{Cluster, NodeId};
pub use devices::{DeviceMiss, DeviceNeeds, DeviceRules, Pool, Pools, Shortage, awaited_pools, gpus_in};
pub use filters::node::{suits, suits_apart_from_taints};
pub use filters::spread::{Forecast, Forecasts};
pub use filters::{FirstMiss, Miss, MissSink};
pub use node_index::NodeIndex;
pub use score::{Liking, best_node};
pub use shapes::{
    Catalog, HostPort, NEW_NODE, NodeShape, NodeTraits, PodShape, PodTraits, Rules, ShapeId, Spread, TooManyMatches,
    VolumeNeeds, requests, spread_selector,
};
pub use sieve::{SIFTED_PER_STEP, Sieve};
pub use storage_capacity::StorageCapacity;
pub use topology::{CounterId, Domain, affinity_depths};
