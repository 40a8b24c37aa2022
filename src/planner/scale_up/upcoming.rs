//! The nodes that come whatever the pods need.

use crate::planner::placement::{Placement, Role};

/// By group: its upcoming nodes, and those that raise it to its minimum as far as the limits allow.
pub fn committed_nodes(placement: &mut Placement) -> Vec<usize> {
    let problem = placement.problem();
    let start = placement.checkpoint();
    for (id, group) in problem.supply.groups.iter().enumerate() {
        (0..group.upcoming).for_each(|_| placement.book_node(id));
    }
    for (id, group) in problem.inventory.groups.iter().enumerate() {
        for _ in group.target..group.spec.min_size {
            if !placement.sizes().can_add(id, 1) {
                break;
            }
            placement.book_node(id);
        }
    }
    let sizes = placement.sizes().planned().to_vec();
    placement.rollback(start);
    sizes
}

/// Gives each group that many upcoming nodes: in the zones that are known, and then where the cloud would put them.
pub fn add_upcoming_nodes(placement: &mut Placement, sizes: &[usize]) {
    let problem = placement.problem();
    for (group, &count) in sizes.iter().enumerate() {
        let zones = problem.inventory.offerings.of(group).zip(&problem.supply.groups[group].upcoming_in_zone);
        let mut known = zones.flat_map(|(offering, known)| std::iter::repeat_n(offering, *known));
        for _ in 0..count {
            match known.next().or_else(|| placement.sizes().next_offering(group)) {
                Some(offering) => _ = placement.add_node(Role::Upcoming(offering)),
                None => placement.book_node(group),
            }
        }
    }
}
