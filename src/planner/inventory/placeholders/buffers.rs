//! How much spare room each CapacityBuffer asks for.

use super::units::{Units, invalid};
use crate::fit::{Amounts, requests};
use crate::model::api::{ReservationCode, Snapshot};
use crate::model::k8s::{CapacityBuffer, Object, Pod};
use crate::planner::inventory::pod_set::{PodSet, Purpose, Verdict};

pub fn of(snapshot: &Snapshot, units: &Units) -> Vec<(PodSet, Vec<Pod>)> {
    let of_buffer = |buffer: &CapacityBuffer| {
        let set = PodSet::new(Purpose::Headroom, buffer.key(), buffer.metadata.created);
        match placeholder(buffer, units) {
            Ok(pod) => {
                let is_off = snapshot.options.keeps_headroom == Some(false);
                let verdict =
                    is_off.then(|| Verdict::new(ReservationCode::Inactive, "gets no room: headroom is switched off"));
                (PodSet { wanted: pod.copies(), verdict, ..set }, vec![pod])
            }
            Err(verdict) => (PodSet { verdict: Some(verdict), ..set }, Vec::new()),
        }
    };
    snapshot.capacity_buffers.each().filter(|buffer| buffer.is_active()).map(of_buffer).collect()
}

fn placeholder(buffer: &CapacityBuffer, units: &Units) -> Result<Pod, Verdict> {
    let (spec, namespace) = (&buffer.spec, buffer.id().0);
    let (unit, workload_pods) = match (&spec.template, &spec.workload) {
        (Some(template), None) => (units.of_template(&buffer.metadata, namespace, &template.name)?, None),
        (None, Some(workload)) => {
            units.of_workload(&buffer.metadata, namespace, workload).map(|(unit, pods)| (unit, Some(pods as u64)))?
        }
        _ => return Err(invalid("needs either podTemplateRef or scalableRef".into())),
    };
    let share = spec.percentage.zip(workload_pods).map(|(percent, pods)| (u64::from(percent) * pods).div_ceil(100));
    let asked = spec.replicas.map(u64::from).max(share);
    let each = requests::of_spec(&unit.spec);
    let limits = Amounts::of(&spec.limits);
    let limited = each.iter().filter(|(name, _)| spec.limits.contains(name));
    let within_limits = limited.map(|(name, needs)| (limits.get(name) / needs).unsigned_abs()).min();
    let count = asked.into_iter().chain(within_limits).min().ok_or_else(|| {
        invalid("needs replicas, a percentage of a scalableRef, or limits on something that its pod requests".into())
    })?;
    Ok(Pod { replicas: Some(count.try_into().unwrap_or(u32::MAX)), ..unit })
}
