//! Consolidation: nodes that could go although they are well used, or be replaced by cheaper ones.
//!
//! Every plan searches for such replacements. With the option on, those that have held for the unneeded time begin a
//! round: their new nodes are bought together, and once those are Ready the old ones are drained, one after another.

mod consolidator;
mod findings;
mod preferences;
mod progress;
mod ranking;
mod round;
mod search;
mod start;
mod trial;

pub use consolidator::Consolidator;
pub use findings::Outcome;
