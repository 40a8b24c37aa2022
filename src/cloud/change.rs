//! The changes that can be made to a group, and what must hold for each on every cloud.

use super::{CloudGroup, WriteError};
use crate::model::Time;
use crate::model::api::InstanceState;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    /// Sets the target, if it is still `from`. Every try of one resize has the same `decided_at`.
    Resize { from: i64, to: i64, decided_at: Time },
    /// Ends one member, by its `providerID`. `node` is the name of its Node, if it has one.
    Terminate { instance: &'a str, node: Option<&'a str>, after: AfterTerminate },
}

/// What becomes of a group's target when a member is ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterTerminate {
    Shrink,
    /// The cloud launches another in the member's place. Where it cannot, the target falls, and a plan raises it again.
    Replace,
}

impl AfterTerminate {
    pub fn from_keeps_target(keeps_target: bool) -> Self {
        if keeps_target { Self::Replace } else { Self::Shrink }
    }
}

/// A change that has passed the checks on a live read of its group. Nothing else makes one, and a provider's writes take
/// nothing else, so no write can skip them.
#[derive(Clone, Copy, Debug)]
pub struct Checked<'a>(Change<'a>);

impl<'a> Checked<'a> {
    /// `None` if there is nothing left to do.
    pub(super) fn new(change: Change<'a>, group: &CloudGroup) -> Result<Option<Self>, WriteError> {
        let spec = &group.spec;
        if !spec.paused.is_empty() {
            return Err(WriteError::Stale(spec.paused.to_string()));
        }
        let is_needed = match change {
            Change::Resize { from, to, .. } => spec.check_resize(from, to).map(|()| true),
            Change::Terminate { instance, after, .. } => {
                let member = spec.check_terminate(instance, after == AfterTerminate::Replace);
                member.map(|member| member.state != InstanceState::Terminating)
            }
        };
        if is_needed != Ok(false) && !spec.unusable.is_empty() {
            return Err(WriteError::Stale(spec.unusable.to_string()));
        }
        Ok(is_needed.map_err(WriteError::Stale)?.then_some(Self(change)))
    }

    pub fn change(self) -> Change<'a> {
        self.0
    }
}
