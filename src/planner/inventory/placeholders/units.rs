//! The pod of which a request or a buffer wants copies.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::admission::Admission;
use crate::model::Text;
use crate::model::api::{ReservationCode, Snapshot};
use crate::model::k8s::{Metadata, NamedPodTemplate, Object, Pod, PodSpec, VersionedMetadata, WorkloadReference};
use crate::planner::inventory::pod_set::Verdict;

pub struct Units<'a> {
    snapshot: &'a Snapshot,
    templates: HashMap<(&'a str, &'a str), &'a NamedPodTemplate>,
    admission: Admission<'a>,
    /// By namespace, kind and name.
    workloads: OnceCell<HashMap<(&'a str, &'a str, &'a str), Workload<'a>>>,
}

/// As its pods show it. That needs no right to read it, works for any kind, and includes what admission adds.
struct Workload<'a> {
    newest: &'a Pod,
    pods: usize,
}

impl<'a> Units<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let templates = snapshot.pod_templates.each().map(|template| (template.id(), template)).collect();
        Self { snapshot, templates, admission: Admission::new(snapshot), workloads: OnceCell::new() }
    }

    pub fn of_template(&self, owner: &VersionedMetadata, namespace: &str, name: &Text) -> Result<Pod, Verdict> {
        let missing = || invalid(format!("names the PodTemplate {name:?}, which does not exist"));
        let template = &self.templates.get(&(namespace, name.as_str())).ok_or_else(missing)?.template;
        Ok(unit(owner, namespace, &template.metadata, self.admission.admit(namespace, template.spec.clone())))
    }

    /// Also returns how many pods the workload has.
    pub fn of_workload(
        &self,
        owner: &VersionedMetadata,
        namespace: &str,
        WorkloadReference { kind, name }: &WorkloadReference,
    ) -> Result<(Pod, usize), Verdict> {
        let workloads = self.workloads.get_or_init(|| workloads(self.snapshot));
        let missing = || invalid(format!("names the {kind} {name:?}, which has no pod to copy; use podTemplateRef"));
        let Workload { newest, pods } =
            workloads.get(&(namespace, kind.as_str(), name.as_str())).ok_or_else(missing)?;
        let mut spec = newest.spec.clone();
        // A StatefulSet's next pod gets volumes of its own.
        spec.volumes.retain(|volume| volume.claim.is_none() || kind != "StatefulSet");
        Ok((unit(owner, namespace, &newest.metadata, spec), *pods))
    }
}

pub fn invalid(problem: String) -> Verdict {
    Verdict::new(ReservationCode::Invalid, problem)
}

fn unit(owner: &VersionedMetadata, namespace: &str, like: &Metadata, spec: PodSpec) -> Pod {
    let metadata = Metadata {
        name: owner.name.clone(),
        namespace: namespace.into(),
        labels: like.labels.clone(),
        created: owner.created,
        ..Metadata::default()
    };
    Pod { metadata, spec: PodSpec { node_name: Text::default(), ..spec }, ..Pod::default() }
}

fn workloads(snapshot: &Snapshot) -> HashMap<(&str, &str, &str), Workload<'_>> {
    let mut workloads = HashMap::default();
    for pod in snapshot.pods.each().filter(|pod| !pod.is_finished() && pod.metadata.deleted.is_none()) {
        for (kind, name) in pod.workloads() {
            let workload = workloads.entry((pod.id().0, kind, name)).or_insert(Workload { newest: pod, pods: 0 });
            workload.pods += pod.copies();
            workload.newest = std::cmp::max_by_key(workload.newest, pod, |it| (it.metadata.created, it.id()));
        }
    }
    workloads
}
