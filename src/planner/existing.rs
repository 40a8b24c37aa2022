//! The cluster as it stands, and the pending pods that fit it today.

use std::cmp::Reverse;

use super::pending::PendingPod;
use super::problem::Problem;
use super::world::{Standing, World};
use crate::fit::{Amounts, Cluster, NodeId, Outlook};

/// Real nodes get the IDs of their places in the world. `fullNodes` follow, spread over their zones.
pub fn cluster<'a>(problem: &mut Problem<'a>) -> Cluster<'a> {
    let world = problem.world;
    let mut cluster = Cluster::new(&world.rules);
    for real in &world.nodes {
        let node = cluster.add_node(&real.blueprint);
        real.pods.iter().for_each(|(_, shape)| cluster.place(node, *shape));
    }
    for ((group, pool), offers) in world.groups.iter().zip(&mut problem.pools).zip(&world.offers_of) {
        for _ in 0..group.full_nodes() {
            if let Some((offer, size)) = offers.clone().zip(&mut pool.settled_in_zone).min_by_key(|(_, size)| **size) {
                *size += 1;
                cluster.add_node(&world.offers[offer].blueprint);
            }
        }
    }
    cluster
}

/// The scheduler is making room there, so what is on the node now says nothing.
pub fn nominated_node(world: &World, pending: &PendingPod) -> Option<NodeId> {
    let node = world.node_named(&pending.pod.status.nominated_node)?;
    let real = &world.nodes[node];
    (real.standing == Standing::Open && real.blueprint.machine.suits(&world.rules.shape(pending.shape).traits))
        .then_some(node)
}

/// These pods bind before any new node comes, so nothing later in the plan can undo their place.
pub fn place(problem: &mut Problem, cluster: &mut Cluster) {
    let world = problem.world;
    let Some(least) = least_request(problem) else { return };
    let is_open = |node: &NodeId| world.nodes[*node].standing == Standing::Open;
    let mut nodes: Vec<_> =
        (0..world.nodes.len()).filter(is_open).filter(|node| cluster.could_hold(*node, &least)).collect();
    let mut order: Vec<_> =
        (0..problem.demands.len()).filter(|id| !problem.demands[*id].shape.traits.is_hopeless()).collect();
    // Those with the fewest alternatives go first, so that none is refused for room that another did not need.
    order.sort_by_key(|id| {
        let demand = &problem.demands[*id];
        let traits = &demand.shape.traits;
        let is_choosy = traits.node_label_keys().next().is_some() || traits.requests.extended().next().is_some();
        (Reverse(traits.priority), demand.choices > 0, !is_choosy, traits.preempts, Reverse(demand.worth.to_bits()))
    });
    let mut placed = vec![0; problem.demands.len()];
    while !order.is_empty() && !nodes.is_empty() {
        let before = problem.placed_now.len();
        for &id in &order {
            let demand = &problem.demands[id];
            for &node in &nodes {
                while placed[id] < demand.pods.len() && cluster.fits(node, demand.shape, &Outlook::default()) {
                    cluster.place(node, demand.shape_id);
                    problem.placed_now.push((demand.pods[placed[id]], node));
                    placed[id] += 1;
                }
                if placed[id] == demand.pods.len() {
                    break;
                }
            }
        }
        let progressed = problem.placed_now.len() > before;
        order.retain(|id| {
            progressed && problem.demands[*id].shape.depends_on_order() && placed[*id] < problem.demands[*id].pods.len()
        });
        nodes.retain(|node| cluster.could_hold(*node, &least));
    }
    for (demand, placed) in problem.demands.iter_mut().zip(placed) {
        demand.pods.drain(..placed);
    }
    problem.demands.retain(|demand| !demand.pods.is_empty());
}

/// A node without this much is of no use to any pending pod.
pub fn least_request(problem: &Problem) -> Option<Amounts> {
    let mut requests = problem.demands.iter().map(|demand| &demand.shape.traits.requests);
    let mut least = requests.next()?.clone();
    requests.for_each(|other| least.lower_to(other));
    Some(least)
}
