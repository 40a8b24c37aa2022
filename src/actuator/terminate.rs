//! Ends machines, always by their ID, one at a time in each group, and after a last live look.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::Context;
use super::drain::{Abort, Drain};
use super::journal::Ending;
use super::observe::SETTLING;
use super::permit::WritePermit;
use super::term::{Done, Term};
use super::unregistered::Unregistered;
use crate::cloud::{Permit, Target, WriteError};
use crate::kubernetes::Subject;
use crate::model::Text;
use crate::model::api::{Instance, TerminationCode};
use crate::model::k8s::Object;

/// How long a drained node may wait for its turn.
const LONGEST_QUEUE: Duration = Duration::from_secs(3 * SETTLING as u64);
/// Before a drained node's terminate is tried again, if the cloud could not take it just then.
const RETRY_GAP: Duration = Duration::from_secs(5);

/// A machine that is ready to be ended.
pub struct Termination {
    pub group: Text,
    pub instance: Text,
    reason: Reason,
    queued_at: Instant,
    not_before: Instant,
}

pub enum Reason {
    Drained(Drain),
    Unregistered(Unregistered),
}

impl Termination {
    pub fn drain(&self) -> Option<&Drain> {
        match &self.reason {
            Reason::Drained(drain) => Some(drain),
            Reason::Unregistered(_) => None,
        }
    }

    fn target(&self) -> Target {
        match &self.reason {
            Reason::Drained(_) => Target::Decrement,
            Reason::Unregistered(unregistered) => unregistered.target,
        }
    }
}

/// Asks the API server itself whether ending the machine would kill a pod.
struct LastLook<'a> {
    termination: &'a Termination,
    permit: WritePermit<'a>,
}

#[async_trait]
impl Permit for LastLook<'_> {
    async fn check(&self) -> Result<(), WriteError> {
        let context = self.permit.context;
        match &self.termination.reason {
            Reason::Unregistered(it) => it.check_still_absent(context, &self.termination.instance).await?,
            Reason::Drained(drain) => match drain.still_running(context).await.as_deref() {
                Ok([]) => {}
                Ok([pod, ..]) => return Err(WriteError::Stale(format!("pod {} is on the node", pod.key()))),
                Err(abort @ Abort::Failed(_)) => return Err(WriteError::Unavailable(abort.to_string())),
                Err(abort) => return Err(WriteError::Stale(abort.to_string())),
            },
        }
        self.permit.check().await
    }
}

impl Term {
    pub fn queue(&mut self, group: Text, instance: Text, reason: Reason) {
        let now = Instant::now();
        self.terminations.push(Termination { group, instance, reason, queued_at: now, not_before: now });
    }

    /// Not while reads may lag behind a resize, since it could then not be told what the terminate has changed.
    pub fn can_send_terminate(&self, group: &Text) -> bool {
        self.is_free(group) && self.store.journal.groups.get(group).is_none_or(|record| record.write.is_none())
    }

    /// Notes in the journal those that can be sent now.
    pub fn choose_terminations(&mut self, context: &Context) -> Vec<Termination> {
        let (mut chosen, is_stalled) = (Vec::new(), context.pulse().is_stalled);
        for termination in std::mem::take(&mut self.terminations) {
            let objection = termination.drain().and_then(|drain| context.clearances.objection(drain.node.name()));
            let is_due = !is_stalled
                && Instant::now() >= termination.not_before
                && self.can_send_terminate(&termination.group)
                && !self.would_upset_zones(&termination);
            if objection.is_none() && is_due {
                self.note_ending(context, &termination);
                chosen.push(termination);
            } else if objection.is_none() && termination.queued_at.elapsed() < LONGEST_QUEUE {
                self.terminations.push(termination);
            } else if let Some(drain) = termination.drain() {
                let why = objection.unwrap_or("its group could not lose an instance in time".into());
                self.abandon(context, drain, Abort::Outdated(why));
            }
        }
        chosen
    }

    /// A plan keeps the zones even only if all its removals succeed. So they go from the fullest zone down.
    fn would_upset_zones(&self, termination: &Termination) -> bool {
        let Some(group) = self.groups.iter().map(|it| &it.spec).find(|it| it.name == termination.group) else {
            return false;
        };
        let record = self.store.journal.groups.get(&group.name);
        let is_staying = |it: &Instance| record.is_none_or(|record| !record.ending.contains_key(&it.provider_id));
        let instance = group.alive().find(|it| it.provider_id == termination.instance);
        termination.target() == Target::Decrement && instance.is_some_and(|it| group.would_upset_zones(it, is_staying))
    }

    fn note_ending(&mut self, context: &Context, termination: &Termination) {
        let (Termination { group, instance, reason, .. }, now) = (termination, (context.clock)());
        self.writing.insert(group.clone());
        let record = self.store.journal.groups.entry(group.clone()).or_default();
        let ending = Ending { at: now, replaces: termination.target() == Target::Keep, ..Ending::default() };
        record.ending.insert(instance.clone(), ending);
        // The instance is the only sign of its group's failure, and is about to go.
        if matches!(reason, Reason::Unregistered(Unregistered { code: TerminationCode::NeverJoined, .. }))
            && record.failure.as_ref().is_none_or(|failure| now > failure.at.plus(5 * SETTLING))
        {
            record.fail("NodeNotUsable", &format!("instance {instance} never joined the cluster"), now);
        }
    }

    pub fn send_termination(&mut self, termination: Termination) {
        let (context, term) = (self.context.clone(), self.number);
        let record = self.store.journal.groups.get(&termination.group);
        let journalled_at =
            record.and_then(|it| it.ending.get(&termination.instance)).map(|it| it.at).unwrap_or_default();
        self.spawn(tracing::info_span!("terminate", instance = %termination.instance), async move {
            let Termination { group, instance, .. } = &termination;
            let permit = WritePermit { context: &context, term, group, journalled_at };
            let last_look = LastLook { termination: &termination, permit };
            let result = context.provider.terminate(group, instance, termination.target(), &last_look).await;
            Done::Termination(Box::new(termination), result)
        });
    }

    pub fn finish_termination(&mut self, context: &Context, termination: Termination, result: Result<(), WriteError>) {
        let instance = &termination.instance;
        self.writing.remove(&termination.group);
        let record = self.store.journal.groups.entry(termination.group.clone()).or_default();
        match result {
            Ok(()) => {
                record.ending.entry(instance.clone()).and_modify(|ending| ending.accepted = true);
                record.denial = None;
                self.announce_removal(context, &termination);
            }
            // The journal holds the node until reads tell, or until the terminate can no longer land.
            Err(error @ (WriteError::Unknown(_) | WriteError::Failed(_))) => {
                let failed = matches!(error, WriteError::Failed(_));
                record.ending.entry(instance.clone()).and_modify(|ending| ending.failed = failed);
                tracing::warn!(%instance, %error, "the instance may or may not have been ended")
            }
            Err(error) => {
                record.ending.remove(instance);
                // A drain leaves an empty node to try again with. Without one, only a missing right is worth a block.
                if let WriteError::Refused { code, .. } = &error
                    && (termination.drain().is_some() || code.starts_with("AccessDenied"))
                {
                    record.denial = Some(format!("{:.300}", error.to_string()).into());
                }
                return self.handle_unwritten(context, termination, error);
            }
        }
        termination.drain().map(|drain| self.removing.remove(drain.node.name()));
    }

    fn handle_unwritten(&mut self, context: &Context, termination: Termination, error: WriteError) {
        match (termination.drain(), error) {
            // Its pods are evicted already, so it is worth waiting for the cloud.
            (Some(_), WriteError::Unavailable(_)) if termination.queued_at.elapsed() < LONGEST_QUEUE => {
                self.terminations.push(Termination { not_before: Instant::now() + RETRY_GAP, ..termination });
            }
            (Some(drain), WriteError::Stale(why)) => self.abandon(context, drain, Abort::Outdated(why)),
            (Some(drain), error) => self.abandon(context, drain, Abort::Failed(error.into())),
            (None, error) => {
                tracing::warn!(instance = %termination.instance, %error, "cannot end the instance");
                let is_about_the_instance = matches!(error, WriteError::Stale(_));
                self.note_failure(if is_about_the_instance { &termination.instance } else { &termination.group });
            }
        }
    }

    fn announce_removal(&mut self, context: &Context, termination: &Termination) {
        let instance = &termination.instance;
        tracing::info!(%instance, node = termination.drain().map(|drain| drain.node.name().as_str()), "ended");
        let Some(drain) = termination.drain() else {
            context.metrics.count_removal(None);
            let message = format!("Removed unregistered node {instance}");
            return context.events.tell(context.status_subject(), "DeleteUnregistered", message);
        };
        context.metrics.count_removal(Some(if !drain.node.is_ready() {
            "unready"
        } else if drain.was_empty() {
            "empty"
        } else {
            "underutilized"
        }));
        context.events.tell(Subject::node(&drain.node), "ScaleDown", "node removed".into());
        let (delay, journal) = (context.flags.removal.scale_down_delay_after_delete, &mut self.store.journal);
        journal.removals_paused_until =
            journal.removals_paused_until.max((delay > 0).then(|| (context.clock)().plus(delay.into())));
    }
}
