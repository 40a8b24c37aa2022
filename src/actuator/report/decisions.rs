//! The log's lines for what is not done: refusals, and what a dry run would do.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use crate::model::Text;
use crate::model::api::{Plan, Removal, ScaleUp};
use crate::model::k8s::{Object, Pod, pods_and_workloads};
use crate::words::counted;

/// The rest of a plan's new refusals are logged after the next plans.
const REFUSALS_AT_ONCE: usize = 20;
/// Shorter than the wait of the alert on refusals, so that the log's end explains it.
const REMINDER_AFTER: Duration = Duration::from_secs(600);

/// For lines that hold for cycle after cycle.
#[derive(Default)]
pub struct Once {
    in_this_cycle: HashSet<String>,
    in_last_cycle: HashSet<String>,
}

impl Once {
    pub fn begin_cycle(&mut self) {
        self.in_last_cycle = std::mem::take(&mut self.in_this_cycle);
    }

    /// Whether neither this cycle nor the last has logged anything about the subject. The caller then does.
    pub fn is_news(&mut self, subject: String) -> bool {
        let was_logged = self.in_last_cycle.contains(&subject);
        self.in_this_cycle.insert(subject) && !was_logged
    }
}

pub fn log_dry_run(plan: &Plan, once: &mut Once) {
    once.begin_cycle();
    for ScaleUp { node_group: group, from, to, message, .. } in &plan.scale_ups {
        if once.is_news(format!("resize of {group} to {to}")) {
            tracing::info!(%group, from, to, "would resize {message}");
        }
    }
    for Removal { node, node_group: group, message, moves, hourly_cost, .. } in &plan.scale_down.removals {
        if once.is_news(format!("removal of {node}")) {
            let pods = counted(moves.len(), "pod");
            tracing::info!(%node, %group, hourly_cost, "would remove node {node} of group {group}: {message}; it evicts {pods}");
        }
    }
    for (group, it) in plan.node_groups.iter().flat_map(|group| group.terminations.iter().map(|it| (&group.name, it))) {
        if once.is_news(format!("end of {}", it.instance)) {
            tracing::info!(%group, "would terminate instance {} of group {group}: {}", it.instance, it.code.meaning());
        }
    }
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
            let keys: HashSet<_> =
                pods.iter().map(|pod| (format!("{:?}", pod.workload()), group.clone(), code.clone())).collect();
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
