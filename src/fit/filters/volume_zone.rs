//! VolumeZone, and VolumeBinding for volumes that exist: whether a volume can be reached from the node.

use std::ops::ControlFlow;

use super::{Miss, MissSink, node_affinity};
use crate::fit::shapes::{NodeTraits, VolumePlace, ZONE_LABELS};
use crate::model::k8s::well_known::{BETA_REGION, BETA_ZONE, REGION, ZONE};

pub fn check(place: &VolumePlace, node: &NodeTraits, misses: &mut impl MissSink) -> ControlFlow<()> {
    let labels = &node.labels;
    let (requirement, holds) = match place {
        VolumePlace::Selector(selector) => {
            let unmet = || Miss::VolumeTopology(node_affinity::unmet(selector, None, labels));
            return misses.require(node_affinity::matches(selector, None, labels), unmet);
        }
        VolumePlace::Node(name) => (name, name.accepts(Some(&node.name))),
        VolumePlace::Zone(zone) => {
            // A beta key on the volume falls back to the node's stable key, never the reverse.
            let stable = match zone.key.as_str() {
                BETA_ZONE => ZONE,
                BETA_REGION => REGION,
                key => key,
            };
            let unzoned = || !ZONE_LABELS.iter().any(|key| labels.contains(key));
            (zone, zone.accepts(labels.get(&zone.key).or_else(|| labels.get(stable))) || unzoned())
        }
    };
    misses.require(holds, || Miss::VolumeTopology(vec![requirement.clone()]))
}
