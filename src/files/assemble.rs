//! Gathers snapshots, manifests, kubectl output and eksctl files into one snapshot.

use anyhow::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::controllers::{self, Replicas};
use super::document::{File, Part};
use super::eksctl::{self, ClusterConfig};
use super::gathered::Gathered;
use super::manifest::{HorizontalPodAutoscaler, PriorityClass, Workload};
use super::skipped::Skipped;
use super::workloads::{self, Manifests};
use crate::cancel;
use crate::model::api::{Snapshot, Warning, WarningCode};
use crate::model::k8s::{Checked, Object, Objects};
use crate::model::read::{NearMiss, Reader};
use crate::model::{Text, Time};
use crate::spelling::nearest;
use crate::words::listed;

const WORKLOAD_KINDS: [&str; 7] =
    ["Deployment", "StatefulSet", "Job", "CronJob", "JobSet", "ReplicaSet", "ReplicationController"];
const OTHER_COMMON_KINDS: [&str; 5] = ["Pod", "Node", "DaemonSet", "HorizontalPodAutoscaler", "ClusterConfig"];

const EXPECTED: &str = "expected a snapshot, or Kubernetes objects with a kind, as kubectl prints them with -o yaml";

#[derive(Default)]
pub struct Input {
    gathered: Gathered,
    manifests: Manifests,
    /// One for all objects, so that they share one limit on memory.
    reader: Reader,
    bytes: usize,
    notes: Vec<String>,
    skipped: Skipped,
    /// The groups of an eksctl file that names no zones for them, each with its region.
    zoneless: Vec<(Text, Text)>,
}

pub struct Assembled {
    pub snapshot: Snapshot,
    /// On how it was put together.
    pub notes: Vec<String>,
    /// For what the plan will lack.
    pub warnings: Vec<Warning>,
}

/// Just enough of a document to tell what it is.
#[derive(Default, Deserialize)]
struct Header<'a> {
    kind: Option<String>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
    metadata: Option<IgnoredAny>,
    #[serde(rename = "scaleUps")]
    scale_ups: Option<IgnoredAny>,
}

impl<'a> Header<'a> {
    fn of(json: &'a str) -> Option<Self> {
        match json.as_bytes().first()? {
            b'[' => serde_json::from_str(json).ok().map(|items| Self { items, ..Self::default() }),
            b'{' => serde_json::from_str(json).ok(),
            _ => None,
        }
    }
}

impl Input {
    /// Objects of these kinds are left out, with no warning.
    pub fn ignoring(kinds: &[String]) -> Self {
        let mut input = Self::default();
        input.skipped.ignored_kinds = kinds.to_vec();
        input
    }

    pub fn add_file(&mut self, file: &File) -> Result<()> {
        self.gathered.begin_file();
        self.bytes += file.size();
        self.reader.allowance.raise_for(self.bytes);
        // A large file is mostly one JSON document, and then needs no pass to split it.
        let whole = file.as_one_document();
        if let Some(header) = Header::of(&whole.json) {
            return self.add_with_header(&whole, &header, None, 0);
        }
        file.documents()?.iter().try_for_each(|document| self.add(document, None, 0))
    }

    pub fn finish(mut self, now: Time, replicas: Replicas) -> Result<Assembled> {
        self.gathered.snapshot.now.get_or_insert(now);
        let mut notes = self.notes;
        notes.extend(eksctl::assume_zones(&self.zoneless, &mut self.gathered.snapshot));
        notes.extend(controllers::suspended(&self.manifests.workloads));
        controllers::make_jobs(&mut self.manifests.workloads);
        let unapplied = controllers::autoscale(&mut self.manifests.workloads, &self.manifests.autoscalers, replicas);
        notes.extend(workloads::expand(self.manifests, &mut self.gathered.snapshot, &mut self.reader)?);
        if !self.gathered.repeated.is_empty() {
            notes.push(format!("{} came again in a later file; the first stays", listed(&self.gathered.repeated)));
        }
        let unapplied = unapplied.into_iter().map(|message| Warning::new(WarningCode::SkippedObject, message));
        let mut warnings: Vec<_> = self.skipped.warnings().chain(unapplied).collect();
        warnings.sort_unstable();
        Ok(Assembled { snapshot: self.gathered.snapshot, notes, warnings })
    }

    fn add(&mut self, part: &Part, implied_kind: Option<&str>, depth: usize) -> Result<()> {
        cancel::check();
        let header = Header::of(&part.json).filter(|_| depth < 8).ok_or_else(|| part.error("", EXPECTED))?;
        self.add_with_header(part, &header, implied_kind, depth)
    }

    fn add_with_header(
        &mut self,
        part: &Part,
        header: &Header,
        implied_kind: Option<&str>,
        depth: usize,
    ) -> Result<()> {
        let kind = header.kind.as_deref().or(implied_kind);
        let item_kind = kind.and_then(|kind| kind.strip_suffix("List"));
        match kind {
            _ if item_kind.is_some() || (kind.is_none() && header.items.is_some()) => {
                let prefix = if part.json.starts_with('[') { "" } else { "/items" };
                header.items.iter().flatten().enumerate().try_for_each(|(index, item)| {
                    let item = part.child(&format!("{prefix}/{index}"), item.get());
                    self.add(&item, item_kind.filter(|kind| !kind.is_empty()), depth + 1)
                })
            }
            Some(kind) => self.add_kind(part, kind),
            None if header.scale_ups.is_some() => Err(part.error("", "this is a plan, not something to plan for")),
            None if header.metadata.is_none() && depth == 0 => {
                self.gathered.add_snapshot(part, &mut self.reader.allowance)
            }
            None => Err(part.error("", format!("{EXPECTED}. Node groups go under nodeGroups"))),
        }
    }

    fn add_kind(&mut self, part: &Part, kind: &str) -> Result<()> {
        match kind {
            _ if is_idle_helm_hook(part) || self.skipped.is_ignored(kind) => Ok(()),
            "HorizontalPodAutoscaler" => self.add_autoscaler(part, kind),
            "ClusterConfig" if part.json.contains("eksctl.io/") => self.add_cluster_config(part),
            "Pod" => self.add_object(part, |it| &mut it.pods),
            "Node" => self.add_object(part, |it| &mut it.nodes),
            "DaemonSet" => self.add_object(part, |it| &mut it.daemon_sets),
            "Namespace" => self.add_object(part, |it| &mut it.namespaces),
            "PersistentVolume" => self.add_object(part, |it| &mut it.volumes),
            "StorageClass" => self.add_object(part, |it| &mut it.storage_classes),
            "CSINode" => self.add_object(part, |it| &mut it.csi_nodes),
            "CSIDriver" => self.add_object(part, |it| &mut it.csi_drivers),
            "CSIStorageCapacity" => self.add_object(part, |it| &mut it.storage_capacities),
            "PodDisruptionBudget" => self.add_object(part, |it| &mut it.budgets),
            "DeviceClass" => self.add_object(part, |it| &mut it.device_classes),
            "ResourceSlice" => self.add_object(part, |it| &mut it.slices),
            "ResourceClaim" => self.add_object(part, |it| &mut it.resource_claims),
            "ResourceClaimTemplate" => self.add_object(part, |it| &mut it.claim_templates),
            "DeviceTaintRule" => self.add_object(part, |it| &mut it.device_taint_rules),
            "PodGroup" => self.add_object(part, |it| &mut it.pod_groups),
            "PodTemplate" => self.add_object(part, |it| &mut it.pod_templates),
            "ProvisioningRequest" => self.add_object(part, |it| &mut it.provisioning_requests),
            "CapacityBuffer" => self.add_object(part, |it| &mut it.capacity_buffers),
            "PersistentVolumeClaim" => {
                let before = self.gathered.snapshot.claims.len();
                self.add_object(part, |it| &mut it.claims)?;
                self.manifests.claims.extend(before..self.gathered.snapshot.claims.len());
                Ok(())
            }
            "PriorityClass" => self.add_priority_class(part, kind),
            _ if WORKLOAD_KINDS.contains(&kind) => self.add_workload(part, kind),
            _ => match nearest(kind, WORKLOAD_KINDS.into_iter().chain(OTHER_COMMON_KINDS)) {
                Some(meant) => Err(part.error("/kind", format!("unknown kind {kind:?}; did you mean {meant:?}?"))),
                None => {
                    self.skipped.add(part, kind);
                    Ok(())
                }
            },
        }
    }

    fn add_autoscaler(&mut self, part: &Part, kind: &str) -> Result<()> {
        let (autoscaler, _) = part.read::<HorizontalPodAutoscaler>(&mut self.reader)?;
        if self.gathered.is_first(part, kind, (autoscaler.metadata.namespace(), &autoscaler.metadata.name))? {
            self.manifests.autoscalers.push(autoscaler);
        }
        Ok(())
    }

    fn add_priority_class(&mut self, part: &Part, kind: &str) -> Result<()> {
        let (class, _) = part.read::<PriorityClass>(&mut self.reader)?;
        if self.gathered.is_first(part, kind, ("", &class.metadata.name))? {
            self.manifests.priority_classes.push(class);
        }
        Ok(())
    }

    fn add_workload(&mut self, part: &Part, kind: &str) -> Result<()> {
        let (mut workload, near_misses) = part.read::<Workload>(&mut self.reader)?;
        let metadata = &mut workload.metadata;
        if metadata.name.is_empty() {
            metadata.name = metadata.generate_name.trim_end_matches('-').into();
        }
        if metadata.name.is_empty() {
            return Err(part.error("/metadata/name", format!("the {kind} has no name")));
        }
        if metadata.namespace.is_empty() {
            metadata.namespace = "default".into();
        }
        workload.kind = kind.into();
        let name = format!("{kind} {}/{}", workload.metadata.namespace, workload.metadata.name);
        self.note_near_misses(near_misses, &name);
        if self.gathered.is_first(part, kind, (&workload.metadata.namespace, &workload.metadata.name))? {
            self.manifests.workloads.push(workload);
        }
        Ok(())
    }

    fn add_object<T: Object>(&mut self, part: &Part, field: fn(&mut Snapshot) -> &mut Objects<T>) -> Result<()> {
        let (Checked(object), near_misses) = part.read::<Checked<T>>(&mut self.reader)?;
        self.gathered.snapshot.near_misses.extend(near_misses);
        self.gathered.keep(part, object, field)
    }

    fn add_cluster_config(&mut self, part: &Part) -> Result<()> {
        let json = eksctl::with_taints_as_lists(part.value()).to_string();
        let (config, near_misses) = part.child("", &json).read::<ClusterConfig>(&mut self.reader)?;
        self.note_near_misses(near_misses, &format!("ClusterConfig {}", config.metadata.name));
        for (pointer, group) in config.node_groups(&mut self.notes) {
            if group.zones.is_empty() && !config.metadata.region.is_empty() {
                self.zoneless.push((group.name.clone(), config.metadata.region.clone()));
            }
            self.gathered.add_group(part, &pointer, group)?;
        }
        Ok(())
    }

    fn note_near_misses(&mut self, near_misses: Vec<NearMiss>, object: &str) {
        let named = near_misses.into_iter().map(|miss| NearMiss { object: object.into(), ..miss });
        self.gathered.snapshot.near_misses.extend(named);
    }
}

/// A chart's object that Helm makes only to test, delete or roll back a release, and that is not in a cluster.
fn is_idle_helm_hook(part: &Part) -> bool {
    const HOOK: &str = "helm.sh/hook";
    let is_idle = |event: &str| event.starts_with("test") || event.ends_with("-delete") || event.ends_with("-rollback");
    part.json.contains(HOOK) && {
        let metadata = &part.value()["metadata"];
        let events = metadata["annotations"][HOOK].as_str();
        metadata["creationTimestamp"] == Value::Null
            && events.is_some_and(|all| all.split(',').map(str::trim).all(is_idle))
    }
}
