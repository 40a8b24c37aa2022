//! The wire types. Kubernetes objects are read into slim types with only the fields that matter.

#[macro_use]
mod object;

mod group;
pub mod limits;
mod map;
mod meta;
mod node;
mod options;
mod plan;
mod pod;
mod quantity;
mod read;
mod selector;
mod snapshot;
pub mod spelling;
mod storage;
mod text;
mod time;
pub mod well_known;
mod workload;

pub use group::*;
pub use map::*;
pub use meta::*;
pub use node::*;
pub use options::*;
pub use plan::*;
pub use pod::*;
pub use quantity::*;
pub use read::{NearMiss, Read, ReadError, from_json};
pub use selector::*;
pub use snapshot::*;
pub use storage::*;
pub use text::*;
pub use time::*;
pub use workload::*;
