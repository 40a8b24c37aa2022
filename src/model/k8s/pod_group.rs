//! Gangs: Kubernetes' own PodGroup, Coscheduling's and Volcano's.

use super::{Metadata, Present};
use crate::model::{Counts, Text};

kubernetes! {
    /// Of `scheduling.k8s.io`, `scheduling.x-k8s.io` or `scheduling.volcano.sh`. Without `apiVersion` it serves for any.
    struct PodGroup {
        api_version "apiVersion": Text,
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": PodGroupSpec,
        status "status": PodGroupStatus,
    }

    struct PodGroupSpec misplaced ["minCount", "gang"] {
        policy "schedulingPolicy": SchedulingPolicy,
        constraints "schedulingConstraints": SchedulingConstraints,
        min_member "minMember": u32,
        min_task_member "minTaskMember": Counts,
        network_topology "networkTopology": Option<NetworkTopology>,
    }

    struct SchedulingPolicy misplaced ["minCount"] {
        gang "gang": GangPolicy,
    }

    struct GangPolicy {
        min_count "minCount": u32,
    }

    struct SchedulingConstraints {
        topology "topology": Vec<Present>,
    }

    struct NetworkTopology {
        mode "mode": Text,
    }

    struct PodGroupStatus {
        phase "phase": Text,
        succeeded "succeeded": u32,
    }

    /// A pod's `schedulingGroup`.
    struct SchedulingGroup {
        name "podGroupName": Text,
    }
}

top_level!(PodGroup, PodGroups, kind: "PodGroup", namespaced: true);

impl PodGroup {
    pub const OF_KUBERNETES: &str = "scheduling.k8s.io";
    pub const OF_COSCHEDULING: &str = "scheduling.x-k8s.io";
    pub const OF_VOLCANO: &str = "scheduling.volcano.sh";

    pub fn api_group(&self) -> &str {
        self.api_version.split('/').next().unwrap_or_default()
    }

    /// The fewest members that may run.
    pub fn minimum(&self) -> usize {
        self.spec.min_member.max(self.spec.policy.gang.min_count) as usize
    }

    /// Its members must all be in one domain.
    pub fn is_confined(&self) -> bool {
        !self.spec.constraints.topology.is_empty()
            || self.spec.network_topology.as_ref().is_some_and(|topology| topology.mode != "soft")
    }
}
