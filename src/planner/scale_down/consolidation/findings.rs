//! What the simulation has found, and what comes of it.

use crate::fit::NodeId;
use crate::groups::rounded;
use crate::model::Text;
use crate::model::api::{Consolidation, Kept, Removal, Replacement, Saving};
use crate::model::state::ConsolidationState;
use crate::planner::inventory::{GroupId, Inventory};
use crate::planner::scale_down::candidates::Candidate;
use crate::planner::scale_down::stay::Stay;
use crate::words::{counted, listed};

pub enum Findings<'k, 'a> {
    /// No round is under way.
    Search(Searched<'k, 'a>),
    /// The round's next node with its pods' places, or why it cannot go. `None` if no drain is due.
    NextDrain(Option<Result<(&'k Candidate<'a>, Vec<NodeId>), Stay>>),
}

#[derive(Default)]
pub struct Searched<'k, 'a> {
    pub proposals: Vec<Proposal<'k, 'a>>,
    pub blocked: Vec<Kept>,
    pub not_judged: usize,
}

pub struct Proposal<'k, 'a> {
    /// In the order of their drains.
    pub old: Vec<&'k Candidate<'a>>,
    pub purchase: Option<Purchase>,
}

#[derive(Clone, Copy)]
pub struct Purchase {
    pub group: GroupId,
    pub nodes: usize,
}

impl Purchase {
    pub fn cost(self, inventory: &Inventory) -> f64 {
        inventory.groups[self.group].hourly_cost() * self.nodes as f64
    }
}

impl Proposal<'_, '_> {
    pub fn old_cost(&self) -> f64 {
        self.old.iter().map(|candidate| candidate.cost).sum()
    }

    pub fn saving(&self, inventory: &Inventory) -> f64 {
        self.old_cost() - self.purchase.map_or(0.0, |purchase| purchase.cost(inventory))
    }

    pub fn evictions(&self) -> usize {
        self.old.iter().map(|candidate| candidate.pods.len()).sum()
    }

    pub fn replacement(&self, inventory: &Inventory) -> Replacement {
        Replacement {
            nodes: self.old.iter().map(|it| inventory.nodes[it.node].node.name().clone()).collect(),
            node_group: self.purchase.map(|it| inventory.groups[it.group].name().clone()).unwrap_or_default(),
            new_nodes: self.purchase.map_or(0, |it| it.nodes as u32),
            hourly_saving: rounded(self.saving(inventory)),
            evictions: self.evictions() as u32,
        }
    }
}

#[derive(Default)]
pub struct Outcome {
    pub report: Consolidation,
    pub state: ConsolidationState,
    /// The nodes to add for the replacements that begin now.
    pub new_nodes: Vec<(GroupId, usize)>,
    pub removal: Option<Removal>,
    pub discouraged: Vec<Text>,
}

impl Outcome {
    /// `status` is a clause of its own.
    pub fn add_saving(&mut self, inventory: &Inventory, replacement: Replacement, status: &str) {
        let Replacement { nodes, node_group, new_nodes, .. } = &replacement;
        let change = match new_nodes {
            0 => format!("remove {}", listed(nodes)),
            new => format!("replace {} by {} of group {node_group}", listed(nodes), counted(*new, "node")),
        };
        let old_groups = nodes.iter().filter_map(|node| inventory.nodes[inventory.node_named(node)?].group);
        let groups = old_groups.chain(inventory.group_named(node_group));
        let mut templates = groups.filter_map(|group| inventory.groups[group].template.as_ref());
        self.report.is_estimate |= templates.any(|template| template.price.origin.is_estimate);
        self.report.hourly_saving = rounded(self.report.hourly_saving + replacement.hourly_saving);
        self.report.savings.push(Saving { message: format!("{change}: {status}"), replacement });
    }
}
