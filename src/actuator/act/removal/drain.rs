//! Empties one node: taint, wait, look again, evict, and wait for the pods to go.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use foldhash::HashSet;
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::successor::{Arrival, Successor};
use crate::actuator::context::{Context, Obstacle};
use crate::cloud::{self, AfterTerminate, Change};
use crate::kubernetes::{Eviction, OwnTaint, Subject};
use crate::model::Text;
use crate::model::k8s::well_known::{DELAY_DELETION_PREFIX, EVICT_DAEMON, SAFE_TO_EVICT};
use crate::model::k8s::{Node, Object, Pod};

const POLL: Duration = Duration::from_secs(2);
const DAEMON_POLL: Duration = Duration::from_secs(1);
const SUCCESSOR_POLL: Duration = Duration::from_millis(100);
const EVICTION_RETRY: Duration = Duration::from_secs(5);
/// Beyond a pod's grace period, for the kubelet to report that it is gone.
const GRACE_MARGIN: Duration = Duration::from_secs(45);
/// A daemon pod that takes longer to stop ends with its machine.
const LONGEST_WAIT_FOR_DAEMONS: Duration = Duration::from_secs(600);
/// While the loop makes no plan, a drain stands still. After this long its node is given back.
const LONGEST_WAIT_FOR_PLAN: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Drain {
    pub node: Arc<Node>,
    pub group: Text,
    pub instance: Text,
    /// The pods that were on the node when the plan was made. The plan says nothing about any other.
    pub planned: Vec<Arc<Pod>>,
    /// By `namespace/name`, if the pods have room only in that order.
    pub order: Option<Vec<String>>,
    /// The UIDs of those that have been evicted.
    pub evicted: HashSet<Text>,
    /// It came for a target that had been given up, and goes whether or not it is Ready.
    pub is_late: bool,
    pub after: AfterTerminate,
    pub term: u64,
}

#[derive(Debug)]
pub enum Abort {
    /// The plan no longer holds. Nothing is wrong, so removals need not pause.
    Outdated(String),
    /// An evicted pod's replacement, named here, is on the same node.
    PodReturned(String),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Abort {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Obstacle> for Abort {
    fn from(obstacle: Obstacle) -> Self {
        Self::Outdated(obstacle.to_string())
    }
}

impl std::fmt::Display for Abort {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Outdated(why) => formatter.write_str(why),
            Self::PodReturned(pod) => write!(formatter, "pod {pod} was scheduled on it in place of an evicted one"),
            Self::Failed(error) => write!(formatter, "{error:#}"),
        }
    }
}

impl Drain {
    pub async fn run(&mut self, context: &Context) -> Result<(), Abort> {
        let flags = &context.flags.removal;
        let change = Change::Terminate { instance: &self.instance, after: self.after };
        let foreseen = cloud::rehearse(&*context.provider, &self.group, change).await;
        foreseen.map_err(|error| Abort::Outdated(format!("its instance could not be terminated: {error}")))?;
        context.check_may_write(self.term, &self.group)?;
        context.cluster.set_taint(&self.node, OwnTaint::Draining, true).await?;
        // A binding that the scheduler decided before it saw the taint lands within this time.
        self.pause(context, flags.node_delete_delay_after_taint).await?;

        self.evict_pods(context).await?;
        self.wait_for_pods(context).await?;
        let deadline = Instant::now() + flags.node_deletion_delay_timeout;
        let is_delayed =
            |node: Node| node.metadata.annotations.keys().any(|key| key.starts_with(DELAY_DELETION_PREFIX));
        while Instant::now() < deadline && context.cluster.node(self.node.name()).await?.is_some_and(is_delayed) {
            self.pause(context, POLL).await?;
        }
        // Daemons go last, since other pods need them for their logs, network and volumes while they shut down.
        self.evict_daemons(context).await
    }

    /// In rounds, since a disruption budget may let the pods go only one after another.
    async fn evict_pods(&mut self, context: &Context) -> Result<(), Abort> {
        let mut deadline = Instant::now() + context.flags.removal.max_pod_eviction_time;
        while !self.left_to_evict(context).await?.is_empty() {
            self.wait_for_plan(context).await?;
            let pods = self.left_to_evict(context).await?;
            context.check_may_write(self.term, &self.group)?;
            let refusals = match self.order.clone() {
                Some(order) => {
                    let before = self.evicted.len();
                    let refusals = self.evict_in_order(context, pods, &order).await?;
                    // The later pods have not been asked yet, so their time starts now.
                    if self.evicted.len() > before {
                        deadline = Instant::now() + context.flags.removal.max_pod_eviction_time;
                    }
                    refusals
                }
                None => self.evict_together(context, pods).await,
            };
            let Some((pod, why)) = refusals.first() else { break };
            if Instant::now() >= deadline {
                for (pod, why) in &refusals {
                    context.metrics.count_eviction(false);
                    let message = format!("cannot be evicted to remove node {}: {why}", self.node.name());
                    context.events.warn(Subject::pod(pod), "ScaleDownFailed", message);
                }
                return Err(anyhow!("cannot evict pod {}: {why}", pod.key()).into());
            }
            self.pause(context, EVICTION_RETRY).await?;
        }
        Ok(())
    }

    /// Returns the pods that were not evicted, and why.
    async fn evict_together(&mut self, context: &Context, pods: Vec<Pod>) -> Vec<(Pod, String)> {
        let answers = join_all(pods.iter().map(|pod| context.cluster.evict(pod, grace_seconds(context, pod)))).await;
        let mut refusals = Vec::new();
        for (pod, answer) in pods.into_iter().zip(answers) {
            match answer {
                Ok(Eviction::Accepted) => self.note_eviction(context, &pod),
                Ok(Eviction::Refused(why)) => refusals.push((pod, why)),
                Err(error) => refusals.push((pod, format!("{error:#}"))),
            }
        }
        refusals
    }

    /// Stops at the first refusal. If a successor finds no node, the drain ends, so that it can have the old one's room.
    async fn evict_in_order(
        &mut self,
        context: &Context,
        mut pods: Vec<Pod>,
        order: &[String],
    ) -> Result<Vec<(Pod, String)>, Abort> {
        let position = |pod: &Pod| order.iter().position(|key| *key == pod.key());
        pods.sort_by_cached_key(|pod| position(pod).unwrap_or(usize::MAX));
        for pod in pods {
            // The wait for the last successor was long enough for someone to protect the node or a pod.
            if !self.left_to_evict(context).await?.iter().any(|left| left.metadata.uid == pod.metadata.uid) {
                continue;
            }
            context.check_may_write(self.term, &self.group)?;
            let successor = position(&pod).and(Successor::of(context, &pod, grace_seconds(context, &pod))?);
            let key = pod.key();
            let refusals = self.evict_together(context, vec![pod]).await;
            if !refusals.is_empty() {
                return Ok(refusals);
            }
            while let Some(successor) = &successor {
                self.pause(context, SUCCESSOR_POLL).await?;
                match successor.look(context)? {
                    Arrival::Awaited => {}
                    Arrival::Over => break,
                    Arrival::Refused => {
                        return Err(Abort::Outdated(format!("the replacement of pod {key} found no node")));
                    }
                }
            }
        }
        Ok(Vec::new())
    }

    async fn left_to_evict(&self, context: &Context) -> Result<Vec<Pod>, Abort> {
        let mut pods = self.still_running(context).await?;
        pods.retain(|pod| pod.metadata.deleted.is_none() && !self.evicted.contains(&pod.metadata.uid));
        Ok(pods)
    }

    fn note_eviction(&mut self, context: &Context, pod: &Pod) {
        self.evicted.insert(pod.metadata.uid.clone());
        context.metrics.count_eviction(true);
        context.events.tell(Subject::pod(pod), "ScaleDown", format!("evicted to remove node {}", self.node.name()));
    }

    async fn wait_for_pods(&self, context: &Context) -> Result<(), Abort> {
        let mut pods = self.still_running(context).await?;
        let last_deadline = pods.iter().filter_map(|pod| pod.metadata.deleted).max();
        let grace = last_deadline.map_or(0, |deadline| capped(context, deadline.seconds_since(context.now())));
        let deadline = Instant::now() + Duration::from_secs(grace.unsigned_abs()) + GRACE_MARGIN;
        while let Some(pod) = pods.first() {
            if Instant::now() >= deadline {
                return Err(anyhow!("pod {} did not terminate in time", pod.key()).into());
            }
            self.pause(context, POLL).await?;
            pods = self.still_running(context).await?;
        }
        Ok(())
    }

    async fn evict_daemons(&self, context: &Context) -> Result<(), Abort> {
        let flags = &context.flags.removal;
        let by_default = if self.was_empty() {
            flags.daemonset_eviction_for_empty_nodes
        } else {
            flags.daemonset_eviction_for_occupied_nodes
        };
        let is_evicted = |pod: &&Pod| {
            pod.is_daemon() && pod.metadata.annotations.get(EVICT_DAEMON).map_or(by_default, |it| it == "true")
        };
        self.wait_for_plan(context).await?;
        let pods = self.look_again(context).await?;
        context.check_may_write(self.term, &self.group)?;
        let daemons: Vec<_> = pods.iter().filter(|pod| !pod.is_mirror()).filter(is_evicted).collect();
        let answers = join_all(daemons.iter().map(|pod| context.cluster.evict(pod, grace_seconds(context, pod)))).await;
        let stopping = daemons.into_iter().zip(answers).filter(|(_, answer)| matches!(answer, Ok(Eviction::Accepted)));
        // On a dead node nothing stops them.
        self.wait_for_daemons(context, stopping.map(|(pod, _)| pod).filter(|_| self.node.is_ready()).collect()).await
    }

    /// Only for these very pods: a daemon that tolerates the taint gets a new one at once.
    async fn wait_for_daemons(&self, context: &Context, mut stopping: Vec<&Pod>) -> Result<(), Abort> {
        let grace = stopping.iter().map(|pod| grace_seconds(context, pod)).max().unwrap_or(0);
        let deadline =
            Instant::now() + (Duration::from_secs(grace.unsigned_abs()) + POLL).min(LONGEST_WAIT_FOR_DAEMONS);
        while !stopping.is_empty() && Instant::now() < deadline {
            self.pause(context, DAEMON_POLL).await?;
            let left = self.look_again(context).await?;
            stopping.retain(|pod| left.iter().any(|other| other.metadata.uid == pod.metadata.uid));
        }
        Ok(())
    }

    pub fn was_empty(&self) -> bool {
        self.planned.iter().all(|pod| pod.is_node_bound())
    }

    /// The pods that ending the instance would kill.
    pub async fn still_running(&self, context: &Context) -> Result<Vec<Pod>, Abort> {
        let mut pods = self.look_again(context).await?;
        pods.retain(|pod| !pod.is_node_bound());
        Ok(pods)
    }

    /// The node's pods, live from the API server, provided that nothing has changed which the plan rested on.
    async fn look_again(&self, context: &Context) -> Result<Vec<Pod>, Abort> {
        context.check_charge(self.term, &self.group)?;
        let outdated = |why: String| Err(Abort::Outdated(why));
        match context.cluster.node(self.node.name()).await? {
            Some(node) if node.metadata.uid != self.node.metadata.uid => {
                return outdated("the Node was replaced".into());
            }
            Some(node) if !node.is_draining() => return outdated("someone removed the taint".into()),
            Some(node) if node.pinned_by().is_some() => {
                return outdated("scale-down was disabled on it".into());
            }
            Some(node) if node.is_ready() && !self.node.is_ready() && !(self.is_late && self.was_empty()) => {
                return outdated("it is Ready again".into());
            }
            Some(_) => {}
            None => return outdated("the Node is gone".into()),
        }
        let mut pods = context.cluster.pods_on(self.node.name()).await?;
        pods.retain(|pod| !pod.is_long_terminating(context.now()));
        let consent = |pod: &Pod| (pod.metadata.uid.clone(), pod.metadata.annotations.get(SAFE_TO_EVICT).cloned());
        let planned: HashSet<_> = self.planned.iter().map(|pod| consent(pod)).collect();
        match pods.iter().find(|pod| {
            pod.holding_annotation(context.now()).is_some() || !(pod.is_node_bound() || planned.contains(&consent(pod)))
        }) {
            Some(pod) if self.replaces_an_evicted_pod(pod) => Err(Abort::PodReturned(pod.key())),
            Some(pod) => outdated(format!("pod {} came or changed after the plan was made", pod.key())),
            None => Ok(pods),
        }
    }

    fn replaces_an_evicted_pod(&self, pod: &Pod) -> bool {
        let is_new = !self.planned.iter().any(|planned| planned.metadata.uid == pod.metadata.uid);
        let mut evicted = self.planned.iter().filter(|planned| self.evicted.contains(&planned.metadata.uid));
        let is_sibling = |other: &Arc<Pod>| {
            other.metadata.namespace() == pod.metadata.namespace()
                && other.metadata.controller() == pod.metadata.controller()
        };
        is_new && pod.metadata.controller().is_some() && evicted.any(is_sibling)
    }

    /// Sleeps, unless a plan objects to the removal meanwhile.
    async fn pause(&self, context: &Context, duration: Duration) -> Result<(), Abort> {
        tokio::select! {
            biased;
            why = context.objections.next(self.node.name()) => Err(Abort::Outdated(why)),
            () = sleep(duration) => Ok(()),
        }
    }

    /// Goes on only if a plan of the cluster as it is now still has a place for every pod.
    async fn wait_for_plan(&self, context: &Context) -> Result<(), Abort> {
        let objection = timeout(LONGEST_WAIT_FOR_PLAN, context.objections.fresh(self.node.name())).await;
        objection.unwrap_or(Some("no plan could be made".into())).map_or(Ok(()), |why| Err(Abort::Outdated(why)))
    }
}

fn grace_seconds(context: &Context, pod: &Pod) -> i64 {
    capped(context, pod.spec.termination_seconds.unwrap_or(30))
}

fn capped(context: &Context, seconds: i64) -> i64 {
    let cap = match context.flags.removal.max_graceful_termination_sec {
        0 => u32::MAX,
        cap => cap,
    };
    seconds.clamp(0, cap.into())
}
