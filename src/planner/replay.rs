//! Plays a plan's pods onto its nodes as kube-scheduler would: by its own scores, blind to the plan's packing.

use super::draft::Draft;
use super::problem::{DemandId, Problem, Vector, vector};
use super::world::OfferId;
use crate::fit::{NodeId, Outlook};

/// The scheduler, too, scores only some of the nodes with room: the next so many after those it saw last.
const SAMPLE: usize = 48;
const RETRIES: usize = 4;

/// How the pods may meet the nodes.
#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    /// All nodes are there first. The scheduler goes round its queue of refused pods, and is this far through it.
    Together {
        turn: f64,
    },
    /// The worst order: small pods spread over all nodes before the large ones have theirs.
    SmallPodsFirst,
    /// One group's nodes are filled before the next group's come.
    GroupByGroup {
        reversed: bool,
    },
    NodeByNode,
    /// Nodes keep joining while the scheduler goes through this share of its queue, so the first get more small pods.
    Trickling {
        share: f64,
    },
}

struct Bin {
    node: NodeId,
    offer: Option<OfferId>,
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
        draft.left.clone_from(&draft.deferred);
        nodes.iter().for_each(|node| drop(draft.clear(problem, *node)));
        let pods = problem.demands.iter().zip(&draft.left).enumerate();
        let mut queue: Vec<_> =
            pods.flat_map(|(id, (demand, left))| demand.pods[..*left].iter().map(move |pod| (*pod, id))).collect();
        queue.sort_unstable();
        Self { draft, nodes, queue: queue.into_iter().map(|(_, id)| id).collect(), steps: 0 }
    }

    pub fn pods(&self) -> usize {
        self.queue.len()
    }

    /// Afterwards `draft.left` holds the pods that would stay pending.
    pub fn run(&mut self, problem: &Problem<'a>, arrival: Arrival) {
        let draft = &mut self.draft;
        let bin = |&node: &NodeId| {
            draft.clear(problem, node);
            let size = vector(&draft.cluster.blueprint(node).machine.allocatable);
            Bin {
                node,
                offer: draft.slots[node].kind.offer(),
                free: vector(draft.cluster.free(node)),
                scale: [1.0 / size[0].max(1.0), 1.0 / size[1].max(1.0)],
            }
        };
        let mut bins: Vec<_> = self.nodes.iter().map(bin).collect();
        let mut queue = self.queue.clone();
        match arrival {
            Arrival::Together { turn } => queue.rotate_left((turn * self.queue.len() as f64) as usize),
            Arrival::SmallPodsFirst => queue.sort_by_key(|id| problem.demands[*id].worth.to_bits()),
            Arrival::GroupByGroup { reversed: true } => bins.reverse(),
            Arrival::GroupByGroup { .. } | Arrival::NodeByNode | Arrival::Trickling { .. } => {}
        }
        queue.sort_by_key(|id| std::cmp::Reverse(problem.demands[*id].shape.traits.priority));
        if let Arrival::Trickling { share } = arrival {
            queue = self.trickle(problem, &queue, &mut bins, share);
        }
        let come_together = |a: &Bin, b: &Bin| match arrival {
            Arrival::GroupByGroup { .. } => a.offer == b.offer,
            Arrival::NodeByNode => false,
            _ => true,
        };
        for wave in bins.chunk_by_mut(come_together) {
            self.schedule(problem, &mut queue, wave);
        }
        // A pod that spread or affinity refused gets further tries, once others have moved the counts.
        queue.retain(|id| problem.demands[*id].shape.depends_on_order());
        for _ in 0..RETRIES {
            let before = queue.len();
            self.schedule(problem, &mut queue, &mut bins);
            if queue.len() == before {
                break;
            }
        }
    }

    /// One pass over the queue with ever more of the nodes. Returns the pods that found none.
    fn trickle(&mut self, problem: &Problem<'a>, queue: &[DemandId], bins: &mut [Bin], share: f64) -> Vec<DemandId> {
        let pods_per_node = ((share * queue.len() as f64) as usize / bins.len().max(1)).max(1);
        let mut refused = Vec::new();
        for (step, pods) in queue.chunks(pods_per_node).enumerate() {
            let (mut pods, joined) = (pods.to_vec(), bins.len().min(step + 1));
            self.schedule(problem, &mut pods, &mut bins[..joined]);
            refused.append(&mut pods);
        }
        refused
    }

    /// One pass over the queue. The pods that find no node stay in it.
    fn schedule(&mut self, problem: &Problem<'a>, queue: &mut Vec<DemandId>, bins: &mut [Bin]) {
        let (mut refused, mut next) = (None, 0);
        queue.retain(|&id| {
            if refused == Some(id) {
                return true;
            }
            let demand = &problem.demands[id];
            let (mut best, mut found) = (None::<(f64, usize)>, 0);
            for index in (next..bins.len()).chain(0..next) {
                self.steps += 1;
                let bin = &bins[index];
                if demand.vector.iter().zip(&bin.free).any(|(needs, free)| needs > free) {
                    continue;
                }
                let score = score(bin, &demand.vector);
                if best.is_none_or(|(most, _)| score > most) {
                    if !self.draft.admits(problem, bin.node, id, &Outlook::default()) {
                        continue;
                    }
                    best = Some((score, index));
                }
                (found, next) = (found + 1, index + 1);
                if found == SAMPLE {
                    break;
                }
            }
            refused = best.is_none().then_some(id);
            let Some((_, index)) = best else { return true };
            self.draft.put(problem, bins[index].node, id);
            bins[index].free.iter_mut().zip(demand.vector).for_each(|(free, needs)| *free -= needs);
            false
        });
    }
}

/// The default profile's least-allocated and balanced-allocation scores, which weigh the same.
fn score(bin: &Bin, needs: &Vector) -> f64 {
    let (cpu, memory) = ((bin.free[0] - needs[0]) * bin.scale[0], (bin.free[1] - needs[1]) * bin.scale[1]);
    (cpu + memory) / 2.0 - (cpu - memory).abs() / 2.0
}
