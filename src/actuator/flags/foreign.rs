//! Cluster Autoscaler's flags that have no counterpart here.

use anyhow::{Result, bail};

use crate::model::go::parse_go_bool;

/// They take a value, and change nothing that matters here.
const NEEDLESS: &[&str] = &[
    "v",
    "vmodule",
    "stderrthreshold",
    "log-dir",
    "log-file",
    "log-file-max-size",
    "log-backtrace-at",
    "logging-format",
    "log-flush-frequency",
    "cluster-name",
    "estimator",
    "kube-client-qps",
    "kube-client-burst",
    "kube-api-content-type",
    "user-agent",
    "feature-gates",
    "max-startup-time",
    "balancing-ignore-label",
    "balancing-label",
    "memory-difference-ratio",
    "max-allocatable-difference-ratio",
    "max-free-difference-ratio",
    "bypassed-scheduler-names",
    "max-nodegroup-binpacking-duration",
    "max-binpacking-time",
    "unremovable-node-recheck-timeout",
    "scale-down-simulation-timeout",
    "scale-down-non-empty-candidates-count",
    "scale-down-candidates-pool-ratio",
    "scale-down-candidates-pool-min-count",
    "max-bulk-soft-taint-time",
    "node-info-cache-expire-time",
    "node-deletion-batcher-interval",
    "cluster-snapshot-parallelism",
    "predicate-parallelism",
    "leader-elect-resource-lock",
    "node-deletion-candidate-ttl",
    "check-capacity-provisioning-request-batch-timebox",
    "check-capacity-provisioning-request-max-batch-size",
    "cloud-provider-gce-l7lb-src-cidrs",
    "cloud-provider-gce-lb-src-cidrs",
    "gce-concurrent-refreshes",
    "gce-mig-instances-min-refresh-wait-time",
    "log-json-info-buffer-size",
    "log-text-info-buffer-size",
    "max-autoprovisioned-node-group-count",
    "pod-injection-limit",
    "provisioning-request-initial-backoff-time",
    "provisioning-request-max-backoff-cache-size",
    "provisioning-request-max-backoff-time",
    "salvo-scale-up-budget",
];

const NEEDLESS_SWITCHES: &[&str] = &[
    "logtostderr",
    "alsologtostderr",
    "skip-headers",
    "skip-log-headers",
    "add-dir-header",
    "one-output",
    "profiling",
    "balance-similar-node-groups",
    "force-ds",
    "emit-per-nodegroup-metrics",
    "record-duplicated-events",
    "aws-use-static-instance-list",
    "cordon-node-before-terminating",
    "parallel-drain",
    "parallel-scale-up",
    "frequent-loops-enabled",
    "debugging-snapshot-enabled",
    "enable-csi-node-aware-scheduling",
    "async-node-groups",
    "bulk-mig-instances-listing-enabled",
    "capacity-buffer-pod-dry-run-enabled",
    "check-capacity-batch-processing",
    "dynamic-node-delete-delay-after-taint-enabled",
    "fastpath-binpacking-enabled",
    "log-json-split-stream",
    "log-text-split-stream",
    "max-node-skip-eval-time-tracker-enabled",
    "node-removal-latency-tracking-enabled",
    "salvo-scale-up",
    "scale-from-unschedulable",
    "scaleup-simulation-for-skipped-node-groups-enabled",
];

/// Refused unless they are set to their default, which is empty, zero or false.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("kubernetes", "name the API server in a file for --kubeconfig"),
    ("drain-priority-config", "all pods are evicted together, within --max-graceful-termination-sec"),
    ("min-replica-count", "protect small replica sets with a PodDisruptionBudget"),
    ("allowed-scheduler-names", "every pod that its scheduler marks Unschedulable is planned for"),
    ("scheduler-config-file", "only the default scheduler's filters are modelled"),
    ("grpc-expander-url", "use the priority expander, or leave the choice to cost"),
    ("grpc-expander-cert", "use the priority expander, or leave the choice to cost"),
    (
        "capacity-quotas-enabled",
        "CapacityQuotas are not read; use --cores-total, --memory-total and the groups' maximums",
    ),
    ("enable-proactive-scaleup", "only pods that exist are planned for"),
    ("node-autoprovisioning-enabled", "groups are never created"),
];

/// Returns the arguments for the parser, and the needless flags.
pub fn split_off_needless(arguments: impl IntoIterator<Item = String>) -> Result<(Vec<String>, Vec<String>)> {
    let mut own = Vec::new();
    let mut needless = Vec::new();
    let mut arguments = arguments.into_iter().peekable();
    while let Some(argument) = arguments.next() {
        let (name, value) =
            argument.split_once('=').map_or((argument.as_str(), None), |(name, value)| (name, Some(value)));
        let name = if name.starts_with('-') { name.trim_start_matches('-').replace('_', "-") } else { String::new() };
        if let Some((_, instead)) = UNSUPPORTED.iter().find(|(unsupported, _)| *unsupported == name) {
            let value = value.map(String::from).or_else(|| arguments.next_if(|next| !next.starts_with('-')));
            if !value.is_some_and(|value| value.is_empty() || parse_go_bool(&value) == Ok(false)) {
                bail!("--{name} is not supported: {instead}");
            }
        } else if NEEDLESS.contains(&name.as_str()) {
            arguments.next_if(|next| value.is_none() && !next.starts_with('-'));
        } else if !NEEDLESS_SWITCHES.contains(&name.as_str()) {
            // To Go, an empty path is the same as none.
            own.extend(
                Some(argument).filter(|argument| !["--kubeconfig=", "--cloud-config="].contains(&argument.as_str())),
            );
            continue;
        }
        needless.push(format!("--{name}"));
    }
    Ok((own, needless))
}
