//! Fills one node from the pods that still wait.

use super::dice::Dice;
use super::draft::Draft;
use super::problem::{DemandId, Problem, Rank, Vector, vector};
use crate::fit::{NodeId, Outlook};

/// How many of the largest pods that fit are compared for each place.
const WINDOW: usize = 24;
/// How many waiting shapes one fill looks at. It bounds the work per node when all pods differ.
const SCAN_LIMIT: usize = 400;
/// After this many pods that have room but are refused, the node is taken to repel them all.
const MOST_REFUSALS: usize = 16;
const MOST_LONERS: usize = 16;

/// The waiting pods, and the terms on which they may be placed.
pub struct Filler<'p, 'a> {
    problem: &'p Problem<'a>,
    pub outlook: &'p Outlook,
    /// With each one's size, largest first.
    queue: Vec<(f64, DemandId)>,
    /// Roughly how many in the queue have no pod left.
    exhausted: usize,
    /// Demands that allow one pod on a node, and so must start early to find enough nodes.
    loners: Vec<DemandId>,
    /// Weighs the resources into one size, such that a pod never fits a room of a smaller size.
    weights: Vector,
    /// What the waiting pods ask for in all.
    total: Vector,
    /// The worst rank that a demand has had to accept, where that is not its best.
    pub fallen_to: foldhash::HashMap<DemandId, Rank>,
    /// When set, followers that are not among these stay where they are. Sorted.
    pub only: Option<Vec<DemandId>>,
    /// Set to vary the choices.
    pub dice: Option<Dice>,
    /// Work done, in placements tried.
    pub steps: usize,
}

impl<'p, 'a> Filler<'p, 'a> {
    pub fn new(problem: &'p Problem<'a>, draft: &Draft, demands: &[DemandId], outlook: &'p Outlook) -> Self {
        let mut total = Vector::default();
        for &id in demands {
            total.iter_mut().zip(problem.demands[id].vector).for_each(|(sum, it)| *sum += it * draft.left[id] as f64);
        }
        let mut weights = total.map(|total| if total > 0.0 { 1.0 / total } else { 0.0 });
        weights[4] *= 0.01;
        let mut queue: Vec<_> = demands.iter().map(|id| (dot(&problem.demands[*id].vector, &weights), *id)).collect();
        queue.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut loners: Vec<_> =
            demands.iter().copied().filter(|id| draft.left[*id] > 1 && is_loner(problem, *id, outlook)).collect();
        loners.sort_by_key(|id| std::cmp::Reverse(draft.left[*id]));
        Self {
            problem,
            outlook,
            queue,
            exhausted: 0,
            loners,
            weights,
            total,
            fallen_to: Default::default(),
            only: None,
            dice: None,
            steps: 0,
        }
    }

    /// Call after pods were placed for good.
    pub fn placed(&mut self, draft: &Draft, pods: &[DemandId]) {
        for &id in pods {
            self.total.iter_mut().zip(self.problem.demands[id].vector).for_each(|(sum, it)| *sum -= it);
        }
        self.exhausted += pods.iter().filter(|id| draft.left[**id] == 0).count();
        if self.exhausted > self.queue.len() / 64 {
            self.exhausted = 0;
            self.queue.retain(|(_, id)| draft.left[*id] > 0);
            self.loners.retain(|id| draft.left[*id] > 0);
        }
    }

    pub fn tier(&self, demand: DemandId) -> Rank {
        self.fallen_to.get(&demand).copied().or(self.problem.demands[demand].best_rank).unwrap_or(Rank::MAX)
    }

    #[inline]
    pub fn admits(&mut self, draft: &Draft, node: NodeId, demand: DemandId) -> bool {
        self.steps += 1;
        draft.left[demand] > 0
            && draft.admits(self.problem, node, demand, self.outlook)
            && draft.rank(self.problem, node, demand) <= self.tier(demand)
    }

    /// A pod that others must join gets a node chosen for them all, not a gap that would strand them.
    pub fn leads(&self, draft: &Draft, demand: DemandId) -> bool {
        let followers = &self.problem.demands[demand].followers;
        followers
            .iter()
            .any(|&follower| self.includes(follower) && draft.left[follower] > usize::from(follower == demand))
    }

    fn includes(&self, demand: DemandId) -> bool {
        self.only.as_ref().is_none_or(|only| only.binary_search(&demand).is_ok())
    }

    /// Places the pod, and those that must share its node.
    pub fn put(&mut self, draft: &mut Draft, node: NodeId, demand: DemandId) {
        let mut next = draft.slots[node].pods.len();
        draft.put(self.problem, node, demand);
        while let Some(&leader) = draft.slots[node].pods.get(next) {
            for &follower in &self.problem.demands[leader].followers {
                while self.includes(follower) && self.admits(draft, node, follower) {
                    draft.put(self.problem, node, follower);
                }
            }
            next += 1;
        }
    }

    /// First fit in the given order, for when nodes are scarce.
    pub fn fill_in_order(&mut self, draft: &mut Draft, node: NodeId, order: &[DemandId]) {
        let mut misses = 0;
        for &demand in order {
            while self.admits(draft, node, demand) {
                self.put(draft, node, demand);
            }
            misses += usize::from(draft.left[demand] > 0);
            if misses > SCAN_LIMIT {
                break;
            }
        }
    }

    /// Takes, again and again, the pod that leaves the least and the most even remainder.
    pub fn fill(&mut self, draft: &mut Draft, node: NodeId) {
        let room = vector(&draft.cluster.blueprint(node).room);
        let nodes_to_come: Vector =
            std::array::from_fn(|it| if room[it] > 0.0 { self.total[it] / room[it] } else { 0.0 });
        let most = nodes_to_come.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        for index in 0..self.loners.len().min(MOST_LONERS) {
            let loner = self.loners[index];
            if 2.0 * draft.left[loner] as f64 >= most && !self.leads(draft, loner) && self.admits(draft, node, loner) {
                self.put(draft, node, loner);
            }
        }
        // Storage and pod slots matter only as far as they are what the nodes will run out of.
        let scale: Vector = std::array::from_fn(|it| match it {
            _ if room[it] == 0.0 => 0.0,
            0..=2 => 1.0 / room[it],
            _ => (nodes_to_come[it] / most).powi(2) / room[it],
        });

        let mut window = Vec::with_capacity(WINDOW);
        let (mut next, mut scanned, mut refusals) = (0, 0, 0);
        while refusals < MOST_REFUSALS {
            let free = vector(draft.cluster.free(node));
            let fits =
                |id: DemandId| self.problem.demands[id].vector.iter().zip(&free).all(|(needs, has)| needs <= has);
            window.retain(|id| draft.left[*id] > 0 && fits(*id));
            let free_size = dot(&free, &self.weights) * (1.0 + 1e-9);
            next += self.queue[next..].partition_point(|(size, _)| *size > free_size);
            while window.len() < WINDOW && next < self.queue.len() && scanned < SCAN_LIMIT {
                let id = self.queue[next].1;
                if fits(id) && draft.left[id] > 0 && !self.leads(draft, id) {
                    window.push(id);
                }
                // A long queue is sampled, so that the scan still reaches the small pods.
                let stride = 1 + (self.queue.len() - next) / (SCAN_LIMIT - scanned) / 2;
                next = self.queue.len().min(next + stride);
                scanned += 1;
            }
            let mut best: Option<(f64, usize)> = None;
            for (index, id) in window.iter().enumerate() {
                let needs = &self.problem.demands[*id].vector;
                let gain: f64 = (0..5).map(|it| needs[it] * (2.0 * free[it] - needs[it]) * scale[it] * scale[it]).sum();
                let gain = gain * self.dice.as_mut().map_or(1.0, |dice| 0.4 + dice.fraction());
                if best.is_none_or(|(most, _)| gain > most) {
                    best = Some((gain, index));
                }
            }
            let Some((_, index)) = best else { return };
            if self.admits(draft, node, window[index]) {
                self.put(draft, node, window[index]);
                refusals = 0;
            } else {
                window.remove(index);
                refusals += 1;
            }
        }
    }
}

fn dot(a: &Vector, b: &Vector) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn is_loner(problem: &Problem, demand: DemandId, outlook: &Outlook) -> bool {
    let shape = problem.demands[demand].shape;
    let counted_by = &problem.world.rules.peer(shape).counted_by;
    let mut counters = shape.avoids.iter().chain(shape.spread.iter().map(|spread| &spread.counter));
    let is_kept_apart = shape.spread.iter().any(|spread| outlook.get(&spread.counter).is_some_and(|it| it.keeps_apart));
    is_kept_apart
        || !shape.traits.ports.is_empty()
        || counters.any(|it| problem.is_per_node(*it) && counted_by.contains(it))
}
