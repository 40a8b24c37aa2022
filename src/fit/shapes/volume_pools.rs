//! Finds the free volumes that suit a claim. Claims that differ at most in their size share a pool.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::free_volumes::FreeVolumes;
use super::volume_needs::{Candidates, VolumeId};
use crate::cancel;
use crate::fit::index::{Holders, LabelIndex, NeededLabel};
use crate::model::api::Snapshot;
use crate::model::k8s::{LabelSelector, PersistentVolume, PersistentVolumeClaim};
use crate::model::{Quantity, ResourceList, Text};

#[derive(Default)]
pub struct VolumePools<'a> {
    /// Those that are not bound yet, smallest first.
    free: Vec<&'a PersistentVolume>,
    /// By the namespace and name of the claim.
    reserved: HashMap<(&'a str, &'a str), Vec<VolumeId>>,
    /// These two hold the volumes that any claim may take.
    by_class: HashMap<&'a Text, Vec<VolumeId>>,
    by_label: LabelIndex,
    pools: IndexMap<Pool, Vec<VolumeId>, RandomState>,
}

#[derive(PartialEq, Eq, Hash)]
enum Pool {
    Reserved(VolumeId),
    Open { kind: Kind, access_modes: Vec<Text>, selector: Option<LabelSelector> },
}

/// What must be the same for a claim and its volume.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Kind {
    class: Text,
    attributes_class: Text,
    is_block: bool,
}

impl Kind {
    fn is_of(&self, volume: &PersistentVolume) -> bool {
        *volume.class_name() == self.class
            && volume.spec.attributes_class == self.attributes_class
            && (volume.spec.volume_mode == "Block") == self.is_block
    }
}

impl<'a> VolumePools<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let is_free = |it: &&PersistentVolume| it.metadata.deleted.is_none() && it.status.phase != "Bound";
        let mut free: Vec<_> = snapshot.volumes.each().filter(is_free).collect();
        free.sort_by_cached_key(|volume| (size(&volume.spec.capacity), &volume.metadata.name));
        let mut pools = Self::default();
        for (id, volume) in free.iter().enumerate() {
            if let Some(claim) = &volume.spec.claim_ref {
                pools.reserved.entry((&claim.namespace, &claim.name)).or_default().push(id);
            } else if matches!(volume.status.phase.as_str(), "Available" | "") {
                pools.by_class.entry(volume.class_name()).or_default().push(id);
                pools.by_label.insert(id, volume.metadata.labels.iter());
            }
        }
        Self { free, ..pools }
    }

    pub fn finish(self) -> FreeVolumes {
        FreeVolumes::new(&self.free, self.pools.into_values())
    }

    /// A volume that is reserved for the claim shuts out the others.
    pub fn candidates(&mut self, namespace: &str, claim: &PersistentVolumeClaim, class: &Text) -> Option<Candidates> {
        let spec = &claim.spec;
        let kind = Kind {
            class: class.clone(),
            attributes_class: spec.attributes_class.clone(),
            is_block: spec.volume_mode == "Block",
        };
        let first_large_enough =
            self.free.partition_point(|it| size(&it.spec.capacity) < size(&spec.resources.requests));
        let is_for_the_claim = |id: &VolumeId| {
            let mut holder = self.free[*id].spec.claim_ref.iter();
            let has_its_uid = holder.any(|holder| holder.uid.is_empty() || holder.uid == claim.metadata.uid);
            has_its_uid && *id >= first_large_enough && kind.is_of(self.free[*id])
        };
        let reserved = self.reserved.get(&(namespace, claim.metadata.name.as_str()));
        let pool = match reserved.into_iter().flatten().copied().find(is_for_the_claim) {
            Some(volume) => Pool::Reserved(volume),
            None => Pool::Open { kind, access_modes: spec.access_modes.clone(), selector: spec.selector.clone() },
        };
        let pool = self.pools.get_index_of(&pool).unwrap_or_else(|| {
            let members = self.members(&pool);
            self.pools.insert_full(pool, members).0
        });
        let members = &self.pools[pool];
        let smallest = *members.get(members.partition_point(|id| *id < first_large_enough))?;
        Some(Candidates { pool, smallest })
    }

    fn members(&self, pool: &Pool) -> Vec<VolumeId> {
        cancel::check();
        let (kind, access_modes, selector) = match pool {
            Pool::Reserved(volume) => return vec![*volume],
            Pool::Open { kind, access_modes, selector } => (kind, access_modes, selector),
        };
        let of_class = Holders::of(self.by_class.get(&kind.class).map_or(&[], Vec::as_slice));
        let labelled = self.by_label.narrowest(selector.iter().flat_map(NeededLabel::of_selector));
        let mut members = labelled.filter(|it| it.size() < of_class.size()).unwrap_or(of_class).into_objects();
        members.retain(|id| {
            let volume = self.free[*id];
            kind.is_of(volume)
                && selector.as_ref().is_none_or(|selector| selector.matches(&volume.metadata.labels))
                && access_modes.iter().all(|mode| volume.spec.access_modes.contains(mode))
        });
        members
    }
}

pub fn size(resources: &ResourceList) -> Quantity {
    resources.get("storage").copied().unwrap_or_default()
}
