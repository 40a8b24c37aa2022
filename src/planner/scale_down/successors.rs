//! The pods that will need room on the nodes that stay: the candidates', and those that lose their node anyway.

use std::collections::VecDeque;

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
use crate::planner::problem::{Demand, DemandId, Problem};

pub struct Successors<'a> {
    inventory: &'a Inventory<'a>,
    shapes: IndexSet<ShapeId, RandomState>,
    /// So many of the first shapes may go on new nodes.
    replaceable: usize,
    /// Their demands follow the scale-up's.
    first_id: DemandId,
    /// By node, the pods that go whether or not this plan removes anything.
    pub leaving: Vec<(NodeId, Vec<(&'a Pod, ShapeId)>)>,
}

impl<'a> Successors<'a> {
    /// `replaceable` are the candidates whose pods a new node may take.
    pub fn of(problem: &Problem<'a>, candidates: &[Candidate], replaceable: &[Candidate]) -> Self {
        let inventory = problem.inventory;
        let leaving = leaving_pods(inventory, candidates);
        let successor = |(pod, shape): &(&Pod, ShapeId)| inventory.successor(pod, *shape);
        let mut shapes: IndexSet<_, _> = replaceable.iter().flat_map(|it| &it.pods).map(successor).collect();
        let replaceable = shapes.len();
        let pods = candidates.iter().flat_map(|it| &it.pods).chain(leaving.iter().flat_map(|(_, pods)| pods));
        shapes.extend(pods.map(successor));
        Self { inventory, shapes, replaceable, first_id: problem.demands.len(), leaving }
    }

    pub fn added_to(&self, problem: &Problem<'a>) -> Problem<'a> {
        problem.with_demands(Demand::of_evicted(problem.supply, self.shapes.iter().copied(), self.replaceable))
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

    /// The new node of each of the candidate's pods, provided that they can all run there.
    pub fn places_since(
        &self,
        placement: &Placement,
        since: Checkpoint,
        candidate: &Candidate,
    ) -> Result<Vec<NodeId>, Stay> {
        let mut places = HashMap::<_, VecDeque<_>>::default();
        placement.pods_put_since(since).for_each(|(node, demand)| places.entry(demand).or_default().push_back(node));
        let nodes = candidate.pods.iter().map(|&(pod, shape)| {
            let place = self.demand_of(pod, shape).and_then(|demand| places.get_mut(&demand)?.pop_front());
            place.ok_or_else(|| {
                Stay::new(KeptCode::NoPlaceToMovePods, format!("no other node can take pod {}", pod.key()))
            })
        });
        let places = nodes.collect::<Result<Vec<_>, _>>()?;
        self.check_platforms(placement, candidate, &places)?;
        self.check_shared_disks(candidate, &places)?;
        Ok(places)
    }

    fn check_platforms(&self, placement: &Placement, candidate: &Candidate, places: &[NodeId]) -> Result<(), Stay> {
        let labels = |node: NodeId| &placement.cluster().shape(node).traits.labels;
        for ((pod, _), place) in candidate.pods.iter().zip(places) {
            if let Some(platform) = self.inventory.platforms.unproven(pod, labels(candidate.node), labels(*place)) {
                let message =
                    format!("pod {} would go to a {platform} node, and nothing shows that it runs there", pod.key());
                return Err(Stay::new(KeptCode::NoPlaceToMovePods, message));
            }
        }
        Ok(())
    }

    fn check_shared_disks(&self, candidate: &Candidate, places: &[NodeId]) -> Result<(), Stay> {
        let moves = candidate.pods.iter().zip(places).map(|((pod, _), place)| (*pod, *place));
        let Some((pod, claim)) = self.inventory.shared_disks.parted(moves).first().copied() else { return Ok(()) };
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
