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
    /// The unfilled part of the target can be taken back without the cloud ending one of the present members.
    pub members_are_protected: bool,
    /// The target falls only when a member is ended, and is never taken back.
    pub falls_only_by_id: bool,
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
        let can_lower = (members == 0 || self.members_are_protected)
            && !self.falls_only_by_id
            && self.failed.is_empty()
            && self.spec.scale_down.blocked.is_empty();
        if can_lower { members.max(self.spec.min_size) } else { self.target() }
    }
}
