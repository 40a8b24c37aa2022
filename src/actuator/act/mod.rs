//! Applies a plan: resizes, removals and nominations. Each has a lifecycle, which is an enum in its module.

mod ledger;
mod permit;
mod removal;
mod reservations;
mod resize;
mod rounds;
mod soft_taints;
pub mod steering;
mod term;

pub use ledger::Decided;
pub use term::{Done, Term};
