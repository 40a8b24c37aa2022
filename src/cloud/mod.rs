//! Node groups in a cloud. A provider is a folder that implements [`Provider`]; all else here is shared.

/// Structs for what a provider's API returns, where any field may be missing.
macro_rules! replies {
    ($(struct $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$meta])* pub $field: $type,)* }
    )*};
}

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(feature = "clusterapi")]
pub mod clusterapi;

mod cache;
mod change;
mod error;
mod group;
mod prices;
mod provider;
mod settings;
mod write;

pub use change::{AfterTerminate, Change, Checked};
pub use error::WriteError;
pub use group::{CloudGroup, Discovered};
pub use provider::{LiveGroup, Provider, Rights, WorkLeft, Written};
pub use write::{Permit, rehearse, write};
