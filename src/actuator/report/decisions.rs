//! The log's line for each decision: what is done, why, and for whom.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use crate::model::Text;
use crate::model::api::{Plan, Removal, ScaleUp, Snapshot};
use crate::model::k8s::{Object, Pod};
use crate::words::{counted, listed};

/// The rest of a plan's new refusals are logged after the next plans.
const REFUSALS_AT_ONCE: usize = 20;
/// Shorter than the wait of the alert on refusals, so that the log's end explains it.
const REMINDER_AFTER: Duration = Duration::from_secs(600);

/// `Deployment shop/web`, or `Pod shop/debug` for one without a controller.
fn workload(pod: &Pod) -> String {
    let (namespace, own_name) = pod.id();
    // Other controllers make ReplicaSets too, without this label.
    let is_of_deployment = pod.metadata.labels.contains("pod-template-hash");
    let owner = pod.workloads().find(|(kind, _)| is_of_deployment || *kind != "Deployment");
    let (kind, name) = owner.unwrap_or(("Pod", own_name));
    format!("{kind} {namespace}/{name}")
}

/// `3 pods (Deployment shop/web, Job ci/build)`.
fn pods_and_workloads<'a>(count: usize, pods: impl Iterator<Item = &'a Pod>) -> String {
    let workloads: BTreeSet<_> = pods.map(workload).collect();
    let names = if workloads.is_empty() { String::new() } else { format!(" ({})", listed(workloads)) };
    counted(count, "pod") + &names
}

/// `hourly` is a cost of the group's nodes.
fn cost(plan: &Plan, group: &Text, hourly: f64) -> String {
    let template = plan.group(group).and_then(|it| it.template.as_ref());
    let about = if template.is_none_or(|template| template.price.is_estimate) { "about " } else { "" };
    format!("{about}{hourly:.3} an hour")
}

/// It continues "resized" or "would resize". `pending` are the pending pods by name.
pub fn scale_up(scale_up: &ScaleUp, plan: &Plan, pending: &HashMap<String, &Pod>) -> String {
    let ScaleUp { node_group, from, to, nodes } = scale_up;
    let pods = nodes.iter().flat_map(|node| &node.pods);
    let reservations: BTreeSet<_> = nodes.iter().flat_map(|node| &node.reserved_for).collect();
    let replacements = plan.consolidation.state.round.iter().flat_map(|round| &round.replacements);
    let replaced = listed(replacements.filter(|it| it.node_group == *node_group).flat_map(|it| &it.nodes));
    let report = plan.group(node_group);
    let min_size = report.map_or(0, |it| it.min_size);
    let price = report.and_then(|it| it.template.as_ref()).map_or(0.0, |template| template.hourly_cost);

    let mut purposes = Vec::new();
    if let count @ 1.. = pods.clone().count() {
        purposes.push(format!("for {}", pods_and_workloads(count, pods.filter_map(|key| pending.get(key).copied()))));
    }
    purposes.extend((!reservations.is_empty()).then(|| format!("for {}", listed(reservations))));
    purposes.extend((!replaced.is_empty()).then(|| format!("to replace {replaced}")));
    purposes.extend((*from < min_size).then(|| format!("to reach its minimum of {min_size}")));
    if purposes.is_empty() {
        purposes.push(
            "for the pods of nodes that are leaving, for a topology spread, or to try one node for a gang".into(),
        );
    }
    let cost = cost(plan, node_group, price * nodes.len() as f64);
    format!("group {node_group} from {from} to {to} {}, which adds {cost}", purposes.join(" and "))
}

/// It continues "removing" or "would remove".
pub fn removal(removal: &Removal, plan: &Plan, snapshot: &Snapshot) -> String {
    let Removal { node, node_group, message, moves, .. } = removal;
    let gain = match removal.replace {
        true => "to have it replaced".into(),
        false => format!("to save {}", cost(plan, node_group, removal.hourly_cost)),
    };
    let moved: HashSet<_> = moves.iter().map(|it| &it.pod).collect();
    let pods = snapshot.pods.each().filter(|pod| pod.spec.node_name == *node && moved.contains(&pod.key()));
    format!("node {node} of group {node_group} {gain}: {message}; it evicts {}", pods_and_workloads(moves.len(), pods))
}

/// Logs a workload's refusal when it is new, when its nearest group or that group's first reason changes, and as a
/// reminder.
#[derive(Default)]
pub struct Refusals {
    /// By workload, group and code.
    logged_at: HashMap<(String, Text, String), Instant>,
}

impl Refusals {
    /// `stuck` gives the pending pod of that name, unless the scheduler may yet place it.
    pub fn log<'a>(&mut self, plan: &Plan, stuck: impl Fn(&str) -> Option<&'a Pod>) {
        self.logged_at.retain(|_, at| at.elapsed() < REMINDER_AFTER);
        let mut allowance = REFUSALS_AT_ONCE;
        for rejection in &plan.rejections {
            let nearest = rejection.node_groups.first();
            let group = nearest.map(|it| it.node_group.clone()).unwrap_or_default();
            let code = rejection.nearest_code();
            let pods: Vec<_> = rejection.pods.iter().filter_map(|key| stuck(key)).collect();
            let keys: HashSet<_> = pods.iter().map(|pod| (workload(pod), group.clone(), code.clone())).collect();
            if keys.iter().all(|key| self.logged_at.contains_key(key)) {
                continue;
            }
            self.logged_at.extend(keys.into_iter().map(|key| (key, Instant::now())));
            let why = match nearest.and_then(|it| it.reasons.first()) {
                Some(reason) => format!("{}. {}", reason.message, reason.hint),
                None => rejection.message.clone(),
            };
            let whom = pods_and_workloads(pods.len(), pods.iter().copied());
            tracing::warn!(%code, %group, pod = pods[0].key(), "no node for {whom}: {why}");
            allowance -= 1;
            if allowance == 0 {
                break;
            }
        }
    }
}
