//! Nodes with their pods, and the answer of all filters for one more.

use std::ops::ControlFlow;
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::bindings::Bindings;
use super::devices::{Holdings, Pairing};
use super::filters::spread::Forecasts;
use super::filters::{self, FirstMiss, MOST_OF_A_KIND, Miss, MissSink, pod_affinity, ports, spread, volumes};
use super::shapes::{NodeShape, PodShape, PodTraits, Rules, ShapeId, VolumeId, VolumeNeeds};
use super::topology::{CounterId, Domain, Location, Topology, affinity_depths};
use super::{Amounts, DEVICES};
use crate::cancel;

pub type NodeId = usize;

/// A node with its pods, like the scheduler's type of the same name.
#[derive(Debug)]
struct NodeInfo {
    location: Location,
    free: Amounts,
    victims: Option<Box<Victims>>,
    port_and_volume_uses: Vec<PortAndVolumeUse>,
}

/// A node's expendable pods. They make way for any pod that may preempt.
#[derive(Debug, Default)]
struct Victims {
    pods: Vec<ShapeId>,
    requests: Amounts,
}

/// A pod that has host ports or volumes. Other pods matter only by their requests and counts, and are not listed.
#[derive(Debug)]
struct PortAndVolumeUse {
    pod: ShapeId,
    /// For each of its unbound claims, the volume that was chosen, or `None` for a new one.
    chosen_volumes: Vec<Option<VolumeId>>,
}

impl NodeInfo {
    #[inline]
    fn has_room_after_preemption(&self, requests: &Amounts) -> bool {
        self.victims.is_some() && self.room_after_preemption().is_some_and(|room| requests.fits_in(&room))
    }

    #[inline]
    fn room_after_preemption(&self) -> Option<Amounts> {
        let mut room = self.victims.as_ref()?.requests.clone();
        room.add(&self.free);
        Some(room)
    }
}

#[derive(Debug)]
pub struct Cluster {
    rules: Rc<Rules>,
    nodes: Vec<NodeInfo>,
    /// The IDs of removed nodes.
    vacant: Vec<NodeId>,
    topology: Topology,
    bindings: Bindings,
    devices: Holdings,
    /// The nodes that have had an expendable pod.
    with_victims: FixedBitSet,
}

impl Cluster {
    pub fn new(rules: &Rc<Rules>) -> Self {
        Self {
            rules: rules.clone(),
            nodes: Vec::new(),
            vacant: Vec::new(),
            topology: Topology::new(rules.clone()),
            bindings: Bindings::default(),
            devices: Holdings::new(&rules.devices),
            with_victims: FixedBitSet::new(),
        }
    }

    /// The ID of the node that was removed last is used first. So undoing changes in reverse order restores all IDs.
    pub fn next_id(&self) -> NodeId {
        self.vacant.last().copied().unwrap_or(self.nodes.len())
    }

    pub fn add_node(&mut self, shape: &Rc<NodeShape>) -> NodeId {
        cancel::check();
        let id = self.next_id();
        self.vacant.pop();
        let mut free = shape.traits.allocatable.clone();
        free.subtract(&shape.plain_daemon_requests);
        let node = NodeInfo {
            location: Location { shape: shape.clone(), node: id },
            free,
            victims: None,
            port_and_volume_uses: Vec::new(),
        };
        self.topology.add_node(&node.location);
        if id == self.nodes.len() {
            self.nodes.push(node);
        } else {
            self.nodes[id] = node;
        }
        shape.devices.iter().for_each(|devices| self.devices.add_node(id, devices));
        shape.tracked_daemons.iter().for_each(|daemon| self.add_pod(id, *daemon));
        self.devices.forget_unserved(id);
        id
    }

    /// The node must hold nothing but its shape's daemons.
    pub fn remove_node(&mut self, node: NodeId) {
        let shape = self.nodes[node].location.shape.clone();
        shape.tracked_daemons.iter().rev().for_each(|daemon| self.remove_pod(node, *daemon));
        self.topology.remove_node(&self.nodes[node].location);
        self.devices.remove_node(node);
        self.vacant.push(node);
    }

    /// Puts a pod on a node, whether or not it fits.
    pub fn add_pod(&mut self, node: NodeId, pod: ShapeId) {
        let traits = &self.rules.shape(pod).traits;
        if traits.expendable {
            self.with_victims.grow_and_insert(node);
        }
        let node = &mut self.nodes[node];
        node.free.subtract(&traits.requests);
        if traits.expendable {
            let victims = node.victims.get_or_insert_default();
            victims.pods.push(pod);
            victims.requests.add(&traits.requests);
        }
        if traits.has_ports_or_volumes() {
            let bind = |needs| self.bindings.bind(&self.rules, &node.location.shape, needs);
            let chosen_volumes = traits.volumes.as_deref().map(bind).unwrap_or_default();
            node.port_and_volume_uses.push(PortAndVolumeUse { pod, chosen_volumes });
        }
        if let Some(pairing) = pairing(&self.rules, &node.location, traits) {
            self.devices.add_pod(&pairing, pod);
        }
        self.topology.add_pod(&node.location, pod);
    }

    pub fn remove_pod(&mut self, node: NodeId, pod: ShapeId) {
        let traits = &self.rules.shape(pod).traits;
        let node = &mut self.nodes[node];
        node.free.add(&traits.requests);
        if let Some(victims) = &mut node.victims
            && let Some(index) = victims.pods.iter().rposition(|victim| *victim == pod)
        {
            victims.pods.remove(index);
            victims.requests.subtract(&traits.requests);
        }
        if let Some(index) = node.port_and_volume_uses.iter().rposition(|it| it.pod == pod) {
            let ended = node.port_and_volume_uses.remove(index);
            traits.volumes.iter().for_each(|needs| self.bindings.release(needs, &ended.chosen_volumes));
        }
        if let Some(pairing) = pairing(&self.rules, &node.location, traits) {
            self.devices.remove_pod(&pairing, pod);
        }
        self.topology.remove_pod(&node.location, pod);
    }

    #[inline]
    pub fn free(&self, node: NodeId) -> &Amounts {
        &self.nodes[node].free
    }

    #[inline]
    pub fn shape(&self, node: NodeId) -> &NodeShape {
        &self.nodes[node].location.shape
    }

    /// `None` if the node has no expendable pods.
    #[inline]
    pub fn room_after_preemption(&self, node: NodeId) -> Option<Amounts> {
        self.nodes[node].room_after_preemption()
    }

    /// The pods that the counter counts in the node's domain.
    #[inline]
    pub fn count_at(&self, node: NodeId, counter: CounterId) -> u32 {
        self.topology.count_at(&self.nodes[node].location, counter)
    }

    pub fn domain_of(&self, node: NodeId, counter: CounterId) -> Option<Domain> {
        self.topology.domain_of(&self.nodes[node].location, counter)
    }

    /// `pods` are all that are on the node. The shape must have the same resources.
    pub fn reshape(&mut self, node: NodeId, shape: &Rc<NodeShape>, pods: impl Iterator<Item = ShapeId> + Clone) {
        let location = &mut self.nodes[node].location;
        pods.clone().for_each(|pod| self.topology.remove_pod(location, pod));
        self.topology.remove_node(location);
        location.shape = shape.clone();
        self.topology.add_node(location);
        pods.for_each(|pod| self.topology.add_pod(location, pod));
    }

    /// For each claim that needs an existing volume, the sites that have one left for it.
    pub(super) fn sites_for_claims(&self, needs: &VolumeNeeds) -> impl Iterator<Item = FixedBitSet> {
        needs.delayed.iter().filter_map(|claim| self.bindings.sites_for(&self.rules, claim))
    }

    /// It may hold others too.
    pub(super) fn nodes_with_victims(&self) -> &FixedBitSet {
        &self.with_victims
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// NodeResourcesFit.
    #[inline]
    pub fn has_room(&self, node: NodeId, pod: &PodTraits) -> bool {
        let node = &self.nodes[node];
        pod.requests.fits_in(&node.free) || (pod.preempts && node.has_room_after_preemption(&pod.requests))
    }

    /// Whether some pod that asks for `requests` could have room, by preemption if need be.
    pub fn could_hold(&self, node: NodeId, requests: &Amounts) -> bool {
        let node = &self.nodes[node];
        requests.fits_in(&node.free) || node.has_room_after_preemption(requests)
    }

    /// Ports, volumes, devices and anti-affinity: the filters that more pods can only make stricter, apart from room.
    pub fn check_neighbours(&self, node: NodeId, pod: &PodShape, misses: &mut impl MissSink) -> ControlFlow<()> {
        let node = &self.nodes[node];
        let Some(victims) = node.victims.as_ref().filter(|_| pod.traits.preempts) else {
            return self.check_neighbours_without(node, pod, &[], misses);
        };
        let needs_no_victim = pod.traits.requests.fits_in(&node.free)
            && self.check_neighbours_without(node, pod, &[], &mut FirstMiss).is_continue();
        if needs_no_victim {
            return ControlFlow::Continue(());
        }
        // The scheduler preempts only where the pod would pass with all possible victims gone.
        self.check_neighbours_without(node, pod, &victims.pods, misses)?;
        pod_affinity::check_companions_stay(&self.topology, &node.location, pod, &victims.pods, misses)
    }

    fn check_neighbours_without(
        &self,
        node: &NodeInfo,
        pod: &PodShape,
        victims: &[ShapeId],
        misses: &mut impl MissSink,
    ) -> ControlFlow<()> {
        self.check_ports_and_attachments(node, &pod.traits, victims, misses)?;
        if let Some(needs) = &pod.traits.volumes {
            volumes::check_claims(&self.rules, &self.bindings, &node.location.shape, needs, misses)?;
        }
        // Preemption frees no device.
        if let Some(pairing) = pairing(&self.rules, &node.location, &pod.traits) {
            misses.require(self.devices.can_serve(&pairing), || Miss::Device(Box::new(self.devices.miss(&pairing))))?;
        }
        pod_affinity::check_anti_affinity(&self.topology, &node.location, pod, victims, misses)
    }

    /// If this is false, it stays false until a pod is taken off this node.
    pub fn could_have_ports_and_attachments(&self, node: NodeId, pod: &PodTraits) -> bool {
        let node = &self.nodes[node];
        let passes = |victims| self.check_ports_and_attachments(node, pod, victims, &mut FirstMiss).is_continue();
        passes(&[]) || node.victims.as_ref().is_some_and(|victims| passes(&victims.pods))
    }

    #[inline]
    fn check_ports_and_attachments(
        &self,
        node: &NodeInfo,
        pod: &PodTraits,
        victims: &[ShapeId],
        misses: &mut impl MissSink,
    ) -> ControlFlow<()> {
        let staying = node.port_and_volume_uses.iter().filter(|it| !victims.contains(&it.pod));
        let present = staying.map(|it| &self.rules.shape(it.pod).traits);
        ports::check(pod, present.clone(), misses)?;
        let Some(needs) = &pod.volumes else { return ControlFlow::Continue(()) };
        let present = present.filter_map(|other| other.volumes.as_deref());
        volumes::check_attachments(&node.location.shape.traits, needs, present, misses)
    }

    /// Spread and affinity: the filters whose answer depends on the order in which pods and nodes come.
    pub fn check_order(
        &self,
        node: NodeId,
        pod: &PodShape,
        forecasts: &Forecasts,
        misses: &mut impl MissSink,
    ) -> ControlFlow<()> {
        let node = &self.nodes[node].location;
        spread::check(&self.topology, node, pod, forecasts, misses)?;
        pod_affinity::check_affinity(&self.topology, node, pod, misses)
    }

    /// Every reason why the pod does not fit, from all filters.
    pub fn misses(&self, node: NodeId, pod: &PodShape) -> Vec<Miss> {
        cancel::check();
        let mut misses = Vec::new();
        let _ = filters::node::check(&self.shape(node).traits, &pod.traits, &mut misses);
        if !self.has_room(node, &pod.traits) {
            let amounts = pod.traits.requests.iter().map(|(name, needs)| (name, needs, self.free(node).get(name)));
            let short = amounts.filter(|(name, needs, free)| needs > free && *name != DEVICES).take(MOST_OF_A_KIND);
            misses.extend(short.map(|(name, needs, free)| Miss::Resource { name: name.into(), needs, free }));
        }
        let _ = self.check_neighbours(node, pod, &mut misses);
        let _ = self.check_order(node, pod, &Forecasts::default(), &mut misses);
        misses
    }

    /// `pods` are on their nodes already. This lets them arrive again with every node present, retrying as the scheduler
    /// would, and returns the indices of those that never pass spread and affinity. The cluster is left as it was.
    pub fn never_in_order(&mut self, pods: &[(NodeId, ShapeId)]) -> Vec<usize> {
        let mut waiting = Vec::with_capacity(pods.len());
        for (index, &(node, pod)) in pods.iter().enumerate().rev() {
            let location = &self.nodes[node].location;
            self.topology.remove_pod(location, pod);
            // The first pod of every domain goes before any second one, so that most pass at their first try.
            let ahead = self.rules.shape(pod).spread.iter().map(|it| self.topology.count_at(location, it.counter));
            waiting.push((ahead.sum::<u32>(), index));
        }
        let shapes: Vec<_> = pods.iter().map(|(_, pod)| self.rules.shape(*pod)).collect();
        let depths = affinity_depths(&self.topology, &shapes);
        waiting.sort_unstable_by_key(|&(ahead, index)| (depths[index], ahead, index));
        let exact = Forecasts::default();
        loop {
            cancel::check();
            let before = waiting.len();
            waiting.retain(|&(_, index)| {
                let (node, pod) = pods[index];
                let passes = self.check_order(node, self.rules.shape(pod), &exact, &mut FirstMiss).is_continue();
                if passes {
                    self.topology.add_pod(&self.nodes[node].location, pod);
                }
                !passes
            });
            if waiting.len() == before {
                break;
            }
        }
        for &(_, index) in &waiting {
            let (node, pod) = pods[index];
            self.topology.add_pod(&self.nodes[node].location, pod);
        }
        waiting.into_iter().map(|(_, index)| index).collect()
    }
}

/// `None` if the pod would neither get nor hold a device there.
#[inline]
fn pairing<'p>(rules: &'p Rules, node: &'p Location, pod: &'p PodTraits) -> Option<Pairing<'p>> {
    let (devices, needs) = (node.shape.devices.as_deref(), pod.devices.as_deref());
    Some(Pairing { rules: &rules.devices, node: node.node, devices, needs, requests: &pod.requests })
        .filter(Pairing::involves_devices)
}
