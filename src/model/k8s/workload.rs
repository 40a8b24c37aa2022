//! Objects that make pods or protect them.

use super::{LabelSelector, Metadata, PodSpec};
use crate::model::Text;

keywords! {
    enum UnhealthyPodEvictionPolicy { IfHealthyBudget, AlwaysAllow }
}

kubernetes! {
    struct DaemonSet {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": DaemonSetSpec,
    }

    struct DaemonSetSpec misplaced ["containers", "nodeSelector", "tolerations", "affinity"] {
        template "template": PodTemplate,
    }

    struct PodTemplate misplaced ["containers", "nodeSelector", "tolerations", "affinity", "labels", "replicas"] {
        metadata "metadata": Metadata,
        spec "spec": PodSpec,
    }

    struct PodDisruptionBudget {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": BudgetSpec,
        status "status": BudgetStatus,
    }

    struct BudgetSpec {
        selector "selector": Option<LabelSelector>,
        unhealthy_policy "unhealthyPodEvictionPolicy": UnhealthyPodEvictionPolicy,
    }

    struct BudgetStatus {
        disruptions_allowed "disruptionsAllowed": i32,
        current_healthy "currentHealthy": i32,
        desired_healthy "desiredHealthy": i32,
    }
}

top_level!(DaemonSet, DaemonSets, kind: "DaemonSet", namespaced: true);
top_level!(PodDisruptionBudget, Budgets, kind: "PodDisruptionBudget", namespaced: true);
