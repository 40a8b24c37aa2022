//! The daemon pods that a Ready node has yet to get. Each is made only as its node opens, when other pods wait already.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use crate::fit::{Amounts, Catalog, NodeTraits, Rules, ShapeId, requests};
use crate::groups::{Daemon, Daemons};
use crate::model::api::Snapshot;
use crate::model::k8s::{Object, Pod};
use crate::model::{Text, Time};

/// A pending daemon pod whose room other pods have taken, and for which the scheduler will preempt none.
pub struct ShutOutDaemon<'a> {
    pub pod: &'a Pod,
    pub shape: ShapeId,
    pub requests: Amounts,
    /// What is left for it.
    pub room: Amounts,
}

pub(super) struct AwaitedDaemons<'a> {
    /// By node, the highest priority first.
    pending: HashMap<&'a Text, Vec<(&'a Pod, ShapeId)>>,
    now: Time,
}

impl<'a> AwaitedDaemons<'a> {
    pub fn new(snapshot: &'a Snapshot, now: Time, catalog: &mut Catalog<'a>) -> Self {
        let mut pending = HashMap::<_, Vec<_>>::default();
        for (pod, node) in snapshot.pods.each().filter_map(|pod| Some((pod, pod.awaited_by()?))) {
            if !snapshot.options.is_expendable(pod.spec.priority()) {
                pending.entry(node).or_default().push((pod, catalog.add_pod(pod)));
            }
        }
        pending.values_mut().for_each(|pods| pods.sort_by_key(|(pod, _)| (Reverse(pod.spec.priority()), pod.id())));
        Self { pending, now }
    }

    /// The node's pending daemon pods that have room beside `pods`, and those that have none.
    pub fn pending_on(
        &self,
        node: &NodeTraits,
        pods: &[(&Pod, ShapeId)],
        rules: &Rules,
    ) -> (Vec<ShapeId>, Vec<ShutOutDaemon<'a>>) {
        let (mut with_room, mut shut_out) = (Vec::new(), Vec::new());
        let Some(pending) = self.pending.get(&node.name) else { return (with_room, shut_out) };
        let staying =
            pods.iter().filter(|(pod, _)| pod.metadata.deleted.is_none() || pod.is_long_terminating(self.now));
        let mut staying: Vec<_> = staying.map(|(_, shape)| &rules.shape(*shape).traits).collect();
        staying.sort_by_key(|traits| traits.priority);
        let mut free = node.allocatable.clone();
        let mut after_preemption = free.clone();
        staying.iter().for_each(|traits| free.subtract(&traits.requests));
        for &(pod, shape) in pending {
            let daemon = &rules.shape(shape).traits;
            while let Some(other) = staying.pop_if(|other| other.priority >= daemon.priority) {
                after_preemption.subtract(&other.requests);
            }
            let requests = requests::of_pod(pod);
            if requests.fits_in(if daemon.preempts { &after_preemption } else { &free }) {
                free.subtract(&requests);
                after_preemption.subtract(&requests);
                with_room.push(shape);
            } else {
                shut_out.push(ShutOutDaemon { pod, shape, requests, room: free.clone() });
            }
        }
        (with_room, shut_out)
    }

    /// Those of a new node's `expected` daemons whose pods have not been made yet.
    pub fn unmade_on(
        &self,
        node: &NodeTraits,
        pods: &[(&Pod, ShapeId)],
        expected: &[Daemon],
        rules: &Rules,
    ) -> Vec<ShapeId> {
        let made = pods.iter().chain(self.pending.get(&node.name).into_iter().flatten());
        let made: HashSet<_> = made.filter(|it| it.0.is_node_bound()).map(|(pod, _)| Daemons::name_of(pod)).collect();
        let unmade = expected.iter().filter(|daemon| !made.contains(&daemon.name)).map(|daemon| daemon.shape);
        unmade.filter(|shape| Daemons::selects(&rules.shape(*shape).traits, node)).collect()
    }
}
