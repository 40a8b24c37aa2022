//! Plays a plan's pods onto its nodes as kube-scheduler would: by its own scores, blind to the plan's packing.

use super::draft::Draft;
use super::problem::{DemandId, Problem, Vector, vector};
use crate::fit::{NodeId, Outlook};

/// The scheduler, too, scores only some of the nodes with room: the next so many after those it saw last.
const SAMPLE: usize = 24;

/// How the pods may meet the nodes.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// The scheduler goes round and round its queue of refused pods. It is this far through when the nodes come.
    pub turn: f64,
    /// The worst order: small pods spread over all nodes before the large ones have theirs.
    pub small_first: bool,
    /// The nodes come slowly, so each is filled before the next.
    pub one_by_one: bool,
}

struct Bin {
    node: NodeId,
    free: Vector,
    /// One over the allocatable CPU and memory.
    scale: [f64; 2],
}

/// A draft with its planned nodes emptied again, and the pods that they had, oldest first.
pub struct Replay<'a> {
    pub draft: Draft<'a>,
    nodes: Vec<NodeId>,
    queue: Vec<DemandId>,
    pub steps: usize,
}

impl<'a> Replay<'a> {
    pub fn new(problem: &Problem<'a>, draft: &Draft<'a>) -> Self {
        let mut draft = draft.clone();
        let mut nodes = draft.nodes_where(|slot| slot.kind.offer().is_some());
        nodes.sort_by_key(|node| draft.slots[*node].kind.offer());
        draft.left.fill(0);
        nodes.iter().for_each(|node| drop(draft.clear(problem, *node)));
        let pods = problem.demands.iter().zip(&draft.left).enumerate();
        let mut queue: Vec<_> = pods.flat_map(|(id, (demand, left))| demand.pods[..*left].iter().map(move |pod| (*pod, id))).collect();
        queue.sort_unstable();
        Self { draft, nodes, queue: queue.into_iter().map(|(_, id)| id).collect(), steps: 0 }
    }

    /// Afterwards `draft.left` holds the pods that would stay pending.
    pub fn run(&mut self, problem: &Problem<'a>, arrival: Arrival) {
        let draft = &mut self.draft;
        let bin = |&node: &NodeId| {
            draft.clear(problem, node);
            let size = vector(&draft.cluster.blueprint(node).machine.allocatable);
            Bin { node, free: vector(draft.cluster.free(node)), scale: [1.0 / size[0].max(1.0), 1.0 / size[1].max(1.0)] }
        };
        let mut bins: Vec<_> = self.nodes.iter().map(bin).collect();
        let mut queue = self.queue.clone();
        queue.rotate_left((arrival.turn * self.queue.len() as f64) as usize);
        if arrival.small_first {
            queue.sort_by_key(|id| problem.demands[*id].worth.to_bits());
        }
        queue.sort_by_key(|id| std::cmp::Reverse(problem.demands[*id].shape.traits.priority));

        // By demand: the nodes before this one are known to refuse it.
        let (mut passed, mut next) = (vec![0; problem.demands.len()], 0);
        for _ in 0..3 {
            queue.retain(|&id| {
                let demand = &problem.demands[id];
                let first = if demand.shape.depends_on_order() { 0 } else { passed[id] };
                let (start, sample) = if arrival.one_by_one { (first, 1) } else { (next.max(first), SAMPLE) };
                let (mut best, mut found) = (None::<(f64, usize)>, 0);
                for index in (start..bins.len()).chain(first..start) {
                    self.steps += 1;
                    let bin = &bins[index];
                    if demand.vector.iter().zip(&bin.free).any(|(needs, free)| needs > free) {
                        continue;
                    }
                    let score = score(bin, &demand.vector);
                    if best.is_none_or(|(most, _)| score > most) {
                        if !draft.admits(problem, bin.node, id, &Outlook::default()) {
                            continue;
                        }
                        best = Some((score, index));
                    }
                    (found, next) = (found + 1, index + 1);
                    if found == sample {
                        break;
                    }
                }
                let Some((_, index)) = best else {
                    passed[id] = bins.len();
                    return demand.shape.depends_on_order();
                };
                if arrival.one_by_one {
                    passed[id] = index;
                }
                draft.put(problem, bins[index].node, id);
                bins[index].free.iter_mut().zip(demand.vector).for_each(|(free, needs)| *free -= needs);
                false
            });
        }
    }
}

/// The default profile's least-allocated and balanced-allocation scores, which weigh the same.
fn score(bin: &Bin, needs: &Vector) -> f64 {
    let (cpu, memory) = ((bin.free[0] - needs[0]) * bin.scale[0], (bin.free[1] - needs[1]) * bin.scale[1]);
    (cpu + memory) / 2.0 - (cpu - memory).abs() / 2.0
}
