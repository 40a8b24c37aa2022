//! The claims whose data is on a node, and would be lost with it.

use foldhash::{HashMap, HashSet};

use crate::fit::filters::node_affinity;
use crate::groups::{Label, ResolvedGroup, VolumeTie, labels_of, volume_ties};
use crate::model::api::Snapshot;
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::k8s::{Node, Object};
use crate::planner::inventory::ExistingNode;

pub struct LocalVolumes<'a> {
    /// By each label that their node affinity asks for, other than zones.
    by_label: HashMap<Label<'a>, Vec<VolumeTie<'a>>>,
    /// How many nodes have each of those labels.
    holders: HashMap<Label<'a>, usize>,
    /// Claims on a `hostPath` without node affinity, whose data is wherever their pod is.
    host_paths: HashSet<(&'a str, &'a str)>,
}

impl<'a> LocalVolumes<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let claims: HashMap<_, _> = snapshot.claims.each().map(|claim| (&claim.spec.volume_name, claim)).collect();
        let mut by_label = HashMap::<_, Vec<_>>::default();
        volume_ties(snapshot).into_iter().for_each(|tie| by_label.entry(tie.label).or_default().push(tie));
        let mut holders = HashMap::default();
        if !by_label.is_empty() {
            for label in snapshot.nodes.each().flat_map(labels_of).filter(|label| by_label.contains_key(label)) {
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
        let claims = pods.flat_map(|pod| pod.claim_names().map(|name| (pod.metadata.namespace(), name.as_str())));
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
        let volumes = labels_of(node).filter(is_own).filter_map(|label| self.by_label.get(&label)).flatten();
        let here = volumes.filter(|it| node_affinity::matches(it.affinity, Some(node.name()), &node.metadata.labels));
        here.map(|volume| volume.claim.as_str()).min()
    }
}
