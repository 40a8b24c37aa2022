//! A pod's preferred affinity. It refuses no node, but tells which one the scheduler picks.

use super::{NodeTraits, PodMatcher};
use crate::fit::filters::node_affinity;
use crate::model::k8s::{Affinity, PreferredNodes, PreferredPods};
use crate::model::{Labels, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Preferences {
    nodes: Vec<PreferredNodes>,
    pub(super) pods: Vec<PodPreference>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct PodPreference {
    /// Negative for anti-affinity.
    pub weight: i64,
    pub matcher: PodMatcher,
    pub topology_key: Text,
}

impl Preferences {
    /// `None` if the pod has none.
    pub(super) fn of(affinity: &Affinity, namespace: &Text, labels: &Labels) -> Option<Box<Self>> {
        let preference = |preferred: &PreferredPods, sign: i64| PodPreference {
            weight: sign * i64::from(preferred.weight),
            matcher: PodMatcher::of_term(&preferred.term, namespace, labels),
            topology_key: preferred.term.topology_key.clone(),
        };
        let liked = affinity.pod.preferred.iter().map(|preferred| preference(preferred, 1));
        let avoided = affinity.pod_anti.preferred.iter().map(|preferred| preference(preferred, -1));
        let all = Self { nodes: affinity.node.preferred.clone(), pods: liked.chain(avoided).collect() };
        (!all.nodes.is_empty() || !all.pods.is_empty()).then(|| Box::new(all))
    }

    /// The weights of the node affinity terms that the node matches.
    pub(super) fn weight_of(&self, node: &NodeTraits) -> i64 {
        let met = self.nodes.iter().filter(|it| node_affinity::term_matches(&it.term, &node.name, &node.labels));
        met.map(|it| i64::from(it.weight)).sum()
    }
}
