//! The API server's client, and the one store for watched objects.

mod api;
mod backoff;
mod connect;
mod deletion_cost;
mod demand;
mod interface;
mod nomination;
mod optional;
mod prune;
mod request;
pub mod rights;
mod salvage;
mod slim;
mod taints;
pub mod watch;

pub use api::ApiServer;
pub use backoff::Backoff;
pub use connect::connect;
pub use demand::Wanted;
pub use interface::{Activity, ConfigMap, Event, Eviction, Kubernetes, Lease, NodeIdentity, PodWrite, Subject};
pub use request::Refusal;
