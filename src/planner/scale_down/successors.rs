//! The pods that will need room on the nodes that stay: the candidates', and those that lose their node anyway.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::candidates::Candidate;
use super::pods::needs_room_once_gone;
use crate::fit::{NodeId, ShapeId};
use crate::groups::transient;
use crate::model::k8s::Pod;
use crate::planner::inventory::{Availability, Inventory};
use crate::planner::problem::{Demand, DemandId, Problem};

pub struct Successors<'a> {
    inventory: &'a Inventory<'a>,
    shapes: IndexSet<ShapeId, RandomState>,
    /// Their demands follow the scale-up's.
    first_id: DemandId,
    /// By node, the pods that go whether or not this plan removes anything.
    pub leaving: Vec<(NodeId, Vec<(&'a Pod, ShapeId)>)>,
}

impl<'a> Successors<'a> {
    pub fn of(problem: &Problem<'a>, candidates: &[Candidate]) -> Self {
        let inventory = problem.inventory;
        let leaving = leaving_pods(inventory, candidates);
        let pods = candidates.iter().flat_map(|it| &it.pods).chain(leaving.iter().flat_map(|(_, pods)| pods));
        let shapes = pods.map(|(pod, shape)| inventory.successor(pod, *shape)).collect();
        Self { inventory, shapes, first_id: problem.demands.len(), leaving }
    }

    pub fn added_to(&self, problem: &Problem<'a>) -> Problem<'a> {
        problem.with_demands(Demand::of_evicted(problem.supply, self.shapes.iter().copied()))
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
