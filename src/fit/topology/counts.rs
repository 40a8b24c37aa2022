//! Every counter's present counts in one cluster.

use std::rc::Rc;

use super::{CounterId, Domain, Tally};
use crate::fit::shapes::{NodeShape, Rules, ShapeId, Spread};

/// Where one node of a cluster is.
#[derive(Debug)]
pub struct Location {
    pub shape: Rc<NodeShape>,
    pub node: usize,
}

impl Location {
    #[inline]
    fn domain(&self, key: usize) -> Option<Domain> {
        self.shape.domain(key).map(|domain| domain.of_node(self.node))
    }
}

#[derive(Debug)]
pub struct Topology {
    rules: Rc<Rules>,
    /// By counter.
    tallies: Vec<Tally>,
    /// By spread scope: its nodes.
    censuses: Vec<Tally>,
}

impl Topology {
    pub fn new(rules: Rc<Rules>) -> Self {
        let tallies =
            rules.counters.iter().map(|it| if it.is_of_spread() { Tally::with_smallest() } else { Tally::default() });
        Self { tallies: tallies.collect(), censuses: vec![Tally::default(); rules.scopes.len()], rules }
    }

    #[inline]
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn add_node(&mut self, node: &Location) {
        self.update_censuses(node, Tally::add);
    }

    pub fn remove_node(&mut self, node: &Location) {
        self.update_censuses(node, Tally::remove);
    }

    fn update_censuses(&mut self, node: &Location, update: fn(&mut Tally, Domain)) {
        for scope in node.shape.scopes.iter().map(|scope| *scope as usize) {
            if let Some(domain) = node.domain(self.rules.scopes[scope].key) {
                update(&mut self.censuses[scope], domain);
            }
        }
    }

    pub fn add_pod(&mut self, node: &Location, pod: ShapeId) {
        self.update_tallies(node, pod, Tally::add);
    }

    pub fn remove_pod(&mut self, node: &Location, pod: ShapeId) {
        self.update_tallies(node, pod, Tally::remove);
    }

    #[inline]
    fn update_tallies(&mut self, node: &Location, pod: ShapeId, update: impl Fn(&mut Tally, Domain)) {
        let pod = self.rules.shape(pod);
        for id in self.rules.counters_raised_by(pod) {
            let counter = self.rules.counter(id);
            let is_counted = !counter.is_of_spread() || (!pod.traits.terminating && node.shape.is_in_scope_of(counter));
            if let Some(domain) = node.domain(counter.key).filter(|_| is_counted) {
                update(&mut self.tallies[id as usize], domain);
            }
        }
    }

    #[inline]
    pub fn domain_of(&self, node: &Location, counter: CounterId) -> Option<Domain> {
        node.domain(self.rules.counter(counter).key)
    }

    /// The pods that the counter counts in the node's domain.
    #[inline]
    pub fn count_at(&self, node: &Location, counter: CounterId) -> u32 {
        self.domain_of(node, counter).map_or(0, |domain| self.count_in(domain, counter))
    }

    #[inline]
    pub fn count_in(&self, domain: Domain, counter: CounterId) -> u32 {
        self.count_by(counter, |counter| self.tally(counter).get(domain))
    }

    /// The pods that the counter counts, given those in each tally.
    #[inline]
    pub fn count_by(&self, counter: CounterId, tallied: impl Fn(CounterId) -> u32) -> u32 {
        match self.rules.counter(counter).broader {
            None => tallied(counter),
            Some(broader) => tallied(broader) - tallied(counter),
        }
    }

    /// Whether the counter counts a pod in any domain.
    #[inline]
    pub fn counts_any(&self, counter: CounterId) -> bool {
        self.count_by(counter, |counter| self.tally(counter).total()) > 0
    }

    /// How many domains have a pod that the counter counts.
    pub fn occupied_domains(&self, counter: CounterId) -> usize {
        let own = self.tally(counter);
        let Some(broader) = self.rules.counter(counter).broader.map(|it| self.tally(it)) else {
            return own.occupied_domains();
        };
        broader.occupied_domains()
            - own.entries().filter(|(domain, excluded)| broader.get(*domain) == *excluded).count()
    }

    /// These are the counter's counts only if it has no broader one, as a spread's never has.
    #[inline]
    pub fn tally(&self, counter: CounterId) -> &Tally {
        &self.tallies[counter as usize]
    }

    /// The nodes that count for a spread constraint.
    pub fn census(&self, counter: CounterId) -> &Tally {
        &self.censuses[self.rules.counter(counter).scope.unwrap_or_default()]
    }

    /// The count that the constraint's skew is measured from.
    pub fn least(&self, spread: &Spread) -> u32 {
        let tally = self.tally(spread.counter);
        let domains = self.census(spread.counter).occupied_domains();
        if domains < spread.min_domains as usize || tally.occupied_domains() < domains { 0 } else { tally.smallest() }
    }
}
