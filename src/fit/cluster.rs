//! Nodes with their pods, and the verdict of all filters on one more.

use std::ops::ControlFlow::{self, Continue};
use std::sync::Arc;

use smallvec::SmallVec;

use super::tally::{Census, Domain, Tally};
use super::volumes::{Bindings, VolumeId};
use super::{Amounts, CounterId, FirstMiss, Miss, Outlook, Rules, Shape, ShapeId, Traits, Verdict};
use super::{pod_affinity, spread, taints};
use crate::model::k8s::Taint;
use crate::model::{Counts, Labels, Text};

pub type NodeId = usize;

/// The name of a node that does not exist yet, and the value of its hostname label. No real name is like it.
pub const NEW_NODE: &str = "(new node)";

const NO_DOMAIN: Domain = Domain::MAX;
const OWN_DOMAIN: Domain = Domain::MAX - 2;

/// What does not change about a node when pods come and go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Machine {
    pub name: Text,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    pub volume_limits: Counts,
}

impl Machine {
    /// The filters that look only at a node's name, labels and taints.
    pub fn check(&self, traits: &Traits, verdict: &mut impl Verdict) -> ControlFlow<()> {
        taints::check(&traits.tolerations, &self.taints, verdict)?;
        self.check_labels(traits, verdict)
    }

    pub fn check_labels(&self, traits: &Traits, verdict: &mut impl Verdict) -> ControlFlow<()> {
        traits.node_rules.check(&self.name, &self.labels, verdict)?;
        for place in traits.volumes.iter().flat_map(|needs| &needs.places) {
            place.check(self, verdict)?;
        }
        for (_, key) in &traits.affinity {
            verdict.require(self.labels.contains(key), || Miss::NoAffinityKey(key.clone()))?;
        }
        for key in traits.spread.iter().map(|constraint| &constraint.topology_key) {
            verdict.require(self.labels.contains(key), || Miss::NoSpreadKey(key.clone()))?;
        }
        Continue(())
    }

    pub fn suits(&self, traits: &Traits) -> bool {
        self.check(traits, &mut FirstMiss).is_continue()
    }
}

/// A machine, prepared so that adding a copy of it to a cluster is quick.
#[derive(Debug)]
pub struct Blueprint {
    pub machine: Machine,
    /// The pods that every copy starts with.
    pub daemons: Vec<ShapeId>,
    /// What they leave.
    pub room: Amounts,
    domains: SmallVec<[Domain; 4]>,
    /// The spread scopes that include it, in order.
    scopes: Vec<u32>,
}

impl Rules {
    pub fn blueprint(&mut self, machine: Machine, daemons: Vec<ShapeId>) -> Arc<Blueprint> {
        let domains = (0..self.keys.len())
            .map(|key| match machine.labels.get(&self.keys[key]) {
                None => NO_DOMAIN,
                Some(value) if value == NEW_NODE => OWN_DOMAIN,
                Some(value) => self.domain(key, value),
            })
            .collect();
        let scopes = (0..).zip(&self.scopes).filter(|(_, scope)| scope.includes(&machine)).map(|(id, _)| id).collect();
        let mut room = machine.allocatable.clone();
        daemons.iter().for_each(|daemon| room.subtract(&self.shape(*daemon).traits.requests));
        Arc::new(Blueprint { machine, daemons, room, domains, scopes })
    }

    /// Whether a copy of `blueprint` would be, or be in, one of the counter's domains.
    pub fn has_domain(&self, blueprint: &Blueprint, counter: CounterId) -> bool {
        let counter = self.counter(counter);
        blueprint.domains[counter.key] != NO_DOMAIN && blueprint.feeds(counter.scope)
    }

    /// The domain that a copy of `blueprint` would share with other nodes, if it would be counted at all.
    pub fn shared_domain(&self, blueprint: &Blueprint, counter: CounterId) -> Option<Domain> {
        let counter = self.counter(counter);
        Some(blueprint.domains[counter.key]).filter(|domain| *domain < OWN_DOMAIN && blueprint.feeds(counter.scope))
    }
}

impl Blueprint {
    #[inline]
    fn feeds(&self, scope: Option<usize>) -> bool {
        scope.is_none_or(|scope| self.scopes.binary_search(&(scope as u32)).is_ok())
    }
}

/// A pod with host ports or volumes, and the volumes that were chosen for its unbound claims.
#[derive(Clone, Debug)]
pub(super) struct Fixture {
    pub shape: ShapeId,
    pub volumes: Vec<Option<VolumeId>>,
}

#[derive(Clone, Debug)]
pub(super) struct NodeState {
    pub blueprint: Arc<Blueprint>,
    free: Amounts,
    /// Held by expendable pods, and so free to those that may preempt.
    reclaimable: Option<Box<Amounts>>,
    own_domain: Domain,
    pub fixtures: Vec<Fixture>,
}

impl NodeState {
    #[inline]
    fn domain(&self, key: usize) -> Option<Domain> {
        match self.blueprint.domains[key] {
            NO_DOMAIN => None,
            OWN_DOMAIN => Some(self.own_domain),
            domain => Some(domain),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Cluster<'a> {
    rules: &'a Rules,
    nodes: Vec<NodeState>,
    vacant: Vec<NodeId>,
    tallies: Vec<Tally>,
    censuses: Vec<Census>,
    pub(super) bindings: Bindings,
}

impl<'a> Cluster<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        let tally = |scope: Option<_>| if scope.is_some() { Tally::with_smallest() } else { Tally::default() };
        Self {
            rules,
            nodes: Vec::new(),
            vacant: Vec::new(),
            tallies: rules.counters.iter().map(|counter| tally(counter.scope)).collect(),
            censuses: vec![Census::default(); rules.scopes.len()],
            bindings: Bindings::default(),
        }
    }

    pub fn rules(&self) -> &'a Rules {
        self.rules
    }

    /// Reuses the ID of the node that was removed last.
    pub fn add_node(&mut self, blueprint: &Arc<Blueprint>) -> NodeId {
        let id = self.vacant.pop().unwrap_or(self.nodes.len());
        let node = NodeState {
            blueprint: blueprint.clone(),
            free: blueprint.machine.allocatable.clone(),
            reclaimable: None,
            own_domain: 2 * id as Domain + 1,
            fixtures: Vec::new(),
        };
        if id == self.nodes.len() {
            self.nodes.push(node);
        } else {
            self.nodes[id] = node;
        }
        self.update_censuses(id, Census::add);
        blueprint.daemons.iter().for_each(|daemon| self.place(id, *daemon));
        id
    }

    /// The node must hold nothing but its blueprint's daemons.
    pub fn remove_node(&mut self, node: NodeId) {
        let blueprint = self.nodes[node].blueprint.clone();
        blueprint.daemons.iter().for_each(|daemon| self.unplace(node, *daemon));
        self.update_censuses(node, Census::remove);
        self.vacant.push(node);
    }

    fn update_censuses(&mut self, node: NodeId, update: fn(&mut Census, Domain)) {
        let node = &self.nodes[node];
        for scope in node.blueprint.scopes.iter().map(|scope| *scope as usize) {
            if let Some(domain) = node.domain(self.rules.scopes[scope].key) {
                update(&mut self.censuses[scope], domain);
            }
        }
    }

    /// Puts a pod on a node, whether or not it fits.
    pub fn place(&mut self, node: NodeId, id: ShapeId) {
        let traits = &self.rules.shape(id).traits;
        let state = &mut self.nodes[node];
        state.free.subtract(&traits.requests);
        if traits.expendable {
            state.reclaimable.get_or_insert_default().add(&traits.requests);
        }
        if traits.volumes.is_some() || !traits.ports.is_empty() {
            let bind = |needs| self.bindings.bind(self.rules, &state.blueprint.machine, needs);
            state
                .fixtures
                .push(Fixture { shape: id, volumes: traits.volumes.as_deref().map(bind).unwrap_or_default() });
        }
        self.count(node, id);
    }

    pub fn unplace(&mut self, node: NodeId, id: ShapeId) {
        let traits = &self.rules.shape(id).traits;
        let state = &mut self.nodes[node];
        state.free.add(&traits.requests);
        if let Some(reclaimable) = state.reclaimable.as_mut().filter(|_| traits.expendable) {
            reclaimable.subtract(&traits.requests);
        }
        if let Some(index) = state.fixtures.iter().rposition(|fixture| fixture.shape == id) {
            let fixture = state.fixtures.remove(index);
            traits.volumes.iter().for_each(|needs| self.bindings.release(needs, &fixture.volumes));
        }
        self.uncount(node, id);
    }

    /// Shows a placed pod to the topology rules again, after [`Self::uncount`].
    pub fn count(&mut self, node: NodeId, shape: ShapeId) {
        self.update_tallies(node, shape, Tally::add);
    }

    /// Hides a placed pod from the topology rules. It keeps its room.
    pub fn uncount(&mut self, node: NodeId, shape: ShapeId) {
        self.update_tallies(node, shape, Tally::remove);
    }

    #[inline]
    fn update_tallies(&mut self, node: NodeId, shape: ShapeId, update: impl Fn(&mut Tally, Domain)) {
        let (node, shape) = (&self.nodes[node], self.rules.shape(shape));
        for id in self.rules.counters_raised_by(shape) {
            let counter = self.rules.counter(id);
            let counted = counter.scope.is_none() || (!shape.traits.terminating && node.blueprint.feeds(counter.scope));
            if let Some(domain) = node.domain(counter.key).filter(|_| counted) {
                update(&mut self.tallies[id as usize], domain);
            }
        }
    }

    #[inline]
    pub fn has_room(&self, node: NodeId, traits: &Traits) -> bool {
        let node = &self.nodes[node];
        traits.requests.fits_in(&node.free)
            || (node.reclaimable.is_some() && traits.preempts && traits.requests.fits_in(&Self::reclaimed(node)))
    }

    fn reclaimed(node: &NodeState) -> Amounts {
        let mut room = node.free.clone();
        node.reclaimable.iter().for_each(|held| room.add(held));
        room
    }

    /// Whether a pod that asks for `requests` could have room, by preemption if need be.
    pub fn could_hold(&self, node: NodeId, requests: &Amounts) -> bool {
        let node = &self.nodes[node];
        requests.fits_in(&node.free) || (node.reclaimable.is_some() && requests.fits_in(&Self::reclaimed(node)))
    }

    /// Ports, volumes and anti-affinity: the filters that more pods can only make stricter, apart from room.
    pub fn check_neighbours(&self, node: NodeId, shape: &Shape, verdict: &mut impl Verdict) -> ControlFlow<()> {
        let state = &self.nodes[node];
        for port in &shape.traits.ports {
            let taken = self.fixtures(state).flat_map(|other| &other.ports).any(|other| port.clashes_with(other));
            verdict.require(!taken, || Miss::Port(port.clone()))?;
        }
        if let Some(needs) = &shape.traits.volumes {
            self.check_volumes(state, needs, verdict)?;
        }
        pod_affinity::check_anti_affinity(self, state, shape, verdict)
    }

    /// The filters whose verdict depends on the order in which pods and nodes come.
    pub fn check_order(
        &self,
        node: NodeId,
        shape: &Shape,
        outlook: &Outlook,
        verdict: &mut impl Verdict,
    ) -> ControlFlow<()> {
        spread::check(self, &self.nodes[node], shape, outlook, verdict)?;
        pod_affinity::check_affinity(self, &self.nodes[node], shape, verdict)
    }

    /// All filters.
    pub fn fits(&self, node: NodeId, shape: &Shape, outlook: &Outlook) -> bool {
        self.has_room(node, &shape.traits)
            && self.check_neighbours(node, shape, &mut FirstMiss).is_continue()
            && self.check_order(node, shape, outlook, &mut FirstMiss).is_continue()
            && self.blueprint(node).machine.suits(&shape.traits)
    }

    /// Every reason why the pod does not fit.
    pub fn misses(&self, node: NodeId, shape: &Shape) -> Vec<Miss> {
        let mut misses = Vec::new();
        let _ = self.blueprint(node).machine.check(&shape.traits, &mut misses);
        if !self.has_room(node, &shape.traits) {
            for (name, needs) in shape.traits.requests.iter() {
                let free = self.free(node).get(name);
                let _ = misses.require(needs <= free, || Miss::Resource { name: name.into(), needs, free });
            }
        }
        let _ = self.check_neighbours(node, shape, &mut misses);
        let _ = self.check_order(node, shape, &Outlook::default(), &mut misses);
        misses
    }

    #[inline]
    pub fn free(&self, node: NodeId) -> &Amounts {
        &self.nodes[node].free
    }

    pub fn blueprint(&self, node: NodeId) -> &Arc<Blueprint> {
        &self.nodes[node].blueprint
    }

    /// The pods that `counter` counts in the node's domain.
    pub fn count_at(&self, node: NodeId, counter: CounterId) -> u32 {
        self.domain_of(&self.nodes[node], counter).map_or(0, |domain| self.tally(counter).get(domain))
    }

    #[inline]
    pub fn tally(&self, counter: CounterId) -> &Tally {
        &self.tallies[counter as usize]
    }

    /// For the counter of a spread constraint.
    pub fn census(&self, counter: CounterId) -> &Census {
        &self.censuses[self.rules.counter(counter).scope.unwrap_or_default()]
    }

    #[inline]
    pub(super) fn domain_of(&self, node: &NodeState, counter: CounterId) -> Option<Domain> {
        node.domain(self.rules.counter(counter).key)
    }

    pub(super) fn fixtures(&self, node: &NodeState) -> impl Iterator<Item = &'a Traits> + Clone {
        let rules = self.rules;
        node.fixtures.iter().map(move |fixture| &rules.shape(fixture.shape).traits)
    }
}
