//! Empties one node: taint, wait, look again, evict, and wait for the pods to go.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use foldhash::HashSet;
use futures::future::{join_all, try_join_all};
use tokio::time::{Instant, sleep};

use super::Context;
use crate::cluster::{Eviction, Subject};
use crate::model::well_known::{DELAY_DELETION_PREFIX, EVICT_DAEMON, SAFE_TO_EVICT, SCALE_DOWN_DISABLED};
use crate::model::{Node, Object, Pod, Text};

const POLL: Duration = Duration::from_secs(2);
const EVICTION_RETRY: Duration = Duration::from_secs(5);
/// Beyond a pod's grace period, for the kubelet to report that it is gone.
const GRACE_MARGIN: Duration = Duration::from_secs(45);

#[derive(Clone, Debug)]
pub struct Drain {
    pub node: Arc<Node>,
    pub group: Text,
    pub instance: Text,
    /// The pods that were on the node when the plan was made. The plan says nothing about any other.
    pub planned: Vec<Arc<Pod>>,
    pub term: u64,
}

#[derive(Debug)]
pub enum Abort {
    /// The plan no longer holds. Nothing is wrong, so removals need not pause.
    Outdated(String),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Abort {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl Drain {
    pub async fn run(&self, context: &Context) -> Result<(), Abort> {
        let flags = &context.flags.removal;
        self.check_permit(context)?;
        context.cluster.set_draining(&self.node, true).await?;
        // A binding that the scheduler decided before it saw the taint lands within this time.
        sleep(flags.node_delete_delay_after_taint).await;

        let (daemons, pods): (Vec<_>, Vec<_>) =
            self.look_again(context).await?.into_iter().partition(Pod::is_node_bound);
        try_join_all(pods.iter().filter(|pod| pod.metadata.deleted.is_none()).map(|pod| self.evict(context, pod)))
            .await?;
        let grace = |pod: &Pod| match pod.metadata.deleted {
            Some(deadline) => {
                deadline.seconds_since((context.clock)()).clamp(0, flags.max_graceful_termination_sec.into())
            }
            None => grace_seconds(context, pod),
        };
        let longest = Duration::from_secs(pods.iter().map(grace).max().unwrap_or(0).unsigned_abs());
        let deadline = Instant::now() + longest + GRACE_MARGIN;
        while let Some(pod) = self.still_running(context).await? {
            if Instant::now() >= deadline {
                return Err(anyhow!("pod {} did not end in time", pod.key()).into());
            }
            sleep(POLL).await;
        }

        let deadline = Instant::now() + flags.node_deletion_delay_timeout;
        let is_delayed =
            |node: Node| node.metadata.annotations.keys().any(|key| key.starts_with(DELAY_DELETION_PREFIX));
        while Instant::now() < deadline && context.cluster.node(self.node.name()).await?.is_some_and(is_delayed) {
            sleep(POLL).await;
        }
        // Daemons go last, since other pods need them for their logs, network and volumes while they shut down.
        let by_default = if pods.is_empty() {
            flags.daemonset_eviction_for_empty_nodes
        } else {
            flags.daemonset_eviction_for_occupied_nodes
        };
        let is_evicted = |pod: &&Pod| {
            !pod.is_mirror() && pod.metadata.annotations.get(EVICT_DAEMON).map_or(by_default, |it| it == "true")
        };
        self.check_permit(context)?;
        join_all(daemons.iter().filter(is_evicted).map(|pod| context.cluster.evict(pod, grace_seconds(context, pod))))
            .await;
        Ok(())
    }

    /// A pod that ending the machine would kill.
    pub async fn still_running(&self, context: &Context) -> Result<Option<Pod>, Abort> {
        let mut pods = self.look_again(context).await?.into_iter();
        Ok(pods.find(|pod| !pod.is_node_bound()))
    }

    /// The node's pods, live from the API server, provided that nothing has changed which the plan rested on.
    async fn look_again(&self, context: &Context) -> Result<Vec<Pod>, Abort> {
        self.check_permit(context)?;
        let outdated = |why: String| Err(Abort::Outdated(why));
        match context.cluster.node(self.node.name()).await? {
            Some(node) if node.metadata.uid != self.node.metadata.uid => {
                return outdated("the Node was replaced".into());
            }
            Some(node) if !node.is_draining() => return outdated("someone removed the taint".into()),
            Some(node) if node.metadata.annotations.is(SCALE_DOWN_DISABLED, "true") => {
                return outdated("scale-down was disabled on it".into());
            }
            Some(node) if node.is_ready() && !self.node.is_ready() => return outdated("it is Ready again".into()),
            Some(_) => {}
            None => return outdated("the Node is gone".into()),
        }
        let mut pods = context.cluster.pods_on(self.node.name()).await?;
        pods.retain(|pod| !pod.is_long_terminating((context.clock)()));
        let consent = |pod: &Pod| (pod.metadata.uid.clone(), pod.metadata.annotations.get(SAFE_TO_EVICT).cloned());
        let planned: HashSet<_> = self.planned.iter().map(|pod| consent(pod)).collect();
        match pods
            .iter()
            .find(|pod| pod.forbids_eviction() || !(pod.is_node_bound() || planned.contains(&consent(pod))))
        {
            Some(pod) => outdated(format!("pod {} came or changed after the plan was made", pod.key())),
            None => Ok(pods),
        }
    }

    async fn evict(&self, context: &Context, pod: &Pod) -> Result<(), Abort> {
        let deadline = Instant::now() + context.flags.removal.max_pod_eviction_time;
        loop {
            self.check_permit(context)?;
            let refusal = match context.cluster.evict(pod, grace_seconds(context, pod)).await {
                Ok(Eviction::Accepted) => break,
                Ok(Eviction::Refused(why)) => why,
                Err(error) => format!("{error:#}"),
            };
            if Instant::now() >= deadline {
                context.metrics.count_eviction(false);
                return Err(anyhow!("cannot evict pod {}: {refusal}", pod.key()).into());
            }
            sleep(EVICTION_RETRY).await;
            // Its owner may have pinned it meanwhile, or it may be gone.
            if !self.look_again(context).await?.iter().any(|other| other.metadata.uid == pod.metadata.uid) {
                return Ok(());
            }
        }
        context.metrics.count_eviction(true);
        context.events.tell(Subject::pod(pod), "ScaleDown", format!("evicted to remove node {}", self.node.name()));
        Ok(())
    }

    fn check_permit(&self, context: &Context) -> Result<(), Abort> {
        if context.may_write(self.term, &self.group) {
            Ok(())
        } else {
            Err(Abort::Outdated("the Lease is lost, or scaling is paused".into()))
        }
    }
}

fn grace_seconds(context: &Context, pod: &Pod) -> i64 {
    pod.spec.termination_seconds.unwrap_or(30).clamp(0, context.flags.removal.max_graceful_termination_sec.into())
}
