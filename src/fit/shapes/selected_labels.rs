//! The pod labels that some selector can tell from their absence. Pods that differ only in others are one shape.

use foldhash::{HashMap, HashSet};

use crate::model::k8s::{LabelSelector, Operator};
use crate::model::{Labels, Text};

#[derive(Default)]
pub struct SelectedLabels<'a> {
    /// Those of which any value can matter.
    keys: HashSet<&'a Text>,
    pairs: HashSet<(&'a Text, &'a Text)>,
    /// The answers of [`Self::among`].
    known: HashMap<Labels, Labels>,
}

impl<'a> SelectedLabels<'a> {
    /// `label_keys` are those whose values the selector takes from its own pod's `labels`.
    pub fn add(
        &mut self,
        selector: Option<&'a LabelSelector>,
        label_keys: impl Iterator<Item = &'a Text>,
        labels: &'a Labels,
    ) {
        self.pairs.extend(label_keys.filter_map(|key| Some((key, labels.get(key)?))));
        let Some(selector) = selector else { return };
        self.pairs.extend(selector.labels.iter());
        for requirement in &selector.expressions {
            match requirement.operator {
                Operator::In | Operator::NotIn => {
                    self.pairs.extend(requirement.values.iter().map(|value| (&requirement.key, value)))
                }
                _ => _ = self.keys.insert(&requirement.key),
            }
        }
    }

    /// Call it only once all selectors are added.
    pub fn among(&mut self, labels: &Labels) -> Labels {
        if let Some(known) = self.known.get(labels) {
            return known.clone();
        }
        let selected = labels.iter().filter(|label| self.pairs.contains(label) || self.keys.contains(label.0));
        let selected: Labels = selected.map(|(key, value)| (key.clone(), value.clone())).collect();
        self.known.insert(labels.clone(), selected.clone());
        selected
    }
}
