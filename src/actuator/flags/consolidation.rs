//! The flags of consolidation.

use super::planning::percentage;
use crate::model::Hours;
use crate::model::api::ConsolidationOptions;
use crate::model::go::parse_go_bool;

#[derive(Clone, Debug, clap::Args)]
pub struct Consolidation {
    /// Also remove well-used nodes whose pods fit elsewhere, and replace nodes by cheaper ones
    #[arg(long, value_parser = parse_go_bool)]
    consolidate: bool,
    /// A replacement must save this share of what its old nodes cost
    #[arg(long, default_value = "10", value_parser = percentage)]
    consolidation_min_saving_percent: f64,
    /// It must also save this much an hour for each pod that it evicts
    #[arg(long, default_value = "0.001", value_parser = price)]
    consolidation_min_saving_per_pod: f64,
    /// The share of all nodes that one round may take away
    #[arg(long, default_value = "10", value_parser = percentage)]
    consolidation_max_disrupted_percent: f64,
    /// Hours in UTC without consolidation, such as 22-6 or "mon-fri 08:30-18"
    #[arg(long, value_delimiter = ',')]
    consolidation_quiet_hours: Vec<Hours>,
}

fn price(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|price| (0.0..1e9).contains(price)).ok_or("expected a price such as 0.001")
}

impl Consolidation {
    pub fn options(&self) -> ConsolidationOptions {
        ConsolidationOptions {
            enabled: self.consolidate,
            min_saving_percent: Some(self.consolidation_min_saving_percent),
            min_saving_per_pod: Some(self.consolidation_min_saving_per_pod),
            max_disrupted_percent: Some(self.consolidation_max_disrupted_percent),
            quiet_hours: self.consolidation_quiet_hours.clone(),
        }
    }
}
