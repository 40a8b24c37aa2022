//! One unbroken stretch of leadership. Dropping it ends its tasks; the journal has what must outlast it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use futures::FutureExt;
use tokio::task::JoinSet;
use tracing::{Instrument, info_span};

use super::cloud_call::CloudCall;
use super::cluster_calls::{Chore, ClusterCalls};
use super::write_queue::WriteQueue;
use crate::actuator::context::Context;
use crate::actuator::journal::{Journal, Store};
use crate::actuator::report::decisions::Once;
use crate::actuator::report::history::Decision;
use crate::actuator::report::plan_events::tell_of_cancelled_drain;
use crate::cloud::WriteError;
use crate::model::Text;
use crate::model::api::{Action, ActionCode, ActionResult, Call, Outcome, Removal, Snapshot};
use crate::model::k8s::well_known::DRAINING;
use crate::model::k8s::{CapacityBuffer, Object};
use crate::model::state::Change;
use crate::planner::Checks;

/// A task does no more than this many chores, so that it does not go on by a plan that is long out of date.
const MOST_CHORES: usize = 200;

pub struct Term {
    calls: ClusterCalls,
    store: Store,
    /// Its writes are in the queue.
    pub journal: Journal,
    queue: WriteQueue,
    tasks: JoinSet<Done>,
    /// At most one task.
    chores: JoinSet<()>,
    refusals: Once,
}

/// A task has ended.
pub enum Done {
    Cloud(Box<CloudCall>, Result<(), WriteError>),
    Cluster(Vec<ActionResult>),
    Panicked,
}

/// The actions that are done in batches.
#[derive(Default)]
struct Batches {
    /// By node.
    evictions: BTreeMap<Text, Vec<Action>>,
    /// By the pod's UID.
    costs: HashMap<Text, Option<i32>>,
    chores: Vec<Chore>,
}

impl Term {
    pub async fn begin(context: &Arc<Context>, number: u64) -> Result<Self> {
        let (store, mut journal) = Store::load(&*context.cluster, context.now()).await?;
        let queue = WriteQueue::new(context, std::mem::take(&mut journal.writes));
        let calls = ClusterCalls { context: context.clone(), term: number };
        Ok(Self {
            calls,
            store,
            journal,
            queue,
            tasks: JoinSet::new(),
            chores: JoinSet::new(),
            refusals: Once::default(),
        })
    }

    pub fn number(&self) -> u64 {
        self.calls.term
    }

    pub fn observe(&mut self, snapshot: &Snapshot) {
        self.queue.observe(snapshot);
    }

    pub fn could_lose_an_instance(&self) -> bool {
        self.queue.could_lose_an_instance()
    }

    /// Stores the plan's state, and only then starts its actions. After an error the term must end.
    pub async fn deliver(&mut self, Decision { snapshot, plan }: &Decision) -> Result<()> {
        self.journal.state = plan.state.clone();
        self.journal.results.clear();
        if self.calls.context.flags.dry_run {
            return Ok(());
        }
        let checks = Checks::new(snapshot, plan);
        let mut for_cluster = Vec::new();
        self.refusals.begin_cycle();
        for action in &plan.actions {
            let verdict = checks.check(action).and_then(|()| self.check_taint(action, &checks));
            match (verdict, CloudCall::of(action, snapshot)) {
                (Ok(()), Some(call)) => self.queue.push(call, plan),
                (Ok(()), None) => for_cluster.push(action),
                (Err(why), _) => {
                    if self.refusals.is_news(why.clone()) {
                        tracing::warn!("not doing what the plan asks for ({}): {why}", action.message);
                    }
                    self.journal.results.push(ActionResult::new(&action.id, Outcome::Skipped));
                }
            }
        }
        self.commit().await?;
        let mut batches = Batches::default();
        for action in for_cluster {
            self.start(action, &checks, &plan.scale_down.removals, &mut batches);
        }
        self.start_batches(batches, &checks, snapshot);
        Ok(())
    }

    /// Only the actuator's own writes tell whether a node may be ended.
    fn check_taint(&self, action: &Action, checks: &Checks) -> Result<(), String> {
        match &action.call {
            Call::Untaint { node, taint } if taint.key == DRAINING && self.could_end(node, checks) => {
                Err("a write that is under way could end the node".into())
            }
            Call::Taint { node, .. } if action.code == ActionCode::MayBeEnded && !self.could_end(node, checks) => {
                Err("no write that is under way could end the node".into())
            }
            _ => Ok(()),
        }
    }

    fn could_end(&self, node: &Text, checks: &Checks) -> bool {
        let member = checks.member(node).zip(checks.node(node));
        member.is_some_and(|((group, instance), node)| self.queue.could_end(group, &instance.provider_id, node))
    }

    /// `None` for a nomination, which steering takes from the plan by itself.
    fn start(&mut self, action: &Action, checks: &Checks, removals: &[Removal], batches: &mut Batches) -> Option<()> {
        let calls = self.calls.clone();
        let is_wanted = matches!(action.call, Call::Taint { .. });
        match &action.call {
            Call::Taint { node, taint } | Call::Untaint { node, taint } if taint.key != DRAINING => {
                let (node, taint) = (checks.node(node)?.clone(), taint.clone());
                batches.chores.push(Chore::SoftTaint { node, taint, is_wanted });
            }
            Call::Taint { node: name, .. } if action.code != ActionCode::MayBeEnded => {
                let ((group, instance), node) = checks.member(name).zip(checks.node(name))?;
                let plan = calls.context.history().next_number();
                tracing::info!(node = %name, group = %group.name, plan, "removing {}", action.message);
                let removal = removals.iter().find(|removal| removal.node == *name)?.clone();
                let drain = calls.begin_drain(action.id.clone(), node.clone(), instance.provider_id.clone(), removal);
                self.spawn(drain.instrument(info_span!("drain", node = %name)));
            }
            Call::Taint { node, .. } | Call::Untaint { node, .. } => {
                let write = calls.set_drain_taint(action.id.clone(), checks.node(node)?.clone(), is_wanted);
                self.spawn(write.instrument(info_span!("set_taint", %node)));
            }
            Call::Evict { node, .. } => batches.evictions.entry(node.clone()).or_default().push(action.clone()),
            Call::SetDeletionCost { uid, cost, .. } => _ = batches.costs.insert(uid.clone()?, *cost),
            Call::UpdateStatus { object } => {
                let writes_buffers = calls.context.flags.demand.capacity_buffer_controller_enabled;
                if writes_buffers || object["kind"] != CapacityBuffer::KIND {
                    batches.chores.push(Chore::Status { object: object.clone(), message: action.message.clone() });
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn spawn(&mut self, call: impl Future<Output = ActionResult> + Send + 'static) {
        self.tasks.spawn(call.map(|result| Done::Cluster(vec![result])));
    }

    fn start_batches(
        &mut self,
        Batches { evictions, costs, mut chores }: Batches,
        checks: &Checks,
        snapshot: &Snapshot,
    ) {
        for (name, actions) in evictions {
            let Some(node) = checks.node(&name) else { continue };
            let planned = snapshot.pods.iter().filter(|pod| pod.spec.node_name == name).cloned().collect();
            let evicting =
                self.calls.clone().evict(actions, node.clone(), planned, checks.has_notice(&name)).map(Done::Cluster);
            self.tasks.spawn(evicting.instrument(info_span!("evict", node = %name)));
        }
        let pods = snapshot.pods.iter().filter(|_| !costs.is_empty());
        chores.extend(
            pods.filter_map(|pod| Some(Chore::DeletionCost { cost: *costs.get(&pod.metadata.uid)?, pod: pod.clone() })),
        );
        while self.chores.try_join_next().is_some() {}
        if self.chores.is_empty() && !chores.is_empty() {
            chores.truncate(MOST_CHORES);
            self.chores.spawn(self.calls.clone().do_chores(chores).instrument(info_span!("chores")));
        }
    }

    /// Saves the journal, and only then sends the writes that it announces.
    async fn commit(&mut self) -> Result<()> {
        let ClusterCalls { context, term } = &self.calls;
        let due = self.queue.take_due(&mut self.journal.results);
        let mut journal = self.journal.clone();
        self.queue.enter_into(&mut journal);
        ensure!(context.leadership.term() == Ok(*term), "the Lease was lost");
        self.store.save(&*context.cluster, journal).await?;
        for (call, first_tried_at) in due {
            let ClusterCalls { context, term } = self.calls.clone();
            let span = match &call.change {
                Change::Resize { from, to } => info_span!("resize", group = %call.group, from, to),
                Change::Terminate { instance, .. } => info_span!("terminate", %instance),
            };
            let sending = async move {
                let answer = call.send(&context, term, first_tried_at).await;
                Done::Cloud(call.into(), answer)
            };
            self.tasks.spawn(sending.instrument(span));
        }
        Ok(())
    }

    /// Waits for a task to end. Safe to cancel.
    pub async fn next_done(&mut self) -> Done {
        match self.tasks.join_next().await {
            Some(done) => done.unwrap_or(Done::Panicked),
            None => std::future::pending().await,
        }
    }

    /// After an error the term must end.
    pub async fn finish(&mut self, done: Done) -> Result<()> {
        match done {
            Done::Cloud(call, answer) => {
                self.queue.finish(&call, &answer, &mut self.journal.results);
                return self.commit().await;
            }
            // A later snapshot shows what became of these, so they need not outlast a crash.
            Done::Cluster(results) => self.journal.results.extend(results),
            Done::Panicked => anyhow::bail!("a task has panicked"),
        }
        Ok(())
    }

    /// For when no plan can be had: the last one's drains must not keep their nodes from work. Returns whether all went.
    pub async fn give_nodes_back(&self, Decision { snapshot, plan }: &Decision) -> bool {
        let checks = Checks::new(snapshot, plan);
        let drains = plan.scale_down.drains.iter().filter(|drain| !self.could_end(&drain.node, &checks));
        let mut is_done = true;
        for node in drains.filter_map(|drain| checks.node(&drain.node)) {
            let result = self.calls.clone().set_drain_taint(Text::default(), node.clone(), false).await;
            if result.outcome == Outcome::Done {
                tell_of_cancelled_drain(&self.calls.context, node, "no plan could be made");
            }
            is_done &= result.outcome == Outcome::Done;
        }
        is_done
    }
}
