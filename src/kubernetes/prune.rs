//! Drops what the slim types hold but no rule needs, so that it neither fills memory nor counts as a change.

use super::nomination;
use crate::model::Text;
use crate::model::k8s::well_known::DO_NOT_DISRUPT;
use crate::model::k8s::{
    CapacityBuffer, Condition, Container, CsiDriver, CsiNode, CsiStorageCapacity, DaemonSet, DeviceClass,
    DeviceTaintRule, LimitRange, NamedPodTemplate, Namespace, Node, Notice, Object, PersistentVolume,
    PersistentVolumeClaim, Phase, Pod, PodDisruptionBudget, PodGroup, PodSpec, ProvisioningRequest, ResourceClaim,
    ResourceClaimTemplate, ResourceSlice, RuntimeClass, StorageClass, Volume,
};

/// A kind that the actuator watches.
pub trait Watchable: Object + std::fmt::Debug + Send + Sync + 'static {
    const GROUP: &str;
    const PLURAL: &str;
    const FIELDS: &str = "";

    /// Returns the `resourceVersion`, which it removes unless the planner reads it.
    fn prune(&mut self) -> Text;

    /// Notes which values are ours. Only the object's JSON has the field managers that tell.
    fn mark_own_fields(&mut self, _json: &str) {}
}

macro_rules! watchable {
    ($($type:ident: $group:literal $plural:literal $(where $fields:ident)?, $prune:expr $(, $mark:path)?;)*) => {$(
        impl Watchable for $type {
            const GROUP: &str = $group;
            const PLURAL: &str = $plural;
            $(const FIELDS: &str = $fields;)?

            fn prune(&mut self) -> Text {
                let version = std::mem::take(&mut self.metadata.version);
                let prune: fn(&mut Self, &Text) = $prune;
                prune(self, &version);
                self.kind = Text::default();
                version
            }

            $(fn mark_own_fields(&mut self, json: &str) {
                $mark(self, json);
            })?
        }
    )*};
}

pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

watchable! {
    Pod: "" "pods" where UNFINISHED, prune_pod, nomination::mark_if_ours;
    Node: "" "nodes", |node, _| prune_node(node);
    DaemonSet: "apps" "daemonsets", |set, _| prune_spec(&mut set.spec.template.spec);
    Namespace: "" "namespaces", |_, _| {};
    PersistentVolumeClaim: "" "persistentvolumeclaims", |_, _| {};
    PersistentVolume: "" "persistentvolumes", |_, _| {};
    StorageClass: "storage.k8s.io" "storageclasses", |_, _| {};
    CsiNode: "storage.k8s.io" "csinodes", |_, _| {};
    CsiDriver: "storage.k8s.io" "csidrivers", |_, _| {};
    CsiStorageCapacity: "storage.k8s.io" "csistoragecapacities", |_, _| {};
    PodDisruptionBudget: "policy" "poddisruptionbudgets", |_, _| {};
    DeviceClass: "resource.k8s.io" "deviceclasses", |_, _| {};
    ResourceSlice: "resource.k8s.io" "resourceslices", |_, _| {};
    ResourceClaim: "resource.k8s.io" "resourceclaims", |_, _| {};
    ResourceClaimTemplate: "resource.k8s.io" "resourceclaimtemplates", |_, _| {};
    DeviceTaintRule: "resource.k8s.io" "devicetaintrules", |_, _| {};
    PodGroup: "scheduling.k8s.io" "podgroups", |_, _| {};
    NamedPodTemplate: "" "podtemplates", |it, _| prune_spec(&mut it.template.spec);
    LimitRange: "" "limitranges", |_, _| {};
    RuntimeClass: "node.k8s.io" "runtimeclasses", |_, _| {};
    // Their status is written only over the version that was seen.
    ProvisioningRequest: "autoscaling.x-k8s.io" "provisioningrequests", |it, version| it.metadata.version = version.clone();
    CapacityBuffer: "autoscaling.x-k8s.io" "capacitybuffers", |it, version| it.metadata.version = version.clone();
}

fn prune_pod(pod: &mut Pod, version: &Text) {
    // It tells the order in which the scheduler will try the pods of one spread.
    if pod.is_pending() && pod.spec.hard_spread().next().is_some() {
        pod.metadata.version = version.clone();
    }
    if !pod.may_be_resized() {
        pod.metadata.generation = 0;
    }
    if !pod.metadata.annotations.contains(DO_NOT_DISRUPT) {
        pod.status.started = None;
    }
    prune_spec(&mut pod.spec);
    let spec = &pod.spec;
    let status = &mut pod.status;
    let is_resizing = status.conditions.iter().any(|condition| condition.kind == "PodResizePending");
    let is_running = status.phase == Phase::Running;
    let conditions = status.conditions.iter().filter_map(|it| match it.kind.as_str() {
        "PodScheduled" if !it.holds() => Some(it.clone()),
        "Ready" if is_running && !it.holds() => {
            Some(Condition { kind: it.kind.clone(), status: it.status.clone(), ..Condition::default() })
        }
        "PodResizePending" => Some(it.clone()),
        "DisruptionTarget" if it.holds() => Some(Condition { message: Text::default(), ..it.clone() }),
        _ => None,
    });
    status.conditions = conditions.collect();
    for statuses in [&mut status.containers, &mut status.init_containers] {
        // A status matters only while it differs from the spec.
        statuses.retain(|status| {
            let asked = spec.all_containers().find(|it| it.name == status.name).map(|it| &it.resources.requests);
            let differs = |held| Some(held) != asked;
            status.resources.as_ref().is_some_and(|now| {
                is_resizing || differs(&now.requests) || (!status.allocated.is_empty() && differs(&status.allocated))
            })
        });
    }
}

fn prune_spec(spec: &mut PodSpec) {
    spec.volumes.retain(|volume| *volume != Volume { name: volume.name.clone(), ..Volume::default() });
    for containers in [&mut spec.containers, &mut spec.init_containers] {
        *containers = containers.iter().map(|container| pruned_container(container, spec.host_network)).collect();
    }
    if spec.scheduler_name == "default-scheduler" {
        spec.scheduler_name = Text::default();
    }
    if spec.preemption_policy == crate::model::k8s::PreemptionPolicy::PreemptLowerPriority {
        spec.preemption_policy = Default::default();
    }
}

fn pruned_container(container: &Container, is_on_host_network: bool) -> Container {
    let mut container = container.clone();
    container.ports.retain(|port| port.host_port > 0 || is_on_host_network);
    let resources = &mut container.resources;
    resources.limits = resources.limits.entries().filter(|(name, _)| !resources.requests.contains(name)).collect();
    container
}

fn prune_node(node: &mut Node) {
    node.metadata.managed_fields.retain(|entry| entry.owns_taints());
    node.metadata.managed_fields.shrink_to_fit();
    // A real node without conditions has not reported yet, unlike a hand-written one.
    let (status, since) = node.ready_condition().map_or(("False".into(), None), |it| (it.status.clone(), it.since));
    let ready = Condition { kind: "Ready".into(), status, ..Default::default() };
    let notices = node.status.conditions.iter().filter(|it| it.holds() && Notice::is_sign(&it.kind));
    let notices = notices.map(|it| Condition { message: Text::default(), ..it.clone() });
    let ready = Condition { since: since.filter(|_| !ready.holds()), ..ready };
    node.status.conditions = [ready].into_iter().chain(notices).collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pending_pod_with_a_spread_keeps_its_version() {
        let kept = |spec| {
            let pod = serde_json::json!({"metadata": {"resourceVersion": "7"}, "spec": spec});
            let mut pod: Pod = serde_json::from_value(pod).unwrap();
            assert_eq!(pod.prune(), "7");
            pod.metadata.version == "7"
        };
        assert!(kept(serde_json::json!({"topologySpreadConstraints": [{}]})));
        assert!(!kept(serde_json::json!({"topologySpreadConstraints": [{}], "nodeName": "a"})));
        assert!(!kept(serde_json::json!({})));
    }

    #[test]
    fn nothing_secret_is_kept() {
        let mut pod: Pod = serde_json::from_value(serde_json::json!({
            "metadata": {"name": "p", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "SECRET"}},
            "spec": {
                "containers": [{"image": "SECRET", "command": ["SECRET"], "env": [{"name": "A", "value": "SECRET"}]}],
                "volumes": [{"name": "SECRET", "secret": {"secretName": "SECRET"}}, {"name": "h", "hostPath": {"path": "/SECRET"}}],
            },
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False", "message": "SECRET"}]},
        }))
        .unwrap();
        pod.prune();
        let sent = serde_json::to_string(&pod).unwrap();
        assert!(!sent.contains("SECRET") && sent.contains("hostPath"), "{sent}");
    }
}
