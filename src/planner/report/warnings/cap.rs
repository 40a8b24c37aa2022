//! Bounds the warnings of one kind. A mistake that a generator makes is made thousands of times.

use crate::model::api::{Warning, WarningCode};

const MOST_OF_A_KIND: usize = 100;

/// Those past the first few are only counted, and so need never be written.
pub fn first_few(code: WarningCode, warnings: impl ExactSizeIterator<Item = Warning>) -> Vec<Warning> {
    let omitted = warnings.len().saturating_sub(MOST_OF_A_KIND);
    let rest = (omitted > 0).then(|| Warning::new(code, format!("{omitted} more like these are left out.")));
    warnings.take(MOST_OF_A_KIND).chain(rest).collect()
}
