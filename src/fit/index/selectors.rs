//! From a set of labels to the selectors that might match it.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::NeededLabel;
use crate::model::Text;

/// Selectors, known by their numbers. Each is filed under the one of its needed labels that the fewest others need.
#[derive(Clone, Debug, Default)]
pub struct SelectorIndex {
    by_key: HashMap<Text, Needing>,
    needing_none: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
struct Needing {
    any_value: Vec<usize>,
    by_value: HashMap<Text, Vec<usize>>,
}

impl SelectorIndex {
    /// They must be in order. A selector with alternatives comes once for each.
    pub fn new<'l>(selectors: impl IntoIterator<Item = (usize, Vec<NeededLabel<'l>>)>) -> Self {
        let selectors: Vec<_> = selectors.into_iter().collect();
        let mut uses = HashMap::<_, usize>::default();
        for pair in selectors.iter().flat_map(|(_, labels)| labels).flat_map(pairs) {
            *uses.entry(pair).or_default() += 1;
        }
        let mut index = Self::default();
        for (selector, labels) in &selectors {
            let rarest = labels.iter().min_by_key(|label| pairs(label).map(|pair| uses[&pair]).sum::<usize>());
            let Some(rarest) = rarest else {
                index.needing_none.push(*selector);
                continue;
            };
            let needing = index.by_key.entry(rarest.key.clone()).or_default();
            for (_, value) in pairs(rarest) {
                match value {
                    None => needing.any_value.push(*selector),
                    Some(value) => needing.by_value.entry(value.clone()).or_default().push(*selector),
                }
            }
        }
        index
    }

    /// Each selector once, in order.
    pub fn might_match<'l>(
        &self,
        labels: impl IntoIterator<Item = (&'l Text, &'l Text)>,
    ) -> impl Iterator<Item = usize> {
        let mut lists = SmallVec::<[&[usize]; 4]>::from_slice(&[&self.needing_none]);
        for (key, value) in labels {
            if let Some(needing) = self.by_key.get(key) {
                lists.extend([&needing.any_value].into_iter().chain(needing.by_value.get(value)).map(Vec::as_slice));
            }
        }
        // The lists are merged as they are read, since a caller may want only the first few of thousands.
        std::iter::from_fn(move || {
            let next = *lists.iter().filter_map(|list| list.first()).min()?;
            lists.iter_mut().for_each(|list| *list = &list[list.iter().take_while(|it| **it == next).count()..]);
            Some(next)
        })
    }
}

/// The key with each of its values, or once with `None` for any.
fn pairs<'l>(label: &NeededLabel<'l>) -> impl Iterator<Item = (&'l Text, Option<&'l Text>)> + use<'l> {
    let NeededLabel { key, values } = *label;
    let any_value = values.is_none().then_some(None);
    values.into_iter().flatten().map(Some).chain(any_value).map(move |value| (key, value))
}
