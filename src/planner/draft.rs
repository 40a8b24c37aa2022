//! A plan in the making: the cluster with planned nodes, and which pods are on which.

use foldhash::HashSet;

use super::access::Access;
use super::problem::{DemandId, Problem, Rank};
use super::wishes::WishId;
use super::world::{GroupId, OfferId, Standing};
use crate::fit::{Cluster, FirstMiss, NodeId, Outlook, Spread};
use crate::model::api::limits;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// It takes no pods, or the slot is empty.
    #[default]
    Shut,
    Existing,
    Starting(GroupId),
    /// A copy of a template that comes whether or not it gets pods.
    Prepaid(OfferId),
    New(OfferId),
}

impl Kind {
    pub fn offer(self) -> Option<OfferId> {
        match self {
            Self::Prepaid(offer) | Self::New(offer) => Some(offer),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Slot {
    pub kind: Kind,
    pub pods: Vec<DemandId>,
    /// The place that pods are steered to which this node stands for.
    pub wish: Option<WishId>,
}

impl Slot {
    pub fn count_of(&self, demand: DemandId) -> usize {
        self.pods.iter().filter(|other| **other == demand).count()
    }

    /// A planned node that no pod is steered to.
    pub fn may_be_repacked(&self) -> bool {
        self.kind.offer().is_some() && self.wish.is_none()
    }
}

#[derive(Clone, Debug, Default)]
pub struct GroupState {
    /// Prepaid and new nodes.
    pub planned: usize,
    pub prepaid: usize,
    /// The one node that may hold pods for which the group is in doubt, and how many it holds.
    pub probe: Option<(NodeId, usize)>,
}

#[derive(Clone)]
pub struct Draft<'a> {
    pub cluster: Cluster<'a>,
    /// By node.
    pub slots: Vec<Slot>,
    /// By demand: its pods without a place.
    pub left: Vec<usize>,
    pub groups: Vec<GroupState>,
    pub planned_total: usize,
    /// By offer.
    pub planned_in_zone: Vec<usize>,
    zone_sizes: Vec<usize>,
    /// By quota.
    pub used: Vec<i64>,
    /// Pods that need a zone of which this group cannot be made sure.
    pub unsure: HashSet<(DemandId, GroupId)>,
}

/// What makes one draft better than another, most important first. Less is better.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Score {
    /// For each pod priority, highest first.
    pub unplaced: Vec<usize>,
    /// How far pods are from the groups that should have had them.
    pub detours: u64,
    pub cost_in_billionths: u128,
    pub unevenness: (usize, usize),
}

impl<'a> Draft<'a> {
    pub fn new(problem: &Problem, cluster: Cluster<'a>) -> Self {
        let world = problem.world;
        let slots = world.nodes.iter().map(|real| match real.standing {
            Standing::Open => Kind::Existing,
            Standing::Shut => Kind::Shut,
            Standing::Starting(group) => Kind::Starting(group),
        });
        let mut zone_sizes = vec![0; world.offers.len()];
        for (offer, zone) in world.offers.iter().zip(&problem.zone_of) {
            zone_sizes[*zone] += problem.pools[offer.group].settled_in_zone[offer.zone];
        }
        Self {
            cluster,
            slots: slots.map(|kind| Slot { kind, ..Slot::default() }).collect(),
            left: problem.demands.iter().map(|demand| demand.pods.len()).collect(),
            groups: vec![GroupState::default(); world.groups.len()],
            planned_total: 0,
            planned_in_zone: vec![0; world.offers.len()],
            zone_sizes,
            used: problem.quotas.iter().map(|quota| quota.used).collect(),
            unsure: HashSet::default(),
        }
    }

    pub fn can_add(&self, problem: &Problem, group: GroupId, nodes: usize) -> bool {
        self.groups[group].planned + nodes <= problem.pools[group].most
            // One past the limit, so that the caller can tell that it was reached.
            && self.planned_total <= limits::PLANNED_NODES
            && self.exceeded_quotas(problem, group, nodes).next().is_none()
    }

    pub fn exceeded_quotas(&self, problem: &Problem, group: GroupId, nodes: usize) -> impl Iterator<Item = usize> {
        (0..problem.quotas.len()).filter(move |index| {
            let quota = &problem.quotas[*index];
            let more = quota.charge[group].saturating_mul(nodes as i64);
            more > 0 && self.used[*index].saturating_add(more) > quota.most
        })
    }

    /// Books a node of a group, or with `-1` gives it back.
    pub fn book(&mut self, problem: &Problem, group: GroupId, change: isize) {
        self.groups[group].planned = self.groups[group].planned.saturating_add_signed(change);
        self.planned_total = self.planned_total.saturating_add_signed(change);
        for (used, quota) in self.used.iter_mut().zip(&problem.quotas) {
            *used = used.saturating_add(quota.charge[group] * change as i64);
        }
    }

    fn book_offer(&mut self, problem: &Problem, offer: OfferId, change: isize) {
        self.book(problem, problem.world.offers[offer].group, change);
        for count in [&mut self.planned_in_zone[offer], &mut self.zone_sizes[problem.zone_of[offer]]] {
            *count = count.saturating_add_signed(change);
        }
    }

    pub fn open(&mut self, problem: &Problem, offer: OfferId) -> NodeId {
        let node = self.cluster.add_node(&problem.world.offers[offer].blueprint);
        if node >= self.slots.len() {
            self.slots.resize_with(node + 1, Slot::default);
        }
        self.slots[node].kind = Kind::New(offer);
        self.book_offer(problem, offer, 1);
        node
    }

    /// Takes a planned node away, and returns the pods that it had.
    pub fn close(&mut self, problem: &Problem, node: NodeId) -> Vec<DemandId> {
        let pods = self.clear(problem, node);
        if let Some(offer) = std::mem::take(&mut self.slots[node].kind).offer() {
            self.cluster.remove_node(node);
            self.book_offer(problem, offer, -1);
        }
        pods
    }

    pub fn clear(&mut self, problem: &Problem, node: NodeId) -> Vec<DemandId> {
        let pods = std::mem::take(&mut self.slots[node].pods);
        pods.iter().rev().for_each(|demand| self.release(problem, node, *demand));
        pods
    }

    /// Empties prepaid nodes and closes new ones. Returns what they were.
    pub fn vacate(&mut self, problem: &Problem, nodes: &[NodeId]) -> Vec<(Kind, NodeId, Vec<DemandId>)> {
        let vacate = |&node: &NodeId| match self.slots[node].kind {
            kind @ Kind::New(_) => (kind, node, self.close(problem, node)),
            kind => (kind, node, self.clear(problem, node)),
        };
        nodes.iter().map(vacate).collect()
    }

    /// Undoes [`Self::vacate`]. New nodes may come back under other IDs, which it returns.
    pub fn restore(&mut self, problem: &Problem, nodes: Vec<(Kind, NodeId, Vec<DemandId>)>) -> Vec<NodeId> {
        let restore = |(kind, node, pods): (Kind, NodeId, Vec<DemandId>)| {
            let node = if let Kind::New(offer) = kind { self.open(problem, offer) } else { node };
            pods.into_iter().for_each(|demand| self.put(problem, node, demand));
            node
        };
        nodes.into_iter().map(restore).collect()
    }

    pub fn put(&mut self, problem: &Problem, node: NodeId, demand: DemandId) {
        self.cluster.place(node, problem.demands[demand].shape_id);
        self.slots[node].pods.push(demand);
        self.left[demand] -= 1;
        if let Some((group, Access::Doubtful)) = self.access(problem, node, demand) {
            self.groups[group].probe.get_or_insert((node, 0)).1 += 1;
        }
    }

    pub fn take(&mut self, problem: &Problem, node: NodeId, demand: DemandId) {
        if let Some(index) = self.slots[node].pods.iter().rposition(|other| *other == demand) {
            self.slots[node].pods.remove(index);
            self.release(problem, node, demand);
        }
    }

    fn release(&mut self, problem: &Problem, node: NodeId, demand: DemandId) {
        self.cluster.unplace(node, problem.demands[demand].shape_id);
        self.left[demand] += 1;
        if let Some((group, Access::Doubtful)) = self.access(problem, node, demand) {
            let probe = &mut self.groups[group].probe;
            *probe = probe.map(|(node, pods)| (node, pods - 1)).filter(|(_, pods)| *pods > 0);
        }
    }

    #[inline]
    fn access(&self, problem: &Problem, node: NodeId, demand: DemandId) -> Option<(GroupId, Access)> {
        let access = &problem.demands[demand].access;
        match self.slots[node].kind {
            Kind::Prepaid(offer) | Kind::New(offer) => Some((problem.world.offers[offer].group, access[offer])),
            Kind::Starting(group) => {
                // It has a name and a zone of its own, so only what is known against the whole group carries over.
                let verdicts = &access[problem.world.offers_of[group].clone()];
                [Access::Refuted, Access::InVain, Access::Doubtful]
                    .into_iter()
                    .find(|it| verdicts.contains(it))
                    .map(|it| (group, it))
            }
            Kind::Shut | Kind::Existing => None,
        }
    }

    /// How unwelcome it is to put the pod there.
    #[inline]
    pub fn rank(&self, problem: &Problem, node: NodeId, demand: DemandId) -> Rank {
        match (self.access(problem, node, demand), self.slots[node].kind) {
            (Some((group, Access::Doubtful)), _) => problem.pools[group].rank + problem.doubt_rank,
            (Some((group, _)), Kind::New(_)) => problem.pools[group].rank,
            _ => 0,
        }
    }

    #[inline]
    pub fn admits(&self, problem: &Problem, node: NodeId, demand: DemandId, outlook: &Outlook) -> bool {
        self.admits_apart_from_order(problem, node, demand) && self.is_in_order(problem, node, demand, outlook)
    }

    #[inline]
    pub fn admits_apart_from_order(&self, problem: &Problem, node: NodeId, demand: DemandId) -> bool {
        self.slots[node].kind != Kind::Shut
            && self.cluster.has_room(node, &problem.demands[demand].shape.traits)
            && self.suits(problem, node, demand)
    }

    pub fn admits_apart_from_room(&self, problem: &Problem, node: NodeId, demand: DemandId, outlook: &Outlook) -> bool {
        self.suits(problem, node, demand) && self.is_in_order(problem, node, demand, outlook)
    }

    #[inline]
    fn is_in_order(&self, problem: &Problem, node: NodeId, demand: DemandId, outlook: &Outlook) -> bool {
        let shape = problem.demands[demand].shape;
        let is_crowded = |spread: &Spread| {
            outlook.get(&spread.counter).is_some_and(|forecast| forecast.keeps_apart)
                && self.slots[node].count_of(demand) >= spread.max_skew as usize
        };
        self.cluster.check_order(node, shape, outlook, &mut FirstMiss).is_continue()
            && !shape.spread.iter().any(is_crowded)
    }

    /// The node itself and the pods on it, apart from room and order.
    #[inline]
    fn suits(&self, problem: &Problem, node: NodeId, demand: DemandId) -> bool {
        let (shape, kind) = (problem.demands[demand].shape, self.slots[node].kind);
        let machine = &self.cluster.blueprint(node).machine;
        let suits = match self.access(problem, node, demand) {
            None => !shape.traits.is_hopeless() && machine.suits(&shape.traits),
            Some((group, _)) if self.unsure.contains(&(demand, group)) => false,
            Some((group, Access::Doubtful)) => {
                self.groups[group].probe.is_none_or(|(probe, _)| probe == node)
                    && (kind.offer().is_some() || machine.check_labels(&shape.traits, &mut FirstMiss).is_continue())
            }
            Some((_, access)) => access == Access::Open,
        };
        suits && self.cluster.check_neighbours(node, shape, &mut FirstMiss).is_continue()
    }

    /// Puts all of `pods` on the node, or none.
    pub fn put_all(&mut self, problem: &Problem, node: NodeId, pods: &[DemandId], outlook: &Outlook) -> bool {
        for (done, &demand) in pods.iter().enumerate() {
            if self.left[demand] == 0 || !self.admits(problem, node, demand, outlook) {
                pods[..done].iter().rev().for_each(|demand| self.take(problem, node, *demand));
                return false;
            }
            self.put(problem, node, demand);
        }
        true
    }

    /// Whether a node may be added for a pod that the group is in doubt for: not while one is coming anyway.
    pub fn can_probe(&self, problem: &Problem, group: GroupId) -> bool {
        let state = &self.groups[group];
        state.probe.is_none() && state.prepaid == 0 && !problem.pools[group].has_starting_node
    }

    pub fn zone_size(&self, problem: &Problem, offer: OfferId) -> usize {
        problem.pool_of(offer).settled_in_zone[problem.world.offers[offer].zone] + self.planned_in_zone[offer]
    }

    /// Where the cloud would put the group's next node. Among its emptiest zones, the emptiest of the cluster.
    pub fn next_offer(&self, problem: &Problem, group: GroupId) -> Option<OfferId> {
        let offers = problem.world.offers_of[group].clone();
        offers.min_by_key(|offer| (self.zone_size(problem, *offer), self.zone_sizes[problem.zone_of[*offer]]))
    }

    /// Among equal groups, the next node goes to the least of these.
    pub fn crowding(&self, problem: &Problem, group: GroupId) -> (usize, usize) {
        let zone = self.next_offer(problem, group).map_or(0, |offer| self.zone_sizes[problem.zone_of[offer]]);
        (zone, problem.pools[group].settled + self.groups[group].planned)
    }

    pub fn nodes_where(&self, keep: impl Fn(&Slot) -> bool) -> Vec<NodeId> {
        (0..self.slots.len()).filter(|node| keep(&self.slots[*node])).collect()
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.groups.iter().map(|group| group.planned).collect()
    }

    pub fn cost_of(&self, problem: &Problem, node: NodeId) -> f64 {
        if let Kind::New(offer) = self.slots[node].kind { problem.pool_of(offer).cost } else { 0.0 }
    }

    pub fn detours_of(&self, problem: &Problem, node: NodeId) -> u64 {
        let detour = |demand: &DemandId| {
            self.rank(problem, node, *demand).saturating_sub(problem.demands[*demand].best_rank.unwrap_or(0))
        };
        self.slots[node].pods.iter().map(detour).map(u64::from).sum()
    }

    pub fn score(&self, problem: &Problem) -> Score {
        let mut unplaced = std::collections::BTreeMap::<_, usize>::new();
        for (demand, left) in problem.demands.iter().zip(&self.left) {
            *unplaced.entry(demand.shape.traits.priority).or_default() += left;
        }
        let groups = || problem.pools.iter().zip(&self.groups);
        let cost =
            groups().map(|(pool, state)| (pool.cost * 1e9).round() as u128 * (state.planned - state.prepaid) as u128);
        Score {
            unplaced: unplaced.into_values().rev().collect(),
            detours: (0..self.slots.len()).map(|node| self.detours_of(problem, node)).sum(),
            cost_in_billionths: cost.sum(),
            unevenness: (
                self.zone_sizes.iter().map(|size| size * size).sum(),
                groups().map(|(pool, state)| (pool.settled + state.planned).pow(2)).sum(),
            ),
        }
    }
}
