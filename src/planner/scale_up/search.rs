//! Finds the best placement for one part of the problem. It starts from the last plan's packing, so planning again
//! adds nothing.

use super::attempt::{try_instead, try_instead_if};
use super::leftovers::prefer_usable_leftovers;
use super::repair::{needs_repair, repair};
use super::steered::{last_targets, pack_around_targets, targets_of};
use super::steered_spread::add_spare_nodes;
use super::strategies::pack_best;
use super::upcoming::add_upcoming_nodes;
use crate::planner::placement::{Placement, Role, Score};
use crate::planner::problem::Size;

/// The placement must be empty. Afterwards each group's planned nodes are its upcoming ones and those to add.
pub fn search(placement: &mut Placement) {
    let start = placement.checkpoint();
    add_upcoming_nodes(placement);
    if !pack_around_targets(placement, last_targets(placement.problem())) {
        placement.rollback(start);
        pack_afresh(placement);
    } else if placement.has_shortage() {
        // Where limits leave pods out, steering must not hold room against pods of a higher priority.
        let places_more = |afresh: &Placement, steered: &Score| Score::of(afresh).unplaced < steered.unplaced;
        try_instead_if(placement, start, pack_afresh, places_more);
    } else if placement.has_new_nodes() && could_do_without_new_nodes(placement) {
        // A restart leaves only some of the targets. Moving their pods is better than buying a node twice.
        let adds_none = |afresh: &Placement, steered: &Score| !afresh.has_new_nodes() && Score::of(afresh) < *steered;
        try_instead_if(placement, start, pack_afresh, adds_none);
    }
    prefer_usable_leftovers(placement);
    if placement.problem().inventory.snapshot.options.steers {
        add_spare_nodes(placement);
    }
}

/// By the sums alone.
fn could_do_without_new_nodes(placement: &Placement) -> bool {
    let (new, paid_for): (Vec<_>, Vec<_>) = placement.nodes().partition(|node| placement.role(*node).is_new());
    let pods = new.iter().flat_map(|node| placement.pods_on(*node));
    let needed: Size = pods.map(|demand| placement.problem().demands[*demand].size).sum();
    let open = paid_for.into_iter().filter(|node| placement.role(*node) != Role::Closed);
    needed.fits_in(&open.map(|node| Size::of(placement.cluster().free(node))).sum())
}

fn pack_afresh(placement: &mut Placement) {
    let start = placement.checkpoint();
    add_upcoming_nodes(placement);
    let has_upcoming_nodes = placement.sizes().planned_total() > 0;
    let strategy = pack_best(placement);
    // If the state was lost, the search that bought the upcoming nodes finds their packing again.
    if has_upcoming_nodes && needs_repair(placement) {
        try_instead(placement, start, |placement| {
            pack_best(placement);
            let targets = targets_of(placement);
            placement.rollback(start);
            add_upcoming_nodes(placement);
            pack_around_targets(placement, targets);
        });
    }
    repair(placement, &strategy);
}
