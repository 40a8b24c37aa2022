//! A node group as one read of the cloud shows it.

use crate::model::Text;
use crate::model::api::{LaunchError, NodeGroup};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CloudGroup {
    /// With `targetSize` and `quirks` set. A `launchError` is the latest that no later launch has made good.
    pub spec: NodeGroup,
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

    /// It is refused, and its Nodes' taints are left as they are too.
    pub fn leave_to_another_autoscaler(&mut self, why: &str) {
        self.spec.unusable = why.into();
        self.spec.quirks.may_have_another_autoscaler = true;
        self.spec.paused = "another autoscaler drives the group".into();
    }

    /// Keeps the later of two errors. One without a time is from just now.
    pub fn note_launch_error(&mut self, error: LaunchError) {
        let age = |error: &LaunchError| (error.at.is_none(), error.at);
        if self.spec.launch_error.as_ref().is_none_or(|known| age(known) < age(&error)) {
            self.spec.launch_error = Some(error);
        }
    }
}
