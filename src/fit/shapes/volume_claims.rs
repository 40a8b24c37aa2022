//! Follows a pod's volumes through claims, volumes and classes to what they ask of a node.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::free_volumes::FreeVolumes;
use super::volume_needs::{
    Attachment, DelayedClaim, InlineDisk, Provisioning, Unavailable, VolumeNeeds, VolumePlace, ZONE_LABELS,
};
use super::volume_pools::{VolumePools, size};
use crate::fit::storage_capacity::StorageCapacity;
use crate::model::Text;
use crate::model::api::Snapshot;
use crate::model::k8s::well_known::{BIND_COMPLETED, DEFAULT_STORAGE_CLASS, SELECTED_NODE};
use crate::model::k8s::{
    BindingMode, DiskSource, Metadata, NodeSelector, NodeSelectorTerm, Operator, PersistentVolume,
    PersistentVolumeClaim, PodSpec, Requirement, StorageClass, Volume,
};

const EBS: &str = "ebs.csi.aws.com";
const GCE: &str = "pd.csi.storage.gke.io";
const AZURE: &str = "disk.csi.azure.com";

pub struct Storage<'a> {
    claims: HashMap<(&'a str, &'a str), &'a PersistentVolumeClaim>,
    volumes: HashMap<&'a str, &'a PersistentVolume>,
    classes: HashMap<&'a str, &'a StorageClass>,
    default_class: Option<&'a StorageClass>,
    pools: VolumePools<'a>,
    capacity: Rc<StorageCapacity<'a>>,
    claim_users: HashMap<(&'a str, &'a str), usize>,
    attachment_users: HashMap<Attachment, usize>,
}

/// What is wrong with a claim, and what to do.
type Fault = (String, &'static str);

struct ClaimLookup<'v> {
    name: Text,
    claim: Result<&'v PersistentVolumeClaim, Fault>,
    /// The claim is made from the pod's own template.
    is_ephemeral: bool,
}

impl<'a> Storage<'a> {
    pub fn new(snapshot: &'a Snapshot, capacity: &Rc<StorageCapacity<'a>>) -> Self {
        let classes = snapshot.storage_classes.each();
        let mut storage = Self {
            claims: snapshot
                .claims
                .each()
                .map(|it| ((it.metadata.namespace(), it.metadata.name.as_str()), it))
                .collect(),
            volumes: snapshot.volumes.each().map(|it| (it.metadata.name.as_str(), it)).collect(),
            classes: classes.clone().map(|it| (it.metadata.name.as_str(), it)).collect(),
            default_class: classes
                .filter(|class| class.metadata.annotations.is(DEFAULT_STORAGE_CLASS, "true"))
                .max_by_key(|class| (class.metadata.created, std::cmp::Reverse(&class.metadata.name))),
            pools: VolumePools::new(snapshot),
            capacity: capacity.clone(),
            claim_users: HashMap::default(),
            attachment_users: HashMap::default(),
        };
        for pod in snapshot.pods.each().filter(|pod| !pod.is_finished()) {
            let namespace = pod.metadata.namespace();
            for volume in &pod.spec.volumes {
                let mut attachment = in_tree(&volume.aws, &volume.gce, &volume.azure);
                if let Some(source) = &volume.claim {
                    *storage.claim_users.entry((namespace, &source.name)).or_default() += pod.copies();
                    let claim = storage.claims.get(&(namespace, source.name.as_str()));
                    attachment = claim.and_then(|claim| storage.attachment(namespace, claim));
                }
                if let Some(attachment) = attachment {
                    *storage.attachment_users.entry(attachment).or_default() += pod.copies();
                }
            }
        }
        storage
    }

    pub fn into_free_volumes(self) -> FreeVolumes {
        self.pools.finish()
    }

    pub fn needs(&mut self, pod: &Metadata, spec: &PodSpec) -> Option<Box<VolumeNeeds>> {
        if spec.volumes.is_empty() {
            return None;
        }
        let mut needs = VolumeNeeds::default();
        let mut claims = Vec::new();
        for volume in &spec.volumes {
            needs.disks.extend(inline_disks(volume));
            self.attach(in_tree(&volume.aws, &volume.gce, &volume.azure), &mut needs);
            claims.extend(self.claim_of(pod, volume));
        }
        claims.sort_by_key(|ClaimLookup { name, claim, .. }| {
            (claim.as_ref().ok().map(|it| size(&it.spec.resources.requests)), name.clone())
        });
        claims.dedup_by(|a, b| a.name == b.name);
        for ClaimLookup { name, claim, is_ephemeral } in claims {
            let added = claim.and_then(|claim| self.add_claim(pod.namespace(), claim, is_ephemeral, &mut needs));
            if let Err((problem, remedy)) = added {
                needs.unavailable.get_or_insert(Unavailable { claim: name, problem: problem.into(), remedy });
            }
        }
        needs.new_volumes.sort();
        needs.new_volumes.dedup();
        needs.disks.sort();
        needs.own.sort();
        needs.shared.sort();
        needs.shared.dedup();
        (needs != VolumeNeeds::default()).then(|| Box::new(needs))
    }

    fn claim_of<'v>(&self, pod: &Metadata, volume: &'v Volume) -> Option<ClaimLookup<'v>>
    where
        'a: 'v,
    {
        let find = |name: &str| self.claims.get(&(pod.namespace(), name)).copied();
        if let Some(source) = &volume.claim {
            let missing =
                || ("is not in the snapshot".into(), "Create the claim, or send it in persistentVolumeClaims.");
            let claim = find(&source.name).ok_or_else(missing);
            return Some(ClaimLookup { name: source.name.clone(), claim, is_ephemeral: false });
        }
        let template = &volume.ephemeral.as_ref()?.template;
        let name = Text::from(format!("{}-{}", pod.name, volume.name));
        let claim = match find(&name) {
            None => Ok(template),
            Some(claim) if claim.metadata.controller().is_some_and(|owner| owner.name == pod.name) => Ok(claim),
            Some(_) => Err(("was not made for this pod".into(), "Delete that claim, or rename the pod's volume.")),
        };
        Some(ClaimLookup { name, claim, is_ephemeral: true })
    }

    fn add_claim(
        &mut self,
        namespace: &str,
        claim: &PersistentVolumeClaim,
        is_ephemeral: bool,
        needs: &mut VolumeNeeds,
    ) -> Result<(), Fault> {
        let name = claim.metadata.name.as_str();
        let is_shared = !is_ephemeral && self.claim_users.get(&(namespace, name)).is_some_and(|users| *users > 1);
        let shared_as = is_shared.then(|| Text::from(format!("{namespace}/{name}")));
        self.attach(self.attachment(namespace, claim), needs);
        if claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod") {
            needs.exclusive.extend(shared_as.clone());
        }
        if claim.metadata.deleted.is_some() {
            return Err(("is being deleted".into(), "Let the deletion finish, and create the claim again."));
        }
        if claim.status.phase == "Lost" {
            return Err(("has lost its volume".into(), "Restore the volume, or create the claim again."));
        }
        if claim.spec.volume_name.is_empty() {
            return self.add_unbound(namespace, claim, shared_as, needs);
        }
        let volume_name = &claim.spec.volume_name;
        if !claim.metadata.annotations.contains(BIND_COMPLETED) {
            let remedy =
                "Wait for the binding. In a hand-written claim, add the annotation pv.kubernetes.io/bind-completed.";
            return Err((format!("names volume {volume_name:?} but is not bound to it yet"), remedy));
        }
        let volume = self.volumes.get(volume_name.as_str()).ok_or_else(|| {
            (
                format!("is bound to volume {volume_name:?}, which is not in the snapshot"),
                "Send it in persistentVolumes.",
            )
        })?;
        needs.places.extend(volume.spec.node_affinity.required.clone().map(VolumePlace::Selector));
        for (key, zones) in
            volume.metadata.labels.iter().filter(|(key, _)| !is_ephemeral && ZONE_LABELS.contains(&key.as_str()))
        {
            let zones: Vec<_> = zones.split("__").map(|zone| Text::new(zone.trim())).collect();
            // The scheduler skips a label that it cannot parse.
            if zones.iter().all(|zone| !zone.is_empty()) {
                needs.places.push(VolumePlace::Zone(Requirement::new(key, Operator::In, &zones)));
            }
        }
        Ok(())
    }

    fn add_unbound(
        &mut self,
        namespace: &str,
        claim: &PersistentVolumeClaim,
        shared_as: Option<Text>,
        needs: &mut VolumeNeeds,
    ) -> Result<(), Fault> {
        let class = self.class_of(claim).ok_or_else(|| match claim.class_name().filter(|name| !name.is_empty()) {
            Some(name) => (
                format!("is unbound, and its storage class {name:?} is not in the snapshot"),
                "Create the class, or send it in storageClasses.",
            ),
            None => ("is unbound, and has no storage class".into(), "Name a class, or mark one as the default."),
        })?;
        let class_name = &class.metadata.name;
        if class.binding_mode != BindingMode::WaitForFirstConsumer {
            let remedy = "Check the provisioner's events on the claim, or use a WaitForFirstConsumer class.";
            return Err((format!("is unbound, and its class {class_name:?} binds before the pod is placed"), remedy));
        }
        let selected_node = claim.metadata.annotations.get(SELECTED_NODE);
        needs.places.extend(selected_node.map(VolumePlace::node));
        let candidates =
            if selected_node.is_some() { None } else { self.pools.candidates(namespace, claim, class_name) };
        let provisioning = provisioning(class);
        if candidates.is_none() {
            match &provisioning {
                Provisioning::Never => {
                    let problem =
                        format!("is unbound, class {class_name:?} makes no volumes, and no free one suits it");
                    return Err((problem, "Create a PersistentVolume of that class and size."));
                }
                Provisioning::Within(topologies) => needs.places.push(VolumePlace::Selector(topologies.clone())),
                Provisioning::Anywhere => {}
            }
            if selected_node.is_none() && self.capacity.is_tracked(class_name) {
                needs.new_volumes.push((class_name.clone(), size(&claim.spec.resources.requests).units()));
            }
            // A new volume that many nodes may mount does not tie its pods to one zone.
            if shared_as.is_none() || !claim.is_for_one_node() {
                return Ok(());
            }
        }
        needs.delayed.push(DelayedClaim { shared_as, candidates, provisioning });
        Ok(())
    }

    fn class_of(&self, claim: &PersistentVolumeClaim) -> Option<&'a StorageClass> {
        claim.class_name().map_or(self.default_class, |name| self.classes.get(name.as_str()).copied())
    }

    fn attachment(&self, namespace: &str, claim: &PersistentVolumeClaim) -> Option<Attachment> {
        if let Some(volume) = self.volumes.get(claim.spec.volume_name.as_str()) {
            let spec = &volume.spec;
            let csi =
                spec.csi.as_ref().map(|csi| Attachment { driver: csi.driver.clone(), handle: csi.handle.clone() });
            return csi.or_else(|| in_tree(&spec.aws, &spec.gce, &spec.azure));
        }
        let driver = match self.class_of(claim)?.provisioner.as_str() {
            "kubernetes.io/aws-ebs" => EBS,
            "kubernetes.io/gce-pd" => GCE,
            "kubernetes.io/azure-disk" => AZURE,
            provisioner => provisioner,
        };
        Some(Attachment { driver: driver.into(), handle: format!("claim {namespace}/{}", claim.metadata.name).into() })
    }

    fn attach(&self, attachment: Option<Attachment>, needs: &mut VolumeNeeds) {
        match attachment {
            Some(it) if self.attachment_users.get(&it).is_some_and(|users| *users > 1) => needs.shared.push(it),
            Some(it) => needs.own.push(it.driver),
            None => {}
        }
    }
}

fn provisioning(class: &StorageClass) -> Provisioning {
    if matches!(class.provisioner.as_str(), "" | "kubernetes.io/no-provisioner") {
        return Provisioning::Never;
    }
    if class.allowed_topologies.is_empty() {
        return Provisioning::Anywhere;
    }
    let terms = class.allowed_topologies.iter().map(|term| NodeSelectorTerm {
        expressions: term.expressions.iter().map(|it| Requirement::new(&it.key, Operator::In, &it.values)).collect(),
        fields: Vec::new(),
    });
    Provisioning::Within(NodeSelector { terms: terms.collect() })
}

type Source = Option<Arc<DiskSource>>;

/// In-tree disks count under the CSI driver that they were migrated to.
fn in_tree(aws: &Source, gce: &Source, azure: &Source) -> Option<Attachment> {
    let (driver, handle) = (aws.as_ref().map(|disk| (EBS, disk.volume_id.rsplit('/').next().unwrap_or_default())))
        .or(gce.as_ref().map(|disk| (GCE, disk.pd_name.as_str())))
        .or(azure.as_ref().map(|disk| (AZURE, disk.disk_uri.as_str())))?;
    Some(Attachment { driver: driver.into(), handle: handle.into() })
}

fn inline_disks(volume: &Volume) -> Vec<InlineDisk> {
    let disk = |id: String, shareable| InlineDisk { id: id.into(), shareable };
    let mut disks = Vec::new();
    disks.extend(volume.aws.iter().map(|it| disk(format!("EBS volume {}", it.volume_id), false)));
    disks.extend(volume.gce.iter().map(|it| disk(format!("GCE disk {}", it.pd_name), it.read_only)));
    disks.extend(volume.iscsi.iter().map(|it| disk(format!("iSCSI target {}", it.iqn), it.read_only)));
    if let Some(it) = &volume.rbd {
        let pool = if it.pool.is_empty() { "rbd" } else { &it.pool };
        let images = it.monitors.iter().map(|monitor| format!("RBD image {pool}/{} at {monitor}", it.image));
        disks.extend(images.map(|id| disk(id, it.read_only)));
    }
    disks
}
