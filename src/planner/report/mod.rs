//! Turns the finished placement into the plan that callers see, with a reason for every refusal.

mod explain;
mod groups;
mod naming;
mod occupants;
mod outcomes;
mod refusal;
mod warnings;

use std::collections::BTreeMap;

pub use outcomes::{Outcomes, outcomes};

use super::placement::Placement;
use super::problem::{InVain, Problem};
use crate::model::api::{BoughtInVain, InstanceTermination, InvalidSnapshot, Plan, ScaleDown};

/// `terminations` are by group.
pub fn write(
    placement: &mut Placement,
    outcomes: Outcomes,
    scale_down: ScaleDown,
    terminations: Vec<Vec<InstanceTermination>>,
) -> Result<Plan, InvalidSnapshot> {
    let problem = placement.problem();
    let explanations = explain::explain(placement, &outcomes)?;
    let groups = terminations.into_iter().enumerate().map(|(id, it)| groups::group_report(problem.inventory, id, it));
    let plan = outcomes.plan;
    Ok(Plan {
        warnings: warnings::gather(placement),
        node_groups: groups.collect(),
        scale_down: ScaleDown { displaced: plan.scale_down.displaced, ..scale_down },
        bought_in_vain: bought_in_vain(problem),
        explanations,
        ..plan
    })
}

/// One record for each node and what was wrong with it, as the caller is to send them back.
fn bought_in_vain(problem: &Problem) -> Vec<BoughtInVain> {
    let mut records = BTreeMap::new();
    for InVain { group, node, problem: fault, last_joined_at, fingerprint, .. } in
        problem.demands.iter().flat_map(|it| &it.in_vain)
    {
        let record = records.entry((group, node, fault, last_joined_at)).or_insert_with(|| BoughtInVain {
            node_group: problem.inventory.groups[*group].name().clone(),
            node: node.clone(),
            last_joined_at: *last_joined_at,
            problem: fault.clone(),
            fingerprints: Vec::new(),
        });
        record.fingerprints.push(fingerprint.clone());
    }
    records.into_values().collect()
}
