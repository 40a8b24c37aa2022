//! Imaginary pods that stand for the room which ProvisioningRequests and CapacityBuffers ask for.

mod admission;
mod buffers;
mod requests;
mod units;

use std::cmp::Reverse;

use foldhash::HashSet;

use super::pod_set::{PodSet, Purpose, Verdict};
use crate::model::api::{ReservationCode, Snapshot, limits};
use crate::model::k8s::Pod;
use units::Units;

#[derive(Default)]
pub struct Placeholders {
    /// Each of the pods has `replicas`.
    pub(super) pods: Vec<Vec<Pod>>,
}

/// The sets are in the order of the placeholders, which is oldest first.
pub fn of(snapshot: &Snapshot) -> (Placeholders, Vec<PodSet>) {
    let units = Units::new(snapshot);
    let mut all = requests::of(snapshot, &units);
    all.extend(buffers::of(snapshot, &units));
    // Where the limit is reached, a booking keeps its room, and one tenant's large objects do not shut out the small ones.
    all.sort_by_cached_key(|(set, _)| {
        (Reverse(set.purpose.placeholder_priority()), set.wanted, set.created, set.name.clone())
    });
    let mut left = limits::PLACEHOLDERS;
    for (set, pods) in &mut all {
        if set.verdict.is_none() && set.wanted > left {
            let problem = format!(
                "asks for {} pods; all requests and buffers together may ask for {}",
                set.wanted,
                limits::PLACEHOLDERS
            );
            set.verdict = Some(Verdict::new(ReservationCode::Invalid, problem));
        }
        pods.retain(|pod| set.verdict.is_none() && pod.copies() > 0);
        left -= pods.iter().map(Pod::copies).sum::<usize>();
    }
    all.sort_by_key(|(set, _)| set.created);
    let (sets, pods) = all.into_iter().unzip();
    (Placeholders { pods }, sets)
}

/// The requests, as `namespace/name`, whose placeholders still stand for all their pods.
pub(super) fn awaited_requests(sets: &[PodSet]) -> HashSet<&str> {
    let is_awaited = |set: &&PodSet| matches!(set.purpose, Purpose::AtomicScaleUp | Purpose::CapacityCheck);
    sets.iter().filter(is_awaited).map(|set| set.name.as_str()).collect()
}
