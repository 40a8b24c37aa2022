//! VolumeBinding, VolumeRestrictions and NodeVolumeLimits: the volume filters that depend on other pods.

use std::ops::ControlFlow::{self, Continue};

use foldhash::HashSet;

use super::{Miss, MissSink};
use crate::fit::bindings::Bindings;
use crate::fit::shapes::{NodeShape, NodeTraits, Rules, VolumeNeeds};

/// Whether the claims are free, and can get their volumes on the node.
pub fn check_claims(
    rules: &Rules,
    bindings: &Bindings,
    node: &NodeShape,
    needs: &VolumeNeeds,
    misses: &mut impl MissSink,
) -> ControlFlow<()> {
    for claim in &needs.exclusive {
        misses.require(!bindings.is_in_use(claim), || Miss::ClaimInUse(claim.clone()))?;
    }
    misses.require(needs.delayed.is_empty() || bindings.choose(rules, node, needs).is_some(), || Miss::NoFreeVolume)
}

/// Whether the node can attach the volumes. `present` are those of the pods on it.
pub fn check_attachments<'a>(
    node: &NodeTraits,
    needs: &VolumeNeeds,
    present: impl Iterator<Item = &'a VolumeNeeds> + Clone,
    misses: &mut impl MissSink,
) -> ControlFlow<()> {
    for disk in &needs.disks {
        let clashes = present.clone().any(|other| disk.clashes_with_any(&other.disks));
        misses.require(!clashes, || Miss::DiskInUse(disk.id.clone()))?;
    }
    for (driver, &limit) in node.volume_limits.iter().filter(|(driver, _)| needs.attaches_with(driver)) {
        let own = |needs: &VolumeNeeds| needs.own.iter().filter(|it| *it == driver).count();
        let attached: HashSet<_> =
            present.clone().flat_map(|it| &it.shared).filter(|it| it.driver == *driver).collect();
        let shared = needs.shared.iter().filter(|it| it.driver == *driver && !attached.contains(it));
        let new = (own(needs) + shared.count()) as i64;
        let used = (present.clone().map(own).sum::<usize>() + attached.len()) as i64;
        let miss = || Miss::VolumeLimit { driver: driver.clone(), needs: new, used, limit };
        misses.require(new == 0 || used + new <= limit, miss)?;
    }
    Continue(())
}
