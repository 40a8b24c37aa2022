//! What the caller should know although a plan was made: above all, easy mistakes that would change it silently.

mod cap;
mod daemons;
mod groups;
mod pods;
mod resources;
mod snapshot;

use crate::groups::outage_of_nodes;
use crate::model::api::{ScaleDown, Warning};
use crate::planner::placement::Placement;

/// `warnings` are those that were found on the way.
pub fn gather(placement: &Placement, scale_down: &ScaleDown, mut warnings: Vec<Warning>) -> Vec<Warning> {
    let problem = placement.problem();
    let inventory = problem.inventory;
    warnings.extend_from_slice(&inventory.warnings);
    let outage = outage_of_nodes(&inventory.groups, &inventory.snapshot.options);
    for group in 0..inventory.groups.len() {
        warnings.extend(groups::warnings(placement, group, scale_down, outage));
    }
    warnings.extend(snapshot::warnings(inventory));
    warnings.extend(daemons::warnings(inventory));
    warnings.extend(pods::of_requests(inventory));
    warnings.sort_unstable();
    warnings.dedup();

    let kinds = warnings.chunk_by(|a, b| a.code == b.code);
    let mut warnings: Vec<_> = kinds.flat_map(|kind| cap::first_few(kind[0].code, kind.iter().cloned())).collect();
    warnings.extend(pods::of_scheduler(problem));
    warnings.extend(pods::of_search(placement));
    warnings.sort_by_key(|warning| warning.code);
    warnings
}
