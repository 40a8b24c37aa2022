//! The flags of consolidation, and of the other reasons to replace a node.

use super::planning::{percentage, seconds};
use crate::model::Hours;
use crate::model::api::{ConsolidationOptions, Options};
use crate::model::go::parse_go_bool;

#[derive(Clone, Debug, clap::Args)]
pub struct Consolidation {
    /// Also remove well-used nodes whose pods fit elsewhere, and replace nodes by cheaper ones
    #[arg(long, value_parser = parse_go_bool)]
    consolidate: bool,
    /// With --consolidate, set pods' deletion cost so that a Deployment which shrinks empties the right nodes
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    set_deletion_costs: bool,
    /// Replace the nodes that come from an older launch specification, new node first
    #[arg(long, value_parser = parse_go_bool)]
    replace_outdated_nodes: bool,
    /// Replace the nodes that are older than this, new node first. 0 is no limit
    #[arg(long, default_value = "0", value_parser = seconds)]
    max_node_age: u32,
    /// A replacement must save this share of what its old nodes cost
    #[arg(long, default_value = "10", value_parser = percentage)]
    consolidation_min_saving_percent: f64,
    /// It must also save this much an hour for each pod that it evicts
    #[arg(long, default_value = "0.001", value_parser = price)]
    consolidation_min_saving_per_pod: f64,
    /// The share of all nodes that may be being replaced at once, for any reason
    #[arg(long, default_value = "10", value_parser = percentage)]
    consolidation_max_disrupted_percent: f64,
    /// Hours in UTC in which no node is replaced, such as 22-6 or "mon-fri 08:30-18"
    #[arg(long, value_delimiter = ',')]
    consolidation_quiet_hours: Vec<Hours>,
}

fn price(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|price| (0.0..1e9).contains(price)).ok_or("expected a price such as 0.001")
}

impl Consolidation {
    pub fn sets_deletion_costs(&self) -> bool {
        self.consolidate && self.set_deletion_costs
    }

    pub fn add_to(&self, options: &mut Options) {
        options.replace_outdated = self.replace_outdated_nodes;
        options.max_node_age_seconds = Some(self.max_node_age).filter(|age| *age > 0);
        options.consolidation = ConsolidationOptions {
            enabled: self.consolidate,
            min_saving_percent: Some(self.consolidation_min_saving_percent),
            min_saving_per_pod: Some(self.consolidation_min_saving_per_pod),
            max_disrupted_percent: Some(self.consolidation_max_disrupted_percent),
            quiet_hours: self.consolidation_quiet_hours.clone(),
            deletion_costs: Some(self.set_deletion_costs),
        };
    }
}
