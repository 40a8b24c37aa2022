//! Keeps the plan's packing for the next, and tells it to the scheduler by nominating each pod to its new Node.
//!
//! The scheduler keeps a nominated pod's room from pods of the same or a lower priority, and tries that node first. It
//! still runs every filter and binds the pod itself, so a wrong nomination costs one more attempt and nothing else.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::agenda::Agenda;
use crate::fit::nominations::{Nominated, is_open_to, is_up_for, turn};
use crate::model::api::{ActionCode, Call, Plan, limits};
use crate::model::k8s::Pod;
use crate::model::state::{Digest, Packing, Place};
use crate::model::{Text, Time};
use crate::planner::inventory::{Inventory, is_planned_node};

/// A pending pod, and where the plan puts it.
struct Placed<'p> {
    key: &'p str,
    digest: Digest,
    place: &'p Text,
    has_room_since: Option<Time>,
}

pub fn steer(plan: &Plan, inventory: &Inventory, agenda: &mut Agenda) -> Packing {
    let placed = placed_pods(plan, inventory);
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for pod in &placed {
        places.entry((pod.place, pod.has_room_since)).or_default().push(pod.digest);
    }
    let places = places.into_iter().map(|((name, has_room_since), pods)| Place {
        name: name.clone(),
        has_room_since,
        pods: pods.into_iter().collect(),
    });
    let places = places.collect();
    let stale = if inventory.snapshot.options.steers { nominate(&placed, inventory, agenda) } else { BTreeMap::new() };
    Packing {
        places,
        stale: stale.into_iter().map(|(node, pods)| (node.clone(), pods.into_iter().collect())).collect(),
        ..Packing::default()
    }
}

fn placed_pods<'p>(plan: &'p Plan, inventory: &Inventory) -> Vec<Placed<'p>> {
    let steering = &inventory.steering;
    let is_special = |pod: &Pod| pod.nomination().is_some() || !plan.fits_existing.is_empty();
    let special = inventory.pending.iter().filter(|pending| is_special(pending.pod));
    let special: HashMap<_, _> = special.map(|pending| (pending.key.as_str(), pending.pod)).collect();

    let added = plan.scale_ups.iter().flat_map(|scale_up| &scale_up.nodes);
    let added = added.flat_map(|node| node.pods.iter().map(|key| (key, &node.planned_node)));
    let upcoming = plan.fits_upcoming.iter();
    let upcoming = upcoming.filter_map(|it| Some((&it.pod, it.node.as_ref().or(it.planned_node.as_ref())?)));
    let waiting =
        upcoming.chain(added).map(|(key, place)| Placed { key, digest: Digest::of(key), place, has_room_since: None });
    let with_room = plan.fits_existing.iter().filter_map(|it| {
        let pod = special.get(it.pod.as_str())?;
        let digest = Digest::of(&it.pod);
        let last = steering.last_place(digest);
        let node = inventory.nodes[inventory.node_named(&it.node)?].node;
        // Room that was there before the pod is the scheduler's business alone.
        let is_ours =
            last.is_some() || steering.own_nomination(pod).is_some() || node.created() >= pod.metadata.created();
        let has_room_since = Some(last.and_then(|place| place.has_room_since).unwrap_or(inventory.now));
        is_ours.then_some(Placed { key: &it.pod, digest, place: &it.node, has_room_since })
    });
    let is_left_to_us =
        |it: &Placed| special.get(it.key).is_none_or(|pod| steering.schedulers_nomination(pod).is_none());
    with_room.chain(waiting).filter(is_left_to_us).take(limits::REMEMBERED_PODS).collect()
}

/// A nomination that is not as it should be.
struct Wrong<'p> {
    key: String,
    pod: &'p Pod,
    /// `None` if the pod is to have none.
    node: Option<&'p Text>,
    is_stale: bool,
}

/// Returns, by node, the pods that may have a nomination of ours to it which is no longer wanted.
fn nominate<'a>(placed: &[Placed], inventory: &Inventory<'a>, agenda: &mut Agenda) -> BTreeMap<&'a Text, Vec<Digest>> {
    let snapshot = inventory.snapshot;
    let steering = &inventory.steering;
    let placed: HashMap<_, _> = placed.iter().map(|pod| (pod.key, pod)).collect();
    let nodes: HashMap<_, _> = snapshot.nodes.each().map(|node| (node.name(), node)).collect();
    let mut stale = BTreeMap::<_, Vec<_>>::new();
    let mut nominated = Nominated::default();
    let mut wrong = Vec::new();
    let pending = snapshot.pods.each().filter(|pod| pod.is_pending() && pod.has_default_scheduler());
    for (pod, key) in pending.flat_map(|pod| pod.keys().map(move |key| (pod, key))) {
        let place = placed.get(key.as_str());
        let digest = place.map_or_else(|| Digest::of(&key), |place| place.digest);
        let is_in_force =
            |it: &&&Placed| snapshot.options.paused.is_empty() && !steering.is_given_up(it.has_room_since);
        let node = place.filter(is_in_force).map(|it| it.place).filter(|name| !is_planned_node(name));
        let own = steering.own_nomination(pod);
        // The last plan's nomination may be on its way still.
        let asked = steering.last_place(digest).map(|last| &last.name).filter(|name| !is_planned_node(name));
        for name in own.into_iter().chain(asked).filter(|name| place.is_none_or(|it| it.place != *name)) {
            stale.entry(name).or_default().push(digest);
        }
        if own == node {
            own.into_iter().for_each(|node| nominated.add(pod, node));
        } else {
            wrong.push(Wrong { key, pod, node, is_stale: own.is_some() });
        }
    }
    let is_open = |it: &Wrong| it.node.and_then(|name| nodes.get(name)).is_some_and(|node| is_open_to(node, it.pod));
    wrong.sort_by_cached_key(|it| (turn(it.pod, it.is_stale, is_open(it)), it.key.clone()));
    for it in wrong {
        let is_up = |name: &Text| nodes.get(name).is_some_and(|node| is_up_for(node, it.pod));
        let node = it.node.filter(|name| !(is_up(name) && nominated.would_block(it.pod, name)));
        let message = match node {
            Some(node) => {
                nominated.add(it.pod, node);
                "the plan puts the pod there"
            }
            None if it.is_stale => "its nomination no longer holds",
            None => continue,
        };
        agenda.add(Call::Nominate { pod: it.key, node: node.cloned() }, ActionCode::Steering, message.into());
    }
    stale
}
