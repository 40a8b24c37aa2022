//! The room that each ProvisioningRequest waits for, or has booked.

use foldhash::HashMap;

use super::units::{Units, invalid};
use crate::fit::requests;
use crate::model::api::{ReservationCode, Snapshot};
use crate::model::k8s::{Object, Pod, ProvisioningRequest};
use crate::model::{HOUR, MINUTE, Time};
use crate::planner::inventory::pod_set::{PodSet, Purpose, Quorum, Verdict};

/// Both are Cluster Autoscaler's.
const BOOKING: i64 = 10 * MINUTE;
const LONGEST_WAIT: i64 = 7 * 24 * HOUR;

pub fn of(snapshot: &Snapshot, units: &Units) -> Vec<(PodSet, Vec<Pod>)> {
    let open: Vec<_> = snapshot.provisioning_requests.each().filter(|request| request.is_open()).collect();
    let (Some(now), false) = (snapshot.now, open.is_empty()) else { return Vec::new() };
    let mut consumers = HashMap::<_, Vec<_>>::default();
    for pod in snapshot.pods.each().filter(|pod| pod.spec.scheduling_gates.is_empty() && pod.metadata.deleted.is_none())
    {
        pod.provisioning_request()
            .into_iter()
            .for_each(|name| consumers.entry((pod.id().0, name)).or_default().push(pod));
    }
    consumers.values_mut().for_each(|pods| pods.sort_unstable_by_key(|pod| pod.id()));
    let of_request = |request: &ProvisioningRequest| {
        let named = consumers.get(&request.id()).into_iter().flatten().copied();
        let consumers = &named.filter(|pod| !is_of_an_earlier_request(pod, request)).collect::<Vec<_>>();
        let mut set = PodSet::new(purpose(request), request.key(), request.metadata.created);
        let pods =
            placeholders(request, units, consumers).map_err(|verdict| set.verdict = Some(verdict)).unwrap_or_default();
        set.verdict = end(request, consumers, now).or(set.verdict);
        set.wanted = pods.iter().map(Pod::copies).sum();
        set.quorums
            .extend((set.purpose != Purpose::Booking).then(|| Quorum { task: Default::default(), needed: set.wanted }));
        (set, pods)
    };
    open.into_iter().map(of_request).collect()
}

/// Kueue gives a preempted job's next request the same name. It may also make a request for pods that exist already,
/// but lets none of those run until that is provisioned.
fn is_of_an_earlier_request(pod: &Pod, request: &ProvisioningRequest) -> bool {
    let is_older = pod.metadata.created.zip(request.metadata.created).is_some_and(|(pod, request)| pod < request);
    is_older && purpose(request) != Purpose::Booking
}

fn purpose(request: &ProvisioningRequest) -> Purpose {
    if request.holding("Provisioned").is_some() {
        Purpose::Booking
    } else if request.spec.class == ProvisioningRequest::CHECK_CAPACITY {
        Purpose::CapacityCheck
    } else {
        Purpose::AtomicScaleUp
    }
}

fn end(request: &ProvisioningRequest, consumers: &[&Pod], now: Time) -> Option<Verdict> {
    let Some(provisioned) = request.holding("Provisioned") else {
        let is_over = request.metadata.created.is_some_and(|created| now >= created.plus(LONGEST_WAIT));
        return is_over.then(|| Verdict::new(ReservationCode::Expired, "has found no room in 7 days"));
    };
    let bound: usize = consumers.iter().filter(|pod| pod.is_bound()).map(|pod| pod.copies()).sum();
    if bound >= request.spec.pod_sets.iter().map(|set| set.count as usize).sum() {
        return Some(Verdict::new(ReservationCode::BookingExpired, "has all its pods bound"));
    }
    let is_over = provisioned.since.is_some_and(|since| now >= since.plus(BOOKING));
    is_over.then(|| Verdict::new(ReservationCode::BookingExpired, "has had its room for 10 minutes"))
}

/// Less the consumers that count as pods of their own: the bound ones, and once there is a booking, the pending ones too.
fn placeholders(request: &ProvisioningRequest, units: &Units, consumers: &[&Pod]) -> Result<Vec<Pod>, Verdict> {
    if !(1..=32).contains(&request.spec.pod_sets.len()) {
        return Err(invalid("needs 1 to 32 podSets".into()));
    }
    let pods = request.spec.pod_sets.iter().map(|set| {
        let unit = units.of_template(&request.metadata, request.id().0, &set.template.name)?;
        Ok(Pod { replicas: Some(set.count), ..unit })
    });
    let mut pods = pods.collect::<Result<Vec<_>, _>>()?;
    let sizes: Vec<_> = pods.iter().map(|pod| requests::of_spec(&pod.spec)).collect();
    for consumer in consumers.iter().filter(|pod| pod.is_bound() || purpose(request) == Purpose::Booking) {
        // Nothing says which set a consumer is of, but its size.
        let size = requests::of_spec(&consumer.spec);
        let open = pods.iter_mut().zip(&sizes).filter(|(pod, _)| pod.copies() > 0);
        if let Some((pod, _)) = open.min_by_key(|(_, other)| **other != size) {
            pod.replicas = Some(pod.copies().saturating_sub(consumer.copies()) as u32);
        }
    }
    Ok(pods)
}
