//! Makes the new nodes of a placement cheaper.

use std::cmp::Reverse;

use super::attempt::try_on_top;
use super::exhaustive::repack_exhaustively;
use super::settle::settle;
use super::values::correct_values;
use crate::fit::{Forecasts, NodeId};
use crate::planner::inventory::GroupId;
use crate::planner::placement::{Placement, Role, filters};
use crate::planner::problem::{DemandId, Rank};
use crate::planner::solver::Strategy;

/// The placement must be settled, and is so afterwards. `steps` is what it took to pack it.
pub fn improve(placement: &mut Placement, strategy: &Strategy, steps: usize) {
    if !placement.has_new_nodes() {
        return;
    }
    correct_values(placement, strategy, steps);
    try_on_top(placement, |placement| {
        repack_exhaustively(placement, &strategy.forecasts);
        for node in placement.nodes_where(|node| placement.role(node).is_new() && !placement.is_empty(node)) {
            move_to_better_group(placement, node, &strategy.forecasts);
        }
        settle(placement, strategy);
        true
    });
}

/// Moves a new node's pods to a cheaper class of node, or to an equal one that they prefer, or in a smaller zone or group.
fn move_to_better_group(placement: &mut Placement, node: NodeId, forecasts: &Forecasts) {
    let Role::New(home) = placement.role(node) else { return };
    let problem = placement.problem();
    let supply = problem.supply;
    let start = placement.checkpoint();
    let detours = filters::detours_on(placement, node);
    let pods = placement.pods_on(node).to_vec();
    let mut needs = placement.cluster().shape(node).room.clone();
    needs.subtract(placement.cluster().free(node));
    placement.remove_node(node);
    let without_node = placement.checkpoint();

    let order = |group: GroupId| {
        let preference = Reverse(placement.preference_for_group(&pods, group));
        (supply.groups[group].level, supply.groups[group].cost.to_bits(), preference, placement.sizes().crowding(group))
    };
    let to_beat = order(problem.inventory.offerings[home].group);
    let own = supply.group_of(home);
    let classes = supply.classes.iter().take_while(|class| (class.level, class.cost) <= (own.level, own.cost));
    let groups = classes.filter(|class| needs.fits_in(&class.room)).flat_map(|class| &class.groups);
    let mut better: Vec<_> =
        groups.map(|group| (order(*group), *group)).filter(|(order, _)| *order < to_beat).collect();
    better.sort_unstable();
    for (_, group) in better {
        // In a group with several zones, the pods must not depend on which one comes.
        let suits_every_zone = |demand: &DemandId| {
            let mut zones = problem.inventory.offerings.of(group);
            zones.all(|offering| matches!(problem.demands[*demand].rank_on(supply, offering), Some(Rank::New(_))))
        };
        if placement.sizes().can_add(group, 1)
            && pods.iter().all(suits_every_zone)
            && let Some(offering) = placement.sizes().next_offering(group)
        {
            let node = placement.add_new_node(offering);
            if filters::try_put_all(placement, node, &pods, forecasts)
                && filters::detours_on(placement, node) <= detours
            {
                return;
            }
            placement.rollback(without_node);
        }
    }
    placement.rollback(start);
}
