//! What a pod asks of a node: containers, sidecars, init containers, pod-level requests and overhead.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::fit::Amounts;
use crate::model::k8s::well_known::{CPU, MEMORY, PODS};
use crate::model::k8s::{Container, ContainerStatus, Pod, PodSpec, PodStatus, Resources};
use crate::model::{Quantity, ResourceList};

/// A bound pod holds the most of what it asks for and what a resize in place has given it.
pub fn of_pod(pod: &Pod) -> Amounts {
    let resize = pod.is_bound().then(|| Resize { status: &pod.status, infeasible: pod.has_infeasible_resize() });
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

/// By resource. A name that nothing mentions is absent, which is not the same as zero.
type Requests<'a> = BTreeMap<&'a str, Quantity>;

impl<'a> Resize<'a> {
    /// The most of what is asked for, what is in force and what is allocated.
    fn held(self, asked: Requests<'a>, now: &'a Resources, allocated: &'a ResourceList) -> Requests<'a> {
        let mut held = if self.infeasible { Requests::new() } else { asked };
        raise(&mut held, entries(&now.requests).chain(entries(allocated)));
        held
    }
}

fn entries(list: &ResourceList) -> impl Iterator<Item = (&str, Quantity)> {
    list.iter().map(|(name, amount)| (name.as_str(), *amount))
}

fn add<'a>(total: &mut Requests<'a>, more: impl IntoIterator<Item = (&'a str, Quantity)>) {
    for (name, amount) in more {
        total.entry(name).and_modify(|sum| *sum = *sum + amount).or_insert(amount);
    }
}

fn raise<'a>(most: &mut Requests<'a>, other: impl IntoIterator<Item = (&'a str, Quantity)>) {
    for (name, amount) in other {
        most.entry(name).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
    }
}

fn effective(spec: &PodSpec, resize: Option<Resize>) -> Amounts {
    let mut requests = of_containers(spec, resize);
    let own = pod_level(spec, resize, &requests);
    requests.extend(own);
    add(&mut requests, entries(&spec.overhead));

    let mut amounts = Amounts::default();
    for (name, request) in requests.into_iter().filter(|(name, _)| Amounts::counts(name)) {
        amounts.set_quantity(name, request);
    }
    amounts.set_quantity(PODS, Quantity::from_units(1));
    amounts
}

/// The API server gives a container with only a limit that much as its request.
fn asked(container: &Container) -> impl Iterator<Item = (&str, Quantity)> {
    let Resources { requests, limits } = &container.resources;
    entries(requests).chain(entries(limits).filter(|(name, _)| !requests.contains(name)))
}

fn of_containers<'a>(spec: &'a PodSpec, resize: Option<Resize<'a>>) -> Requests<'a> {
    let statuses = resize.iter().flat_map(|it| it.status.containers.iter().chain(&it.status.init_containers));
    let statuses: HashMap<_, _> = statuses.rev().map(|status| (&status.name, status)).collect();
    let add_lasting =
        |total: &mut Requests<'a>, container: &'a Container| match resize.zip(statuses.get(&container.name)) {
            Some((resize, ContainerStatus { resources: Some(now), allocated, .. })) => {
                add(total, resize.held(asked(container).collect(), now, allocated))
            }
            _ => add(total, asked(container)),
        };

    let mut lasting = Requests::new();
    let mut peak = Requests::new();
    for container in &spec.init_containers {
        if container.is_sidecar() {
            add_lasting(&mut lasting, container);
        } else {
            let sidecars = |name| lasting.get(name).copied().unwrap_or_default();
            raise(&mut peak, asked(container).map(|(name, amount)| (name, amount + sidecars(name))));
        }
    }
    spec.containers.iter().for_each(|container| add_lasting(&mut lasting, container));
    raise(&mut lasting, peak);
    lasting
}

/// These replace what the containers ask for.
fn pod_level<'a>(spec: &'a PodSpec, resize: Option<Resize<'a>>, containers: &Requests) -> Requests<'a> {
    let Some(resources) = &spec.resources else { return Requests::new() };
    let is_huge_pages = |name: &str| name.starts_with("hugepages-");
    let limits = entries(&resources.limits).filter(|(name, _)| is_huge_pages(name) || !containers.contains_key(name));
    let mut asked: Requests = limits.chain(entries(&resources.requests)).collect();
    asked.retain(|name, _| is_huge_pages(name) || [CPU, MEMORY].contains(name));
    let Some(resize @ Resize { status: PodStatus { resources: Some(now), allocated, .. }, .. }) = resize else {
        return asked;
    };
    let mut held = resize.held(asked.clone(), now, allocated);
    held.retain(|name, _| asked.contains_key(name));
    held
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
