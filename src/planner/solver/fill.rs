//! Fills one node from the pods that still wait.

use std::cmp::Reverse;

use super::waiting::Waiting;
use crate::fit::{Forecasts, NodeId};
use crate::planner::placement::{Checkpoint, Placement};
use crate::planner::problem::{DemandId, Problem, Resource, Size};
use crate::planner::tuning;

/// Pod slots seldom run out, so in a pod's size they only break ties.
const POD_SLOT_WEIGHT: f64 = 0.01;
/// Dropping served demands from the queue takes a pass over it, so that waits until one in this many is served.
const PRUNING_RATIO: usize = 64;

pub struct Filler {
    /// Largest first.
    queue: Vec<Queued>,
    /// Roughly how many in the queue have no pod left.
    served: usize,
    /// Demands that allow one pod on a node, and so must start early to find enough nodes. Most pods first.
    one_per_node: Vec<DemandId>,
    /// They weigh a size into one number, such that a pod never fits a room of a smaller number.
    weights: Size,
    /// What the waiting pods ask for in all.
    total: Size,
}

#[derive(Clone, Copy)]
struct Queued {
    demand: DemandId,
    /// Its size as one number.
    weight: f64,
    /// A pod with a high value for its size is hard to place cheaply, and is taken sooner.
    appeal: f64,
}

/// How far one fill has read the queue.
#[derive(Default)]
struct Window {
    /// The largest demands that fit what is left of the node.
    demands: Vec<Queued>,
    next: usize,
    scanned: usize,
}

impl Filler {
    pub fn new(placement: &Placement, waiting: &Waiting) -> Self {
        let problem = placement.problem();
        let demands = waiting.order.iter().copied().filter(|id| placement.unplaced(*id) > 0);
        let total: Size = demands.clone().map(|id| problem.demands[id].size * placement.unplaced(id) as f64).sum();
        let weights = Size::from_fn(|resource| match resource {
            _ if total[resource] == 0.0 => 0.0,
            Resource::PodSlots => POD_SLOT_WEIGHT / total[resource],
            _ => 1.0 / total[resource],
        });
        let queued = |demand: DemandId| {
            let weight = problem.demands[demand].size.weighed(&weights);
            Queued { demand, weight, appeal: waiting.strategy.values.get(demand).map_or(1.0, |value| value / weight) }
        };
        let mut queue: Vec<_> = demands.clone().map(queued).collect();
        queue.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let forecasts = &waiting.strategy.forecasts;
        let mut one_per_node: Vec<_> =
            demands.filter(|id| placement.unplaced(*id) > 1 && is_one_per_node(problem, *id, forecasts)).collect();
        one_per_node.sort_by_key(|id| Reverse(placement.unplaced(*id)));
        Self { queue, served: 0, one_per_node, weights, total }
    }

    /// Call after pods were placed for good.
    pub fn note_pods_put_since(&mut self, placement: &Placement, since: Checkpoint) {
        for (_, id) in placement.pods_put_since(since) {
            self.total -= placement.problem().demands[id].size;
            self.served += usize::from(placement.unplaced(id) == 0);
        }
        if self.served > self.queue.len() / PRUNING_RATIO {
            self.served = 0;
            self.queue.retain(|queued| placement.unplaced(queued.demand) > 0);
            self.one_per_node.retain(|id| placement.unplaced(*id) > 0);
        }
    }

    /// Takes, again and again, the pod that leaves the least and the most even remainder.
    pub fn fill(&self, placement: &mut Placement, waiting: &mut Waiting, node: NodeId) {
        let room = Size::of(&placement.cluster().shape(node).room);
        let nodes_by_resource = Size::from_fn(|it| if room[it] > 0.0 { self.total[it] / room[it] } else { 0.0 });
        let nodes_to_come = nodes_by_resource.largest().max(f64::MIN_POSITIVE);
        for &id in self.one_per_node.iter().take(tuning::FILL_ONE_PER_NODE_DEMANDS) {
            let needs_many_nodes = 2.0 * placement.unplaced(id) as f64 >= nodes_to_come;
            if needs_many_nodes && !waiting.leads(placement, id) && waiting.can_put(placement, node, id) {
                waiting.put(placement, node, id);
            }
        }
        // Storage and pod slots matter only as far as they are what the nodes will run out of.
        let importance = Size::from_fn(|resource| match resource {
            _ if room[resource] == 0.0 => 0.0,
            _ if resource.is_main() => room[resource].powi(-2),
            _ => ((nodes_by_resource[resource] / nodes_to_come).powi(2) / room[resource]).powi(2),
        });

        let mut window = Window { demands: Vec::with_capacity(tuning::FILL_WINDOW), ..Window::default() };
        let mut refusals = 0;
        while refusals < tuning::FILL_REFUSALS {
            let cluster = placement.cluster();
            let free = Size::of(cluster.room_after_preemption(node).as_ref().unwrap_or(cluster.free(node)));
            self.advance(&mut window, placement, waiting, &free);
            let mut best: Option<(f64, usize)> = None;
            for (index, queued) in window.demands.iter().enumerate() {
                let needs = &placement.problem().demands[queued.demand].size;
                // By how much the pod lowers the sum of the squares of what is free.
                let gain =
                    Size::from_fn(|it| needs[it] * (2.0 * free[it] - needs[it])).weighed(&importance) * queued.appeal;
                if best.is_none_or(|(most, _)| gain > most) {
                    best = Some((gain, index));
                }
            }
            waiting.count_steps(window.demands.len());
            let Some((_, index)) = best else { break };
            let demand = window.demands[index].demand;
            if waiting.can_put(placement, node, demand) {
                waiting.put(placement, node, demand);
                refusals = 0;
            } else {
                window.demands.remove(index);
                refusals += 1;
            }
        }
        waiting.count_steps(window.scanned);
    }

    /// Drops the demands that no longer fit `free` from the window, and tops it up with smaller ones.
    fn advance(&self, window: &mut Window, placement: &Placement, waiting: &Waiting, free: &Size) {
        let fits = |id: DemandId| placement.problem().demands[id].size.fits_in(free) && placement.unplaced(id) > 0;
        window.demands.retain(|queued| fits(queued.demand));
        let free_weight = free.weighed(&self.weights) * (1.0 + 1e-9);
        window.next += self.queue[window.next..].partition_point(|queued| queued.weight > free_weight);
        while window.demands.len() < tuning::FILL_WINDOW
            && window.next < self.queue.len()
            && window.scanned < tuning::FILL_SCAN_LIMIT
        {
            let queued = self.queue[window.next];
            if fits(queued.demand) && !waiting.leads(placement, queued.demand) {
                window.demands.push(queued);
            }
            // A long queue is sampled, so that the scan still reaches the small pods.
            let stride = 1 + (self.queue.len() - window.next) / (tuning::FILL_SCAN_LIMIT - window.scanned) / 2;
            window.next = self.queue.len().min(window.next + stride);
            window.scanned += 1;
        }
    }
}

/// Fills the node in the task's order instead, for when nodes are scarce and that order says who deserves one.
pub fn fill_in_order(placement: &mut Placement, waiting: &mut Waiting, node: NodeId) {
    let mut left_waiting = 0;
    for &demand in waiting.order {
        while waiting.can_put(placement, node, demand) {
            waiting.put(placement, node, demand);
        }
        left_waiting += usize::from(placement.unplaced(demand) > 0);
        if left_waiting > tuning::FILL_SCAN_LIMIT {
            break;
        }
    }
}

fn is_one_per_node(problem: &Problem, demand: DemandId, forecasts: &Forecasts) -> bool {
    let rules = &problem.inventory.rules;
    let pod = problem.demands[demand].shape;
    let mut counters = pod.avoids.iter().chain(pod.spread.iter().map(|spread| &spread.counter));
    pod.spread.iter().any(|spread| forecasts.get(&spread.counter).is_some_and(|forecast| forecast.keeps_apart))
        || !pod.traits.ports.is_empty()
        || counters.any(|counter| rules.is_per_node(*counter) && rules.counts(*counter, pod))
}
