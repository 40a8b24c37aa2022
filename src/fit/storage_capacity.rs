//! How large a volume each storage class can still make for a node, by the CSIStorageCapacity objects.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::index::{NeededLabel, SelectorIndex};
use crate::cancel;
use crate::model::api::Snapshot;
use crate::model::k8s::{CsiStorageCapacity, LabelSelector};
use crate::model::{Counts, Labels, Text};

pub struct StorageCapacity<'a> {
    /// Those whose capacity the scheduler checks. Of a class without any object, nothing is known.
    classes: HashSet<&'a Text>,
    objects: Vec<(&'a LabelSelector, &'a CsiStorageCapacity)>,
    index: SelectorIndex,
}

impl<'a> StorageCapacity<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let drivers: HashMap<_, _> = snapshot.csi_drivers.each().map(|it| (&it.metadata.name, it)).collect();
        let published: HashSet<_> = snapshot.storage_capacities.each().map(|it| &it.storage_class).collect();
        let tracked = snapshot.storage_classes.each().filter(|class| {
            published.contains(&class.metadata.name)
                && drivers.get(&class.provisioner).is_none_or(|driver| driver.spec.tracks_capacity)
        });
        let classes: HashSet<_> = tracked.map(|class| &class.metadata.name).collect();
        let objects = snapshot.storage_capacities.each().filter(|it| classes.contains(&it.storage_class));
        let objects: Vec<_> = objects.filter_map(|it| Some((it.nodes.as_ref()?, it))).collect();
        let needed = objects.iter().map(|(nodes, _)| NeededLabel::of_selector(nodes).collect());
        Self { index: SelectorIndex::new(needed.enumerate()), classes, objects }
    }

    pub fn is_tracked(&self, class: &Text) -> bool {
        self.classes.contains(class)
    }

    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    /// By class, in bytes. A class is left out if none of its objects selects the node.
    pub fn published_for(&self, labels: &Labels) -> Counts {
        if self.is_empty() {
            return Counts::default();
        }
        cancel::check();
        let mut largest = BTreeMap::<Text, i64>::new();
        let candidates = self.index.might_match(labels.iter()).map(|object| self.objects[object]);
        for (_, object) in candidates.filter(|(nodes, _)| nodes.matches(labels)) {
            let bytes = object.largest_volume.or(object.capacity).unwrap_or_default().units();
            largest.entry(object.storage_class.clone()).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
        }
        largest.into_iter().collect()
    }

    /// For a node whose drivers have had their time to publish, so that a class without an object has no storage there.
    pub fn of_settled_node(&self, labels: &Labels) -> Counts {
        let none = self.classes.iter().map(|class| ((*class).clone(), 0));
        none.chain(self.published_for(labels).entries()).collect()
    }

    /// Storage on the node itself is published only once the node is there. So a class without an object is left out,
    /// unless it has none for any of the group's settled nodes either. A label that is not shared may be one node's own.
    pub fn of_next_node<'l>(
        &self,
        labels: &Labels,
        is_shared: impl Fn(&str) -> bool,
        settled: impl Iterator<Item = &'l Labels>,
    ) -> Counts {
        if self.is_empty() {
            return Counts::default();
        }
        let seen: Vec<_> = settled.map(|labels| self.published_for(labels)).collect();
        let is_lacking = |class: &&&Text| !seen.is_empty() && seen.iter().all(|classes| !classes.contains(class));
        let none = self.classes.iter().filter(is_lacking).map(|class| ((*class).clone(), 0));
        let shared = labels.entries().filter(|(key, _)| is_shared(key)).collect();
        none.chain(self.published_for(&shared).entries()).collect()
    }
}
