//! Failures to launch: whether the unfilled target will come, and when to try again.

use super::{Context, Member, State, provision_seconds};
use crate::model::api::NodeGroup;
use crate::model::{HOUR, Text, Time};
use crate::words::{counted, listed, rough_duration};

/// A failure that the caller reports, or that the snapshot shows.
#[derive(Clone, Debug)]
pub struct Setback {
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
    /// While there is one, the group takes only pods that no other group can.
    pub setback: Option<Setback>,
    pub in_backoff: bool,
    /// Several instances never joined and are still there. The backoff lasts until they are gone.
    pub has_stuck_instances: bool,
    /// The birth of the newest member that never became usable, unless a later one works.
    pub join_failed_at: Option<Time>,
}

impl Health {
    pub(super) fn of(spec: &NodeGroup, members: &[Member], unfilled: i64, context: &Context) -> Self {
        let (now, provision) = (context.now, provision_seconds(spec, context.options));
        let setback = |code: &str, message: Text, at: Time, count| Setback {
            code: code.into(),
            message,
            at,
            until: at.plus(context.options.backoff(count)),
        };
        let reported =
            spec.failure.iter().map(|it| setback(&it.code, it.message.clone(), it.at.unwrap_or(now), it.count));
        let newest = members.iter().find(|member| !member.terminating);
        let overdue = newest.filter(|it| it.state == State::Overdue && now.seconds_since(it.born) < HOUR).map(|it| {
            let message =
                format!("its newest member {:?} was not usable within {}", it.name(), rough_duration(provision));
            setback("NodeNotUsable", message.into(), it.born.plus(provision), 1)
        });
        let deadline = spec.resized_at.map(|at| at.plus(provision));
        let timed_out = deadline.filter(|at| unfilled > 0 && !spec.suspended && *at <= now).map(|at| {
            let message = format!("{unfilled} of its target did not come within {}", rough_duration(provision));
            setback("TargetNotFilled", message.into(), at, 1)
        });
        // One instance can be a faulty machine. More than one point to the group's launch specification.
        let stuck: Vec<_> = members.iter().filter(|member| member.is_stuck()).collect();
        let has_stuck_instances = stuck.len() > 1;
        let never_joined = has_stuck_instances.then(|| {
            let names = listed(stuck.iter().map(|member| member.name()));
            let message = format!("{} never joined the cluster: {names}", counted(stuck.len(), "instance"));
            setback("NodeNotUsable", message.into(), stuck[0].born.plus(provision), 1)
        });
        let setbacks: Vec<_> = reported.chain(never_joined.clone()).chain(overdue).chain(timed_out).collect();

        let spoils_target = |it: &&Setback| unfilled > 0 && spec.resized_at.is_none_or(|resized| it.at >= resized);
        let target_failed = setbacks.iter().find(spoils_target);
        let until = setbacks.iter().map(|it| it.until).max();
        // The cloud's own words, which come first, explain more than a time-out does.
        let shown =
            target_failed.or(never_joined.as_ref()).or(setbacks.iter().find(|it| now < it.until)).or(setbacks.first());
        Self {
            unfilled,
            expected: if spec.suspended || target_failed.is_some() { 0 } else { unfilled },
            has_stuck_instances,
            join_failed_at: join_failed_at(spec, members, context),
            in_backoff: has_stuck_instances || target_failed.is_some() || until.is_some_and(|until| now < until),
            setback: shown.zip(until).map(|(shown, until)| Setback { until, ..shown.clone() }),
        }
    }
}

fn join_failed_at(spec: &NodeGroup, members: &[Member], context: &Context) -> Option<Time> {
    // A Node that is unusable long after its deadline may have worked in between.
    let end_of_backoff = provision_seconds(spec, context.options) + context.options.backoff(1);
    let never_usable = |member: &&Member| {
        member.is_stuck() || (member.state == State::Overdue && context.now < member.born.plus(end_of_backoff))
    };
    let failed_at = members.iter().find(never_usable).map(|member| member.born).max(spec.join_failed_at)?;
    // A Node is created a little after its launch, so this also finds one that was launched together with it.
    let has_joined_since = members.iter().any(|member| member.is_working() && member.born >= failed_at);
    (!has_joined_since).then_some(failed_at)
}
