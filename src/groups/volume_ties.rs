//! The bound volumes whose data is on one host, and which instances without a Node could be that host.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::{Member, MemberState};
use crate::cancel;
use crate::model::api::{Instance, NodeGroup, Snapshot};
use crate::model::k8s::well_known::{HOSTNAME, NAME_FIELD, ZONE};
use crate::model::k8s::{Node, NodeSelector, Object, Operator, PersistentVolume, Requirement};
use crate::model::{Text, Time};

pub type Label<'a> = (&'a str, &'a Text);

/// A label that a bound volume's node affinity asks for, and that could single out one node.
pub struct VolumeTie<'a> {
    pub label: Label<'a>,
    /// `namespace/name`.
    pub claim: Text,
    pub affinity: &'a NodeSelector,
    /// As near as the volume tells.
    bound_at: Option<Time>,
}

pub fn volume_ties(snapshot: &Snapshot) -> Vec<VolumeTie<'_>> {
    let claims: HashMap<_, _> = snapshot.claims.each().map(|claim| (&claim.spec.volume_name, claim)).collect();
    let claim_of = |volume: &PersistentVolume| match claims.get(&volume.metadata.name) {
        Some(claim) => (!claim.is_ephemeral()).then(|| claim.key()),
        // A volume is bound a moment before its claim is, and a caller may have left the claim out.
        None => (volume.status.phase == "Bound").then(|| {
            let named = volume.spec.claim_ref.as_ref().map(|claim| format!("{}/{}", claim.namespace, claim.name));
            named.unwrap_or_else(|| format!("of volume {}", volume.metadata.name))
        }),
    };
    let mut ties = Vec::new();
    for volume in snapshot.volumes.each().filter(|volume| volume.node_ties().next().is_some()) {
        let Some((affinity, claim)) = volume.spec.node_affinity.required.as_ref().zip(claim_of(volume)) else {
            continue;
        };
        let claim = Text::from(claim);
        let bound_at = volume.metadata.created.max(volume.status.since);
        let labels = volume.node_ties().flat_map(|tie| tie.values.iter().map(|value| (tie.key.as_str(), value)));
        ties.extend(labels.map(|label| VolumeTie { label, claim: claim.clone(), affinity, bound_at }));
    }
    ties
}

/// With its name, which `matchFields` asks for.
pub fn labels_of(node: &Node) -> impl Iterator<Item = Label<'_>> {
    node.metadata.labels.iter().map(|(key, value)| (key.as_str(), value)).chain([(NAME_FIELD, node.name())])
}

/// The volumes that are tied to a host which no Node is. Its Node may have been deleted while the instance runs on.
pub(super) struct OrphanedVolumes<'a> {
    snapshot: &'a Snapshot,
    /// In the order of their claims.
    ties: OnceCell<Vec<VolumeTie<'a>>>,
}

impl<'a> OrphanedVolumes<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, ties: OnceCell::new() }
    }

    /// Sets `local_claim` of each member that has no Node and could be ended.
    pub fn find_hosts(&self, group: &NodeGroup, members: &mut [Member]) {
        let could_be_ended = |it: &&mut Member| it.node.is_none() && (it.state != MemberState::Starting || it.is_late);
        for member in members.iter_mut().filter(could_be_ended) {
            cancel::check();
            let Some(instance) = member.instance else { continue };
            let mut ties = self.ties.get_or_init(|| orphaned_ties(self.snapshot)).iter();
            member.local_claim =
                ties.find(|tie| could_be_on(tie, instance, member.launched_after, group)).map(|tie| tie.claim.clone());
        }
    }
}

fn orphaned_ties(snapshot: &Snapshot) -> Vec<VolumeTie<'_>> {
    let mut ties = volume_ties(snapshot);
    let mut missing: HashSet<_> = ties.iter().map(|tie| tie.label).collect();
    for label in snapshot.nodes.each().filter(|_| !ties.is_empty()).flat_map(labels_of) {
        missing.remove(&label);
    }
    ties.retain(|tie| missing.contains(&tie.label));
    ties.sort_by(|a, b| a.claim.cmp(&b.claim));
    ties
}

/// Only a fact rules an instance out: it is younger than the volume, or the volume names another instance or zone.
fn could_be_on(tie: &VolumeTie, instance: &Instance, launched_after: Option<Time>, group: &NodeGroup) -> bool {
    let (key, value) = tie.label;
    let host = value.split('.').next().unwrap_or_default();
    let came_later = tie.bound_at.zip(launched_after).is_some_and(|(bound, launched)| launched > bound);
    let names_no_host = key != HOSTNAME && group.gives_label(key);
    // Elsewhere, instances and hosts may be numbered apart.
    let names_another = ["aws://", "gce://"].iter().any(|scheme| instance.provider_id.starts_with(scheme))
        && are_alike(host, instance.short_name());
    let is_elsewhere = instance.zone_among(group.zones.iter()).is_some_and(|zone| excludes(tie.affinity, zone));
    host == instance.short_name() || !(came_later || names_no_host || names_another || is_elsewhere)
}

fn excludes(affinity: &NodeSelector, zone: &Text) -> bool {
    let asks_for_another =
        |it: &Requirement| it.key == ZONE && it.operator == Operator::In && !it.values.contains(zone);
    affinity.terms.iter().all(|term| term.expressions.iter().any(asks_for_another))
}

/// Whether two names differ only in a last part of one length, as those of a cloud's instances do.
fn are_alike(name: &str, other: &str) -> bool {
    let stem = name.rsplit_once('-').map(|(stem, _)| stem);
    stem.is_some() && name.len() == other.len() && stem == other.rsplit_once('-').map(|(stem, _)| stem)
}
