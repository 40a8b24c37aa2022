//! All or nothing: decides which gangs and requests a plan serves, and when headroom must give way.
//!
//! The first plan is made for all of them. If that leaves some short, those are tried in turn, each whole, and the plan is
//! made again without the ones that fail.

use std::cmp::Reverse;

use super::existing::demands_of;
use super::forecast::{Domains, forecast};
use super::settle::pack_and_settle;
use super::upcoming::{add_upcoming_nodes, committed_nodes};
use crate::model::api::{GroupRefusal, ReasonCode, ReservationCode};
use crate::planner::inventory::{Availability, Inventory, PodId, PodSetId, Purpose, Verdict};
use crate::planner::placement::Placement;
use crate::planner::problem::{DemandId, ExistingRoom, InVain, Problem, Supply, bar_groups_tried_in_vain};
use crate::planner::report::{Outcomes, refusal_of_set};
use crate::planner::solver::{self, NodeList, Strategy, Task};

pub struct Admission {
    /// By pod set: why it is left out.
    pub verdicts: Vec<Option<Verdict>>,
    /// What earlier plans found, perhaps for pods that are left out now.
    pub in_vain: Vec<InVain>,
    has_tried_in_turn: bool,
}

impl Admission {
    pub fn new(inventory: &Inventory) -> Self {
        let verdicts = inventory.pod_sets.iter().map(|set| set.verdict.clone()).collect();
        Self { verdicts, in_vain: Vec::new(), has_tried_in_turn: false }
    }

    /// Returns whether the plan must be made again. After the first time, each yes leaves out one more set at least.
    pub fn revise(&mut self, placement: &mut Placement, outcomes: &Outcomes) -> bool {
        let problem = placement.problem();
        let inventory = problem.inventory;
        self.in_vain.extend(problem.demands.iter().flat_map(|demand| &demand.in_vain).cloned());
        let placed =
            |set: PodSetId| inventory.pod_sets[set].pods.iter().copied().filter(|pod| outcomes.has_place(*pod));
        let admitted = (0..self.verdicts.len()).filter(|set| self.verdicts[*set].is_none());
        let short: Vec<_> = admitted.filter_map(|set| Some((set, shortfall(inventory, set, placed(set))?))).collect();
        if short.is_empty() {
            return keeps_pods_waiting_at_a_limit(outcomes) && self.leave_out_headroom(inventory);
        }
        if std::mem::replace(&mut self.has_tried_in_turn, true) {
            for (set, verdict) in short {
                self.verdicts[set] = Some(Verdict { refusal: refusal_of_set(placement, set), ..verdict });
            }
        } else {
            self.try_in_turn(problem.supply, short.into_iter().map(|(set, _)| set).collect());
        }
        true
    }

    fn leave_out_headroom(&mut self, inventory: &Inventory) -> bool {
        let sets = inventory.pod_sets.iter().zip(&mut self.verdicts);
        let kept =
            sets.filter(|(set, verdict)| set.purpose == Purpose::Headroom && set.wanted > 0 && verdict.is_none());
        let problem = "gives way to pods that wait at a limit of the cluster";
        kept.map(|(_, verdict)| *verdict = Some(Verdict::new(ReservationCode::Short, problem))).count() > 0
    }

    /// The most important first, and then the oldest. Each comes after all other pods that are at least as important.
    fn try_in_turn(&mut self, supply: &Supply, mut sets: Vec<PodSetId>) {
        let inventory = supply.inventory;
        let (mut cluster, no_room) = (supply.cluster(), ExistingRoom::default());
        let mut demands = demands_of(supply, inventory.pods_without(&self.verdicts));
        bar_groups_tried_in_vain(supply, &no_room, &mut cluster, &mut demands);
        let problem = Problem::new(supply, &no_room, demands);
        let mut placement = Placement::new(&problem, &mut cluster);
        let committed = committed_nodes(&mut placement);
        add_upcoming_nodes(&mut placement, &committed);

        let priority = |demand: &DemandId| problem.demands[*demand].shape.traits.priority;
        let mut by_set = vec![Vec::new(); inventory.pod_sets.len()];
        let mut others = Vec::new();
        for (id, demand) in problem.demands.iter().enumerate() {
            placement.set_aside(id, demand.pods().len());
            let set = inventory.pending[demand.pods()[0]].set.filter(|set| sets.binary_search(set).is_ok());
            set.map_or(&mut others, |set| &mut by_set[set]).push(id);
        }
        others.sort_by_key(priority);
        let priority_of_set = |set: PodSetId| by_set[set].iter().map(priority).max();
        sets.sort_by_cached_key(|set| (Reverse(priority_of_set(*set)), inventory.pod_sets[*set].created));
        for set in sets {
            let ahead = others.split_off(others.partition_point(|other| Some(priority(other)) < priority_of_set(set)));
            serve(&mut placement, &ahead, Limits::Bind);
            set_aside_unplaced(&mut placement, &ahead);
            self.verdicts[set] = try_whole(&mut placement, set, &by_set[set]).err();
        }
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
    let attempt = |placement: &mut Placement, limits| {
        placement.rollback(start);
        serve(placement, demands, limits);
        let placed =
            demands.iter().flat_map(|id| problem.demands[*id].pods().iter().rev().skip(placement.unplaced(*id)));
        shortfall(problem.inventory, set, placed.copied())
    };
    let Some(verdict) = attempt(placement, Limits::Ignored).and_then(|_| attempt(placement, Limits::Bind)) else {
        set_aside_unplaced(placement, demands);
        return Ok(());
    };
    let refusal = refusal_of_set(placement, set);
    placement.rollback(start);
    Err(Verdict { refusal, ..verdict })
}

/// The demands' pods were set aside.
fn serve(placement: &mut Placement, demands: &[DemandId], limits: Limits) {
    if demands.is_empty() {
        return;
    }
    let problem = placement.problem();
    demands.iter().for_each(|id| placement.bring_back(*id, problem.demands[*id].pods().len()));
    let existing = &problem.inventory.nodes;
    let mut ready =
        NodeList::new(placement, (0..existing.len()).filter(|it| existing[*it].availability == Availability::Ready));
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
fn shortfall(inventory: &Inventory, set: PodSetId, placed: impl Iterator<Item = PodId> + Clone) -> Option<Verdict> {
    let (quorum, count) = inventory.pod_sets[set].unmet_by(placed.map(|pod| inventory.pending[pod].pod))?;
    let problem = format!("needs room for {} at once, and there is room for {count}", quorum.describe());
    Some(Verdict::new(ReservationCode::Short, problem))
}

fn keeps_pods_waiting_at_a_limit(outcomes: &Outcomes) -> bool {
    let is_only_limited = |group: &GroupRefusal| {
        let mut codes =
            group.reasons.iter().map(|reason| reason.code).filter(|code| *code != ReasonCode::GangIncomplete);
        codes.next() == Some(ReasonCode::ClusterLimitReached)
            && codes.all(|code| code == ReasonCode::ClusterLimitReached)
    };
    outcomes.rejections().iter().flat_map(|rejection| &rejection.node_groups).any(is_only_limited)
}
