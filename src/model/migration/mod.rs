//! Opens what earlier releases stored. All that those remembered becomes `state`, and nothing else knows their fields.

mod consolidation;
mod fields;
#[cfg(feature = "actuator")]
pub mod journal;
mod snapshot;

pub use fields::{FormerGroup, FormerInstance, FormerOptions, FormerPod, FormerSnapshot};
pub use snapshot::state_of;
