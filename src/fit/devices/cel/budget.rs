//! What one plan spends on selectors. Anyone who may make a claim can write one, so no selector may hold up the others.

use std::cell::Cell;

use foldhash::{HashMap, HashSet};

use crate::model::api::limits;

/// Any selector may take so many steps, which is ample for one that reads only what most devices have in common.
const OWN_STEPS: f64 = 1e4;
/// Beyond that, all selectors share these. A step is one operation on one device.
const SHARED_STEPS: f64 = 1e7;

#[derive(Debug)]
pub struct Budget {
    /// The selectors that may be parsed, if not all may. Parsing takes far longer than evaluating.
    parsed: Option<HashSet<String>>,
    shared_steps_left: Cell<f64>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new([])
    }
}

impl Budget {
    /// `selectors` are those that the plan is likely to need, each after its namespace. The namespaces get equal shares,
    /// and spend them on their shortest selectors first.
    pub fn new<'t>(selectors: impl IntoIterator<Item = (&'t str, &'t str)>) -> Self {
        let mut selectors: Vec<_> =
            selectors.into_iter().map(|(namespace, text)| (text.len(), text, namespace)).collect();
        selectors.sort_unstable();
        selectors.dedup();
        let mut spent = HashMap::default();
        let in_turn = selectors.into_iter().map(|(length, text, namespace)| {
            (*spent.entry(namespace).and_modify(|bytes| *bytes += length).or_insert(length), text)
        });
        let mut in_turn: Vec<_> = in_turn.collect();
        in_turn.sort_unstable();
        let (mut parsed, mut bytes) = (HashSet::default(), 0);
        let is_over = in_turn.into_iter().any(|(_, text)| {
            bytes += if parsed.contains(text) { 0 } else { text.len() };
            parsed.extend((bytes <= limits::SELECTOR_BYTES).then_some(text));
            bytes > limits::SELECTOR_BYTES
        });
        Self {
            parsed: is_over.then(|| parsed.into_iter().map(String::from).collect()),
            shared_steps_left: Cell::new(SHARED_STEPS),
        }
    }

    pub fn allows_parsing(&self, text: &str) -> bool {
        self.parsed.as_ref().is_none_or(|parsed| parsed.contains(text))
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
