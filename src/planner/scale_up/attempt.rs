//! Tries something on a placement, and keeps it only if it is better. So a placement always holds the best so far.

use crate::planner::placement::{Checkpoint, Placement, Score};

/// Keeps what `change` does if it returns true and lowers the score. Returns whether it was kept.
pub fn try_on_top(placement: &mut Placement, change: impl FnOnce(&mut Placement) -> bool) -> bool {
    let start = placement.checkpoint();
    let before = Score::of(placement);
    let is_kept = change(placement) && Score::of(placement) < before;
    if !is_kept {
        placement.rollback(start);
    }
    is_kept
}

/// Runs `alternative` in place of all that was done since `start`, and keeps it if its score is lower.
pub fn try_instead(placement: &mut Placement, start: Checkpoint, alternative: impl FnOnce(&mut Placement)) -> bool {
    try_instead_if(placement, start, alternative, |placement, before| Score::of(placement) < *before)
}

/// As [`try_instead`], but `is_better` decides. It gets the alternative, and the score of what that would replace.
pub fn try_instead_if(
    placement: &mut Placement,
    start: Checkpoint,
    alternative: impl FnOnce(&mut Placement),
    is_better: impl FnOnce(&Placement, &Score) -> bool,
) -> bool {
    let before = Score::of(placement);
    let present = placement.changes_since(start);
    placement.rollback(start);
    alternative(placement);
    let is_kept = is_better(placement, &before);
    if !is_kept {
        placement.restore(&present);
    }
    is_kept
}
