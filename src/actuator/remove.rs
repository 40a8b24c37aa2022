//! Ends machines, always by their ID: drained nodes, and instances that never joined.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;

use super::Context;
use super::drain::{Abort, Drain};
use super::journal::Ending;
use super::observe::{Observed, SETTLING};
use super::term::{Done, Term};
use crate::cloud::WriteError;
use crate::cluster::Subject;
use crate::model::{KeptCode, Node, Plan, Removal, Snapshot, Text, Time, listed};

const UNREGISTERED_AT_ONCE: usize = 3;
/// How many seconds a drained node may wait for its group to be free of other writes.
const LONGEST_QUEUE: u64 = 3 * SETTLING as u64;

/// A machine that is ready to be ended.
pub struct Termination {
    pub group: Text,
    pub instance: Text,
    /// `None` for an instance that never joined.
    pub drain: Option<Drain>,
    queued: Instant,
}

impl Term {
    pub fn keep_timers(&mut self, plan: &Plan) {
        let timers = &mut self.store.journal.unneeded_since;
        // A node that is draining keeps its timer, so that an interrupted drain starts again without a new wait.
        let leaving = plan.scale_down.kept.iter().filter(|kept| kept.code == KeptCode::Leaving);
        let leaving: Vec<_> = leaving.filter_map(|kept| timers.remove_entry(&kept.node)).collect();
        *timers = plan.scale_down.unneeded.iter().map(|it| (it.node.clone(), it.since)).chain(leaving).collect();
    }

    pub fn start_drains(&mut self, context: &Arc<Context>, observed: &[Observed], snapshot: &Snapshot, plan: &Plan) {
        let limits = &snapshot.options.scale_down;
        for removal in plan.scale_down.removals.iter().filter(|_| limits.enabled != Some(false)) {
            let Removal { node, node_group, moves, .. } = removal;
            let drain = match self.check_removal(removal, observed, snapshot) {
                Ok(drain) if !context.flags.dry_run => drain,
                result => {
                    self.log_once(result.map_or_else(
                        |why| format!("not removing node {node}: {why}"),
                        |_| format!("would remove node {node} of group {node_group}"),
                    ));
                    continue;
                }
            };
            tracing::info!(%node, group = %node_group, pods = moves.len(), "draining");
            let message = format!(
                "Scale-down: removing node {node}, pods to reschedule: {}",
                listed(moves.iter().map(|it| &it.pod))
            );
            context.events.tell(Subject::node(&drain.node), "ScaleDown", message.clone());
            context.events.tell(
                context.status_subject(),
                if moves.is_empty() { "ScaleDownEmpty" } else { "ScaleDown" },
                message,
            );
            self.removing.insert(node.clone());
            let context = context.clone();
            self.spawn(tracing::info_span!("drain", %node), async move {
                let result = drain.run(&context).await;
                Done::Drain(drain, result)
            });
        }
    }

    /// The plan is not trusted here either. The drain itself looks at the pods again.
    fn check_removal(&self, removal: &Removal, observed: &[Observed], snapshot: &Snapshot) -> Result<Drain, String> {
        let group =
            observed.iter().find(|it| it.spec.name == removal.node_group).ok_or("the plan names an unknown group")?;
        let instance =
            group.spec.alive().find(|it| it.node_name == removal.node).ok_or("it is no member of that group")?;
        let node = snapshot.nodes.iter().find(|node| *node.name() == removal.node).filter(|node| !node.is_draining());
        let node = node.filter(|_| !self.removing.contains(&removal.node)).ok_or("it is gone or draining already")?;
        let staying = group.spec.alive().filter(|it| !self.removing.contains(&it.node_name)).count() as i64;
        if let Some(why) = group.paused.as_ref().or(Some(&group.spec.scale_down.blocked).filter(|why| !why.is_empty()))
        {
            return Err(why.to_string());
        }
        if staying <= group.spec.min_size
            || snapshot.options.scale_down.max_removals.is_some_and(|most| self.removing.len() >= most as usize)
        {
            return Err("the plan is past the group's minimum, or the limit on removals".into());
        }
        let planned = snapshot.pods.iter().filter(|pod| pod.spec.node_name == removal.node).cloned().collect();
        Ok(Drain {
            node: node.clone(),
            group: group.spec.name.clone(),
            instance: instance.provider_id.clone(),
            planned,
            term: self.number,
        })
    }

    pub fn finish_drain(&mut self, context: &Context, drain: Drain, result: Result<(), Abort>) {
        match result {
            Ok(()) => self.queue(drain.group.clone(), drain.instance.clone(), Some(drain)),
            Err(abort) => self.abandon(context, &drain, abort),
        }
    }

    fn queue(&mut self, group: Text, instance: Text, drain: Option<Drain>) {
        self.terminations.push(Termination { group, instance, drain, queued: Instant::now() });
    }

    fn abandon(&mut self, context: &Context, drain: &Drain, abort: Abort) {
        let (node, journal) = (drain.node.name(), &mut self.store.journal);
        journal.unneeded_since.remove(node);
        let why = match abort {
            Abort::Outdated(why) => why,
            Abort::Failed(error) => {
                let until = (context.clock)().plus(context.flags.removal.scale_down_delay_after_failure.into());
                journal.removals_paused_until = journal.removals_paused_until.max(Some(until));
                format!("{error:#}")
            }
        };
        tracing::warn!(%node, why, "giving the node back");
        context.events.warn(Subject::node(&drain.node), "ScaleDownFailed", format!("the node stays: {why}"));
        self.give_back(drain.node.clone());
    }

    fn give_back(&mut self, node: Arc<Node>) {
        let (context, term) = (self.context.clone(), self.number);
        self.removing.insert(node.name().clone());
        self.spawn(tracing::info_span!("give_back", node = %node.name()), async move {
            // If this fails, the next loop finds the taint and tries again.
            if context.leadership.term() == Ok(term)
                && let Err(error) = context.cluster.set_draining(&node, false).await
            {
                tracing::warn!(error = format!("{error:#}"), "cannot remove the taint");
            }
            Done::GivenBack(node.name().clone())
        });
    }

    /// A member that is tainted, but that nothing is draining or ending, is left from an interrupted drain.
    pub fn undo_stray_drains(&mut self, observed: &[Observed], snapshot: &Snapshot) {
        let tainted: HashMap<_, _> =
            snapshot.nodes.iter().filter(|it| it.is_draining()).map(|it| (it.name(), it)).collect();
        for group in observed.iter().filter(|_| !tainted.is_empty()) {
            for (instance, node) in group.spec.alive().filter_map(|it| Some((it, tainted.get(&it.node_name)?))) {
                let record = self.store.journal.groups.get(&group.spec.name);
                if !self.removing.contains(node.name())
                    && record.is_none_or(|it| !it.ending.contains_key(&instance.provider_id))
                {
                    self.give_back((*node).clone());
                }
            }
        }
    }

    pub fn queue_unregistered(&mut self, context: &Context, observed: &[Observed], snapshot: &Snapshot, plan: &Plan) {
        let now = (context.clock)();
        let is_overdue = |group: &Observed, launched: Option<Time>| {
            launched.is_some_and(|at| {
                now.seconds_since(at) >= group.spec.provision_seconds.map_or(snapshot.options.provision(), i64::from)
            })
        };
        let members = || observed.iter().flat_map(|group| group.spec.alive().map(move |instance| (group, instance)));
        let joined = members().filter(|(_, instance)| !instance.node_name.is_empty()).count();
        let overdue =
            members().filter(|(group, it)| it.node_name.is_empty() && is_overdue(group, it.launched_at)).count();
        // A Node without a provider ID could be any of them.
        let matching_is_sound =
            overdue <= joined && snapshot.nodes.each().all(|node| !node.spec.provider_id.is_empty());
        if overdue > 0 && !matching_is_sound {
            self.log_once(
                "not ending instances that have no Node: most have none, or a Node lacks its provider ID".into(),
            );
        }
        let instances =
            observed.iter().flat_map(|group| group.spec.instances.iter().map(move |instance| (group, instance)));
        for (group, instance) in instances.filter(|(group, it)| it.node_name.is_empty() && group.paused.is_none()) {
            let (name, id) = (&group.spec.name, &instance.provider_id);
            let report = plan.node_groups.iter().find(|report| report.name == *name);
            let never_joined = matching_is_sound
                && is_overdue(group, instance.launched_at)
                && report.is_some_and(|it| it.unregistered.contains(id));
            let records = self.store.journal.groups.values();
            let under_way = self.terminations.len() + records.map(|record| record.ending.len()).sum::<usize>();
            let is_known = self.terminations.iter().any(|it| it.instance == *id)
                || self.store.journal.groups.get(name).is_some_and(|record| record.ending.contains_key(id));
            if !(never_joined || group.failed.contains(id))
                || is_known
                || group.spec.target_size <= Some(group.spec.min_size)
            {
                continue;
            }
            if context.flags.dry_run {
                self.log_once(format!("would end instance {id} of group {name}, which never joined"));
            } else if under_way < UNREGISTERED_AT_ONCE {
                self.queue(name.clone(), id.clone(), None);
            }
        }
    }

    /// Notes in the journal those that can be sent now: one for each group, and none while a resize may not show yet.
    pub fn choose_terminations(&mut self, context: &Context) -> Vec<Termination> {
        let mut chosen = Vec::new();
        for termination in std::mem::take(&mut self.terminations) {
            let record = self.store.journal.groups.entry(termination.group.clone()).or_default();
            if record.write.is_none()
                && !self.resizing.contains(&termination.group)
                && self.terminating.insert(termination.group.clone())
            {
                record.ending.insert(termination.instance.clone(), Ending { at: (context.clock)(), accepted: false });
                // The instance is the only sign of its group's failure, and is about to go.
                if termination.drain.is_none()
                    && record.failure.as_ref().is_none_or(|it| (context.clock)() > it.at.plus(5 * SETTLING))
                {
                    record.fail(
                        "NodeNotUsable",
                        &format!("instance {} never joined the cluster", termination.instance),
                        (context.clock)(),
                    );
                }
                chosen.push(termination);
            } else if termination.queued.elapsed().as_secs() < LONGEST_QUEUE {
                self.terminations.push(termination);
            } else if let Some(drain) = &termination.drain {
                self.abandon(context, drain, Abort::Outdated("its group keeps being resized".into()));
            }
        }
        chosen
    }

    pub fn send_termination(&mut self, termination: Termination) {
        let (context, term) = (self.context.clone(), self.number);
        self.spawn(tracing::info_span!("terminate", instance = %termination.instance), async move {
            let Termination { group, instance, drain, .. } = &termination;
            let last_look = match drain {
                Some(drain) => drain.still_running(&context).await,
                None => Ok(None),
            };
            let result = match last_look {
                Ok(None) => context.provider.terminate(group, instance, &|| context.may_write(term, group)).await,
                Ok(Some(pod)) => Err(WriteError::Stale(format!("pod {} is on the node", pod.metadata.name))),
                Err(Abort::Outdated(why)) => Err(WriteError::Stale(why)),
                Err(Abort::Failed(error)) => Err(WriteError::Unavailable(format!("{error:#}"))),
            };
            Done::Termination(Box::new(termination), result)
        });
    }

    pub fn finish_termination(&mut self, context: &Context, termination: Termination, result: Result<(), WriteError>) {
        let Termination { group, instance, drain, .. } = termination;
        self.terminating.remove(&group);
        let record = self.store.journal.groups.entry(group.clone()).or_default();
        match result {
            Ok(()) => {
                record.ending.entry(instance.clone()).and_modify(|ending| ending.accepted = true);
                self.announce_removal(context, &instance, drain.as_ref());
            }
            // The journal holds the node until reads tell. If the instance is still there then, it is given back.
            Err(error @ WriteError::Unknown(_)) => {
                tracing::warn!(%instance, %error, "the instance may or may not have been ended")
            }
            Err(error) => {
                record.ending.remove(&instance);
                return match (&drain, error) {
                    (Some(drain), WriteError::Stale(why)) => self.abandon(context, drain, Abort::Outdated(why)),
                    (Some(drain), error) => self.abandon(context, drain, Abort::Failed(error.into())),
                    (None, error) => self.log_once(format!("cannot end instance {instance}: {error}")),
                };
            }
        }
        drain.map(|drain| self.removing.remove(drain.node.name()));
    }

    fn announce_removal(&mut self, context: &Context, instance: &Text, drain: Option<&Drain>) {
        tracing::info!(%instance, node = drain.map(|drain| drain.node.name().as_str()), "ended");
        let Some(drain) = drain else {
            context.metrics.count_removal(None);
            return context.events.tell(
                context.status_subject(),
                "DeleteUnregistered",
                format!("Removed unregistered node {instance}"),
            );
        };
        let is_empty = drain.planned.iter().all(|pod| pod.is_node_bound());
        context.metrics.count_removal(Some(if !drain.node.is_ready() {
            "unready"
        } else if is_empty {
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
