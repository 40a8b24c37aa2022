//! Where the last plan put each pending pod, and whether it is to be nominated there.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::model::Text;
use crate::model::api::{Call, Plan, Snapshot};
use crate::model::k8s::Pod;

/// While pods wait there is a plan every few seconds. If the last is this old, the loop has stalled.
const LIFETIME: Duration = Duration::from_secs(120);

/// What the loop and the task that nominates share.
#[derive(Default)]
pub struct Steering {
    /// `None` until the first plan.
    pub(super) places: watch::Sender<Option<Arc<Places>>>,
    /// The cluster no longer matches the last plan.
    pub drift: Notify,
}

pub struct Places {
    term: u64,
    made: Instant,
    /// By the pod's UID.
    by_pod: HashMap<Text, Place<Text>>,
    /// The UIDs of the pending daemon pods that the plan saw.
    known_daemons: HashSet<Text>,
}

#[derive(Clone, Copy)]
pub struct Place<Name> {
    /// A `node` or a `plannedNode`.
    pub name: Name,
    /// A plan has nominated the pod there, and none has taken that back.
    pub is_nominated: bool,
}

impl Steering {
    /// Makes the plan the one to steer by.
    pub fn adopt(&self, snapshot: &Snapshot, plan: &Plan, term: u64) {
        let previous = self.places_of(term);
        let asked = plan.actions.iter().filter_map(|action| match &action.call {
            Call::Nominate { pod, node } => Some((pod, node.as_ref())),
            _ => None,
        });
        let asked: HashMap<_, _> = asked.collect();
        let added = plan.scale_ups.iter().flat_map(|scale_up| &scale_up.nodes);
        let added = added.flat_map(|node| node.pods.iter().map(|key| (key, &node.planned_node, true)));
        let upcoming = plan.fits_upcoming.iter();
        let upcoming = upcoming.filter_map(|it| Some((&it.pod, it.node.as_ref().or(it.planned_node.as_ref())?, true)));
        let with_room = plan.fits_existing.iter().map(|it| (&it.pod, &it.node, false));

        let is_on = snapshot.options.steers && snapshot.options.paused.is_empty();
        let pods = if is_on { snapshot.pending_pods() } else { HashMap::default() };
        let daemons = pods.iter().filter_map(|(key, pod)| Some((key, pod.awaited_by()?, false)));
        let known_daemons = daemons.clone().map(|(key, ..)| pods[key].metadata.uid.clone()).collect();
        let by_pod = added.chain(upcoming).chain(with_room).chain(daemons).filter_map(|(key, name, is_waiting)| {
            let pod = pods.get(key).filter(|pod| pod.has_default_scheduler())?;
            let earlier = previous.as_ref().and_then(|places| places.of(pod));
            let standing = pod.actuators_nomination().or(earlier.filter(|it| it.is_nominated).map(|it| it.name));
            let is_nominated = asked.get(key).copied().unwrap_or(standing) == Some(name);
            let place = Place { name: name.clone(), is_nominated };
            (is_waiting || is_nominated || earlier.is_some()).then(|| (pod.metadata.uid.clone(), place))
        });
        let places = Places { term, made: Instant::now(), by_pod: by_pod.collect(), known_daemons };
        self.places.send_replace(Some(Arc::new(places)));
    }

    /// Places from an earlier term are void: another replica may have steered since.
    pub(super) fn places_of(&self, term: u64) -> Option<Arc<Places>> {
        self.places.borrow().clone().filter(|places| places.term == term)
    }
}

impl Places {
    /// A pod that the scheduler has nominated is left to it.
    pub fn of<'p>(&'p self, pod: &'p Pod) -> Option<Place<&'p Text>> {
        let uid = &pod.metadata.uid;
        let planned = self.by_pod.get(uid).map(|place| Place { name: &place.name, is_nominated: place.is_nominated });
        // By the time that a plan has seen it, the steered pods may have taken its room.
        let new_daemon = || pod.awaited_by().filter(|_| !self.by_pod.is_empty() && !self.known_daemons.contains(uid));
        let place = planned.or_else(|| new_daemon().map(|name| Place { name, is_nominated: true }));
        place.filter(|_| pod.nomination() == pod.actuators_nomination() && self.made.elapsed() < LIFETIME)
    }
}
