//! A node that is being emptied, and how far that has got.

use serde::{Deserialize, Serialize};

use super::Digest;
use crate::model::api::ActionCode;
use crate::model::{Text, Time};

stored! {
    struct Drain {
        node_uid: Text,
        node_group: Text,
        /// The member's provider ID, or else its Node's name.
        instance: Text,
        /// Why the node goes.
        code: ActionCode,
        /// The node is dead, and another is to come in its place.
        keeps_target: bool,
        /// The node may become Ready without ending the drain.
        may_be_ready: bool,
        /// It had only daemon pods.
        was_empty: bool,
        phase: Phase,
        /// When the phase began or, while pods are evicted in order, when the last of them was.
        since: Time,
        /// Those that the drain has to evict, in their order. The daemon pods are added when their turn comes.
        pods: Vec<DrainedPod>,
        /// Each pod is evicted only once the last one's successor is bound.
        in_order: bool,
        successor: Option<Successor>,
    }

    struct DrainedPod {
        pod: Digest,
        controller: Option<Digest>,
        eviction: Eviction,
    }

    /// The pod that is to take the place of one that was evicted in order.
    struct Successor {
        of: Digest,
        /// The namespace, kind and name of the pod's controller.
        controller: [Text; 3],
        /// How many pods of its controller were bound to other nodes before the eviction, and how many had found no node.
        bound_before: usize,
        refused_before: usize,
        /// Its rules, volumes or devices may keep it waiting until the old pod has ended.
        may_wait: bool,
        grace_seconds: i64,
    }
}

/// A drain goes from top to bottom, and can end in `GivingBack` from any phase.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// The action with this ID puts the taint on, and no snapshot has shown it yet.
    Tainting(Text),
    /// A binding that the scheduler decided before it saw the taint lands meanwhile.
    #[default]
    Tainted,
    Evicting,
    /// The evicted pods have their grace period.
    Stopping,
    /// The node is empty, but may have an annotation that asks for a delay.
    Delayed,
    /// They go last, since other pods need them for their logs, network and volumes while they shut down.
    Daemons,
    Terminating,
    /// The drain is cancelled for this reason, and the taint is being lifted.
    GivingBack(Text),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Eviction {
    #[default]
    Due,
    Asked {
        id: Text,
        at: Time,
    },
    Skipped {
        at: Time,
    },
    Refused {
        why: Text,
        at: Time,
    },
    /// Its result said so, or a snapshot showed the pod going.
    Done {
        at: Time,
    },
}

impl Drain {
    pub fn enter(&mut self, phase: Phase, now: Time) {
        self.phase = phase;
        self.since = now;
    }

    pub fn is_cancelled(&self) -> bool {
        matches!(self.phase, Phase::GivingBack(_))
    }
}
