//! Tries gangs and requests one after another, each whole. It is quicker than a search, and places no pod for good.

use std::cmp::Reverse;

use super::existing::demands_of;
use super::forecast::{Domains, forecast};
use super::probes::groups_to_probe;
use super::settle::pack_and_settle;
use super::upcoming::add_upcoming_nodes;
use crate::fit::NodeId;
use crate::model::api::ReservationCode;
use crate::planner::inventory::{Inventory, PodId, PodSetId, Verdict};
use crate::planner::placement::{Placement, Role};
use crate::planner::problem::{DemandId, ExistingRoom, Problem, Supply, bar_groups_tried_in_vain};
use crate::planner::report::refusal_of_set;
use crate::planner::solver::{self, NodeList, Strategy, Task};

pub struct Turns<'t> {
    pub supply: &'t Supply<'t>,
    /// Existing nodes that take no pods.
    pub closed: &'t [NodeId],
    /// The sets to try, in order of their IDs.
    pub sets: &'t [PodSetId],
    pub company: Company,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    /// Each set has the cluster to itself.
    Alone,
    /// The most important goes first, and then the oldest. Each comes after all other pods that are at least as important.
    WithAll,
}

impl Turns<'_> {
    /// Gives a verdict to each set that fails. The pods of those that have one take no part. Returns how many have a place.
    pub fn take(&self, verdicts: &mut [Option<Verdict>]) -> usize {
        let inventory = self.supply.inventory;
        let (mut cluster, no_room) = (self.supply.cluster(), ExistingRoom::default());
        let mut demands = demands_of(self.supply, inventory.pods_without(verdicts));
        bar_groups_tried_in_vain(self.supply, &no_room, &mut cluster, &mut demands);
        let problem = Problem::new(self.supply, &no_room, demands);
        let mut placement = Placement::new(&problem, &mut cluster);
        self.closed.iter().for_each(|node| placement.close(*node));
        add_upcoming_nodes(&mut placement);

        let mut by_set = vec![Vec::new(); inventory.pod_sets.len()];
        let mut others = Vec::new();
        for (id, demand) in problem.demands.iter().enumerate() {
            placement.set_aside(id, demand.pods().len());
            match inventory.pending[demand.pods()[0]].set.filter(|set| self.sets.binary_search(set).is_ok()) {
                Some(set) => by_set[set].push(id),
                None => others.extend((self.company == Company::WithAll).then_some(id)),
            }
        }
        let priority = |demand: &DemandId| problem.demands[*demand].shape.traits.priority;
        let priority_of_set = |set: PodSetId| by_set[set].iter().map(priority).max();
        others.sort_by_key(priority);
        let mut sets = self.sets.to_vec();
        sets.sort_by_cached_key(|set| (Reverse(priority_of_set(*set)), inventory.pod_sets[*set].created));
        let start = placement.checkpoint();
        for set in sets {
            let ahead = others.split_off(others.partition_point(|other| Some(priority(other)) < priority_of_set(set)));
            serve(&mut placement, &ahead, Limits::Bind);
            set_aside_unplaced(&mut placement, &ahead);
            verdicts[set] = try_whole(&mut placement, set, &by_set[set]).err();
            if self.company == Company::Alone {
                placement.rollback(start);
            }
        }
        serve(&mut placement, &others, Limits::Bind);
        placement.nodes().map(|node| placement.pods_on(node).len()).sum()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Limits {
    /// Nodes are chosen by their price.
    Ignored,
    /// Nodes are chosen by how many pods they take.
    Bind,
}

/// A set that is short leaves the placement as it was.
fn try_whole(placement: &mut Placement, set: PodSetId, demands: &[DemandId]) -> Result<(), Verdict> {
    let problem = placement.problem();
    let start = placement.checkpoint();
    let placed = |placement: &Placement| -> Vec<_> {
        let pods = |id: &DemandId| problem.demands[*id].pods().iter().rev().skip(placement.unplaced(*id));
        demands.iter().flat_map(pods).copied().collect()
    };
    let attempt = |placement: &mut Placement, limits| {
        placement.rollback(start);
        serve(placement, demands, limits);
        shortfall(problem.inventory, set, placed(placement).into_iter())
    };
    let Some(verdict) = attempt(placement, Limits::Ignored).and_then(|_| attempt(placement, Limits::Bind)) else {
        set_aside_unplaced(placement, demands);
        return Ok(());
    };
    let pods = placed(placement).into_iter().map(|pod| problem.inventory.pending[pod].pod);
    let missing = problem.inventory.pod_sets[set].unmet_by(pods).map_or(0, |(quorum, count)| quorum.needed - count);
    let groups_to_probe = groups_to_probe(placement, set, missing);
    let refusal = refusal_of_set(placement, set);
    placement.rollback(start);
    Err(Verdict { refusal, groups_to_probe, ..verdict })
}

/// The demands' pods were set aside.
fn serve(placement: &mut Placement, demands: &[DemandId], limits: Limits) {
    if demands.is_empty() {
        return;
    }
    let problem = placement.problem();
    demands.iter().for_each(|id| placement.bring_back(*id, problem.demands[*id].pods().len()));
    let mut ready = NodeList::new(placement, placement.nodes_where(|node| placement.role(node) == Role::Ready));
    solver::place(placement, Task { demands, nodes: &mut ready, may_add_nodes: false, strategy: &Strategy::default() });
    let mut strategy = Strategy::with_forecasts(forecast(placement, Domains::Possible));
    if limits == Limits::Bind {
        strategy.limit_bound = vec![true; problem.demands.len()];
    }
    pack_and_settle(placement, &strategy);
}

fn set_aside_unplaced(placement: &mut Placement, demands: &[DemandId]) {
    demands.iter().for_each(|id| placement.set_aside(*id, placement.unplaced(*id)));
}

/// `None` if the pods that have a place are enough.
pub fn shortfall(inventory: &Inventory, set: PodSetId, placed: impl Iterator<Item = PodId>) -> Option<Verdict> {
    let (quorum, count) = inventory.pod_sets[set].unmet_by(placed.map(|pod| inventory.pending[pod].pod))?;
    let problem = format!("needs room for {} at once, and there is room for {count}", quorum.describe());
    Some(Verdict::new(ReservationCode::Short, problem))
}
