//! Reports what the journal learns from a read: resizes that showed, nodes that joined, and launches that failed.

use foldhash::HashMap;

use super::journal::{FailureRecord, Journal};
use super::term::Term;
use crate::model::Text;
use crate::model::api::Snapshot;

impl Term {
    pub fn report_progress(&mut self, before: &Journal, snapshot: &Snapshot) {
        let context = self.context.clone();
        let created: HashMap<_, _> = snapshot.nodes.each().map(|node| (node.name(), node.created())).collect();
        for group in &snapshot.node_groups {
            let Some(record) = self.store.journal.groups.get(&group.name) else { continue };
            let (write, failure) = (record.write.clone().filter(|write| write.seen), record.failure.clone());
            for instance in &group.instances {
                let first_seen = before.groups.get(&group.name).and_then(|it| it.booting.get(&instance.provider_id));
                let asked = record.scaled_up_at.filter(|at| Some(*at) <= first_seen);
                let seconds =
                    created.get(&instance.node_name).zip(asked).map(|(joined, asked)| joined.seconds_since(asked));
                if let Some(seconds) = seconds.filter(|it| (0..snapshot.options.provision()).contains(it)) {
                    context.metrics.record_time_to_node(seconds);
                }
            }
            if let Some(write) = write {
                self.announce(&context, &group.name, write.from, write.to);
            }
            self.report_failure(&group.name, failure);
        }
    }

    fn report_failure(&mut self, group: &Text, failure: Option<FailureRecord>) {
        let Some(FailureRecord { code, message, count, .. }) = failure else {
            self.failures_told.remove(group);
            return;
        };
        if self.failures_told.insert(group.clone(), count) != Some(count) {
            let is_late = ["TargetNotFilled", "NodeNotUsable", "ResizeNotApplied"].contains(&code.as_str());
            self.context.metrics.count_failed_scale_up(if is_late { "timeout" } else { "cloudProviderError" });
            let message = format!("Scale-up failed for group {group}: {code}: {message}");
            tracing::warn!("{message}");
            self.context.events.warn(self.context.status_subject(), "FailedToScaleUpGroup", message);
        }
    }
}
