//! Turns the finished placement into the plan that callers see, with a reason for every refusal.

mod explain;
mod groups;
mod naming;
mod occupants;
mod outcomes;
mod pod_sets;
mod refusal;
mod warnings;

use std::collections::BTreeMap;

pub use outcomes::{Outcomes, outcomes};
pub use pod_sets::refusal_of_set;

use super::placement::Placement;
use super::problem::{InVain, Problem};
use super::scale_down::Shrinkage;
use crate::groups::{ResolvedGroup, rounded};
use crate::model::api::{BoughtInVain, InstanceTermination, InvalidSnapshot, NewNode, Plan, ScaleDown, ScaleUp};

/// `terminations` are by group.
pub fn write(
    placement: &mut Placement,
    outcomes: Outcomes,
    Shrinkage { scale_down, consolidation, new_nodes }: Shrinkage,
    terminations: Vec<Vec<InstanceTermination>>,
    in_vain: &[InVain],
) -> Result<Plan, InvalidSnapshot> {
    let problem = placement.problem();
    let explanations = explain::explain(placement, &outcomes)?;
    let groups = terminations.into_iter().enumerate().map(|(id, it)| groups::group_report(problem.inventory, id, it));
    let mut plan = outcomes.plan;
    new_nodes
        .into_iter()
        .for_each(|(group, nodes)| add_empty_nodes(&mut plan, &problem.inventory.groups[group], nodes));
    Ok(Plan {
        warnings: warnings::gather(placement, &scale_down),
        node_groups: groups.collect(),
        scale_down: ScaleDown { displaced: plan.scale_down.displaced, ..scale_down },
        consolidation,
        bought_in_vain: bought_in_vain(problem, in_vain),
        explanations,
        ..plan
    })
}

/// The new nodes of a replacement. The group grows for no pending pod in this plan.
fn add_empty_nodes(plan: &mut Plan, group: &ResolvedGroup, count: usize) {
    let nodes = vec![NewNode::default(); count];
    let scale_up =
        ScaleUp { node_group: group.name().clone(), from: group.target, to: group.target + count as i64, nodes };
    plan.scale_ups.insert(plan.scale_ups.partition_point(|other| other.node_group < *group.name()), scale_up);
    plan.summary.added_nodes += count;
    plan.summary.added_hourly_cost = rounded(plan.summary.added_hourly_cost + group.hourly_cost() * count as f64);
}

/// One record for each node and what was wrong with it, as the caller is to send them back.
fn bought_in_vain(problem: &Problem, found: &[InVain]) -> Vec<BoughtInVain> {
    let mut records = BTreeMap::new();
    for InVain { group, node, problem: fault, last_joined_at, fingerprint, .. } in found {
        let record = records.entry((group, node, fault, last_joined_at)).or_insert_with(|| BoughtInVain {
            node_group: problem.inventory.groups[*group].name().clone(),
            node: node.clone(),
            last_joined_at: *last_joined_at,
            problem: fault.clone(),
            fingerprints: Vec::new(),
        });
        record.fingerprints.push(fingerprint.clone());
    }
    for fingerprints in records.values_mut().map(|record| &mut record.fingerprints) {
        fingerprints.sort_unstable();
        fingerprints.dedup();
    }
    records.into_values().collect()
}
