//! Builds the snapshot for the planner from the cluster, the cloud and the journal.

use std::sync::Arc;

use foldhash::HashMap;

use super::Flags;
use super::controls::{Controls, SETTINGS};
use super::journal::Journal;
use super::observe::{Observed, Observer};
use crate::cloud::{CloudGroup, Provider};
use crate::model::well_known::DRAINING;
use crate::model::{Effect, Node, Pod, Snapshot, Taint, Text, Time};

/// The scheduler usually binds a new pod at once. One that it has not got to by then is planned for all the same.
const SCHEDULERS_TURN: i64 = 3;

pub struct Sources<'a> {
    pub flags: &'a Flags,
    pub provider: &'a dyn Provider,
    pub controls: &'a Controls,
    pub groups: &'a [CloudGroup],
    pub read_at: Time,
    pub now: Time,
    /// Nodes whose taint the watch may not show yet.
    pub is_draining: &'a (dyn Fn(&Text) -> bool + Sync),
}

/// The observed groups are in the order of the snapshot's.
pub fn gather(mut snapshot: Snapshot, journal: &mut Journal, sources: &Sources) -> (Snapshot, Vec<Observed>) {
    let Sources { flags, provider, now, .. } = *sources;
    let mut options = flags.planning.options(&flags.removal);
    options.scale_down.paused_until = journal.removals_paused_until;

    let mut nodes: Vec<&Node> = snapshot.nodes.each().filter(|node| !node.spec.provider_id.is_empty()).collect();
    nodes.sort_unstable_by_key(|node| node.created());
    let nodes: HashMap<_, _> =
        nodes.into_iter().map(|node| (provider.machine_id(&node.spec.provider_id), node)).collect();
    let node_of = |instance: &str| nodes.get(provider.machine_id(instance)).copied();
    let mut observed =
        Observer { options: &options, read_at: sources.read_at, node_of: &node_of }.observe(journal, sources.groups);
    observed.iter_mut().for_each(|group| adjust(group, sources));

    let is_untried = |pod: &Pod| {
        pod.is_pending() && pod.unschedulable().is_none() && now < pod.metadata.created().plus(SCHEDULERS_TURN)
    };
    snapshot.pods.retain(|pod| !is_untried(pod));
    for node in snapshot.nodes.iter_mut().filter(|node| (sources.is_draining)(node.name()) && !node.is_draining()) {
        Arc::make_mut(node).spec.taints.push(Taint {
            key: DRAINING.into(),
            effect: Effect::NoSchedule,
            ..Taint::default()
        });
    }
    snapshot.node_groups = observed.iter().map(|group| group.spec.clone()).collect();
    snapshot.unneeded_since = journal.unneeded_since.clone().into_iter().collect();
    (Snapshot { now: Some(now), options, ..snapshot }, observed)
}

fn adjust(group: &mut Observed, sources: &Sources) {
    let (spec, flags) = (&mut group.spec, sources.flags);
    let target = spec.target_size.unwrap_or_default();
    spec.priority = sources.controls.priority(&spec.name, spec.priority);
    if !flags.enforce_node_group_min_size {
        spec.min_size = spec.min_size.min(target);
    }
    if !flags.scale_up_from_zero && target == 0 && spec.unusable.is_empty() {
        spec.unusable = "it is empty, and --scale-up-from-zero is off".into();
    }
    if let Some(why) = &group.paused {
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
