//! Node groups in a cloud. A provider is a folder that implements [`Provider`]; all else here is shared.

/// Structs for what a provider's API returns, where any field may be missing.
#[cfg(any(feature = "aws", feature = "azure", feature = "gce", feature = "clusterapi"))]
macro_rules! replies {
    ($(struct $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$meta])* pub $field: $type,)* }
    )*};
}

/// The same for JSON, where a field may be `null` too.
#[cfg(any(feature = "azure", feature = "gce"))]
macro_rules! json_replies {
    ($(struct $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* })*) => {
        replies! {$(
            struct $name { $($(#[$meta])* #[serde(deserialize_with = "crate::cloud::rest::null_as_default")] $field: $type,)* }
        )*}
    };
}

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(feature = "azure")]
pub mod azure;
#[cfg(feature = "clusterapi")]
pub mod clusterapi;
#[cfg(feature = "externalgrpc")]
pub mod externalgrpc;
#[cfg(feature = "gce")]
pub mod gce;

mod background;
mod bounds;
mod cache;
mod change;
mod environment;
mod error;
mod group;
mod members;
mod operations;
mod outages;
mod prices;
mod provider;
mod rest;
mod write;

pub use change::{AfterTerminate, Change, Checked};
pub use error::WriteError;
pub use group::{CloudGroup, Discovered};
pub use provider::{LiveGroup, Provider, Rights, WorkLeft, Written};
pub use write::{Permit, rehearse, write};
