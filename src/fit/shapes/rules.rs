//! Shapes, compiled: each selector is matched against the pods once, and never again while planning.

use std::rc::Rc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::counters::{Counters, Matches, TooManyMatches};
use super::free_volumes::FreeVolumes;
use super::label_sets::LabelSets;
use super::node_needs::NodeNeeds;
use super::{NEW_NODE, NodeDomain, NodeShape, NodeTraits, PodMatcher, PodShape, PodTraits, ShapeId};
use crate::cancel;
use crate::fit::Amounts;
use crate::fit::devices::DeviceRules;
use crate::fit::index::SelectorIndex;
use crate::fit::topology::{Counter, CounterId, Domain, SpreadScope};
use crate::model::k8s::Taint;
use crate::model::k8s::well_known::{HOSTNAME, NAME_FIELD};
use crate::model::{Labels, Text};

#[derive(Debug)]
pub struct Rules {
    shapes: Vec<PodShape>,
    /// By label set.
    matches: Vec<Matches>,
    pub(in crate::fit) counters: Vec<Counter>,
    /// The counters that are another's broader one.
    broader: HashSet<CounterId>,
    selections: IndexSet<Vec<PodMatcher>, RandomState>,
    pub(in crate::fit) scopes: IndexSet<SpreadScope, RandomState>,
    scope_index: SelectorIndex,
    pub(in crate::fit) keys: IndexSet<Text, RandomState>,
    /// By topology key, and then by its value.
    domains: Vec<HashMap<Text, Domain>>,
    pub(in crate::fit) free_volumes: FreeVolumes,
    pub devices: DeviceRules,
    /// How many different ones the shapes have.
    pub(in crate::fit) node_needs: usize,
}

impl Rules {
    /// `nodes` are the labels of all nodes that are or could be.
    pub(super) fn compile<'l>(
        shapes: impl Iterator<Item = PodTraits>,
        namespaces: &HashMap<Text, Labels>,
        nodes: impl Iterator<Item = &'l Labels>,
        free_volumes: FreeVolumes,
        devices: DeviceRules,
    ) -> Result<Self, TooManyMatches> {
        let mut counters = Counters::default();
        let mut label_sets = LabelSets::new(namespaces);
        let mut shapes: Vec<_> = shapes.map(|traits| counters.shape_of(traits, &mut label_sets)).collect();
        let is_on_a_node = keys_on_nodes(&counters.keys, nodes);
        let (finished, matches) = counters.match_all(&label_sets, &is_on_a_node)?;
        for owners in shapes.iter_mut().map(|shape| &mut shape.anti_affinity_owners) {
            let broader: Vec<_> = owners.iter().filter_map(|counter| finished[*counter as usize].broader).collect();
            owners.extend(broader);
        }
        let Counters { selections, scopes, keys, .. } = counters;
        let possible = scopes.iter().enumerate().filter(|(_, scope)| is_on_a_node[scope.key]);
        let needs =
            possible.flat_map(|(id, it)| it.node_rules.needed_labels().into_iter().map(move |labels| (id, labels)));
        Ok(Self {
            node_needs: number_node_needs(&mut shapes),
            shapes,
            matches,
            broader: finished.iter().filter_map(|counter| counter.broader).collect(),
            counters: finished,
            selections,
            scope_index: SelectorIndex::new(needs),
            scopes,
            domains: vec![HashMap::default(); keys.len()],
            keys,
            free_volumes,
            devices,
        })
    }

    #[inline]
    pub fn shape(&self, shape: ShapeId) -> &PodShape {
        &self.shapes[shape as usize]
    }

    #[inline]
    pub fn matches_of(&self, shape: &PodShape) -> &Matches {
        &self.matches[shape.label_set]
    }

    /// For each of the first `count` shapes: the first that differs from it only in labels which no rule that applies to
    /// them reads. A selector in another namespace is enough to make such labels part of a shape.
    pub fn first_alike(&self, count: usize) -> Vec<ShapeId> {
        let shapes = &self.shapes[..count];
        let mut by_matches = HashMap::<_, Vec<_>>::default();
        let label_sets: IndexSet<_, RandomState> =
            shapes.iter().map(|shape| (shape.label_set, &shape.traits.namespace)).collect();
        for (label_set, namespace) in label_sets {
            by_matches.entry((namespace, &self.matches[label_set])).or_default().push(label_set);
        }
        let alike = by_matches.values().filter(|label_sets| label_sets.len() > 1);
        let alike: HashMap<_, _> = alike.flat_map(|all| all.iter().map(|label_set| (label_set, all[0]))).collect();
        let mut firsts = HashMap::default();
        let first_of = |(id, shape): (ShapeId, &PodShape)| {
            let Some(label_set) = alike.get(&shape.label_set) else { return id };
            let traits = PodTraits { labels: Labels::default(), ..shape.traits.clone() };
            *firsts.entry((label_set, traits)).or_insert(id)
        };
        (0..).zip(shapes).map(first_of).collect()
    }

    /// Whether the counter of an affinity, an anti-affinity or a spread selects such a pod.
    pub fn counts(&self, counter: CounterId, shape: &PodShape) -> bool {
        let raises = |counter| self.matches_of(shape).counted_by.binary_search(&counter).is_ok();
        self.counter(counter).broader.map_or(raises(counter), |broader| raises(broader) && !raises(counter))
    }

    /// Whether it stands for several terms, each with exclusions of its own.
    pub fn is_broader(&self, counter: CounterId) -> bool {
        self.broader.contains(&counter)
    }

    /// The counter whose tally each pod raises that this one counts.
    pub fn broadest(&self, counter: CounterId) -> CounterId {
        self.counter(counter).broader.unwrap_or(counter)
    }

    /// A pod can change what the filters say of this shape only by raising one of these tallies.
    pub fn counters_read_by<'r>(&'r self, shape: &'r PodShape) -> impl Iterator<Item = CounterId> + 'r {
        let own = shape.affinity.iter().chain(&shape.avoids).chain(shape.spread.iter().map(|spread| &spread.counter));
        own.chain(&self.matches_of(shape).repelled_by).map(|counter| self.broadest(*counter))
    }

    /// The tallies that such a pod raises where it is placed.
    pub fn counters_raised_by<'r>(&'r self, shape: &'r PodShape) -> impl Iterator<Item = CounterId> + 'r {
        self.matches_of(shape).counted_by.iter().chain(&shape.anti_affinity_owners).copied()
    }

    #[inline]
    pub fn counter(&self, counter: CounterId) -> &Counter {
        &self.counters[counter as usize]
    }

    /// A pod is counted if all of them match.
    pub fn matchers_of(&self, counter: CounterId) -> &[PodMatcher] {
        &self.selections[self.counter(counter).selection]
    }

    pub fn key_of(&self, counter: CounterId) -> &Text {
        &self.keys[self.counter(counter).key]
    }

    /// Whether each new node is a domain of its own for the counter.
    pub fn is_per_node(&self, counter: CounterId) -> bool {
        self.key_of(counter) == HOSTNAME
    }

    pub fn node_shape(&mut self, mut traits: NodeTraits, daemons: Vec<ShapeId>) -> Rc<NodeShape> {
        cancel::check();
        let devices = self.devices.of_node((&traits.name, &traits.labels), &traits.pools, &mut traits.allocatable);
        let domains = traits.labels.iter().filter_map(|(key, value)| {
            let key = self.keys.get_index_of(key)?;
            let known = &mut self.domains[key];
            let next = Domain::shared(known.len());
            let shared = || NodeDomain::Shared(*known.entry(value.clone()).or_insert(next));
            Some((key as u32, (value != NEW_NODE).then(shared).unwrap_or(NodeDomain::Own)))
        });
        let domains = domains.collect();
        let name = Text::new(NAME_FIELD);
        let scopes = self.scope_index.might_match(traits.labels.iter().chain([(&name, &traits.name)]));
        let scopes = scopes.filter(|id| self.scopes[*id].includes(&traits)).map(|id| id as u32).collect();

        let mut room = traits.allocatable.clone();
        let mut plain_daemon_requests = Amounts::default();
        let mut tracked_daemons = Vec::new();
        for &id in &daemons {
            let daemon = self.shape(id);
            if !daemon.traits.expendable {
                room.subtract(&daemon.traits.requests);
            }
            if daemon.traits.expendable
                || daemon.traits.has_ports_or_volumes()
                || daemon.traits.devices.is_some()
                || devices.iter().flat_map(|it| it.resources()).any(|name| daemon.traits.requests.get(name) > 0)
                || self.counters_raised_by(daemon).next().is_some()
            {
                tracked_daemons.push(id);
            } else {
                plain_daemon_requests.add(&daemon.traits.requests);
            }
        }
        let volume_sites = self.free_volumes.sites_reached_from(&traits.labels);
        Rc::new(NodeShape {
            traits,
            daemons,
            room,
            devices,
            plain_daemon_requests,
            tracked_daemons,
            domains,
            scopes,
            volume_sites,
        })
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

/// By key: whether some node has it. No pod is ever counted by the others.
fn keys_on_nodes<'l>(keys: &IndexSet<Text, RandomState>, mut nodes: impl Iterator<Item = &'l Labels>) -> Vec<bool> {
    let mut is_on_a_node = vec![false; keys.len()];
    let mut unseen = keys.len();
    while let Some(labels) = nodes.next().filter(|_| unseen > 0) {
        for key in labels.iter().filter_map(|(key, _)| keys.get_index_of(key)) {
            unseen -= usize::from(!std::mem::replace(&mut is_on_a_node[key], true));
        }
    }
    is_on_a_node
}

/// Returns how many different ones there are.
fn number_node_needs(shapes: &mut [PodShape]) -> usize {
    let mut all = IndexSet::<_, RandomState>::default();
    let numbers: Vec<_> = shapes.iter().map(|shape| all.insert_full(NodeNeeds::of(&shape.traits)).0).collect();
    let count = all.len();
    shapes.iter_mut().zip(numbers).for_each(|(shape, number)| shape.node_needs = number);
    count
}
