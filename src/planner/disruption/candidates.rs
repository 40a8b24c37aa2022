//! A node that could go if its pods have room elsewhere.

use std::cmp::Reverse;

use super::budgets::BudgetId;
use super::pods::Utilization;
use super::stay::Stay;
use crate::fit::{NodeId, ShapeId};
use crate::model::api::Kept;
use crate::model::k8s::Pod;
use crate::model::state::Reason;
use crate::model::{Text, Time};
use crate::planner::inventory::{Availability, ExistingNode, GroupId, Inventory};
use crate::planner::problem::Size;
use crate::words::rough_duration;

pub struct Candidate<'a> {
    pub reason: Reason,
    pub name: &'a Text,
    pub node: NodeId,
    pub group: GroupId,
    pub service: Service,
    pub cost: f64,
    pub utilization: Utilization,
    /// The pods that need another node, the most important and the largest first.
    pub pods: Vec<(&'a Pod, ShapeId)>,
    /// A budget for each covered pod that would be evicted.
    pub budgets: Vec<BudgetId>,
    /// Since when the cluster could have done without it.
    pub since: Time,
    pub wait_seconds: i64,
    pub is_late: bool,
    pub is_outdated: bool,
    /// Pods hold it that are likely to end by themselves. It cannot go yet, but new pods can be kept off it.
    pub passing_hold: Option<Stay>,
}

/// What a node is good for. Where only some may go, the least useful go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Dead,
    /// Cordoned, or about to leave.
    TakesNoPods,
    Working,
}

impl Service {
    pub fn of(existing: &ExistingNode) -> Self {
        match existing.availability {
            Availability::Closed if !existing.node.is_ready() => Self::Dead,
            Availability::Closed => Self::TakesNoPods,
            Availability::Ready | Availability::Starting(_) => Self::Working,
        }
    }
}

impl Candidate<'_> {
    /// It need not wait.
    pub fn is_empty_late_arrival(&self) -> bool {
        self.is_late && self.pods.is_empty()
    }

    /// Of nodes at one price, the least goes first: an outdated one, and then one of a lower priority.
    pub fn standing(&self, inventory: &Inventory) -> impl Ord + use<> {
        (Reverse(self.is_outdated), inventory.groups[self.group].spec.priority)
    }

    /// Of the pods that need another node.
    pub fn size(&self, inventory: &Inventory) -> Size {
        self.pods.iter().map(|(_, shape)| Size::of(&inventory.rules.shape(*shape).traits.requests)).sum()
    }

    pub fn why_it_goes(&self, inventory: &Inventory) -> String {
        let unneeded = rough_duration(inventory.now.seconds_since(self.since));
        match self.reason {
            Reason::Empty if self.is_late => "it came after its launch was cancelled, and is empty".into(),
            Reason::Empty | Reason::Underused => {
                format!("{}, and it has been unneeded for {unneeded}", self.utilization)
            }
            Reason::Dead => format!("it is not Ready, and has been unneeded for {unneeded}"),
            Reason::Cheaper => format!("consolidation moves its pods to save money; {}", self.utilization),
            Reason::Outdated => "it comes from an older launch specification".into(),
            Reason::Expired => {
                format!(
                    "it is {} old",
                    rough_duration(inventory.now.seconds_since(inventory.nodes[self.node].node.created()))
                )
            }
            Reason::AtRisk => "the cloud has said that it may end it".into(),
            Reason::Ending => "the cloud is about to end it".into(),
        }
    }

    pub fn kept(&self, inventory: &Inventory, stay: Stay) -> Kept {
        stay.of_member(self.name, &inventory.groups[self.group])
    }
}
