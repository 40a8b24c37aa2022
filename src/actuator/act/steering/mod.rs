//! Delivers a plan's nominations, and writes each again when the scheduler clears it.

mod nominate;
mod nomination;
mod places;

pub use nominate::run;
pub use places::Steering;
