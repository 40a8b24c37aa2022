//! Objects that make pods or protect them.

use super::{Condition, LabelSelector, Labels, Metadata, PersistentVolumeClaim, PodSpec, Text};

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
    }

    struct BudgetStatus {
        disruptions_allowed "disruptionsAllowed": i32,
    }

    /// A Deployment, ReplicaSet, ReplicationController, StatefulSet or Job.
    struct Workload misplaced ["replicas", "template"] {
        kind "kind": Text,
        metadata "metadata": WorkloadMetadata,
        spec "spec": WorkloadSpec,
        status "status": WorkloadStatus,
    }

    struct WorkloadMetadata misplaced ["replicas"] {
        name "name": Text,
        generate_name "generateName": Text,
        namespace "namespace": Text,
        labels "labels": Labels,
        owners "ownerReferences": Vec<super::Owner>,
    }

    struct WorkloadSpec misplaced ["containers", "nodeSelector", "tolerations", "affinity", "topologySpreadConstraints"] {
        replicas "replicas": Option<u32>,
        parallelism "parallelism": Option<u32>,
        completions "completions": Option<u32>,
        suspend "suspend": bool,
        ordinals "ordinals": Ordinals,
        template "template": PodTemplate,
        claim_templates "volumeClaimTemplates": Vec<PersistentVolumeClaim>,
    }

    struct Ordinals {
        start "start": u32,
    }

    struct WorkloadStatus {
        succeeded "succeeded": u32,
        conditions "conditions": Vec<Condition>,
    }

    struct PriorityClass {
        metadata "metadata": Metadata,
        value "value": i32,
        global_default "globalDefault": bool,
        preemption_policy "preemptionPolicy": super::PreemptionPolicy,
    }
}
