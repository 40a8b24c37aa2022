//! A placement's result as plain data, to be carried over to another placement.

use super::{Placement, Role};
use crate::fit::NodeId;
use crate::planner::inventory::{GroupId, SteeringTarget};
use crate::planner::problem::DemandId;

pub struct Packing {
    /// The planned nodes, and the existing ones that got pods.
    pub nodes: Vec<PackedNode>,
    /// By group: its planned nodes, those without a template included.
    pub sizes: Vec<usize>,
    pub unsure_of_zone: Vec<(DemandId, GroupId)>,
    pub out_of_steps: Vec<DemandId>,
}

pub struct PackedNode {
    /// Only an existing node has the same ID in another placement.
    pub id: NodeId,
    pub role: Role,
    pub target: Option<SteeringTarget>,
    pub pods: Vec<DemandId>,
}

impl Packing {
    pub fn of(placement: &Placement) -> Self {
        let used = placement.nodes().filter(|id| placement.role(*id).offering().is_some() || !placement.is_empty(*id));
        let nodes = used.map(|id| PackedNode {
            id,
            role: placement.role(id),
            target: placement.target(id),
            pods: placement.pods_on(id).to_vec(),
        });
        Self {
            nodes: nodes.collect(),
            sizes: placement.sizes().planned().to_vec(),
            unsure_of_zone: placement.unsure_of_zone().collect(),
            out_of_steps: placement.out_of_steps().iter().copied().collect(),
        }
    }
}
