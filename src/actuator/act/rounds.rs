//! Journals the rounds of consolidation, which the planner runs, and tells of their start and their failures.

use foldhash::HashMap;

use super::ledger::{Decided, Ledger};
use crate::model::Text;

/// A round is journalled together with its resizes, so no restart finds one without the other. `held` are the groups
/// whose resizes are not made.
pub fn remember(ledger: &mut Ledger, Decided { groups, plan, .. }: Decided, held: &HashMap<Text, String>) {
    let mut state = plan.consolidation.state.clone();
    if let Some(round) = state.round.as_mut().filter(|_| ledger.journal().consolidation.round.is_none()) {
        let is_dry_run = ledger.context.flags.dry_run;
        // One that has not begun is proposed again.
        round.replacements.retain(|replacement| !held.contains_key(&replacement.node_group));
        round.replacements.retain(|_| !is_dry_run && groups.iter().any(|group| group.paused.is_none()));
        for saving in plan.consolidation.savings.iter().filter(|it| round.replacements.contains(&it.replacement)) {
            let message =
                format!("Consolidation, to save {:.3} an hour: {}", saving.replacement.hourly_saving, saving.message);
            tracing::info!("{message}");
            ledger.context.events.tell(ledger.context.status_subject(), "Consolidation", message);
        }
    }
    state.round.take_if(|round| round.replacements.is_empty());
    for backoff in state.backoffs.iter().filter(|it| !ledger.journal().consolidation.backoffs.contains(it)) {
        let message =
            format!("Node {} stays, and is not replaced before {:.0}: {}", backoff.node, backoff.until, backoff.why);
        tracing::warn!("{message}");
        ledger.context.events.warn(ledger.context.status_subject(), "ConsolidationFailed", message);
    }
    ledger.journal_mut().consolidation = state;
}
