//! What the caller should know although a plan was made: above all, easy mistakes that would change it silently.

mod groups;
mod pods;
mod resources;
mod snapshot;

use crate::model::api::{Warning, WarningCode};
use crate::planner::placement::Placement;

/// A mistake that a generator makes is made thousands of times.
const MOST_OF_A_KIND: usize = 100;

pub fn gather(placement: &Placement) -> Vec<Warning> {
    let problem = placement.problem();
    let inventory = problem.inventory;
    let mut warnings = inventory.warnings.clone();
    for group in 0..inventory.groups.len() {
        warnings.extend(groups::warnings(placement, group));
    }
    warnings.extend(snapshot::warnings(inventory));
    warnings.extend(pods::of_requests(inventory));
    let (disagreements, unwritten) = pods::of_scheduler(problem, MOST_OF_A_KIND);
    warnings.extend(disagreements);

    warnings.sort_unstable();
    warnings.dedup();
    let kinds = warnings.chunk_by(|a, b| a.code == b.code).flat_map(|kind| {
        let unwritten = if kind[0].code == WarningCode::SchedulerDisagrees { unwritten } else { 0 };
        let omitted = kind.len().saturating_sub(MOST_OF_A_KIND) + unwritten;
        let rest =
            (omitted > 0).then(|| Warning::new(kind[0].code, format!("{omitted} more like these are left out.")));
        kind.iter().take(MOST_OF_A_KIND).cloned().chain(rest)
    });
    kinds.collect()
}
