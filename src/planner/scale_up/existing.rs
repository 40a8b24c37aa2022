//! The pending pods that fit the cluster as it is, or will in a moment.

use std::cmp::Reverse;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::fit::{self, Cluster, NodeId, Spread};
use crate::model::k8s::Pod;
use crate::model::{MINUTE, Time};
use crate::planner::inventory::{Availability, ExistingNode, Inventory, PendingPod, PodId, SteeringTarget};
use crate::planner::placement::Placement;
use crate::planner::problem::{Demand, DemandId, ExistingRoom, Problem, Supply, least_request};
use crate::planner::solver::{self, GapChoice, NodeList, Strategy, Task};
use crate::planner::tuning;

/// No node boots faster, so room that is freed within this many seconds comes sooner than a new node would.
const QUICKEST_BOOT: i64 = MINUTE;
/// A pod that has waited this many seconds keeps losing freed room to others, and no longer counts on it.
const LONGEST_WAIT_FOR_FREED_ROOM: i64 = 2 * MINUTE;

/// Adds those of `pods` to the cluster. Also returns the demands of the others.
pub fn use_existing_room<'a>(
    supply: &Supply<'a>,
    cluster: &mut Cluster,
    pods: impl Iterator<Item = PodId>,
) -> (ExistingRoom, Vec<Demand<'a>>) {
    let inventory = supply.inventory;
    let mut room = ExistingRoom::default();
    let mut others = Vec::new();
    for id in pods {
        match nominated_node(inventory, cluster, &inventory.pending[id]) {
            Some(node) => {
                cluster.add_pod(node, inventory.pending[id].shape);
                room.now.push((id, node));
            }
            None => others.push(id),
        }
    }
    let mut demands = demands_of(supply, others.into_iter());

    let ready = (0..inventory.nodes.len()).filter(|node| inventory.nodes[*node].availability == Availability::Ready);
    let unsteered = unsteered(inventory, cluster);
    room.now.extend(place(supply, cluster, &mut demands, ready.clone().collect(), &unsteered));
    room.now.extend(bind_steered_before_new_domains(inventory, cluster, &mut demands));
    room.soon = use_room_of_ending_pods(supply, cluster, &mut demands);
    let is_placeholder: Vec<_> = inventory.pending.iter().map(|pending| pending.is_placeholder).collect();
    if is_placeholder.contains(&true) {
        // A node that holds a placeholder stays, so those go to the busiest nodes.
        let mut ready: Vec<_> = ready.collect();
        ready.sort_by_cached_key(|node| {
            Reverse(inventory.nodes[*node].pods.iter().filter(|it| !it.0.is_node_bound()).count())
        });
        room.now.extend(place(supply, cluster, &mut demands, ready, &is_placeholder));
    }
    leave_split_sets_to_the_search(supply, cluster, &mut room, &mut demands);
    (room, demands)
}

/// One for each shape in each pod set, and for each shape outside them. Displaced pods have their own.
pub fn demands_of<'a>(supply: &Supply<'a>, pods: impl Iterator<Item = PodId>) -> Vec<Demand<'a>> {
    let pending = &supply.inventory.pending;
    let mut lists = IndexMap::<_, Vec<_>, RandomState>::default();
    pods.for_each(|id| {
        lists.entry((pending[id].shape, pending[id].set, pending[id].is_displaced())).or_default().push(id)
    });
    Demand::of_pending(supply, lists.into_values())
}

/// The scheduler is making room there, so what is on the node now says nothing.
fn nominated_node(inventory: &Inventory, cluster: &Cluster, pending: &PendingPod) -> Option<NodeId> {
    let node = inventory.node_named(inventory.steering.schedulers_nomination(pending.pod)?)?;
    let existing = &inventory.nodes[node];
    let pod = &inventory.rules.shape(pending.shape).traits;
    let could_take_it = existing.availability == Availability::Ready && fit::suits(&existing.shape.traits, pod);
    let is_void = || {
        waits_for_a_slow_victim(inventory, existing, pending)
            || is_left_from_steering(inventory, cluster, node, pending)
    };
    (could_take_it && !is_void()).then_some(node)
}

/// A nomination of the caller's looks like the scheduler's if the state was lost, or the write came several plans late.
/// The scheduler's own has room for the pod, or soon a victim that is ending.
fn is_left_from_steering(inventory: &Inventory, cluster: &Cluster, node: NodeId, pending: &PendingPod) -> bool {
    inventory.snapshot.options.steers
        && inventory.now.seconds_since(pending.pod.metadata.created()) >= QUICKEST_BOOT
        && inventory.nodes[node].pods.iter().all(|(other, _)| other.metadata.deleted.is_none())
        && !cluster.misses(node, inventory.rules.shape(pending.shape)).is_empty()
}

/// Whether the pod waits for one that is long past its grace period, or that may take longer to end than a node
/// to boot. Most pods end well before their grace period does, so each gets a moment for that.
fn waits_for_a_slow_victim(inventory: &Inventory, node: &ExistingNode, pending: &PendingPod) -> bool {
    let now = inventory.now;
    let pod = &inventory.rules.shape(pending.shape).traits;
    let has_waited = now.seconds_since(pending.pod.metadata.created()) >= QUICKEST_BOOT;
    let is_slow = |other: &Pod| {
        other.is_long_terminating(now)
            || (has_waited && other.metadata.deleted > Some(now.plus(LONGEST_WAIT_FOR_FREED_ROOM)))
    };
    let stays =
        |other: &Pod| is_slow(other) || (other.metadata.deleted.is_none() && other.spec.priority() >= pod.priority);
    let mut room = node.shape.traits.allocatable.clone();
    for (_, shape) in node.pods.iter().filter(|(other, _)| stays(other)) {
        room.subtract(&inventory.rules.shape(*shape).traits.requests);
    }
    // A victim may also hold a host port, or be one that the pod must avoid.
    let is_quick = |other: &Pod| other.metadata.deleted.is_some() && !is_slow(other);
    let waits_for_no_other = has_waited && !node.pods.iter().any(|(other, _)| is_quick(other));
    node.pods.iter().any(|(other, _)| is_slow(other)) && (waits_for_no_other || !pod.requests.fits_in(&room))
}

/// By pending pod: it is no placeholder, and is not steered, or is steered to a node on which it has no room as things stand.
fn unsteered(inventory: &Inventory, cluster: &Cluster) -> Vec<bool> {
    let is_unsteered = |pending: &PendingPod| match pending.target {
        Some(SteeringTarget::Existing(node)) => !cluster.has_room(node, &inventory.rules.shape(pending.shape).traits),
        target => target.is_none() && !pending.is_placeholder,
    };
    inventory.pending.iter().map(is_unsteered).collect()
}

/// A pod whose spread holds on its Ready target binds there now. Judged with the nodes that have yet to register, each
/// perhaps a further domain, it might seem to need a new node. Without such nodes it is left free for a repair to move.
fn bind_steered_before_new_domains(
    inventory: &Inventory,
    cluster: &mut Cluster,
    demands: &mut Vec<Demand>,
) -> Vec<(PodId, NodeId)> {
    let ready_target = |pod: &PodId| match inventory.pending[*pod].target? {
        SteeringTarget::Existing(node) if inventory.nodes[node].availability == Availability::Ready => {
            Some((*pod, node))
        }
        _ => None,
    };
    let groups = inventory.groups.iter().enumerate().filter(|(_, group)| group.awaits_a_node());
    let coming: Vec<_> = groups.flat_map(|(id, _)| inventory.offerings.of(id)).collect();
    let gets_new_domains = |spread: &Spread| {
        let counter = inventory.rules.counter(spread.counter);
        coming.iter().any(|offering| inventory.offerings[*offering].shape.has_domain(counter))
    };
    let spread =
        demands.iter().filter(|it| it.shape.spread.iter().any(gets_new_domains) && !it.shape.traits.is_hopeless());
    let mut waiting: Vec<_> = spread.flat_map(Demand::pods).filter_map(ready_target).collect();
    let mut bound = Vec::new();
    loop {
        let before = bound.len();
        waiting.retain(|&(pod, node)| {
            let shape = inventory.pending[pod].shape;
            let fits = cluster.misses(node, inventory.rules.shape(shape)).is_empty();
            if fits {
                cluster.add_pod(node, shape);
                bound.push((pod, node));
            }
            !fits
        });
        if bound.len() == before {
            break;
        }
    }
    remove_placed(demands, &bound);
    bound
}

/// As in a rolling update without surge, where each new pod waits for the room of an old one.
fn use_room_of_ending_pods(supply: &Supply, cluster: &mut Cluster, demands: &mut Vec<Demand>) -> Vec<(PodId, NodeId)> {
    let inventory = supply.inventory;
    let can_wait = |pending: &PendingPod| {
        !pending.is_displaced() && inventory.now < pending.pod.metadata.created().plus(LONGEST_WAIT_FOR_FREED_ROOM)
    };
    if !demands.iter().flat_map(Demand::pods).any(|pod| can_wait(&inventory.pending[*pod])) {
        return Vec::new();
    }
    let mut ending = Vec::new();
    for (node, existing) in inventory.nodes.iter().enumerate().filter(|(_, it)| it.availability == Availability::Ready)
    {
        let pods = existing.pods.iter().filter(|(pod, _)| frees_its_room_soon(pod, inventory.now));
        ending.extend(pods.map(|(_, shape)| (node, *shape)));
    }
    let mut nodes: Vec<_> = ending.iter().map(|(node, _)| *node).collect();
    nodes.dedup();
    let mut takes_part = unsteered(inventory, cluster);
    takes_part.iter_mut().zip(&inventory.pending).for_each(|(takes_part, pending)| *takes_part &= can_wait(pending));

    ending.iter().for_each(|(node, shape)| cluster.remove_pod(*node, *shape));
    let placed = place(supply, cluster, demands, nodes, &takes_part);
    // To all other pods that room is still taken.
    ending.iter().for_each(|(node, shape)| cluster.add_pod(*node, *shape));
    placed
}

fn frees_its_room_soon(pod: &Pod, now: Time) -> bool {
    // These are made again only once they are gone, and then need the room themselves.
    let is_made_again_here = pod.is_node_bound() || pod.is_replaced_once_gone();
    pod.metadata.deleted.is_some_and(|deadline| deadline <= now.plus(QUICKEST_BOOT))
        && !pod.is_long_terminating(now)
        && !is_made_again_here
}

/// First fit may not find so tight a packing as the search that bought a gang's or a request's nodes. The set would then
/// seem short of them, and buy more or let them go. So its pods leave the idle nodes again, for the search to arrange.
fn leave_split_sets_to_the_search<'a>(
    supply: &Supply<'a>,
    cluster: &mut Cluster,
    room: &mut ExistingRoom,
    demands: &mut Vec<Demand<'a>>,
) {
    let Inventory { pending, nodes, .. } = supply.inventory;
    let left_out = demands.iter().filter(|demand| demand.is_servable());
    let split: HashSet<_> = left_out.filter_map(|demand| pending[*demand.pods().first()?].set).collect();
    let must_leave = |(pod, node): &mut (PodId, NodeId)| {
        pending[*pod].set.is_some_and(|set| split.contains(&set)) && nodes[*node].is_empty()
    };
    let leaving: Vec<_> = room.now.extract_if(.., must_leave).collect();
    if !leaving.is_empty() {
        leaving.iter().rev().for_each(|(pod, node)| cluster.remove_pod(*node, pending[*pod].shape));
        let mut pods: Vec<_> = demands.iter().flat_map(Demand::pods).copied().collect();
        pods.extend(leaving.into_iter().map(|(pod, _)| pod));
        pods.sort_unstable();
        *demands = demands_of(supply, pods.into_iter());
    }
}

/// Places the pods that take part on the nodes, and takes them out of their demands. `takes_part` is by pending pod.
fn place(
    supply: &Supply,
    cluster: &mut Cluster,
    demands: &mut Vec<Demand>,
    mut nodes: Vec<NodeId>,
    takes_part: &[bool],
) -> Vec<(PodId, NodeId)> {
    let Some(least) = least_request(demands) else { return Vec::new() };
    nodes.retain(|node| cluster.could_hold(*node, &least));
    if nodes.is_empty() {
        return Vec::new();
    }
    let no_room = ExistingRoom::default();
    let problem = Problem::new(supply, &no_room, demands.clone());
    let places = place_by_priority(&mut Placement::new(&problem, cluster), nodes, takes_part);

    let mut oldest_first: Vec<_> =
        demands.iter().map(|it| it.pods().iter().copied().filter(|pod| takes_part[*pod])).collect();
    let placed: Vec<_> = places.into_iter().filter_map(|(node, id)| Some((oldest_first[id].next()?, node))).collect();
    remove_placed(demands, &placed);
    placed
}

fn remove_placed(demands: &mut Vec<Demand>, placed: &[(PodId, NodeId)]) {
    let placed: HashSet<_> = placed.iter().map(|(pod, _)| *pod).collect();
    demands.iter_mut().for_each(|demand| demand.retain_pods(|pod| !placed.contains(pod)));
    demands.retain(|demand| !demand.pods().is_empty());
}

/// The scheduler keeps a nominated pod's room from pods of the same or a lower priority. So each priority's steered pods
/// hold their room while that priority and the lower ones are placed.
fn place_by_priority<'a>(
    placement: &mut Placement<'_, 'a>,
    nodes: Vec<NodeId>,
    takes_part: &[bool],
) -> Vec<(NodeId, DemandId)> {
    let problem = placement.problem();
    let packing = Strategy::default();
    let among = tuning::scored_nodes_for_drain(problem.inventory.pending.iter().filter(|it| it.is_displaced()).count());
    let scoring = Strategy { gap_choice: GapChoice::Scored { among }, ..Strategy::default() };
    // A drain was begun on the scheduler's choices for its pods, and is reviewed on the same.
    let is_displaced =
        |id: &DemandId| problem.demands[*id].pods().iter().all(|pod| problem.inventory.pending[*pod].is_displaced());
    let mut nodes = NodeList::new(placement, nodes);
    let mut places = Vec::new();
    let mut place = |placement: &mut Placement<'_, 'a>, demands: &[DemandId]| {
        let before = placement.checkpoint();
        let (mut displaced, pending): (Vec<_>, Vec<_>) = demands.iter().copied().partition(is_displaced);
        displaced.sort_by_key(|id| problem.demands[*id].shape.traits.eviction_order());
        for (demands, strategy) in [(&pending, &packing), (&displaced, &scoring)] {
            solver::place(placement, Task { demands, nodes: &mut nodes, may_add_nodes: false, strategy });
        }
        places.extend(placement.pods_put_since(before));
    };
    let mut order = placing_order(problem);
    let mut held = Vec::new();
    let priority = |id: &DemandId| problem.demands[*id].shape.traits.priority;
    for equals in order.chunk_by(|a, b| priority(a) == priority(b)) {
        for &id in equals {
            let demand = &problem.demands[id];
            for pod in demand.pods().iter().filter(|pod| !takes_part[**pod]) {
                match problem.inventory.pending[*pod].target {
                    Some(SteeringTarget::Existing(node))
                        if placement.cluster().has_room(node, &demand.shape.traits) =>
                    {
                        placement.put(node, id);
                        held.push((node, id));
                    }
                    _ => placement.set_aside(id, 1),
                }
            }
        }
        place(placement, equals);
    }
    // A pod may have been waiting for one of a lower priority to join, or to even out its spread.
    order.retain(|id| problem.demands[*id].shape.depends_on_order());
    place(placement, &order);
    held.into_iter().for_each(|(node, id)| placement.take(node, id));
    places
}

/// Those with the fewest alternatives go first, so that none is refused for room that another did not need.
fn placing_order(problem: &Problem) -> Vec<DemandId> {
    let mut order: Vec<_> =
        (0..problem.demands.len()).filter(|id| !problem.demands[*id].shape.traits.is_hopeless()).collect();
    order.sort_by_key(|id| PlacingOrder::of(&problem.demands[*id]));
    order
}

/// The least goes first, and the fields are compared in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PlacingOrder {
    priority: Reverse<i32>,
    could_get_a_new_node: bool,
    takes_any_node: bool,
    could_preempt: bool,
    cost_share: Reverse<u64>,
}

impl PlacingOrder {
    fn of(demand: &Demand) -> Self {
        let traits = &demand.shape.traits;
        Self {
            priority: Reverse(traits.priority),
            could_get_a_new_node: demand.choices > 0,
            takes_any_node: traits.node_label_keys().next().is_none()
                && traits.requests.extended().next().is_none()
                && traits.devices.is_none(),
            could_preempt: traits.preempts,
            cost_share: Reverse(demand.cost_share.to_bits()),
        }
    }
}
