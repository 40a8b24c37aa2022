//! Device selectors. Nothing outside this folder knows the CEL library.

mod analysis;
mod budget;
mod expression;
mod functions;
mod patterns;
mod variable;

pub use budget::Budget;
pub use expression::{Expression, Failure};
