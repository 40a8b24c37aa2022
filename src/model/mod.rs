//! The wire types. Kubernetes objects are read into slim types with only the fields that matter.

#[macro_use]
mod object;
#[macro_use]
mod plan;

mod caution;
mod go;
mod group;
pub mod limits;
mod map;
mod meta;
mod node;
mod options;
mod pod;
mod quantity;
mod read;
mod right;
mod scale_down;
mod selector;
mod snapshot;
pub mod spelling;
mod storage;
mod text;
mod time;
pub mod well_known;
mod workload;

pub use caution::*;
pub use go::*;
pub use group::*;
pub use map::*;
pub use meta::*;
pub use node::*;
pub use options::*;
pub use plan::*;
pub use pod::*;
pub use quantity::*;
pub use read::{NearMiss, Read, ReadError, from_json, from_json_lossy};
pub use right::Right;
pub use scale_down::*;
pub use selector::*;
pub use snapshot::*;
pub use storage::*;
pub use text::*;
pub use time::*;
pub use workload::*;
