//! A node group as one read of the cloud shows it.

use crate::model::Text;
use crate::model::api::{Failure, NodeGroup};

/// The actuator adds what only it remembers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CloudGroup {
    /// With `targetSize` set. A `failure` is the latest that no later launch has made good.
    pub spec: NodeGroup,
    /// Why nothing may be written to the group now.
    pub paused: Option<Text>,
    /// Members that will never start. They may be listed as terminating, though nothing is ending them yet.
    pub failed: Vec<Text>,
    /// The unfilled part of the target can be taken back, and the cloud would end no machine that runs pods for it, even
    /// if the write landed only after more machines had come.
    pub can_lower_target: bool,
    /// Another autoscaler drives it, or that cannot be ruled out. A drain of one of its Nodes may be that autoscaler's.
    pub may_have_another_autoscaler: bool,
    /// A terminate lowers the target at once, and its instance shows as ending only later.
    pub target_falls_first: bool,
    /// The cluster that the cloud says the group belongs to, unless the flags name that cluster or the group.
    pub cluster: Text,
}

/// One read of the cloud.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovered {
    pub groups: Vec<CloudGroup>,
    /// Each name or filter that matches no group, as its flag was written.
    pub missing: Vec<Text>,
    /// The groups and zones that are left out because they cannot be read, each with the cause.
    pub unread: Vec<Text>,
    /// The cluster in which the cloud says that this program runs, as a group's `cluster` names it. Empty if unknown.
    pub home_cluster: Text,
}

impl CloudGroup {
    pub fn target(&self) -> i64 {
        self.spec.target_size.unwrap_or_default()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.spec.failure.as_ref()
    }

    /// It is refused, and its Nodes' taints are left as they are too.
    pub fn leave_to_another_autoscaler(&mut self, why: &str) {
        self.spec.unusable = why.into();
        self.may_have_another_autoscaler = true;
        self.paused = Some("another autoscaler drives the group".into());
    }

    /// Keeps the later of two failures. One without a time is from just now.
    pub fn note_failure(&mut self, failure: Failure) {
        let age = |failure: &Failure| (failure.at.is_none(), failure.at);
        if self.failure().is_none_or(|known| age(known) < age(&failure)) {
            self.spec.failure = Some(failure);
        }
    }

    /// The lowest target at which the cloud has no reason to end a member of its own choice.
    pub fn lowest_safe_target(&self) -> i64 {
        let members = self.spec.alive().count() as i64;
        // Failed members still fill their part of the target, and are ended by ID.
        let can_lower = self.can_lower_target && self.failed.is_empty() && self.spec.scale_down.blocked.is_empty();
        if can_lower { members.max(self.spec.min_size) } else { self.target() }
    }
}
