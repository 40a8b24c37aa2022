//! The nodes that count for a spread constraint.

use crate::fit::filters::node_affinity::NodeRules;
use crate::fit::filters::{FirstMiss, taints};
use crate::fit::shapes::NodeTraits;
use crate::model::k8s::{Taint, Toleration};
use crate::model::{List, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpreadScope {
    /// An index into the topology keys.
    pub key: usize,
    /// The keys of all the pod's hard constraints.
    pub needed_keys: List<Text>,
    pub node_rules: NodeRules,
    /// `None` when taints are ignored.
    pub tolerations: Option<List<Toleration>>,
}

impl SpreadScope {
    pub fn includes(&self, node: &NodeTraits) -> bool {
        self.needed_keys.iter().all(|key| node.labels.contains(key))
            && self.node_rules.check(&node.name, &node.labels, &mut FirstMiss).is_continue()
            && self.allows(&node.taints)
    }

    pub fn allows(&self, taints: &[Taint]) -> bool {
        self.tolerations.as_ref().is_none_or(|it| taints::check(it, taints, &mut FirstMiss).is_continue())
    }
}
