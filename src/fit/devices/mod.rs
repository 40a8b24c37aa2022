//! Dynamic resource allocation: which devices a pod's claims would get on a node, as the scheduler allocates them.

mod allocator;
mod cel;
mod claims;
mod device_set;
mod diagnosis;
mod holdings;
mod miss;
mod needs;
mod pools;
mod rules;
mod selectors;
mod usage;

pub use claims::Claims;
pub use device_set::NodeDevices;
pub use holdings::{Holdings, Pairing};
pub use miss::{DeviceMiss, Shortage};
pub use needs::DeviceNeeds;
pub use pools::{Pool, Pools, awaited_pools, gpus_in};
pub use rules::DeviceRules;
