//! TaintToleration.

use std::ops::ControlFlow;

use super::{FirstMiss, Miss, MissSink};
use crate::model::List;
use crate::model::k8s::{Effect, PodSpec, Taint, Toleration, TolerationOperator};

pub fn check(tolerations: &[Toleration], taints: &[Taint], misses: &mut impl MissSink) -> ControlFlow<()> {
    for taint in taints.iter().filter(|taint| taint.repels()) {
        let tolerated = tolerations.iter().any(|toleration| tolerates(toleration, taint));
        misses.require(tolerated, || Miss::Taint(taint.clone()))?;
    }
    ControlFlow::Continue(())
}

pub fn tolerates_all(tolerations: &[Toleration], taints: &[Taint]) -> bool {
    check(tolerations, taints, &mut FirstMiss).is_continue()
}

/// How many `PreferNoSchedule` taints the pod does not tolerate.
pub fn count_discouraging<'t>(tolerations: &[Toleration], taints: impl IntoIterator<Item = &'t Taint>) -> usize {
    let soft = taints.into_iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
    soft.filter(|taint| !tolerations.iter().any(|toleration| tolerates(toleration, taint))).count()
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    (toleration.effect == Effect::Unset || toleration.effect == taint.effect)
        && (toleration.key.is_empty() || toleration.key == taint.key)
        && match toleration.operator {
            TolerationOperator::Exists => true,
            TolerationOperator::Equal | TolerationOperator::Unset => toleration.value == taint.value,
            // Gt and Lt are behind a feature gate that is off.
            _ => false,
        }
}

/// A daemon set's own tolerations, and those that its controller adds.
pub fn of_daemon(spec: &PodSpec) -> List<Toleration> {
    let no_execute = ["not-ready", "unreachable"].map(|key| (key, Effect::NoExecute));
    let no_schedule = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
        .into_iter()
        .chain(spec.host_network.then_some("network-unavailable"))
        .map(|key| (key, Effect::NoSchedule));
    let added = no_execute.into_iter().chain(no_schedule).map(|(key, effect)| Toleration {
        key: format!("node.kubernetes.io/{key}").into(),
        operator: TolerationOperator::Exists,
        effect,
        ..Toleration::default()
    });
    spec.tolerations.iter().cloned().chain(added).collect()
}
