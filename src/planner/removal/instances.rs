//! Which instances without a Node to end: those that never joined, and those that came too late to be of use.

use std::cell::LazyCell;

use foldhash::HashSet;

use crate::groups::{Group, Member, State, UnmatchedNodes};
use crate::model::api::{Instance, InstanceTermination, Plan, ReasonCode, TerminationCode};
use crate::planner::draft::Draft;
use crate::planner::problem::Problem;
use crate::planner::world::GroupId;

/// Fills in each group's `terminations`. The plan's removals and rejections must be there already.
pub fn end_instances(problem: &Problem, draft: &Draft, plan: &mut Plan) {
    let world = problem.world;
    let unmatched = LazyCell::new(|| UnmatchedNodes::new(world.snapshot, &world.groups));
    for (id, group) in world.groups.iter().enumerate() {
        if group.invalid.is_some() || !group.spec.scale_down.blocked.is_empty() {
            continue;
        }
        let is_unmatched = |member: &&Member| unmatched.possible_node(group, member).is_none();
        let stuck: Vec<_> = group.members.iter().filter(|member| member.is_stuck()).filter(is_unmatched).collect();
        let late = group.members.iter().filter(|it| it.is_late() && it.state == State::Starting && it.node.is_none());
        let late: Vec<_> = late.filter(is_unmatched).collect();
        if stuck.is_empty() && late.is_empty() {
            continue;
        }
        let mut shrinking = Shrinking::new(group, plan);
        stuck.iter().for_each(|member| _ = shrinking.end(member, TerminationCode::NeverJoined));
        let mut spare = if late.is_empty() { 0 } else { empty_upcoming_nodes(problem, draft, id) };
        for member in late {
            spare -= usize::from(spare > 0 && shrinking.end(member, TerminationCode::LateArrival));
        }
        let mut terminations = shrinking.terminations;
        // Where the group cannot shrink, its stuck instances would bar it for good. One at a time is tried anew.
        if terminations.is_empty() && group.upcoming() == 0 && refuses_pods_in_backoff(group, plan) {
            terminations.extend(stuck.last().map(|oldest| InstanceTermination {
                instance: oldest.name().into(),
                code: TerminationCode::NeverJoined,
                replace: true,
            }));
        }
        plan.node_groups[id].terminations = terminations;
    }
}

/// The nodes on their way to the group that the plan gives no pod.
fn empty_upcoming_nodes(problem: &Problem, draft: &Draft, id: GroupId) -> usize {
    let world = problem.world;
    let grows = draft.groups[id].planned > problem.pools[id].upcoming;
    if grows || world.snapshot.options.scale_down.enabled == Some(false) {
        return 0;
    }
    let is_of_group = |offer| world.offers_of[id].contains(&offer);
    draft.nodes_where(|slot| slot.pods.is_empty() && slot.kind.offer().is_some_and(is_of_group)).len()
}

fn refuses_pods_in_backoff(group: &Group, plan: &Plan) -> bool {
    let refusals = plan.rejections.iter().flat_map(|rejection| &rejection.node_groups);
    let mut reasons = refusals.filter(|it| it.node_group == *group.name()).map(|it| it.reasons.as_slice());
    group.health.has_stuck_instances && reasons.any(|reasons| reasons.iter().all(|it| it.code == ReasonCode::Backoff))
}

/// Takes members out of a group for as long as its minimum and its zones allow.
struct Shrinking<'a> {
    group: &'a Group<'a>,
    surplus: i64,
    /// The members that are draining or to be ended, by provider ID.
    going: HashSet<&'a str>,
    terminations: Vec<InstanceTermination>,
}

impl<'a> Shrinking<'a> {
    fn new(group: &'a Group<'a>, plan: &Plan) -> Self {
        let removals = plan.scale_down.removals.iter().filter(|removal| removal.node_group == *group.name());
        let removed: HashSet<_> = removals.map(|removal| &removal.node).collect();
        let going = group
            .members
            .iter()
            .filter(|member| member.node.is_some_and(|node| node.is_draining() || removed.contains(node.name())));
        Self {
            group,
            surplus: group.surplus() - removed.len() as i64,
            going: going.filter_map(|member| Some(member.instance?.provider_id.as_str())).collect(),
            terminations: Vec::new(),
        }
    }

    /// Returns whether the member can go.
    fn end(&mut self, member: &Member<'a>, code: TerminationCode) -> bool {
        let Some(instance) = member.instance.filter(|_| self.surplus > 0) else { return false };
        let is_staying = |other: &Instance| !self.going.contains(other.provider_id.as_str());
        if self.group.spec.would_upset_zones(instance, is_staying) {
            return false;
        }
        self.surplus -= 1;
        self.going.insert(&instance.provider_id);
        self.terminations.push(InstanceTermination { instance: member.name().into(), code, replace: false });
        true
    }
}
