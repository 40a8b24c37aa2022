//! Puts the snapshot together.

use std::sync::Arc;

use foldhash::HashSet;

use super::controls::{Controls, SETTINGS};
use super::reconcile::Reconciler;
use super::{NodesByInstance, ReconciledGroup, clusters, reservations};
use crate::actuator::Flags;
use crate::actuator::journal::{Journal, SETTLING};
use crate::cloud::{Discovered, Provider};
use crate::model::api::{Snapshot, limits};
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
    /// What the last plan was made for.
    pub previous: Option<&'a Snapshot>,
    pub read_at: Time,
    pub now: Time,
    /// Nodes that are being removed. The watch may not show their taint yet.
    pub removing: &'a HashSet<Text>,
}

/// The groups are in the order of the snapshot's.
pub fn gather(mut snapshot: Snapshot, journal: &mut Journal, sources: &Sources) -> (Snapshot, Vec<ReconciledGroup>) {
    let Sources { flags, provider, now, .. } = *sources;
    let mut options = flags.planning.options(&flags.removal);
    options.steers = flags.steer;
    reservations::keep_ours(&mut snapshot, &flags.demand);
    if !snapshot.capacity_buffers.is_empty() {
        options.keeps_headroom = Some(flags.demand.capacity_buffer_pod_injection_enabled);
    }
    options.consolidation = flags.consolidation.options();
    options.scale_down.paused_until = journal.removals_paused_until;

    let nodes = NodesByInstance::new(&snapshot, provider);
    let reconciler = Reconciler {
        backoff_reset: flags.planning.node_group_backoff_reset_timeout.into(),
        options: &options,
        read_at: sources.read_at,
        write_lifetime: provider.write_lifetime(),
        nodes: &nodes,
        previous: sources.previous.map_or(&[], |previous| &previous.node_groups),
    };
    let mut reconciled = reconciler.reconcile(journal, sources.cloud);
    clusters::leave_others_alone(&mut reconciled, sources.cloud);
    let waits_for_a_node = !flags.scale_up_from_zero && !snapshot.nodes.each().any(Node::is_ready);
    for group in &mut reconciled {
        if waits_for_a_node {
            group.paused.get_or_insert_with(|| "the cluster has no Ready node, and --scale-up-from-zero is off".into());
        }
        adjust(group, sources);
    }

    drop_untried_pods(&mut snapshot, now);
    for node in snapshot.nodes.iter_mut().filter(|node| sources.removing.contains(node.name()) && !node.is_draining()) {
        Arc::make_mut(node).spec.taints.push(Taint {
            key: DRAINING.into(),
            effect: Effect::NoSchedule,
            ..Taint::default()
        });
    }
    snapshot.node_groups = reconciled.iter().map(|group| group.spec.clone()).collect();
    let unread =
        sources.cloud.unread.iter().map(|what| format!("{what}, which cannot be read and is left alone").into());
    snapshot.missing_groups = sources.cloud.missing.iter().cloned().chain(unread).collect();
    recall(&mut snapshot, journal, now);
    (Snapshot { now: Some(now), options, ..snapshot }, reconciled)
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
    snapshot.consolidation.clone_from(&journal.consolidation);
    // A drain sees such a pod before the watch may show it.
    journal.returned_pods.retain(|key, at| {
        now < at.plus(SETTLING) || snapshot.pods.each().any(|pod| key.split_once('/') == Some(pod.id()))
    });
    snapshot.returned_pods = journal.returned_pods.keys().cloned().collect();
}

fn adjust(group: &mut ReconciledGroup, sources: &Sources) {
    let spec = &mut group.spec;
    let flags = sources.flags;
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
        // Suspending sends its pods elsewhere. If nodes are still coming, only cap its size, so that their pods wait.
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
