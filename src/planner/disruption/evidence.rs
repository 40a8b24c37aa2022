//! The node that shows a group's declaration to be wrong. Without it, the group would be grown again in vain.

use crate::groups::{Member, MemberState, ResolvedGroup, transient};
use crate::model::HOUR;
use crate::model::api::Options;
use crate::model::k8s::Node;
use crate::planner::inventory::{GroupId, OfferingId};
use crate::planner::placement::Placement;
use crate::planner::problem::{Demand, Eligibility};

/// An index into the group's members.
pub fn member_kept_as_evidence(placement: &Placement, id: GroupId) -> Option<usize> {
    let inventory = placement.problem().inventory;
    let group = &inventory.groups[id];
    let is_recent = |member: &Member| inventory.now.seconds_since(member.created) < HOUR;
    let newest = group.newest_launch()?;
    if group.members[newest].state == MemberState::Overdue && is_recent(&group.members[newest]) {
        return Some(newest);
    }
    let current = group.members.iter().position(|member| member.state == MemberState::Current)?;
    let node = group.members[current].node?;
    // A job's pods come and go, so a false declaration counts for an hour even with none pending.
    let shows_it_false = is_recent(&group.members[current]) && contradicts(node, group, &inventory.snapshot.options);
    let demands = placement.problem().demands.iter().enumerate();
    let mut refused = demands.filter(|(demand, _)| placement.unplaced(*demand) > 0).map(|(_, demand)| demand);
    (shows_it_false || refused.any(|demand| would_be_tried_again(placement, demand, id))).then_some(current)
}

fn contradicts(node: &Node, group: &ResolvedGroup, options: &Options) -> bool {
    let Some(declared) = &group.declared else { return false };
    let promised = declared.node_traits(&declared.zones[0]);
    let has_other_label = promised.labels.iter().any(|(key, value)| {
        group.spec.template.labels.contains(key)
            && !declared.varies(key)
            && node.metadata.labels.get(key).is_some_and(|own| own != value)
    });
    // The template drops a declared resource whose devices its nodes offer to resource claims instead.
    let is_expected = |name| group.template.as_ref().is_none_or(|template| template.allocatable.contains_key(name));
    let lacks_device = promised.allocatable.extended().any(|(name, _)| is_expected(name) && !node.advertises(name));
    let has_other_taint = group.spec.template.taints.is_some()
        && transient::lasting(node, options).any(|taint| taint.repels() && !promised.taints.contains(taint));
    has_other_label || lacks_device || has_other_taint
}

/// Whether only the group's nodes keep it from being grown for the demand.
fn would_be_tried_again(placement: &Placement, demand: &Demand, group: GroupId) -> bool {
    if let Some(in_vain) = demand.in_vain_in(group) {
        return !in_vain.is_remembered;
    }
    let inventory = placement.problem().inventory;
    let pod = &demand.shape.traits;
    let offerings = || inventory.offerings.of(group);
    let is_contradicted = |id: OfferingId| {
        matches!(demand.eligibility[id], Eligibility::Contradicted | Eligibility::InVain | Eligibility::Doubtful)
    };
    let is_offered = |id: OfferingId| {
        demand.eligibility[id] == Eligibility::Eligible && pod.requests.fits_in(&inventory.offerings[id].shape.room)
    };
    offerings().any(is_contradicted)
        || (!offerings().any(is_offered) && offerings().any(|id| inventory.declaration_promises(id, pod)))
}
