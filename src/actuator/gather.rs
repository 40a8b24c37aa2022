//! Builds the snapshot for the planner from the cluster, the cloud and the journal.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Flags;
use super::controls::{Controls, SETTINGS};
use super::journal::Journal;
use super::observe::{Observed, Observer, SETTLING};
use crate::cloud::{CloudGroup, Discovered, Provider};
use crate::model::api::{Instance, InstanceState, Snapshot, limits};
use crate::model::k8s::well_known::DRAINING;
use crate::model::k8s::{Effect, Node, Object, Pod, Taint};
use crate::model::{Text, Time};

/// The scheduler usually binds a new pod at once. One that it has not got to by then is planned for all the same.
const SCHEDULERS_TURN: i64 = 3;

pub struct Sources<'a> {
    pub flags: &'a Flags,
    pub provider: &'a dyn Provider,
    pub controls: &'a Controls,
    pub cloud: &'a Discovered,
    /// The groups as the last plan saw them.
    pub previous: &'a [Observed],
    pub read_at: Time,
    pub now: Time,
    /// Nodes whose taint the watch may not show yet.
    pub is_draining: &'a (dyn Fn(&Text) -> bool + Sync),
}

/// The observed groups are in the order of the snapshot's.
pub fn gather(mut snapshot: Snapshot, journal: &mut Journal, sources: &Sources) -> (Snapshot, Vec<Observed>) {
    let Sources { flags, provider, now, .. } = *sources;
    let mut options = flags.planning.options(&flags.removal);
    options.steers = flags.steer;
    options.scale_down.paused_until = journal.removals_paused_until;

    let nodes = NodesByMachine::new(&snapshot, provider);
    let node_of = |instance: &Instance| nodes.of(instance);
    let observer = Observer {
        options: &options,
        read_at: sources.read_at,
        write_lifetime: provider.write_lifetime(),
        node_of: &node_of,
    };
    let mut observed = observer.observe(journal, &sources.cloud.groups);
    spare_former_nodes(&mut observed, sources.previous, journal, &snapshot);
    spare_other_clusters(&mut observed, &sources.cloud.groups);
    let waits_for_a_node = !flags.scale_up_from_zero && !snapshot.nodes.each().any(Node::is_ready);
    for group in &mut observed {
        if waits_for_a_node {
            group.paused.get_or_insert_with(|| "the cluster has no Ready node, and --scale-up-from-zero is off".into());
        }
        adjust(group, sources);
    }

    drop_untried_pods(&mut snapshot, now);
    for node in snapshot.nodes.iter_mut().filter(|node| (sources.is_draining)(node.name()) && !node.is_draining()) {
        Arc::make_mut(node).spec.taints.push(Taint {
            key: DRAINING.into(),
            effect: Effect::NoSchedule,
            ..Taint::default()
        });
    }
    snapshot.node_groups = observed.iter().map(|group| group.spec.clone()).collect();
    snapshot.missing_groups.clone_from(&sources.cloud.missing);
    recall(&mut snapshot, journal, now);
    (Snapshot { now: Some(now), options, ..snapshot }, observed)
}

pub struct NodesByMachine<'a> {
    provider: &'a dyn Provider,
    nodes: HashMap<&'a str, &'a Node>,
}

impl<'a> NodesByMachine<'a> {
    /// Of two Nodes for one machine, the newer counts.
    pub fn new(snapshot: &'a Snapshot, provider: &'a dyn Provider) -> Self {
        let mut nodes: Vec<&Node> = snapshot.nodes.each().filter(|node| !node.spec.provider_id.is_empty()).collect();
        nodes.sort_unstable_by_key(|node| node.created());
        Self { provider, nodes: nodes.into_iter().map(|it| (provider.machine_id(&it.spec.provider_id), it)).collect() }
    }

    pub fn of(&self, instance: &Instance) -> Option<&'a Node> {
        self.nodes.get(self.provider.machine_id(&instance.provider_id)).copied()
    }
}

pub fn drop_untried_pods(snapshot: &mut Snapshot, now: Time) {
    let is_untried = |pod: &Pod| {
        pod.is_pending() && pod.unschedulable().is_none() && now < pod.metadata.created().plus(SCHEDULERS_TURN)
    };
    snapshot.pods.retain(|pod| !is_untried(pod));
}

/// Adds what earlier plans and drains found out.
fn recall(snapshot: &mut Snapshot, journal: &mut Journal, now: Time) {
    let timers =
        snapshot.nodes.each().filter_map(|it| Some((it.name().clone(), journal.unneeded_since.get(it.name())?)));
    snapshot.unneeded_since = timers.collect();
    snapshot.bought_in_vain.clone_from(&journal.bought_in_vain);
    // A drain sees such a pod before the watch may show it.
    journal.returned_pods.retain(|key, at| {
        now < at.plus(SETTLING) || snapshot.pods.each().any(|pod| key.split_once('/') == Some(pod.id()))
    });
    snapshot.returned_pods = journal.returned_pods.keys().cloned().collect();
}

/// An instance whose Node was deleted looks as if it had never joined. While a bound volume names that Node, the
/// instance keeps the name, and so is not ended.
fn spare_former_nodes(observed: &mut [Observed], previous: &[Observed], journal: &mut Journal, snapshot: &Snapshot) {
    let has_a_volume = |node: &Text| {
        let bound = snapshot.volumes.each().filter(|volume| volume.status.phase == "Bound");
        let mut terms = bound.flat_map(|volume| &volume.spec.node_affinity.required).flat_map(|it| &it.terms);
        terms.any(|term| term.expressions.iter().chain(&term.fields).any(|it| it.values.contains(node)))
    };
    for spec in observed.iter_mut().map(|group| &mut group.spec) {
        let Some(record) = journal.groups.get_mut(&spec.name) else { continue };
        let mut known = std::mem::take(&mut record.former_nodes);
        if !record.booting.is_empty() {
            let before = previous.iter().filter(|it| it.spec.name == spec.name).flat_map(|it| &it.spec.instances);
            known.extend(
                before.filter(|it| !it.node_name.is_empty()).map(|it| (it.provider_id.clone(), it.node_name.clone())),
            );
        }
        for instance in
            spec.instances.iter_mut().filter(|it| it.node_name.is_empty() && it.state != InstanceState::Terminating)
        {
            if let Some(node) = known.remove(&instance.provider_id).filter(has_a_volume) {
                record.former_nodes.insert(instance.provider_id.clone(), node.clone());
                (instance.node_name, instance.late) = (node, false);
            }
        }
    }
}

/// Discovery by a common tag can find another cluster's groups, whose instances would seem never to have joined.
fn spare_other_clusters(observed: &mut [Observed], groups: &[CloudGroup]) {
    let has_a_node = |group: &Observed| group.spec.instances.iter().any(|instance| !instance.node_name.is_empty());
    let joined = observed.iter().zip(groups).filter(|(group, cloud)| !cloud.cluster.is_empty() && has_a_node(group));
    let own: HashSet<_> = joined.map(|(_, cloud)| &cloud.cluster).collect();
    for (group, CloudGroup { cluster, .. }) in observed.iter_mut().zip(groups) {
        if !cluster.is_empty() && !own.contains(cluster) && !group.spec.instances.is_empty() {
            let why = Text::from(format!(
                "it is tagged for cluster {cluster}, of which no instance is a Node here; if that is this cluster, discover by its tag"
            ));
            group.spec.warnings.push(why.clone());
            group.spec.scale_down.blocked = why;
        }
    }
}

fn adjust(group: &mut Observed, sources: &Sources) {
    let (spec, flags) = (&mut group.spec, sources.flags);
    let target = spec.target_size.unwrap_or_default();
    spec.priority = sources.controls.priority(&spec.name, spec.priority);
    if !flags.enforce_node_group_min_size {
        spec.min_size = spec.min_size.min(target);
    }
    // The planner would refuse the whole snapshot.
    if spec.unfilled() > limits::PLANNED_NODES as i64 {
        spec.unusable = format!("its target of {target} is beyond what one plan can hold").into();
    }
    if let Some(why) = group.paused.as_ref().or(group.locked.as_ref()) {
        // Its pods should go elsewhere, but not those that wait for nodes which are coming all the same.
        if spec.unfilled() == 0 {
            spec.suspended = true;
        } else {
            spec.max_size = target.max(spec.min_size);
        }
        spec.scale_down.blocked = why.clone();
        spec.warnings.push(format!("scaling is paused: {why}").into());
    }
    if sources.controls.paused {
        group.paused = Some(format!("ConfigMap {SETTINGS} pauses all scaling").into());
    }
}
