//! Steers the scale-in. A ReplicaSet that shrinks deletes the pods with the lowest deletion cost first, so the nodes that
//! should go can run empty without an eviction. A pod without a cost counts as 0, so all costs here are negative.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::fit::NodeId;
use crate::model::Text;
use crate::model::k8s::Pod;
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::state::Digest;
use crate::planner::inventory::{Availability, ExistingNode, Inventory};
use crate::planner::problem::{Rates, Supply};
use crate::planner::tuning;

/// No node that can go is in so high a tier.
const HELD: i32 = 99;
/// Nodes of one tier take turns by their names, so that all workloads empty the same one first.
const TURNS: i32 = 100;

pub struct CostChange<'a> {
    pub pod: &'a Pod,
    /// `None` clears it.
    pub cost: Option<i32>,
}

/// The bound pods of one ReplicaSet.
type Replicas<'a> = Vec<(&'a Pod, NodeId)>;

#[derive(Clone, Copy)]
struct Rank {
    /// The lowest should run empty first. Tiers are coarse, so that a node seldom changes its own.
    tier: i32,
    cost: i32,
    /// It is in the half of the nodes that should run empty first.
    is_in_front: bool,
}

/// The most pressing first.
pub fn deletion_costs<'a>(supply: &Supply<'a>, discouraged: &[Text]) -> Vec<CostChange<'a>> {
    let inventory = supply.inventory;
    let options = &inventory.snapshot.options;
    if options.only_steers || !options.paused.is_empty() {
        return Vec::new();
    }
    if !options.sets_deletion_costs() {
        let pods = inventory.nodes.iter().flat_map(|existing| &existing.pods).map(|(pod, _)| (*pod, None));
        return pods.filter_map(change).take(tuning::COST_WRITES).collect();
    }
    let mut workloads = replica_sets(inventory);
    let ranks = rank_nodes(supply, &workloads, discouraged);
    workloads.sort_by_cached_key(|replicas| replicas.iter().map(|(_, node)| ranks[*node].cost).min());
    let changes = workloads.into_iter().flat_map(|replicas| {
        let mut changes: Vec<_> = costs(inventory, replicas, &ranks).into_iter().filter_map(change).collect();
        changes.sort_by_key(|change| change.cost);
        changes
    });
    changes.take(tuning::COST_WRITES).collect()
}

fn change((pod, cost): (&Pod, Option<i32>)) -> Option<CostChange<'_>> {
    (pod.own_deletion_cost() != cost && !pod.has_foreign_deletion_cost()).then_some(CostChange { pod, cost })
}

/// An entry with `replicas` stands for pods that have no names to write to.
fn replica_sets<'a>(inventory: &Inventory<'a>) -> Vec<Replicas<'a>> {
    let mut workloads = IndexMap::<_, Replicas, RandomState>::default();
    for (node, existing) in inventory.nodes.iter().enumerate() {
        let pods = existing.pods.iter().map(|(pod, _)| *pod);
        for pod in
            pods.filter(|pod| pod.is_controlled_by("ReplicaSet") && pod.has_successor_to_come() && pod.copies() == 1)
        {
            workloads.entry(pod.controller_id()).or_default().push((pod, node));
        }
    }
    workloads.into_values().collect()
}

/// By node. One comes early if its pods are worth little of its price, and if no workload must shrink far to leave it.
fn rank_nodes(supply: &Supply, workloads: &[Replicas], discouraged: &[Text]) -> Vec<Rank> {
    let inventory = supply.inventory;
    let mut needed_fall = vec![0.0_f64; inventory.nodes.len()];
    for replicas in workloads {
        for on_node in replicas.chunk_by(|a, b| a.1 == b.1) {
            let fall = &mut needed_fall[on_node[0].1];
            *fall = fall.max(on_node.len() as f64 / replicas.len() as f64);
        }
    }
    let rates = Rates::of(supply);
    let discouraged: HashSet<_> = discouraged.iter().collect();
    let rank = |(node, existing): (NodeId, &ExistingNode)| {
        let name = existing.node.name();
        let tier = price_if_free_to_go(inventory, existing).map_or(HELD, |price| {
            let is_going = discouraged.contains(name) || existing.availability == Availability::Closed;
            let score =
                (rates.cost_share_on(inventory, node) / price).min(1.0) + needed_fall[node] - f64::from(is_going);
            (score * tuning::COST_TIERS).floor() as i32
        });
        Rank { tier, cost: (tier - HELD - 1) * TURNS + Digest::of(name).below(TURNS), is_in_front: false }
    };
    let mut ranks: Vec<_> = inventory.nodes.iter().enumerate().map(rank).collect();
    let mut free: Vec<_> = ranks.iter_mut().filter(|rank| rank.tier != HELD).collect();
    free.sort_by_key(|rank| rank.cost);
    let half = free.len().div_ceil(2);
    free[..half].iter_mut().for_each(|rank| rank.is_in_front = true);
    ranks
}

/// `None` if the node would stay even without the pods of its ReplicaSets.
fn price_if_free_to_go(inventory: &Inventory, existing: &ExistingNode) -> Option<f64> {
    let group = &inventory.groups[existing.group?];
    let holds = |pod: &Pod| {
        !pod.is_node_bound() && (pod.metadata.controller().is_none() || pod.holding_annotation(inventory.now).is_some())
    };
    let is_held = !group.spec.scale_down.no_consolidation.is_empty()
        || group.size <= group.spec.min_size
        || existing.node.pinned_by().is_some()
        || existing.pods.iter().any(|(pod, _)| holds(pod));
    Some(group.price_of(existing.node)).filter(|price| *price > 0.0 && !is_held)
}

fn costs<'a>(inventory: &Inventory, mut replicas: Replicas<'a>, ranks: &[Rank]) -> Vec<(&'a Pod, Option<i32>)> {
    // Left to itself, a ReplicaSet first deletes pods that share a node, which is what a spread over nodes wants.
    let keeps_apart = |pod: &Pod| {
        pod.spec.spread.iter().any(|it| it.topology_key == HOSTNAME)
            || pod.spec.affinity.as_ref().is_some_and(|it| !it.pod_anti.preferred.is_empty())
    };
    if replicas.len() == 1 || replicas.iter().any(|(pod, _)| pod.has_foreign_deletion_cost() || keeps_apart(pod)) {
        return replicas.into_iter().map(|(pod, _)| (pod, None)).collect();
    }
    replicas.sort_by_key(|(_, node)| Reverse(ranks[*node].cost));
    let mut zones = BTreeMap::<_, Replicas>::new();
    replicas.iter().for_each(|it| zones.entry(inventory.nodes[it.1].node.zone()).or_default().push(*it));
    if zones.len() > 1 {
        return zones.values().flat_map(|replicas| costs_by_depth(replicas, ranks)).collect();
    }
    // A node that leaves the front keeps its pods' costs, so that one at the edge causes no writes.
    let mut has_costs = HashMap::<NodeId, bool>::default();
    replicas.iter().for_each(|(pod, node)| *has_costs.entry(*node).or_default() |= pod.own_deletion_cost().is_some());
    let cost = |node: NodeId| {
        (ranks[node].is_in_front || (has_costs[&node] && ranks[node].tier != HELD)).then_some(ranks[node].cost)
    };
    replicas.into_iter().map(|(pod, node)| (pod, cost(node))).collect()
}

/// A zone's pods cost -1, -2 and so on, so the fullest zone always loses the next pod. Those that should stay come first.
/// Within a tier the order matters little, so there a pod keeps the cost that it has.
fn costs_by_depth<'a>(replicas: &[(&'a Pod, NodeId)], ranks: &[Rank]) -> Vec<(&'a Pod, Option<i32>)> {
    let mut costs = Vec::new();
    for tier in replicas.chunk_by(|a, b| ranks[a.1].tier == ranks[b.1].tier) {
        let mut free: BTreeSet<_> = (1..=tier.len()).map(|depth| -((costs.len() + depth) as i32)).collect();
        let kept: Vec<_> =
            tier.iter().map(|(pod, _)| pod.own_deletion_cost().and_then(|cost| free.take(&cost))).collect();
        costs.extend(tier.iter().zip(kept).map(|((pod, _), kept)| (*pod, kept.or_else(|| free.pop_last()))));
    }
    costs
}
