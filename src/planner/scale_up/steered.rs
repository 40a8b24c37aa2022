//! Starts from where the caller steers the pods, so that a plan keeps the packing of the last one.
//!
//! A target promises nothing: one that no longer holds is dropped, and its pod is planned for like any other.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::attempt::try_instead;
use super::forecast::{Domains, forecast};
use super::improve::improve;
use super::repair::repair;
use super::settle::pack_and_settle;
use super::upcoming::add_upcoming_nodes;
use crate::fit::{Forecasts, NodeId};
use crate::model::Time;
use crate::planner::inventory::{OfferingId, SteeringTarget};
use crate::planner::placement::{Placement, Role};
use crate::planner::problem::{Demand, DemandId};
use crate::planner::solver::Strategy;

/// Returns false, and leaves the placement as it was, if no target has a node.
pub fn pack_around_targets(placement: &mut Placement, upcoming: &[usize]) -> bool {
    if !placement.problem().demands.iter().any(Demand::is_steered) {
        return false;
    }
    let start = placement.checkpoint();
    add_upcoming_nodes(placement, upcoming);
    let possible = forecast(placement, Domains::Possible);
    let present = forecast(placement, Domains::Present);
    if !put_on_targets(placement) {
        placement.rollback(start);
        return false;
    }
    let on_targets = placement.checkpoint();
    let forecasts_differ = present != possible;
    pack_the_rest(placement, possible);
    // That forecast expects new domains, and so can turn down room on the nodes that are paid for.
    if forecasts_differ && (placement.has_new_nodes() || placement.has_shortage()) {
        try_instead(placement, on_targets, |placement| pack_the_rest(placement, present));
    }
    true
}

fn pack_the_rest(placement: &mut Placement, forecasts: Forecasts) {
    let strategy = Strategy::with_forecasts(forecasts);
    pack_and_settle(placement, &strategy);
    repair(placement, &strategy);
    improve(placement, &strategy);
}

/// As far as they fit. Spread and affinity are checked when the placement is settled. Returns whether any target has a node.
fn put_on_targets(placement: &mut Placement) -> bool {
    let problem = placement.problem();
    let pending = &problem.inventory.pending;
    let mut by_target = BTreeMap::<SteeringTarget, Vec<DemandId>>::new();
    for (id, demand) in problem.demands.iter().enumerate() {
        for target in demand.pods().iter().filter_map(|pod| pending[*pod].target) {
            by_target.entry(target).or_default().push(id);
        }
    }
    let mut empty = EmptyNodes::new(placement);
    let mut has_any = false;
    for (target, mut pods) in by_target {
        let node = match target {
            SteeringTarget::Existing(node) => Some(node),
            SteeringTarget::Registered { offering, .. } => empty.upcoming[offering].pop(),
            SteeringTarget::Planned { offering, .. } => {
                let oldest = pods.iter().map(|id| pending[problem.demands[*id].pods()[0]].pod.metadata.created()).min();
                empty.take_any(placement, offering, oldest.unwrap_or_default())
            }
        };
        let Some(node) = node else { continue };
        placement.steer(node, target);
        has_any = true;
        pods.sort_by_key(|id| {
            let demand = &problem.demands[*id];
            Reverse((demand.shape.traits.priority, demand.cost_share.to_bits()))
        });
        for demand in pods {
            if placement.admits_apart_from_order(node, demand) {
                placement.put(node, demand);
            }
        }
    }
    has_any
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
                    let group = existing.group.filter(|_| existing.is_empty() && !receivers.contains(&node));
                    if let Some(offering) = group.and_then(|group| inventory.offerings.like(group, existing.node)) {
                        empty.existing[offering].push(node);
                    }
                }
                Role::Closed | Role::New(_) => {}
            }
        }
        empty
    }

    /// In the offering's zone if possible. An existing node must have joined after `since`, or it is not the planned one.
    fn take_any(&mut self, placement: &Placement, offering: OfferingId, since: Time) -> Option<NodeId> {
        let inventory = placement.problem().inventory;
        let is_free =
            |node: &NodeId| placement.target(*node).is_none() && inventory.nodes[*node].node.created() >= since;
        let mut zones = std::iter::once(offering).chain(inventory.offerings.of(inventory.offerings[offering].group));
        zones.find_map(|offering| {
            let existing = &mut self.existing[offering];
            existing
                .iter()
                .rposition(is_free)
                .map(|index| existing.remove(index))
                .or_else(|| self.upcoming[offering].pop())
        })
    }
}
