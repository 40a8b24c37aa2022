//! Sorts pods into shapes: those that no rule can tell apart share one.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::host_port::HostPort;
use super::likeness::Likeness;
use super::pod_matcher::{PodMatcher, merge_label_keys};
use super::preferences::Preferences;
use super::selected_labels::SelectedLabels;
use super::volume_claims::Storage;
use super::{PodTraits, Rules, ShapeId, TooManyMatches, requests};
use crate::cancel;
use crate::fit::Amounts;
use crate::fit::filters::node_affinity::NodeRules;
use crate::model::api::Snapshot;
use crate::model::k8s::well_known::NAMESPACE_NAME;
use crate::model::k8s::{Metadata, Operator, Pod, PodAffinityTerm, PodSpec, PreemptionPolicy, SpreadConstraint};
use crate::model::{Labels, Text};

pub struct Catalog<'a> {
    snapshot: &'a Snapshot,
    storage: Storage<'a>,
    selected: SelectedLabels<'a>,
    shapes: IndexSet<PodTraits, RandomState>,
    known_pods: HashMap<Likeness<'a>, ShapeId>,
}

impl<'a> Catalog<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let daemons =
            snapshot.daemon_sets.each().map(|set| (&set.spec.template.metadata.labels, &set.spec.template.spec));
        let mut selected = SelectedLabels::default();
        for (labels, spec) in snapshot.pods.each().map(|pod| (&pod.metadata.labels, &pod.spec)).chain(daemons) {
            let affinities = spec.affinity.iter().flat_map(|affinity| [&affinity.pod, &affinity.pod_anti]);
            for term in affinities.flat_map(|it| it.required.iter().chain(it.preferred.iter().map(|it| &it.term))) {
                selected.add(
                    term.selector.as_ref(),
                    term.match_label_keys.iter().chain(&term.mismatch_label_keys),
                    labels,
                );
            }
            for constraint in spec.hard_spread() {
                selected.add(constraint.selector.as_ref(), constraint.match_label_keys.iter(), labels);
            }
        }
        Self {
            snapshot,
            storage: Storage::new(snapshot),
            selected,
            shapes: IndexSet::default(),
            known_pods: HashMap::default(),
        }
    }

    pub fn add_pod(&mut self, pod: &'a Pod) -> ShapeId {
        cancel::check();
        let likeness = Likeness { pod, labels: self.selected.among(&pod.metadata.labels) };
        if let Some(shape) = self.known_pods.get(&likeness) {
            return *shape;
        }
        let shape = self.add_unknown_pod(pod);
        self.known_pods.insert(likeness, shape);
        shape
    }

    fn add_unknown_pod(&mut self, pod: &Pod) -> ShapeId {
        let mut traits = self.traits(&pod.metadata, &pod.spec, requests::of_pod(pod));
        if pod.is_bound() && pod.is_daemon() {
            // Each names its own node there, and is never placed anywhere else.
            traits.node_rules = NodeRules::default();
        }
        // Preempting a pod that does not end frees nothing.
        traits.expendable &= !self.snapshot.now.is_some_and(|now| pod.is_long_terminating(now));
        self.add(traits)
    }

    /// The shape of the pod that a controller would make in place of a bound one. It gets new ephemeral volumes.
    pub fn add_successor(&mut self, pod: &'a Pod) -> ShapeId {
        // Ephemeral claims are found by their pod's name, so a nameless pod has only their templates.
        let nameless = Metadata { name: Text::default(), ..pod.metadata.clone() };
        let traits = self.traits(&nameless, &pod.spec, requests::of_pod(pod));
        // Where the class does not tell where a new volume can be, the present one is the best guide.
        if traits.is_hopeless() { self.add_pod(pod) } else { self.add(traits) }
    }

    pub fn traits(&mut self, metadata: &Metadata, spec: &PodSpec, requests: Amounts) -> PodTraits {
        let namespace = if metadata.namespace.is_empty() { "default".into() } else { metadata.namespace.clone() };
        let labels = &metadata.labels;
        let terms = |terms: &[PodAffinityTerm]| {
            terms
                .iter()
                .map(|term| (PodMatcher::of_term(term, &namespace, labels), term.topology_key.clone()))
                .collect()
        };
        let merged = |constraint: &SpreadConstraint| {
            let mut constraint = constraint.clone();
            if let Some(selector) = &mut constraint.selector {
                merge_label_keys(selector, &constraint.match_label_keys, &Operator::In, labels);
            }
            constraint
        };
        let expendable = self.snapshot.options.is_expendable(spec.priority());
        PodTraits {
            labels: self.selected.among(labels),
            requests,
            priority: spec.priority(),
            expendable,
            preempts: !expendable && spec.preemption_policy != PreemptionPolicy::Never,
            terminating: metadata.deleted.is_some(),
            node_rules: NodeRules::of(spec),
            tolerations: spec.tolerations.clone(),
            ports: HostPort::all_of(spec),
            affinity: spec.affinity.as_ref().map_or_else(Vec::new, |it| terms(&it.pod.required)),
            anti_affinity: spec.affinity.as_ref().map_or_else(Vec::new, |it| terms(&it.pod_anti.required)),
            spread: spec.hard_spread().map(merged).collect(),
            preferences: spec.affinity.as_ref().and_then(|it| Preferences::of(it, &namespace, labels)),
            volumes: self.storage.needs(metadata, spec),
            unsupported: unsupported(spec),
            namespace,
        }
    }

    pub fn add(&mut self, traits: PodTraits) -> ShapeId {
        self.shapes.insert_full(traits).0 as ShapeId
    }

    pub fn get(&self, shape: ShapeId) -> &PodTraits {
        &self.shapes[shape as usize]
    }

    pub fn shapes(&self) -> impl ExactSizeIterator<Item = &PodTraits> {
        self.shapes.iter()
    }

    /// `next_nodes` are the labels of the nodes that the groups could add.
    pub fn finish(self, next_nodes: &[&Labels]) -> Result<Rules, TooManyMatches> {
        let mut namespaces: HashMap<Text, Labels> =
            self.shapes.iter().map(|traits| (traits.namespace.clone(), Labels::default())).collect();
        namespaces
            .extend(self.snapshot.namespaces.each().map(|it| (it.metadata.name.clone(), it.metadata.labels.clone())));
        for (name, labels) in &mut namespaces {
            *labels = labels.with([(NAMESPACE_NAME.into(), name.clone())]);
        }
        let nodes = next_nodes.iter().copied().chain(self.snapshot.nodes.each().map(|node| &node.metadata.labels));
        Rules::compile(self.shapes.into_iter(), &namespaces, nodes, self.storage.into_free_volumes())
    }
}

fn unsupported(spec: &PodSpec) -> Option<&'static str> {
    let mut rules = spec.all_containers().flat_map(|container| &container.restart_rules);
    if !spec.resource_claims.is_empty() {
        Some("resourceClaims (dynamic resource allocation)")
    } else if spec.workload_ref.is_some() || spec.scheduling_group.is_some() {
        Some("a pod group (gang scheduling)")
    } else if rules.any(|rule| rule.action == "RestartAllContainers") {
        Some("the restart action RestartAllContainers (a feature that nodes must declare)")
    } else if spec.host_network && spec.host_users == Some(false) {
        Some("hostNetwork with hostUsers: false (a feature that nodes must declare)")
    } else {
        None
    }
}
