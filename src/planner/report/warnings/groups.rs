//! Warnings about one group.

use super::resources::{lacks_unit, meant_resource};
use crate::fit::{Amounts, NodeTraits};
use crate::groups::{Daemons, Member, MemberState, ResolvedGroup};
use crate::model::Text;
use crate::model::api::WarningCode::{self, *};
use crate::model::api::{KeptCode, ScaleDown, Warning};
use crate::model::k8s::well_known::{ARCH, MEMORY, OS};
use crate::planner::inventory::{GroupId, Inventory};
use crate::planner::placement::Placement;
use crate::words::{counted, listed, rough_duration};

/// `outage` is how many instances of all groups have lost their Nodes, if that is an outage.
pub fn warnings(placement: &Placement, id: GroupId, scale_down: &ScaleDown, outage: Option<usize>) -> Vec<Warning> {
    let inventory = placement.problem().inventory;
    let group = &inventory.groups[id];
    let mut warnings = Vec::new();
    let mut warn = |code, message: String| {
        warnings.push(Warning::of_group(code, group.name(), format!("Group {:?} {message}", group.name())));
    };
    of_declaration(group, &mut warn);
    if group.invalid.is_none() {
        of_size(inventory, group, &mut warn);
        of_unmatched_node(group, &mut warn);
        of_lost_nodes(group, outage, &mut warn);
        of_zones(inventory, group, scale_down, &mut warn);
    }
    if let Some(offering) = inventory.offerings.of(id).next() {
        of_daemons(inventory, &inventory.offerings[offering].shape.traits, &mut warn);
    }
    if placement.probe_node(id).is_some() {
        warn(
            TemplateInDoubt,
            "has nodes that differ from its template, so it gets one node first, to show which is right.".into(),
        );
    }
    warnings
}

fn of_unmatched_node(group: &ResolvedGroup, warn: &mut impl FnMut(WarningCode, String)) {
    let mut stuck = group.members.iter().filter(|member| member.is_stuck());
    let Some(node) = stuck.find_map(|member| member.possible_node) else { return };
    let doubt = format!("Node {:?} matches no instance, and could be one of them", node.name());
    let advice = format!("Check its providerID, {:?}", node.spec.provider_id);
    warn(UnregisteredInstance, format!("keeps its instances without a Node: {doubt}. {advice}."));
}

fn of_lost_nodes(group: &ResolvedGroup, outage: Option<usize>, warn: &mut impl FnMut(WarningCode, String)) {
    let members = group.members.iter().filter(|member| !member.terminating);
    let with_data =
        listed(members.clone().filter_map(|it| Some(format!("{} (claim {})", it.name(), it.local_claim.as_ref()?))));
    if !with_data.is_empty() {
        let advice = "Restart its kubelet or, if the data is not needed, delete the claim";
        warn(
            NodeLost,
            format!("keeps an instance that has no Node and may hold a local volume: {with_data}. {advice}."),
        );
    }
    let lost = listed(members.filter(|it| it.node_lost_at.is_some() && it.local_claim.is_none()).map(|it| it.name()));
    if let Some(count) = outage.filter(|_| !lost.is_empty()) {
        let advice = "Restart their kubelets, or terminate them yourself";
        warn(
            NodeLost,
            format!("keeps {lost}: {count} instances have lost their Nodes, which looks like an outage. {advice}."),
        );
    }
}

fn of_zones(
    inventory: &Inventory,
    group: &ResolvedGroup,
    scale_down: &ScaleDown,
    warn: &mut impl FnMut(WarningCode, String),
) {
    if !group.spec.scale_down.rebalances_zones {
        return;
    }
    let kept = scale_down.kept.iter().filter(|it| it.code == KeptCode::ZoneBalance && it.node_group == *group.name());
    let is_empty = |name: &&Text| inventory.node_named(name).is_some_and(|node| inventory.nodes[node].is_empty());
    let empty: Vec<_> = kept.map(|kept| &kept.node).filter(is_empty).collect();
    if !empty.is_empty() {
        let nodes = counted(empty.len(), "empty node");
        let cost = group.hourly_cost() * empty.len() as f64;
        warn(
            ZoneBalance,
            format!(
                "keeps {nodes} ({}) for {cost:.3} an hour, since the cloud would otherwise rebalance its zones by \
                 terminating a busy one. On AWS, suspend the group's AZRebalance process.",
                listed(&empty)
            ),
        );
    }
}

fn of_declaration(group: &ResolvedGroup, warn: &mut impl FnMut(WarningCode, String)) {
    let pause = group.pause.as_ref().map(|why| format!("scaling is paused: {why}"));
    for finding in group.spec.warnings.iter().map(Text::to_string).chain(group.denial()).chain(pause) {
        warn(ProviderWarning, format!("reports: {finding}"));
    }
    match (&group.invalid, &group.template) {
        (Some(problem), _) => warn(InvalidNodeGroup, format!("cannot be used: {problem}.")),
        (None, None) => warn(
            NoTemplate,
            "is of unknown size: it declares no cpu and memory, and has no Ready node to show them.".into(),
        ),
        (None, Some(template)) => {
            if let Some((memory, _)) = template.allocatable.get(MEMORY).filter(|(memory, _)| lacks_unit(*memory)) {
                warn(NearMiss, format!("has {memory} bytes of memory. Is a unit such as Gi missing?"));
            }
        }
    }
    for name in group.spec.template.allocatable.keys().filter(|name| !Amounts::counts(name)) {
        warn(NearMiss, format!("declares {name:?}, which no pod can request.{}", meant_resource(name)));
    }
}

fn of_size(inventory: &Inventory, group: &ResolvedGroup, warn: &mut impl FnMut(WarningCode, String)) {
    let target = group.target;
    let health = &group.health;
    if target > 0 && group.members.is_empty() && group.size == 0 && group.scaled_up_at().is_none() {
        let advice = "If they exist already, name them in instances or selector, or say fullNodes.";
        warn(TargetWithoutMembers, format!("has a target of {target} but no members. {advice}"));
    }
    if health.unfilled > 0 {
        let age = match group.state.unfilled_since.filter(|since| *since < inventory.now) {
            Some(since) => format!(", asked for {} ago", rough_duration(inventory.now.seconds_since(since))),
            None => String::new(),
        };
        let fate = if health.expected > 0 { "counted as empty nodes on their way" } else { "not expected to come" };
        warn(
            UnfilledTarget,
            format!("lacks {} of its target of {target}{age}; that is {fate}.", counted(health.unfilled, "node")),
        );
    }
    if target < group.size {
        warn(
            TargetBelowMembers,
            format!("has {} members but a target of {target}, so raising it may bring no node.", group.size),
        );
    }
    let nodeless = group.members.iter().filter(|member| member.node.is_none());
    let overdue: Vec<_> = nodeless
        .clone()
        .filter(|it| it.state == MemberState::Overdue && it.tells_of_launches())
        .map(|it| it.name())
        .collect();
    if !overdue.is_empty() {
        warn(
            UnregisteredInstance,
            format!("has {} that never became a Node: {}.", counted(overdue.len(), "instance"), listed(overdue.iter())),
        );
    }
    let is_undated = |it: &&Member| it.launched_after.or(it.node_lost_at).is_none() && it.created >= inventory.now;
    let undated = nodeless.filter(|member| !member.terminating).filter(is_undated);
    let undated: Vec<_> = undated.map(|member| format!("{:?}", member.name())).collect();
    if !undated.is_empty() {
        let names = listed(undated);
        warn(
            InstanceWithoutNode,
            format!("names {names} with no Node and no launchedAt, which counts as an empty node on its way."),
        );
    }
}

/// Most daemon sets select on the operating system, which a hand-written template easily leaves out.
fn of_daemons(inventory: &Inventory, node: &NodeTraits, warn: &mut impl FnMut(WarningCode, String)) {
    let missing: Vec<_> =
        [(OS, "linux"), (ARCH, "amd64")].into_iter().filter(|(key, _)| !node.labels.contains(key)).collect();
    let labels = node.labels.with(missing.iter().map(|(key, value)| ((*key).into(), (*value).into())));
    let usual = NodeTraits { labels, ..node.clone() };
    let left_out = inventory.daemon_sets.iter().filter(|set| {
        let traits = &inventory.rules.shape(set.shape).traits;
        !Daemons::selects(traits, node) && Daemons::selects(traits, &usual)
    });
    let left_out = listed(left_out.map(|set| &set.name));
    if !left_out.is_empty() {
        let keys = listed(missing.iter().map(|(key, _)| key));
        warn(
            DaemonSetNotCounted,
            format!(
                "is planned without {left_out}, since its template lacks the label {keys}. Add it if its nodes have it."
            ),
        );
    }
}
