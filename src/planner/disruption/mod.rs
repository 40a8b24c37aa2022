//! Taking nodes away: which the cluster can do without or should replace, which go now, and why the others stay.
//!
//! It is one mechanism with several [`reasons`]. Each supplies candidates, their order, and what it accepts. One
//! [`simulation`] plays their drains, and one [`gate`] says when they may begin.

mod arrivals;
mod bindings;
mod budgets;
mod candidates;
mod daemon_room;
mod deletion_costs;
mod evidence;
mod gate;
mod instances;
mod local_volumes;
mod minimums;
mod outcome;
mod pods;
mod preferences;
mod progress;
mod proposal;
mod purchases;
mod reasons;
mod rolls;
mod screening;
mod simulation;
mod soft_spread;
mod stay;
mod steps;
mod successors;
mod under_way;
mod unreadable;

pub use budgets::Budgets;
pub use daemon_room::{RoomWonBack, win_back_room};
pub use deletion_costs::{CostChange, deletion_costs};
pub use instances::end_instances;
pub use outcome::{Outcome, Remembered};
pub use pods::{Fate, fate, grace_seconds};
pub use steps::disrupt;
