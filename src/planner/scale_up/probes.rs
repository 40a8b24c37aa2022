//! A group whose last node did not join, or whose template is in doubt, gets one node until that has turned out well.
//!
//! A gang or a request has no use for one node, and so would never let the group prove itself. The node is added for it
//! all the same, with no pods.

use crate::planner::inventory::{GroupId, PodSetId, Verdict};
use crate::planner::placement::Placement;

/// The groups to add such a node to, if the set could be whole once they grow as usual. `placement` has the set's
/// attempt, in which `missing` pods too few found a place.
pub fn groups_to_probe(placement: &Placement, set: PodSetId, missing: usize) -> Vec<GroupId> {
    let problem = placement.problem();
    let inventory = problem.inventory;
    let is_of_set = |demand: &&usize| inventory.pending[problem.demands[**demand].pods()[0]].set == Some(set);
    let mut groups = Vec::new();
    let mut room = 0_usize;
    for node in placement.nodes().filter(|node| placement.role(*node).is_new()) {
        let Some(id) = placement.role(node).offering().map(|it| inventory.offerings[it].group) else { continue };
        let group = &inventory.groups[id];
        let pods = placement.pods_on(node).iter().filter(is_of_set).count();
        if pods == 0 || (group.one_at_a_time().is_none() && placement.probe_node(id) != Some(node)) {
            continue;
        }
        let below_maximum = usize::try_from(group.spec.max_size - group.target - 1).unwrap_or(0);
        let nodes = below_maximum.min(missing.saturating_sub(room).div_ceil(pods));
        if nodes > 0 && placement.sizes().limits_exceeded_by(id, nodes).next().is_none() {
            groups.push(id);
            room += nodes * pods;
        }
    }
    if room >= missing { groups } else { Vec::new() }
}

/// Returns whether it added any. A group needs none if it gets a node anyway.
pub fn add_probe_nodes(placement: &mut Placement, verdicts: &[Option<Verdict>]) -> bool {
    let before = placement.sizes().planned_total();
    for &group in verdicts.iter().flatten().flat_map(|verdict| &verdict.groups_to_probe) {
        let sizes = placement.sizes();
        let is_possible = sizes.planned()[group] == 0 && sizes.can_add(group, 1);
        if let Some(offering) = sizes.next_offering(group).filter(|_| is_possible) {
            placement.add_new_node(offering);
        }
    }
    placement.sizes().planned_total() > before
}
