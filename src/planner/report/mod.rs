//! Turns the finished placement into the plan that callers see, with a reason for every refusal.

mod explain;
mod groups;
mod naming;
mod occupants;
mod outcomes;
mod pod_sets;
mod refusal;
mod warnings;

pub use outcomes::{Outcomes, outcomes};
pub use pod_sets::refusal_of_set;

use super::placement::Placement;
use super::scale_down::Shrinkage;
use crate::groups::{ResolvedGroup, rounded};
use crate::model::api::{BoughtInVain, InstanceTermination, InvalidSnapshot, NewNode, Plan, ScaleDown, ScaleUp};
use crate::model::state::InVainRecord;

/// `terminations` are by group.
pub fn write(
    placement: &mut Placement,
    outcomes: Outcomes,
    Shrinkage { scale_down, consolidation, new_nodes, .. }: Shrinkage,
    terminations: Vec<Vec<InstanceTermination>>,
    in_vain: &[InVainRecord],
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
        bought_in_vain: in_vain.iter().map(report_in_vain).collect(),
        explanations,
        ..plan
    })
}

/// The new nodes of a replacement. The group grows for no pending pod in this plan.
fn add_empty_nodes(plan: &mut Plan, group: &ResolvedGroup, count: usize) {
    let scale_up = ScaleUp::new(group.name(), group.target, vec![NewNode::default(); count]);
    plan.scale_ups.insert(plan.scale_ups.partition_point(|other| other.node_group < *group.name()), scale_up);
    plan.summary.added_nodes += count;
    plan.summary.added_hourly_cost = rounded(plan.summary.added_hourly_cost + group.hourly_cost() * count as f64);
}

fn report_in_vain(record: &InVainRecord) -> BoughtInVain {
    let InVainRecord { node_group, node, last_joined_at, problem, .. } = record.clone();
    BoughtInVain { node_group, node, last_joined_at, problem }
}
