//! Which instances without a Node to end: those that failed, never joined, came too late to be of use, or lost their Node.

use foldhash::HashSet;

use super::unreadable::Unreadable;
use crate::groups::{Member, MemberState, ResolvedGroup, ZoneBalance, outage_of_nodes};
use crate::model::api::{InstanceState, InstanceTermination, ReasonCode, Rejection, ScaleDown, TerminationCode};
use crate::model::state::Write;
use crate::planner::inventory::{GroupId, Inventory};
use crate::planner::placement::Placement;

/// By group.
pub fn end_instances(
    placement: &Placement,
    scale_down: &ScaleDown,
    rejections: &[Rejection],
) -> Vec<Vec<InstanceTermination>> {
    let inventory = placement.problem().inventory;
    let groups = 0..inventory.groups.len();
    if Unreadable::new(inventory.snapshot).hides_a_volume() {
        return vec![Vec::new(); groups.len()];
    }
    let may_end_lost = may_end_lost_instances(inventory);
    groups.map(|group| of_group(placement, group, scale_down, rejections, may_end_lost)).collect()
}

/// One that has lost its Node may still run pods, and cannot be drained. So whatever stops removals also keeps it.
fn may_end_lost_instances(inventory: &Inventory) -> bool {
    let options = &inventory.snapshot.options;
    options.scale_down.enabled != Some(false)
        && inventory.removals_paused_until() <= inventory.now
        && inventory.snapshot.unready_beyond_limit().is_none()
        && outage_of_nodes(&inventory.groups, options).is_none()
}

fn of_group(
    placement: &Placement,
    id: GroupId,
    scale_down: &ScaleDown,
    rejections: &[Rejection],
    may_end_lost: bool,
) -> Vec<InstanceTermination> {
    let inventory = placement.problem().inventory;
    let group = &inventory.groups[id];
    let nodeless = group.members.iter().filter(|member| {
        member.node.is_none() && member.possible_node.is_none() && member.local_claim.is_none() && !member.terminating
    });
    let lost_before = inventory.now.plus(-group.spec.provision(&inventory.snapshot.options));
    let is_lost = |member: &&Member| may_end_lost && member.node_lost_at.is_some_and(|at| at <= lost_before);
    let lost: Vec<_> = nodeless.clone().filter(is_lost).collect();
    let stuck: Vec<_> = nodeless.clone().filter(|member| member.is_stuck()).collect();
    let late: Vec<_> = nodeless.filter(|member| member.is_late && member.state == MemberState::Starting).collect();
    let is_failed = |member: &&Member| member.node.is_none() && member.is_in(InstanceState::Failed);
    let is_ended = |member: &Member| group.state.writes.terminate_of(member.key()).is_some_and(Write::has_landed);
    let failed = group.members.iter().filter(is_failed).filter(|it| it.local_claim.is_none() && !is_ended(it));
    let failed: Vec<_> = failed.collect();
    if group.blocked().is_some() || [&failed, &stuck, &late, &lost].iter().all(|members| members.is_empty()) {
        return Vec::new();
    }
    let mut shrinking = Shrinking::new(group, scale_down);
    for member in failed {
        // At the minimum it would hold its place for good, so after its time another is tried.
        let is_overdue = member.node_lost_at.unwrap_or(member.created) <= lost_before;
        shrinking.end_failed(member, is_overdue || inventory.snapshot.options.scale_down.replace_failed);
    }
    for member in &stuck {
        shrinking.end(member, TerminationCode::NeverJoined);
    }
    for member in &lost {
        shrinking.end(member, TerminationCode::NodeLost);
    }
    let mut unneeded = unneeded_upcoming_nodes(placement, id);
    for member in late {
        if unneeded > 0 && shrinking.end(member, TerminationCode::LateArrival) {
            unneeded -= 1;
        }
    }
    let mut terminations = shrinking.terminations;
    if terminations.is_empty() && group.upcoming() == 0 {
        // A group that cannot shrink would stay in backoff for good, so its stuck instances are replaced one at a time.
        let is_wanted =
            inventory.snapshot.options.scale_down.replace_stuck || refuses_pods_in_backoff(group, rejections);
        let stuck = stuck.last().filter(|_| is_wanted).map(|oldest| (oldest, TerminationCode::NeverJoined));
        let lost = lost.last().filter(|_| group.can_launch()).map(|oldest| (oldest, TerminationCode::NodeLost));
        terminations.extend(stuck.or(lost).map(|(member, code)| InstanceTermination {
            instance: member.name().into(),
            code,
            replace: true,
        }));
    }
    terminations
}

/// The nodes on their way to the group that the plan gives no pod.
fn unneeded_upcoming_nodes(placement: &Placement, id: GroupId) -> usize {
    let inventory = placement.problem().inventory;
    if placement.sizes().growth(id) > 0 || inventory.snapshot.options.scale_down.enabled == Some(false) {
        return 0;
    }
    let empty = placement.nodes().filter(|node| placement.is_empty(*node));
    empty.filter_map(|node| placement.role(node).offering()).filter(|it| inventory.offerings[*it].group == id).count()
}

fn refuses_pods_in_backoff(group: &ResolvedGroup, rejections: &[Rejection]) -> bool {
    let refusals = rejections.iter().flat_map(|rejection| &rejection.node_groups);
    let mut reasons = refusals.filter(|it| it.node_group == *group.name()).map(|it| it.reasons.as_slice());
    group.health.has_stuck_instances && reasons.any(|reasons| reasons.iter().all(|it| it.code == ReasonCode::Backoff))
}

/// Takes members out of a group for as long as its minimum and its zones allow.
struct Shrinking<'a> {
    surplus: i64,
    /// How far the target can fall.
    above_minimum: i64,
    /// Without the members that are draining or to be ended.
    zones: ZoneBalance<'a>,
    terminations: Vec<InstanceTermination>,
}

impl<'a> Shrinking<'a> {
    fn new(group: &'a ResolvedGroup<'a>, scale_down: &ScaleDown) -> Self {
        let removals = scale_down.removals.iter().filter(|removal| removal.node_group == *group.name());
        let removed: HashSet<_> = removals.map(|removal| &removal.node).collect();
        let is_going = |member: &Member| member.node.is_some_and(|it| it.is_draining() || removed.contains(it.name()));
        Self {
            surplus: group.surplus() - removed.len() as i64,
            above_minimum: group.target.saturating_sub(group.spec.min_size),
            zones: group.zone_balance(is_going),
            terminations: Vec::new(),
        }
    }

    /// It is not among the members that make up the minimum, but it has a place in the target.
    fn end_failed(&mut self, member: &Member<'a>, may_be_replaced: bool) {
        let replace = self.above_minimum <= 0;
        if !replace || may_be_replaced {
            self.above_minimum -= 1;
            let instance = member.name().into();
            self.terminations.push(InstanceTermination { instance, code: TerminationCode::NeverJoined, replace });
        }
    }

    /// Returns whether the member can go.
    fn end(&mut self, member: &Member<'a>, code: TerminationCode) -> bool {
        let Some(instance) = member.instance.filter(|_| self.surplus > 0) else { return false };
        if self.zones.is_upset_without(instance) {
            return false;
        }
        self.surplus -= 1;
        self.zones.remove(instance);
        self.terminations.push(InstanceTermination { instance: member.name().into(), code, replace: false });
        true
    }
}
