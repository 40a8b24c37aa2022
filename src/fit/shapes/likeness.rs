//! A quick test for pods that are sure to have the same traits, so that those are worked out once for each template.

use std::hash::{Hash, Hasher};

use crate::model::Labels;
use crate::model::k8s::{Pod, PodSpec};

/// Two are equal if their pods agree in all that traits are made from.
pub struct Likeness<'a> {
    pub pod: &'a Pod,
    /// Those that some selector looks at.
    pub labels: Labels,
}

impl Likeness<'_> {
    fn parts(&self) -> impl Hash + Eq {
        // Every field is named, so that a new one cannot be left out unnoticed.
        let PodSpec {
            containers,
            init_containers,
            overhead,
            resources,
            volumes,
            node_selector,
            affinity,
            tolerations,
            spread,
            priority,
            priority_class,
            preemption_policy,
            host_network,
            host_users,
            resource_claims,
            workload_ref,
            os,
            runtime_class: _,
            scheduling_group: _,
            node_name: _,
            scheduler_name: _,
            termination_seconds: _,
            scheduling_gates: _,
        } = &self.pod.spec;
        let Pod { metadata, status, .. } = self.pod;
        // Ephemeral claims are found by their pod's name.
        let name = self.pod.has_ephemeral_volume().then_some(&metadata.name);
        (
            (&self.labels, &metadata.namespace, metadata.deleted, name),
            (containers, init_containers, overhead, resources, volumes),
            (node_selector, affinity, tolerations, spread, priority, priority_class, preemption_policy),
            (host_network, host_users, resource_claims, workload_ref, os),
            (&status.made_claims, &status.extended_resource_claim, self.pod.selector_error()),
            (&status.containers, &status.init_containers, &status.resources, &status.allocated),
            (self.pod.is_bound(), self.pod.is_daemon(), self.pod.has_infeasible_resize()),
        )
    }
}

impl PartialEq for Likeness<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for Likeness<'_> {}

impl Hash for Likeness<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}
