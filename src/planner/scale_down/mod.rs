//! Scale-down: which nodes the cluster can do without or replace, which may go now, and why the others stay.

mod bindings;
mod budgets;
mod candidates;
mod consolidation;
mod evidence;
mod instances;
mod local_volumes;
mod minimums;
mod pace;
mod pods;
mod removal;
mod simulation;
mod stay;
mod successors;
mod unreadable;

pub use budgets::Budgets;
pub use instances::end_instances;
pub use pods::{Fate, fate};
pub use removal::{Shrinkage, remove_nodes};
