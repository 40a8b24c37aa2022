//! Takes nodes away one after another, and has the solver place their pods as the scheduler would.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::candidates::Candidate;
use super::minimums::Minimums;
use super::preferences::Preferences;
use super::soft_spread::SoftSpreads;
use super::stay::Stay;
use super::successors::{Move, Successors};
use crate::fit::NodeId;
use crate::model::api::KeptCode;
use crate::model::state::Reason;
use crate::planner::inventory::Inventory;
use crate::planner::placement::{Checkpoint, Placement, Role};
use crate::planner::problem::{DemandId, Resource, Size};
use crate::planner::solver::{self, GapChoice, ListCheckpoint, NodeList, Strategy, Task};
use crate::planner::tuning;

/// Dropping it undoes all its removals.
pub struct Simulation<'s, 'c, 'a> {
    pub placement: &'s mut Placement<'c, 'a>,
    pub successors: &'s Successors<'a>,
    pub minimums: Minimums<'a>,
    pub steps: usize,
    start: Checkpoint,
    /// The new nodes of replacements. Each takes only its own replacement's pods.
    owned: HashSet<NodeId>,
    /// Those with the most room first.
    destinations: NodeList<'a>,
    /// How many nodes compete for a pod.
    among: usize,
    /// Of the replacements that were kept.
    moves: Vec<Move<'a>>,
    spreads: SoftSpreads<'a>,
}

/// How nodes can go.
pub struct Departure<'a> {
    /// In the order of the evictions.
    pub moves: Vec<Move<'a>>,
    pub in_order: bool,
}

#[derive(Clone, Copy)]
pub struct Savepoint(Checkpoint, ListCheckpoint, usize);

/// How a node's pods are evicted.
#[derive(Clone, Copy, PartialEq)]
enum Evictions {
    /// Their successors come in any order.
    Together,
    /// Each once the last one's successor is bound, so that small pods cannot take the large ones' room.
    InOrder,
}

impl Evictions {
    /// The first that works is taken.
    fn to_try(reason: Reason) -> &'static [Self] {
        match reason {
            Reason::Cheaper => &[Self::InOrder],
            Reason::Outdated | Reason::Expired | Reason::AtRisk => &[Self::InOrder, Self::Together],
            Reason::Underused => &[Self::Together, Self::InOrder],
            Reason::Empty | Reason::Dead | Reason::Ending => &[Self::Together],
        }
    }
}

impl<'s, 'c, 'a> Simulation<'s, 'c, 'a> {
    /// The placement's problem must have the successors.
    pub fn new(placement: &'s mut Placement<'c, 'a>, successors: &'s Successors<'a>, owned: HashSet<NodeId>) -> Self {
        let inventory = placement.problem().inventory;
        let mut simulation = Self {
            start: placement.checkpoint(),
            placement,
            successors,
            minimums: Minimums::new(inventory),
            steps: 0,
            owned,
            destinations: NodeList::default(),
            among: 0,
            moves: Vec::new(),
            spreads: SoftSpreads::new(inventory),
        };
        simulation.keep_room_for_leaving_pods();
        simulation
    }

    pub fn inventory(&self) -> &'a Inventory<'a> {
        self.placement.problem().inventory
    }

    /// From now on the `going` nodes take pods only if no other does, the last first, and `among` nodes compete for a pod.
    pub fn spare(&mut self, going: &[NodeId], among: usize) {
        let placement = &*self.placement;
        let is_going: HashSet<_> = going.iter().collect();
        let is_open = |node: &NodeId| placement.role(*node) == Role::Ready && !self.owned.contains(node);
        let mut staying: Vec<_> =
            (0..self.inventory().nodes.len()).filter(|node| is_open(node) && !is_going.contains(node)).collect();
        // The scheduler prefers roomy nodes, and only so many are scored.
        staying.sort_by_cached_key(|node| {
            let free = Size::of(placement.cluster().free(*node));
            let all = Size::of(&placement.cluster().shape(*node).traits.allocatable);
            let share = |resource: Resource| free[resource] / all[resource].max(1.0);
            Reverse(share(Resource::Cpu).min(share(Resource::Memory)).to_bits())
        });
        self.destinations =
            NodeList::new(placement, staying).with_last_resorts(going.iter().rev().copied().filter(is_open));
        self.among = among;
    }

    pub fn is_owned(&self, node: NodeId) -> bool {
        self.owned.contains(&node)
    }

    /// Gives existing nodes to the replacement that was just simulated. The others' pods must not count on them.
    pub fn own(&mut self, nodes: &[NodeId]) {
        self.owned.extend(nodes);
    }

    /// Those that find no room are left for a later scale-up.
    fn keep_room_for_leaving_pods(&mut self) {
        let leaving = self.successors.leaving.iter().map(|(_, pods)| pods.len()).sum();
        if leaving > 0 {
            self.spare(&self.successors.candidates, tuning::scored_nodes_for_drain(leaving).min(tuning::SCORED_NODES));
        }
        for (node, pods) in &self.successors.leaving {
            let demands = self.successors.evict(self.placement, *node, pods);
            self.place(&demands);
            demands.into_iter().for_each(|demand| self.placement.set_aside(demand, self.placement.unplaced(demand)));
        }
    }

    /// The open nodes with the most room.
    pub fn roomiest(&self) -> impl Iterator<Item = NodeId> {
        let open = self.destinations.first_choices().iter().filter(|node| self.placement.role(**node) != Role::Closed);
        open.copied().take(tuning::SCORED_NODES_FOR_REPLACEMENTS)
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.placement.checkpoint(), self.destinations.checkpoint(), self.moves.len())
    }

    pub fn rollback(&mut self, Savepoint(placement, destinations, moves): Savepoint) {
        self.placement.rollback(placement);
        self.destinations.rollback(destinations);
        self.moves.truncate(moves);
    }

    /// Whether the candidates are still there, and hold only their own pods.
    pub fn check_untouched(&self, old: &[&Candidate]) -> Result<(), Stay> {
        let why = "it is needed for the pods of other nodes that are removed first";
        Stay::when(old.iter().any(|it| !self.placement.is_empty(it.node)), KeptCode::ReceivesPods, why)?;
        let why = "it is part of a replacement";
        Stay::when(old.iter().any(|it| self.minimums.has_removed(it)), KeptCode::Consolidating, why)
    }

    /// Takes the nodes away, with `new` nodes for their pods beside those that stay. If they must stay, nothing changes.
    pub fn take_away(&mut self, old: &[&Candidate<'a>], new: &[NodeId]) -> Result<Departure<'a>, Stay> {
        self.check_untouched(old)?;
        self.minimums.check_all(old)?;
        let departure = self.drain(old, new)?;
        old.iter().for_each(|candidate| self.minimums.note_removal(candidate));
        Ok(departure)
    }

    /// The same without a look at the minimums.
    pub fn drain(&mut self, old: &[&Candidate<'a>], new: &[NodeId]) -> Result<Departure<'a>, Stay> {
        let mut stay = Stay::new(KeptCode::NotJudged, "the search reached its step limit before this node");
        let Some(first) = old.first().filter(|_| self.steps <= tuning::SCALE_DOWN_STEPS) else { return Err(stay) };
        // Where many nodes stay for want of a place for the same pod, only the first pays for finding that out.
        for demand in first.pods.iter().filter_map(|(pod, shape)| self.successors.demand_of(pod, *shape)) {
            self.steps += self.destinations.look_ahead(self.placement, demand);
        }
        self.destinations.newcomers = new.to_vec();
        let before = self.savepoint();
        for &evictions in Evictions::to_try(first.reason) {
            match self.move_pods(old, evictions) {
                Ok(moves) => return Ok(Departure { moves, in_order: evictions == Evictions::InOrder }),
                Err(why) if stay.code() == KeptCode::NotJudged => stay = why,
                Err(_) => {}
            }
            self.rollback(before);
        }
        Err(stay)
    }

    fn move_pods(&mut self, old: &[&Candidate<'a>], evictions: Evictions) -> Result<Vec<Move<'a>>, Stay> {
        let preferences = (old[0].reason == Reason::Cheaper).then(|| Preferences::at_home(self.placement, old));
        old.iter().for_each(|candidate| self.placement.close(candidate.node));
        let mut moves = Vec::new();
        for candidate in old {
            self.steps += tuning::STEPS_PER_EVICTION * candidate.pods.len();
            moves.extend(match evictions {
                Evictions::Together => self.evict_together(candidate)?,
                Evictions::InOrder => self.evict_in_order(candidate)?,
            });
        }
        self.successors.check_can_run(self.placement, &moves)?;
        preferences.map_or(Ok(()), |preferences| preferences.check(self.placement, &moves))?;
        Ok(moves)
    }

    /// The successors must all find a place with the smallest first, and with the largest.
    fn evict_together(&mut self, candidate: &Candidate<'a>) -> Result<Vec<Move<'a>>, Stay> {
        let largest_first = self.successors.evict(self.placement, candidate.node, &candidate.pods);
        let evicted = self.savepoint();
        if largest_first.len() > 1 {
            self.place(&largest_first.iter().rev().copied().collect::<Vec<_>>());
            self.successors.moves_since(self.placement, evicted.0, candidate, 0..candidate.pods.len())?;
            self.rollback(evicted);
        }
        self.place(&largest_first);
        self.successors.moves_since(self.placement, evicted.0, candidate, 0..candidate.pods.len())
    }

    /// The pods that have not had their turn are still on the node. One that must join them goes after them.
    fn evict_in_order(&mut self, candidate: &Candidate<'a>) -> Result<Vec<Move<'a>>, Stay> {
        let mut moves = Vec::new();
        let mut waiting: Vec<_> = (0..candidate.pods.len()).collect();
        while !waiting.is_empty() {
            let turn = std::mem::take(&mut waiting);
            for &index in &turn {
                let may_pass_later = self.inventory().rules.shape(candidate.pods[index].1).depends_on_order();
                match self.evict_one(candidate, index) {
                    Ok(moved) => moves.push(moved),
                    Err(_)
                        if may_pass_later
                            && waiting.len() + 1 < turn.len()
                            && self.steps <= tuning::SCALE_DOWN_STEPS =>
                    {
                        waiting.push(index)
                    }
                    Err(stay) => return Err(stay),
                }
            }
        }
        Ok(moves)
    }

    fn evict_one(&mut self, candidate: &Candidate<'a>, index: usize) -> Result<Move<'a>, Stay> {
        let before = self.savepoint();
        let demands = self.successors.evict(self.placement, candidate.node, &candidate.pods[index..=index]);
        let evicted = self.placement.checkpoint();
        let pod = candidate.pods[index].0;
        let keeps_spread = (candidate.reason == Reason::Cheaper)
            .then(|| self.spreads.of(self.placement, pod, candidate.node, &self.moves))
            .flatten();
        // The scheduler scores such a spread highly, so those nodes are tried first.
        if let Some(spread) = &keeps_spread {
            let nodes = self.destinations.newcomers.iter().copied().chain(self.roomiest());
            let mut nodes_to_try = NodeList::default();
            nodes_to_try.newcomers = nodes.filter(|node| spread.is_kept_on(self.placement, *node)).collect();
            self.steps += place(self.placement, &mut nodes_to_try, &demands, self.among);
        }
        self.place(&demands);
        let moved =
            self.successors.moves_since(self.placement, evicted, candidate, index..index + 1).and_then(|moves| {
                let is_upset = keeps_spread.is_some_and(|spread| !spread.is_kept_on(self.placement, moves[0].to));
                if is_upset { Err(Stay::against_preference(pod)) } else { Ok(moves[0]) }
            });
        match moved {
            Ok(moved) if candidate.reason == Reason::Cheaper => self.moves.push(moved),
            Ok(_) => {}
            Err(_) => self.rollback(before),
        }
        moved
    }

    fn place(&mut self, demands: &[DemandId]) {
        self.steps += place(self.placement, &mut self.destinations, demands, self.among);
    }
}

fn place<'a>(placement: &mut Placement<'_, 'a>, nodes: &mut NodeList<'a>, demands: &[DemandId], among: usize) -> usize {
    let strategy = Strategy { gap_choice: GapChoice::Scored { among }, ..Strategy::default() };
    solver::place(placement, Task { demands, nodes, may_add_nodes: false, strategy: &strategy })
}

impl Drop for Simulation<'_, '_, '_> {
    fn drop(&mut self) {
        // A plan that is cancelled may have been left halfway through a change, and its placement is dropped too.
        if !std::thread::panicking() {
            self.placement.rollback(self.start);
        }
    }
}
