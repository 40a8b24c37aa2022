//! Sorts pods into shapes: those that no rule can tell apart share one.

use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::host_port::HostPort;
use super::likeness::Likeness;
use super::pod_matcher::{PodMatcher, spread_selector};
use super::preferences::Preferences;
use super::selected_labels::SelectedLabels;
use super::successor_requests::SuccessorRequests;
use super::volume_claims::Storage;
use super::{PodTraits, Rules, ShapeId, TooManyMatches, requests};
use crate::cancel;
use crate::fit::devices::{Claims, DeviceNeeds, Pools};
use crate::fit::filters::node_affinity::NodeRules;
use crate::fit::storage_capacity::StorageCapacity;
use crate::fit::{Amounts, DEVICES};
use crate::model::api::Snapshot;
use crate::model::k8s::well_known::NAMESPACE_NAME;
use crate::model::k8s::{Metadata, Pod, PodAffinityTerm, PodSpec, PreemptionPolicy, SpreadConstraint};
use crate::model::{Labels, Quantity, Text};

pub struct Catalog<'a> {
    snapshot: &'a Snapshot,
    storage: Storage<'a>,
    pools: Rc<Pools>,
    claims: Claims<'a>,
    selected: SelectedLabels<'a>,
    shapes: IndexSet<PodTraits, RandomState>,
    known_pods: HashMap<Likeness<'a>, ShapeId>,
    successor_requests: SuccessorRequests<'a>,
}

impl<'a> Catalog<'a> {
    /// `placeholders` are the pods that will be added beside the snapshot's.
    pub fn new(
        snapshot: &'a Snapshot,
        pools: &Rc<Pools>,
        capacity: &Rc<StorageCapacity<'a>>,
        placeholders: impl Iterator<Item = &'a Pod>,
    ) -> Self {
        let daemons =
            snapshot.daemon_sets.each().map(|set| (&set.spec.template.metadata.labels, &set.spec.template.spec));
        let mut selected = SelectedLabels::default();
        for (labels, spec) in
            snapshot.pods.each().chain(placeholders).map(|pod| (&pod.metadata.labels, &pod.spec)).chain(daemons)
        {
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
            storage: Storage::new(snapshot, capacity),
            pools: pools.clone(),
            claims: Claims::new(snapshot, pools),
            selected,
            shapes: IndexSet::default(),
            known_pods: HashMap::default(),
            successor_requests: SuccessorRequests::new(snapshot),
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
        let devices = match pod.selector_error() {
            _ if pod.is_bound() => self.claims.held_by(pod),
            Some(error) => Some(DeviceNeeds::unavailable(
                format!("a device selector fails in the scheduler, which stops the pod on all nodes: {error:.200}")
                    .into(),
                "Correct the selector, or test for the name with has().",
            )),
            None => self.claims.needs(pod.metadata.namespace(), &pod.spec, &pod.status.made_claims),
        };
        let mut traits = self.traits_with(&pod.metadata, &pod.spec, requests::of_pod(pod), devices);
        self.count_devices(&mut traits, &pod.spec.node_name);
        if pod.is_daemon() {
            // Each names its own node there, and is never placed anywhere else.
            traits.node_rules = NodeRules::default();
        }
        // Preempting a pod that does not end frees nothing.
        traits.expendable &= !self.snapshot.now.is_some_and(|now| pod.is_long_terminating(now));
        self.add(traits)
    }

    /// The shape of the pod that a controller would make in place of a bound one. It gets new ephemeral volumes and devices.
    pub fn add_successor(&mut self, pod: &Pod) -> ShapeId {
        let mut traits = self.traits_of_new(pod, self.successor_requests.of(pod));
        // Where the class does not tell where a new volume can be, the present one is the best guide.
        if traits.volumes.as_ref().is_some_and(|needs| needs.unavailable.is_some()) {
            traits.volumes = self.storage.needs(&pod.metadata, &pod.spec);
        }
        self.add(traits)
    }

    /// The shape of an imaginary pod, which is worth a node whatever its priority.
    pub fn add_placeholder(&mut self, pod: &Pod, priority: i32) -> ShapeId {
        let traits = self.traits_of_new(pod, requests::of_pod(pod));
        self.add(PodTraits { priority, expendable: false, ..traits })
    }

    fn traits_of_new(&mut self, like: &Pod, requests: Amounts) -> PodTraits {
        // Ephemeral claims are found by their pod's name, so a nameless pod has only their templates.
        let nameless = Metadata { name: Text::default(), ..like.metadata.clone() };
        let mut traits = self.traits(&nameless, &like.spec, requests);
        self.count_devices(&mut traits, "");
        traits
    }

    /// `node` is that of a bound pod.
    fn count_devices(&self, traits: &mut PodTraits, node: &str) {
        let count =
            traits.devices.as_ref().map_or(0, |needs| self.claims.exclusive_devices(needs, self.pools.on(node)));
        traits.requests.set_quantity(DEVICES, Quantity::from_units(count as i64));
    }

    /// Of a pod that is yet to be made.
    pub fn traits(&mut self, metadata: &Metadata, spec: &PodSpec, requests: Amounts) -> PodTraits {
        let devices = self.claims.needs(metadata.namespace(), spec, &[]);
        self.traits_with(metadata, spec, requests, devices)
    }

    fn traits_with(
        &mut self,
        metadata: &Metadata,
        spec: &PodSpec,
        requests: Amounts,
        devices: Option<Box<DeviceNeeds>>,
    ) -> PodTraits {
        let namespace = if metadata.namespace.is_empty() { "default".into() } else { metadata.namespace.clone() };
        let labels = &metadata.labels;
        let terms = |terms: &[PodAffinityTerm]| {
            terms
                .iter()
                .map(|term| (PodMatcher::of_term(term, &namespace, labels), term.topology_key.clone()))
                .collect()
        };
        let merged = |it: &SpreadConstraint| SpreadConstraint { selector: spread_selector(it, labels), ..it.clone() };
        let expendable = self.snapshot.options.is_expendable(spec.priority());
        PodTraits {
            labels: self.selected.among(labels),
            requests,
            priority: spec.priority(),
            expendable,
            preempts: !expendable && spec.preemption_policy != PreemptionPolicy::Never,
            terminating: metadata.deleted.is_some(),
            node_rules: NodeRules::of(spec),
            os: spec.os.name.clone(),
            tolerations: spec.tolerations.clone(),
            ports: HostPort::all_of(spec),
            affinity: spec.affinity.as_ref().map_or_else(Vec::new, |it| terms(&it.pod.required)),
            anti_affinity: spec.affinity.as_ref().map_or_else(Vec::new, |it| terms(&it.pod_anti.required)),
            spread: spec.hard_spread().map(merged).collect(),
            preferences: spec.affinity.as_ref().and_then(|it| Preferences::of(it, &namespace, labels)),
            volumes: self.storage.needs(metadata, spec),
            devices,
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
        Rules::compile(
            self.shapes.into_iter(),
            &namespaces,
            nodes,
            self.storage.into_free_volumes(),
            self.claims.into_rules(),
        )
    }
}

fn unsupported(spec: &PodSpec) -> Option<&'static str> {
    let mut rules = spec.all_containers().flat_map(|container| &container.restart_rules);
    if spec.workload_ref.is_some() {
        Some("workloadRef (the gang scheduling of Kubernetes 1.35)")
    } else if rules.any(|rule| rule.action == "RestartAllContainers") {
        Some("the restart action RestartAllContainers (a feature that nodes must declare)")
    } else if spec.host_network && spec.host_users == Some(false) {
        Some("hostNetwork with hostUsers: false (a feature that nodes must declare)")
    } else {
        None
    }
}
