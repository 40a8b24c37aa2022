//! Joins one read of the cloud with the journal. Reads may lag behind writes, so for a while the journal knows better.

use foldhash::HashSet;

use super::NodesByInstance;
use super::sightings::{Earlier, Sightings};
use crate::actuator::journal::{Ending, GroupRecord, Journal, RETRYING, SENDING, SETTLING, Write};
use crate::cloud::{CloudGroup, Discovered};
use crate::model::api::{Failure, InstanceState, NodeGroup, Options};
use crate::model::{MINUTE, Text, Time};

/// How long a read may lag behind a terminate, which may itself have been 20 s under way.
const ENDING: i64 = 90;
/// Even after the cloud has taken a terminate, the instance is not waited for without end.
const LONGEST_ENDING: i64 = 15 * MINUTE;
const CLOCK_SKEW: i64 = 5;

/// A group as the cloud shows it, corrected by the journal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReconciledGroup {
    /// Instances that have a Node carry its name.
    pub spec: NodeGroup,
    pub paused: Option<Text>,
    pub failed: Vec<Text>,
    pub may_have_another_autoscaler: bool,
    /// Why the group takes no write for now, apart from that resize again: an earlier one may still land.
    pub locked: Option<Text>,
    /// How far the target can be taken back.
    pub lowest_safe_target: i64,
    /// A journalled resize that the cloud does not show yet, and that is due to be sent again.
    pub unapplied: Option<Write>,
    /// The read is behind a resize of ours.
    pub lags: bool,
}

pub struct Reconciler<'a> {
    pub options: &'a Options,
    /// When the read began.
    pub read_at: Time,
    /// How many seconds after it was sent a write can still land.
    pub write_lifetime: i64,
    /// After this many seconds without a failure, the count of failures starts again.
    pub backoff_reset: i64,
    pub nodes: &'a NodesByInstance<'a>,
    /// The groups as the last plan saw them. Empty at the start of a term.
    pub previous: &'a [NodeGroup],
}

impl Reconciler<'_> {
    pub fn reconcile(
        &self,
        journal: &mut Journal,
        Discovered { groups, unread, .. }: &Discovered,
    ) -> Vec<ReconciledGroup> {
        let present: HashSet<_> = groups.iter().map(|group| &group.spec.name).collect();
        let is_fresh = |record: &GroupRecord| {
            record.write.as_ref().is_some_and(|it| self.read_at < it.at.plus(SETTLING))
                || record.write_in_doubt_since().is_some_and(|at| self.read_at < self.end_of_doubt(at))
        };
        journal.groups.retain(|name, record| present.contains(name) || is_fresh(record) || !unread.is_empty());
        groups
            .iter()
            .map(|group| self.group(journal.groups.entry(group.spec.name.clone()).or_default(), group))
            .collect()
    }

    fn group(&self, record: &mut GroupRecord, cloud: &CloudGroup) -> ReconciledGroup {
        let mut spec = cloud.spec.clone();
        let failed = self.failed_without_a_node(cloud, &mut spec);
        let unseen_endings = self.apply_endings(record, &mut spec);
        let read = cloud.target() - if cloud.target_falls_first { 0 } else { unseen_endings };
        self.settle_unanswered(record, read);
        let target = self.apply_write(record, read);
        spec.target_size = Some(target);
        let previous = self.previous.iter().find(|group| group.name == spec.name);
        let sightings = Sightings {
            nodes: self.nodes,
            earlier: Earlier::of(previous, record, target),
            read_at: self.read_at,
            provision: spec.provision(self.options),
        };
        self.date_target(record, &spec, cloud.failure());
        record.target = target;
        sightings.date(record, &mut spec.instances);
        self.track_failure(record, &spec, cloud.failure());

        spec.resized_at = record.resized_at;
        // Left out, it would default to `resized_at`, and replacing a lost instance would pause removals.
        spec.scaled_up_at = record.scaled_up_at.or(record.resized_at.map(|_| Time::UNIX_EPOCH));
        spec.failure = record.failure.as_ref().map(|it| Failure {
            code: it.code.clone(),
            message: it.message.clone(),
            at: Some(it.at),
            count: it.count,
        });
        spec.join_failed_at = record.join_failed_at;
        // Pausing a group is how its owner says that it may be tried again.
        record.denial.take_if(|_| cloud.paused.is_some());
        if let Some(denial) = &record.denial {
            let why = format!("the cloud refused to terminate an instance ({denial}), so only empty nodes are tried");
            spec.warnings.push(why.as_str().into());
            spec.scale_down.empty_only = why.into();
        }
        ReconciledGroup {
            spec,
            paused: cloud.paused.clone(),
            failed,
            may_have_another_autoscaler: cloud.may_have_another_autoscaler,
            locked: self.lock(record).or_else(|| self.lock_for_survivors(record, unseen_endings, cloud)),
            lowest_safe_target: cloud.lowest_safe_target(),
            unapplied: self.due_again(record, read),
            lags: target != read,
        }
    }

    /// A failed member that has a Node, such as a lost spot machine, is drained and ended like any dead node.
    fn failed_without_a_node(&self, cloud: &CloudGroup, spec: &mut NodeGroup) -> Vec<Text> {
        let mut failed = Vec::new();
        for instance in spec.instances.iter_mut().filter(|instance| cloud.failed.contains(&instance.provider_id)) {
            match self.nodes.of(instance) {
                Some(_) => instance.state = InstanceState::Stopped,
                None => failed.push(instance.provider_id.clone()),
            }
        }
        failed
    }

    /// When a write that was journalled at `at` would show in every read, if it were ever to land.
    fn end_of_doubt(&self, at: Time) -> Time {
        at.plus(SENDING + self.write_lifetime + SETTLING)
    }

    /// Most writes without an answer show soon. Past that time the planner must look to other groups.
    fn lock(&self, record: &GroupRecord) -> Option<Text> {
        let since = record.write_in_doubt_since()?;
        let is_repeated = record.unanswered.as_ref().is_some_and(|resize| resize.repeated);
        let has_shown = record.write.as_ref().is_none_or(|write| write.seen);
        (self.read_at >= since.plus(SETTLING) || (is_repeated && has_shown)).then(|| {
            format!(
                "a request to change it timed out, and the cloud may still carry it out until {:.0}",
                self.end_of_doubt(since)
            )
            .into()
        })
    }

    /// The target that plans see is then below the cloud's, so no resize would pass its check.
    fn lock_for_survivors(&self, record: &GroupRecord, unseen_endings: i64, cloud: &CloudGroup) -> Option<Text> {
        let is_overdue = |(id, ending): (&Text, &Ending)| {
            self.read_at >= ending.at.plus(ENDING) && cloud.spec.alive().any(|instance| instance.provider_id == *id)
        };
        (unseen_endings > 0 && !cloud.target_falls_first && record.ending.iter().any(is_overdue))
            .then(|| "the cloud has agreed to terminate an instance, which is still running".into())
    }

    /// Sending the same size again does no harm, but after a try without an answer it prolongs the doubt.
    fn due_again(&self, record: &GroupRecord, read: i64) -> Option<Write> {
        let write = record.write.clone().filter(|write| !write.seen && !write.accepted && read == write.from)?;
        let is_due = record.unanswered.as_ref().is_none_or(|it| !it.repeated && self.read_at >= it.at.plus(SETTLING));
        is_due.then_some(write)
    }

    /// Returns how many decrements the cloud has taken whose instances the read still shows as running.
    fn apply_endings(&self, record: &mut GroupRecord, spec: &mut NodeGroup) -> i64 {
        let mut behind = 0;
        let has_shrunk = spec.target_size.is_some_and(|target| target < record.target);
        record.ending.retain(|id, ending| {
            let age = self.read_at.seconds_since(ending.at);
            match spec.instances.iter_mut().find(|it| it.provider_id == *id) {
                // It has gone, and the cloud has given its ID to a new one.
                Some(instance) if instance.launched_at > Some(ending.at.plus(CLOCK_SKEW)) => return false,
                // A lifecycle hook can keep it running, and its Node must stay empty meanwhile.
                Some(instance) if instance.state == InstanceState::Terminating => {
                    ending.accepted = true;
                    return age < LONGEST_ENDING;
                }
                // A read that lags may also be too old to show a new instance.
                None => ending.accepted |= has_shrunk || age >= SETTLING,
                Some(instance) if ending.accepted && age < LONGEST_ENDING => {
                    instance.state = InstanceState::Terminating;
                    behind += i64::from(!ending.replaces);
                    return true;
                }
                Some(_) if ending.accepted || ending.failed => {}
                Some(_) => return self.read_at < self.end_of_doubt(ending.at),
            }
            age < ENDING
        });
        behind
    }

    fn settle_unanswered(&self, record: &mut GroupRecord, read: i64) {
        let is_lowering = record.write.as_ref().is_some_and(|write| write.to < write.from);
        record.unanswered.take_if(|resize| {
            // Just after a target is taken back, a read that lags behind the raise shows the same size.
            let is_telling = !resize.repeated && (!is_lowering || self.read_at >= resize.at.plus(SETTLING));
            (read == resize.size && is_telling) || self.read_at >= self.end_of_doubt(resize.at)
        });
    }

    fn apply_write(&self, record: &mut GroupRecord, read: i64) -> i64 {
        let Some(write) = &mut record.write else { return read };
        // A resize without an answer gets time for a second try.
        let allowed_seconds = if record.unanswered.is_some() && !write.accepted { RETRYING } else { SETTLING };
        let lags = write.is_ahead_of(read);
        let deadline = write.at.plus(allowed_seconds);
        if self.read_at < deadline {
            write.seen |= !lags;
            return if lags { write.to } else { read };
        }
        let is_explained = record.failure.as_ref().is_some_and(|failure| failure.resize == record.resized_at);
        if !write.seen && read == write.from && write.to > write.from && !is_explained {
            let message = format!("the target did not become {} within {allowed_seconds} s", write.to);
            record.fail("ResizeNotApplied", &message, deadline);
        }
        record.write = None;
        read
    }

    /// A target also becomes unfilled when someone else raises it, or when an instance is lost.
    fn date_target(&self, record: &mut GroupRecord, spec: &NodeGroup, reported: Option<&Failure>) {
        let target = spec.target_size.unwrap_or_default();
        if spec.unfilled() == 0 {
            if record.write.is_none() {
                record.resized_at = None;
            }
        } else if record.resized_at.is_none() || (target > record.target && record.write.is_none()) {
            let failed_lately =
                reported.and_then(|failure| failure.at).filter(|at| self.read_at < at.plus(10 * MINUTE));
            record.resized_at = Some(failed_lately.map_or(self.read_at, |at| at.min(self.read_at)));
        }
    }

    fn track_failure(&self, record: &mut GroupRecord, spec: &NodeGroup, reported: Option<&Failure>) {
        let unfilled_since = record.resized_at.filter(|_| spec.unfilled() > 0);
        let is_over = |at: Time| {
            let nodes = spec.alive().filter_map(|instance| self.nodes.of(instance));
            let has_launched = nodes.filter(|node| node.is_ready()).any(|node| node.created() > at);
            has_launched || self.read_at > at.plus(self.backoff_reset)
        };
        // A cloud may give up a target by itself, and leave only its word that the scale-up has failed.
        let unnoticed_since = record.scaled_up_at.filter(|since| {
            record.failure.as_ref().is_none_or(|known| known.at < *since)
                && reported.and_then(|failure| failure.at).is_some_and(|at| !is_over(at.min(self.read_at)))
        });
        let reported = reported.zip(unfilled_since.or(unnoticed_since)).and_then(|(failure, since)| {
            let at = failure.at.unwrap_or(self.read_at);
            (at >= since.plus(-CLOCK_SKEW)).then(|| (failure, at.min(self.read_at).max(since)))
        });
        match reported {
            Some((failure, at)) => record.fail(&failure.code, &failure.message, at),
            None => _ = record.failure.take_if(|failure| is_over(failure.at)),
        }
        let provision = spec.provision(self.options);
        let is_lost = |since: Time| {
            record.failure.as_ref().is_some_and(|it| it.at >= since) || self.read_at >= since.plus(provision)
        };
        record.given_up_at =
            unfilled_since.filter(|since| is_lost(*since)).map(|_| record.given_up_at.unwrap_or(self.read_at));
    }
}
