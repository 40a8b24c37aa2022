//! One question for the solver: these demands, against this supply.

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};

use super::{Demand, DemandId, Supply, least_request};
use crate::fit::{Cluster, NodeId, Spread};
use crate::model::Text;
use crate::planner::inventory::{Inventory, OfferingId, PodId};
use crate::planner::tuning;

/// The pending pods that need no new node. They bind before one could come, so no search moves them.
#[derive(Default)]
pub struct ExistingRoom {
    /// They have room on the node now.
    pub now: Vec<(PodId, NodeId)>,
    /// They will have, once pods that are ending there are gone.
    pub soon: Vec<(PodId, NodeId)>,
}

impl ExistingRoom {
    pub fn nodes(&self) -> HashSet<NodeId> {
        self.now.iter().chain(&self.soon).map(|(_, node)| *node).collect()
    }
}

pub struct Problem<'a> {
    pub inventory: &'a Inventory<'a>,
    pub supply: &'a Supply<'a>,
    pub existing_room: &'a ExistingRoom,
    pub demands: Vec<Demand<'a>>,
    /// By demand: the demands whose affinity or shared claim makes them share a node with it.
    followers: Vec<Vec<DemandId>>,
}

impl<'a> Problem<'a> {
    pub fn new(supply: &'a Supply<'a>, existing_room: &'a ExistingRoom, demands: Vec<Demand<'a>>) -> Self {
        let inventory = supply.inventory;
        Self { inventory, supply, existing_room, followers: followers(inventory, &demands), demands }
    }

    /// The same problem with further demands, whose IDs follow the present ones. `supply` may rank the groups anew.
    pub fn with_demands(&self, supply: &'a Supply<'a>, more: Vec<Demand<'a>>) -> Self {
        Self::new(supply, self.existing_room, self.demands.iter().cloned().chain(more).collect())
    }

    /// Among the existing ones, for as long as those only gain pods.
    pub fn nodes_that_might_get_pods(&self, cluster: &Cluster) -> Vec<NodeId> {
        let Some(least) = least_request(&self.demands) else { return Vec::new() };
        let nodes = self.inventory.nodes.len();
        let mut with_room = FixedBitSet::with_capacity(nodes);
        with_room.extend((0..nodes).filter(|node| cluster.could_hold(*node, &least)));
        let mut suiting_none = with_room.clone();
        for demand in &self.demands {
            if !suiting_none.is_clear() {
                suiting_none.difference_with(self.inventory.sieve.suitable(demand.shape));
            }
        }
        with_room.difference(&suiting_none).collect()
    }

    /// How much the pods like the offering, by their preferred node affinity.
    pub fn preference_for(&self, pods: &[DemandId], offering: OfferingId) -> i64 {
        let node = &self.inventory.offerings[offering].shape.traits;
        pods.iter().map(|demand| self.demands[*demand].shape.traits.preference_for(node)).sum()
    }

    /// The demand's constraints that spread its own pods over domains larger than a node.
    pub fn zone_spreads(&self, demand: DemandId) -> impl Iterator<Item = &'a Spread> + use<'a> {
        let rules = &self.inventory.rules;
        self.demands[demand].shape.spread.iter().filter(|it| it.counts_itself && !rules.is_per_node(it.counter))
    }

    #[inline]
    pub fn followers(&self, demand: DemandId) -> &[DemandId] {
        &self.followers[demand]
    }

    /// The demands that may be missing from another's [`Self::followers`], because that list is full.
    pub fn followers_left_out(&self) -> impl Iterator<Item = DemandId> {
        let rules = &self.inventory.rules;
        let leaders = self.demands.iter().zip(&self.followers).filter(|(_, all)| all.len() == tuning::FOLLOWERS);
        let counters: HashSet<_> = leaders.flat_map(|(leader, _)| &rules.matches_of(leader.shape).counted_by).collect();
        (0..self.demands.len()).filter(move |id| {
            let mut per_node = self.demands[*id].shape.affinity.iter().filter(|it| rules.is_per_node(**it));
            per_node.any(|counter| counters.contains(&rules.broadest(*counter)))
        })
    }
}

fn followers(inventory: &Inventory, demands: &[Demand]) -> Vec<Vec<DemandId>> {
    let rules = &inventory.rules;
    let mut by_counter = HashMap::<_, Vec<_>>::default();
    for (id, demand) in demands.iter().enumerate() {
        for &counter in demand.shape.affinity.iter().filter(|counter| rules.is_per_node(**counter)) {
            by_counter.entry(rules.broadest(counter)).or_default().push((counter, id));
        }
    }
    let mut by_claim = HashMap::<_, Vec<_>>::default();
    for (id, demand) in demands.iter().enumerate() {
        shared_claims(demand).for_each(|claim| by_claim.entry(claim).or_default().push(id));
    }
    let of_demand = |demand: &Demand| {
        let counters = rules.matches_of(demand.shape).counted_by.iter();
        let waiting = counters.filter_map(|counter| by_counter.get(counter)).flatten();
        waiting
            .filter(|(counter, _)| rules.counts(*counter, demand.shape))
            .map(|(_, id)| *id)
            .chain(shared_claims(demand).flat_map(|claim| &by_claim[claim]).copied())
            .take(tuning::FOLLOWERS)
            .collect()
    };
    demands.iter().map(of_demand).collect()
}

fn shared_claims<'a>(demand: &Demand<'a>) -> impl Iterator<Item = &'a Text> + use<'a> {
    demand.shape.traits.devices.iter().flat_map(|needs| &needs.claims).filter_map(|claim| claim.shared_as.as_ref())
}
