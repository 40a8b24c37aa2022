//! Pods and nodes, counted by topology domain, for the affinity and spread filters.

mod affinity_order;
mod counter;
mod counts;
mod scope;
mod tally;

pub use affinity_order::affinity_depths;
pub use counter::{Counter, CounterId};
pub use counts::{Location, Topology};
pub use scope::SpreadScope;
pub use tally::{Domain, Tally};
