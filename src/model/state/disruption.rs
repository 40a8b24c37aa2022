//! Nodes that are being taken away together, and the nodes that were bought for their pods.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Digest, Digests};
use crate::model::api::ActionCode;
use crate::model::{ResourceList, Text, Time};
use crate::words::{counted, listed};

stored! {
    /// One that is only due has just its nodes' timers, and one that is a single drain has just that.
    struct Disruption {
        reason: Reason,
        stage: Stage,
        /// The nodes that are still there, in the order of their drains.
        old: Vec<Text>,
        /// The first one's group.
        node_group: Text,
        new: Vec<Purchase>,
        began_at: Time,
        /// When it last got on. It fails if it stands still for the provision time.
        moved_at: Time,
        cancelled_drains: u32,
        /// How often in a row its nodes' replacement has failed. Each time doubles the wait.
        failures: u32,
        hourly_saving: f64,
        evictions: u32,
        /// The controllers whose pods were Ready on an outdated node, and must become so again.
        workloads: Digests,
    }

    /// The new nodes from one group.
    struct Purchase {
        node_group: Text,
        count: u32,
        /// Those that are Ready.
        nodes: Vec<Text>,
        /// What each was expected to have left for pods.
        room: ResourceList,
        /// Of the group's declaration and the daemon sets.
        setup: Digest,
        /// A node was not what the declaration promised.
        was_in_vain: bool,
    }

    /// How the number of pods has moved lately.
    struct Load {
        counted_at: Time,
        pods: usize,
        /// In each of the last periods, newest first, and in thousandths of the pods.
        changes: Vec<i32>,
    }

    /// A node that someone has cordoned, and may be draining.
    struct Cordon {
        /// How many pods a drain would still have to move.
        pods: usize,
        /// When one was last seen to have been evicted.
        evicted_at: Option<Time>,
    }
}

/// Why nodes are taken away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    Empty,
    Underused,
    Dead,
    /// The pods cost less elsewhere.
    #[default]
    Cheaper,
    Outdated,
    Expired,
    /// The cloud may end the node, or will in more than the provision time.
    AtRisk,
    /// The cloud is about to end the node.
    Ending,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// No drain has begun. It waits for its new nodes, or for its turn.
    #[default]
    Launching,
    Draining,
    /// The old nodes are gone, and the pods that were moved have yet to become Ready.
    Checking,
    /// The old nodes are left alone until then.
    Failed {
        until: Time,
        why: Text,
    },
}

impl Reason {
    /// The nodes go although they are needed, so others may be bought, and the disruption is stored.
    pub fn replaces(self) -> bool {
        matches!(self, Self::Cheaper | Self::Outdated | Self::Expired | Self::AtRisk)
    }

    /// All of a group's nodes may come to be replaced for it, one after another.
    pub fn is_of_a_roll(self) -> bool {
        matches!(self, Self::Outdated | Self::Expired)
    }

    pub fn code(self) -> ActionCode {
        match self {
            Self::Empty => ActionCode::Empty,
            Self::Underused => ActionCode::Underused,
            Self::Dead => ActionCode::Unready,
            Self::Cheaper => ActionCode::Consolidation,
            Self::Outdated => ActionCode::Outdated,
            Self::Expired => ActionCode::Expired,
            Self::AtRisk => ActionCode::AtRisk,
            Self::Ending => ActionCode::Ending,
        }
    }
}

impl Disruption {
    pub fn has_failed(&self) -> bool {
        matches!(self.stage, Stage::Failed { .. })
    }

    /// Until when its old nodes are left alone, and why.
    pub fn backoff(&self, now: Time) -> Option<(Time, &Text)> {
        match &self.stage {
            Stage::Failed { until, why } if now < *until => Some((*until, why)),
            _ => None,
        }
    }

    pub fn buys_from(&self, group: &Text) -> bool {
        self.new.iter().any(|purchase| purchase.node_group == *group && purchase.missing() > 0)
    }
}

impl Purchase {
    /// How many of its nodes are not Ready yet.
    pub fn missing(&self) -> usize {
        (self.count as usize).saturating_sub(self.nodes.len())
    }
}

/// `remove a, b`, or `replace a by 1 node of group g`.
impl fmt::Display for Disruption {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let new = listed(self.new.iter().map(|it| format!("{} of group {}", counted(it.count, "node"), it.node_group)));
        match new.is_empty() {
            true => write!(formatter, "remove {}", listed(&self.old)),
            false => write!(formatter, "replace {} by {new}", listed(&self.old)),
        }
    }
}
