//! No pod is moved to where it would rather not be.

use crate::fit::{Liking, NodeId, ShapeId};
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::k8s::{Pod, SpreadConstraint, WhenUnsatisfiable};
use crate::planner::placement::Placement;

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

    /// Whether the pod's successor is no worse off on `place`. `newcomers` are all that have been moved there, with it.
    pub fn is_matched_by(
        &self,
        placement: &Placement,
        place: NodeId,
        newcomers: impl Iterator<Item = &'a Pod> + Clone,
    ) -> bool {
        let shape = placement.problem().inventory.rules.shape(self.shape);
        let mut soft =
            self.pod.spec.spread.iter().filter(|it| it.when_unsatisfiable == WhenUnsatisfiable::ScheduleAnyway);
        Liking::of(placement.cluster(), shape, place).is_at_least(&self.liking)
            && soft.all(|constraint| self.keeps_spread(placement, constraint, place, newcomers.clone()))
    }

    /// The planner counts no pods for a soft spread. So the pod must stay in its zone, or meet no more of its like.
    fn keeps_spread(
        &self,
        placement: &Placement,
        constraint: &SpreadConstraint,
        place: NodeId,
        newcomers: impl Iterator<Item = &'a Pod> + Clone,
    ) -> bool {
        let domain = |node| placement.cluster().shape(node).traits.labels.get(&constraint.topology_key);
        if constraint.topology_key != HOSTNAME {
            return domain(place) == domain(self.node);
        }
        let is_counted = |other: &Pod| {
            other.metadata.namespace() == self.pod.metadata.namespace()
                && constraint.selector.as_ref().is_some_and(|selector| selector.matches(&other.metadata.labels))
        };
        let nodes = &placement.problem().inventory.nodes;
        let bound = |node: NodeId| {
            nodes.get(node).map_or(0, |existing| existing.pods.iter().filter(|(other, _)| is_counted(other)).count())
        };
        bound(place) + newcomers.filter(|other| is_counted(other)).count() <= bound(self.node)
    }
}
