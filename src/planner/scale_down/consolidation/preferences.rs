//! No pod is moved to where it would rather not be.

use crate::fit::{Liking, NodeId, ShapeId};
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::k8s::{Pod, SpreadConstraint, WhenUnsatisfiable};
use crate::planner::placement::Placement;
use crate::planner::problem::DemandId;

/// How a pod finds its present node.
pub struct Home<'a> {
    pod: &'a Pod,
    shape: ShapeId,
    node: NodeId,
    liking: Liking,
}

impl<'a> Home<'a> {
    /// The pod must still be there.
    pub fn new(placement: &Placement, pod: &'a Pod, shape: ShapeId, node: NodeId) -> Self {
        let liking = Liking::of(placement.cluster(), placement.problem().inventory.rules.shape(shape), node);
        Self { pod, shape, node, liking }
    }

    /// Whether the pod's successor, which is of `demand` and has been put on `place`, is no worse off there.
    pub fn is_matched_by(&self, placement: &Placement, demand: DemandId, place: NodeId) -> bool {
        let shape = placement.problem().inventory.rules.shape(self.shape);
        let mut soft =
            self.pod.spec.spread.iter().filter(|it| it.when_unsatisfiable == WhenUnsatisfiable::ScheduleAnyway);
        Liking::of(placement.cluster(), shape, place).is_at_least(&self.liking)
            && soft.all(|constraint| self.keeps_spread(placement, constraint, demand, place))
    }

    /// The planner counts no pods for a soft spread. So the pod must stay in its zone, or meet no more of its like.
    fn keeps_spread(
        &self,
        placement: &Placement,
        constraint: &SpreadConstraint,
        demand: DemandId,
        place: NodeId,
    ) -> bool {
        let domain = |node| placement.cluster().shape(node).traits.labels.get(&constraint.topology_key);
        if constraint.topology_key != HOSTNAME {
            return domain(place) == domain(self.node);
        }
        let is_counted = |(other, _): &&(&Pod, ShapeId)| {
            other.metadata.namespace() == self.pod.metadata.namespace()
                && constraint.selector.as_ref().is_some_and(|selector| selector.matches(&other.metadata.labels))
        };
        let nodes = &placement.problem().inventory.nodes;
        let bound =
            |node: NodeId| nodes.get(node).map_or(0, |existing| existing.pods.iter().filter(is_counted).count());
        bound(place) + placement.pods_on(place).iter().filter(|other| **other == demand).count() <= bound(self.node)
    }
}
