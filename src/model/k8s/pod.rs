//! Pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::well_known::{
    CONSUMED_REQUEST, DAEMON_SET_POD, DELETION_COST, DO_NOT_DISRUPT, MIRROR_POD, NAME_FIELD, OWN_DELETION_COST,
    SAFE_TO_EVICT,
};
use super::{
    Condition, LabelSelector, Metadata, NodeSelector, NodeSelectorTerm, Operator, PodClaim, Present, Resources,
    SchedulingGroup, Toleration, Volume,
};
use crate::model::go::parse_go_duration;
use crate::model::migration::FormerPod;
use crate::model::{Labels, List, ResourceList, Text, Time};
use crate::words::{counted, listed_as};

keywords! {
    enum Phase { Pending, Running, Succeeded, Failed, Unknown }
    enum WhenUnsatisfiable { DoNotSchedule, ScheduleAnyway }
    enum InclusionPolicy { Honor, Ignore }
    enum PreemptionPolicy { PreemptLowerPriority, Never }
}

kubernetes! {
    /// A pod, pending or bound.
    struct Pod misplaced ["containers", "nodeSelector", "tolerations", "affinity", "nodeName", "labels", "namespace"] {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": PodSpec,
        status "status": PodStatus,
        /// Not a Kubernetes field: stands for this many copies, named `NAME-0`, `NAME-1` and so on.
        replicas "replicas": Option<u32>,
    } local {
        /// Its `managedFields` show that the actuator wrote its nomination.
        is_nominated_by_actuator: bool,
    } former FormerPod;

    struct PodSpec misplaced ["requests", "limits", "nodeAffinity", "podAffinity", "podAntiAffinity", "replicas"] {
        node_name "nodeName": Text,
        scheduler_name "schedulerName": Text,
        priority "priority": Option<i32>,
        priority_class "priorityClassName": Text,
        preemption_policy "preemptionPolicy": PreemptionPolicy,
        node_selector "nodeSelector": Labels,
        affinity "affinity": Option<Arc<Affinity>>,
        #[schema(value_type = Vec<Toleration>)]
        tolerations "tolerations": List<Toleration>,
        #[schema(value_type = Vec<SpreadConstraint>)]
        spread "topologySpreadConstraints": List<SpreadConstraint>,
        #[schema(value_type = Vec<Container>)]
        containers "containers": List<Container>,
        #[schema(value_type = Vec<Container>)]
        init_containers "initContainers": List<Container>,
        overhead "overhead": ResourceList,
        resources "resources": Option<Arc<Resources>>,
        #[schema(value_type = Vec<Volume>)]
        volumes "volumes": List<Volume>,
        termination_seconds "terminationGracePeriodSeconds": Option<i64>,
        host_network "hostNetwork": bool,
        host_users "hostUsers": Option<bool>,
        #[schema(value_type = Vec<Present>)]
        scheduling_gates "schedulingGates": List<Present>,
        #[schema(value_type = Vec<PodClaim>)]
        resource_claims "resourceClaims": List<PodClaim>,
        workload_ref "workloadRef": Option<Present>,
        scheduling_group "schedulingGroup": Option<Arc<SchedulingGroup>>,
        runtime_class "runtimeClassName": Text,
        os "os": PodOs,
    }

    struct PodOs {
        name "name": Text,
    }

    struct Container misplaced ["requests", "limits", "nodeSelector", "tolerations", "affinity", "hostPort", "volumes"] {
        name "name": Text,
        resources "resources": Resources,
        #[schema(value_type = Vec<Port>)]
        ports "ports": List<Port>,
        restart_policy "restartPolicy": Text,
        #[schema(value_type = Vec<RestartRule>)]
        restart_rules "restartPolicyRules": List<RestartRule>,
    }

    struct RestartRule {
        action "action": Text,
    }

    struct Port {
        container_port "containerPort": i32,
        host_port "hostPort": i32,
        host_ip "hostIP": Text,
        protocol "protocol": Text,
    }

    struct Affinity misplaced ["requiredDuringSchedulingIgnoredDuringExecution"] {
        node "nodeAffinity": NodeAffinity,
        pod "podAffinity": PodAffinity,
        pod_anti "podAntiAffinity": PodAffinity,
    }

    struct NodeAffinity misplaced ["nodeSelectorTerms", "required", "requiredDuringSchedulingRequiredDuringExecution"] {
        required "requiredDuringSchedulingIgnoredDuringExecution": Option<NodeSelector>,
        preferred "preferredDuringSchedulingIgnoredDuringExecution": Vec<PreferredNodes>,
    }

    struct PreferredNodes misplaced ["matchExpressions"] {
        weight "weight": i32,
        term "preference": NodeSelectorTerm,
    }

    struct PodAffinity misplaced ["labelSelector", "topologyKey", "required"] {
        required "requiredDuringSchedulingIgnoredDuringExecution": Vec<PodAffinityTerm>,
        preferred "preferredDuringSchedulingIgnoredDuringExecution": Vec<PreferredPods>,
    }

    struct PreferredPods misplaced ["labelSelector", "topologyKey"] {
        weight "weight": i32,
        term "podAffinityTerm": PodAffinityTerm,
    }

    struct PodAffinityTerm misplaced ["matchLabels", "matchExpressions", "podAffinityTerm"] {
        selector "labelSelector": Option<LabelSelector>,
        namespaces "namespaces": Vec<Text>,
        namespace_selector "namespaceSelector": Option<LabelSelector>,
        topology_key "topologyKey": Text,
        match_label_keys "matchLabelKeys": Vec<Text>,
        mismatch_label_keys "mismatchLabelKeys": Vec<Text>,
    }

    struct SpreadConstraint misplaced ["matchLabels", "matchExpressions"] {
        max_skew "maxSkew": i32,
        topology_key "topologyKey": Text,
        when_unsatisfiable "whenUnsatisfiable": WhenUnsatisfiable,
        selector "labelSelector": Option<LabelSelector>,
        min_domains "minDomains": Option<i32>,
        node_affinity_policy "nodeAffinityPolicy": InclusionPolicy,
        node_taints_policy "nodeTaintsPolicy": InclusionPolicy,
        match_label_keys "matchLabelKeys": Vec<Text>,
    }

    struct PodStatus {
        phase "phase": Phase,
        nominated_node "nominatedNodeName": Text,
        started "startTime": Option<Time>,
        #[schema(value_type = Vec<Condition>)]
        conditions "conditions": List<Condition>,
        #[schema(value_type = Vec<ContainerStatus>)]
        containers "containerStatuses": List<ContainerStatus>,
        #[schema(value_type = Vec<ContainerStatus>)]
        init_containers "initContainerStatuses": List<ContainerStatus>,
        resources "resources": Option<Arc<Resources>>,
        allocated "allocatedResources": ResourceList,
        #[schema(value_type = Vec<PodClaim>)]
        made_claims "resourceClaimStatuses": List<PodClaim>,
        extended_resource_claim "extendedResourceClaimStatus": Option<Arc<PodClaim>>,
    }

    struct ContainerStatus {
        name "name": Text,
        resources "resources": Option<Resources>,
        allocated "allocatedResources": ResourceList,
    }
}

top_level!(Pod, Pods, kind: "Pod", namespaced: true, copies: Pod::copies);

impl Pod {
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_bound(&self) -> bool {
        !self.spec.node_name.is_empty()
    }

    pub fn is_pending(&self) -> bool {
        !self.is_bound() && !self.is_finished() && self.metadata.deleted.is_none()
    }

    pub fn has_default_scheduler(&self) -> bool {
        matches!(self.spec.scheduler_name.as_str(), "" | "default-scheduler")
    }

    pub fn nomination(&self) -> Option<&Text> {
        Some(&self.status.nominated_node).filter(|node| !node.is_empty())
    }

    pub fn actuators_nomination(&self) -> Option<&Text> {
        self.nomination().filter(|_| self.is_nominated_by_actuator)
    }

    pub fn copies(&self) -> usize {
        self.replicas.map_or(1, |replicas| replicas as usize)
    }

    /// `namespace/name` of each copy.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        let namespace = self.metadata.namespace();
        let name = &self.metadata.name;
        (0..self.copies()).map(move |copy| match self.replicas {
            Some(_) => format!("{namespace}/{name}-{copy}"),
            None => format!("{namespace}/{name}"),
        })
    }

    pub fn daemon_set(&self) -> Option<&Text> {
        self.metadata.owners.iter().find(|owner| owner.kind == "DaemonSet").map(|owner| &owner.name)
    }

    pub fn is_daemon(&self) -> bool {
        self.daemon_set().is_some() || self.metadata.annotations.is(DAEMON_SET_POD, "true")
    }

    /// Of a pending daemon pod that only waits for the default scheduler: the node for which it was made.
    pub fn awaited_by(&self) -> Option<&Text> {
        if !(self.is_pending() && self.is_daemon() && self.has_default_scheduler()) {
            return None;
        }
        let [term] = &self.spec.affinity.as_ref()?.node.required.as_ref()?.terms[..] else { return None };
        let by_name = term.fields.iter().find(|it| it.key == NAME_FIELD && it.operator == Operator::In)?;
        by_name.values.first().filter(|_| self.spec.scheduling_gates.is_empty())
    }

    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.contains(MIRROR_POD)
    }

    /// It belongs to its node, and needs no other when that goes.
    pub fn is_node_bound(&self) -> bool {
        self.is_daemon() || self.is_mirror()
    }

    pub fn has_ephemeral_volume(&self) -> bool {
        self.spec.volumes.iter().any(|volume| volume.ephemeral.is_some())
    }

    /// The ResourceClaims that it names, or that were made for it.
    pub(crate) fn resource_claim_names(&self) -> impl Iterator<Item = &Text> {
        let made = self.status.made_claims.iter().chain(self.status.extended_resource_claim.as_deref());
        self.spec.resource_claims.iter().chain(made).map(|entry| &entry.claim).filter(|name| !name.is_empty())
    }

    pub(crate) fn has_resource_claims(&self) -> bool {
        !self.spec.resource_claims.is_empty() || self.status.extended_resource_claim.is_some()
    }

    /// The scheduler's words for a device selector that fails. That stops the pod on every node.
    pub(crate) fn selector_error(&self) -> Option<&str> {
        let is_error = |it: &&Condition| it.reason == "SchedulerError";
        let condition = self.has_resource_claims().then(|| self.condition("PodScheduled"))?.filter(is_error)?;
        Some(condition.message.split_once("CEL runtime error: ")?.1)
    }

    /// The name of the ProvisioningRequest whose room it is to use.
    pub(crate) fn provisioning_request(&self) -> Option<&str> {
        CONSUMED_REQUEST.iter().find_map(|key| self.metadata.annotations.get(key)).map(Text::as_str)
    }

    /// The kind and name of its controller, and of the Deployment behind that.
    pub(crate) fn workloads(&self) -> impl Iterator<Item = (&str, &str)> {
        self.metadata.controller().into_iter().flat_map(|owner| {
            let deployment = owner.name.rsplit_once('-').filter(|_| owner.kind == "ReplicaSet");
            deployment.map(|(name, _)| ("Deployment", name)).into_iter().chain([(&*owner.kind, &*owner.name)])
        })
    }

    /// The kind, namespace and name of its Deployment or other controller, or its own if it has none.
    pub(crate) fn workload(&self) -> (&str, &str, &str) {
        // Other controllers make ReplicaSets too, without this label.
        let is_of_deployment = self.metadata.labels.contains("pod-template-hash");
        let owner = if is_of_deployment { self.workloads().next() } else { self.workloads().last() };
        let (kind, name) = owner.unwrap_or(("Pod", &self.metadata.name));
        (kind, self.metadata.namespace(), name)
    }

    /// The annotation by which its owner has asked that it is not evicted: ever, before it completes, or yet.
    pub(crate) fn holding_annotation(&self, now: Time) -> Option<(&'static str, &Text)> {
        let annotations = &self.metadata.annotations;
        let forbids_eviction = |value: &&Text| *value == "false" || *value == "on-completion";
        let is_in_force = |value: &&Text| {
            let started = self.status.started.or(self.metadata.created).unwrap_or(now);
            *value == "true"
                || parse_go_duration(value).is_ok_and(|duration| now < started.plus(duration.as_secs() as i64))
        };
        let safe_to_evict = annotations.get(SAFE_TO_EVICT).filter(forbids_eviction).map(|it| (SAFE_TO_EVICT, it));
        safe_to_evict.or_else(|| annotations.get(DO_NOT_DISRUPT).filter(is_in_force).map(|it| (DO_NOT_DISRUPT, it)))
    }

    /// Its spec has changed since it was made, so its requests may no longer be those of its template.
    pub(crate) fn may_be_resized(&self) -> bool {
        self.metadata.generation > 1
    }

    /// The namespace, kind and name of its controller.
    pub(crate) fn controller_id(&self) -> Option<(&str, &str, &str)> {
        self.metadata.controller().map(|owner| (self.metadata.namespace(), &*owner.kind, &*owner.name))
    }

    pub(crate) fn is_controlled_by(&self, kind: &str) -> bool {
        self.metadata.controller().is_some_and(|owner| owner.kind == kind)
    }

    pub(crate) fn is_of_a_job(&self) -> bool {
        self.is_controlled_by("Job")
    }

    /// The Eviction API has accepted its eviction.
    pub(crate) fn is_evicted(&self) -> bool {
        self.condition("DisruptionTarget").is_some_and(|it| it.holds() && it.reason == "EvictionByEvictionAPI")
    }

    /// It has a deletion cost that no plan gave it.
    pub fn has_foreign_deletion_cost(&self) -> bool {
        let annotations = &self.metadata.annotations;
        annotations.get(DELETION_COST).is_some_and(|cost| annotations.get(OWN_DELETION_COST) != Some(cost))
    }

    /// The deletion cost that a plan gave it, and that nobody has changed.
    pub fn own_deletion_cost(&self) -> Option<i32> {
        let annotations = &self.metadata.annotations;
        annotations.get(OWN_DELETION_COST).filter(|cost| annotations.get(DELETION_COST) == Some(*cost))?.parse().ok()
    }

    /// The names of the PersistentVolumeClaims that it mounts, other than ephemeral ones.
    pub(crate) fn claim_names(&self) -> impl Iterator<Item = &Text> {
        self.spec.volumes.iter().filter_map(|volume| Some(&volume.claim.as_ref()?.name))
    }

    /// Its controller makes it again only once it is gone, as a StatefulSet does. An operator is taken to do the same.
    pub(crate) fn is_replaced_once_gone(&self) -> bool {
        let replace_at_once = ["ReplicaSet", "ReplicationController", "Job"];
        self.metadata.controller().is_some_and(|owner| !replace_at_once.contains(&owner.kind.as_str()))
    }

    /// When it ends, its controller will make a successor that needs some other node, and that is not there yet.
    pub(crate) fn has_successor_to_come(&self) -> bool {
        self.metadata.controller().is_some()
            && (self.metadata.deleted.is_none() || self.is_replaced_once_gone())
            && !self.is_node_bound()
    }

    /// A pod without the condition is Ready.
    pub(crate) fn is_ready(&self) -> bool {
        self.condition("Ready").is_none_or(Condition::holds)
    }

    /// It is past `Pending`, and Ready.
    pub(crate) fn has_started(&self) -> bool {
        self.status.phase != Phase::Pending && self.is_ready()
    }

    /// Its grace period ended a while ago: a lost kubelet or a finalizer holds the object, but nothing runs.
    pub fn is_long_terminating(&self, now: Time) -> bool {
        self.metadata.deleted.is_some_and(|deadline| now > deadline.plus(30))
    }

    pub(crate) fn has_infeasible_resize(&self) -> bool {
        self.condition("PodResizePending").is_some_and(|condition| condition.reason == "Infeasible")
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// The scheduler's verdict, if it found no node.
    pub fn unschedulable(&self) -> Option<&Condition> {
        self.condition("PodScheduled").filter(|condition| !condition.holds() && condition.reason == "Unschedulable")
    }
}

/// `3 pods (Deployment shop/web, Job ci/build)`.
pub(crate) fn pods_and_workloads<'a>(count: usize, pods: impl Iterator<Item = &'a Pod>) -> String {
    let workloads: BTreeSet<_> = pods.map(Pod::workload).collect();
    let names = listed_as(workloads, |(kind, namespace, name)| format!("{kind} {namespace}/{name}"));
    if names.is_empty() { counted(count, "pod") } else { format!("{} ({names})", counted(count, "pod")) }
}

impl PodSpec {
    pub fn hard_spread(&self) -> impl Iterator<Item = &SpreadConstraint> {
        self.spread.iter().filter(|constraint| constraint.when_unsatisfiable != WhenUnsatisfiable::ScheduleAnyway)
    }

    pub fn priority(&self) -> i32 {
        self.priority.unwrap_or(match self.priority_class.as_str() {
            "system-node-critical" => 2_000_001_000,
            "system-cluster-critical" => 2_000_000_000,
            _ => 0,
        })
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container> + Clone {
        self.containers.iter().chain(&self.init_containers)
    }

    /// Regular containers and sidecars.
    pub fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().filter(|container| container.is_sidecar()))
    }
}

impl Container {
    /// Meaningful for init containers only.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}
