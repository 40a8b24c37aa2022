//! What a nomination does to the scheduler.
//!
//! When the scheduler tries a node, it counts the pods that are nominated there as if they ran. So pods of one spread
//! constraint, if more than `maxSkew` are nominated to a node, each fail there because of the others. Before the node is
//! up that does no harm, and holds their room.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::filters::{FirstMiss, taints};
use super::requests;
use crate::model::Text;
use crate::model::k8s::{Node, Pod, SpreadConstraint};

/// The ratio of a general-purpose machine.
const BYTES_PER_MILLICORE: i64 = (4 << 30) / 1000;

/// Only room, devices or other pods can keep the pod off the node.
pub fn is_up_for(node: &Node, pod: &Pod) -> bool {
    node.is_ready() && taints::check(&pod.spec.tolerations, &node.spec.taints, &mut FirstMiss).is_continue()
}

/// A device plugin can show a node's GPUs minutes after it is Ready.
pub fn is_open_to(node: &Node, pod: &Pod) -> bool {
    is_up_for(node, pod) && requests::of_pod(pod).extended().all(|(name, _)| node.advertises(name))
}

/// Less is sooner. A daemon pod has no other node, a stale nomination holds room that is meant for another pod, an open
/// node is filling right now, and a small pod finds room without help.
pub fn turn(pod: &Pod, is_stale: bool, is_node_open: bool) -> impl Ord + use<> {
    let requests = requests::of_pod(pod);
    let size = (requests.accelerators(), requests.cpu().max(requests.memory() / BYTES_PER_MILLICORE));
    Reverse((pod.is_daemon(), is_stale, is_node_open, size))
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
