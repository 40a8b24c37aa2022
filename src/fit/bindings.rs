//! The volumes that placed pods have taken for their unbound claims.

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};

use super::filters::node_affinity;
use super::shapes::{Candidates, DelayedClaim, NodeShape, Provisioning, Rules, VolumeId, VolumeNeeds};
use crate::model::Text;
use crate::model::k8s::zone_of;

#[derive(Clone, Debug, Default)]
pub struct Bindings {
    /// By volume.
    taken: FixedBitSet,
    shared: HashMap<Text, SharedClaim>,
    exclusive_users: HashMap<Text, usize>,
}

#[derive(Clone, Debug)]
struct SharedClaim {
    users: usize,
    volume: Option<VolumeId>,
    zone: Option<Text>,
}

/// What a pod's earlier claims have chosen.
#[derive(Default)]
struct OwnChoices {
    volumes: HashSet<VolumeId>,
    /// Where the last search ended.
    last: Option<Candidates>,
}

impl Bindings {
    /// For each delayed claim, the volume that it gets on this node, or `None` for a new one.
    pub fn choose(&self, rules: &Rules, node: &NodeShape, needs: &VolumeNeeds) -> Option<Vec<Option<VolumeId>>> {
        let free = &rules.free_volumes;
        let mut own = OwnChoices::default();
        let mut chosen = Vec::new();
        for claim in &needs.delayed {
            let (volume, possible) = match self.decided(claim) {
                Some(SharedClaim { volume: Some(volume), .. }) => {
                    (Some(*volume), free.is_at_one_of(*volume, &node.volume_sites))
                }
                Some(SharedClaim { zone, .. }) => (None, zone.as_ref() == zone_of(&node.traits.labels)),
                None => {
                    let volume = claim.candidates.and_then(|it| self.smallest_free(rules, node, it, &mut own));
                    let can_provision = || match &claim.provisioning {
                        Provisioning::Never => false,
                        Provisioning::Anywhere => true,
                        Provisioning::Within(allowed) => node_affinity::matches(allowed, None, &node.traits.labels),
                    };
                    (volume, volume.is_some() || can_provision())
                }
            };
            if !possible {
                return None;
            }
            chosen.push(volume);
            if chosen.len() < needs.delayed.len() {
                own.volumes.extend(volume);
            }
        }
        Some(chosen)
    }

    fn smallest_free(
        &self,
        rules: &Rules,
        node: &NodeShape,
        mut candidates: Candidates,
        own: &mut OwnChoices,
    ) -> Option<VolumeId> {
        // Claims come smallest first, so what the last one passed over in this pool is of no use to this one.
        if let Some(last) = own.last.filter(|last| last.pool == candidates.pool) {
            candidates.smallest = candidates.smallest.max(last.smallest);
        }
        let is_free = |id: &VolumeId| !self.taken.contains(*id) && !own.volumes.contains(id);
        let by_site = node.volume_sites.iter().map(|site| rules.free_volumes.at(*site, candidates));
        let volume = by_site.filter_map(|volumes| volumes.iter().copied().find(is_free)).min();
        own.last = Some(Candidates { smallest: volume.unwrap_or(VolumeId::MAX), ..candidates });
        volume
    }

    /// The sites that have a volume left for the claim. `None` if it can do without one.
    pub fn sites_for(&self, rules: &Rules, claim: &DelayedClaim) -> Option<FixedBitSet> {
        let needs_one = claim.provisioning == Provisioning::Never && self.decided(claim).is_none();
        claim.candidates.filter(|_| needs_one).map(|candidates| rules.free_volumes.sites_of(candidates, &self.taken))
    }

    /// Whether a pod has the `ReadWriteOncePod` claim.
    pub fn is_in_use(&self, claim: &Text) -> bool {
        self.exclusive_users.get(claim).is_some_and(|users| *users > 0)
    }

    fn decided(&self, claim: &DelayedClaim) -> Option<&SharedClaim> {
        self.shared.get(claim.shared_as.as_ref()?)
    }

    pub fn bind(&mut self, rules: &Rules, node: &NodeShape, needs: &VolumeNeeds) -> Vec<Option<VolumeId>> {
        for claim in &needs.exclusive {
            *self.exclusive_users.entry(claim.clone()).or_default() += 1;
        }
        let chosen = self.choose(rules, node, needs).unwrap_or_default();
        for (claim, &volume) in needs.delayed.iter().zip(&chosen) {
            volume.into_iter().for_each(|volume| self.taken.grow_and_insert(volume));
            if let Some(name) = &claim.shared_as {
                let first = SharedClaim { users: 0, volume, zone: zone_of(&node.traits.labels).cloned() };
                self.shared.entry(name.clone()).or_insert(first).users += 1;
            }
        }
        chosen
    }

    pub fn release(&mut self, needs: &VolumeNeeds, chosen: &[Option<VolumeId>]) {
        for claim in &needs.exclusive {
            self.exclusive_users.entry(claim.clone()).and_modify(|users| *users -= 1);
        }
        for (claim, volume) in needs.delayed.iter().zip(chosen) {
            if let Some(name) = &claim.shared_as {
                if let Some(shared) = self.shared.get_mut(name).filter(|shared| shared.users > 1) {
                    shared.users -= 1;
                    continue;
                }
                self.shared.remove(name);
            }
            if let Some(volume) = volume {
                self.taken.remove(*volume);
            }
        }
    }
}
