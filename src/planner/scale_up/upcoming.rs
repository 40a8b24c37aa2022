//! The nodes that come whatever the pods need.

use std::collections::BTreeMap;

use crate::model::Text;
use crate::planner::inventory::{GroupId, OfferingId};
use crate::planner::placement::{Placement, Role};
use crate::planner::problem::Problem;

/// Adds each group's upcoming nodes, and then those that raise it to its minimum as far as the limits allow.
pub fn add_upcoming_nodes(placement: &mut Placement) {
    let problem = placement.problem();
    for (id, group) in problem.supply.groups.iter().enumerate() {
        let zones = problem.inventory.offerings.of(id).zip(&group.upcoming_in_zone);
        let mut known = zones.flat_map(|(offering, known)| std::iter::repeat_n(offering, *known));
        (0..group.upcoming).for_each(|_| add_upcoming_node(placement, id, known.next()));
    }
    for (id, group) in problem.inventory.groups.iter().enumerate() {
        for _ in group.target..group.spec.min_size {
            if !placement.sizes().can_add(id, 1) {
                break;
            }
            add_upcoming_node(placement, id, None);
        }
    }
}

fn add_upcoming_node(placement: &mut Placement, group: GroupId, known: Option<OfferingId>) {
    match known.or_else(|| expected_zone(placement, group)) {
        Some(offering) => _ = placement.add_node(Role::Upcoming(offering)),
        None => placement.book_node(group),
    }
}

/// Among those where the cloud may put the next node, the zone that the last plan reckoned with. Failing that it is the
/// one that the fewest pods can use, since the plan that bought the node took ties to go against its pods too.
fn expected_zone(placement: &Placement, group: GroupId) -> Option<OfferingId> {
    let Problem { inventory, demands, .. } = placement.problem();
    let expected = inventory.state.packing.zone_sizes.get(inventory.groups[group].name());
    let is_filled = |offering: OfferingId| {
        let size = expected.and_then(|sizes| sizes.get(inventory.offerings[offering].zone));
        size.is_none_or(|size| placement.sizes().zone_size(offering) >= *size)
    };
    let users = |offering: OfferingId| demands.iter().filter(|it| it.eligibility[offering].is_usable()).count();
    placement.sizes().next_offering_by(group, |offering| (is_filled(offering), users(offering)))
}

/// What the next plan needs to know, to expect the upcoming nodes in the same zones.
pub fn expected_zone_sizes(placement: &Placement) -> BTreeMap<Text, Vec<usize>> {
    let (inventory, sizes) = (placement.problem().inventory, placement.sizes());
    let groups = inventory.groups.iter().enumerate();
    groups
        .filter(|(id, _)| sizes.planned()[*id] > 0 && inventory.offerings.of(*id).len() > 1)
        .map(|(id, group)| (group.name().clone(), inventory.offerings.of(id).map(|it| sizes.zone_size(it)).collect()))
        .collect()
}
