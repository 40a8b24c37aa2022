//! Keeps nominated pods from blocking each other.
//!
//! When the scheduler tries a node, it counts the pods that are nominated there as if they ran. So pods of one spread
//! constraint, if more than `maxSkew` are nominated to a node, each fail there because of the others. Before the node is
//! open that does no harm, and holds their room.

use foldhash::HashMap;

use crate::fit::filters::{FirstMiss, taints};
use crate::model::Text;
use crate::model::k8s::{Node, Pod, SpreadConstraint};

pub fn is_open_to(node: &Node, pod: &Pod) -> bool {
    node.is_ready() && taints::check(&pod.spec.tolerations, &node.spec.taints, &mut FirstMiss).is_continue()
}

/// By node: the pods that we have nominated there.
#[derive(Default)]
pub struct Nominated<'a>(HashMap<&'a Text, Vec<&'a Pod>>);

impl<'a> Nominated<'a> {
    pub fn add(&mut self, pod: &'a Pod, node: &'a Text) {
        self.0.entry(node).or_default().push(pod);
    }

    pub fn would_block(&self, pod: &Pod, node: &Text) -> bool {
        let is_full = |constraint: &SpreadConstraint| {
            let is_counted = |other: &&&Pod| {
                other.metadata.namespace() == pod.metadata.namespace()
                    && constraint.selector.as_ref().is_some_and(|selector| selector.matches(&other.metadata.labels))
            };
            self.0.get(node).into_iter().flatten().filter(is_counted).count() as i64 >= constraint.max_skew.into()
        };
        pod.spec.hard_spread().any(is_full)
    }
}
