//! What the API server adds to a pod as it is created, and a PodTemplate therefore lacks.

use foldhash::HashMap;

use crate::model::api::Snapshot;
use crate::model::k8s::well_known::is_extended_resource;
use crate::model::k8s::{Container, Effect, Object, PodSpec, RuntimeClass, Toleration, TolerationOperator};
use crate::model::{List, ResourceList, Text};

pub struct Admission<'a> {
    /// By namespace: what its LimitRanges give a container that has neither a request nor a limit.
    default_requests: HashMap<&'a str, ResourceList>,
    runtime_classes: HashMap<&'a Text, &'a RuntimeClass>,
}

impl<'a> Admission<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut ranges: Vec<_> = snapshot.limit_ranges.each().collect();
        ranges.sort_unstable_by_key(|range| range.id());
        let mut default_requests = HashMap::<_, ResourceList>::default();
        for range in ranges {
            let items = range.spec.limits.iter().filter(|item| item.kind == "Container");
            let defaults = items.flat_map(|item| item.default_limits.entries().chain(item.default_requests.entries()));
            let of_namespace = default_requests.entry(range.id().0).or_default();
            *of_namespace = of_namespace.with(defaults);
        }
        let runtime_classes = snapshot.runtime_classes.each().map(|class| (&class.metadata.name, class)).collect();
        Self { default_requests, runtime_classes }
    }

    pub fn admit(&self, namespace: &str, mut spec: PodSpec) -> PodSpec {
        if let Some(defaults) = self.default_requests.get(namespace) {
            spec.containers = with_defaults(&spec.containers, defaults);
            spec.init_containers = with_defaults(&spec.init_containers, defaults);
        }
        let mut tolerations = spec.tolerations.to_vec();
        tolerations.extend(tolerations_for_extended_resources(&spec));
        if let Some(RuntimeClass { overhead, scheduling, .. }) = self.runtime_classes.get(&spec.runtime_class) {
            spec.overhead = overhead.per_pod.clone();
            spec.node_selector = spec.node_selector.with(scheduling.node_selector.entries());
            tolerations.extend_from_slice(&scheduling.tolerations);
        }
        PodSpec { tolerations: tolerations.into(), ..spec }
    }
}

fn with_defaults(containers: &[Container], defaults: &ResourceList) -> List<Container> {
    let with_defaults = |container: &Container| {
        let mut container = container.clone();
        let resources = &mut container.resources;
        let missing = defaults.entries().filter(|(name, _)| !resources.limits.contains(name));
        resources.requests = missing.chain(resources.requests.entries()).collect();
        container
    };
    containers.iter().map(with_defaults).collect()
}

/// The plugin ExtendedResourceToleration adds these. No object shows whether it is on, but EKS, AKS and GKE have it.
fn tolerations_for_extended_resources(spec: &PodSpec) -> impl Iterator<Item = Toleration> {
    let names = spec.all_containers().flat_map(|it| it.resources.requests.keys().chain(it.resources.limits.keys()));
    names.filter(|name| is_extended_resource(name)).map(|name| Toleration {
        key: name.into(),
        operator: TolerationOperator::Exists,
        effect: Effect::NoSchedule,
        ..Toleration::default()
    })
}
