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
    /// A terminate lowers the target at once, and its instance shows as ending only later.
    pub target_falls_first: bool,
    /// The cluster that the cloud says the group belongs to, unless the flags name that cluster or the group.
    pub cluster: Text,
}

/// One complete read of the cloud.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovered {
    pub groups: Vec<CloudGroup>,
    /// Each name or filter that matches no group, as its flag was written.
    pub missing: Vec<Text>,
}

impl CloudGroup {
    pub fn target(&self) -> i64 {
        self.spec.target_size.unwrap_or_default()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.spec.failure.as_ref()
    }

    /// The lowest target at which the cloud has no reason to end a member of its own choice.
    pub fn lowest_safe_target(&self) -> i64 {
        let members = self.spec.alive().count() as i64;
        // Failed members still fill their part of the target, and are ended by ID.
        let can_lower = (members == 0 || self.members_are_protected)
            && self.failed.is_empty()
            && self.spec.scale_down.blocked.is_empty();
        if can_lower { members.max(self.spec.min_size) } else { self.target() }
    }
}
