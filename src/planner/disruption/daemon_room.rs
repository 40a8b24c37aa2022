//! Wins a daemon's room back from pods that slipped into it as their node opened, if those can run elsewhere at once.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::budgets::Budgets;
use super::pods::{Fate, fate};
use crate::cancel;
use crate::fit::{Amounts, Cluster, NodeId, ShapeId};
use crate::model::api::ScaleDown;
use crate::model::k8s::{Object, Pod};
use crate::planner::inventory::{Availability, ExistingNode, Inventory, ShutOutDaemon};
use crate::planner::tuning;

pub struct RoomWonBack<'a> {
    pub daemon: &'a Pod,
    /// To be evicted.
    pub pods: Vec<&'a Pod>,
}

/// `cluster` holds every pod that the plan has placed, and gets the evicted pods' successors too.
pub fn win_back_room<'a>(
    inventory: &Inventory<'a>,
    cluster: &mut Cluster,
    scale_down: &ScaleDown,
) -> Vec<RoomWonBack<'a>> {
    let options = &inventory.snapshot.options;
    // Only a nomination keeps the room for the daemon. The pods of a drain that begins now are not in the cluster yet.
    let is_on = options.steers
        && !options.only_steers
        && options.paused.is_empty()
        && options.scale_down.enabled != Some(false)
        && scale_down.removals.iter().all(|removal| removal.moves.is_empty());
    let shut_out = inventory.nodes.iter().enumerate().filter(|(_, it)| is_on && may_lose_pods(inventory, it));
    let shut_out = shut_out.filter_map(|(node, existing)| {
        Some((node, existing.shut_out.iter().find(|daemon| was_expected(inventory, daemon, existing))?))
    });
    let shut_out: Vec<_> = shut_out.take(tuning::SHUT_OUT_DAEMONS).collect();
    if shut_out.is_empty() {
        return Vec::new();
    }
    let going: HashSet<_> = scale_down.removals.iter().map(|removal| &removal.node).collect();
    let stays = |it: &ExistingNode| it.availability == Availability::Ready && !going.contains(it.node.name());
    let receivers = (0..inventory.nodes.len()).filter(|node| stays(&inventory.nodes[*node])).collect();
    let mut search = Search { inventory, cluster, budgets: Budgets::new(inventory), receivers };
    let won = shut_out
        .into_iter()
        .map(|(node, daemon)| RoomWonBack { daemon: daemon.pod, pods: search.pods_in_the_way(node, daemon) });
    won.filter(|it| !it.pods.is_empty()).collect()
}

fn may_lose_pods(inventory: &Inventory, existing: &ExistingNode) -> bool {
    !existing.shut_out.is_empty()
        && existing.node.is_new(inventory.now, inventory.snapshot.options.grace())
        && existing.node.pinned_by().is_none()
        && existing.group.map(|group| &inventory.groups[group]).is_some_and(|group| {
            let obstacles = [&group.spec.paused, &group.spec.unusable, &group.spec.scale_down.blocked];
            obstacles.iter().all(|why| why.is_empty()) && group.empty_only().is_none()
        })
}

/// A daemon set that came after the node was not planned for, and takes no pod's room.
fn was_expected(inventory: &Inventory, daemon: &ShutOutDaemon, existing: &ExistingNode) -> bool {
    let id = daemon.pod.daemon_set().map(|name| (daemon.pod.metadata.namespace(), name.as_str()));
    let set = inventory.snapshot.daemon_sets.each().find(|set| Some(set.id()) == id);
    inventory.rules.shape(daemon.shape).traits.preempts
        && set.is_some_and(|set| set.metadata.created() < existing.node.created())
}

struct Search<'s, 'a> {
    inventory: &'s Inventory<'a>,
    cluster: &'s mut Cluster,
    budgets: Budgets<'a>,
    receivers: Vec<NodeId>,
}

impl<'a> Search<'_, 'a> {
    /// As few and as small as will do. None, if that would not be enough.
    fn pods_in_the_way(&mut self, node: NodeId, daemon: &ShutOutDaemon) -> Vec<&'a Pod> {
        let inventory = self.inventory;
        let traits = |shape: ShapeId| &inventory.rules.shape(shape).traits;
        let existing = &inventory.nodes[node];
        let mut left: Vec<_> = existing.pods.iter().filter(|(pod, _)| self.may_go(existing, pod, daemon)).collect();
        left.sort_by_key(|(pod, shape)| (Reverse(traits(*shape).eviction_order()), pod.id()));
        let budgets_before = self.budgets.clone();
        let mut room = daemon.room.clone();
        let mut moves = Vec::new();
        while !daemon.requests.fits_in(&room) {
            cancel::check();
            left.retain(|(_, shape)| eases(&traits(*shape).requests, daemon, &room));
            let is_enough = |shape: ShapeId| {
                let mut room = room.clone();
                room.add(&traits(shape).requests);
                daemon.requests.fits_in(&room)
            };
            let Some(next) = left.iter().position(|it| is_enough(it.1)).or(left.len().checked_sub(1)) else {
                moves.iter().rev().for_each(|&(_, to, shape)| self.cluster.remove_pod(to, shape));
                self.budgets = budgets_before;
                return Vec::new();
            };
            let &(pod, shape) = left.remove(next);
            if let Some((to, successor)) = self.move_away(node, pod, shape) {
                room.add(&traits(shape).requests);
                moves.push((pod, to, successor));
            }
        }
        moves.into_iter().map(|(pod, ..)| pod).collect()
    }

    /// It has no work or data to lose, and its successor is made at once.
    fn may_go(&self, existing: &ExistingNode, pod: &'a Pod, daemon: &ShutOutDaemon) -> bool {
        pod.spec.priority() <= daemon.pod.spec.priority()
            && pod.is_controlled_by("ReplicaSet")
            && pod.has_successor_to_come()
            && pod.copies() == 1
            && pod.claim_names().next().is_none()
            && matches!(fate(self.inventory, existing.node, pod, &self.budgets), Fate::Moves)
    }

    /// Adds the pod's successor to another node, and returns that node and the successor.
    fn move_away(&mut self, from: NodeId, pod: &'a Pod, shape: ShapeId) -> Option<(NodeId, ShapeId)> {
        let inventory = self.inventory;
        let budgets = self.budgets.asked_for(pod);
        self.budgets.check(&budgets).ok().filter(|()| budgets.len() < 2)?;
        let successor = inventory.successor(pod, shape);
        let labels = |node: NodeId| &inventory.nodes[node].node.metadata.labels;
        let takes_it = |cluster: &Cluster, to: NodeId| {
            let successor = inventory.rules.shape(successor);
            cluster.has_room(to, &successor.traits) && cluster.misses(to, successor).is_empty()
        };
        let others = self.receivers.iter().copied().filter(|to| *to != from && takes_it(self.cluster, *to));
        let others: Vec<_> = others.collect();
        // While the pod stops, an anti-affinity still counts it, and a spread no longer does.
        self.cluster.remove_pod(from, shape);
        let to = others.into_iter().find(|to| {
            takes_it(self.cluster, *to) && inventory.platforms.unproven(pod, labels(from), labels(*to)).is_none()
        });
        self.cluster.add_pod(from, shape);
        self.cluster.add_pod(to?, successor);
        self.budgets.spend(&budgets);
        Some((to?, successor))
    }
}

/// The pod holds some of what the daemon lacks.
fn eases(held: &Amounts, daemon: &ShutOutDaemon, room: &Amounts) -> bool {
    daemon.requests.iter().any(|(name, amount)| amount > room.get(name) && held.get(name) > 0)
}
