//! A group stays in backoff while its failed target is unfilled. So that is taken back, or else asked for again.

use foldhash::HashMap;

use super::announcement::{Announcement, Purpose};
use crate::actuator::act::ledger::{Decided, Ledger};
use crate::actuator::observe::ReconciledGroup;
use crate::model::api::{BackoffReport, Options};
use crate::model::{Text, Time};
use crate::words::counted;

#[derive(Default)]
pub struct FailedTargets {
    /// By group: when its target may next be asked for again.
    next_tries: HashMap<Text, Time>,
}

impl FailedTargets {
    /// The resize that is due for the group, if its target has failed.
    pub fn resize(&mut self, ledger: &mut Ledger, group: &ReconciledGroup, decided: Decided) -> Option<Announcement> {
        let name = &group.spec.name;
        let is_given_up =
            ledger.record(name).is_some_and(|record| record.given_up_at.is_some() && record.ending.is_empty());
        let can_write =
            ledger.is_free(name) && !ledger.failed_lately(name) && !group.lags && group.spec.unusable.is_empty();
        if !is_given_up || !can_write {
            return None;
        }
        let backoff = decided.plan.group(name).filter(|report| report.upcoming == 0)?.backoff.as_ref()?;
        let from = group.spec.target_size.unwrap_or_default();
        let (to, line) = if from > group.lowest_safe_target {
            (group.lowest_safe_target, take_back(ledger, group, backoff))
        } else {
            (from, self.ask_again(group, backoff, &decided.snapshot.options, ledger.context.now())?)
        };
        let plan = ledger.context.history().next_number();
        Some(Announcement { from, to, line, plan, purpose: Purpose::FailedTarget })
    }

    /// Not every cloud goes on trying by itself, and the same size can end no instance. The target stays given up, so
    /// no pod waits for it, and what comes is a late arrival. Returns the line for the log, if it is time.
    fn ask_again(
        &mut self,
        group: &ReconciledGroup,
        backoff: &BackoffReport,
        options: &Options,
        now: Time,
    ) -> Option<String> {
        let spec = &group.spec;
        let is_due = now >= backoff.until && self.next_tries.get(&spec.name).is_none_or(|at| now >= *at);
        if !is_due || spec.suspended || !spec.scale_down.blocked.is_empty() || !group.failed.is_empty() {
            return None;
        }
        self.next_tries.insert(spec.name.clone(), now.plus(options.backoff(1)));
        let nodes = counted(spec.unfilled(), "node");
        Some(format!("asked group {} again for the {nodes} that it failed to launch ({})", spec.name, backoff.code))
    }
}

/// As far as the cloud would end no instance for it. Returns the line for the log.
fn take_back(ledger: &mut Ledger, group: &ReconciledGroup, backoff: &BackoffReport) -> String {
    let name = &group.spec.name;
    let now = ledger.context.now();
    let record = ledger.record_mut(name);
    // A time-out shows only in the unfilled target, which is about to go.
    if record.failure.as_ref().is_none_or(|failure| Some(failure.at) < record.resized_at) {
        record.fail(&backoff.code, &backoff.message, now);
    }
    let (target, to) = (group.spec.target_size.unwrap_or_default(), group.lowest_safe_target);
    format!(
        "cancelled the launch of {} in group {name}, which failed ({}); its target goes from {target} back to {to}, \
         and no node is removed",
        counted(target - to, "node"),
        backoff.code
    )
}
