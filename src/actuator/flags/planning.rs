//! The flags that become the planner's options.

use crate::model::api::{Options, ScaleDownOptions};
use crate::model::go::{parse_go_bool, parse_go_duration};
use crate::model::{Quantity, Text};

#[derive(Clone, Debug, clap::Args)]
pub struct Planning {
    /// 0 is no limit
    #[arg(long, default_value_t = 0)]
    pub max_nodes_total: u32,
    /// MIN:MAX
    #[arg(long, default_value = "0:320000", value_parser = bounds)]
    pub cores_total: (u32, u32),
    /// MIN:MAX, in GiB
    #[arg(long, default_value = "0:6400000", value_parser = bounds)]
    pub memory_total: (u32, u32),
    /// TYPE:MIN:MAX, where TYPE is the value of the accelerator label, or a resource name
    #[arg(long, value_parser = typed_bounds)]
    gpu_total: Vec<(String, (u32, u32))>,
    /// The most nodes that may be on their way at once. 0 is no limit
    #[arg(long, default_value_t = 1000)]
    max_nodes_per_scaleup: u32,
    #[arg(long, default_value = "0s", value_parser = seconds)]
    new_pod_scale_up_delay: u32,
    #[arg(long, default_value_t = -10)]
    expendable_pods_priority_cutoff: i32,
    #[arg(long, default_value = "15m", value_parser = seconds)]
    max_node_provision_time: u32,
    /// The longer of this and --max-node-provision-time holds for both
    #[arg(long, value_parser = seconds)]
    max_node_startup_time: Option<u32>,
    /// How long a new node may lack a label, or carry a taint that is not known to be a start-up one
    #[arg(long, default_value = "5m", value_parser = seconds)]
    node_grace_time: u32,
    #[arg(long, default_value = "5m", value_parser = seconds)]
    initial_node_group_backoff_duration: u32,
    #[arg(long, default_value = "30m", value_parser = seconds)]
    max_node_group_backoff_duration: u32,
    /// After this long without a failure, a group's backoff is the initial one again
    #[arg(long, default_value = "3h", value_parser = seconds)]
    node_group_backoff_reset_timeout: u32,
    #[arg(long, alias = "ignore-taint")]
    startup_taint: Vec<String>,
    #[arg(long)]
    startup_taint_prefix: Vec<String>,
    #[arg(long)]
    status_taint: Vec<String>,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Removal {
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    scale_down_enabled: bool,
    #[arg(long, default_value = "0.5", value_parser = share)]
    scale_down_utilization_threshold: f64,
    #[arg(long, default_value = "0.5", value_parser = share)]
    scale_down_gpu_utilization_threshold: f64,
    #[arg(long, default_value = "10m", value_parser = seconds)]
    scale_down_unneeded_time: u32,
    #[arg(long, default_value = "20m", value_parser = seconds)]
    scale_down_unready_time: u32,
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    scale_down_unready_enabled: bool,
    #[arg(long, value_parser = parse_go_bool)]
    ignore_daemonsets_utilization: bool,
    #[arg(long, value_parser = parse_go_bool)]
    ignore_mirror_pods_utilization: bool,
    #[arg(long, default_value = "10m", value_parser = seconds)]
    scale_down_delay_after_add: u32,
    #[arg(long, default_value = "0s", value_parser = seconds)]
    scale_down_delay_after_delete: u32,
    #[arg(long, default_value = "3m", value_parser = seconds)]
    scale_down_delay_after_failure: u32,
    /// The delay after a scale-up holds only for the group that grew
    #[arg(long, value_parser = parse_go_bool)]
    scale_down_delay_type_local: bool,
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    skip_nodes_with_system_pods: bool,
    #[arg(long, alias = "blocking-system-pod-distruption-timeout", default_value = "1h", value_parser = seconds)]
    blocking_system_pod_disruption_timeout: u32,
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    skip_nodes_with_local_storage: bool,
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    skip_nodes_with_custom_controller_pods: bool,
    #[arg(long, default_value_t = 3)]
    ok_total_unready_count: u32,
    #[arg(long, default_value = "45", value_parser = percentage)]
    max_total_unready_percentage: f64,
    /// In a group at its minimum, replace an instance that never joined without waiting for a pod to need the group
    #[arg(long, value_parser = parse_go_bool)]
    force_delete_unregistered_nodes: bool,
    /// In a group at its minimum, replace an instance that the cloud calls failed without waiting for the provision time
    #[arg(long, value_parser = parse_go_bool)]
    force_delete_failed_nodes: bool,
    #[arg(long, alias = "max-empty-bulk-delete", default_value_t = 10)]
    max_scale_down_parallelism: u32,
    #[arg(long, default_value_t = 1)]
    max_drain_parallelism: u32,
    /// How many soft taints are written at once. 0 switches them off
    #[arg(long, default_value_t = 10)]
    pub max_bulk_soft_taint_count: u32,
    /// The longest grace period that an evicted pod gets. 0 is no limit
    #[arg(long, default_value_t = 0)]
    max_graceful_termination_sec: u32,
    /// How long an eviction may be refused
    #[arg(long, default_value = "2m", value_parser = seconds)]
    max_pod_eviction_time: u32,
    #[arg(long, default_value = "5s", value_parser = seconds)]
    node_delete_delay_after_taint: u32,
    /// How long a delay-deletion annotation is waited for
    #[arg(long, default_value = "2m", value_parser = seconds)]
    node_deletion_delay_timeout: u32,
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    daemonset_eviction_for_occupied_nodes: bool,
    #[arg(long, value_parser = parse_go_bool)]
    daemonset_eviction_for_empty_nodes: bool,
}

pub(super) fn seconds(text: &str) -> Result<u32, String> {
    Ok(u32::try_from(parse_go_duration(text)?.as_secs()).unwrap_or(u32::MAX))
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}

pub(super) fn percentage(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).ok_or("expected a number from 0 to 100")
}

fn bounds(text: &str) -> Result<(u32, u32), &'static str> {
    let bounds = text.split_once(':').and_then(|(min, max)| min.parse().ok().zip(max.parse().ok()));
    bounds.filter(|(min, max)| min <= max).ok_or("expected MIN:MAX, with MIN at most MAX")
}

fn typed_bounds(text: &str) -> Result<(String, (u32, u32)), &'static str> {
    let (kind, rest) = text.split_once(':').filter(|(kind, _)| !kind.is_empty()).ok_or("expected TYPE:MIN:MAX")?;
    Ok((kind.into(), bounds(rest)?))
}

impl Planning {
    pub fn options(&self, removal: &Removal) -> Options {
        let gibibytes = |amount: u32| Quantity::from_units(i64::from(amount) << 30);
        let gpus = |pick: fn(&(u32, u32)) -> u32| {
            self.gpu_total.iter().map(|(kind, it)| (kind.as_str(), pick(it).into())).collect()
        };
        let prefixes = self.startup_taint_prefix.iter().map(|prefix| format!("{prefix}*"));
        Options {
            startup_taints: self.startup_taint.iter().cloned().chain(prefixes).map(Text::from).collect(),
            status_taints: self.status_taint.iter().cloned().map(Text::from).collect(),
            max_nodes_total: Some(self.max_nodes_total).filter(|most| *most > 0),
            max_cores_total: Some(self.cores_total.1),
            max_memory_total: Some(gibibytes(self.memory_total.1)),
            max_gpus_by_type: gpus(|bounds| bounds.1),
            max_nodes_per_scale_up: Some(self.max_nodes_per_scaleup).filter(|most| *most > 0),
            new_pod_delay_seconds: self.new_pod_scale_up_delay,
            expendable_priority_cutoff: Some(self.expendable_pods_priority_cutoff),
            provision_seconds: self.max_node_startup_time.max(Some(self.max_node_provision_time)),
            grace_seconds: Some(self.node_grace_time),
            backoff_seconds: Some(self.initial_node_group_backoff_duration),
            max_backoff_seconds: Some(self.max_node_group_backoff_duration),
            backoff_reset_seconds: Some(self.node_group_backoff_reset_timeout),
            scale_down: ScaleDownOptions {
                enabled: Some(removal.scale_down_enabled),
                utilization_threshold: Some(removal.scale_down_utilization_threshold),
                gpu_utilization_threshold: Some(removal.scale_down_gpu_utilization_threshold),
                ignore_daemon_sets: removal.ignore_daemonsets_utilization,
                ignore_mirror_pods: removal.ignore_mirror_pods_utilization,
                unneeded_seconds: Some(removal.scale_down_unneeded_time),
                unready_seconds: Some(removal.scale_down_unready_time),
                unready_enabled: Some(removal.scale_down_unready_enabled),
                delay_after_add_seconds: Some(removal.scale_down_delay_after_add),
                delay_per_group: removal.scale_down_delay_type_local,
                delay_after_delete_seconds: removal.scale_down_delay_after_delete,
                delay_after_failure_seconds: Some(removal.scale_down_delay_after_failure),
                paused_until: None,
                skip_system_pods: Some(removal.skip_nodes_with_system_pods),
                system_pod_seconds: Some(removal.blocking_system_pod_disruption_timeout),
                skip_local_storage: Some(removal.skip_nodes_with_local_storage),
                skip_custom_controllers: Some(removal.skip_nodes_with_custom_controller_pods),
                max_removals: Some(removal.max_scale_down_parallelism),
                max_drains: Some(removal.max_drain_parallelism),
                ok_unready_count: Some(removal.ok_total_unready_count),
                max_unready_percent: Some(removal.max_total_unready_percentage),
                replace_stuck: removal.force_delete_unregistered_nodes,
                replace_failed: removal.force_delete_failed_nodes,
                soft_taints: Some(removal.max_bulk_soft_taint_count > 0),
                taint_seconds: Some(removal.node_delete_delay_after_taint),
                eviction_seconds: Some(removal.max_pod_eviction_time),
                max_grace_seconds: Some(removal.max_graceful_termination_sec).filter(|most| *most > 0),
                deletion_delay_seconds: Some(removal.node_deletion_delay_timeout),
                evict_daemons: Some(removal.daemonset_eviction_for_occupied_nodes),
                evict_daemons_if_empty: removal.daemonset_eviction_for_empty_nodes,
                min_cores_total: self.cores_total.0,
                min_memory_total: gibibytes(self.memory_total.0),
                min_gpus_by_type: gpus(|bounds| bounds.0),
            },
            ..Options::default()
        }
    }
}
