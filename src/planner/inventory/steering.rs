//! Where the last plan put each pending pod, and which nominations are ours.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};

use super::existing::{self, Availability, ExistingNode};
use super::offerings::Offerings;
use super::pending::{PendingPod, SteeringTarget};
use crate::groups::ResolvedGroup;
use crate::model::api::Snapshot;
use crate::model::k8s::{Object, Pod};
use crate::model::state::{Digest, Packing, Place};
use crate::model::{MINUTE, Text, Time};

/// The scheduler tries every pod this often. A pod that it has not bound to a node with room by then is held back by
/// something that the planner cannot see, and must not keep that room from others.
const LONGEST_WAIT_WITH_ROOM: i64 = 5 * MINUTE;

pub struct Steering<'a> {
    now: Time,
    places: HashMap<Digest, &'a Place>,
    /// By namespace and name.
    with_own_nomination: HashSet<(&'a str, &'a str)>,
}

impl<'a> Steering<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, packing: &'a Packing, now: Time) -> Self {
        let places = packing.places.iter().flat_map(|place| place.pods.iter().map(move |pod| (pod, place)));
        let places: HashMap<_, _> = places.collect();
        let ready = LazyCell::new(|| {
            snapshot.nodes.each().filter(|node| node.is_ready()).map(|node| node.name()).collect::<HashSet<_>>()
        });
        let is_own = |pod: &&Pod| {
            let Some(node) = pod.nomination().filter(|_| pod.is_pending()) else { return false };
            let key = Digest::of(&pod.keys().next().unwrap_or_default());
            places.get(&key).is_some_and(|place| place.name == *node)
                || packing.stale.get(node).is_some_and(|pods| pods.contains(key))
                // The state may be lost, but the scheduler never nominates to a node that is not Ready.
                || (snapshot.options.steers && !ready.contains(node))
        };
        let with_own_nomination = snapshot.pods.each().filter(is_own).map(Pod::id).collect();
        Self { now, places, with_own_nomination }
    }

    pub fn own_nomination<'p>(&self, pod: &'p Pod) -> Option<&'p Text> {
        pod.nomination().filter(|_| self.with_own_nomination.contains(&pod.id()))
    }

    /// The node on which the scheduler is making room for the pod.
    pub fn schedulers_nomination<'p>(&self, pod: &'p Pod) -> Option<&'p Text> {
        pod.nomination().filter(|_| !self.with_own_nomination.contains(&pod.id()))
    }

    pub fn last_place(&self, pod: Digest) -> Option<&'a Place> {
        self.places.get(&pod).copied()
    }

    pub fn is_given_up(&self, has_room_since: Option<Time>) -> bool {
        has_room_since.is_some_and(|since| self.now >= since.plus(LONGEST_WAIT_WITH_ROOM))
    }

    /// A nomination may lag behind the pod's place. But if it names a Node where the state has none, it is the newer.
    fn wish(&self, pending: &PendingPod<'a>) -> Option<&'a Text> {
        let place = if self.places.is_empty() { None } else { self.last_place(Digest::of(&pending.key)) };
        let nomination = self.own_nomination(pending.pod);
        match place {
            _ if self.schedulers_nomination(pending.pod).is_some() => None,
            Some(place) if self.is_given_up(place.has_room_since) => None,
            Some(place) if !is_planned_node(&place.name) => Some(&place.name),
            _ => nomination.or(place.map(|place| &place.name)),
        }
    }
}

pub fn is_planned_node(name: &str) -> bool {
    name.contains('#')
}

/// `zone` is an index into the group's zones. No Node's name holds a `#`.
pub fn planned_node_name(group: &str, zone: usize, number: usize) -> Text {
    format!("{group}#{zone}.{number}").into()
}

fn parse_planned_node(name: &str, groups: &[ResolvedGroup], offerings: &Offerings) -> Option<SteeringTarget> {
    let (group, place) = name.rsplit_once('#')?;
    let (zone, number) = place.split_once('.')?;
    let group = groups.binary_search_by(|other| other.name().as_str().cmp(group)).ok()?;
    let offering = offerings.of(group).nth(zone.parse().ok()?)?;
    Some(SteeringTarget::Planned { number: number.parse().ok()?, offering })
}

/// A pod that is steered to a node which is gone, or takes no pods, gets no target.
pub(super) fn set_targets<'a>(
    pods: &mut [PendingPod<'a>],
    steering: &Steering<'a>,
    groups: &[ResolvedGroup],
    offerings: &Offerings,
    nodes: &[ExistingNode],
) {
    let named = groups.iter().enumerate().flat_map(|group| existing::named_upcoming(group, offerings, nodes));
    let named: HashMap<_, _> =
        named.map(|it| (it.name, SteeringTarget::Named { offering: it.offering, member: it.member })).collect();
    for pending in pods.iter_mut().filter(|pending| pending.is_real()) {
        let Some(name) = steering.wish(pending) else { continue };
        pending.target = match existing::find(nodes, name) {
            Some(node) => (nodes[node].availability != Availability::Closed).then_some(SteeringTarget::Existing(node)),
            None => named.get(name).copied().or_else(|| parse_planned_node(name, groups, offerings)),
        };
    }
}
