//! From a pod's node rules and tolerations to the few nodes that might suit it.

use foldhash::HashMap;

use super::NodeId;
use super::filters::node_affinity;
use super::index::{Holders, LabelIndex, NeededLabel};
use super::shapes::{NodeTraits, PodTraits, VolumePlace};
use crate::model::Text;
use crate::model::k8s::TolerationOperator;
use crate::model::k8s::well_known::NAME_FIELD;

#[derive(Default)]
pub struct NodeIndex {
    /// With each node's name as a label.
    by_label: LabelIndex,
    /// Each node under the rarest of its repelling taints.
    by_taint: LabelIndex,
    untainted: Vec<NodeId>,
}

impl NodeIndex {
    pub fn new<'n>(nodes: impl Iterator<Item = &'n NodeTraits>) -> Self {
        let nodes: Vec<_> = nodes.collect();
        let taints = |node: NodeId| nodes[node].taints.iter().filter(|it| it.repels()).map(|it| (&it.key, &it.value));
        let mut holders = HashMap::<_, usize>::default();
        (0..nodes.len()).flat_map(taints).for_each(|taint| *holders.entry(taint).or_default() += 1);
        let name = Text::new(NAME_FIELD);
        let mut index = Self::default();
        for (id, node) in nodes.iter().enumerate() {
            index.by_label.insert(id, node.labels.iter().chain([(&name, &node.name)]));
            match taints(id).min_by_key(|taint| holders[taint]) {
                Some(rarest) => index.by_taint.insert(id, [rarest]),
                None => index.untainted.push(id),
            }
        }
        index
    }

    /// `None` if any node might.
    pub fn narrow(&self, pod: &PodTraits) -> Option<Holders<'_>> {
        let places = pod.volumes.iter().flat_map(|needs| &needs.places).filter_map(|place| match place {
            VolumePlace::Selector(selector) => Some(node_affinity::needed_labels(selector)),
            VolumePlace::Node(name) => Some(vec![NeededLabel::of_requirements(std::slice::from_ref(name)).collect()]),
            VolumePlace::Zone(_) => None,
        });
        let by_labels = places.chain([pod.node_rules.needed_labels()]).filter_map(|alternatives| {
            alternatives.into_iter().map(|labels| self.by_label.narrowest(labels)).collect::<Option<Holders>>()
        });
        by_labels.chain(self.tolerated_by(pod)).min_by_key(Holders::size)
    }

    fn tolerated_by(&self, pod: &PodTraits) -> Option<Holders<'_>> {
        let tainted = pod.tolerations.iter().map(|toleration| {
            let is_exact = toleration.operator != TolerationOperator::Exists;
            let values = is_exact.then_some(std::slice::from_ref(&toleration.value));
            (!toleration.key.is_empty()).then(|| self.by_taint.holders(NeededLabel { key: &toleration.key, values }))
        });
        tainted.chain([Some(Holders::of(&self.untainted))]).collect()
    }
}
