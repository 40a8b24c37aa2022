//! The writes to the API server: taints, evictions, deletion costs and statuses.

use std::sync::Arc;

use anyhow::Context as _;
use futures::StreamExt;
use futures::future::join_all;
use serde_json::Value;

use super::last_look;
use crate::actuator::context::Context;
use crate::cloud::{self, AfterTerminate, Change};
use crate::kubernetes::{Eviction, Refusal, Subject};
use crate::model::Text;
use crate::model::api::{Action, ActionCode, ActionResult, Call, Outcome, Removal};
use crate::model::k8s::{Node, Object, Pod, Taint};
use crate::words::listed;

#[derive(Clone)]
pub struct ClusterCalls {
    pub context: Arc<Context>,
    pub term: u64,
}

/// A write whose result no plan needs, since the next one sees whether it is still to be done.
pub enum Chore {
    SoftTaint { node: Node, taint: Taint, is_wanted: bool },
    Status { object: Value, message: String },
    DeletionCost { pod: Arc<Pod>, cost: Option<i32> },
}

impl ClusterCalls {
    /// The provider is asked first whether it could end the instance, so that no pod is evicted in vain.
    pub async fn begin_drain(self, id: Text, node: Node, instance: Text, removal: Removal) -> ActionResult {
        let context = &self.context;
        let Removal { node: name, node_group, moves, .. } = &removal;
        let message =
            format!("Scale-down: removing node {name}, pods to reschedule: {}", listed(moves.iter().map(|it| &it.pod)));
        context.events.tell(Subject::node(&node), "ScaleDown", message.clone());
        let reason = if moves.is_empty() { "ScaleDownEmpty" } else { "ScaleDown" };
        context.events.tell(context.status_subject(), reason, message);

        let after = AfterTerminate::from_keeps_target(removal.replace);
        let change = Change::Terminate { instance: &instance, node: Some(name), after };
        if let Err(error) = cloud::rehearse(&*context.provider, node_group, change).await {
            return ActionResult::failed(&id, "Refused", &format!("its instance could not be terminated: {error}"));
        }
        if context.check_may_write(self.term).is_err() {
            return ActionResult::new(&id, Outcome::Skipped);
        }
        self.set_drain_taint(id, node, true).await
    }

    /// A pause does not stop it: the taint guards a node that may be ended, and its lifting only takes a drain back.
    pub async fn set_drain_taint(self, id: Text, node: Node, is_wanted: bool) -> ActionResult {
        if self.context.leadership.term() != Ok(self.term) {
            return ActionResult::new(&id, Outcome::Skipped);
        }
        match self.context.cluster.set_taint(&node, &Taint::of_drain(), is_wanted).await {
            Ok(()) => ActionResult::new(&id, Outcome::Done),
            Err(error) => {
                let message = format!("cannot set or lift the drain taint of node {}: {error:#}", node.name());
                tracing::warn!(node = %node.name(), "{message}");
                ActionResult::failed(&id, "Refused", &message)
            }
        }
    }

    /// All from one node. `planned` are the pods that the plan saw there.
    pub async fn evict(
        self,
        actions: Vec<Action>,
        node: Node,
        planned: Vec<Arc<Pod>>,
        is_ending: bool,
    ) -> Vec<ActionResult> {
        let looked = match is_ending || actions.iter().all(|action| action.code == ActionCode::RoomForDaemon) {
            true => last_look::at_each_pod(&self.context, &node).await,
            false => last_look::at_drained_node(&self.context, &node, &planned).await,
        };
        let pods = looked.and_then(|pods| self.context.check_may_write(self.term).map(|()| pods));
        let pods = pods.inspect_err(|why| tracing::info!("evicting nothing from node {}: {why}", node.name()));
        let pods = pods.unwrap_or_default();
        join_all(actions.iter().map(|action| self.evict_one(action, &pods))).await
    }

    async fn evict_one(&self, action: &Action, live: &[Pod]) -> ActionResult {
        let context = &self.context;
        let skipped = ActionResult::new(&action.id, Outcome::Skipped);
        let Call::Evict { pod: key, uid, grace_period_seconds, .. } = &action.call else { return skipped };
        let is_meant = |pod: &&Pod| pod.key() == *key && uid.as_ref() == Some(&pod.metadata.uid);
        let Some(pod) = live.iter().find(is_meant) else { return skipped };
        let why = match context.cluster.evict(pod, *grace_period_seconds).await {
            Ok(Eviction::Accepted) => {
                if !pod.is_daemon() {
                    context.metrics.count_eviction(true);
                    let reason = if action.code == ActionCode::RoomForDaemon { "RoomForDaemon" } else { "ScaleDown" };
                    context.events.tell(Subject::pod(pod), reason, action.message.clone());
                }
                return ActionResult::new(&action.id, Outcome::Done);
            }
            Ok(Eviction::Refused(why)) => why,
            Err(error) => format!("{error:#}"),
        };
        ActionResult::failed(&action.id, "Refused", &why)
    }

    pub async fn do_chores(self, chores: Vec<Chore>) {
        let at_once = self.context.flags.removal.max_bulk_soft_taint_count.max(1) as usize;
        let attempts: Vec<_> = chores.into_iter().map(|chore| self.do_chore(chore)).collect();
        let results: Vec<_> = futures::stream::iter(attempts).buffer_unordered(at_once).collect().await;
        if let Some(error) = results.into_iter().find_map(Result::err) {
            tracing::warn!("{error:#}");
        }
    }

    async fn do_chore(&self, chore: Chore) -> anyhow::Result<()> {
        let cluster = &self.context.cluster;
        if self.context.leadership.term() != Ok(self.term) {
            return Ok(());
        }
        match chore {
            Chore::SoftTaint { node, taint, is_wanted } => {
                let written = cluster.set_taint(&node, &taint, is_wanted).await;
                written.map_err(|error| error.context(format!("cannot set or lift the taint {}", taint.key)))
            }
            Chore::DeletionCost { pod, .. } if self.context.cost_denials().includes(pod.metadata.namespace()) => Ok(()),
            Chore::DeletionCost { pod, cost } => {
                let answer = cluster.set_deletion_cost(&pod, cost).await.context("cannot write a deletion cost")?;
                self.context.metrics.count_deletion_cost(&answer);
                self.context.cost_denials().note(pod.metadata.namespace(), &answer);
                Ok(())
            }
            Chore::Status { object, message } => match cluster.set_status(&object).await {
                // It has changed or gone since the snapshot.
                Err(error) if Refusal::of(&error).is_some_and(|refusal| [404, 409].contains(&refusal.code)) => Ok(()),
                Err(error) => Err(error.context(format!("cannot write the status of {message}"))),
                Ok(()) => {
                    tracing::info!("{message}");
                    Ok(())
                }
            },
        }
    }
}
