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

use std::mem::take;

use super::disruption::Outcome;
use super::placement::Placement;
use crate::groups::{ResolvedGroup, rounded};
use crate::model::api::{BoughtInVain, InstanceTermination, InvalidSnapshot, NewNode, Plan, ScaleDown, ScaleUp};
use crate::model::state::InVainRecord;

/// `terminations` are by group.
pub fn write(
    placement: &mut Placement,
    outcomes: Outcomes,
    disrupted: &mut Outcome,
    terminations: Vec<Vec<InstanceTermination>>,
    in_vain: &[InVainRecord],
) -> Result<Plan, InvalidSnapshot> {
    let problem = placement.problem();
    let explanations = explain::explain(placement, &outcomes)?;
    let groups = terminations.into_iter().enumerate().map(|(id, it)| groups::group_report(problem.inventory, id, it));
    let mut plan = outcomes.plan;
    for purchase in disrupted.remembered.begun.iter().flat_map(|it| &it.new).filter(|it| it.missing() > 0) {
        let group = problem.inventory.group_named(&purchase.node_group).map(|id| &problem.inventory.groups[id]);
        group.into_iter().for_each(|group| add_empty_nodes(&mut plan, group, purchase.missing()));
    }
    let scale_down = take(&mut disrupted.scale_down);
    Ok(Plan {
        warnings: warnings::gather(placement, &scale_down, take(&mut disrupted.warnings)),
        node_groups: groups.collect(),
        scale_down: ScaleDown { displaced: plan.scale_down.displaced, ..scale_down },
        consolidation: take(&mut disrupted.consolidation),
        bought_in_vain: in_vain.iter().map(report_in_vain).collect(),
        explanations,
        ..plan
    })
}

/// The new nodes of a replacement.
fn add_empty_nodes(plan: &mut Plan, group: &ResolvedGroup, count: usize) {
    let position = plan.scale_ups.partition_point(|other| other.node_group < *group.name());
    let earlier = plan.scale_ups.get(position).is_some_and(|it| it.node_group == *group.name());
    let mut nodes = if earlier { plan.scale_ups.remove(position).nodes } else { Vec::new() };
    nodes.extend(vec![NewNode::default(); count]);
    plan.scale_ups.insert(position, ScaleUp::new(group.name(), group.target, nodes));
    plan.summary.added_nodes += count;
    plan.summary.added_hourly_cost = rounded(plan.summary.added_hourly_cost + group.hourly_cost() * count as f64);
}

fn report_in_vain(record: &InVainRecord) -> BoughtInVain {
    let InVainRecord { node_group, node, last_joined_at, problem, .. } = record.clone();
    BoughtInVain { node_group, node, last_joined_at, problem }
}
