//! Takes nodes away one after another, and has the solver find their pods new places.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::candidates::Candidate;
use super::minimums::Minimums;
use super::stay::Stay;
use crate::fit::{NodeId, ShapeId};
use crate::model::api::KeptCode;
use crate::model::k8s::Object;
use crate::planner::placement::{Checkpoint, Placement, Role};
use crate::planner::problem::{Demand, DemandId, Problem};
use crate::planner::solver::{self, NodeList, Strategy, Task};
use crate::planner::tuning;

/// The demands that evicting the candidates' pods would make.
pub struct Successors {
    shapes: IndexSet<ShapeId, RandomState>,
    /// They follow the scale-up's demands.
    first_id: DemandId,
}

impl Successors {
    pub fn of(problem: &Problem, candidates: &[Candidate]) -> Self {
        let pods = candidates.iter().flat_map(|candidate| &candidate.pods);
        let shapes = pods.map(|(pod, shape)| problem.inventory.successor(pod, *shape)).collect();
        Self { shapes, first_id: problem.demands.len() }
    }

    pub fn added_to<'a>(&self, problem: &Problem<'a>) -> Problem<'a> {
        problem.with_demands(Demand::of_evicted(problem.supply, self.shapes.iter().copied()))
    }

    fn demand_of(&self, shape: ShapeId) -> Option<DemandId> {
        Some(self.first_id + self.shapes.get_index_of(&shape)?)
    }
}

/// Dropping it undoes all its removals.
pub struct Simulation<'s, 'c, 'a> {
    placement: &'s mut Placement<'c, 'a>,
    start: Checkpoint,
    successors: &'s Successors,
    /// Nodes that will stay come first, then the candidates that are least worth removing.
    destinations: NodeList<'a>,
    minimums: Minimums<'a>,
    steps: usize,
}

impl<'s, 'c, 'a> Simulation<'s, 'c, 'a> {
    /// The placement's problem must have the successors. `candidates` are in the order in which they are to go.
    pub fn new(placement: &'s mut Placement<'c, 'a>, successors: &'s Successors, candidates: &[Candidate]) -> Self {
        let inventory = placement.problem().inventory;
        let mut is_candidate = vec![false; inventory.nodes.len()];
        candidates.iter().for_each(|candidate| is_candidate[candidate.node] = true);
        let staying = (0..inventory.nodes.len()).filter(|node| !is_candidate[*node]);
        let nodes = staying.chain(candidates.iter().rev().map(|candidate| candidate.node));
        Self {
            destinations: NodeList::new(placement, nodes.filter(|node| placement.role(*node) == Role::Ready)),
            start: placement.checkpoint(),
            placement,
            successors,
            minimums: Minimums::new(inventory),
            steps: 0,
        }
    }

    /// A candidate outside its group's fullest zone is asked again once others have gone.
    pub fn remove_all<'k, 'p>(mut self, candidates: &'k [Candidate<'p>]) -> Vec<(&'k Candidate<'p>, Result<(), Stay>)> {
        let mut waiting: Vec<_> = candidates.iter().collect();
        let mut results = Vec::new();
        loop {
            let before = waiting.len();
            waiting.retain(|candidate| {
                let must_wait = self.minimums.upsets_zones(candidate);
                results.extend((!must_wait).then(|| (*candidate, self.remove(candidate).map(drop))));
                must_wait
            });
            if waiting.len() == before {
                results.extend(waiting.into_iter().map(|candidate| (candidate, self.remove(candidate).map(drop))));
                return results;
            }
        }
    }

    /// Returns the new node of each of the candidate's pods. A node that must stay is left as it was.
    pub fn remove(&mut self, candidate: &Candidate) -> Result<Vec<NodeId>, Stay> {
        let has_received = !self.placement.is_empty(candidate.node);
        Stay::when(has_received, KeptCode::ReceivesPods, "it takes the pods of nodes that go before it")?;
        self.minimums.check(candidate)?;
        Stay::when(self.steps > tuning::SCALE_DOWN_STEPS, KeptCode::NotJudged, "the search had used all its steps")?;
        let before = self.placement.checkpoint();
        let list_before = self.destinations.checkpoint();
        let places = self.move_pods(candidate);
        if places.is_ok() {
            self.minimums.note_removal(candidate);
        } else {
            self.placement.rollback(before);
            self.destinations.rollback(list_before);
        }
        places
    }

    /// The node itself stays, empty: it is still a spread domain when its pods' successors are scheduled.
    fn move_pods(&mut self, candidate: &Candidate) -> Result<Vec<NodeId>, Stay> {
        let inventory = self.placement.problem().inventory;
        let before = self.placement.checkpoint();
        self.placement.close(candidate.node);
        let mut evicted = Vec::with_capacity(candidate.pods.len());
        let mut demands = Vec::new();
        for &(pod, shape) in &candidate.pods {
            let Some(demand) = self.successors.demand_of(inventory.successor(pod, shape)) else { continue };
            demands.extend((self.placement.unplaced(demand) == 0).then_some(demand));
            self.placement.evict(candidate.node, shape, demand);
            evicted.push((pod, demand));
        }
        let strategy = Strategy::default();
        let task = Task { demands: &demands, nodes: &mut self.destinations, may_add_nodes: false, strategy: &strategy };
        self.steps += solver::place(self.placement, task);

        let mut places: Vec<_> = self.placement.pods_put_since(before).collect();
        let nodes = evicted.into_iter().map(|(pod, demand)| match places.iter().position(|(_, put)| *put == demand) {
            Some(index) => Ok(places.remove(index).0),
            None => Err(Stay::new(KeptCode::NoPlaceToMovePods, format!("no other node can take pod {}", pod.key()))),
        });
        nodes.collect()
    }
}

impl Drop for Simulation<'_, '_, '_> {
    fn drop(&mut self) {
        self.placement.rollback(self.start);
    }
}
