//! Puts the snapshot together.

use foldhash::HashMap;

use super::controls::{Controls, SETTINGS};
use super::{clusters, reservations};
use crate::actuator::Flags;
use crate::actuator::journal::Journal;
use crate::cloud::{Discovered, Provider};
use crate::model::Time;
use crate::model::api::{NodeGroup, Snapshot, limits};
use crate::model::k8s::{Node, Pod};

/// The scheduler usually binds a new pod at once. One that it has not got to by then is planned for all the same.
const SCHEDULERS_TURN: i64 = 3;

pub struct Sources<'a> {
    pub flags: &'a Flags,
    pub provider: &'a dyn Provider,
    pub controls: &'a Controls,
    pub cloud: &'a Discovered,
    pub journal: &'a Journal,
    pub read_at: Time,
    /// The right to write deletion costs is missing.
    pub are_costs_denied: bool,
    pub now: Time,
}

/// `snapshot` is a view of the cluster.
pub fn gather(mut snapshot: Snapshot, sources: &Sources) -> Snapshot {
    let Sources { flags, cloud, journal, now, .. } = *sources;
    let mut options = flags.planning.options(&flags.removal);
    options.steers = flags.steer;
    flags.consolidation.add_to(&mut options);
    if sources.are_costs_denied {
        options.consolidation.deletion_costs = Some(false);
    }
    if sources.controls.paused {
        options.paused = format!("ConfigMap {SETTINGS} pauses all scaling").into();
    }
    reservations::keep_ours(&mut snapshot, &flags.demand);
    if !snapshot.capacity_buffers.is_empty() {
        options.keeps_headroom = Some(flags.demand.capacity_buffer_pod_injection_enabled);
    }

    let mut node_groups: Vec<_> = cloud.groups.iter().map(|group| group.spec.clone()).collect();
    name_nodes(&mut node_groups, &snapshot, sources.provider);
    clusters::leave_others_alone(&mut node_groups, cloud);
    let waits_for_a_node = !flags.scale_up_from_zero && !snapshot.nodes.each().any(Node::is_ready);
    for group in &mut node_groups {
        if waits_for_a_node && group.paused.is_empty() {
            group.paused = "the cluster has no Ready node, and --scale-up-from-zero is off".into();
        }
        adjust(group, sources);
    }

    let is_untried = |pod: &Pod| {
        pod.is_pending() && pod.unschedulable().is_none() && now < pod.metadata.created().plus(SCHEDULERS_TURN)
    };
    snapshot.pods.retain(|pod| !is_untried(pod));
    let unread = cloud.unread.iter().map(|what| format!("{what}, which cannot be read and is left alone").into());
    Snapshot {
        now: Some(now),
        state: journal.state.clone(),
        results: journal.results.clone(),
        options,
        node_groups,
        groups_read_at: Some(sources.read_at),
        missing_groups: cloud.missing.iter().cloned().chain(unread).collect(),
        ..snapshot
    }
}

/// Only the provider knows in which part of their IDs a Node and its instance agree. Of two Nodes, the newer counts.
fn name_nodes(groups: &mut [NodeGroup], view: &Snapshot, provider: &dyn Provider) {
    let mut nodes: Vec<&Node> = view.nodes.each().filter(|node| !node.spec.provider_id.is_empty()).collect();
    nodes.sort_unstable_by_key(|node| node.created());
    let nodes: HashMap<_, _> =
        nodes.into_iter().map(|node| (provider.instance_id(&node.spec.provider_id), node)).collect();
    for instance in groups.iter_mut().flat_map(|group| &mut group.instances) {
        if let Some(node) = nodes.get(&*provider.instance_id(&instance.provider_id)) {
            instance.node_name = node.name().clone();
        }
    }
}

fn adjust(group: &mut NodeGroup, sources: &Sources) {
    let target = group.target_size.unwrap_or_default();
    group.priority = sources.controls.priority(&group.name, group.priority);
    if !sources.flags.enforce_node_group_min_size {
        group.min_size = group.min_size.min(target);
    }
    // The planner would refuse the whole snapshot.
    if group.unfilled() > limits::PLANNED_NODES as i64 {
        group.unusable = format!("its target of {target} is beyond what one plan can hold").into();
    }
}
