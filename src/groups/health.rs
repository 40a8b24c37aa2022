//! Failures to launch: whether the unfilled target will come, and when to try again.

use super::context::Context;
use super::member::newest_launch;
use super::{Member, MemberState, launches};
use crate::model::api::NodeGroup;
use crate::model::k8s::NoticeCause;
use crate::model::state::GroupState;
use crate::model::{HOUR, MINUTE, Text, Time};
use crate::words::{counted, listed, rough_duration};

/// For this long after its backoff, a group that failed takes only pods that no other can. It gets no pod that would
/// prove it sound again meanwhile, so nothing but time can end that.
const LAST_RESORT: i64 = 30 * MINUTE;

/// A failure that the state holds, or that the snapshot shows.
#[derive(Clone, Debug)]
pub struct LaunchFailure {
    pub code: Text,
    pub message: Text,
    pub at: Time,
    /// When its backoff ends.
    pub until: Time,
}

#[derive(Clone, Debug, Default)]
pub struct Health {
    /// The part of the target that no member fills.
    pub unfilled: i64,
    /// As much of that as is still expected: all or nothing.
    pub expected: i64,
    pub failure: Option<LaunchFailure>,
    /// The cloud cannot launch in these, and uses the group's other zones.
    pub dry_zones: Vec<Text>,
    /// It has Nodes that are past their start, and none is Ready, as when its zone is down.
    pub is_unreachable: bool,
    /// The cloud is taking one of its machines back.
    pub is_reclaimed: bool,
    pub in_backoff: bool,
    /// Several instances never joined and are still there. The backoff lasts until they are gone.
    pub has_stuck_instances: bool,
    /// When the newest member that never became usable was created, unless a later one works.
    pub join_failed_at: Option<Time>,
}

impl Health {
    pub(super) fn of(
        spec: &NodeGroup,
        members: &[Member],
        unfilled: i64,
        state: &GroupState,
        context: &Context,
    ) -> Self {
        let now = context.now;
        let provision = spec.provision(context.options);
        let failure = |code: &str, message: Text, at: Time, count| LaunchFailure {
            code: code.into(),
            message,
            at,
            until: at.plus(context.options.backoff(count)),
        };
        let spoils_target = |it: &LaunchFailure| unfilled > 0 && Some(it.at) >= state.unfilled_since;
        let reported = state.failure.iter().map(|it| failure(&it.code, it.message.clone(), it.at, it.count));
        let reported = reported.filter(|it| now <= it.until.plus(LAST_RESORT) || spoils_target(it));
        let died_again = second_early_death(members, provision);
        let dying = died_again.map(|(member, at)| {
            let message = format!("its node {:?} died soon after it joined, as one before it had", member.name());
            failure("NodeNotUsable", message.into(), at, 1)
        });
        let newest = newest_launch(members).map(|index| &members[index]);
        let overdue =
            newest.filter(|it| it.state == MemberState::Overdue && now.seconds_since(it.created) < HOUR).map(|it| {
                let message = format!(
                    "its newest instance {:?} did not become a Ready node within {}",
                    it.name(),
                    rough_duration(provision)
                );
                failure("NodeNotUsable", message.into(), it.created.plus(provision), 1)
            });
        let deadline = state.unfilled_since.map(|at| at.plus(provision));
        let timed_out = deadline.filter(|at| unfilled > 0 && !spec.suspended && *at <= now).map(|at| {
            let message = format!("{} did not launch within {}", counted(unfilled, "node"), rough_duration(provision));
            failure("TargetNotFilled", message.into(), at, 1)
        });
        // One instance can be a faulty machine. More than one point to the group's launch specification.
        let stuck: Vec<_> = members.iter().filter(|member| member.is_stuck()).collect();
        let has_stuck_instances = stuck.len() > 1;
        let never_joined = has_stuck_instances.then(|| {
            let names = listed(stuck.iter().map(|member| member.name()));
            let message = format!("{} never joined the cluster: {names}", counted(stuck.len(), "instance"));
            failure("NodeNotUsable", message.into(), stuck[0].created.plus(provision), 1)
        });
        let failures: Vec<_> =
            reported.chain(never_joined.clone()).chain(overdue).chain(dying).chain(timed_out).collect();

        let target_failed = failures.iter().find(|it| spoils_target(it));
        let until = failures.iter().map(|it| it.until).max();
        // The cloud's own words, which come first, explain more than a time-out does.
        let shown =
            target_failed.or(never_joined.as_ref()).or(failures.iter().find(|it| now < it.until)).or(failures.first());
        Self {
            unfilled,
            expected: if spec.suspended || target_failed.is_some() { 0 } else { unfilled },
            dry_zones: launches::dry_zones(spec, state),
            has_stuck_instances,
            is_unreachable: is_unreachable(members),
            is_reclaimed: members
                .iter()
                .any(|member| member.notice.is_some_and(|notice| notice.cause == NoticeCause::Reclaim)),
            join_failed_at: join_failed_at(
                spec,
                members,
                died_again.map(|(it, _)| it.created).max(state.join_failed_at),
                context,
            ),
            in_backoff: has_stuck_instances || target_failed.is_some() || until.is_some_and(|until| now < until),
            failure: shown.zip(until).map(|(shown, until)| LaunchFailure { until, ..shown.clone() }),
        }
    }

    /// The group takes only pods that no other group can.
    pub fn is_last_resort(&self) -> bool {
        self.failure.is_some() || self.is_unreachable || self.is_reclaimed
    }
}

fn is_unreachable(members: &[Member]) -> bool {
    let mut with_node = members.iter().filter(|it| !it.terminating).filter_map(|it| Some((it.state, it.node?)));
    with_node.clone().all(|(_, node)| !node.is_ready()) && with_node.any(|(state, _)| state != MemberState::Starting)
}

/// The newest member and when it died, if that was early, and it had come after another such death. Nodes that die
/// together may have met one outage, but this points to the launch specification.
fn second_early_death<'m>(members: &'m [Member<'m>], provision: i64) -> Option<(&'m Member<'m>, Time)> {
    let died_early = |member: &Member| member.died_at.filter(|at| *at < member.created.plus(provision));
    let mut alive = members.iter().filter(|member| !member.terminating);
    let newest = alive.next()?;
    let at = died_early(newest)?;
    alive.filter_map(died_early).any(|earlier| earlier <= newest.created).then_some((newest, at))
}

/// `known` is the time of such a launch that the members' states do not show.
fn join_failed_at(spec: &NodeGroup, members: &[Member], known: Option<Time>, context: &Context) -> Option<Time> {
    // A Node that is unusable long after its deadline may have worked in between.
    let end_of_backoff = spec.provision(context.options) + context.options.backoff(1);
    let never_usable = |member: &&Member| {
        member.is_stuck() || (member.state == MemberState::Overdue && context.now < member.created.plus(end_of_backoff))
    };
    let failed_at = members
        .iter()
        .filter(|member| member.tells_of_launches())
        .find(never_usable)
        .map(|member| member.created)
        .max(known)?;
    // A Node is created a little after its launch, so this also finds one that was launched together with it.
    let has_joined_since = members.iter().any(|member| member.is_working() && member.created >= failed_at);
    (!has_joined_since).then_some(failed_at)
}
