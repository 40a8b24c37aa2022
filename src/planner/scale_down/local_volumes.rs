//! The claims whose data is on a node, and would be lost with it.

use foldhash::{HashMap, HashSet};

use crate::fit::filters::node_affinity;
use crate::groups::ResolvedGroup;
use crate::model::Text;
use crate::model::api::Snapshot;
use crate::model::k8s::well_known::{HOSTNAME, NAME_FIELD};
use crate::model::k8s::{Node, NodeSelector, Object, PersistentVolume};
use crate::planner::inventory::ExistingNode;

type Label<'a> = (&'a str, &'a Text);

struct LocalVolume<'a> {
    /// `namespace/name`.
    claim: String,
    affinity: &'a NodeSelector,
}

pub struct LocalVolumes<'a> {
    /// By each label that their node affinity asks for, other than zones.
    by_label: HashMap<Label<'a>, Vec<LocalVolume<'a>>>,
    /// How many nodes have each of those labels.
    holders: HashMap<Label<'a>, usize>,
    /// Claims on a `hostPath` without node affinity, whose data is wherever their pod is.
    host_paths: HashSet<(&'a str, &'a str)>,
}

impl<'a> LocalVolumes<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let claims: HashMap<_, _> = snapshot.claims.each().map(|claim| (&claim.spec.volume_name, claim)).collect();
        let claim_of = |volume: &PersistentVolume| match claims.get(&volume.metadata.name) {
            Some(claim) => (!claim.is_ephemeral()).then(|| claim.key()),
            // A volume is bound a moment before its claim is, and a caller may have left the claim out.
            None => volume
                .spec
                .claim_ref
                .as_ref()
                .filter(|_| volume.status.phase == "Bound")
                .map(|claim| format!("{}/{}", claim.namespace, claim.name)),
        };
        let mut by_label = HashMap::<_, Vec<_>>::default();
        for volume in snapshot.volumes.each() {
            let Some(affinity) = &volume.spec.node_affinity.required else { continue };
            for requirement in volume.node_ties() {
                for value in requirement.values.iter() {
                    let local = claim_of(volume).map(|claim| LocalVolume { claim, affinity });
                    by_label.entry((requirement.key.as_str(), value)).or_default().extend(local);
                }
            }
        }
        let mut holders = HashMap::default();
        if !by_label.is_empty() {
            for label in snapshot.nodes.each().flat_map(labels).filter(|label| by_label.contains_key(label)) {
                *holders.entry(label).or_default() += 1;
            }
        }
        let host_paths = snapshot
            .volumes
            .each()
            .filter(|it| it.spec.host_path.is_some() && it.spec.node_affinity.required.is_none());
        let host_paths = host_paths.filter_map(|volume| claims.get(&volume.metadata.name)).map(|claim| claim.id());
        Self { by_label, holders, host_paths: host_paths.collect() }
    }

    /// A claim whose data is on the node.
    pub fn claim_on(&self, existing: &ExistingNode<'a>, group: &ResolvedGroup) -> Option<String> {
        self.tied_to(existing.node, group).map(String::from).or_else(|| self.host_path_in_use(existing))
    }

    fn host_path_in_use(&self, existing: &ExistingNode<'a>) -> Option<String> {
        let pods =
            existing.pods.iter().map(|(pod, _)| *pod).filter(|pod| !self.host_paths.is_empty() && !pod.is_node_bound());
        let claims = pods.flat_map(|pod| {
            pod.spec
                .volumes
                .iter()
                .filter_map(|volume| Some((pod.metadata.namespace(), volume.claim.as_ref()?.name.as_str())))
        });
        claims
            .filter(|claim| self.host_paths.contains(claim))
            .min()
            .map(|(namespace, name)| format!("{namespace}/{name}"))
    }

    /// The first claim, by name, whose volume is tied to the node itself.
    fn tied_to(&self, node: &'a Node, group: &ResolvedGroup) -> Option<&str> {
        if self.by_label.is_empty() {
            return None;
        }
        // Storage drivers each have a label of their own for the node, so any that only this node has counts.
        let is_own = |(key, value): &Label| {
            *key == HOSTNAME
                || *value == node.name()
                || (!group.spec.gives_label(key) && self.holders.get(&(*key, *value)) == Some(&1))
        };
        let volumes = labels(node).filter(is_own).filter_map(|label| self.by_label.get(&label)).flatten();
        let here = volumes.filter(|it| node_affinity::matches(it.affinity, Some(node.name()), &node.metadata.labels));
        here.map(|volume| volume.claim.as_str()).min()
    }
}

fn labels(node: &Node) -> impl Iterator<Item = Label<'_>> {
    node.metadata.labels.iter().map(|(key, value)| (key.as_str(), value)).chain([(NAME_FIELD, node.name())])
}
