//! Plays a plan's pods onto a fleet as kube-scheduler would: by its own scores, blind to the plan's packing.

use std::collections::VecDeque;
use std::ops::Range;

use super::dice::Dice;
use super::draft::{Draft, Kind};
use super::problem::{DemandId, Problem, Vector, vector};
use crate::fit::{NodeId, Outlook};

/// The scheduler, too, scores only some of the nodes with room: the next so many after those it saw last.
const SAMPLE: usize = 48;
const MOST_RETRIES: usize = 32;
/// Thousands of pods that all differ and all avoid each other would each be tried on every node, for minutes.
const MOST_STEPS: usize = 200_000_000;
/// Running the filters takes about as long as looking at this many nodes.
const STEPS_PER_FILTER: usize = 4;

/// Planned nodes that are asked for together. The scheduler has filled them by the time the next wave joins.
pub type Wave = Vec<Kind>;

/// One of the ways in which the pods may meet the nodes, by number. Nobody can know which it will be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing(pub u64);

impl Timing {
    /// A wave's nodes are all there first, and the oldest pod has the first turn.
    pub const ORDERLY: Self = Self(0);

    /// How far the scheduler is through its queue, which it has been going round, from 0 to 1. Like `slowness`, it
    /// steps by an irrational amount, so that even a few timings cover the range evenly.
    fn turn(self) -> f64 {
        (self.0 as f64 * 0.754_877_666).fract()
    }

    /// How slowly the nodes come, from 0 to 1.
    fn slowness(self) -> f64 {
        (self.0 as f64 * 0.569_840_291).fract()
    }
}

struct Bin {
    node: NodeId,
    free: Vector,
    /// One over the allocatable CPU and memory.
    scale: [f64; 2],
}

impl Bin {
    fn of(draft: &Draft, node: NodeId) -> Self {
        let size = vector(&draft.cluster.blueprint(node).machine.allocatable);
        Self { node, free: vector(draft.cluster.free(node)), scale: [1.0 / size[0].max(1.0), 1.0 / size[1].max(1.0)] }
    }
}

pub struct Replay<'a> {
    /// After a run, `left` has the pods that would stay pending, and no others.
    pub draft: Draft<'a>,
    /// The pods that the plan places, oldest first.
    pods: Vec<DemandId>,
    /// Pods of one second, as ranges of `pods`. Timestamps do not tell which of them is older.
    seconds: Vec<Range<usize>>,
    /// The real nodes on which the plan counts. Its pods go there only if no new node scores better.
    real_nodes: Vec<NodeId>,
    bins: Vec<Bin>,
    /// The scheduler's queue, in runs of like pods: the demand, and how many.
    active: VecDeque<(DemandId, usize)>,
    refused: Vec<(DemandId, usize)>,
    /// By demand: so many of the first bins will never take it.
    passed_over: Vec<usize>,
    next_bin: usize,
    /// Work done, in nodes looked at.
    pub steps: usize,
}

impl<'a> Replay<'a> {
    pub fn new(problem: &Problem<'a>, draft: &Draft<'a>) -> Self {
        let mut draft = draft.clone();
        draft.left.fill(0);
        for node in draft.nodes_where(|slot| slot.kind.offer().is_some()) {
            draft.close(problem, node);
        }
        let real_nodes = draft.nodes_where(|slot| !slot.pods.is_empty());
        real_nodes.iter().for_each(|node| drop(draft.clear(problem, *node)));
        let demands = problem.demands.iter().zip(&draft.left).enumerate();
        let mut pods: Vec<_> =
            demands.flat_map(|(id, (demand, left))| demand.pods[..*left].iter().map(move |pod| (*pod, id))).collect();
        pods.sort_unstable();
        let (bins, active, refused, passed_over) = Default::default();
        let created = |(pod, _): &(usize, DemandId)| problem.world.waiting[*pod].pod.metadata.created;
        let lengths = pods.chunk_by(|a, b| created(a) == created(b)).map(<[_]>::len);
        let seconds = lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect();
        let pods = pods.into_iter().map(|(_, id)| id).collect();
        Self { draft, pods, seconds, real_nodes, bins, active, refused, passed_over, next_bin: 0, steps: 0 }
    }

    /// From here on runs stop short, and leave pods pending that the scheduler would not.
    pub fn has_given_up(&self) -> bool {
        self.steps > MOST_STEPS
    }

    /// Returns the worth of the pods that stay pending.
    pub fn run(&mut self, problem: &Problem<'a>, waves: &[Wave], timing: Timing) -> f64 {
        for bin in self.bins.drain(self.bins.len().min(self.real_nodes.len())..).rev() {
            self.draft.close(problem, bin.node);
        }
        self.real_nodes.iter().for_each(|node| drop(self.draft.clear(problem, *node)));
        self.bins = self.real_nodes.iter().map(|node| Bin::of(&self.draft, *node)).collect();

        let mut dice = Dice::seeded(timing.0);
        self.passed_over = vec![0; problem.demands.len()];
        self.active.clear();
        self.refused =
            self.queue(problem, timing, &mut dice).chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect();
        for wave in waves {
            // Pods tried between two nodes: from none up to the whole queue, on a log scale.
            let pace = ((1.0 + 4.0 * self.refused_pods() as f64).powf(timing.slowness()) - 1.0) / 2.0;
            let mut turns = 0.0;
            for kind in arrival_order(wave, &mut dice) {
                self.join(problem, kind);
                turns += pace;
                while turns >= 1.0 && self.try_next(problem) {
                    turns -= 1.0;
                }
                turns = turns.fract();
            }
            self.finish_queue(problem);
        }
        problem.worth(&self.draft.left)
    }

    fn queue(&self, problem: &Problem, timing: Timing, dice: &mut Dice) -> Vec<DemandId> {
        let mut queue = self.pods.clone();
        if timing != Timing::ORDERLY {
            let salt = dice.next();
            for second in &self.seconds {
                queue[second.clone()].sort_by_key(|id| Dice::seeded(salt ^ *id as u64).next());
            }
        }
        // Often the queue is still at its start.
        if !timing.0.is_multiple_of(3) {
            queue.rotate_left((timing.turn() * self.pods.len() as f64) as usize);
        }
        queue.sort_by_key(|id| std::cmp::Reverse(problem.demands[*id].shape.traits.priority));
        queue
    }

    fn refused_pods(&self) -> usize {
        self.refused.iter().map(|(_, count)| count).sum()
    }

    fn join(&mut self, problem: &Problem<'a>, kind: Kind) {
        let Some(offer) = kind.offer() else { return };
        let node = self.draft.open(problem, offer);
        self.draft.slots[node].kind = kind;
        self.bins.push(Bin::of(&self.draft, node));
        self.active.extend(self.refused.drain(..));
    }

    fn finish_queue(&mut self, problem: &Problem<'a>) {
        while self.try_next(problem) {}
        // A pod that spread or affinity refused gets further tries, once others have moved the counts.
        for _ in 0..MOST_RETRIES {
            let before = self.refused_pods();
            self.active.extend(self.refused.drain(..));
            while self.try_next(problem) {}
            if self.refused_pods() == before {
                break;
            }
        }
    }

    /// Returns whether a pod was tried.
    fn try_next(&mut self, problem: &Problem<'a>) -> bool {
        let Some((id, count)) = self.active.pop_front().filter(|_| !self.has_given_up()) else { return false };
        let demand = &problem.demands[id];
        if let Some(index) = self.best_bin(problem, id) {
            let bin = &mut self.bins[index];
            self.draft.put(problem, bin.node, id);
            bin.free.iter_mut().zip(demand.vector).for_each(|(free, needs)| *free -= needs);
            if count > 1 {
                self.active.push_front((id, count - 1));
            }
            return true;
        }
        let is_final =
            |bin: &&Bin| !demand.shape.depends_on_order() || !self.draft.admits_apart_from_order(problem, bin.node, id);
        let passed = self.bins[self.passed_over[id]..].iter().take_while(is_final).count();
        self.passed_over[id] += passed;
        self.steps += if demand.shape.depends_on_order() { STEPS_PER_FILTER * passed } else { 0 };
        match self.refused.last_mut() {
            Some((last, twins)) if *last == id => *twins += count,
            _ => self.refused.push((id, count)),
        }
        true
    }

    fn best_bin(&mut self, problem: &Problem<'a>, id: DemandId) -> Option<usize> {
        let (needs, first) = (&problem.demands[id].vector, self.passed_over[id]);
        let (mut best, mut found, from) = (None::<(f64, usize)>, 0, self.next_bin.clamp(first, self.bins.len()));
        self.steps += 1;
        for index in (from..self.bins.len()).chain(first..from) {
            self.steps += 1;
            let bin = &self.bins[index];
            if needs.iter().zip(&bin.free).any(|(needs, free)| needs > free) {
                continue;
            }
            let score = score(bin, needs);
            if best.is_none_or(|(most, _)| score > most) {
                if !self.draft.admits(problem, bin.node, id, &Outlook::default()) {
                    self.steps += STEPS_PER_FILTER;
                    continue;
                }
                best = Some((score, index));
            }
            (found, self.next_bin) = (found + 1, index + 1);
            if found == SAMPLE {
                break;
            }
        }
        best.map(|(_, index)| index)
    }
}

/// Group after group, or all mixed.
fn arrival_order(wave: &[Kind], dice: &mut Dice) -> Wave {
    let (mut order, is_mixed, salt) = (wave.to_vec(), dice.below(2) == 0, dice.next());
    order.sort_by_cached_key(|kind| match kind.offer() {
        Some(offer) if !is_mixed => Dice::seeded(salt ^ offer as u64).next(),
        _ => dice.next(),
    });
    order
}

/// The default profile's least-allocated and balanced-allocation scores, which weigh the same.
fn score(bin: &Bin, needs: &Vector) -> f64 {
    let (cpu, memory) = ((bin.free[0] - needs[0]) * bin.scale[0], (bin.free[1] - needs[1]) * bin.scale[1]);
    (cpu + memory) / 2.0 - (cpu - memory).abs() / 2.0
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;
    use crate::model::{Snapshot, Time};
    use crate::planner::search::solve;
    use crate::planner::world::World;

    #[test]
    fn names_do_not_pass_for_the_order_of_pods_made_in_one_second() {
        let pods = [("a", 1, 0), ("b", 2, 0), ("c", 3, 1)].map(|(name, cpu, second)| {
            let metadata = json!({"name": name, "creationTimestamp": Time::UNIX_EPOCH.plus(second)});
            json!({"metadata": metadata, "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
        });
        let group = json!({"name": "g", "maxSize": 9, "template": {"allocatable": {"cpu": 8, "memory": "8Gi"}}});
        let snapshot = Snapshot::from_json(&json!({"pods": pods, "nodeGroups": [group]}).to_string()).unwrap();
        let world = World::new(&snapshot, Time::UNIX_EPOCH.plus(60)).unwrap();
        let (problem, start) = Problem::new(&world).unwrap();
        let replay = Replay::new(&problem, &solve(&problem, &start).whole);

        let names = |timing| -> String {
            let queue = replay.queue(&problem, Timing(timing), &mut Dice::seeded(timing));
            queue.iter().map(|id| world.waiting[problem.demands[*id].pods[0]].pod.metadata.name.as_str()).collect()
        };
        let from_the_start: BTreeSet<_> = (0..30).step_by(3).map(names).collect();
        assert_eq!(Vec::from_iter(from_the_start), ["abc", "bac"]);
    }
}
