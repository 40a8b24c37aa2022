//! The actuator's metrics: Cluster Autoscaler's that dashboards and alerts use, and its own.
//!
//! Labels are fixed words, codes, or the names of groups.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::summary::{self, NodeCounts, is_cluster_healthy, is_group_healthy};
use crate::http::telemetry::{self, Labelled, register};
use crate::kubernetes::PodWrite;
use crate::model::Time;
use crate::model::api::{KeptCode, Plan, Snapshot};
use crate::model::k8s::well_known::{CPU, MEMORY};

type Float = Gauge<f64, AtomicU64>;
type Durations = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

macro_rules! metrics {
    (
        always { $($field:ident: $type:ty = $name:literal $help:literal;)* }
        of_plan { $($gauge:ident: $gauge_type:ty = $gauge_name:literal $gauge_help:literal;)* }
    ) => {
        pub struct Metrics {
            registry: Registry,
            /// Exported only by a leader that has made a plan. A standby's zeros would set off alerts, and a former
            /// leader's values would be counted twice.
            plan_registry: Registry,
            has_plan: AtomicBool,
            durations: Durations,
            time_to_node: Histogram,
            $($field: $type,)*
            $($gauge: $gauge_type,)*
        }

        impl Metrics {
            fn register(mut registry: Registry, durations: Durations, time_to_node: Histogram) -> Self {
                let mut plan_registry = Registry::default();
                Self {
                    $($field: register(&mut registry, $name, $help),)*
                    $($gauge: register(&mut plan_registry, $gauge_name, $gauge_help),)*
                    registry,
                    plan_registry,
                    has_plan: AtomicBool::new(false),
                    durations,
                    time_to_node,
                }
            }
        }
    };
}

metrics! {
    always {
        last_activity: Labelled<1, Gauge> = "cluster_autoscaler_last_activity" "When each activity last ran, in Unix seconds";
        errors: Labelled<1, Counter> = "cluster_autoscaler_errors" "Loops that failed";
        scaled_up: Counter = "cluster_autoscaler_scaled_up_nodes" "Nodes added";
        failed_scale_ups: Labelled<1, Counter> = "cluster_autoscaler_failed_scale_ups" "Resizes that failed";
        scaled_down: Labelled<1, Counter> = "cluster_autoscaler_scaled_down_nodes" "Nodes removed";
        evicted: Labelled<1, Counter> = "cluster_autoscaler_evicted_pods" "Evictions";
        unregistered_removed: Counter = "cluster_autoscaler_old_unregistered_nodes_removed_count" "Instances ended that never joined";
        leader: Gauge = "scaleplan_leader" "1 while this replica may act";
        paused: Gauge = "scaleplan_paused" "1 while the ConfigMap pauses all scaling";
        nominations: Labelled<1, Counter> = "scaleplan_nominations" "Writes to a pod's nominatedNodeName, by result";
        deletion_costs: Labelled<1, Counter> = "scaleplan_deletion_costs" "Writes of a pod's deletion cost, by result";
        steered: Labelled<1, Counter> = "scaleplan_steered_pods" "Steered pods by where the scheduler bound them";
    }
    of_plan {
        safe: Gauge = "cluster_autoscaler_cluster_safe_to_autoscale" "1 unless much of the cluster is unready";
        nodes: Labelled<1, Gauge> = "cluster_autoscaler_nodes_count" "Nodes by state";
        groups: Labelled<1, Gauge> = "cluster_autoscaler_node_groups_count" "Node groups";
        unschedulable: Labelled<1, Gauge> = "cluster_autoscaler_unschedulable_pods_count" "Pending pods";
        max_nodes: Gauge = "cluster_autoscaler_max_nodes_count" "The most nodes that the limits allow";
        cores: Gauge = "cluster_autoscaler_cluster_cpu_current_cores" "Cores of all nodes";
        memory: Gauge = "cluster_autoscaler_cluster_memory_current_bytes" "Memory of all nodes";
        core_limits: Labelled<1, Gauge> = "cluster_autoscaler_cpu_limits_cores" "The limits on cores";
        memory_limits: Labelled<1, Gauge> = "cluster_autoscaler_memory_limits_bytes" "The limits on memory";
        unneeded: Gauge = "cluster_autoscaler_unneeded_nodes_count" "Nodes that the cluster can do without";
        unremovable: Labelled<1, Gauge> = "cluster_autoscaler_unremovable_nodes_count" "Members that stay, by reason";
        cooldown: Gauge = "cluster_autoscaler_scale_down_in_cooldown" "1 while a pause holds back a removal";
        deletions: Gauge = "cluster_autoscaler_pending_node_deletions" "Removals under way";
        group_min: Labelled<1, Gauge> = "cluster_autoscaler_node_group_min_count" "Each group's minimum";
        group_max: Labelled<1, Gauge> = "cluster_autoscaler_node_group_max_count" "Each group's maximum";
        group_target: Labelled<1, Gauge> = "cluster_autoscaler_node_group_target_count" "Each group's target";
        group_health: Labelled<1, Gauge> = "cluster_autoscaler_node_group_healthiness" "1 for a healthy group";
        group_backoff: Labelled<1, Gauge> = "cluster_autoscaler_node_group_backoff_status" "1 for a group in backoff";
        pods: Labelled<1, Gauge> = "scaleplan_pending_pods" "Pending pods by outcome";
        refused: Labelled<1, Gauge> = "scaleplan_refused_pods" "Refused pods by the nearest group's first reason";
        warnings: Labelled<1, Gauge> = "scaleplan_warnings" "The last plan's warnings by code";
        cost: Labelled<1, Float> = "scaleplan_hourly_cost" "Each group's target at its price";
        saving: Labelled<1, Float> = "scaleplan_possible_hourly_saving" "What removing the unneeded nodes, and consolidation, would save";
        not_consolidated: Labelled<1, Gauge> = "scaleplan_unconsolidated_nodes" "Nodes for which there is no saving, by reason";
        outdated: Labelled<1, Gauge> = "scaleplan_outdated_nodes" "Each group's members from an older launch specification";
        planned_nodes: Labelled<1, Gauge> = "scaleplan_planned_nodes" "Nodes that the last plan would add or remove";
    }
}

fn set<K: ToString>(family: &Labelled<1, Gauge>, label: &'static str, values: impl IntoIterator<Item = (K, i64)>) {
    family.clear();
    for (key, value) in values {
        family.get_or_create(&[(label, escaped(&key.to_string()))]).inc_by(value);
    }
}

/// The library writes label values as they are, and a group's name can hold anything.
fn escaped(value: &str) -> String {
    value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

fn count(family: &Labelled<1, Counter>, label: &'static str, value: &str) {
    family.get_or_create(&[(label, value.into())]).inc();
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::default();
        let durations = Durations::new_with_constructor(|| Histogram::new(exponential_buckets(0.005, 2.0, 14)));
        registry.register(
            "cluster_autoscaler_function_duration_seconds",
            "Time taken by parts of the loop",
            durations.clone(),
        );
        let time_to_node = Histogram::new([10.0, 20.0, 30.0, 45.0, 60.0, 90.0, 120.0, 180.0, 300.0, 600.0, 900.0]);
        registry.register(
            "scaleplan_time_to_node_seconds",
            "From a scale-up until each of its Nodes exists",
            time_to_node.clone(),
        );
        let metrics = Self::register(registry, durations, time_to_node);
        // A series that first appears at 1 shows no increase.
        let zero = |family: &Labelled<1, Counter>, label, values: &[&str]| {
            values.iter().for_each(|it| drop(family.get_or_create(&[(label, (*it).into())])))
        };
        zero(&metrics.errors, "type", &["apiCallError", "cloudProviderError", "internalError"]);
        zero(&metrics.failed_scale_ups, "reason", &["cloudProviderError", "timeout"]);
        zero(&metrics.scaled_down, "reason", &["empty", "underutilized", "unready", "replaced"]);
        zero(&metrics.evicted, "eviction_result", &["succeeded", "failed"]);
        zero(&metrics.nominations, "result", &["written", "cleared", "outdated", "forbidden", "failed"]);
        zero(&metrics.deletion_costs, "result", &["written", "outdated", "forbidden"]);
        zero(&metrics.steered, "bound", &["as_planned", "elsewhere"]);
        metrics
    }

    /// One of Cluster Autoscaler's counters has no `_total`, which OpenMetrics allows only in a gauge.
    pub fn render(&self) -> String {
        let of_plan = self.has_plan.load(Relaxed).then_some(&self.plan_registry);
        telemetry::render([&self.registry].into_iter().chain(of_plan))
            .replace("removed_count_total", "removed_count")
            .replace("removed_count counter", "removed_count gauge")
    }

    pub fn record_plan(&self, snapshot: &Snapshot, plan: &Plan, counts: NodeCounts) {
        let states = [
            ("ready", counts.ready),
            ("unready", counts.unready),
            ("notStarted", counts.not_started),
            ("unregistered", counts.unregistered),
            ("longUnregistered", counts.long_unregistered),
        ];
        set(&self.nodes, "state", states.map(|(state, count)| (state, count as i64)));
        self.safe.set(is_cluster_healthy(snapshot).into());
        let refused =
            snapshot.pods.each().filter(|pod| pod.is_pending() && pod.unschedulable().is_some()).count() as i64;
        set(
            &self.unschedulable,
            "type",
            [("unschedulable", refused), ("scheduler_unprocessed", plan.summary.pending_pods as i64 - refused)],
        );
        set(&self.pods, "outcome", plan.pods_by_outcome().map(|(outcome, pods)| (outcome, pods as i64)));
        set(&self.refused, "reason", plan.rejections.iter().map(|it| (it.nearest_code(), it.pods.len() as i64)));
        set(&self.warnings, "code", summary::warnings(plan).map(|warning| (warning.code, 1)));
        let down = &plan.scale_down;
        set(
            &self.planned_nodes,
            "direction",
            [("up", plan.summary.added_nodes as i64), ("down", down.removals.len() as i64)],
        );
        set(&self.unremovable, "reason", down.kept.iter().map(|kept| (kept.code, 1)));
        self.unneeded.set(down.unneeded.len() as i64);
        self.cooldown.set(down.kept.iter().any(|kept| kept.code == KeptCode::Cooldown).into());
        self.deletions.set(counts.being_deleted as i64);
        self.record_limits(snapshot);
        self.record_savings(plan);

        let groups = || plan.node_groups.iter();
        set(&self.groups, "node_group_type", [("autoscaled", groups().count() as i64)]);
        set(&self.group_min, "node_group", groups().map(|it| (&it.name, it.min_size)));
        set(&self.group_max, "node_group", groups().map(|it| (&it.name, it.max_size)));
        set(&self.group_target, "node_group", groups().map(|it| (&it.name, it.target_size)));
        set(&self.group_health, "node_group", groups().map(|it| (&it.name, is_group_healthy(it).into())));
        set(&self.group_backoff, "node_group", groups().map(|it| (&it.name, it.backoff.is_some().into())));
        set(&self.outdated, "node_group", groups().map(|it| (&it.name, it.members.outdated as i64)));
        self.cost.clear();
        for (group, template) in groups().filter_map(|group| Some((group, group.template.as_ref()?))) {
            self.cost
                .get_or_create(&[("node_group", escaped(&group.name))])
                .set(template.hourly_cost * group.target_size as f64);
        }
        self.has_plan.store(true, Relaxed);
    }

    fn record_savings(&self, plan: &Plan) {
        let consolidation = &plan.consolidation;
        self.saving.get_or_create(&[("by", "scale_down".into())]).set(plan.scale_down.hourly_saving);
        self.saving.get_or_create(&[("by", "consolidation".into())]).set(consolidation.hourly_saving);
        let blocked = consolidation.blocked.iter().map(|kept| (kept.code, 1));
        set(&self.not_consolidated, "reason", blocked.chain([(KeptCode::NotJudged, consolidation.not_judged as i64)]));
    }

    fn record_limits(&self, snapshot: &Snapshot) {
        let options = &snapshot.options;
        let minimums = &options.scale_down;
        let total = |resource| {
            snapshot
                .nodes
                .each()
                .filter_map(|node| node.capacity().get(resource))
                .fold(0, |sum, it| it.units().saturating_add(sum))
        };
        self.cores.set(total(CPU));
        self.memory.set(total(MEMORY));
        let most = snapshot.node_groups.iter().fold(0, |sum, group| group.max_size.saturating_add(sum));
        self.max_nodes.set(options.max_nodes_total.map_or(most, |limit| most.min(limit.into())));
        set(
            &self.core_limits,
            "direction",
            [("minimum", minimums.min_cores_total.into()), ("maximum", options.max_cores_total.unwrap_or(0).into())],
        );
        let most_memory = options.max_memory_total.unwrap_or_default();
        set(
            &self.memory_limits,
            "direction",
            [("minimum", minimums.min_memory_total.units()), ("maximum", most_memory.units())],
        );
    }

    pub fn record_activity(&self, activity: &str, now: Time) {
        self.last_activity.get_or_create(&[("activity", activity.into())]).set(now.unix_millis() / 1000);
    }

    pub fn record_duration(&self, function: &'static str, took: Duration) {
        self.durations.get_or_create(&[("function", function)]).observe(took.as_secs_f64());
    }

    pub fn record_leading(&self, is_paused: bool) {
        self.leader.set(1);
        self.paused.set(is_paused.into());
    }

    pub fn record_standing_by(&self) {
        self.leader.set(0);
        self.paused.set(0);
        self.last_activity.clear();
        self.has_plan.store(false, Relaxed);
    }

    pub fn record_time_to_node(&self, seconds: i64) {
        self.time_to_node.observe(seconds as f64);
    }

    pub fn count_error(&self, kind: &str) {
        count(&self.errors, "type", kind);
    }

    pub fn count_scale_up(&self, nodes: i64) {
        self.scaled_up.inc_by(nodes.max(0).unsigned_abs());
    }

    pub fn count_failed_scale_up(&self, reason: &str) {
        count(&self.failed_scale_ups, "reason", reason);
    }

    pub fn count_removal(&self, reason: Option<&str>) {
        match reason {
            Some(reason) => count(&self.scaled_down, "reason", reason),
            None => _ = self.unregistered_removed.inc(),
        }
    }

    pub fn count_nomination(&self, result: &str) {
        count(&self.nominations, "result", result);
    }

    pub fn count_deletion_cost(&self, answer: &PodWrite) {
        let result = match answer {
            PodWrite::Written => "written",
            PodWrite::PodChanged => "outdated",
            PodWrite::Forbidden(_) => "forbidden",
        };
        count(&self.deletion_costs, "result", result);
    }

    pub fn count_steered_pod(&self, is_as_planned: bool) {
        count(&self.steered, "bound", if is_as_planned { "as_planned" } else { "elsewhere" });
    }

    pub fn count_eviction(&self, succeeded: bool) {
        count(&self.evicted, "eviction_result", if succeeded { "succeeded" } else { "failed" });
    }
}
