//! The solver places copies of shapes. This says which pod gets each of those places.

use std::collections::{BTreeMap, VecDeque};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::fit::{CounterId, NodeId};
use crate::planner::inventory::{PodId, SteeringTarget};
use crate::planner::placement::Placement;
use crate::planner::problem::DemandId;

/// The pending pods on each node. A steered pod keeps its place if one of its shape is there, and the oldest of the
/// others get the remaining places.
pub struct Occupants {
    /// By node.
    pub placed: Vec<Vec<PodId>>,
    /// By demand.
    pub refused: Vec<Vec<PodId>>,
}

impl Occupants {
    pub fn of(placement: &Placement) -> Self {
        let problem = placement.problem();
        let pending = &problem.inventory.pending;
        let mut steered = steered_pods(placement);
        let mut placed = vec![Vec::new(); placement.id_bound()];
        let mut is_placed = vec![false; pending.len()];
        let mut open_places = vec![Vec::new(); problem.demands.len()];
        for node in placement.nodes() {
            for &demand in placement.pods_on(node) {
                match placement.target(node).and_then(|target| steered.get_mut(&(demand, target))?.pop_front()) {
                    Some(pod) => {
                        is_placed[pod] = true;
                        placed[node].push(pod);
                    }
                    None => open_places[demand].push(node),
                }
            }
        }
        let refused = open_places.into_iter().enumerate().map(|(demand, mut places)| {
            let mut pods: Vec<_> =
                problem.demands[demand].pods().iter().copied().filter(|it| !is_placed[*it]).collect();
            let refused = pods.split_off(places.len());
            // Such a pod fails on its own node while its zone is ahead. If the zones take turns, none ever is.
            if let Some(spread) = problem.zone_spreads(demand).next() {
                pods.sort_by_key(|pod| pending[*pod].place_in_queue());
                let_domains_take_turns(placement, spread.counter, &mut places);
            }
            places.into_iter().zip(pods).for_each(|(node, pod)| placed[node].push(pod));
            refused
        });
        let refused = refused.collect();
        Self { placed, refused }
    }
}

/// Oldest first.
fn steered_pods(placement: &Placement) -> BTreeMap<(DemandId, SteeringTarget), VecDeque<PodId>> {
    let problem = placement.problem();
    let mut steered = BTreeMap::<_, VecDeque<_>>::new();
    for (id, demand) in problem.demands.iter().enumerate().filter(|(_, demand)| demand.is_steered()) {
        for (pod, target) in
            demand.pods().iter().filter_map(|pod| Some((*pod, problem.inventory.pending[*pod].target?)))
        {
            steered.entry((id, target)).or_default().push_back(pod);
        }
    }
    steered
}

/// Sorts places, whose pods the counter counts already, such that each is in the domain that has the fewest until then.
fn let_domains_take_turns(placement: &Placement, counter: CounterId, places: &mut [NodeId]) {
    let cluster = placement.cluster();
    let mut counts = IndexMap::<_, _, RandomState>::default();
    for &node in places.iter() {
        let count = counts.entry(cluster.domain_of(node, counter)).or_insert(cluster.count_at(node, counter));
        *count = count.saturating_sub(1);
    }
    places.sort_by_cached_key(|node| {
        let entry = counts.entry(cluster.domain_of(*node, counter));
        let turn = entry.index();
        let count = entry.or_default();
        *count += 1;
        (*count, turn)
    });
}
