//! Keeps the pods' nominations equal to their places in the last plan. The scheduler clears one at each failed attempt.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use futures::StreamExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::nomination::{LastEvents, Nomination, QUIET, WATCH_LAG};
use super::places::Places;
use crate::actuator::context::Context;
use crate::fit::nominations::{Nominated, is_open_to, is_up_for, turn};
use crate::kubernetes::{Backoff, PodWrite};
use crate::model::Text;
use crate::model::api::Snapshot;
use crate::model::k8s::Pod;
use crate::planner::is_planned_node;

/// After this many writes the order is worked out again, since a plan or a node may have come.
const BATCH: usize = 48;
const CONCURRENT_WRITES: usize = 8;
const SHORTEST_REST: Duration = Duration::from_millis(5);
/// Looking through all pods takes at most this share of the time.
const LOOKING_SHARE: u32 = 10;
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A right that is granted later takes effect within this time.
const FORBIDDEN_RETRY: Duration = Duration::from_secs(300);

/// A pod that is steered, or has a nomination to clear.
#[derive(Default)]
struct Tracked {
    /// Its namespace and name.
    key: (Text, Text),
    place: Option<Text>,
    nomination: Nomination,
}

struct Write {
    pod: Arc<Pod>,
    /// `None` clears the nomination.
    node: Option<Text>,
}

struct Nominator<'a> {
    context: &'a Context,
    /// By UID.
    tracked: HashMap<Text, Tracked>,
    /// The namespaces in which a write was last forbidden.
    forbidden: HashMap<Text, Instant>,
    backoff: Backoff,
    last: LastEvents,
    /// How many Nodes have ever joined.
    new_nodes: u64,
}

pub async fn run(context: &Context) {
    let mut places = context.steering.places.subscribe();
    let mut activity = context.cluster.activity();
    let mut nominator = Nominator {
        context,
        tracked: HashMap::default(),
        forbidden: HashMap::default(),
        backoff: Backoff::up_to(LONGEST_BACKOFF),
        last: LastEvents { clearing: Instant::now(), progress: Instant::now() },
        new_nodes: 0,
    };
    loop {
        places.mark_unchanged();
        let new_nodes = activity.borrow_and_update().new_nodes;
        let began = Instant::now();
        let was_quiet = nominator.last.clearing.elapsed() >= QUIET;
        let writes = nominator.look(new_nodes);
        if !writes.is_empty() {
            nominator.send(writes).await;
            continue;
        }
        sleep((LOOKING_SHARE * began.elapsed()).max(SHORTEST_REST)).await;
        let is_steering = !nominator.tracked.is_empty();
        let next_look = if was_quiet && nominator.last.clearing < began { WATCH_LAG } else { QUIET };
        tokio::select! {
            _ = places.changed() => {}
            Ok(()) = activity.changed(), if is_steering => {}
            () = sleep(next_look), if is_steering => {}
        }
    }
}

/// Since Kubernetes 1.35 the scheduler also nominates a pod while it waits for the pod's volumes or claims.
fn schedulers_choice(pod: &Pod) -> Option<&Text> {
    if pod.is_bound() { Some(&pod.spec.node_name) } else { pod.nomination().filter(|_| !pod.is_nominated_by_actuator) }
}

impl Nominator<'_> {
    /// Returns the next writes, and asks for a new plan if the last one is out of date.
    fn look(&mut self, new_nodes: u64) -> Vec<Write> {
        let context = self.context;
        let places = context.leadership.term().ok().and_then(|term| context.steering.places_of(term));
        let tracked: Vec<_> = self.tracked.values().map(|tracked| tracked.key.clone()).collect();
        let view = || context.cluster.view_of_unbound_pods(&tracked).ok();
        let Some((places, view)) = places.and_then(|places| Some((places, view()?))) else {
            self.tracked.clear();
            return Vec::new();
        };
        let is_outdated = self.track(&view, &places);
        let has_new_nodes = std::mem::replace(&mut self.new_nodes, new_nodes) != new_nodes;
        if has_new_nodes {
            self.last.progress = Instant::now();
        }
        if (is_outdated || has_new_nodes) && self.tracked.values().any(|it| it.place.is_some()) {
            context.steering.drift.notify_one();
        }
        self.due_writes(&view, &places)
    }

    /// Returns whether the plan is out of date: a steered pod went elsewhere, or is no longer in a sibling's way.
    fn track(&mut self, view: &Snapshot, places: &Places) -> bool {
        let mut before = std::mem::take(&mut self.tracked);
        let mut has_strayed = false;
        let mut has_bound_spread = false;
        let mut is_any_held_back = false;
        for pod in view.pods.iter() {
            let known = before.remove(&pod.metadata.uid);
            let has_spread = pod.spec.hard_spread().next().is_some();
            if let Some(chosen) = schedulers_choice(pod) {
                if let Some(place) = known.and_then(|it| it.place).filter(|_| !pod.is_daemon()) {
                    self.context.metrics.count_steered_pod(place == *chosen);
                    self.last.progress = Instant::now();
                    has_strayed |= place != *chosen;
                    has_bound_spread |= has_spread;
                }
            } else if pod.is_pending() && !self.is_forbidden(pod) {
                let place = places.of(pod);
                is_any_held_back |= has_spread && place.is_some_and(|it| !it.is_nominated && !is_planned_node(it.name));
                if place.is_some() || pod.is_nominated_by_actuator {
                    let mut nomination = known.unwrap_or_default().nomination;
                    if nomination.observe(pod) {
                        self.last.clearing = Instant::now();
                    }
                    let key = (pod.metadata.namespace().into(), pod.metadata.name.clone());
                    let place = place.map(|place| place.name.clone());
                    self.tracked.insert(pod.metadata.uid.clone(), Tracked { key, place, nomination });
                }
            }
        }
        has_strayed || (has_bound_spread && is_any_held_back)
    }

    fn is_forbidden(&self, pod: &Pod) -> bool {
        self.forbidden.get(pod.metadata.namespace()).is_some_and(|since| since.elapsed() < FORBIDDEN_RETRY)
    }

    fn due_writes(&self, view: &Snapshot, places: &Places) -> Vec<Write> {
        let mut due = Vec::new();
        let mut nominated = Nominated::default();
        for pod in view.pods.iter().filter(|pod| pod.is_pending()) {
            let Some(tracked) = self.tracked.get(&pod.metadata.uid) else { continue };
            let place = places.of(pod).filter(|place| place.is_nominated).map(|place| place.name);
            if pod.actuators_nomination() == place || tracked.nomination.is_being_written() {
                place.into_iter().for_each(|place| nominated.add(pod, place));
            } else {
                due.push((pod, place.filter(|_| !tracked.nomination.is_exhausted()), &tracked.nomination));
            }
        }
        if due.is_empty() {
            return Vec::new();
        }
        let nodes: HashMap<_, _> = view.nodes.each().map(|node| (node.name(), node)).collect();
        let node_at = |place: Option<&Text>| place.and_then(|name| nodes.get(name).copied());
        let is_open = |pod: &Pod, place: Option<&Text>| node_at(place).is_some_and(|node| is_open_to(node, pod));
        due.sort_by_cached_key(|(pod, place, _)| turn(pod, pod.is_nominated_by_actuator, is_open(pod, *place)));
        let writes = due.into_iter().filter_map(|(pod, place, nomination)| {
            let is_stale = pod.is_nominated_by_actuator;
            let is_node_up = node_at(place).is_some_and(|node| is_up_for(node, pod));
            // A daemon pod that comes before its node is up is bound at once.
            let node =
                place.filter(|node| if is_node_up { !nominated.would_block(pod, node) } else { !pod.is_daemon() });
            if !is_stale && (node.is_none() || nomination.must_wait(self.last)) {
                return None;
            }
            node.into_iter().for_each(|node| nominated.add(pod, node));
            Some(Write { pod: pod.clone(), node: node.cloned() })
        });
        writes.take(BATCH).collect()
    }

    /// Also waits for as long as the rate limit or the API server's trouble asks.
    async fn send(&mut self, writes: Vec<Write>) {
        let context = self.context;
        let began = Instant::now();
        let gap = Duration::from_secs(1) / context.flags.max_nominations_per_second.get();
        let attempts = (0..).zip(writes).map(|(index, write)| async move {
            sleep_until(began + index * gap).await;
            let result = context.cluster.nominate(&write.pod, write.node.as_deref()).await;
            (write, result)
        });
        let mut attempts = futures::stream::iter(attempts.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_WRITES);
        let mut sent = 0;
        while let Some((write, result)) = attempts.next().await {
            sent += 1;
            if let Some(backoff) = self.note(write, result) {
                drop(attempts);
                return sleep(backoff).await;
            }
        }
        sleep_until(began + sent * gap).await;
    }

    /// Returns how long to back off for, if at all.
    fn note(&mut self, Write { pod, node }: Write, result: Result<PodWrite>) -> Option<Duration> {
        self.context.metrics.count_nomination(match (&result, &node) {
            (Ok(PodWrite::Written), Some(_)) => "written",
            (Ok(PodWrite::Written), None) => "cleared",
            (Ok(PodWrite::PodChanged), _) => "outdated",
            (Ok(PodWrite::Forbidden(_)), _) => "forbidden",
            (Err(_), _) => "failed",
        });
        let tracked = self.tracked.entry(pod.metadata.uid.clone()).or_default();
        tracked.nomination.note_write(&pod, node.is_some());
        match result {
            Ok(PodWrite::Written | PodWrite::PodChanged) => {
                self.backoff.reset();
                None
            }
            Ok(PodWrite::Forbidden(why)) => {
                if self.forbidden.is_empty() {
                    tracing::warn!("pods are not steered, so a burst may take longer and cost more: {why}");
                }
                self.forbidden.retain(|_, since| since.elapsed() < FORBIDDEN_RETRY);
                self.forbidden.insert(pod.metadata.namespace().into(), Instant::now());
                // The rest of the batch is dropped, since it may be forbidden too.
                Some(Duration::ZERO)
            }
            Err(error) => {
                if !self.backoff.is_waiting() {
                    tracing::warn!("cannot nominate a pod, backing off: {error:#}");
                }
                Some(self.backoff.next_wait())
            }
        }
    }
}
