//! Pods and nodes, counted by topology domain, for the affinity and spread filters.

mod counter;
mod counts;
mod scope;
mod tally;

pub use counter::{Counter, CounterId};
pub use counts::{Location, Topology};
pub use scope::SpreadScope;
pub use tally::{Census, Domain, Tally};
