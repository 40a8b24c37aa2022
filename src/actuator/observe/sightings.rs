//! Dates each instance that has no Node. One whose Node was deleted looks like one that never joined, but may run pods.

use foldhash::HashMap;

use super::NodesByInstance;
use crate::actuator::journal::{Digest, GroupRecord, Timers};
use crate::model::api::{Instance, InstanceState, NodeGroup};
use crate::model::k8s::Node;
use crate::model::{MINUTE, Text, Time};

const LATE_MEMORY: i64 = 30 * MINUTE;

#[derive(Clone, Copy)]
enum Sighting {
    /// It was launched then, and is booting.
    Launched(Time),
    /// It was there already. It may be booting, or may have had a Node.
    Found(Time),
    Lost(Time),
}

/// What is known of a group's instances from before this read.
pub enum Earlier<'a> {
    /// By provider ID, whether each had a Node at the last plan.
    Listed(HashMap<&'a Text, bool>),
    /// The journal's target was filled and has not risen, and it names all instances that had no Node.
    NoneToCome,
    Unknown,
}

impl<'a> Earlier<'a> {
    /// `record` must not have been updated with this read, whose target is `target`.
    pub fn of(previous: Option<&'a NodeGroup>, record: &GroupRecord, target: i64) -> Self {
        match previous {
            Some(group) => {
                Self::Listed(group.instances.iter().map(|it| (&it.provider_id, !it.node_name.is_empty())).collect())
            }
            None if record.resized_at.is_none() && target <= record.target => Self::NoneToCome,
            None => Self::Unknown,
        }
    }
}

pub struct Sightings<'a> {
    pub nodes: &'a NodesByInstance<'a>,
    pub earlier: Earlier<'a>,
    pub read_at: Time,
    /// The group's provision time, in seconds.
    pub provision: i64,
}

/// The journal's timers from before this read.
struct Known {
    booting: Timers,
    found: Timers,
    lost: Timers,
}

impl Sightings<'_> {
    /// Also gives each instance its Node's name, and tells which came late.
    pub fn date(&self, record: &mut GroupRecord, instances: &mut [Instance]) {
        let known = Known {
            booting: std::mem::take(&mut record.booting),
            found: std::mem::take(&mut record.found),
            lost: std::mem::take(&mut record.lost),
        };
        let was_late = std::mem::take(&mut record.late);
        // While someone is bringing Nodes back, the others get their whole time again.
        let is_recovering =
            instances.iter().any(|it| known.lost.get(&it.provider_id).is_some() && self.nodes.of(it).is_some());
        for instance in instances {
            let node = self.nodes.of(instance);
            let sighting = match node {
                Some(node) => self.restart(instance, node, &known).map(Sighting::Launched),
                None => Some(self.without_node(instance, &known)),
            };
            let id = &instance.provider_id;
            let booting_since = known.booting.get(id);
            let came_at = match sighting {
                Some(Sighting::Launched(at)) => {
                    record.booting.insert(id, at);
                    instance.launched_at = Some(at);
                    Some(at)
                }
                Some(Sighting::Found(at)) => {
                    record.found.insert(id, at);
                    instance.first_seen_at = Some(at);
                    None
                }
                Some(Sighting::Lost(at)) => {
                    let at = if is_recovering { self.read_at } else { at };
                    record.lost.insert(id, at);
                    instance.node_lost_at = Some(at);
                    None
                }
                None => booting_since.or(instance.launched_at).or(node.map(Node::created)),
            };
            if let Some(node) = node {
                instance.node_name = node.name().clone();
            }
            let came_late =
                record.given_up_at.is_some_and(|at| came_at > Some(at)) && (node.is_none() || booting_since.is_none());
            let was_late = !was_late.is_empty() && was_late.contains(&Digest::of(id));
            instance.late = (was_late || came_late) && came_at.is_some_and(|at| self.read_at < at.plus(LATE_MEMORY));
            record.late.extend(instance.late.then(|| Digest::of(id)));
        }
    }

    /// One that comes back from a warm pool has its old Node, and boots until that is Ready again.
    fn restart(&self, instance: &Instance, node: &Node, known: &Known) -> Option<Time> {
        let booting_since = known.booting.get(&instance.provider_id);
        let is_pending = instance.state == InstanceState::Pending;
        let is_restarting = !node.is_ready() && booting_since.map_or(is_pending, |since| since > node.created());
        is_restarting.then(|| booting_since.or(instance.launched_at).unwrap_or(self.read_at))
    }

    fn without_node(&self, instance: &Instance, known: &Known) -> Sighting {
        let id = &instance.provider_id;
        let now = self.read_at;
        // The cloud is starting it, perhaps again and under its old name.
        let is_pending = instance.state == InstanceState::Pending;
        let lost = |at| if is_pending { Sighting::Found(now) } else { Sighting::Lost(at) };
        let journalled = (known.booting.get(id).map(Sighting::Launched))
            .or(known.found.get(id).map(Sighting::Found))
            .or(known.lost.get(id).map(lost));
        journalled.unwrap_or_else(|| match (&self.earlier, instance.launched_at) {
            (Earlier::Listed(had_a_node), _) if had_a_node.get(id) == Some(&true) => lost(now),
            (Earlier::Listed(_), launched_at) => Sighting::Launched(launched_at.unwrap_or(now)),
            (_, Some(at)) if is_pending || now < at.plus(self.provision) => Sighting::Launched(at),
            (_, Some(_)) | (Earlier::NoneToCome, None) => lost(now),
            (Earlier::Unknown, None) => Sighting::Found(now),
        })
    }
}
