//! Keeps a group's state up with its launches: since when its target is unfilled, what has failed, and what is over.

use super::context::Context;
use super::{Member, Target};
use crate::model::api::{InstanceState, LaunchError, NodeGroup};
use crate::model::state::GroupState;
use crate::model::{MINUTE, Time};

const CLOCK_SKEW: i64 = 5;
/// A target that is found unfilled is put down to an error that is at most this old.
const RECENT_ERROR: i64 = 10 * MINUTE;

pub(super) fn track(
    spec: &NodeGroup,
    members: &[Member],
    (target, unfilled): (&Target, i64),
    state: &mut GroupState,
    context: &Context,
) {
    let now = context.read_at;
    let error = reported_error(spec, members);
    if unfilled == 0 {
        // A read that lags may yet show it unfilled.
        state.unfilled_since.take_if(|_| !state.writes.iter().any(|write| write.is_raise() && write.has_landed()));
    } else if state.unfilled_since.is_none() || target.size > state.target {
        // A target also becomes unfilled when someone else raises it, or when an instance is lost.
        let raised_at = state.writes.iter().rfind(|it| it.is_raise() && it.may_take_effect()).map(|it| it.asked_at);
        let failed_at = error.as_ref().and_then(|error| error.at).filter(|at| now < at.plus(RECENT_ERROR));
        state.unfilled_since = Some(raised_at.or(failed_at).map_or(now, |at| at.min(context.now)));
    }
    state.target = target.size;

    let is_over = |failed_at: Time| {
        let nodes = members.iter().filter(|member| !member.terminating).filter_map(|member| member.node);
        let has_launched = nodes.filter(|node| node.is_ready()).any(|node| node.created() > failed_at);
        has_launched || now > failed_at.plus(context.options.backoff_reset())
    };
    let asked_at = state.asked_at();
    // A cloud may give up a target by itself, and leave only its word that the scale-up has failed.
    let error = error.and_then(|error| Some((error.at.or((unfilled > 0).then_some(now))?.min(now), error)));
    let error = error.filter(|(at, _)| Some(at.plus(CLOCK_SKEW)) >= asked_at && (unfilled > 0 || !is_over(*at)));
    match error.map(|(at, error)| (asked_at.map_or(at, |asked_at| at.max(asked_at)), error)) {
        Some((at, error)) if state.failure.as_ref().is_none_or(|known| at >= known.at) => {
            state.fail(&error.code, &error.message, at, asked_at);
        }
        _ => _ = state.failure.take_if(|failure| is_over(failure.at)),
    }

    let has_failed = |since: &Time| state.failure.as_ref().is_some_and(|failure| failure.at >= *since);
    let is_lost = |since: &Time| has_failed(since) || now >= since.plus(spec.provision(context.options));
    let lost_target = state.unfilled_since.filter(|_| unfilled > 0).filter(is_lost);
    state.given_up_at = lost_target.map(|_| state.given_up_at.unwrap_or(now));
}

fn reported_error(spec: &NodeGroup, members: &[Member]) -> Option<LaunchError> {
    spec.launch_error.clone().or_else(|| {
        let failed = members.iter().find(|member| member.node.is_none() && member.is_in(InstanceState::Failed))?;
        let message = format!("the launch of instance {} has failed", failed.name()).into();
        Some(LaunchError { code: "LaunchFailed".into(), message, at: None })
    })
}
