//! A group's next node, from its declaration and its members.

use std::collections::BTreeMap;
use std::slice::from_ref;

use foldhash::{HashMap, HashSet};

use super::context::Context;
use super::declaration::Declaration;
use super::price::{Price, relative_price};
use super::sample::{Sample, Source};
use super::zones::{self, Zone};
use super::{Member, devices, transient};
use crate::cancel;
use crate::fit::filters::taints::tolerates_all;
use crate::fit::{Amounts, NEW_NODE, NodeTraits, PodTraits, Pool, gpus_in, suits_apart_from_taints};
use crate::model::api::{DeclaredTemplate, NodeGroup};
use crate::model::k8s::well_known::{
    ACCELERATOR_LABELS, CPU, HOSTNAME, INSTANCE_TYPE, MEMORY, PODS, STORAGE, is_accelerator,
};
use crate::model::k8s::{Node, Taint};
use crate::model::{Quantity, Text};

const DEFAULT_PODS: i64 = 110;

#[derive(Clone, Debug)]
pub struct Template {
    /// Without the hostname and, in a group with zones, without the labels that tell the zone.
    pub labels: BTreeMap<Text, (Text, Source)>,
    /// Never empty.
    pub zones: Vec<Zone>,
    pub zones_source: Source,
    pub taints: Vec<Taint>,
    pub taints_source: Source,
    /// Those of the taints that do not rest on the group's nodes alone.
    declared_taints: Vec<Taint>,
    /// Who wrote the taints last, if no node shows that it started with them.
    pub doubtful_taint_writer: Option<Text>,
    /// The newest node that shows that it started with a taint which repels pods and is not declared.
    pub taint_witness: Option<Text>,
    pub allocatable: BTreeMap<Text, (Quantity, Source)>,
    pub capacity: Amounts,
    pub volume_limits: BTreeMap<Text, (i64, Source)>,
    /// For resource claims.
    pub devices: Vec<(Pool, Source)>,
    pub price: Price,
    /// There is no current node, and outdated or cordoned members speak instead.
    pub rests_on_stand_ins: bool,
}

impl Template {
    pub(super) fn derive(declaration: &Declaration, members: &[Member], context: &Context) -> Self {
        cancel::check();
        let spec = declaration.spec;
        let sample = Sample::of(members);
        let declared_type = spec.template.labels.get(INSTANCE_TYPE);
        let same_type = sample.those(|node| {
            !sample.stands_in || (declared_type.is_some() && node.metadata.labels.get(INSTANCE_TYPE) == declared_type)
        });
        let mut labels = labels(declaration, &sample);
        let (zones, zones_source) = zones::derive(spec, &sample, &mut labels);
        let mut template = Self {
            labels,
            zones,
            zones_source,
            taints: Vec::new(),
            taints_source: Source::Default,
            declared_taints: Vec::new(),
            doubtful_taint_writer: None,
            taint_witness: None,
            allocatable: allocatable(declaration, &same_type),
            capacity: Amounts::of(&declaration.capacity),
            volume_limits: volume_limits(declaration, &same_type, context),
            devices: devices::derive(spec, &same_type, context),
            price: Price::default(),
            rests_on_stand_ins: sample.stands_in && !sample.nodes.is_empty(),
        };
        for resource in devices::replaced_resources(spec, &same_type, context) {
            template.allocatable.remove(resource);
        }
        template.set_taints(declaration, &sample, context);
        if declaration.capacity.is_empty() && !spec.template.mixed {
            let smallest = same_type.nodes.iter().map(|node| Amounts::of(node.capacity()));
            template.capacity = smallest.min_by_key(|it| (it.cpu(), it.memory())).unwrap_or_default();
        }
        template.capacity.raise_to(&template.room());
        template.capacity.raise_to(&gpus_in(&template.pools()));
        let instance_type = template.labels.get(INSTANCE_TYPE).map(|(name, _)| name);
        template.price = Price::of(spec, instance_type, &template.capacity);
        template
    }

    pub(super) fn complete(self) -> Option<Self> {
        (self.allocatable.contains_key(CPU) && self.allocatable.contains_key(MEMORY)).then_some(self)
    }

    fn room(&self) -> Amounts {
        Amounts::of(&self.allocatable.iter().map(|(name, (amount, _))| (name.clone(), *amount)).collect())
    }

    pub fn node_traits(&self, zone: &Zone) -> NodeTraits {
        NodeTraits {
            name: NEW_NODE.into(),
            labels: zone.labels.clone(),
            taints: self.taints.clone(),
            allocatable: self.room(),
            volume_limits: self.volume_limits.iter().map(|(driver, (limit, _))| (driver.clone(), *limit)).collect(),
            ..NodeTraits::default()
        }
        .with_pools(self.pools())
    }

    pub(super) fn pools(&self) -> Vec<Pool> {
        self.devices.iter().map(|(pool, _)| pool.clone()).collect()
    }

    /// What a member costs. One of a mixed group, or from an older launch specification, is priced by its own type.
    pub fn price_of(&self, spec: &NodeGroup, node: &Node) -> f64 {
        let priced_types = self.labels.get(INSTANCE_TYPE).map_or(&spec.instance_types[..], |(next, _)| from_ref(next));
        match node.metadata.labels.get(INSTANCE_TYPE) {
            Some(own) if !priced_types.is_empty() && priced_types != from_ref(own) => {
                let own = (own, &Amounts::of(node.capacity()));
                self.price.hourly * relative_price(spec, own, (priced_types, &self.capacity))
            }
            Some(own) if priced_types.is_empty() => Price::of(spec, Some(own), &Amounts::of(node.capacity())).hourly,
            _ => self.price.hourly,
        }
    }

    /// Whether a label's value depends on the node or its zone, rather than on the group.
    pub fn varies(&self, key: &str) -> bool {
        self.zones.iter().any(|zone| {
            let value = zone.labels.get(key);
            value != self.zones[0].labels.get(key) || value.is_some_and(|value| value == NEW_NODE)
        })
    }

    /// Whether the next node would take the pod if it lacked the taints that are only seen on the group's nodes.
    pub fn suits_without_seen_taints(&self, next: &NodeTraits, pod: &PodTraits) -> bool {
        tolerates_all(&pod.tolerations, &self.declared_taints) && suits_apart_from_taints(next, pod)
    }

    fn set_taints(&mut self, declaration: &Declaration, sample: &Sample, context: &Context) {
        let DeclaredTemplate { taints, some_taints, initial_taints, .. } = &declaration.spec.template;
        let grace = declaration.spec.grace(context.options);
        let mut witnesses = sample.those(|node| !node.is_tainted_by_hand());
        if witnesses.nodes.is_empty() {
            // kubectl takes over the group's own taints along with the one that it adds.
            witnesses = sample.those(|node| node.late_taint_writer(grace).is_some());
        }
        if let Some(declared) = taints {
            self.taints.clone_from(declared);
            self.taints_source = Source::Declared;
        } else if let [first, others @ ..] = &witnesses.nodes[..] {
            let is_shared = |taint: &&Taint| others.iter().all(|node| node.spec.taints.contains(taint));
            self.taints = first.spec.taints.iter().filter(is_shared).cloned().collect();
            self.taints_source = witnesses.source();
            let are_all_late = others.iter().all(|node| node.late_taint_writer(grace).is_some());
            self.doubtful_taint_writer = first.late_taint_writer(grace).filter(|_| are_all_late).cloned();
        } else if !(some_taints.is_empty() && initial_taints.is_empty()) {
            self.taints.clone_from(initial_taints);
            self.taints_source = Source::Declared;
        }
        self.taints.extend_from_slice(some_taints);
        self.taints.retain(|taint| !transient::is_transient(taint, context.options));
        self.taints.sort();
        self.taints.dedup();
        let is_declared = |taint: &&Taint| {
            self.taints_source == Source::Declared || some_taints.contains(taint) || initial_taints.contains(taint)
        };
        self.declared_taints = self.taints.iter().filter(is_declared).cloned().collect();
        if self.taints.iter().any(|taint| taint.repels() && !self.declared_taints.contains(taint)) {
            let witness = witnesses.nodes.iter().find(|node| node.late_taint_writer(grace).is_none());
            self.taint_witness = witness.map(|node| node.name().clone());
        }
    }
}

/// Local storage drivers label each node with its own name, its host's or its instance's.
fn names_the_node(key: &str, value: &Text, node: &Node) -> bool {
    let is_for_names = ["node", "name", "host", "instance", "id"].iter().any(|end| key.ends_with(end));
    is_for_names
        && (value == node.name()
            || node.metadata.labels.get(HOSTNAME) == Some(value)
            || node.spec.provider_id.rsplit_once('/').is_some_and(|(_, instance)| *value == instance))
}

/// The declared labels, and those that more than half of the sample share.
fn labels(declaration: &Declaration, sample: &Sample) -> BTreeMap<Text, (Text, Source)> {
    let new_node = Text::new(NEW_NODE);
    let mut holders = HashMap::<(&Text, &Text), Vec<&Node>>::default();
    for node in &sample.nodes {
        for (key, value) in node.metadata.labels.iter() {
            let is_own = names_the_node(key, value, node);
            holders.entry((key, if is_own { &new_node } else { value })).or_default().push(node);
        }
    }
    let shared = holders.into_iter().filter(|(_, nodes)| 2 * nodes.len() > sample.nodes.len());
    let mut labels: BTreeMap<_, _> = shared
        .map(|((key, value), nodes)| (key.clone(), (value.clone(), Sample { nodes, ..*sample }.source())))
        .collect();
    labels.retain(|key, _| !(declaration.spec.template.mixed && depends_on_type(declaration, key)));
    labels.extend(declaration.spec.template.labels.entries().map(|(key, value)| (key, (value, Source::Declared))));
    labels.remove(HOSTNAME);
    labels
}

fn allocatable(declaration: &Declaration, sample: &Sample) -> BTreeMap<Text, (Quantity, Source)> {
    let mut seen = BTreeMap::<&Text, Quantity>::new();
    for (name, &amount) in sample.nodes.iter().flat_map(|node| node.allocatable().iter()) {
        // The next node may be the smallest. But a device that one node has, the others are only late with.
        if [CPU, MEMORY, STORAGE, PODS].contains(&name.as_str()) {
            seen.entry(name).and_modify(|least| *least = amount.min(*least)).or_insert(amount);
        } else if amount > Quantity::default() {
            seen.entry(name).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
        }
    }
    let mut all = BTreeMap::from([(PODS.into(), (Quantity::from_units(DEFAULT_PODS), Source::Default))]);
    let estimated: HashSet<_> = declaration.spec.template.estimated.iter().collect();
    for (name, amount) in declaration.allocatable.entries() {
        let source = if estimated.contains(&name) { Source::Estimated } else { Source::Declared };
        all.insert(name, (amount, source));
    }
    if let Some((memory, Source::Estimated)) = all.get_mut(MEMORY) {
        // The kubelet takes huge pages out of the memory, and an instance type does not tell of them.
        let huge_pages = declaration.allocatable.iter().filter(|(name, _)| name.starts_with("hugepages-"));
        *memory = huge_pages.fold(*memory, |left, (_, amount)| left + -*amount).max(Quantity::default());
    }
    for (name, amount) in seen {
        cancel::check();
        if !declaration.spec.template.mixed || holds_for_all_types(declaration, name, amount) {
            let source = sample.those(|node| node.allocatable().get(name) == Some(&amount)).source();
            all.insert(name.clone(), (amount, source));
        }
    }
    all
}

/// Whether an amount that a mixed group's nodes have can be expected of its next node, whose type may be another.
fn holds_for_all_types(declaration: &Declaration, resource: &str, seen: Quantity) -> bool {
    match declaration.allocatable.get(resource) {
        // The kubelet's settings decide that more than the type does, and only a node shows them.
        _ if resource == PODS => true,
        Some(least) => seen <= *least,
        None => !is_accelerator(resource) || declares_accelerators(declaration),
    }
}

fn declares_accelerators(declaration: &Declaration) -> bool {
    declaration.allocatable.keys().any(is_accelerator)
}

/// Whether a mixed group's nodes may share the label only because they happen to be of one type.
fn depends_on_type(declaration: &Declaration, key: &str) -> bool {
    let is_of_gpus = key.starts_with("nvidia.com/") || ACCELERATOR_LABELS.contains(&key);
    key.ends_with("/instance-type")
        || key == "nvidia.com/gpu.product"
        || (is_of_gpus && !declares_accelerators(declaration))
}

fn volume_limits(declaration: &Declaration, sample: &Sample, context: &Context) -> BTreeMap<Text, (i64, Source)> {
    let template = &declaration.spec.template;
    let mut smallest = BTreeMap::<Text, (i64, &Node)>::new();
    for node in &sample.nodes {
        for (driver, limit) in context.csi_nodes.get(node.name().as_str()).iter().flat_map(|it| it.limits()) {
            let is_capped = template.mixed && template.volume_limits.get(&driver).is_some_and(|it| *it < limit);
            if !is_capped && smallest.get(&driver).is_none_or(|(least, _)| limit < *least) {
                smallest.insert(driver, (limit, node));
            }
        }
    }
    let declared = template.volume_limits.entries().map(|(driver, limit)| (driver, (limit, Source::Declared)));
    let seen = smallest
        .into_iter()
        .map(|(driver, (limit, node))| (driver, (limit, Sample { nodes: vec![node], ..*sample }.source())));
    declared.chain(seen).collect()
}
