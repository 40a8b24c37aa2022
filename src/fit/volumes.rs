//! VolumeBinding, VolumeRestrictions and NodeVolumeLimits: the volume filters that depend on other pods.

use std::ops::ControlFlow::{self, Continue};

use foldhash::{HashMap, HashSet};

use super::cluster::NodeState;
use super::volume_needs::{DelayedClaim, Provisioning, VolumeNeeds};
use super::{Cluster, Machine, Miss, Rules, Verdict, node_affinity};
use crate::model::Text;
use crate::model::k8s::zone_of;

/// An index into [`Rules::free_volumes`].
pub type VolumeId = usize;

/// What placed pods have decided about claims.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    taken: HashSet<VolumeId>,
    shared: HashMap<Text, SharedClaim>,
    exclusive_users: HashMap<Text, usize>,
}

#[derive(Clone, Debug)]
struct SharedClaim {
    users: usize,
    volume: Option<VolumeId>,
    zone: Option<Text>,
}

impl Bindings {
    /// For each delayed claim, the volume that it gets on this machine, or `None` for a new one.
    fn choose(&self, rules: &Rules, machine: &Machine, needs: &VolumeNeeds) -> Option<Vec<Option<VolumeId>>> {
        let reaches = |volume: VolumeId| {
            rules.free_volumes[volume].as_ref().is_none_or(|it| node_affinity::matches(it, None, &machine.labels))
        };
        let mut chosen = Vec::new();
        for claim in &needs.delayed {
            let (volume, possible) = match self.decided(claim) {
                Some(SharedClaim { volume: Some(volume), .. }) => (Some(*volume), reaches(*volume)),
                Some(SharedClaim { zone, .. }) => (None, zone.as_ref() == zone_of(&machine.labels)),
                None => {
                    let is_free = |id: &VolumeId| !self.taken.contains(id) && !chosen.contains(&Some(*id));
                    let volume = claim.candidates.iter().copied().filter(is_free).find(|id| reaches(*id));
                    let can_provision = || match &claim.provisioning {
                        Provisioning::Never => false,
                        Provisioning::Anywhere => true,
                        Provisioning::Within(allowed) => node_affinity::matches(allowed, None, &machine.labels),
                    };
                    (volume, volume.is_some() || can_provision())
                }
            };
            if !possible {
                return None;
            }
            chosen.push(volume);
        }
        Some(chosen)
    }

    fn decided(&self, claim: &DelayedClaim) -> Option<&SharedClaim> {
        self.shared.get(claim.shared_as.as_ref()?)
    }

    pub fn bind(&mut self, rules: &Rules, machine: &Machine, needs: &VolumeNeeds) -> Vec<Option<VolumeId>> {
        for claim in &needs.exclusive {
            *self.exclusive_users.entry(claim.clone()).or_default() += 1;
        }
        let chosen = self.choose(rules, machine, needs).unwrap_or_default();
        for (claim, &volume) in needs.delayed.iter().zip(&chosen) {
            self.taken.extend(volume);
            if let Some(name) = &claim.shared_as {
                let first = SharedClaim { users: 0, volume, zone: zone_of(&machine.labels).cloned() };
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
                self.taken.remove(volume);
            }
        }
    }
}

impl Cluster<'_> {
    pub(super) fn check_volumes(
        &self,
        node: &NodeState,
        needs: &VolumeNeeds,
        verdict: &mut impl Verdict,
    ) -> ControlFlow<()> {
        let machine = &node.blueprint.machine;
        let present = self.fixtures(node).filter_map(|traits| traits.volumes.as_deref());
        for claim in &needs.exclusive {
            let users = self.bindings.exclusive_users.get(claim);
            verdict.require(users.is_none_or(|users| *users == 0), || Miss::ClaimInUse(claim.clone()))?;
        }
        for disk in &needs.disks {
            let mut others = present.clone().flat_map(|other| &other.disks);
            let clashes = others.any(|other| other.id == disk.id && !(other.shareable && disk.shareable));
            verdict.require(!clashes, || Miss::DiskInUse(disk.id.clone()))?;
        }
        for (driver, &limit) in machine.volume_limits.iter() {
            let own = |needs: &VolumeNeeds| needs.own.iter().filter(|it| *it == driver).count();
            let attached: HashSet<_> =
                present.clone().flat_map(|it| &it.shared).filter(|it| it.driver == *driver).collect();
            let shared = needs.shared.iter().filter(|it| it.driver == *driver && !attached.contains(it));
            let new = (own(needs) + shared.count()) as i64;
            let used = (present.clone().map(own).sum::<usize>() + attached.len()) as i64;
            let miss = || Miss::VolumeLimit { driver: driver.clone(), needs: new, used, limit };
            verdict.require(new == 0 || used + new <= limit, miss)?;
        }
        if !needs.delayed.is_empty() {
            verdict.require(self.bindings.choose(self.rules(), machine, needs).is_some(), || Miss::NoFreeVolume)?;
        }
        Continue(())
    }
}
