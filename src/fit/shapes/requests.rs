//! What a pod asks of a node: containers, sidecars, init containers, pod-level requests and overhead.

use smallvec::SmallVec;

use crate::fit::Amounts;
use crate::model::k8s::well_known::{CPU, MEMORY, PODS};
use crate::model::k8s::{Container, ContainerStatus, Pod, PodSpec, PodStatus, Resources};
use crate::model::{Quantity, ResourceList};

/// A bound pod holds the most of what it asks for and what a resize in place has given it.
pub fn of_pod(pod: &Pod) -> Amounts {
    let resize = pod.is_bound().then(|| Resize {
        status: &pod.status,
        infeasible: pod.condition("PodResizePending").is_some_and(|condition| condition.reason == "Infeasible"),
    });
    effective(&pod.spec, resize)
}

pub fn of_spec(spec: &PodSpec) -> Amounts {
    effective(spec, None)
}

#[derive(Clone, Copy)]
struct Resize<'a> {
    status: &'a PodStatus,
    infeasible: bool,
}

impl Resize<'_> {
    fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.containers.iter().chain(&self.status.init_containers)
    }

    fn held(self, name: &str, asked: Option<Quantity>, now: &Resources, allocated: &ResourceList) -> Option<Quantity> {
        asked.filter(|_| !self.infeasible).max(now.requests.get(name).copied()).max(allocated.get(name).copied())
    }
}

fn effective(spec: &PodSpec, resize: Option<Resize>) -> Amounts {
    let mut names = SmallVec::<[&str; 8]>::new();
    let asked = spec.all_containers().map(|container| &container.resources).chain(spec.resources.as_deref());
    let held = resize.iter().flat_map(Resize::statuses).filter_map(|status| status.resources.as_ref());
    for resources in asked.chain(held) {
        names.extend(resources.requests.keys().chain(resources.limits.keys()));
    }
    names.extend(spec.overhead.keys());
    names.sort_unstable();
    names.dedup();

    let mut amounts = Amounts::default();
    for name in names.into_iter().filter(|name| Amounts::counts(name)) {
        let containers = of_containers(spec, resize, name);
        let request = pod_level(spec, resize, name, containers).or(containers).unwrap_or_default();
        amounts.set_quantity(name, request + spec.overhead.get(name).copied().unwrap_or_default());
    }
    amounts.set_quantity(PODS, Quantity::from_units(1));
    amounts
}

/// `None` when no container names the resource.
fn of_containers(spec: &PodSpec, resize: Option<Resize>, name: &str) -> Option<Quantity> {
    // The API server gives a container with only a limit that much as its request.
    let asked = |container: &Container| {
        container.resources.requests.get(name).or_else(|| container.resources.limits.get(name)).copied()
    };
    let lasting = |container: &Container| {
        let Some(resize) = resize else { return asked(container) };
        match resize.statuses().find(|status| status.name == container.name) {
            Some(ContainerStatus { resources: Some(now), allocated, .. }) => {
                resize.held(name, asked(container), now, allocated)
            }
            _ => asked(container),
        }
    };
    let sum = |a: Option<Quantity>, b: Option<Quantity>| a.zip(b).map(|(a, b)| a + b).or(a).or(b);

    let mut sidecars = None;
    let mut peak = None;
    for container in &spec.init_containers {
        if container.is_sidecar() {
            sidecars = sum(sidecars, lasting(container));
        } else {
            peak = peak.max(sum(sidecars, asked(container)));
        }
    }
    spec.containers.iter().map(lasting).fold(sidecars, sum).max(peak)
}

fn pod_level(spec: &PodSpec, resize: Option<Resize>, name: &str, containers: Option<Quantity>) -> Option<Quantity> {
    let resources = spec.resources.as_ref()?;
    let huge_pages = name.starts_with("hugepages-");
    if !huge_pages && name != CPU && name != MEMORY {
        return None;
    }
    let from_limit = || resources.limits.get(name).filter(|_| huge_pages || containers.is_none());
    let asked = *resources.requests.get(name).or_else(from_limit)?;
    match resize {
        Some(resize @ Resize { status: PodStatus { resources: Some(now), allocated, .. }, .. }) => {
            resize.held(name, Some(asked), now, allocated)
        }
        _ => Some(asked),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cpu(yaml: &str) -> i64 {
        of_pod(&serde_saphyr::from_str(yaml).unwrap()).cpu()
    }

    #[test]
    fn an_init_container_peaks_with_the_sidecars_before_it() {
        let pod = "spec:
  containers: [{resources: {requests: {cpu: 1}}}]
  overhead: {cpu: 10m}
  initContainers:
    - {restartPolicy: Always, resources: {requests: {cpu: 200m}}}
    - {resources: {requests: {cpu: 3}}}
    - {restartPolicy: Always, resources: {requests: {cpu: 500m}}}";
        assert_eq!(cpu(pod), 3210);
    }

    #[test]
    fn a_limit_stands_only_for_a_missing_request() {
        assert_eq!(cpu("spec: {containers: [{resources: {limits: {cpu: 2}}}]}"), 2000);
        assert_eq!(cpu("spec: {containers: [{resources: {limits: {cpu: 2}, requests: {cpu: 0}}}]}"), 0);
        assert_eq!(cpu("spec: {resources: {limits: {cpu: 4}}, containers: [{}]}"), 4000);
        assert_eq!(cpu("spec: {resources: {limits: {cpu: 4}}, containers: [{resources: {requests: {cpu: 1}}}]}"), 1000);
    }

    #[test]
    fn a_resize_holds_the_larger_amount_unless_it_is_infeasible() {
        let pod = |asked: u32, reason: &str| {
            cpu(&format!(
                "spec: {{nodeName: a, containers: [{{name: c, resources: {{requests: {{cpu: {asked}}}}}}}]}}
status:
  conditions: [{{type: PodResizePending, reason: {reason}}}]
  containerStatuses: [{{name: c, resources: {{requests: {{cpu: 2}}}}}}]"
            ))
        };
        assert_eq!([pod(1, "Deferred"), pod(3, "Deferred"), pod(3, "Infeasible")], [2000, 3000, 2000]);
    }
}
