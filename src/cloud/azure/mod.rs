//! Azure's Uniform scale sets, and the AKS pools on top of them.

mod api;
mod config;
mod credentials;
mod describe;
mod discovery;
mod group;
mod prices;
mod provider;
mod rights;
mod sizes;
mod template;

pub use discovery::Discovery;
pub use provider::Azure;
