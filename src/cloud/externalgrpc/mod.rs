//! Any server that speaks Cluster Autoscaler's external gRPC protocol.

mod client;
mod config;
mod details;
mod members;
mod messages;
mod provider;

pub use provider::ExternalGrpc;
