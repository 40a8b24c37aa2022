//! Device selectors. Nothing outside this folder knows the CEL library.

mod analysis;
mod expression;
mod functions;
mod variable;

pub use expression::{Expression, Failure};
