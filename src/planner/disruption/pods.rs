//! Which pods hold their node, and how much of a node is in use.

use std::fmt;

use super::budgets::Budgets;
use crate::fit::filters::taints;
use crate::fit::{Amounts, DeviceRules};
use crate::model::api::{GroupScaleDown, ScaleDownOptions};
use crate::model::k8s::well_known::{DRAINING, SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT};
use crate::model::k8s::{Node, Object, Pod, Taint, Volume};
use crate::model::state::Digest;
use crate::model::{HOUR, Time};
use crate::planner::inventory::{ExistingNode, Inventory};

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

pub fn fate<'a>(inventory: &Inventory<'a>, node: &Node, pod: &'a Pod, budgets: &Budgets<'a>) -> Fate {
    let options = &inventory.snapshot.options.scale_down;
    let annotations = &pod.metadata.annotations;
    let holds = |why: &str| Fate::Holds(why.into());
    if pod.is_long_terminating(inventory.now) {
        return Fate::Ends;
    }
    if let Some((key, value)) = pod.holding_annotation(inventory.now) {
        return Fate::Holds(format!("has {}: {value:?}", short_name(key)));
    }
    if pod.is_node_bound() {
        return Fate::Ends;
    }
    if pod.metadata.deleted.is_some() {
        return if needs_room_once_gone(inventory, pod) { Fate::Moves } else { Fate::Ends };
    }
    if pod.metadata.controller().is_some() && tolerates_drain(&inventory.drain_taint, node, pod) {
        return Fate::Holds(format!("tolerates the taint {DRAINING}, so its replacement could come back to the node"));
    }
    let returned = &inventory.state.returned_pods;
    if !returned.is_empty() && returned.contains(Digest::of(&pod.key())) {
        return holds("came back to the node when that was drained; its controller may set nodeName");
    }
    if inventory.snapshot.options.is_expendable(pod.spec.priority()) {
        return Fate::Evicted;
    }
    if annotations.is(SAFE_TO_EVICT, "true") {
        return Fate::Moves;
    }
    if let Some((_, group, _)) = inventory.gangs.of(pod) {
        return Fate::Holds(format!("is of the gang {group:?}, whose other pods may not survive its loss"));
    }
    if let Some(group) = inventory.gangs.unknown_group_of(pod) {
        return Fate::Holds(format!(
            "names the PodGroup {group:?}, which is missing or cannot be read, and may be a gang"
        ));
    }
    let Some(controller) = pod.metadata.controller() else { return holds("has no controller to recreate it") };
    if options.skip_custom_controllers != Some(false) && !KNOWN_CONTROLLERS.contains(&controller.kind.as_str()) {
        return Fate::Holds(format!("belongs to a {}, which may not recreate it", controller.kind));
    }
    let is_young =
        inventory.now.seconds_since(pod.metadata.created()) < options.system_pod_seconds.map_or(HOUR, i64::from);
    if options.skip_system_pods != Some(false)
        && pod.metadata.namespace() == "kube-system"
        && is_young
        && budgets.of(pod).is_empty()
    {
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

/// A job's pod will. Any other gets the benefit of the doubt for as long as its node would have to be unneeded.
pub fn may_end_soon(pod: &Pod, now: Time, unneeded_seconds: i64) -> bool {
    !pod.is_node_bound()
        && (pod.is_of_a_job()
            || pod.metadata.annotations.is(SAFE_TO_EVICT, "on-completion")
            || now.seconds_since(pod.metadata.created()) < unneeded_seconds)
}

pub fn grace_seconds(pod: &Pod, options: &ScaleDownOptions) -> i64 {
    pod.spec.termination_seconds.unwrap_or(30).clamp(0, options.max_grace_seconds.unwrap_or(u32::MAX).into())
}

/// An annotation's key as people know it: Cluster Autoscaler's without their prefix.
pub fn short_name(key: &str) -> &str {
    key.trim_start_matches("cluster-autoscaler.kubernetes.io/")
}

/// Whether room is to be kept for the pod's successor.
pub fn needs_room_once_gone(inventory: &Inventory, pod: &Pod) -> bool {
    pod.has_successor_to_come()
        && !pod.is_long_terminating(inventory.now)
        && !inventory.snapshot.options.is_expendable(pod.spec.priority())
}

/// Whether nothing would keep the pod off the node while that is drained.
fn tolerates_drain(drain_taint: &Taint, node: &Node, pod: &Pod) -> bool {
    let tolerates = |all: &[Taint]| taints::tolerates_all(&pod.spec.tolerations, all);
    let cordon = || Taint { key: "node.kubernetes.io/unschedulable".into(), ..drain_taint.clone() };
    !pod.spec.tolerations.is_empty()
        && tolerates(std::slice::from_ref(drain_taint))
        && tolerates(&node.spec.taints)
        && (!node.spec.unschedulable || tolerates(&[cordon()]))
}

pub struct Utilization {
    pub resource: &'static str,
    pub share: f64,
    pub threshold: f64,
}

impl fmt::Display for Utilization {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.0}% of its {} is requested", 100.0 * self.share, self.resource)
    }
}

/// As Cluster Autoscaler reckons it: a node with GPUs is judged by those alone. Other devices count beside CPU and memory.
pub fn utilization(inventory: &Inventory, node: &ExistingNode, own: &GroupScaleDown) -> Utilization {
    let options = &inventory.snapshot.options.scale_down;
    let ignores_daemons = own.ignore_daemon_sets.unwrap_or(options.ignore_daemon_sets);
    let mut used = Amounts::default();
    let mut claims = Vec::new();
    let mut room = node.shape.traits.allocatable.clone();
    for (pod, shape) in &node.pods {
        let traits = &inventory.rules.shape(*shape).traits;
        if pod.is_node_bound() && !node.node.is_ready() {
            // Nothing ever evicts these from a dead node.
            continue;
        }
        if (ignores_daemons && pod.is_daemon()) || (options.ignore_mirror_pods && pod.is_mirror()) {
            room.subtract(&traits.requests);
        } else if !(traits.expendable || pod.is_long_terminating(inventory.now)) {
            used.add(&traits.requests);
            // A daemon claims its devices on every node, so they tell nothing of whether this one is needed.
            claims.extend(traits.devices.as_deref().filter(|_| !pod.is_node_bound()));
        }
    }
    let share = |amount: fn(&Amounts) -> i64| amount(&used) as f64 / amount(&room).max(1) as f64;
    let pools =
        node.shape.devices.as_ref().map(|it| DeviceRules::pool_uses(it, claims.into_iter())).unwrap_or_default();
    let fullest = |of_gpus| pools.iter().filter(|it| it.is_of_gpus == of_gpus).map(|it| it.share).reduce(f64::max);
    let advertised = (room.gpu_slices() > 0).then(|| share(Amounts::gpu_slices));
    if let Some(share) = fullest(true).into_iter().chain(advertised).reduce(f64::max) {
        let threshold = own.gpu_utilization_threshold.or(options.gpu_utilization_threshold).unwrap_or(0.5);
        return Utilization { resource: "GPUs", share, threshold };
    }
    let threshold = own.utilization_threshold.or(options.utilization_threshold).unwrap_or(0.5);
    let others = [("memory", share(Amounts::memory)), ("devices", fullest(false).unwrap_or(0.0))];
    let (resource, share) =
        others.into_iter().fold(("CPU", share(Amounts::cpu)), |most, it| if it.1 > most.1 { it } else { most });
    Utilization { resource, share, threshold }
}
