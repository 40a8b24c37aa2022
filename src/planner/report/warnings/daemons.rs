//! Warnings about daemon pods that have no room on their nodes.

use std::collections::BTreeMap;

use crate::fit::Amounts;
use crate::groups::Daemons;
use crate::model::api::{Warning, WarningCode};
use crate::model::k8s::Object;
use crate::planner::inventory::Inventory;
use crate::words::{counted, listed};

/// Seconds. By then its room has been won back, if it can be.
const PATIENCE: i64 = 30;

/// One for each daemon set.
pub fn warnings(inventory: &Inventory) -> Vec<Warning> {
    let mut by_set = BTreeMap::<_, Vec<_>>::new();
    for existing in &inventory.nodes {
        let overdue = existing.shut_out.iter().filter(|it| inventory.now >= it.pod.metadata.created().plus(PATIENCE));
        overdue.for_each(|it| by_set.entry(Daemons::name_of(it.pod)).or_default().push((existing.node.name(), it)));
    }
    let warnings = by_set.into_iter().filter_map(|(set, pods)| {
        let (node, daemon) = pods.first()?;
        let (name, amount) = daemon.requests.iter().find(|(name, amount)| *amount > daemon.room.get(name).max(0))?;
        let [needed, free] = [amount, daemon.room.get(name).max(0)].map(|amount| Amounts::quantity(name, amount));
        let message = format!(
            "Daemon set {set} has no room on {} ({}): it needs {needed} {name}, and {node} has {free} free. With a higher \
             priority than the other pods there, its pods would preempt them.",
            counted(pods.len(), "node"),
            listed(pods.iter().map(|(node, _)| node)),
        );
        Some(Warning::of_pod(WarningCode::DaemonShutOut, &daemon.pod.key(), message))
    });
    warnings.collect()
}
