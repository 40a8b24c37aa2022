//! Starts the drains that a plan asks for, and gives back the nodes whose drain ends early.

use std::sync::Arc;

use foldhash::HashMap;

use super::Context;
use super::drain::{Abort, Drain};
use super::journal::Unanswered;
use super::observe::{Observed, SETTLING};
use super::term::{Done, Term};
use super::terminate::Reason;
use crate::kubernetes::Subject;
use crate::model::api::{InstanceState, KeptCode, Plan, Removal, Snapshot};
use crate::model::k8s::Node;
use crate::model::{Text, Time};
use crate::words::listed;

impl Term {
    /// Journals what the planner needs to be told again.
    pub fn remember(&mut self, plan: &Plan) {
        let journal = &mut self.store.journal;
        // A node that is draining keeps its timer, so that an interrupted drain starts again without a new wait.
        let leaving = plan.scale_down.kept.iter().filter(|kept| kept.code == KeptCode::Leaving);
        let leaving = leaving.filter_map(|kept| Some((kept.node.as_str(), journal.unneeded_since.get(&kept.node)?)));
        let unneeded = plan.scale_down.unneeded.iter().map(|it| (it.node.as_str(), it.since));
        journal.unneeded_since = unneeded.chain(leaving).collect();
        journal.bought_in_vain.clone_from(&plan.bought_in_vain);
        for report in &plan.node_groups {
            journal
                .groups
                .entry(report.name.clone())
                .and_modify(|record| record.join_failed_at = report.join_failed_at);
        }
    }

    pub fn start_drains(&mut self, context: &Arc<Context>, observed: &[Observed], snapshot: &Snapshot, plan: &Plan) {
        let limits = &snapshot.options.scale_down;
        for removal in plan.scale_down.removals.iter().filter(|_| limits.enabled != Some(false)) {
            let Removal { node, node_group, moves, .. } = removal;
            let mut drain = match self.check_removal(removal, observed, snapshot) {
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
        if self.has_write_in_doubt(&group.spec.name) {
            return Err("a write to its group got no answer, and may still land".into());
        }
        // A late arrival has no timer that a failed removal would restart.
        if instance.late && self.failed_lately(&instance.provider_id) {
            return Err("its last removal failed a moment ago".into());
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
            evicted: Default::default(),
            is_late: instance.late,
            term: self.number,
        })
    }

    pub fn finish_drain(&mut self, context: &Context, drain: Drain, result: Result<(), Abort>) {
        match result {
            Ok(()) => self.queue(drain.group.clone(), drain.instance.clone(), Reason::Drained(drain)),
            Err(abort) => self.abandon(context, &drain, abort),
        }
    }

    pub fn abandon(&mut self, context: &Context, drain: &Drain, abort: Abort) {
        self.note_failure(&drain.instance);
        let (node, journal, why) = (drain.node.name(), &mut self.store.journal, abort.to_string());
        journal.unneeded_since.remove(node);
        match abort {
            Abort::Outdated(_) => {}
            Abort::PodReturned(pod) => _ = journal.returned_pods.insert(pod.into(), (context.clock)()),
            Abort::Failed(_) => {
                let until = (context.clock)().plus(context.flags.removal.scale_down_delay_after_failure.into());
                journal.removals_paused_until = journal.removals_paused_until.max(Some(until));
            }
        }
        tracing::warn!(%node, why, "giving the node back");
        context.events.warn(Subject::node(&drain.node), "ScaleDownFailed", format!("the node stays: {why}"));
        self.give_back(drain.node.clone());
    }

    fn give_back(&mut self, node: Arc<Node>) {
        self.set_taint(node, false);
    }

    fn set_taint(&mut self, node: Arc<Node>, draining: bool) {
        let (context, term) = (self.context.clone(), self.number);
        self.removing.insert(node.name().clone());
        self.spawn(tracing::info_span!("set_taint", node = %node.name(), draining), async move {
            let result = match context.leadership.term() == Ok(term) {
                true => context.cluster.set_draining(&node, draining).await,
                false => Ok(()),
            };
            Done::Taint(node.name().clone(), result)
        });
    }

    /// After a failure, a later loop finds the taint wrong and tries again.
    pub fn finish_taint(&mut self, node: &Text, result: anyhow::Result<()>) {
        self.removing.remove(node);
        if let Err(error) = result {
            tracing::warn!(%node, error = format!("{error:#}"), "cannot change the taint");
            self.note_failure(node);
        }
    }

    /// Outside a drain, a member must have the taint if a write that is under way could end it. Any other that has
    /// it is left from an interrupted drain.
    pub fn correct_taints(&mut self, observed: &[Observed], snapshot: &Snapshot) {
        let nodes: HashMap<_, _> = snapshot.nodes.iter().map(|node| (node.name(), node)).collect();
        for spec in observed.iter().map(|group| &group.spec) {
            let members = spec.alive().count() as i64;
            for (instance, node) in spec.instances.iter().filter_map(|it| Some((it, *nodes.get(&it.node_name)?))) {
                let record = self.store.journal.groups.get(&spec.name);
                let is_ending = record.is_some_and(|record| record.ending.contains_key(&instance.provider_id));
                // The target is no guide here: for a while it is taken to be the size that was sent.
                let lowering = record.and_then(|it| it.unanswered.as_ref()).filter(|it| it.size < members);
                let is_at_risk = is_ending || lowering.is_some_and(|resize| node.created() >= earliest_try(resize));
                let is_wrong = match is_at_risk {
                    true => !node.is_draining(),
                    false => node.is_draining() && instance.state != InstanceState::Terminating,
                };
                if is_wrong && !self.removing.contains(node.name()) && !self.failed_lately(node.name()) {
                    self.set_taint(node.clone(), is_at_risk);
                }
            }
        }
    }
}

/// A resize is sent again only within two minutes of its first try.
fn earliest_try(resize: &Unanswered) -> Time {
    if resize.repeated { resize.at.plus(-2 * SETTLING) } else { resize.at }
}
