//! Shapes, compiled: each selector is matched once against each kind of pod, never again while planning.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::Traits;
use super::node_affinity::NodeRules;
use super::pod_affinity::PodMatcher;
use super::spread::{Scope, Spread};
use super::tally::Domain;
use crate::model::k8s::{InclusionPolicy, NodeSelector, Operator, SpreadConstraint};
use crate::model::{Labels, Text};

pub type ShapeId = u32;
pub type CounterId = u32;

#[derive(Debug)]
pub struct Shape {
    pub traits: Traits,
    peer: usize,
    /// One for each affinity term, counting the pods that match all of them.
    pub affinity: Vec<CounterId>,
    pub attracts_itself: bool,
    /// The pods that its anti-affinity terms match.
    pub avoids: Vec<CounterId>,
    /// The pods that have its anti-affinity terms.
    pub(super) holds: Vec<CounterId>,
    pub spread: Vec<Spread>,
}

impl Shape {
    /// Whether placing other pods, or adding nodes, can turn a refusal into a yes or undo a yes.
    pub fn depends_on_order(&self) -> bool {
        !self.affinity.is_empty() || !self.spread.is_empty()
    }
}

/// Pods with one namespace and one set of labels.
#[derive(Debug, Default)]
pub struct Peer {
    pub counted_by: Vec<CounterId>,
    pub repelled_by: Vec<CounterId>,
}

/// A count of pods in each domain of a topology key.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub matchers: Vec<PodMatcher>,
    pub(super) key: usize,
    /// Set for spread, which counts on some nodes only and skips terminating pods.
    pub(super) scope: Option<usize>,
    /// It counts the pods that have this anti-affinity term, rather than those that match it.
    pub of_holders: bool,
}

impl Counter {
    pub fn is_of_spread(&self) -> bool {
        self.scope.is_some()
    }
}

#[derive(Debug, Default)]
pub struct Rules {
    shapes: Vec<Shape>,
    peers: Vec<Peer>,
    pub(super) counters: IndexSet<Counter, RandomState>,
    pub(super) scopes: IndexSet<Scope, RandomState>,
    pub(super) keys: IndexSet<Text, RandomState>,
    domains: Vec<HashMap<Text, Domain>>,
    /// The node affinity of each volume that a claim could still bind to.
    pub(super) free_volumes: Vec<Option<NodeSelector>>,
}

type Peers = IndexSet<(Text, Labels), RandomState>;

impl Rules {
    pub(super) fn compile(
        shapes: impl Iterator<Item = Traits>,
        namespaces: &HashMap<Text, Labels>,
        free_volumes: Vec<Option<NodeSelector>>,
    ) -> Self {
        let mut rules = Self { free_volumes, ..Self::default() };
        let mut peers = Peers::default();
        for traits in shapes {
            let peer = peers.insert_full((traits.namespace.clone(), traits.labels.clone())).0;
            let shape = rules.shape_of(traits, peer, namespaces);
            rules.shapes.push(shape);
        }
        rules.domains.resize_with(rules.keys.len(), HashMap::default);
        rules.match_peers(&peers, namespaces);
        rules
    }

    fn shape_of(&mut self, traits: Traits, peer: usize, namespaces: &HashMap<Text, Labels>) -> Shape {
        let companions: Vec<_> = traits.affinity.iter().map(|(matcher, _)| matcher.as_incoming()).collect();
        let is_self = |it: &PodMatcher| it.matches(&traits.namespace, &namespaces[&traits.namespace], &traits.labels);
        let anti = &traits.anti_affinity;
        Shape {
            peer,
            attracts_itself: companions.iter().all(is_self),
            affinity: traits.affinity.iter().map(|(_, key)| self.count(companions.clone(), key, None, false)).collect(),
            avoids: anti
                .iter()
                .map(|(matcher, key)| self.count(vec![matcher.as_incoming()], key, None, false))
                .collect(),
            holds: anti.iter().map(|(matcher, key)| self.count(vec![matcher.clone()], key, None, true)).collect(),
            spread: traits.spread.iter().map(|constraint| self.spread_of(&traits, constraint)).collect(),
            traits,
        }
    }

    fn spread_of(&mut self, traits: &Traits, constraint: &SpreadConstraint) -> Spread {
        let honours_affinity = constraint.node_affinity_policy != InclusionPolicy::Ignore;
        let scope = Scope {
            key: self.keys.insert_full(constraint.topology_key.clone()).0,
            needed_keys: traits.spread.iter().map(|other| other.topology_key.clone()).collect(),
            node_rules: if honours_affinity { traits.node_rules.clone() } else { NodeRules::default() },
            tolerations: (constraint.node_taints_policy == InclusionPolicy::Honor).then(|| traits.tolerations.clone()),
        };
        let scope = self.scopes.insert_full(scope).0;
        // Unlike in affinity, an empty selector counts no pods.
        let selector = constraint.selector.clone().filter(|selector| !selector.is_empty());
        let matcher = PodMatcher { selector, namespaces: vec![traits.namespace.clone()], namespace_selector: None };
        Spread {
            counter: self.count(vec![matcher], &constraint.topology_key, Some(scope), false),
            max_skew: constraint.max_skew.max(1).unsigned_abs(),
            min_domains: constraint.min_domains.unwrap_or(1).max(1).unsigned_abs(),
            counts_itself: constraint.selector.as_ref().is_some_and(|selector| selector.matches(&traits.labels)),
        }
    }

    fn count(&mut self, matchers: Vec<PodMatcher>, key: &Text, scope: Option<usize>, of_holders: bool) -> CounterId {
        let key = self.keys.insert_full(key.clone()).0;
        self.counters.insert_full(Counter { matchers, key, scope, of_holders }).0 as CounterId
    }

    fn match_peers(&mut self, peers: &Peers, namespaces: &HashMap<Text, Labels>) {
        let mut with_label = HashMap::<(&Text, &Text), Vec<usize>>::default();
        for (peer, (_, labels)) in peers.iter().enumerate() {
            labels.iter().for_each(|label| with_label.entry(label).or_default().push(peer));
        }
        self.peers.resize_with(peers.len(), Peer::default);
        for (id, counter) in (0..).zip(&self.counters) {
            let Some(selector) = &counter.matchers[0].selector else { continue };
            let pairs = selector.labels.iter().map(|(key, value)| (key, std::slice::from_ref(value)));
            let sets = selector.expressions.iter().filter(|it| it.operator == Operator::In);
            let narrowest = pairs
                .chain(sets.map(|it| (&it.key, &it.values[..])))
                .map(|(key, values)| {
                    values.iter().filter_map(|value| with_label.get(&(key, value))).collect::<Vec<_>>()
                })
                .min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
            let candidates: Vec<usize> = match narrowest {
                Some(lists) => lists.into_iter().flatten().copied().collect(),
                None => (0..peers.len()).collect(),
            };
            for index in candidates {
                let ((namespace, labels), peer) = (&peers[index], &mut self.peers[index]);
                let list = if counter.of_holders { &mut peer.repelled_by } else { &mut peer.counted_by };
                let matches = |it: &PodMatcher| it.matches(namespace, &namespaces[namespace], labels);
                if list.last() != Some(&id) && counter.matchers.iter().all(matches) {
                    list.push(id);
                }
            }
        }
    }

    #[inline]
    pub fn shape(&self, shape: ShapeId) -> &Shape {
        &self.shapes[shape as usize]
    }

    #[inline]
    pub fn peer(&self, shape: &Shape) -> &Peer {
        &self.peers[shape.peer]
    }

    /// The counters that the filters read for a pod of this shape.
    pub fn counters_read_by<'r>(&'r self, shape: &'r Shape) -> impl Iterator<Item = CounterId> + 'r {
        let own = shape.affinity.iter().chain(&shape.avoids).chain(shape.spread.iter().map(|spread| &spread.counter));
        own.chain(&self.peer(shape).repelled_by).copied()
    }

    /// The counters that such a pod raises where it is placed.
    pub fn counters_raised_by<'r>(&'r self, shape: &'r Shape) -> impl Iterator<Item = CounterId> + 'r {
        self.peer(shape).counted_by.iter().chain(&shape.holds).copied()
    }

    #[inline]
    pub fn counter(&self, counter: CounterId) -> &Counter {
        &self.counters[counter as usize]
    }

    pub fn key_of(&self, counter: CounterId) -> &Text {
        &self.keys[self.counter(counter).key]
    }

    /// Named domains are even. The odd ones are left for new nodes, which are each a domain of their own.
    pub(super) fn domain(&mut self, key: usize, value: &Text) -> Domain {
        let next = 2 * self.domains[key].len() as Domain;
        *self.domains[key].entry(value.clone()).or_insert(next)
    }
}
