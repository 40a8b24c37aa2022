//! Shapes, compiled: each selector is matched once against each kind of pod, never again while planning.

use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{NEW_NODE, NodeDomain, NodeShape, NodeTraits, PodMatcher, PodShape, PodTraits, ShapeId, Spread};
use crate::fit::filters::node_affinity::NodeRules;
use crate::fit::topology::{Counter, CounterId, Domain, SpreadScope};
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::k8s::{InclusionPolicy, NodeSelector, Operator, SpreadConstraint, Taint};
use crate::model::{Labels, Text};

/// The counters whose selectors match one namespace and set of labels.
#[derive(Debug, Default)]
pub struct Matches {
    pub counted_by: Vec<CounterId>,
    /// Each counts the pods whose anti-affinity is against such a pod.
    pub repelled_by: Vec<CounterId>,
}

#[derive(Debug, Default)]
pub struct Rules {
    shapes: Vec<PodShape>,
    /// By label set.
    matches: Vec<Matches>,
    pub(in crate::fit) counters: IndexSet<Counter, RandomState>,
    pub(in crate::fit) scopes: IndexSet<SpreadScope, RandomState>,
    keys: IndexSet<Text, RandomState>,
    domains: Vec<HashMap<Text, Domain>>,
    /// The node affinity of each volume that a claim could still bind to.
    pub(in crate::fit) free_volumes: Vec<Option<NodeSelector>>,
}

/// Each namespace and set of labels that some pod has.
type LabelSets = IndexSet<(Text, Labels), RandomState>;

impl Rules {
    pub(super) fn compile(
        shapes: impl Iterator<Item = PodTraits>,
        namespaces: &HashMap<Text, Labels>,
        free_volumes: Vec<Option<NodeSelector>>,
    ) -> Self {
        let mut rules = Self { free_volumes, ..Self::default() };
        let mut label_sets = LabelSets::default();
        for traits in shapes {
            let label_set = label_sets.insert_full((traits.namespace.clone(), traits.labels.clone())).0;
            let shape = rules.shape_of(traits, label_set, namespaces);
            rules.shapes.push(shape);
        }
        rules.domains.resize_with(rules.keys.len(), HashMap::default);
        rules.match_label_sets(&label_sets, namespaces);
        rules
    }

    fn shape_of(&mut self, traits: PodTraits, label_set: usize, namespaces: &HashMap<Text, Labels>) -> PodShape {
        let companions: Vec<_> = traits.affinity.iter().map(|(matcher, _)| matcher.as_incoming()).collect();
        let is_self = |it: &PodMatcher| it.matches(&traits.namespace, &namespaces[&traits.namespace], &traits.labels);
        let anti = &traits.anti_affinity;
        PodShape {
            label_set,
            attracts_itself: companions.iter().all(is_self),
            affinity: traits.affinity.iter().map(|(_, key)| self.count(companions.clone(), key, None, false)).collect(),
            avoids: anti
                .iter()
                .map(|(matcher, key)| self.count(vec![matcher.as_incoming()], key, None, false))
                .collect(),
            anti_affinity_owners: anti
                .iter()
                .map(|(matcher, key)| self.count(vec![matcher.clone()], key, None, true))
                .collect(),
            spread: traits.spread.iter().map(|constraint| self.spread_of(&traits, constraint)).collect(),
            preferred: (traits.preferences.iter().flat_map(|preferences| &preferences.pods))
                .map(|it| (self.count(vec![it.matcher.as_incoming()], &it.topology_key, None, false), it.weight))
                .collect(),
            traits,
        }
    }

    fn spread_of(&mut self, traits: &PodTraits, constraint: &SpreadConstraint) -> Spread {
        let honours_affinity = constraint.node_affinity_policy != InclusionPolicy::Ignore;
        let scope = SpreadScope {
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

    fn match_label_sets(&mut self, label_sets: &LabelSets, namespaces: &HashMap<Text, Labels>) {
        let mut with_label = HashMap::<(&Text, &Text), Vec<usize>>::default();
        for (label_set, (_, labels)) in label_sets.iter().enumerate() {
            labels.iter().for_each(|label| with_label.entry(label).or_default().push(label_set));
        }
        self.matches.resize_with(label_sets.len(), Matches::default);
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
                None => (0..label_sets.len()).collect(),
            };
            for index in candidates {
                let (namespace, labels) = &label_sets[index];
                let found = &mut self.matches[index];
                let list = if counter.of_holders { &mut found.repelled_by } else { &mut found.counted_by };
                let matches = |it: &PodMatcher| it.matches(namespace, &namespaces[namespace], labels);
                if list.last() != Some(&id) && counter.matchers.iter().all(matches) {
                    list.push(id);
                }
            }
        }
    }

    #[inline]
    pub fn shape(&self, shape: ShapeId) -> &PodShape {
        &self.shapes[shape as usize]
    }

    #[inline]
    pub fn matches_of(&self, shape: &PodShape) -> &Matches {
        &self.matches[shape.label_set]
    }

    /// The counters that the filters read for a pod of this shape.
    pub fn counters_read_by<'r>(&'r self, shape: &'r PodShape) -> impl Iterator<Item = CounterId> + 'r {
        let own = shape.affinity.iter().chain(&shape.avoids).chain(shape.spread.iter().map(|spread| &spread.counter));
        own.chain(&self.matches_of(shape).repelled_by).copied()
    }

    /// The counters that such a pod raises where it is placed.
    pub fn counters_raised_by<'r>(&'r self, shape: &'r PodShape) -> impl Iterator<Item = CounterId> + 'r {
        self.matches_of(shape).counted_by.iter().chain(&shape.anti_affinity_owners).copied()
    }

    #[inline]
    pub fn counter(&self, counter: CounterId) -> &Counter {
        &self.counters[counter as usize]
    }

    pub fn key_of(&self, counter: CounterId) -> &Text {
        &self.keys[self.counter(counter).key]
    }

    /// Whether each new node is a domain of its own for the counter.
    pub fn is_per_node(&self, counter: CounterId) -> bool {
        self.key_of(counter) == HOSTNAME
    }

    pub fn node_shape(&mut self, traits: NodeTraits, daemons: Vec<ShapeId>) -> Rc<NodeShape> {
        let domains = self.keys.iter().zip(&mut self.domains).map(|(key, known)| match traits.labels.get(key) {
            None => NodeDomain::None,
            Some(value) if value == NEW_NODE => NodeDomain::Own,
            Some(value) => {
                let next = Domain::shared(known.len());
                NodeDomain::Shared(*known.entry(value.clone()).or_insert(next))
            }
        });
        let domains = domains.collect();
        let scopes = (0..).zip(&self.scopes).filter(|(_, scope)| scope.includes(&traits)).map(|(id, _)| id).collect();
        let mut room = traits.allocatable.clone();
        let lasting = daemons.iter().map(|daemon| &self.shape(*daemon).traits).filter(|daemon| !daemon.expendable);
        lasting.for_each(|daemon| room.subtract(&daemon.requests));
        Rc::new(NodeShape { traits, daemons, room, domains, scopes })
    }

    /// The node's shape once it has the taint, if that takes it out of some spread's scope.
    pub fn tainted(&self, node: &NodeShape, taint: &Taint) -> Option<Rc<NodeShape>> {
        let stays = |scope: &u32| self.scopes[*scope as usize].allows(std::slice::from_ref(taint));
        (!node.scopes.iter().all(stays)).then(|| {
            let mut tainted = node.clone();
            tainted.scopes.retain(stays);
            tainted.traits.taints.push(taint.clone());
            Rc::new(tainted)
        })
    }
}
