//! Turns a plan's scale-ups into journalled writes, each sent by a task of its own.

use foldhash::{HashMap, HashSet};

use super::Context;
use super::journal::{GroupRecord, Unanswered, Write};
use super::narrate::pending_pods;
use super::observe::Observed;
use super::permit::WritePermit;
use super::term::{Done, Term};
use crate::cloud::WriteError;
use crate::kubernetes::Subject;
use crate::model::api::{GroupReport, Plan, ScaleUp, Snapshot};
use crate::model::{Text, Time};

pub struct Resize {
    pub group: Text,
    pub from: i64,
    pub to: i64,
    /// The record as it was, if this is the first try. After that, an earlier try may have been applied.
    before: Option<GroupRecord>,
    /// An earlier try that may still land, whatever becomes of this one.
    earlier_try: Option<Unanswered>,
    journalled_at: Time,
}

impl Resize {
    pub fn is_first_try(&self) -> bool {
        self.before.is_some()
    }
}

/// What to announce once a resize is accepted.
pub struct Announcement {
    max: i64,
    pods: Vec<Subject>,
}

/// The plan is not trusted: it may be stale, or come from a faulty service.
fn objection(scale_up: &ScaleUp, group: Option<&Observed>, snapshot: &Snapshot) -> Option<String> {
    let Some(Observed { spec, paused, locked, .. }) = group else {
        return Some("the plan names an unknown group".into());
    };
    let ScaleUp { from, to, .. } = *scale_up;
    if let Some(why) = paused.as_ref().or(locked.as_ref()) {
        Some(why.to_string())
    } else if spec.target_size != Some(from) || to <= from || to > spec.max_size {
        Some(format!(
            "the plan's {from} to {to} does not fit a target of {} and a maximum of {}",
            spec.target_size.unwrap_or(0),
            spec.max_size
        ))
    } else if spec.suspended || !spec.unusable.is_empty() {
        Some("the plan resizes a group that cannot launch".into())
    } else if snapshot.options.max_nodes_per_scale_up.is_some_and(|most| to - from > most.into()) {
        Some("the plan is past --max-nodes-per-scaleup".into())
    } else {
        None
    }
}

/// What is wrong with the plan's scale-ups as a whole.
fn common_objection(observed: &[Observed], snapshot: &Snapshot, plan: &Plan) -> Option<String> {
    // Nodes on their way that hold no pods would have others added in their place.
    let is_blind = |report: &&GroupReport| {
        report.template.is_none()
            && report.upcoming > 0
            && observed.iter().any(|it| it.spec.name == report.name && it.spec.template.incomplete)
    };
    if let Some(report) = plan.node_groups.iter().find(is_blind) {
        return Some(format!("it is not known what the nodes coming in group {} can hold", report.name));
    }
    let booting = observed.iter().flat_map(|group| group.spec.alive()).filter(|it| it.node_name.is_empty()).count();
    let overdue: usize = plan.node_groups.iter().map(|report| report.unregistered.len()).sum();
    let added = plan.scale_ups.iter().fold(0, |sum, it| it.to.saturating_sub(it.from).max(0).saturating_add(sum));
    let total = added.saturating_add((snapshot.nodes.len() + booting.saturating_sub(overdue)) as i64);
    snapshot
        .options
        .max_nodes_total
        .filter(|most| total > (*most).into())
        .map(|_| "the plan is past --max-nodes-total".into())
}

impl Term {
    /// Notes the writes in the journal, which must be saved before they are sent. Also returns why others are held.
    pub fn choose_resizes<'p>(
        &mut self,
        context: &Context,
        observed: &[Observed],
        snapshot: &Snapshot,
        plan: &'p Plan,
        needless_growth: &HashSet<Text>,
    ) -> (Vec<Resize>, HashMap<&'p str, String>) {
        let (mut resizes, mut held, pods) = (Vec::new(), HashMap::default(), pending_pods(snapshot));
        let common = common_objection(observed, snapshot, plan);
        for scale_up in &plan.scale_ups {
            let (name, group) = (&scale_up.node_group, observed.iter().find(|it| it.spec.name == scale_up.node_group));
            let delay = if !self.is_free(name) || group.is_some_and(|it| it.lags) {
                Some("its last write does not show yet")
            } else {
                needless_growth.contains(name).then_some("a node that was draining is being given back")
            };
            let why = objection(scale_up, group, snapshot).or(common.clone());
            if let Some(why) = &why {
                self.log_once(format!("not resizing group {name}: {why}"));
            }
            match why.or(delay.map(String::from)) {
                Some(why) => drop(held.insert(name.as_str(), why)),
                None if context.flags.dry_run => {
                    self.log_once(format!("would resize group {name} from {} to {}", scale_up.from, scale_up.to))
                }
                None => {
                    let pods = scale_up.nodes.iter().flat_map(|node| &node.pods).filter_map(|key| pods.get(key));
                    let max = group.map_or(0, |group| group.spec.max_size);
                    self.announcements
                        .insert(name.clone(), Announcement { max, pods: pods.map(|pod| Subject::pod(pod)).collect() });
                    resizes.push(self.note_write(context, name, scale_up.from, scale_up.to));
                }
            }
        }
        for group in observed.iter().filter(|it| it.paused.is_none() && !context.flags.dry_run) {
            resizes.extend(self.retry(context, group).or_else(|| self.take_back(context, group, plan)));
        }
        (resizes, held)
    }

    fn retry(&mut self, context: &Context, group: &Observed) -> Option<Resize> {
        let write = group.unapplied.as_ref().filter(|_| !self.writing.contains(&group.spec.name))?;
        Some(self.note_try(context, &group.spec.name, write.from, write.to, None))
    }

    /// Lowers a target that has failed, as far as the cloud would end no machine for it.
    fn take_back(&mut self, context: &Context, group: &Observed, plan: &Plan) -> Option<Resize> {
        let (spec, target) = (&group.spec, group.spec.target_size.unwrap_or_default());
        if !self.is_free(&spec.name) || group.lags || target <= group.lowest_safe_target || !spec.unusable.is_empty() {
            return None;
        }
        if self.failed_lately(&spec.name) {
            return None;
        }
        let report = plan.node_groups.iter().find(|report| report.name == spec.name)?;
        let backoff = report.backoff.as_ref().filter(|_| report.upcoming == 0)?;
        let record = self.store.journal.groups.get_mut(&spec.name);
        let record = record.filter(|record| record.given_up_at.is_some() && record.ending.is_empty())?;
        // A time-out shows only in the unfilled target, which is about to go.
        if record.failure.as_ref().is_none_or(|failure| Some(failure.at) < record.resized_at) {
            record.fail(&backoff.code, &backoff.message, (context.clock)());
        }
        Some(self.note_write(context, &spec.name, target, group.lowest_safe_target))
    }

    fn note_write(&mut self, context: &Context, group: &Text, from: i64, to: i64) -> Resize {
        let (record, now) = (self.store.journal.groups.entry(group.clone()).or_default(), (context.clock)());
        let before = record.clone();
        (record.write, record.target) = (Some(Write { from, to, at: now, ..Write::default() }), to);
        if to > from {
            (record.resized_at, record.scaled_up_at, record.given_up_at) = (Some(now), Some(now), None);
        }
        self.note_try(context, group, from, to, Some(before))
    }

    fn note_try(&mut self, context: &Context, group: &Text, from: i64, to: i64, before: Option<GroupRecord>) -> Resize {
        let (record, now) = (self.store.journal.groups.entry(group.clone()).or_default(), (context.clock)());
        let repeated = record.unanswered.is_some() || record.write.as_ref().is_some_and(|write| write.failed);
        let earlier_try = record.unanswered.replace(Unanswered { size: to, at: now, repeated });
        self.writing.insert(group.clone());
        Resize { group: group.clone(), from, to, before, earlier_try, journalled_at: now }
    }

    pub fn send_resize(&mut self, resize: Resize) {
        let (context, term) = (self.context.clone(), self.number);
        let span = tracing::info_span!("resize", group = %resize.group, from = resize.from, to = resize.to);
        self.spawn(span, async move {
            let permit =
                WritePermit { context: &context, term, group: &resize.group, journalled_at: resize.journalled_at };
            let result = context.provider.resize(&resize.group, resize.from, resize.to, &permit).await;
            Done::Resize(Box::new(resize), result)
        });
    }

    pub fn finish_resize(&mut self, context: &Context, resize: Resize, result: Result<(), WriteError>) {
        let Resize { group, from, to, before, earlier_try, .. } = resize;
        self.writing.remove(&group);
        if result.is_err() && to < from {
            self.note_failure(&group);
        }
        let record = self.store.journal.groups.entry(group.clone()).or_default();
        match &result {
            Err(WriteError::Unknown(_)) => {}
            Ok(()) | Err(WriteError::Failed(_)) => {
                record.unanswered = earlier_try.map(|earlier| Unanswered { repeated: true, ..earlier })
            }
            Err(_) => record.unanswered = earlier_try,
        }
        let Err(error) = result else {
            // Reads may lag from now on, however long the tries took.
            record.write.iter_mut().for_each(|write| (write.accepted, write.at) = (true, (context.clock)()));
            tracing::info!(%group, from, to, "resized");
            return self.announce(context, &group, from, to);
        };
        tracing::warn!(%group, from, to, %error, "cannot resize");
        record.write.iter_mut().for_each(|write| write.failed |= matches!(error, WriteError::Failed(_)));
        if let (WriteError::Stale(_) | WriteError::Refused { .. }, Some(before)) = (&error, before) {
            self.announcements.remove(&group);
            (record.write, record.target) = (before.write, before.target);
            (record.resized_at, record.scaled_up_at) = (before.resized_at, before.scaled_up_at);
        }
        if let WriteError::Refused { code, message } = &error
            && to > from
        {
            record.fail(code, message, (context.clock)());
        }
    }

    /// Once for each scale-up: when the cloud accepts it or, if that answer was lost, when a read shows it.
    pub fn announce(&mut self, context: &Context, group: &Text, from: i64, to: i64) {
        let Some(Announcement { max, pods }) = self.announcements.remove(group).filter(|_| to > from) else { return };
        context.metrics.count_scale_up(to - from);
        let message = format!("Scale-up: group {group} size set to {to} instead of {from} (max: {max})");
        context.events.tell(context.status_subject(), "ScaledUpGroup", message);
        for pod in pods {
            context.events.tell(
                pod,
                "TriggeredScaleUp",
                format!("pod triggered scale-up: [{{{group} {from}->{to} (max: {max})}}]"),
            );
        }
    }
}
