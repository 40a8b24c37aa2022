//! The record of what was done to a placement, from which it is undone or done again.

use crate::fit::{NodeId, ShapeId};
use crate::planner::inventory::{GroupId, OfferingId, SteeringTarget};
use crate::planner::problem::DemandId;

/// What a node is to the plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It takes no pods, or no node has this ID just now.
    #[default]
    Closed,
    /// An existing node that is Ready.
    Ready,
    /// An existing node that is still starting.
    Starting(GroupId),
    /// A copy of a template that comes whether or not it gets pods.
    Upcoming(OfferingId),
    /// A copy of a template that the plan buys for its pods.
    New(OfferingId),
}

impl Role {
    /// Only planned nodes, upcoming or new, have one.
    #[inline]
    pub fn offering(self) -> Option<OfferingId> {
        match self {
            Self::Upcoming(offering) | Self::New(offering) => Some(offering),
            _ => None,
        }
    }

    pub fn is_new(self) -> bool {
        matches!(self, Self::New(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    AddNode(NodeId, Role),
    RemoveNode(NodeId, Role),
    BookNode(GroupId),
    /// With the role that it had.
    Close(NodeId, Role),
    Steer(NodeId, SteeringTarget),
    Put(NodeId, DemandId),
    /// With the pod's position among those on the node.
    Take(NodeId, DemandId, usize),
    /// With the shape of the bound pod.
    Evict(NodeId, DemandId, ShapeId),
    SetAside(DemandId, usize),
    BringBack(DemandId, usize),
    MarkUnsureOfZone(DemandId, GroupId),
}

/// A state that a placement can be rolled back to, until it is rolled back to an earlier one.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint(pub(super) usize);

/// All that was done since a checkpoint.
pub struct Changes {
    pub(super) since: Checkpoint,
    pub(super) all: Vec<Change>,
}
