//! The zones that a group's next node may land in, and its labels in each.

use std::collections::{BTreeMap, BTreeSet};

use super::sample::{Sample, Source};
use crate::fit::NEW_NODE;
use crate::model::api::{NodeGroup, limits};
use crate::model::k8s::well_known::{BETA_ZONE, HOSTNAME, ZONE};
use crate::model::k8s::zone_of;
use crate::model::{Labels, Text};

#[derive(Clone, Debug)]
pub struct Zone {
    pub name: Option<Text>,
    /// All of the node's labels there.
    pub labels: Labels,
}

/// Takes the labels that tell the zone out of `labels`. A group without zones gets one, perhaps without a name.
pub(super) fn derive(
    spec: &NodeGroup,
    sample: &Sample,
    labels: &mut BTreeMap<Text, (Text, Source)>,
) -> (Vec<Zone>, Source) {
    let (names, source) = names(spec, sample);
    let mut named: BTreeSet<&str> = spec.zone_labels.iter().map(Text::as_str).collect();
    let mut looked_up = Vec::new();
    if !names.is_empty() {
        named.extend([ZONE, BETA_ZONE]);
        let keys = sample.nodes.iter().flat_map(|node| node.metadata.labels.keys());
        let zonal: BTreeSet<_> = keys.filter(|key| key.ends_with("zone") || key.ends_with("zone-id")).collect();
        for key in zonal.into_iter().filter(|key| !spec.template.labels.contains(key)) {
            let having = sample.those(|node| node.metadata.labels.contains(key)).nodes;
            if 2 * having.len() <= sample.nodes.len() {
                continue;
            }
            if having.iter().all(|node| node.metadata.labels.get(key) == node.zone()) {
                named.insert(key);
            } else {
                looked_up.push(key);
            }
        }
        labels.retain(|key, _| !named.contains(key.as_str()) && !looked_up.contains(&key.as_str()));
    }
    let common = labels.iter().map(|(key, (value, _))| (key.clone(), value.clone()));
    let common: Labels = common.chain([(HOSTNAME.into(), NEW_NODE.into())]).collect();
    let zone = |name: &Text| {
        let local = sample.those(|node| node.zone() == Some(name)).nodes;
        let seen =
            looked_up.iter().filter_map(|key| Some((*key, local.iter().find_map(|it| it.metadata.labels.get(key))?)));
        let own = seen.chain(named.iter().map(|key| (*key, name))).map(|(key, value)| (key.into(), value.clone()));
        Zone { name: Some(name.clone()), labels: common.with(own) }
    };
    let zones = match zone_of(&common) {
        _ if !names.is_empty() => names.into_iter().map(zone).collect(),
        Some(name) => vec![zone(name)],
        None => vec![Zone { name: None, labels: common.clone() }],
    };
    (zones, source)
}

fn names<'a>(spec: &'a NodeGroup, sample: &Sample<'a>) -> (BTreeSet<&'a Text>, Source) {
    let seen: BTreeSet<_> = sample.nodes.iter().filter_map(|node| node.zone()).collect();
    // Members in several zones show that the cloud chooses, whichever zone most of them are in.
    if spec.zones.is_empty() && zone_of(&spec.template.labels).is_none() && seen.len() > 1 {
        return (seen.into_iter().take(limits::ZONES).collect(), sample.source());
    }
    (spec.zones.iter().take(limits::ZONES).collect(), Source::Declared)
}
