//! How fast the load has been moving lately, by the number of pods. One step is no trend, so it takes two.

use super::tuning;
use crate::model::Time;
use crate::model::api::Snapshot;
use crate::model::state::Load;

/// With a new count, if a period has passed. Jobs come and go whatever the load is, so they are left out.
pub fn sampled(load: &Load, snapshot: &Snapshot, now: Time) -> Load {
    let period = (snapshot.options.scale_down.unneeded() as f64 * tuning::LOAD_PERIOD) as i64;
    let elapsed = now.seconds_since(load.counted_at);
    if period == 0 {
        return Load::default();
    }
    if (0..period).contains(&elapsed) {
        return load.clone();
    }
    let pods =
        snapshot.pods.each().filter(|pod| pod.has_successor_to_come() && !pod.is_finished() && !pod.is_of_a_job());
    let pods: usize = pods.map(|pod| pod.copies()).sum();
    let mut changes = load.changes.clone();
    if load.pods > 0 && elapsed > 0 {
        let change = (pods as f64 - load.pods as f64) / pods.max(load.pods) as f64;
        // Periods in which nobody asked count too, or a long pause would keep an old trend alive.
        let periods = (elapsed / period).min(tuning::LOAD_PERIODS as i64) as usize;
        changes.splice(..0, std::iter::repeat_n((1000.0 * change * period as f64 / elapsed as f64) as i32, periods));
    }
    changes.truncate(tuning::LOAD_PERIODS);
    Load { counted_at: now, pods, changes }
}

/// The share of the pods that come or go in a period.
pub fn pace(load: &Load) -> f64 {
    second_largest(load.changes.iter().map(|change| change.saturating_abs()))
}

/// The share by which the pods are likely to grow in the next period.
pub fn rise(load: &Load) -> f64 {
    second_largest(load.changes.iter().take(tuning::LOAD_PERIODS / 2).copied())
}

fn second_largest(thousandths: impl Iterator<Item = i32>) -> f64 {
    let mut all: Vec<_> = thousandths.collect();
    all.sort_unstable();
    all.iter().rev().nth(1).map_or(0.0, |it| f64::from(*it.clamp(&0, &1000)) / 1000.0)
}
