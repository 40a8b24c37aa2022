//! AWS Auto Scaling groups, and the EKS managed node groups on top of them.

mod clients;
mod describe;
mod discovery;
mod ec2;
mod error;
mod group;
mod interruptions;
mod price_list;
mod prices;
mod provider;
mod query;
mod refreshes;
mod rights;
mod tags;
mod template;

pub use discovery::Discovery;
pub use provider::Aws;
