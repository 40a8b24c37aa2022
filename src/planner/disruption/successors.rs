//! The pods that will need room on the nodes that stay: the candidates', and those that lose their node anyway.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::candidates::Candidate;
use super::pods::needs_room_once_gone;
use super::stay::Stay;
use crate::fit::{NodeId, ShapeId};
use crate::groups::transient;
use crate::model::api::KeptCode;
use crate::model::k8s::{Object, Pod};
use crate::planner::inventory::{Availability, Inventory};
use crate::planner::placement::{Checkpoint, Placement};
use crate::planner::problem::{Demand, DemandId, Problem, Supply};

/// A pod that is evicted on trial, and the place of its successor.
#[derive(Clone, Copy)]
pub struct Move<'a> {
    pub pod: &'a Pod,
    pub shape: ShapeId,
    /// Among its candidate's pods.
    pub index: usize,
    pub from: NodeId,
    pub to: NodeId,
}

pub struct Successors<'a> {
    inventory: &'a Inventory<'a>,
    shapes: IndexSet<ShapeId, RandomState>,
    /// So many of the first shapes may go on new nodes.
    replaceable: usize,
    /// Their demands follow the scale-up's.
    first_id: DemandId,
    /// The nodes that may turn out unneeded, in their order.
    pub candidates: Vec<NodeId>,
    /// By node, the pods that go whether or not this plan removes anything.
    pub leaving: Vec<(NodeId, Vec<(&'a Pod, ShapeId)>)>,
}

impl<'a> Successors<'a> {
    /// `replaceable` are the candidates whose pods a new node may take.
    pub fn of<'k>(
        problem: &Problem<'a>,
        candidates: &[Candidate],
        replaceable: impl Iterator<Item = &'k Candidate<'k>>,
    ) -> Self {
        let inventory = problem.inventory;
        let leaving = leaving_pods(inventory, candidates);
        let successor = |(pod, shape): &(&Pod, ShapeId)| inventory.successor(pod, *shape);
        let mut shapes: IndexSet<_, _> = replaceable.flat_map(|it| &it.pods).map(successor).collect();
        let replaceable = shapes.len();
        let pods = candidates.iter().flat_map(|it| &it.pods).chain(leaving.iter().flat_map(|(_, pods)| pods));
        shapes.extend(pods.map(successor));
        let candidates = candidates.iter().map(|candidate| candidate.node).collect();
        Self { inventory, shapes, replaceable, first_id: problem.demands.len(), candidates, leaving }
    }

    pub fn added_to(&self, problem: &Problem<'a>, supply: &'a Supply<'a>) -> Problem<'a> {
        problem.with_demands(supply, Demand::of_evicted(supply, self.shapes.iter().copied(), self.replaceable))
    }

    /// Returns the successors' demands, in the order of the pods.
    pub fn evict(&self, placement: &mut Placement, node: NodeId, pods: &[(&Pod, ShapeId)]) -> Vec<DemandId> {
        let mut demands = Vec::new();
        for &(pod, shape) in pods {
            let Some(demand) = self.demand_of(pod, shape) else { continue };
            demands.extend((placement.unplaced(demand) == 0).then_some(demand));
            placement.evict(node, shape, demand);
        }
        demands
    }

    /// Where the successors of some of the candidate's pods were put, provided that each has a place.
    pub fn moves_since(
        &self,
        placement: &Placement,
        since: Checkpoint,
        candidate: &Candidate<'a>,
        pods: Range<usize>,
    ) -> Result<Vec<Move<'a>>, Stay> {
        let mut places = HashMap::<_, VecDeque<_>>::default();
        placement.pods_put_since(since).for_each(|(node, demand)| places.entry(demand).or_default().push_back(node));
        let moves = pods.map(|index| {
            let (pod, shape) = candidate.pods[index];
            let place = self.demand_of(pod, shape).and_then(|demand| places.get_mut(&demand)?.pop_front());
            place.map(|to| Move { pod, shape, index, from: candidate.node, to }).ok_or_else(|| {
                Stay::new(KeptCode::NoPlaceToMovePods, format!("no other node can take pod {}", pod.key()))
            })
        });
        moves.collect()
    }

    /// The scheduler would also bind some pods where they cannot run.
    pub fn check_can_run(&self, placement: &Placement, moves: &[Move]) -> Result<(), Stay> {
        let labels = |node: NodeId| &placement.cluster().shape(node).traits.labels;
        for Move { pod, from, to, .. } in moves {
            if let Some(platform) = self.inventory.platforms.unproven(pod, labels(*from), labels(*to)) {
                let message =
                    format!("pod {} would go to a {platform} node, and nothing shows that it runs there", pod.key());
                return Err(Stay::new(KeptCode::NoPlaceToMovePods, message));
            }
        }
        let parted = self.inventory.shared_disks.parted(moves.iter().map(|moved| (moved.pod, moved.to)));
        let Some((pod, claim)) = parted.first() else { return Ok(()) };
        let message = format!("the pods that share the ReadWriteOnce claim {}/{claim} would be parted", pod.id().0);
        Err(Stay::new(KeptCode::NoPlaceToMovePods, message))
    }

    /// `shape` is the bound pod's.
    pub fn demand_of(&self, pod: &Pod, shape: ShapeId) -> Option<DemandId> {
        Some(self.first_id + self.shapes.get_index_of(&self.inventory.successor(pod, shape))?)
    }
}

/// On a node that is ending or dead, that is all pods. On one that is only cordoned, it is those that are being deleted.
fn leaving_pods<'a>(inventory: &Inventory<'a>, candidates: &[Candidate]) -> Vec<(NodeId, Vec<(&'a Pod, ShapeId)>)> {
    let candidates: HashSet<_> = candidates.iter().map(|candidate| candidate.node).collect();
    let members = inventory.groups.iter().flat_map(|group| &group.members);
    let terminating: HashSet<_> = members.filter(|it| it.terminating).filter_map(|it| Some(it.node?.name())).collect();
    let nodes = inventory.nodes.iter().enumerate();
    let closed = nodes.filter(|(id, it)| it.availability == Availability::Closed && !candidates.contains(id));
    let leaving = closed.map(|(id, existing)| {
        let node = existing.node;
        let is_lost = terminating.contains(node.name()) || transient::is_about_to_end(node) || !node.is_ready();
        let leaves = |pod: &Pod| (is_lost || pod.metadata.deleted.is_some()) && needs_room_once_gone(inventory, pod);
        let mut pods: Vec<_> = existing.pods.iter().copied().filter(|(pod, _)| leaves(pod)).collect();
        pods.sort_unstable_by_key(|(pod, _)| (pod.metadata.namespace(), &pod.metadata.name));
        (id, pods)
    });
    leaving.collect()
}
