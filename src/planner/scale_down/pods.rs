//! Which pods hold their node, and how much of a node is in use.

use crate::fit::filters::taints;
use crate::fit::{Amounts, FirstMiss};
use crate::model::HOUR;
use crate::model::api::GroupScaleDown;
use crate::model::k8s::well_known::{DRAINING, SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT};
use crate::model::k8s::{Effect, Node, Object, Pod, Taint, Volume};
use crate::planner::inventory::{ExistingNode, Inventory};
use crate::planner::problem::gpus;

const KNOWN_CONTROLLERS: [&str; 4] = ["ReplicaSet", "ReplicationController", "Job", "StatefulSet"];

pub enum Fate {
    /// It ends with its node, or is ending already.
    Ends,
    /// It is evicted, and needs no other node.
    Evicted,
    Moves,
    /// The rest of a sentence that begins with the pod.
    Holds(String),
}

pub fn fate(inventory: &Inventory, node: &Node, pod: &Pod, has_budget: bool) -> Fate {
    let options = &inventory.snapshot.options.scale_down;
    let annotations = &pod.metadata.annotations;
    let holds = |why: &str| Fate::Holds(why.into());
    if pod.is_long_terminating(inventory.now) {
        return Fate::Ends;
    }
    if let Some(value) = annotations.get(SAFE_TO_EVICT).filter(|_| pod.holds_its_node()) {
        return Fate::Holds(format!("has safe-to-evict: {value:?}"));
    }
    if pod.is_node_bound() || pod.metadata.deleted.is_some() {
        return Fate::Ends;
    }
    if pod.metadata.controller().is_some() && tolerates_drain(node, pod) {
        return Fate::Holds(format!("tolerates the taint {DRAINING}, so its replacement could come back to the node"));
    }
    if inventory.snapshot.returned_pods.iter().any(|key| key.split_once('/') == Some(pod.id())) {
        return holds("came back to the node when that was drained; its controller may set nodeName");
    }
    if inventory.snapshot.options.is_expendable(pod.spec.priority()) {
        return Fate::Evicted;
    }
    if annotations.is(SAFE_TO_EVICT, "true") {
        return Fate::Moves;
    }
    let Some(controller) = pod.metadata.controller() else { return holds("has no controller to make it again") };
    if options.skip_custom_controllers != Some(false) && !KNOWN_CONTROLLERS.contains(&controller.kind.as_str()) {
        return Fate::Holds(format!("belongs to a {}, which may not make it again", controller.kind));
    }
    let is_young =
        inventory.now.seconds_since(pod.metadata.created()) < options.system_pod_seconds.map_or(HOUR, i64::from);
    if options.skip_system_pods != Some(false) && pod.metadata.namespace() == "kube-system" && is_young && !has_budget {
        return holds("is a young kube-system pod with no disruption budget");
    }
    let is_exempt =
        |name: &str| annotations.get(SAFE_LOCAL_VOLUMES).is_some_and(|it| it.split(',').any(|it| it.trim() == name));
    let is_local =
        |it: &Volume| it.host_path.is_some() || it.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory");
    match pod.spec.volumes.iter().find(|volume| is_local(volume) && !is_exempt(&volume.name)) {
        Some(volume) if options.skip_local_storage != Some(false) => {
            Fate::Holds(format!("would lose its local volume {:?}", volume.name))
        }
        _ => Fate::Moves,
    }
}

/// Whether nothing would keep the pod off the node while that is drained.
fn tolerates_drain(node: &Node, pod: &Pod) -> bool {
    let tolerates = |all: &[Taint]| taints::check(&pod.spec.tolerations, all, &mut FirstMiss).is_continue();
    // The real taint's value is the time, which no toleration can foresee.
    let taint = |key: &str| [Taint { key: key.into(), value: "(time)".into(), effect: Effect::NoSchedule }];
    !pod.spec.tolerations.is_empty()
        && tolerates(&taint(DRAINING))
        && tolerates(&node.spec.taints)
        && (!node.spec.unschedulable || tolerates(&taint("node.kubernetes.io/unschedulable")))
}

pub struct Utilization {
    pub resource: &'static str,
    pub share: f64,
    pub threshold: f64,
}

/// As Cluster Autoscaler reckons it: a node with GPUs is judged by those alone.
pub fn utilization(inventory: &Inventory, node: &ExistingNode, own: &GroupScaleDown) -> Utilization {
    let options = &inventory.snapshot.options.scale_down;
    let ignores_daemons = own.ignore_daemon_sets.unwrap_or(options.ignore_daemon_sets);
    let mut used = Amounts::default();
    let mut room = node.shape.traits.allocatable.clone();
    for (pod, shape) in &node.pods {
        let traits = &inventory.rules.shape(*shape).traits;
        if (ignores_daemons && pod.is_daemon()) || (options.ignore_mirror_pods && pod.is_mirror()) {
            room.subtract(&traits.requests);
        } else if !(traits.expendable || pod.is_long_terminating(inventory.now)) {
            used.add(&traits.requests);
        }
    }
    let share = |amount: fn(&Amounts) -> i64| amount(&used) as f64 / amount(&room).max(1) as f64;
    if gpus(&room) > 0 {
        let threshold = own.gpu_utilization_threshold.or(options.gpu_utilization_threshold).unwrap_or(0.5);
        return Utilization { resource: "GPUs", share: share(gpus), threshold };
    }
    let threshold = own.utilization_threshold.or(options.utilization_threshold).unwrap_or(0.5);
    let cpu = share(Amounts::cpu);
    let memory = share(Amounts::memory);
    Utilization { resource: if cpu >= memory { "CPU" } else { "memory" }, share: cpu.max(memory), threshold }
}
