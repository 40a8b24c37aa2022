//! Does what controllers and admission would: turns workloads into the pods and claims that they ask for.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use foldhash::{HashMap, HashSet};

use super::manifest::{HorizontalPodAutoscaler, PriorityClass, Workload};
use crate::model::Text;
use crate::model::api::{Snapshot, limits};
use crate::model::k8s::well_known::DEFAULT_STORAGE_CLASS;
use crate::model::k8s::{
    BindingMode, ClaimSource, Metadata, Object, Owner, PersistentVolumeClaim, Pod, PreemptionPolicy, StorageClass,
    Volume,
};
use crate::model::read::Reader;
use crate::words::counted;

/// What the input holds besides the snapshot's own kinds.
#[derive(Default)]
pub struct Manifests {
    pub workloads: Vec<Workload>,
    pub autoscalers: Vec<HorizontalPodAutoscaler>,
    pub priority_classes: Vec<PriorityClass>,
    /// The snapshot's claims that came as objects of their own.
    pub claims: Vec<usize>,
}

/// Returns notes on what was assumed. What it makes counts towards the limit on memory of the `reader`.
pub fn expand(mut manifests: Manifests, snapshot: &mut Snapshot, reader: &mut Reader) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let live = live_pods(snapshot);
    let mut names: HashSet<_> = snapshot.pods.each().map(Object::key).collect();
    let mut claims: HashSet<_> = snapshot.claims.each().map(Object::key).collect();
    let first_new_claim = snapshot.claims.len();
    let deployments: HashSet<_> = manifests.workloads.iter().filter(|it| it.kind == "Deployment").map(id).collect();
    // StatefulSets go first: their pods' names are fixed, and the others can give way.
    manifests.workloads.sort_by_key(|workload| (workload.kind != "StatefulSet", id(workload)));
    for workload in &manifests.workloads {
        let (kind, namespace, name) = id(workload);
        let owners = &workload.metadata.owners;
        if owners.iter().any(|it| deployments.contains(&(it.kind.clone(), namespace.clone(), it.name.clone()))) {
            continue;
        }
        let wanted = replicas(workload);
        let present = live.get(&id(workload)).copied().unwrap_or(0);
        crate::cancel::check();
        if wanted.saturating_sub(present) as usize + names.len() > limits::PODS {
            bail!("{kind} {namespace}/{name} asks for {wanted} pods; the limit is {} in all", limits::PODS);
        }
        if present > 0 {
            let more = wanted.saturating_sub(present);
            notes.push(format!(
                "{kind} {namespace}/{name} has {} in the input already; {more} are added",
                counted(present, "pod")
            ));
        }
        let mut pod = template_pod(workload, snapshot);
        if kind == "StatefulSet" {
            let charged = reader.charge_bytes::<serde_json::Error>(stateful_pod_bytes(workload) * wanted as usize);
            charged.with_context(|| format!("{kind} {namespace}/{name}"))?;
            add_stateful_pods(workload, &pod, &mut names, &mut claims, snapshot);
        } else if wanted > present {
            pod.replicas = Some(wanted - present);
            while pod.keys().chain([pod.key()]).any(|key| names.contains(&key)) {
                pod.metadata.name = format!("{}-{}", pod.metadata.name, kind.to_lowercase()).into();
            }
            names.extend(pod.keys().chain([pod.key()]));
            snapshot.pods.push(Arc::new(pod));
        }
    }
    set_priorities(&manifests.priority_classes, snapshot);
    notes.extend(assume_provisioning(
        manifests.claims.into_iter().chain(first_new_claim..snapshot.claims.len()),
        snapshot,
    ));
    Ok(notes)
}

fn id(workload: &Workload) -> (Text, Text, Text) {
    (workload.kind.clone(), workload.metadata.namespace.clone(), workload.metadata.name.clone())
}

/// How many of each workload's pods the input holds, as `kubectl get all` prints both.
fn live_pods(snapshot: &Snapshot) -> HashMap<(Text, Text, Text), u32> {
    let mut counts = HashMap::default();
    for pod in snapshot.pods.each().filter(|pod| !pod.is_finished() && pod.metadata.deleted.is_none()) {
        for (kind, name) in pod.workloads() {
            *counts.entry((kind.into(), pod.metadata.namespace().into(), name.into())).or_default() +=
                pod.copies() as u32;
        }
    }
    counts
}

fn replicas(workload: &Workload) -> u32 {
    let spec = &workload.spec;
    let status = &workload.status;
    if workload.kind != "Job" {
        return spec.replicas.unwrap_or(1);
    }
    let to_go = spec.completions.map_or(u32::MAX, |completions| completions.saturating_sub(status.succeeded));
    if spec.suspend || workload.has_ended() { 0 } else { spec.parallelism.unwrap_or(1).min(to_go) }
}

fn template_pod(workload: &Workload, snapshot: &Snapshot) -> Pod {
    let (kind, namespace, name) = id(workload);
    let template = &workload.spec.template;
    let job_labels = ["job-name", "batch.kubernetes.io/job-name"].map(|key| (Text::new(key), name.clone()));
    let metadata = Metadata {
        labels: template.metadata.labels.with(job_labels.into_iter().filter(|_| kind == "Job")),
        annotations: template.metadata.annotations.clone(),
        owners: vec![Owner { kind, name: name.clone(), controller: true }].into(),
        // As young as a pod can be and still be planned for.
        created: snapshot.now.map(|now| now.plus(-i64::from(snapshot.options.new_pod_delay_seconds))),
        name,
        namespace,
        ..Metadata::default()
    };
    Pod { metadata, spec: template.spec.clone(), ..Pod::default() }
}

/// Each of a StatefulSet's pods has labels, volumes and claims of its own.
fn stateful_pod_bytes(workload: &Workload) -> usize {
    let template = &workload.spec.template;
    let claims = workload.spec.claim_templates.len();
    size_of::<Pod>()
        + template.metadata.labels.len() * size_of::<(Text, Text)>()
        + (template.spec.volumes.len() + claims) * size_of::<Volume>()
        + claims * size_of::<PersistentVolumeClaim>()
}

/// `names` and `claims` are the keys of the pods and claims so far.
fn add_stateful_pods(
    workload: &Workload,
    template: &Pod,
    names: &mut HashSet<String>,
    claims: &mut HashSet<String>,
    snapshot: &mut Snapshot,
) {
    let claim_templates = &workload.spec.claim_templates;
    let replaced: HashSet<_> = claim_templates.iter().map(|claim| &claim.metadata.name).collect();
    let common: Vec<_> = template.spec.volumes.iter().filter(|it| !replaced.contains(&it.name)).cloned().collect();
    for ordinal in (0..replicas(workload)).map(|index| u64::from(index) + u64::from(workload.spec.ordinals.start)) {
        let mut pod = template.clone();
        let name = Text::from(format!("{}-{ordinal}", workload.metadata.name));
        let own = [
            ("statefulset.kubernetes.io/pod-name", name.clone()),
            ("apps.kubernetes.io/pod-index", ordinal.to_string().into()),
        ];
        pod.metadata.labels = pod.metadata.labels.with(own.map(|(key, value)| (key.into(), value)));
        pod.metadata.name = name;
        if !names.insert(pod.key()) {
            continue;
        }
        let mut volumes = common.clone();
        for template in claim_templates {
            let volume = template.metadata.name.clone();
            let name = Text::from(format!("{volume}-{}", pod.metadata.name));
            let namespace = pod.metadata.namespace.clone();
            let source = Arc::new(ClaimSource { name: name.clone() });
            volumes.push(Volume { name: volume, claim: Some(source), ..Volume::default() });
            let metadata = Metadata { name, namespace, created: None, ..template.metadata.clone() };
            let claim = PersistentVolumeClaim { metadata, spec: template.spec.clone(), ..Default::default() };
            if claims.insert(claim.key()) {
                snapshot.claims.push(Arc::new(claim));
            }
        }
        pod.spec.volumes = volumes.into();
        snapshot.pods.push(Arc::new(pod));
    }
}

fn set_priorities(classes: &[PriorityClass], snapshot: &mut Snapshot) {
    let mut by_name: HashMap<_, _> = classes.iter().map(|class| (class.metadata.name.as_str(), class)).collect();
    by_name.extend(classes.iter().find(|class| class.global_default).map(|class| ("", class)));
    for pod in snapshot.pods.iter_mut().filter(|pod| pod.spec.priority.is_none()) {
        if let Some(class) = by_name.get(pod.spec.priority_class.as_str()) {
            let spec = &mut Arc::make_mut(pod).spec;
            spec.priority = Some(class.value);
            if spec.preemption_policy == PreemptionPolicy::Unset {
                spec.preemption_policy = class.preemption_policy.clone();
            }
        }
    }
}

/// A claim that has not been created yet cannot be stuck, so it is planned as one whose volume follows its pod.
fn assume_provisioning(claims: impl Iterator<Item = usize>, snapshot: &mut Snapshot) -> Option<String> {
    let mut assumed = HashMap::<Text, StorageClass>::default();
    let classes: HashMap<_, _> = snapshot.storage_classes.each().map(|class| (&class.metadata.name, class)).collect();
    let is_default = |class: &&StorageClass| class.metadata.annotations.is(DEFAULT_STORAGE_CLASS, "true");
    let default_class = snapshot.storage_classes.each().find(is_default);
    for index in claims {
        let claim = &snapshot.claims[index];
        let class = claim.class_name().map_or(default_class, |name| classes.get(name).copied());
        // Where the input has classes at all, one that is missing is missing from the cluster too.
        let needs_help = class
            .map_or(snapshot.storage_classes.is_empty(), |it| it.binding_mode != BindingMode::WaitForFirstConsumer);
        if needs_help && claim.metadata.created.is_none() && claim.spec.volume_name.is_empty() {
            let name = Text::from(format!("{} (assumed)", claim.class_name().map_or("default", Text::as_str)));
            let unknown = StorageClass { provisioner: "unknown".into(), ..StorageClass::default() };
            let metadata = Metadata { name: name.clone(), ..Metadata::default() };
            let binding_mode = BindingMode::WaitForFirstConsumer;
            assumed.insert(name.clone(), StorageClass { metadata, binding_mode, ..class.cloned().unwrap_or(unknown) });
            let claim = Arc::make_mut(&mut snapshot.claims[index]);
            claim.spec.storage_class = Some(name);
            claim.metadata.annotations = Default::default();
        }
    }
    let note = "new claims are assumed to get their volumes wherever their pods go";
    let note = (!assumed.is_empty()).then(|| format!("{note}; add a WaitForFirstConsumer StorageClass to be exact"));
    snapshot.storage_classes.extend(assumed.into_values().map(Arc::new));
    note
}
