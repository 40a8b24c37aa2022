//! The nodes that lose their pods whatever a plan decides. Those pods are planned for as if they were pending.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::model::api::{Instance, InstanceState, Options, Snapshot};
use crate::model::k8s::Notice;
use crate::model::k8s::{Node, Pod};
use crate::model::state::{Cordon, Digest, State};
use crate::model::{MINUTE, Text, Time};

/// A pod that is younger may have been made in place of one that was evicted since the last plan.
const JUST_MADE: i64 = MINUTE;

/// Draining, about to be ended, or being drained by someone else.
pub struct Leaving<'a> {
    nodes: HashSet<&'a Text>,
    /// Those that may last for long yet.
    advised: HashSet<&'a Text>,
    options: &'a Options,
    now: Time,
}

impl<'a> Leaving<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, state: &State, now: Time) -> Self {
        let options = &snapshot.options;
        let is_ending = |it: &&Instance| it.state == InstanceState::Terminating || it.notice(now, options).is_some();
        let ending = snapshot.node_groups.iter().flat_map(|group| &group.instances).filter(is_ending);
        let ending: HashSet<_> =
            ending.flat_map(|it| [&it.provider_id, &it.node_name]).filter(|it| !it.is_empty()).collect();
        let is_ending = |node: &Node| ending.contains(&node.spec.provider_id) || ending.contains(node.name());
        let is_drained_by_hand = |node: &Node| {
            let cordon = node.spec.unschedulable.then(|| state.cordons.get(&Digest::of(node.name()))).flatten();
            cordon.is_some_and(|cordon| cordon.evicted_at.is_some())
        };
        // The pods of a dead node are made again when Kubernetes gives it up, and are pending then.
        let is_leaving = |node: &&Node| {
            node.is_draining()
                || (node.is_ready() && (is_ending(node) || Notice::of_node(node).is_some() || is_drained_by_hand(node)))
        };
        let nodes: Vec<_> = snapshot.nodes.each().filter(is_leaving).collect();
        let is_advised =
            |node: &&&Node| !is_ending(node) && Notice::of_node(node).is_some_and(|notice| notice.is_advice);
        let advised = nodes.iter().filter(is_advised).map(|node| node.name()).collect();
        Self { nodes: nodes.into_iter().map(Node::name).collect(), advised, options, now }
    }

    pub fn includes(&self, node: &Text) -> bool {
        self.nodes.contains(node)
    }

    /// The pod is on such a node, and a controller will make it again.
    pub fn displaces(&self, pod: &Pod) -> bool {
        self.includes(&pod.spec.node_name)
            && pod.has_successor_to_come()
            && !(self.advised.contains(&pod.spec.node_name) && pod.holding_annotation(self.now).is_some())
            && !(pod.is_finished() || self.options.is_expendable(pod.spec.priority()))
    }
}

/// The cordoned nodes with pods left, each with the time of its last eviction. A drain that stands still is forgotten.
pub fn cordons(snapshot: &Snapshot, known: &BTreeMap<Digest, Cordon>, now: Time) -> BTreeMap<Digest, Cordon> {
    let cordoned = snapshot.nodes.each().filter(|node| node.spec.unschedulable && !node.is_draining());
    let mut pods_on: HashMap<_, _> = cordoned.map(|node| (node.name(), Vec::new())).collect();
    if pods_on.is_empty() {
        return BTreeMap::new();
    }
    // By controller. A job makes new pods without any eviction.
    let mut successors = HashMap::default();
    for pod in snapshot.pods.each().filter(|pod| !pod.is_finished() && !pod.is_node_bound()) {
        if let Some(pods) = pods_on.get_mut(&pod.spec.node_name) {
            pods.push(pod);
        } else if !pod.is_of_a_job() && (pod.is_pending() || now < pod.metadata.created().plus(JUST_MADE)) {
            successors.extend(pod.controller_id().map(|controller| (controller, pod)));
        }
    }
    let cordons = pods_on.into_iter().filter_map(|(name, pods)| {
        let known = known.get(&Digest::of(name));
        let left = pods.iter().filter(|pod| pod.has_successor_to_come()).count();
        let mut siblings = pods.iter().filter_map(|pod| successors.get(&pod.controller_id()?));
        let is_one_short =
            pods.iter().any(|pod| pod.metadata.deleted.is_some()) || known.is_some_and(|it| left < it.pods);
        // kubectl evicts right after it cordons, so the first pod may be gone before any plan has counted it.
        let is_evicting = pods.iter().any(|pod| pod.is_evicted())
            || siblings.any(|pod| is_one_short || (known.is_none() && holds_up_a_budget(snapshot, pod)));
        let earlier = known.and_then(|it| it.evicted_at).filter(|at| now < at.plus(snapshot.options.provision()));
        let evicted_at = if is_evicting { Some(now) } else { earlier.min(Some(now)) };
        (left > 0).then(|| (Digest::of(name), Cordon { pods: left, evicted_at }))
    });
    cordons.collect()
}

fn holds_up_a_budget(snapshot: &Snapshot, pod: &Pod) -> bool {
    let mut empty = snapshot.budgets.each().filter(|budget| budget.status.disruptions_allowed <= 0);
    empty.any(|budget| {
        budget.metadata.namespace() == pod.metadata.namespace()
            && budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    })
}
