//! Each namespace and set of labels that some pod has, and the selections that match them.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::exclusions::Exclusion;
use super::{PodMatcher, PodTraits};
use crate::cancel;
use crate::fit::index::{Holders, LabelIndex, NeededLabel};
use crate::model::k8s::well_known::NAMESPACE_NAME;
use crate::model::{Labels, Text};

pub type LabelSetId = usize;

pub struct LabelSets<'n> {
    /// Every pod's namespace is among them, with its name as a label.
    namespaces: &'n HashMap<Text, Labels>,
    sets: IndexSet<(Text, Labels), RandomState>,
    by_own_label: LabelIndex,
    by_namespace_label: LabelIndex,
}

impl<'n> LabelSets<'n> {
    pub fn new(namespaces: &'n HashMap<Text, Labels>) -> Self {
        Self {
            namespaces,
            sets: IndexSet::default(),
            by_own_label: LabelIndex::default(),
            by_namespace_label: LabelIndex::default(),
        }
    }

    pub fn count(&self) -> usize {
        self.sets.len()
    }

    pub fn add(&mut self, pod: &PodTraits) -> LabelSetId {
        let (id, is_new) = self.sets.insert_full((pod.namespace.clone(), pod.labels.clone()));
        if is_new {
            self.by_own_label.insert(id, pod.labels.iter());
            self.by_namespace_label.insert(id, self.namespaces[&pod.namespace].iter());
        }
        id
    }

    pub fn is_in(&self, id: LabelSetId, selection: &[PodMatcher]) -> bool {
        cancel::check();
        let (namespace, labels) = &self.sets[id];
        let namespace_labels = &self.namespaces[namespace];
        selection.iter().all(|matcher| matcher.matches(namespace, namespace_labels, labels))
    }

    pub fn in_selection(&self, selection: &[PodMatcher]) -> Vec<LabelSetId> {
        let narrowed = selection.iter().flat_map(|it| [self.by_selector(it), self.by_namespace(it)]).flatten();
        let mut found =
            narrowed.min_by_key(Holders::size).map_or_else(|| (0..self.count()).collect(), Holders::into_objects);
        found.retain(|id| self.is_in(*id, selection));
        found
    }

    /// Those that are in `broader`, and that only the exclusions keep out of `selection`.
    pub fn excluded(
        &self,
        selection: &[PodMatcher],
        broader: &[PodMatcher],
        exclusions: &[Exclusion],
    ) -> Vec<LabelSetId> {
        let holders = exclusions.iter().map(|Exclusion { of_namespace, key, value }| {
            let index = if *of_namespace { &self.by_namespace_label } else { &self.by_own_label };
            index.holders(NeededLabel { key, values: value.as_ref().map(std::slice::from_ref) })
        });
        let mut found = holders.collect::<Holders>().into_objects();
        found.retain(|id| self.is_in(*id, broader) && !self.is_in(*id, selection));
        found
    }

    fn by_selector(&self, matcher: &PodMatcher) -> Option<Holders<'_>> {
        let Some(selector) = &matcher.selector else { return Some(Holders::default()) };
        self.by_own_label.narrowest(NeededLabel::of_selector(selector))
    }

    fn by_namespace(&self, matcher: &PodMatcher) -> Option<Holders<'_>> {
        let index = &self.by_namespace_label;
        let named = index.holders(NeededLabel { key: &NAMESPACE_NAME.into(), values: Some(&matcher.namespaces) });
        let Some(selector) = &matcher.namespace_selector else { return Some(named) };
        Some([named, index.narrowest(NeededLabel::of_selector(selector))?].into_iter().collect())
    }
}
