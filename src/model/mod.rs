//! The types of a snapshot and a plan.
//!
//! [`api`] has scaleplan's own objects, and [`k8s`] has Kubernetes'. The values here are common to both.

#[macro_use]
pub(crate) mod read;

pub mod api;
pub(crate) mod go;
mod hours;
pub mod k8s;
mod list;
mod map;
mod quantity;
mod text;
mod time;
mod values;

// These are public only so that tests and benchmarks can reach them. They may change in any release.
#[doc(hidden)]
pub mod migration;
#[doc(hidden)]
pub mod state;

pub use hours::Hours;
pub use list::List;
pub use map::{Counts, DeclaredResources, Labels, Map, ResourceList, Times};
pub use quantity::{BadQuantity, DeclaredQuantity, Quantity};
pub use read::ReadError;
pub use text::Text;
pub use time::Time;
pub(crate) use time::{HOUR, MINUTE};
pub use values::Values;
