//! The settings of scale-down.

use crate::model::{Counts, MINUTE, Quantity, Text, Time};

strict! {
    /// The defaults are Cluster Autoscaler's.
    struct ScaleDownOptions {
        /// Default true.
        enabled "enabled": Option<bool>,
        /// A node with a larger share of its CPU or memory requested stays. Default 0.5.
        utilization_threshold "utilizationThreshold": Option<f64>,
        /// The same for a node with GPUs, of which only those count. Default 0.5.
        gpu_utilization_threshold "gpuUtilizationThreshold": Option<f64>,
        ignore_daemon_sets "ignoreDaemonSetsUtilization": bool,
        ignore_mirror_pods "ignoreMirrorPodsUtilization": bool,
        /// How long a node must be unneeded. Default 600.
        unneeded_seconds "unneededSeconds": Option<u32>,
        /// The same for a node that is not Ready. Default 1200.
        unready_seconds "unreadySeconds": Option<u32>,
        /// Whether such nodes are removed at all. Default true.
        unready_enabled "unreadyEnabled": Option<bool>,
        /// The pause after a scale-up. Default 600.
        delay_after_add_seconds "delayAfterAddSeconds": Option<u32>,
        /// That pause holds only for the group that grew.
        delay_per_group "delayPerGroup": bool,
        /// The pause after a node was removed. Default 0.
        delay_after_delete_seconds "delayAfterDeleteSeconds": u32,
        /// The pause after a drain has failed. Default 180.
        delay_after_failure_seconds "delayAfterFailureSeconds": Option<u32>,
        /// Nothing is removed before then. The timers go on.
        paused_until "pausedUntil": Option<Time>,
        /// Whether a kube-system pod without a disruption budget holds its node. Default true.
        skip_system_pods "skipSystemPods": Option<bool>,
        /// It does so only until it is this old. Default 3600.
        system_pod_seconds "systemPodSeconds": Option<u32>,
        /// Whether a pod with `hostPath` or a disk-backed `emptyDir` holds its node. Default true.
        skip_local_storage "skipLocalStorage": Option<bool>,
        /// Whether a pod of an unknown kind of controller holds its node. Default true.
        skip_custom_controllers "skipCustomControllers": Option<bool>,
        /// Removals at once, counting those under way. Default 10.
        max_removals "maxRemovals": Option<u32>,
        /// Of those, the nodes with pods to move. Default 1.
        max_drains "maxDrains": Option<u32>,
        /// Nothing is removed while more nodes than this are unready, and more than `maxUnreadyPercent`. Default 3.
        ok_unready_count "okUnreadyCount": Option<u32>,
        /// Default 45.
        max_unready_percent "maxUnreadyPercent": Option<f64>,
        /// In a group at its minimum, instances that never joined are replaced even while no pod needs the group.
        replace_stuck "replaceStuckInstances": bool,
        /// There, an instance whose launch has failed is replaced at once, and not only after the provision time.
        replace_failed "replaceFailedInstances": bool,
        /// Whether unneeded nodes get the taint `DeletionCandidateOfClusterAutoscaler`. Default true.
        soft_taints "softTaints": Option<bool>,
        /// From a drain's taint to its first eviction. Default 5.
        taint_seconds "taintSeconds": Option<u32>,
        /// How long an eviction may be refused. Default 120.
        eviction_seconds "evictionSeconds": Option<u32>,
        /// The longest grace period that an evicted pod gets. Default: its own.
        max_grace_seconds "maxGraceSeconds": Option<u32>,
        /// How long a node's `delay-deletion` annotation is waited for. Default 120.
        deletion_delay_seconds "deletionDelaySeconds": Option<u32>,
        /// Whether a drain ends with evicting the daemon pods, if the node had other pods. Default true.
        evict_daemons "evictDaemons": Option<bool>,
        /// The same if it had none. Default false.
        evict_daemons_if_empty "evictDaemonsIfEmpty": bool,
        min_cores_total "minCoresTotal": u32,
        min_memory_total "minMemoryTotal": Quantity,
        /// By the value of the node's accelerator label, or by resource name.
        min_gpus_by_type "minGpusByType": Counts,
    }

    /// A group's own settings. The first five override the options of the same names.
    struct GroupScaleDown {
        utilization_threshold "utilizationThreshold": Option<f64>,
        gpu_utilization_threshold "gpuUtilizationThreshold": Option<f64>,
        ignore_daemon_sets "ignoreDaemonSetsUtilization": Option<bool>,
        unneeded_seconds "unneededSeconds": Option<u32>,
        unready_seconds "unreadySeconds": Option<u32>,
        /// Why nothing may be removed from the group now, such as an update under way.
        blocked "blocked": Text,
        /// Why no pod may be evicted from the group's nodes now. Nodes without such pods may still be removed.
        empty_only "emptyOnly": Text,
        /// Why consolidation neither takes nodes from the group nor adds any to it.
        no_consolidation "noConsolidation": Text,
        /// Why the group's outdated and expired nodes are left alone: its cloud is replacing them by itself.
        rolling "rolling": Text,
        /// The cloud evens out the group's zones by ending a machine of its own choice, so only the fullest may shrink.
        rebalances_zones "rebalancesZones": bool,
    }
}

impl ScaleDownOptions {
    pub(crate) fn max_removals(&self) -> usize {
        self.max_removals.unwrap_or(10) as usize
    }

    pub(crate) fn unneeded(&self) -> i64 {
        self.unneeded_seconds.map_or(10 * MINUTE, i64::from)
    }

    pub(crate) fn taint_delay(&self) -> i64 {
        self.taint_seconds.map_or(5, i64::from)
    }

    pub(crate) fn delay_after_failure(&self) -> i64 {
        self.delay_after_failure_seconds.map_or(3 * MINUTE, i64::from)
    }

    pub(crate) fn is_above_ok_count(&self, unready: usize) -> bool {
        unready > self.ok_unready_count.unwrap_or(3) as usize
    }

    pub(crate) fn is_above_ok_share(&self, unready: usize, all: usize) -> bool {
        100.0 * unready as f64 > self.max_unready_percent.unwrap_or(45.0) * all as f64
    }
}
