//! Consolidation: nodes that could go although they are well used, or be replaced by cheaper ones.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Kept, Replacement};
use crate::model::Hours;

strict! {
    /// Every plan reports what consolidation could save. These settings decide whether and when it acts.
    struct ConsolidationOptions {
        enabled "enabled": bool,
        /// A replacement must save this share of what its old nodes cost. Default 10.
        min_saving_percent "minSavingPercent": Option<f64>,
        /// It must also save this much an hour for each pod that it evicts. Default 0.001.
        min_saving_per_pod "minSavingPerPod": Option<f64>,
        /// The share of the groups' nodes that may be being replaced at once, for any reason. One replacement always may.
        /// Default 10.
        max_disrupted_percent "maxDisruptedPercent": Option<f64>,
        /// No node is replaced in these hours, unless its cloud may end it.
        quiet_hours "quietHours": Vec<Hours>,
        /// Whether pods get a deletion cost, so that a workload which shrinks empties the right nodes. Default true.
        deletion_costs "deletionCosts": Option<bool>,
    }
}

/// What could be saved beyond the unneeded nodes. It is empty while scale-down is switched off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Consolidation {
    /// Of all `savings` together. More may show once they are made.
    pub hourly_saving: f64,
    /// Some price in that sum is an estimate.
    pub is_estimate: bool,
    /// Those that are under way, and then the others in the order in which they would be made.
    pub savings: Vec<Saving>,
    /// The nodes that were judged and stay, and why.
    pub blocked: Vec<Kept>,
    /// How many nodes the search did not get to. It begins with those that waste the largest share of their price.
    pub not_judged: usize,
}

/// A replacement, and how far it has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Saving {
    pub replacement: Replacement,
    /// What it does, and what it waits for.
    pub message: String,
}
