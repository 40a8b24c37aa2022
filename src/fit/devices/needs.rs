//! What a pod's resource claims ask of a node. Claims' own names are left out, so that replicas stay one shape.

use super::selectors::SelectionId;
use crate::model::k8s::{AllocatedDevice, DeviceConstraint, NodeSelector, Toleration};
use crate::model::{List, ResourceList, Text};

/// The most devices that one claim can have.
pub const MOST_DEVICES: usize = 32;
/// The most pods that can share one claim.
pub const MOST_CONSUMERS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceNeeds {
    /// Why no node would help, and what to do about it.
    pub unavailable: Option<(Text, &'static str)>,
    /// For each claim that is allocated and stays so: its name, and the nodes on which it can be used.
    pub places: Vec<(Text, NodeSelector)>,
    /// Those that are yet to be allocated.
    pub claims: Vec<Claim>,
    /// Of a bound pod: the devices that are free again once it ends.
    pub held: Vec<AllocatedDevice>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Claim {
    /// As the pod's spec calls it.
    pub name: Text,
    /// Set when another pod uses the claim too: whichever is placed first decides for both.
    pub shared_as: Option<Text>,
    /// Each with its alternatives, in order.
    pub requests: Vec<Vec<Request>>,
    pub constraints: List<DeviceConstraint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    /// `request`, or `request/alternative`.
    pub name: Text,
    pub class: Text,
    pub selection: SelectionId,
    /// So many of the selection's first selectors are the class's.
    pub class_selectors: usize,
    /// `None` asks for all that match.
    pub count: Option<usize>,
    pub admin_access: bool,
    pub tolerations: List<Toleration>,
    pub capacity: ResourceList,
}

impl DeviceNeeds {
    pub fn unavailable(problem: Text, remedy: &'static str) -> Box<Self> {
        Box::new(Self { unavailable: Some((problem, remedy)), ..Self::default() })
    }
}

impl Request {
    pub fn is_under(&self, constraint: &DeviceConstraint) -> bool {
        let parent = self.name.split('/').next().unwrap_or_default();
        constraint.requests.is_empty() || constraint.requests.iter().any(|name| *name == self.name || name == parent)
    }
}
