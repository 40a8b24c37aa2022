//! From a selector to the objects that it might match.

use foldhash::HashMap;

use super::NeededLabel;
use crate::model::Text;

/// Objects, known by their numbers, under each of their labels.
#[derive(Debug, Default)]
pub struct LabelIndex {
    by_key: HashMap<Text, WithKey>,
}

#[derive(Debug, Default)]
struct WithKey {
    all: Vec<usize>,
    by_value: HashMap<Text, Vec<usize>>,
}

/// Some lists of objects, whose size is known before they are put together.
#[derive(Default)]
pub struct Holders<'i> {
    lists: Vec<&'i [usize]>,
}

impl LabelIndex {
    pub fn insert<'l>(&mut self, object: usize, labels: impl IntoIterator<Item = (&'l Text, &'l Text)>) {
        for (key, value) in labels {
            let with_key = self.by_key.entry(key.clone()).or_default();
            with_key.all.push(object);
            with_key.by_value.entry(value.clone()).or_default().push(object);
        }
    }

    pub fn holders(&self, label: NeededLabel) -> Holders<'_> {
        let Some(with_key) = self.by_key.get(label.key) else { return Holders::default() };
        match label.values {
            None => Holders::of(&with_key.all),
            Some(values) => {
                Holders { lists: values.iter().filter_map(|value| Some(&with_key.by_value.get(value)?[..])).collect() }
            }
        }
    }

    /// The holders of the rarest of the labels. `None` if no label is needed, so that any object might match.
    pub fn narrowest<'l>(&self, labels: impl IntoIterator<Item = NeededLabel<'l>>) -> Option<Holders<'_>> {
        labels.into_iter().map(|label| self.holders(label)).min_by_key(Holders::size)
    }
}

impl<'i> Holders<'i> {
    pub fn of(objects: &'i [usize]) -> Self {
        Self { lists: vec![objects] }
    }

    /// An object that is in several lists counts as often.
    pub fn size(&self) -> usize {
        self.lists.iter().map(|list| list.len()).sum()
    }

    /// Each object once, in order.
    pub fn into_objects(mut self) -> Vec<usize> {
        self.lists.sort_unstable_by_key(|list| list.as_ptr());
        self.lists.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let mut objects = self.lists.concat();
        objects.sort_unstable();
        objects.dedup();
        objects
    }
}

/// The union.
impl FromIterator<Self> for Holders<'_> {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self { lists: parts.into_iter().flat_map(|part| part.lists).collect() }
    }
}
