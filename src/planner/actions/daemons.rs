//! Holds each daemon pod's room on a new node by nominating it there, and evicts the pods that have taken it.

use foldhash::HashSet;

use super::agenda::{AFTER_A_WRITE, Agenda};
use super::eviction::eviction_of;
use crate::model::api::{ActionCode, Call};
use crate::model::k8s::{Object, Pod};
use crate::planner::disruption::RoomWonBack;
use crate::planner::inventory::Inventory;

/// These nominations need no memory: such a pod can be nominated only to its own node, whoever wrote that.
pub fn keep_room(inventory: &Inventory, won_back: &[RoomWonBack], agenda: &mut Agenda) {
    let snapshot = inventory.snapshot;
    let options = &snapshot.options;
    if !options.steers || !options.paused.is_empty() {
        return;
    }
    let mut shut_out: HashSet<_> = inventory.nodes.iter().flat_map(|it| &it.shut_out).map(|it| it.pod.id()).collect();
    won_back.iter().for_each(|it| _ = shut_out.remove(&it.daemon.id()));
    let new_nodes = snapshot.nodes.each().filter(|node| node.is_new(inventory.now, options.grace()) && node.is_ready());
    let new_nodes: HashSet<_> = new_nodes.map(|node| node.name()).collect();
    let mut awaited: Vec<_> = snapshot.pods.each().filter_map(|pod| Some((pod, pod.awaited_by()?))).collect();
    awaited.sort_unstable_by_key(|(pod, _)| pod.id());
    for (pod, node) in awaited {
        let (node, why) = match (shut_out.contains(&pod.id()), pod.nomination()) {
            (true, Some(_)) => (None, "other pods have taken its room"),
            (false, None) if new_nodes.contains(node) => (Some(node.clone()), "other pods must leave it its room"),
            _ => continue,
        };
        agenda.add(Call::Nominate { pod: pod.key(), node }, ActionCode::Steering, why.into());
    }
    for RoomWonBack { daemon, pods } in won_back {
        pods.iter().for_each(|pod| evict(pod, daemon, inventory, agenda));
    }
}

fn evict(pod: &Pod, daemon: &Pod, inventory: &Inventory, agenda: &mut Agenda) {
    let message = format!("evicted because it took the room of daemon pod {}, and fits another node", daemon.key());
    agenda.add(eviction_of(pod, pod.key(), inventory), ActionCode::RoomForDaemon, message);
    agenda.ask_within(AFTER_A_WRITE);
}
