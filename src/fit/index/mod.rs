//! Indexes that spare trying every selector on every set of labels. They narrow the choice, and the selector decides.

mod labels;
mod needed_label;
mod selectors;

pub use labels::{Holders, LabelIndex};
pub use needed_label::NeededLabel;
pub use selectors::SelectorIndex;
