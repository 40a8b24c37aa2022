//! Reads JSON straight into the model, keeping the place of an error and any misspelt field.
//!
//! This does what `serde::Deserialize` would, with three differences that users need: `null` is the same as absent,
//! a number may be quoted or bare, and an unknown field is compared with the known ones before it is skipped.

#[macro_use]
mod object;
mod allowance;
mod containers;
mod halves;
mod reader;
mod recent;
mod repeated;
mod scalar;
mod skipped;

pub use allowance::Allowance;
pub use containers::{Items, read_items};
pub use halves::{Array, read_in_halves};
pub use object::{Former, Unknown, is_default};
pub use reader::{Key, NearMiss, Read, ReadError, ReadResult, Reader, Seed, deserialize, from_json, from_json_lossy};
pub use repeated::Repeated;
pub use scalar::{Scalar, Token};
pub use skipped::Skipped;
