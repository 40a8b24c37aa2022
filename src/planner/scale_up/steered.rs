//! Starts from the last plan's packing, and only improves on it.
//!
//! A target promises nothing: one that no longer holds is dropped, and its pod is planned for like any other.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::attempt::try_instead;
use super::forecast::{Domains, forecast};
use super::improve::improve;
use super::repair::repair;
use super::settle::{pack_and_settle, unseat};
use crate::fit::{Forecasts, NodeId};
use crate::model::Time;
use crate::planner::inventory::{Inventory, OfferingId, SteeringTarget};
use crate::planner::placement::{Placement, Role, filters};
use crate::planner::problem::{Demand, DemandId, Problem};
use crate::planner::solver::Strategy;

/// The pods that are to go to each place.
pub type Targets = BTreeMap<SteeringTarget, Vec<DemandId>>;

/// Where the last plan put the pods.
pub fn last_targets(problem: &Problem) -> Targets {
    let mut targets = Targets::new();
    for (id, demand) in problem.demands.iter().enumerate() {
        for target in demand.pods().iter().filter_map(|pod| problem.inventory.pending[*pod].target) {
            targets.entry(target).or_default().push(id);
        }
    }
    targets
}

/// What the next plan would get, if this placement were the last.
pub fn targets_of(placement: &Placement) -> Targets {
    let target = |node| match placement.role(node).offering() {
        Some(offering) => SteeringTarget::Planned { number: node, offering },
        None => SteeringTarget::Existing(node),
    };
    let used = placement.nodes().filter(|node| !placement.is_empty(*node));
    used.map(|node| (target(node), placement.pods_on(node).to_vec())).collect()
}

/// The placement has its upcoming nodes, and no pods. Returns false, and leaves it so, if no target has a node.
pub fn pack_around_targets(placement: &mut Placement, targets: Targets) -> bool {
    if targets.is_empty() {
        return false;
    }
    let possible = forecast(placement, Domains::Possible);
    let present = forecast(placement, Domains::Present);
    if !put_on_targets(placement, targets) {
        return false;
    }
    let on_targets = placement.checkpoint();
    let forecasts_differ = present != possible;
    pack_the_rest(placement, possible);
    // That forecast expects new domains, and so can turn down room on the nodes that are paid for.
    if forecasts_differ && (placement.has_new_nodes() || placement.has_shortage()) {
        try_instead(placement, on_targets, |placement| pack_the_rest(placement, present));
    }
    // The nodes that were tried for refused pods may only have unseated others, and then been bought for those.
    if placement.has_new_nodes() && placement.has_shortage() {
        try_instead(placement, on_targets, unseat);
    }
    true
}

fn pack_the_rest(placement: &mut Placement, forecasts: Forecasts) {
    let strategy = Strategy::with_forecasts(forecasts);
    let steps = pack_and_settle(placement, &strategy);
    repair(placement, &strategy);
    improve(placement, &strategy, steps);
}

/// As far as they fit. Spread and affinity are checked when the placement is settled. Returns whether any target has a node.
fn put_on_targets(placement: &mut Placement, targets: Targets) -> bool {
    let problem = placement.problem();
    let pending = &problem.inventory.pending;
    let mut targets: Vec<_> = targets.into_iter().collect();
    // Where the cloud has picked another zone than planned, the pods that can best do without theirs are left to go there.
    targets.sort_by_cached_key(|(target, pods)| match target {
        SteeringTarget::Planned { offering, .. } => {
            Some(Reverse(pods.iter().filter(|demand| minds_its_zone(problem, **demand, *offering)).count()))
        }
        _ => None,
    });
    let mut empty = EmptyNodes::new(placement);
    let mut has_any = false;
    for zones in [Zones::Planned, Zones::Any] {
        targets.retain_mut(|(target, pods)| {
            let node = match *target {
                SteeringTarget::Existing(node) => Some(node),
                SteeringTarget::Named { offering, .. } => empty.upcoming[offering].pop(),
                SteeringTarget::Planned { offering, .. } => {
                    let created = pods.iter().map(|id| pending[problem.demands[*id].pods()[0]].pod.metadata.created());
                    empty.take(placement, offering, zones, created.min().unwrap_or_default())
                }
            };
            node.into_iter().for_each(|node| put_on_target(placement, node, *target, pods));
            has_any |= node.is_some();
            node.is_none()
        });
    }
    has_any
}

fn put_on_target(placement: &mut Placement, node: NodeId, target: SteeringTarget, pods: &mut [DemandId]) {
    let demands = &placement.problem().demands;
    placement.steer(node, target);
    pods.sort_by_key(|id| Reverse((demands[*id].shape.traits.priority, demands[*id].cost_share.to_bits())));
    for &demand in &*pods {
        if filters::admits_apart_from_order(placement, node, demand) {
            placement.put(node, demand);
        }
    }
}

/// Whether it could matter to the pod in which of its group's zones a node of the offering comes.
fn minds_its_zone(problem: &Problem, demand: DemandId, offering: OfferingId) -> bool {
    let Inventory { offerings, rules, .. } = problem.inventory;
    let Demand { eligibility, shape, .. } = &problem.demands[demand];
    let zones = &eligibility[offerings.of(offerings[offering].group)];
    zones.len() > 1
        && (zones.iter().any(|other| *other != eligibility[offering])
            || rules.counters_read_by(shape).any(|counter| !rules.is_per_node(counter)))
}

/// Where a planned node is looked for.
#[derive(Clone, Copy, PartialEq)]
enum Zones {
    Planned,
    Any,
}

/// By offering: the nodes that a planned node could have turned out to be.
struct EmptyNodes {
    existing: Vec<Vec<NodeId>>,
    upcoming: Vec<Vec<NodeId>>,
}

impl EmptyNodes {
    fn new(placement: &Placement) -> Self {
        let inventory = placement.problem().inventory;
        let by_offering = vec![Vec::new(); inventory.offerings.all().len()];
        let mut empty = Self { existing: by_offering.clone(), upcoming: by_offering };
        let receivers = placement.problem().existing_room.nodes();
        for node in placement.nodes().rev() {
            match placement.role(node) {
                Role::Upcoming(offering) => empty.upcoming[offering].push(node),
                Role::Ready | Role::Starting(_) => {
                    let existing = &inventory.nodes[node];
                    if let Some(offering) =
                        existing.offering.filter(|_| existing.is_empty() && !receivers.contains(&node))
                    {
                        empty.existing[offering].push(node);
                    }
                }
                Role::Closed | Role::New(_) => {}
            }
        }
        empty
    }

    /// An existing node must have joined after `since`, or it is not the planned one.
    fn take(&mut self, placement: &Placement, offering: OfferingId, zones: Zones, since: Time) -> Option<NodeId> {
        let inventory = placement.problem().inventory;
        let is_free =
            |node: &NodeId| placement.target(*node).is_none() && inventory.nodes[*node].node.created() >= since;
        let mut offerings = match zones {
            Zones::Planned => offering..offering + 1,
            Zones::Any => inventory.offerings.of(inventory.offerings[offering].group),
        };
        offerings.find_map(|offering| {
            let existing = &mut self.existing[offering];
            existing
                .iter()
                .rposition(is_free)
                .map(|index| existing.remove(index))
                .or_else(|| self.upcoming[offering].pop())
        })
    }
}
