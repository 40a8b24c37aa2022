//! Reports what the search has found, and begins a round with the replacements that are due.

use std::collections::BTreeMap;

use super::findings::{Outcome, Proposal, Searched};
use crate::model::api::ScaleDown;
use crate::model::state::Round;
use crate::planner::inventory::Inventory;
use crate::planner::scale_down::candidates::Candidate;
use crate::planner::scale_down::pace::Pace;
use crate::words::rough_duration;

pub fn start(inventory: &Inventory, searched: Searched, pace: &Pace, scale_down: &ScaleDown, outcome: &mut Outcome) {
    let Searched { proposals, blocked, not_judged } = searched;
    let options = &inventory.snapshot.options.consolidation;
    let most_nodes = nodes_per_round(inventory);
    let mut obstacle = obstacle(inventory, pace, scale_down);
    let mut round = Round { started_at: inventory.now, moved_at: inventory.now, ..Round::default() };
    let mut new_nodes = BTreeMap::new();
    for proposal in &proposals {
        let nodes = round.old_nodes().count() + proposal.old.len();
        let is_full = !round.replacements.is_empty() && nodes > most_nodes;
        let own_obstacle = own_obstacle(inventory, proposal, pace, scale_down)
            .or(is_full.then(|| "it waits for a later round".into()));
        let replacement = proposal.replacement(inventory);
        if let Some(why) = obstacle.clone().or(own_obstacle) {
            outcome.add_saving(inventory, replacement, &why);
            // Each rests on the cluster that those before it leave.
            obstacle.get_or_insert_with(|| "it waits for the replacements before it".into());
            continue;
        }
        if let Some(purchase) = proposal.purchase {
            *new_nodes.entry(purchase.group).or_default() += purchase.nodes;
        }
        outcome.discouraged.extend_from_slice(&replacement.nodes);
        outcome.add_saving(inventory, replacement.clone(), "it begins now");
        round.replacements.push(replacement);
    }
    if options.enabled {
        let old = proposals.iter().flat_map(|proposal| &proposal.old);
        outcome.state.since = old.map(|it| (inventory.nodes[it.node].node.name().clone(), it.since)).collect();
    }
    outcome.new_nodes = new_nodes.into_iter().collect();
    outcome.state.round = Some(round).filter(|round| !round.replacements.is_empty());
    outcome.report.blocked = blocked;
    outcome.report.not_judged = not_judged;
}

/// How many old nodes a round may have, unless it is one replacement.
pub fn nodes_per_round(inventory: &Inventory) -> usize {
    let members: usize = inventory.groups.iter().map(|group| group.members.len()).sum();
    let percent = inventory.snapshot.options.consolidation.max_disrupted_percent.unwrap_or(10.0);
    ((members as f64 * percent / 100.0).ceil() as usize).max(1)
}

/// Why no round can begin now.
fn obstacle(inventory: &Inventory, pace: &Pace, scale_down: &ScaleDown) -> Option<String> {
    let members = || inventory.groups.iter().flat_map(|group| &group.members);
    // Afterwards the nodes that have joined a group are taken for the round's own.
    let is_changing = inventory.groups.iter().any(|group| group.upcoming() > 0)
        || members().any(|member| member.is_draining())
        || !scale_down.removals.is_empty();
    why_off(inventory)
        .or(pace.is_cluster_unready().then(|| "too many nodes are not Ready".into()))
        .or(is_changing.then(|| "it waits until no node is starting or draining".into()))
}

/// Why consolidation evicts no pod just now, whatever it has found.
pub fn why_off(inventory: &Inventory) -> Option<String> {
    let options = &inventory.snapshot.options.consolidation;
    let quiet_hours = options.quiet_hours.iter().find(|hours| hours.contain(inventory.now));
    (!options.enabled)
        .then(|| "consolidation is off".into())
        .or(quiet_hours.map(|hours| format!("it waits out the quiet hours {}", hours.as_str())))
}

/// Why this replacement cannot begin now.
fn own_obstacle(inventory: &Inventory, proposal: &Proposal, pace: &Pace, scale_down: &ScaleDown) -> Option<String> {
    let waited = |old: &Candidate| inventory.now.seconds_since(old.since);
    if let Some(old) = proposal.old.iter().find(|old| waited(old) < old.wait_seconds) {
        return Some(format!(
            "the saving has lasted {}, and must last {}",
            rough_duration(waited(old)),
            rough_duration(old.wait_seconds)
        ));
    }
    let growing = proposal.purchase.map(|purchase| inventory.groups[purchase.group].name());
    if let Some(idle) = scale_down.unneeded.iter().find(|it| Some(&it.node_group) == growing) {
        return Some(format!("it buys no node while that group has the unneeded node {}", idle.node));
    }
    let groups = proposal.old.iter().map(|old| old.group).chain(proposal.purchase.map(|purchase| purchase.group));
    let cooldowns = groups.map(|group| pace.check_cooldown(group));
    let mut checks = cooldowns.chain(proposal.old.iter().map(|old| pace.check_budgets(old)));
    checks.find_map(Result::err).map(|stay| stay.message().to_owned())
}
