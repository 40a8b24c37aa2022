//! Rules out many existing nodes for a pod at once, where asking each in turn would take long.
//!
//! It keeps every node that the filters would pass, and perhaps others. So the filters still have the last word.

use std::cell::OnceCell;
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::filters::spread::{self, Forecasts};
use super::filters::{node, pod_affinity};
use super::index::Holders;
use super::node_index::NodeIndex;
use super::shapes::{NodeShape, PodShape, Rules};
use super::topology::{CounterId, Domain};
use super::{Cluster, NodeId};
use crate::cancel;

/// The sieve deals with about this many nodes in the time that it takes to ask the filters about one.
pub const SIFTED_PER_STEP: usize = 32;
/// Any of a pod's claims narrows the choice, and each takes a pass over its volumes.
const CLAIMS: usize = 4;

/// Each part is built when it is first needed, and most plans need none.
pub struct Sieve {
    /// By node.
    shapes: Vec<Rc<NodeShape>>,
    /// These are never ruled out.
    exempt: FixedBitSet,
    index: OnceCell<NodeIndex>,
    /// By node needs.
    suitable: Vec<OnceCell<FixedBitSet>>,
    /// By topology key: the nodes in each domain.
    domains: Vec<OnceCell<NodeSets>>,
    /// The nodes that reach each site of free volumes.
    sites: OnceCell<NodeSets>,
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
            sites: OnceCell::new(),
        }
    }

    /// By the filters that look at the node alone.
    pub fn suitable(&self, pod: &PodShape) -> &FixedBitSet {
        self.suitable[pod.node_needs].get_or_init(|| {
            let narrowed =
                self.index.get_or_init(|| NodeIndex::new(self.shapes.iter().map(|it| &it.traits))).narrow(&pod.traits);
            let nodes = narrowed.map_or_else(|| (0..self.shapes.len()).collect(), Holders::into_objects);
            cancel::check();
            let mut suitable = self.exempt.clone();
            suitable.extend(nodes.into_iter().filter(|id| node::suits(&self.shapes[*id].traits, &pod.traits)));
            suitable
        })
    }

    /// By those, and by affinity, spread and free volumes as things stand.
    pub fn possible(&self, cluster: &Cluster, pod: &PodShape, forecasts: &Forecasts) -> FixedBitSet {
        let topology = cluster.topology();
        let rules = topology.rules();
        let occupied = |counter| topology.tally(counter).entries().map(|(domain, _)| domain);
        let nodes_with = |counter| self.nodes_in(rules, counter, occupied(counter));
        let mut possible = self.suitable(pod).clone();
        // Once few nodes are left, asking each is quicker than a pass over a large tally.
        let is_worth_a_pass = |possible: &FixedBitSet, counter| {
            possible.count_ones(..) * SIFTED_PER_STEP > topology.tally(counter).occupied_domains()
        };

        if !pod_affinity::is_first_of_a_series(topology, pod) {
            pod.affinity.iter().for_each(|counter| possible.intersect_with(&nodes_with(rules.broadest(*counter))));
        }
        for sites in pod.traits.volumes.iter().flat_map(|needs| cluster.sites_for_claims(needs)).take(CLAIMS) {
            let by_site = self.sites.get_or_init(|| self.node_sets(|_, shape| shape.volume_sites.iter().copied()));
            possible.intersect_with(&by_site.union_of(sites.ones()));
        }
        // A forecast bounds the sum over all domains, which takes too long to check for each.
        for spread in pod.spread.iter().filter(|spread| !forecasts.contains_key(&spread.counter)) {
            if is_worth_a_pass(&possible, spread.counter) {
                let most = spread::most_in_a_domain(topology, spread) - u32::from(spread.counts_itself);
                let full = topology.tally(spread.counter).entries().filter(|(_, pods)| *pods > most);
                possible.difference_with(&self.nodes_in(rules, spread.counter, full.map(|(domain, _)| domain)));
            }
        }
        let mut repel = |counter: CounterId, exceptions: &mut dyn Iterator<Item = CounterId>| {
            if is_worth_a_pass(&possible, counter) {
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
        let domain_of = |node, shape: &NodeShape| shape.domain(key).map(|domain| domain.of_node(node).index());
        self.domains[key].get_or_init(|| self.node_sets(domain_of)).union_of(domains.map(Domain::index))
    }

    /// `sets_of` numbers the sets that a node is in.
    fn node_sets<'s, Sets: IntoIterator<Item = usize>>(
        &'s self,
        sets_of: impl Fn(NodeId, &'s NodeShape) -> Sets,
    ) -> NodeSets {
        let nodes = self.shapes.iter().enumerate();
        let mut pairs: Vec<_> = nodes
            .flat_map(|(node, shape)| sets_of(node, shape).into_iter().map(move |set| (set, node as u32)))
            .collect();
        pairs.sort_unstable();
        let sets = pairs.last().map_or(0, |(set, _)| set + 1);
        NodeSets {
            starts: (0..=sets).map(|set| pairs.partition_point(|pair| pair.0 < set) as u32).collect(),
            members: pairs.into_iter().map(|(_, node)| node).collect(),
            nodes: self.shapes.len(),
        }
    }
}

/// Numbered sets of nodes, one after another in one array.
#[derive(Clone)]
struct NodeSets {
    /// By set, and once more for the end: an index into `members`.
    starts: Vec<u32>,
    members: Vec<u32>,
    nodes: usize,
}

impl NodeSets {
    fn union_of(&self, sets: impl Iterator<Item = usize>) -> FixedBitSet {
        let mut union = FixedBitSet::with_capacity(self.nodes);
        sets.for_each(|set| {
            if let Some(&[start, end]) = self.starts.get(set..set + 2) {
                self.members[start as usize..end as usize].iter().for_each(|node| union.insert(*node as NodeId));
            }
        });
        union
    }
}
