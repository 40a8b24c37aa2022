//! What one plan hands to the next. Callers see it only as a text, which `docs/architecture.md` describes.
//!
//! Users store it, so its JSON is a format: add fields with defaults, and change the meaning of none.

/// Structs that are stored without the fields that have their defaults.
macro_rules! stored {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            $($(#[$field_meta])* #[serde(skip_serializing_if = "crate::model::read::is_default")] pub $field: $type,)*
        }
    )*};
}
pub(crate) use stored;

mod digest;
mod disruption;
mod drain;
mod group;
mod root;
mod text;
mod writes;

pub use digest::{Digest, Digests, Timers};
pub use disruption::{Cordon, Disruption, Load, Purchase, Reason, Stage};
pub use drain::{Drain, DrainedPod, Eviction, Phase, Successor};
pub use group::{FailureRecord, GroupState};
pub use root::{InVainRecord, Packing, Place, State};
pub use writes::{Change, ENDING, GroupRead, Life, Presence, SENDING, SETTLING, Write, Writes};
