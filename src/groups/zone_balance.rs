//! A cloud that evens out a group's zones does so by ending a machine of its own choice.

use std::collections::BTreeMap;

use crate::model::Text;
use crate::model::api::{Instance, NodeGroup};

/// How many of a group's instances are in each of its zones.
pub struct ZoneBalance<'g> {
    group: &'g NodeGroup,
    /// Empty if the cloud does not even out the zones.
    sizes: BTreeMap<&'g Text, usize>,
}

impl<'g> ZoneBalance<'g> {
    pub(super) fn new(group: &'g NodeGroup, instances: impl Iterator<Item = &'g Instance>) -> Self {
        if !group.scale_down.rebalances_zones {
            return Self { group, sizes: BTreeMap::new() };
        }
        let mut sizes: BTreeMap<_, _> = group.zones.iter().map(|zone| (zone, 0)).collect();
        for zone in instances.filter_map(|instance| instance.zone_among(group.zones.iter())) {
            *sizes.entry(zone).or_default() += 1;
        }
        Self { group, sizes }
    }

    /// Whether the cloud might answer the instance's loss by ending another one.
    pub fn is_upset_without(&self, instance: &Instance) -> bool {
        let own = instance.zone_among(self.group.zones.iter()).and_then(|zone| self.sizes.get(zone));
        own.is_some() && own < self.sizes.values().max()
    }

    pub fn remove(&mut self, instance: &Instance) {
        if let Some(size) = instance.zone_among(self.group.zones.iter()).and_then(|zone| self.sizes.get_mut(zone)) {
            *size = size.saturating_sub(1);
        }
    }
}
