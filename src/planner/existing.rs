//! The cluster as it stands, and the pending pods that fit it today or in a moment.

use std::cmp::Reverse;

use super::pending::PendingPod;
use super::problem::{DemandId, Problem};
use super::wishes::Wish;
use super::world::{Standing, World};
use crate::fit::{Amounts, Cluster, NodeId, Outlook, ShapeId};
use crate::model::k8s::Pod;
use crate::model::{MINUTE, Time};

/// No node boots faster, so room that is freed within this many seconds comes sooner than a new node would.
const QUICKEST_BOOT: i64 = MINUTE;
/// A pod that has waited this long keeps losing freed room to others, and no longer counts on it.
const PATIENCE: i64 = 2 * MINUTE;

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
    let node = world.node_named(pending.pod.schedulers_nomination()?)?;
    let real = &world.nodes[node];
    (real.standing == Standing::Open && real.blueprint.machine.suits(&world.rules.shape(pending.shape).traits))
        .then_some(node)
}

/// These pods bind before any new node comes, so nothing later in the plan can undo their place.
pub fn place_now(problem: &mut Problem, cluster: &mut Cluster) {
    let world = problem.world;
    let nodes = (0..world.nodes.len()).filter(|node| world.nodes[*node].standing == Standing::Open).collect();
    let unsteered = unsteered(world, cluster);
    let placed = first_fit(problem, cluster, nodes, |pod| unsteered[pod]);
    problem.placed_now.extend(placed);
}

/// As in a rolling update without surge, where each new pod waits for the room of an old one.
pub fn place_soon(problem: &mut Problem, cluster: &mut Cluster) {
    let world = problem.world;
    let is_young =
        |pending: &PendingPod| !pending.is_displaced() && world.now < pending.pod.metadata.created().plus(PATIENCE);
    if !problem.demands.iter().flat_map(|demand| &demand.pods).any(|pod| is_young(&world.waiting[*pod])) {
        return;
    }
    let open = world.nodes.iter().enumerate().filter(|(_, real)| real.standing == Standing::Open);
    let pods = open.flat_map(|(node, real)| real.pods.iter().map(move |(pod, shape)| (node, *pod, *shape)));
    let ending: Vec<_> = pods.filter(|(_, pod, _)| frees_its_room_soon(pod, world.now)).collect();
    let mut nodes: Vec<_> = ending.iter().map(|(node, ..)| *node).collect();
    nodes.dedup();
    let unsteered = unsteered(world, cluster);
    ending.iter().for_each(|(node, _, shape)| cluster.unplace(*node, *shape));
    problem.placed_soon = first_fit(problem, cluster, nodes, |pod| unsteered[pod] && is_young(&world.waiting[pod]));
    // To all other pods that room is still taken.
    ending.iter().for_each(|(node, _, shape)| cluster.place(*node, *shape));
}

fn frees_its_room_soon(pod: &Pod, now: Time) -> bool {
    // These are made again only once they are gone, and then need the room themselves.
    let has_successor_to_come =
        pod.is_node_bound() || pod.metadata.controller().is_some_and(|it| it.kind == "StatefulSet");
    pod.metadata.deleted.is_some_and(|deadline| deadline <= now.plus(QUICKEST_BOOT))
        && !pod.is_long_terminating(now)
        && !has_successor_to_come
}

/// By waiting pod: it has no wish, or one for a node on which it has no room as things stand.
fn unsteered(world: &World, cluster: &Cluster) -> Vec<bool> {
    let is_unsteered = |pending: &PendingPod| match pending.wish.map(|wish| world.wishes[wish]) {
        Some(Wish::Real(node)) => !cluster.has_room(node, &world.rules.shape(pending.shape).traits),
        wish => wish.is_none(),
    };
    world.waiting.iter().map(is_unsteered).collect()
}

/// Places the eligible pods, and takes them out of their demands.
fn first_fit(
    problem: &mut Problem,
    cluster: &mut Cluster,
    mut nodes: Vec<NodeId>,
    is_eligible: impl Fn(usize) -> bool,
) -> Vec<(usize, NodeId)> {
    let (world, mut placed) = (problem.world, Vec::new());
    let Some(least) = least_request(problem) else { return placed };
    nodes.retain(|node| cluster.could_hold(*node, &least));
    if nodes.is_empty() {
        return placed;
    }
    // The oldest pod of each is last.
    let mut queues: Vec<Vec<_>> = problem
        .demands
        .iter()
        .map(|it| it.pods.iter().rev().copied().filter(|pod| is_eligible(*pod)).collect())
        .collect();
    let (mut order, mut reserved, mut is_first_round) = (placing_order(problem), Vec::new(), true);
    let priority = |id: &DemandId| problem.demands[*id].shape.traits.priority;
    while !order.is_empty() && !nodes.is_empty() {
        let before = placed.len();
        for equals in order.chunk_by(|a, b| priority(a) == priority(b)) {
            if is_first_round {
                equals.iter().for_each(|id| reserve(problem, cluster, *id, &is_eligible, &mut reserved));
            }
            for &id in equals {
                let (demand, queue) = (&problem.demands[id], &mut queues[id]);
                for &node in &nodes {
                    while let Some(pod) = queue.pop_if(|_| cluster.fits(node, demand.shape, &Outlook::default())) {
                        cluster.place(node, demand.shape_id);
                        placed.push((pod, node));
                    }
                    if queue.is_empty() {
                        break;
                    }
                }
            }
        }
        order.retain(|id| {
            placed.len() > before && problem.demands[*id].shape.depends_on_order() && !queues[*id].is_empty()
        });
        nodes.retain(|node| cluster.could_hold(*node, &least));
        is_first_round = false;
    }
    reserved.into_iter().for_each(|(node, shape)| cluster.unplace(node, shape));
    let mut has_place = vec![false; world.waiting.len()];
    placed.iter().for_each(|(pod, _)| has_place[*pod] = true);
    problem.demands.iter_mut().for_each(|demand| demand.pods.retain(|pod| !has_place[*pod]));
    problem.demands.retain(|demand| !demand.pods.is_empty());
    placed
}

/// Those with the fewest alternatives go first, so that none is refused for room that another did not need.
fn placing_order(problem: &Problem) -> Vec<DemandId> {
    let mut order: Vec<_> =
        (0..problem.demands.len()).filter(|id| !problem.demands[*id].shape.traits.is_hopeless()).collect();
    order.sort_by_key(|id| {
        let demand = &problem.demands[*id];
        let traits = &demand.shape.traits;
        let is_choosy = traits.node_label_keys().next().is_some() || traits.requests.extended().next().is_some();
        (Reverse(traits.priority), demand.choices > 0, !is_choosy, traits.preempts, Reverse(demand.worth.to_bits()))
    });
    order
}

/// The scheduler keeps a nominated pod's room from pods of the same or a lower priority.
fn reserve(
    problem: &Problem,
    cluster: &mut Cluster,
    id: DemandId,
    is_eligible: impl Fn(usize) -> bool,
    reserved: &mut Vec<(NodeId, ShapeId)>,
) {
    let (world, demand) = (problem.world, &problem.demands[id]);
    for wish in demand.pods.iter().filter(|pod| !is_eligible(**pod)).filter_map(|pod| world.waiting[*pod].wish) {
        if let Wish::Real(node) = world.wishes[wish]
            && cluster.has_room(node, &demand.shape.traits)
        {
            cluster.place(node, demand.shape_id);
            reserved.push((node, demand.shape_id));
        }
    }
}

/// A node without this much is of no use to any pending pod.
pub fn least_request(problem: &Problem) -> Option<Amounts> {
    let mut requests = problem.demands.iter().map(|demand| &demand.shape.traits.requests);
    let mut least = requests.next()?.clone();
    requests.for_each(|other| least.lower_to(other));
    Some(least)
}
