//! What one plan spends on selectors. Anyone who may make a claim can write one, so no selector may hold up the others.

use std::cell::Cell;

use crate::model::api::limits;

/// Any selector may take so many steps, which is ample for one that reads only what most devices have in common.
const OWN_STEPS: f64 = 1e4;
/// Beyond that, all selectors share these. A step is one operation on one device.
const SHARED_STEPS: f64 = 1e7;

#[derive(Debug)]
pub struct Budget {
    /// The shortest selector that is not parsed, with its length. Parsing takes far longer than evaluating.
    first_too_long: Option<(usize, String)>,
    shared_steps_left: Cell<f64>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new([])
    }
}

impl Budget {
    /// `texts` are the selectors that the plan is likely to need.
    pub fn new<'t>(texts: impl IntoIterator<Item = &'t str>) -> Self {
        let mut texts: Vec<_> = texts.into_iter().map(|text| (text.len(), text)).collect();
        texts.sort_unstable();
        texts.dedup();
        let mut total = 0;
        let first_too_long = texts.into_iter().find(|(length, _)| {
            total += length;
            total > limits::SELECTOR_BYTES
        });
        Self {
            first_too_long: first_too_long.map(|(length, text)| (length, text.to_owned())),
            shared_steps_left: Cell::new(SHARED_STEPS),
        }
    }

    pub fn allows_parsing(&self, text: &str) -> bool {
        self.first_too_long.as_ref().is_none_or(|(length, first)| (text.len(), text) < (*length, first.as_str()))
    }

    /// `taken` are the selector's steps so far.
    pub fn allows_more_than(&self, taken: f64) -> bool {
        taken < OWN_STEPS || self.shared_steps_left.get() > 0.0
    }

    /// For a selector whose steps so far have risen from `before` to `after`.
    pub fn charge(&self, before: f64, after: f64) {
        self.shared_steps_left.update(|left| left - (after.max(OWN_STEPS) - before.max(OWN_STEPS)));
    }
}
