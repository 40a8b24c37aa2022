//! Google Cloud's zonal managed instance groups (MIGs), and the GKE pools on top of them.

mod api;
mod config;
mod describe;
mod discovery;
mod group;
mod kube_env;
mod launch;
mod names;
mod prices;
mod provider;
mod template;

pub use discovery::Discovery;
pub use provider::Gce;
