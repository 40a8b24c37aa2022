//! Finds the best placement for one part of the problem, in such a way that planning again adds nothing.
//!
//! Once a plan is applied, its nodes come back as upcoming ones, and packing those afresh may not find the packing that
//! justified them. So the search runs the next plan's own procedure on its result, until that adds nothing. A caller that
//! steers sends the packing back, and then the search starts from that.

use super::attempt::{try_instead, try_instead_if};
use super::improve::improve;
use super::leftovers::prefer_usable_leftovers;
use super::repair::repair;
use super::settle::pack_and_settle;
use super::steered::pack_around_targets;
use super::steered_spread::add_spare_nodes;
use super::strategies::pack_best;
use super::upcoming::{add_upcoming_nodes, committed_nodes};
use crate::planner::placement::{Changes, Checkpoint, Packing, Placement, Role, Score, filters};
use crate::planner::problem::Size;
use crate::planner::solver::Strategy;
use crate::planner::tuning;

/// The placement must be empty. Afterwards each group's planned nodes are its upcoming ones and those to add.
pub fn search(placement: &mut Placement) {
    let start = placement.checkpoint();
    let committed = committed_nodes(placement);
    if !pack_around_targets(placement, &committed) {
        pack_afresh(placement, &committed);
    } else if placement.has_shortage() {
        // Where limits leave pods out, steering must not hold room against pods of a higher priority.
        let places_more = |afresh: &Placement, steered: &Score| Score::of(afresh).unplaced < steered.unplaced;
        try_instead_if(placement, start, |placement| pack_afresh(placement, &committed), places_more);
    } else if placement.has_new_nodes() && could_do_without_new_nodes(placement) {
        // A restart leaves only some of the targets. Moving their pods is better than buying a node twice.
        let adds_none = |afresh: &Placement, steered: &Score| !afresh.has_new_nodes() && Score::of(afresh) < *steered;
        try_instead_if(placement, start, |placement| pack_afresh(placement, &committed), adds_none);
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

fn pack_afresh(placement: &mut Placement, committed: &[usize]) {
    if committed.iter().all(|size| *size == 0) {
        pack_best(placement);
        return;
    }
    let start = placement.checkpoint();
    let mut next_plan = NextPlan { start, from_scratch: None };
    let mut sizes = committed.to_vec();
    next_plan.pack(placement, &sizes);
    for _ in 0..tuning::REPLANS {
        if placement.sizes().planned() == sizes || placement.sizes().is_too_large() {
            break;
        }
        sizes = placement.sizes().planned().to_vec();
        next_plan.pack(placement, &sizes);
    }
    // The last packing may have found that some of the additions are not needed after all.
    let empty = placement.nodes().filter(|node| placement.is_empty(*node));
    for offering in empty.filter_map(|node| placement.role(node).offering()) {
        let group = placement.problem().inventory.offerings[offering].group;
        sizes[group] = committed[group].max(sizes[group].saturating_sub(1));
    }
    if placement.sizes().planned() != sizes {
        let holds = |leaner: &Placement, before: &Score| {
            leaner.sizes().planned() == sizes && Score::of(leaner).unplaced <= before.unplaced
        };
        try_instead_if(placement, start, |placement| next_plan.pack(placement, &sizes), holds);
    }
}

/// Packs as a plan would that finds certain nodes upcoming.
struct NextPlan {
    start: Checkpoint,
    from_scratch: Option<FromScratch>,
}

/// The best placement if no node were on its way. It is the same before and after a plan is applied.
struct FromScratch {
    changes: Changes,
    packing: Packing,
    strategy: Strategy,
}

impl NextPlan {
    /// Replaces all since the start. The result depends on the sizes, and on nothing else that applying a plan changes.
    fn pack(&mut self, placement: &mut Placement, upcoming: &[usize]) {
        let start = self.start;
        placement.rollback(start);
        add_upcoming_nodes(placement, upcoming);
        let mut strategy = pack_best(placement);
        if !placement.has_new_nodes() && !placement.has_shortage() {
            return;
        }
        let model = self.from_scratch.get_or_insert_with(|| FromScratch::find(placement, start));
        let mut known_zones = placement.problem().supply.groups.iter().flat_map(|group| &group.upcoming_in_zone);
        if model.packing.sizes == upcoming && known_zones.all(|known| *known == 0) {
            return placement.restore(&model.changes);
        }
        let copy_model = |placement: &mut Placement| {
            add_upcoming_nodes(placement, upcoming);
            copy_pods(&model.packing, placement);
            pack_and_settle(placement, &model.strategy);
            improve(placement, &model.strategy);
        };
        if try_instead(placement, start, copy_model) {
            strategy = model.strategy.clone();
        }
        repair(placement, &strategy);
    }
}

impl FromScratch {
    /// Leaves the placement as it was.
    fn find(placement: &mut Placement, start: Checkpoint) -> Self {
        let present = placement.changes_since(start);
        placement.rollback(start);
        let strategy = pack_best(placement);
        let found = Self { changes: placement.changes_since(start), packing: Packing::of(placement), strategy };
        placement.restore(&present);
        found
    }
}

/// Gives each upcoming node the pods of a node of its group in `model`, one in its own zone if possible.
fn copy_pods(model: &Packing, placement: &mut Placement) {
    let offerings = &placement.problem().inventory.offerings;
    let mut empty = vec![Vec::new(); offerings.all().len()];
    for node in placement.nodes() {
        placement.role(node).offering().into_iter().for_each(|offering| empty[offering].push(node));
    }
    for packed in model.nodes.iter().filter(|packed| !packed.pods.is_empty()) {
        let twin = match packed.role.offering() {
            None => Some(packed.id),
            Some(own) => std::iter::once(own).chain(offerings.of(offerings[own].group)).find_map(|it| empty[it].pop()),
        };
        let Some(twin) = twin else { continue };
        for &demand in &packed.pods {
            // Spread and affinity are checked when the placement is settled, with all nodes present.
            if filters::admits_apart_from_order(placement, twin, demand) {
                placement.put(twin, demand);
            }
        }
    }
}
