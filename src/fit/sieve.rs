//! Rules out many existing nodes for a pod at once, where asking each in turn would take long.
//!
//! It keeps every node that the filters would pass, and perhaps others. So the filters still have the last word.

use std::cell::OnceCell;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::filters::spread::{self, Forecasts};
use super::filters::{node, pod_affinity};
use super::index::Holders;
use super::node_index::NodeIndex;
use super::shapes::{NodeDomain, NodeShape, PodShape, Rules};
use super::topology::{CounterId, Domain};
use super::{Cluster, NodeId};

/// Each part is built when it is first needed, and most plans need none.
pub struct Sieve {
    /// By node.
    shapes: Vec<Rc<NodeShape>>,
    /// These are never ruled out.
    exempt: FixedBitSet,
    index: OnceCell<NodeIndex>,
    /// By node needs.
    suitable: Vec<OnceCell<FixedBitSet>>,
    /// By topology key, and then by domain.
    domains: Vec<OnceCell<Vec<SmallVec<[u32; 2]>>>>,
}

impl Sieve {
    /// `nodes` are the first of the cluster, each with whether its own labels and taints decide which pods it takes.
    pub fn new(rules: &Rules, nodes: impl ExactSizeIterator<Item = (Rc<NodeShape>, bool)>) -> Self {
        let mut exempt = FixedBitSet::with_capacity(nodes.len());
        let shapes = nodes.enumerate().map(|(id, (shape, decides))| {
            exempt.set(id, !decides);
            shape
        });
        Self {
            shapes: shapes.collect(),
            exempt,
            index: OnceCell::new(),
            suitable: vec![OnceCell::new(); rules.node_needs],
            domains: vec![OnceCell::new(); rules.keys.len()],
        }
    }

    /// By the filters that look at the node alone.
    pub fn suitable(&self, pod: &PodShape) -> &FixedBitSet {
        self.suitable[pod.node_needs].get_or_init(|| {
            let narrowed = self.index.get_or_init(|| NodeIndex::new(&self.shapes)).narrow(&pod.traits);
            let nodes = narrowed.map_or_else(|| (0..self.shapes.len()).collect(), Holders::into_objects);
            let mut suitable = self.exempt.clone();
            suitable.extend(nodes.into_iter().filter(|id| node::suits(&self.shapes[*id].traits, &pod.traits)));
            suitable
        })
    }

    /// By those, and by affinity, anti-affinity and spread as things stand.
    pub fn possible(&self, cluster: &Cluster, pod: &PodShape, forecasts: &Forecasts) -> FixedBitSet {
        let topology = cluster.topology();
        let rules = topology.rules();
        let occupied = |counter| topology.tally(counter).entries().map(|(domain, _)| domain);
        let nodes_with = |counter| self.nodes_in(rules, counter, occupied(counter));
        let mut possible = self.suitable(pod).clone();

        if !pod_affinity::is_first_of_a_series(topology, pod) {
            pod.affinity.iter().for_each(|counter| possible.intersect_with(&nodes_with(rules.broadest(*counter))));
        }
        // A forecast bounds the sum over all domains, which takes too long to check for each.
        for spread in pod.spread.iter().filter(|spread| !forecasts.contains_key(&spread.counter)) {
            let is_full =
                |pods: u32| !spread::allows(topology, spread, forecasts, pods + u32::from(spread.counts_itself));
            let full = topology.tally(spread.counter).entries().filter(|(_, pods)| is_full(*pods));
            possible.difference_with(&self.nodes_in(rules, spread.counter, full.map(|(domain, _)| domain)));
        }
        let mut repel = |counter: CounterId, exceptions: &mut dyn Iterator<Item = CounterId>| {
            if !possible.is_clear() {
                let mut repelling = nodes_with(counter);
                exceptions.for_each(|exception| repelling.difference_with(&nodes_with(exception)));
                repelling.difference_with(cluster.nodes_with_victims());
                possible.difference_with(&repelling);
            }
        };
        for &counter in &pod.avoids {
            repel(rules.broadest(counter), &mut rules.counter(counter).broader.map(|_| counter).into_iter());
        }
        for &counter in &rules.matches_of(pod).repelled_by {
            repel(counter, &mut pod_affinity::sparing(topology, pod, counter));
        }
        possible.union_with(&self.exempt);
        possible
    }

    /// `domains` are of the counter's key.
    fn nodes_in(&self, rules: &Rules, counter: CounterId, domains: impl Iterator<Item = Domain>) -> FixedBitSet {
        let key = rules.counter(counter).key;
        let by_domain = self.domains[key].get_or_init(|| self.nodes_by_domain(key));
        let mut nodes = FixedBitSet::with_capacity(self.shapes.len());
        for members in domains.filter_map(|domain| by_domain.get(domain.index())) {
            members.iter().for_each(|node| nodes.insert(*node as NodeId));
        }
        nodes
    }

    fn nodes_by_domain(&self, key: usize) -> Vec<SmallVec<[u32; 2]>> {
        let mut by_domain = Vec::new();
        for (node, shape) in self.shapes.iter().enumerate() {
            let domain = match shape.domain(key) {
                None => continue,
                Some(NodeDomain::Own) => Domain::of_node(node),
                Some(NodeDomain::Shared(domain)) => domain,
            };
            by_domain.resize_with(by_domain.len().max(domain.index() + 1), SmallVec::new);
            by_domain[domain.index()].push(node as u32);
        }
        by_domain
    }
}
