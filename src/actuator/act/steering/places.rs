//! Where the last plan put each pending pod.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::fit::requests;
use crate::model::Text;
use crate::model::api::{Plan, Snapshot};
use crate::model::k8s::{Node, Pod};

/// The scheduler tries every pod this often. A pod that it has not bound to a node with room by then is held back by
/// something that the planner cannot see, and must not keep that room from others.
const LONGEST_WAIT_WITH_ROOM: Duration = Duration::from_secs(300);
/// While pods wait there is a plan every few seconds. If the last is this old, the loop has stalled.
const LIFETIME: Duration = Duration::from_secs(120);
/// The ratio of a general-purpose machine.
const BYTES_PER_MILLICORE: i64 = (4 << 30) / 1000;

pub struct Places {
    pub term: u64,
    nominates: bool,
    made: Instant,
    /// By the pod's UID.
    by_pod: HashMap<Text, Place>,
}

pub struct Place {
    /// A `node` or a `plannedNode`.
    pub name: Text,
    pub is_node: bool,
    /// Since when the scheduler could have bound the pod.
    pub has_room_since: Option<Instant>,
    /// Accelerators, and then CPU or memory, whichever the pod takes more of.
    pub size: (i64, i64),
}

impl Place {
    fn new(pod: &Pod, name: &Text, is_node: bool) -> Self {
        let requests = requests::of_pod(pod);
        let size = (requests.accelerators(), requests.cpu().max(requests.memory() / BYTES_PER_MILLICORE));
        Self { name: name.clone(), is_node, has_room_since: None, size }
    }

    fn is_given_up(&self) -> bool {
        self.has_room_since.is_some_and(|since| since.elapsed() >= LONGEST_WAIT_WITH_ROOM)
    }
}

impl Places {
    pub fn of(snapshot: &Snapshot, plan: &Plan, previous: Option<&Self>, term: u64, nominates: bool) -> Self {
        let pods = snapshot.pending_pods();
        let mut by_pod = HashMap::default();
        let steerable = |key: &String| pods.get(key).copied().filter(|pod| pod.has_default_scheduler());

        let added = plan.scale_ups.iter().flat_map(|scale_up| &scale_up.nodes);
        let added = added.flat_map(|node| node.pods.iter().map(|key| (key, Some(&node.planned_node), false)));
        let upcoming = plan.fits_upcoming.iter();
        let upcoming = upcoming.map(|it| (&it.pod, it.node.as_ref().or(it.planned_node.as_ref()), it.node.is_some()));
        for (key, place, is_node) in added.chain(upcoming) {
            if let Some((pod, place)) = steerable(key).zip(place) {
                by_pod.insert(pod.metadata.uid.clone(), Place::new(pod, place, is_node));
            }
        }

        let nodes: HashMap<_, &Node> = match plan.fits_existing.is_empty() {
            true => HashMap::default(),
            false => snapshot.nodes.each().map(|node| (node.name(), node)).collect(),
        };
        for (pod, node) in plan.fits_existing.iter().filter_map(|it| steerable(&it.pod).zip(nodes.get(&it.node))) {
            // Room that was there before the pod is the scheduler's business alone.
            if !pod.steered_to.is_empty() || node.created() >= pod.metadata.created() {
                let since = previous.and_then(|it| it.by_pod.get(&pod.metadata.uid)?.has_room_since);
                let has_room_since = Some(since.unwrap_or_else(Instant::now));
                by_pod.insert(pod.metadata.uid.clone(), Place { has_room_since, ..Place::new(pod, node.name(), true) });
            }
        }
        Self { term, nominates, made: Instant::now(), by_pod }
    }

    fn of_pod(&self, pod: &Pod) -> Option<&Place> {
        let place = self.by_pod.get(&pod.metadata.uid);
        place.filter(|place| !place.is_given_up() && pod.schedulers_nomination().is_none())
    }

    /// Whether pods are nominated to these places. If not, the nominations that they have are cleared.
    pub fn are_in_force(&self) -> bool {
        self.nominates && self.made.elapsed() < LIFETIME
    }

    /// The place that the scheduler is to be told about.
    pub fn to_nominate(&self, pod: &Pod) -> Option<&Place> {
        self.of_pod(pod).filter(|_| self.are_in_force())
    }

    /// A pod's nomination may lag behind its place, and is then left out, or it would pass for the scheduler's.
    pub fn enter_into(&self, snapshot: &mut Snapshot) {
        for pod in snapshot.pods.iter_mut().filter(|pod| pod.is_pending()) {
            let place = self.of_pod(pod).map(|place| place.name.clone()).unwrap_or_default();
            if pod.steered_to != place {
                let pod = Arc::make_mut(pod);
                pod.steered_to = place;
                pod.status.nominated_node = Text::default();
            }
        }
    }
}
