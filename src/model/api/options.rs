//! Settings that hold for the whole snapshot.

use super::{ConsolidationOptions, ScaleDownOptions};
use crate::model::migration::FormerOptions;
use crate::model::{Counts, HOUR, MINUTE, Quantity, Text};

strict! {
    /// Settings that hold for the whole snapshot.
    struct Options {
        /// Taint keys that a node carries only while it starts. A trailing `*` makes a prefix.
        startup_taints "startupTaints": Vec<Text>,
        /// Taint keys that describe one node's state, not its group. A trailing `*` makes a prefix.
        status_taints "statusTaints": Vec<Text>,
        /// A limit on all Nodes plus upcoming ones.
        max_nodes_total "maxNodesTotal": Option<u32>,
        max_cores_total "maxCoresTotal": Option<u32>,
        max_memory_total "maxMemoryTotal": Option<Quantity>,
        max_gpus_total "maxGpusTotal": Option<u32>,
        /// Limits on GPUs by the value of the node's accelerator label, or by resource name.
        max_gpus_by_type "maxGpusByType": Counts,
        /// A limit on the nodes that are on their way at once: new and upcoming ones.
        max_nodes_per_scale_up "maxNodesPerScaleUp": Option<u32>,
        /// The caller does `nominate` actions. Pods with a spread over zones are hard to steer, so for their sake a large
        /// scale-up may then cost a few percent more.
        steers "steers": bool,
        /// For a quick plan while nodes join: its only actions are `nominate`, and it does not look at scale-down. It
        /// leaves `results` unread, so send them again.
        only_steers "onlySteers": bool,
        /// Why nothing is to be changed now. The plan is reported as usual, but only takes back drains and nominations.
        paused "paused": Text,
        /// Whether CapacityBuffers get room. If not, only their sizes are reported. Default true.
        keeps_headroom "keepsHeadroom": Option<bool>,
        /// Younger pods cause no scale-up. Default 0.
        new_pod_delay_seconds "newPodDelaySeconds": u32,
        /// Pods of a lower priority are not worth a node. Default -10.
        expendable_priority_cutoff "expendablePriorityCutoff": Option<i32>,
        /// How long a node may take to become usable. Default 900.
        provision_seconds "provisionSeconds": Option<u32>,
        /// How long a new node may lack a label or carry an unknown taint. Default 300.
        grace_seconds "graceSeconds": Option<u32>,
        /// The first backoff after a failure. Default 300.
        backoff_seconds "backoffSeconds": Option<u32>,
        /// The longest backoff. Default 1800.
        max_backoff_seconds "maxBackoffSeconds": Option<u32>,
        /// After this long without a failure, a group's backoff is the first one again. Default 10800.
        backoff_reset_seconds "backoffResetSeconds": Option<u32>,
        /// Replace the nodes whose instances are `outdated`, new node first.
        replace_outdated "replaceOutdated": bool,
        /// The same for nodes that are older than this.
        max_node_age_seconds "maxNodeAgeSeconds": Option<u32>,
        scale_down "scaleDown": ScaleDownOptions,
        consolidation "consolidation": ConsolidationOptions,
    } former FormerOptions;
}

impl Options {
    pub(crate) fn provision(&self) -> i64 {
        self.provision_seconds.map_or(15 * MINUTE, i64::from)
    }

    pub(crate) fn grace(&self) -> i64 {
        self.grace_seconds.map_or(5 * MINUTE, i64::from)
    }

    pub(crate) fn sets_deletion_costs(&self) -> bool {
        self.consolidation.enabled
            && self.consolidation.deletion_costs != Some(false)
            && self.scale_down.enabled != Some(false)
    }

    pub(crate) fn backoff_reset(&self) -> i64 {
        self.backoff_reset_seconds.map_or(3 * HOUR, i64::from)
    }

    pub(crate) fn is_expendable(&self, priority: i32) -> bool {
        priority < self.expendable_priority_cutoff.unwrap_or(-10)
    }

    /// The seconds to wait after the `count`th failure in a row.
    pub(crate) fn backoff(&self, count: u32) -> i64 {
        let first = self.backoff_seconds.map_or(5 * MINUTE, i64::from);
        (first << count.saturating_sub(1).min(20)).min(self.max_backoff_seconds.map_or(30 * MINUTE, i64::from))
    }
}
