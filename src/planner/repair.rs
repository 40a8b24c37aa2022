//! Finds room for pods without a place on the nodes that are paid for, by moving other pending pods aside.
//!
//! A tight packing leaves no gap that a large pod fits into, though the gaps together may be enough. So the pod takes
//! the place of smaller ones, which do the same in turn. A kind of pod that keeps coming back without a place gets a
//! higher penalty for being moved again, which ends cycles. This is guided ejection search (Nagata and Bräysy).

use std::collections::BinaryHeap;

use super::dice::Dice;
use super::draft::{Draft, Kind};
use super::existing::least_request;
use super::problem::{DemandId, Problem, Vector, vector};
use crate::fit::{NodeId, Outlook};

/// How many nodes may be looked at without any progress.
const STEPS_WITHOUT_PROGRESS: usize = 400_000;
/// With few nodes that many would be wasted: there are not that many arrangements.
const TURNS_WITHOUT_PROGRESS_PER_NODE: usize = 50;
/// What it costs to move a pod at all, in shares of a mean node, since each move is another nomination.
const MOVE_COST: f64 = 0.02;

struct Repair<'p, 'a> {
    problem: &'p Problem<'a>,
    outlook: &'p Outlook,
    nodes: Vec<NodeId>,
    /// Weighs the resources so that a mean node has the size 1.
    weights: Vector,
    /// By demand: how often one of its pods has found no gap, plus one.
    penalties: Vec<f64>,
    /// The pods without a place, largest first.
    homeless: BinaryHeap<(u64, DemandId)>,
    /// What has changed since the best state so far, to be undone if none better comes.
    changes: Vec<Change>,
    dice: Dice,
}

enum Change {
    Put(NodeId, DemandId),
    Taken(NodeId, DemandId),
}

/// Whether some pod could be moved at all.
pub fn has_movable_pods(draft: &Draft) -> bool {
    draft.slots.iter().any(|slot| !slot.pods.is_empty() && !matches!(slot.kind, Kind::New(_)))
}

/// The draft must have no new nodes. Returns whether more of its pods, by size, have a place than before.
pub fn repair(problem: &Problem, draft: &mut Draft, outlook: &Outlook) -> bool {
    let Some(mut repair) = Repair::new(problem, draft, outlook) else { return false };
    let most_turns =
        (STEPS_WITHOUT_PROGRESS / repair.nodes.len()).min(TURNS_WITHOUT_PROGRESS_PER_NODE * repair.nodes.len());
    let (mut left, mut least_left, mut turns) = (0.0, 0.0, 0);
    while let Some((_, demand)) = repair.homeless.pop().filter(|_| turns < most_turns) {
        let Some(moved) = repair.place(draft, demand) else { continue };
        left += moved - repair.size(demand);
        turns += 1;
        if left < least_left - 1e-9 {
            (least_left, turns) = (left, 0);
            repair.changes.clear();
        }
    }
    for change in repair.changes.into_iter().rev() {
        match change {
            Change::Put(node, demand) => draft.take(problem, node, demand),
            Change::Taken(node, demand) => draft.put(problem, node, demand),
        }
    }
    least_left < 0.0
}

impl<'p, 'a> Repair<'p, 'a> {
    /// `None` if the free room is too little however it is arranged.
    fn new(problem: &'p Problem<'a>, draft: &Draft, outlook: &'p Outlook) -> Option<Self> {
        let least = least_request(problem)?;
        let mut nodes = draft.nodes_where(|slot| slot.kind != Kind::Shut);
        nodes.retain(|node| !draft.slots[*node].pods.is_empty() || draft.cluster.could_hold(*node, &least));
        let waiting = (0..problem.demands.len())
            .filter(|id| problem.demands[*id].best_rank.is_some() || problem.demands[*id].is_steered);
        let waiting: Vec<_> = waiting.flat_map(|id| std::iter::repeat_n(id, draft.left[id])).collect();

        let needed = sum(waiting.iter().map(|id| problem.demands[*id].vector));
        let free = sum(nodes.iter().map(|node| vector(draft.cluster.free(*node))));
        if nodes.is_empty() || needed.iter().zip(free).any(|(needed, free)| *needed > free) {
            return None;
        }
        // Only CPU, memory and accelerators say how hard a pod is to place.
        let room = sum(nodes.iter().map(|node| vector(&draft.cluster.blueprint(*node).room)));
        let resources = room[..3].iter().filter(|amount| **amount > 0.0).count() as f64;
        let weights =
            std::array::from_fn(
                |it| if it < 3 && room[it] > 0.0 { nodes.len() as f64 / room[it] / resources } else { 0.0 },
            );
        let mut repair = Self {
            problem,
            outlook,
            nodes,
            weights,
            penalties: vec![1.0; problem.demands.len()],
            homeless: BinaryHeap::new(),
            changes: Vec::new(),
            dice: Dice::default(),
        };
        repair.homeless = waiting.into_iter().map(|id| (repair.size(id).to_bits(), id)).collect();
        Some(repair)
    }

    fn size(&self, demand: DemandId) -> f64 {
        self.weigh(&self.problem.demands[demand].vector)
    }

    fn weigh(&self, amounts: &Vector) -> f64 {
        amounts.iter().zip(self.weights).map(|(amount, weight)| amount * weight).sum()
    }

    /// Returns the size of the pods that had to make way, or `None` if no node could take the pod at all.
    fn place(&mut self, draft: &mut Draft, demand: DemandId) -> Option<f64> {
        let (node, moved) = match self.tightest_gap(draft, demand) {
            Some(node) => (node, Vec::new()),
            None => {
                self.penalties[demand] += 1.0;
                self.cheapest_room(draft, demand)?
            }
        };
        moved.iter().for_each(|other| draft.take(self.problem, node, *other));
        // The choice went by the main resources. Another may still be short.
        if !draft.admits(self.problem, node, demand, self.outlook) {
            moved.iter().for_each(|other| draft.put(self.problem, node, *other));
            return None;
        }
        draft.put(self.problem, node, demand);
        self.changes.extend(moved.iter().map(|other| Change::Taken(node, *other)).chain([Change::Put(node, demand)]));
        for &other in &moved {
            self.homeless.push((self.size(other).to_bits(), other));
        }
        Some(moved.iter().map(|other| self.size(*other)).sum())
    }

    fn tightest_gap(&self, draft: &Draft, demand: DemandId) -> Option<NodeId> {
        let admits = |node: &NodeId| {
            draft.admits(self.problem, *node, demand, self.outlook) && draft.rank(self.problem, *node, demand) == 0
        };
        self.nodes
            .iter()
            .copied()
            .filter(admits)
            .min_by_key(|node| self.weigh(&vector(draft.cluster.free(*node))).to_bits())
    }

    /// The node on which it costs least to make room, and the pods that have to go.
    fn cheapest_room(&mut self, draft: &Draft, demand: DemandId) -> Option<(NodeId, Vec<DemandId>)> {
        let mut best: Option<(f64, NodeId, Vec<DemandId>)> = None;
        for &node in &self.nodes {
            // A little chance keeps equal choices from repeating in a cycle.
            let luck = 1.0 + 0.2 * self.dice.fraction();
            let to_beat = best.as_ref().map_or(f64::INFINITY, |(cost, ..)| cost / luck);
            if let Some((cost, moved)) = self.room_on(draft, node, demand, to_beat)
                && draft.admits_apart_from_room(self.problem, node, demand, self.outlook)
                && draft.rank(self.problem, node, demand) == 0
            {
                best = Some((cost * luck, node, moved));
            }
        }
        best.map(|(_, node, moved)| (node, moved))
    }

    /// Greedily takes the pod that covers the most of the shortfall for its cost, until nothing is short.
    fn room_on(&self, draft: &Draft, node: NodeId, demand: DemandId, to_beat: f64) -> Option<(f64, Vec<DemandId>)> {
        let (needs, free) = (self.problem.demands[demand].vector, vector(draft.cluster.free(node)));
        let mut short: Vector = std::array::from_fn(|it| needs[it] - free[it]);
        if self.weigh(&short.map(|amount| amount.max(0.0))) >= to_beat {
            return None;
        }
        let mut staying: Vec<_> =
            draft.slots[node].pods.iter().copied().filter(|it| self.may_make_way(*it, demand)).collect();
        let (mut moved, mut cost) = (Vec::new(), 0.0);
        while short.iter().any(|amount| *amount > 0.0) {
            let covered = |other: DemandId| -> f64 {
                let frees = self.problem.demands[other].vector;
                (0..short.len()).filter(|it| short[*it] > 0.0).map(|it| frees[it].min(short[it]) / needs[it]).sum()
            };
            let value = |index: usize| covered(staying[index]) / self.cost_of_moving(staying[index]);
            let (index, _) = (0..staying.len())
                .map(|index| (index, value(index)))
                .filter(|it| it.1 > 0.0)
                .max_by(|a, b| a.1.total_cmp(&b.1))?;
            let other = staying.swap_remove(index);
            short.iter_mut().zip(self.problem.demands[other].vector).for_each(|(short, frees)| *short -= frees);
            cost += self.cost_of_moving(other);
            moved.push(other);
        }
        // A large pod that was taken last may free enough without some of the earlier ones.
        moved.retain(|other| {
            let frees = self.problem.demands[*other].vector;
            let is_needed = short.iter().zip(frees).any(|(short, frees)| short + frees > 0.0);
            if !is_needed {
                short.iter_mut().zip(frees).for_each(|(short, frees)| *short += frees);
                cost -= self.cost_of_moving(*other);
            }
            is_needed
        });
        (cost < to_beat && !moved.is_empty()).then_some((cost, moved))
    }

    /// A pod that shares its node with others by affinity cannot move alone.
    fn may_make_way(&self, other: DemandId, demand: DemandId) -> bool {
        let moved = &self.problem.demands[other];
        other != demand && moved.followers.is_empty() && moved.shape.affinity.is_empty()
    }

    fn cost_of_moving(&self, demand: DemandId) -> f64 {
        (self.size(demand) + MOVE_COST) * self.penalties[demand]
    }
}

fn sum(vectors: impl Iterator<Item = Vector>) -> Vector {
    vectors.fold(Vector::default(), |total, more| std::array::from_fn(|it| total[it] + more[it]))
}
