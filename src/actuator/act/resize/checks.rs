//! A plan is not trusted: it may be stale, or come from a faulty service.

use crate::actuator::act::ledger::Decided;
use crate::actuator::observe::ReconciledGroup;
use crate::model::api::ScaleUp;

/// What is wrong with one scale-up.
pub fn objection(scale_up: &ScaleUp, decided: Decided) -> Option<String> {
    let Some(ReconciledGroup { spec, paused, locked, .. }) = decided.group(&scale_up.node_group) else {
        return Some("the plan names an unknown group".into());
    };
    let ScaleUp { from, to, .. } = *scale_up;
    if let Some(why) = paused.as_ref().or(locked.as_ref()) {
        Some(why.to_string())
    } else if spec.target_size != Some(from) || to <= from || to > spec.max_size {
        Some(format!(
            "the plan's {from} to {to} does not fit a target of {} and a maximum of {}",
            spec.target_size.unwrap_or(0),
            spec.max_size
        ))
    } else if spec.suspended || !spec.unusable.is_empty() {
        Some("the plan resizes a group that cannot launch".into())
    } else if decided.snapshot.options.max_nodes_per_scale_up.is_some_and(|most| to - from > most.into()) {
        Some("the plan exceeds --max-nodes-per-scaleup".into())
    } else {
        None
    }
}

/// What is wrong with the plan's scale-ups as a whole.
pub fn common_objection(Decided { groups, snapshot, plan }: Decided) -> Option<String> {
    let machines = snapshot.nodes.each().filter(|node| !node.is_virtual()).count();
    let booting = groups.iter().flat_map(|group| group.spec.alive()).filter(|it| it.node_name.is_empty()).count();
    let overdue: usize = plan.node_groups.iter().map(|report| report.unregistered.len()).sum();
    let added = plan.scale_ups.iter().fold(0, |sum, it| it.to.saturating_sub(it.from).max(0).saturating_add(sum));
    let total = added.saturating_add((machines + booting.saturating_sub(overdue)) as i64);
    snapshot
        .options
        .max_nodes_total
        .filter(|most| total > (*most).into())
        .map(|_| "the plan exceeds --max-nodes-total".into())
}
