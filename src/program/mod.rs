//! What both programs need, whatever they do.

pub mod memory;
mod terminal;

pub use terminal::{printable, report};
