//! For a handful of pods, tries every packing that could be cheaper than the one in hand.

use super::draft::{Draft, Kind, Slot};
use super::problem::{DemandId, Problem};
use crate::fit::{NodeId, Outlook};

const MOST_PODS: usize = 12;
const MOST_STEPS: usize = 40_000;

struct Search<'p, 'a> {
    problem: &'p Problem<'a>,
    outlook: &'p Outlook,
    /// Largest first, each with the worst rank that it may get: the one it has now.
    pods: Vec<(DemandId, u32)>,
    nodes: Vec<NodeId>,
    cost_to_beat: f64,
    best: Option<Vec<(Kind, NodeId, Vec<DemandId>)>>,
    steps: usize,
}

pub fn cheapen<'a>(problem: &Problem<'a>, draft: &mut Draft<'a>, outlook: &Outlook) {
    let planned = draft.nodes_where(Slot::may_be_repacked);
    let placed = planned.iter().flat_map(|node| draft.slots[*node].pods.iter().map(|demand| (*node, *demand)));
    let mut pods: Vec<_> = placed.map(|(node, demand)| (demand, draft.rank(problem, node, demand))).collect();
    if pods.len() > MOST_PODS || planned.len() > 2 * MOST_PODS {
        return;
    }
    // Rank 0 is a prepaid node, from which a pod may move to a new one if that frees room for a costlier pod.
    pods.iter_mut().for_each(|(demand, rank)| *rank = problem.demands[*demand].best_rank.unwrap_or(0).max(*rank));
    pods.sort_by_key(|(id, rank)| {
        (!problem.demands[*id].shape.affinity.is_empty(), !problem.demands[*id].worth.to_bits(), *id, *rank)
    });
    let cost_to_beat = planned.iter().map(|node| draft.cost_of(problem, *node)).sum();
    let mut trial = draft.clone();
    let old = trial.vacate(problem, &planned);
    let nodes = old.iter().filter(|(kind, ..)| matches!(kind, Kind::Prepaid(_))).map(|(_, node, _)| *node).collect();
    let mut search = Search { problem, outlook, pods, nodes, cost_to_beat, best: None, steps: 0 };
    search.place(&mut trial, 0, 0, 0.0);
    if let Some(best) = search.best {
        trial.restore(problem, best);
        *draft = trial;
    }
}

impl<'a> Search<'_, 'a> {
    /// Like pods take their nodes in order, from `first_node` on: swapping two of them changes nothing.
    fn place(&mut self, draft: &mut Draft<'a>, index: usize, first_node: usize, cost: f64) {
        let problem = self.problem;
        let Some(&(demand, worst_rank)) = self.pods.get(index) else {
            let nodes = self.nodes.iter().map(|node| (draft.slots[*node].kind, *node, draft.slots[*node].pods.clone()));
            (self.best, self.cost_to_beat) = (Some(nodes.collect()), cost);
            return;
        };
        for position in first_node..self.nodes.len() {
            self.try_node(draft, index, position, cost);
        }
        let requests = &problem.demands[demand].shape.traits.requests;
        for class in problem.classes.iter().filter(|class| class.rank <= worst_rank && requests.fits_in(&class.room)) {
            // Groups in several zones, and those in doubt, have rules of their own that only the packer follows.
            let is_plain = |group: &usize| {
                problem.world.offers_of[*group].len() == 1
                    && problem.rank_in_group(&problem.demands[demand], *group) == Some(class.rank)
                    && draft.can_add(problem, *group, 1)
            };
            let mut groups: Vec<_> = class.groups.iter().copied().filter(is_plain).collect();
            groups.sort_by_cached_key(|group| draft.crowding(problem, *group));
            for group in groups.into_iter().take(if problem.demands.len() > 1 { 3 } else { 1 }) {
                if cost + class.cost < self.cost_to_beat * (1.0 - 1e-9) && self.steps < MOST_STEPS {
                    self.nodes.push(draft.open(problem, problem.world.offers_of[group].start));
                    self.try_node(draft, index, self.nodes.len() - 1, cost + class.cost);
                    self.nodes.pop().map(|node| draft.close(problem, node));
                }
            }
        }
    }

    fn try_node(&mut self, draft: &mut Draft<'a>, index: usize, position: usize, cost: f64) {
        let (problem, node, (demand, worst_rank)) = (self.problem, self.nodes[position], self.pods[index]);
        self.steps += 1;
        if self.steps < MOST_STEPS
            && cost < self.cost_to_beat * (1.0 - 1e-9)
            && draft.admits(problem, node, demand, self.outlook)
            && draft.rank(problem, node, demand) <= worst_rank
        {
            draft.put(problem, node, demand);
            let next_is_alike = self.pods.get(index + 1) == Some(&self.pods[index]);
            self.place(draft, index + 1, if next_is_alike { position } else { 0 }, cost);
            draft.take(problem, node, demand);
        }
    }
}
