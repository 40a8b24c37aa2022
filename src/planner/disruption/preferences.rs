//! To save money, no pod is moved to where it would rather not be, or to where another would rather not have it.

use foldhash::HashMap;

use super::candidates::Candidate;
use super::stay::Stay;
use super::successors::Move;
use crate::fit::{CounterId, Liking, NodeId, ShapeId};
use crate::planner::placement::Placement;

/// How the pods of some nodes find it there, by node and shape.
pub struct Preferences(HashMap<(NodeId, ShapeId), Liking>);

impl Preferences {
    /// The pods must still be there.
    pub fn at_home(placement: &Placement, old: &[&Candidate]) -> Self {
        let pods = old.iter().flat_map(|candidate| candidate.pods.iter().map(|(_, shape)| (candidate.node, *shape)));
        Self(pods.map(|(node, shape)| ((node, shape), liking(placement, node, shape))).collect())
    }

    /// All the moves must have been made, since a later pod may be the one that an earlier one avoids.
    pub fn check(&self, placement: &Placement, moves: &[Move]) -> Result<(), Stay> {
        let is_worse_off = |it: &Move| {
            self.0.get(&(it.from, it.shape)).is_some_and(|home| !liking(placement, it.to, it.shape).is_at_least(home))
        };
        let objection = moves.iter().find(|it| is_worse_off(it) || is_unwelcome(placement, it));
        objection.map_or(Ok(()), |it| Err(Stay::against_preference(it.pod)))
    }
}

fn liking(placement: &Placement, node: NodeId, shape: ShapeId) -> Liking {
    Liking::of(placement.cluster(), placement.problem().inventory.rules.shape(shape), node)
}

/// A pod on the new node prefers to keep away from it, and did not share a domain with it before.
fn is_unwelcome(placement: &Placement, moved: &Move) -> bool {
    let inventory = placement.problem().inventory;
    let cluster = placement.cluster();
    let objects = |(counter, weight): &(CounterId, i64)| {
        *weight < 0
            && inventory.rules.counts(*counter, inventory.rules.shape(moved.shape))
            && cluster.domain_of(moved.from, *counter) != cluster.domain_of(moved.to, *counter)
    };
    let mut residents = inventory.nodes.get(moved.to).into_iter().flat_map(|existing| &existing.pods);
    residents.any(|(_, shape)| inventory.rules.shape(*shape).preferred.iter().any(objects))
}
