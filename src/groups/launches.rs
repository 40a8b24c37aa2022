//! Keeps a group's state up with its launches: since when its target is unfilled, what has failed, and what is over.

use super::context::Context;
use super::{Member, Target};
use crate::model::api::{InstanceState, LaunchError, NodeGroup};
use crate::model::state::{Digest, GroupState};
use crate::model::{MINUTE, Text, Time};

const CLOCK_SKEW: i64 = 5;
/// A target that is found unfilled is put down to an error that is at most this old.
const RECENT_ERROR: i64 = 10 * MINUTE;
/// How long after a resize the cloud may take to turn from a dry zone to another. Auto Scaling retries about once a minute.
const OTHER_ZONE: i64 = 90;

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
    track_dry_zones(spec, members, error.as_ref(), state, context);
    let may_yet_launch = unfilled == 0 || asked_at.is_some_and(|at| now < at.plus(OTHER_ZONE));
    let is_zonal = |error: &LaunchError| !error.zones.is_empty() && !dry_zones(spec, state).is_empty();
    let error = error.filter(|(_, error)| !(may_yet_launch && is_zonal(error)));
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

/// A zone is dry for one backoff, or until an instance is launched there.
fn track_dry_zones(
    spec: &NodeGroup,
    members: &[Member],
    error: Option<&(Time, LaunchError)>,
    state: &mut GroupState,
    context: &Context,
) {
    let failed_at = |zone: &Text| {
        let reported = error.filter(|(_, error)| error.zones.contains(zone)).map(|(at, _)| *at);
        let at = reported.max(state.dry_zones.get(Digest::of(zone)))?;
        let later = members.iter().filter(|member| !member.terminating && member.created > at.plus(CLOCK_SKEW));
        let has_launched = later.filter_map(|member| member.zone_among(spec.zones.iter())).any(|own| own == zone);
        (!has_launched && context.read_at < at.plus(context.options.backoff(1))).then(|| (Digest::of(zone), at))
    };
    if error.is_some() || !state.dry_zones.is_empty() {
        state.dry_zones = spec.zones.iter().filter_map(failed_at).collect();
    }
}

/// Empty if all are dry, since that is a failure of the whole group.
pub(super) fn dry_zones(spec: &NodeGroup, state: &GroupState) -> Vec<Text> {
    let is_dry = |zone: &Text| !state.dry_zones.is_empty() && state.dry_zones.get(Digest::of(zone)).is_some();
    if spec.zones.iter().all(is_dry) {
        Vec::new()
    } else {
        spec.zones.iter().filter(|it| is_dry(it)).cloned().collect()
    }
}

fn reported_error(spec: &NodeGroup, members: &[Member]) -> Option<LaunchError> {
    spec.launch_error.clone().or_else(|| {
        let failed = members.iter().find(|member| member.node.is_none() && member.is_in(InstanceState::Failed))?;
        let message = format!("the launch of instance {} has failed", failed.name()).into();
        Some(LaunchError { code: "LaunchFailed".into(), message, ..LaunchError::default() })
    })
}
