//! A group's target as it is, or is about to be. A read of the cloud can lag behind a write, and then the state knows better.

use std::cell::LazyCell;

use foldhash::HashMap;

use super::Member;
use super::context::Context;
use crate::model::Text;
use crate::model::api::{InstanceState, NodeGroup};
use crate::model::state::{Change, ENDING, GroupRead, GroupState, Life, Presence, SETTLING, Write};

pub struct Target {
    pub size: i64,
    /// The snapshot has another size, from before a write.
    pub is_unseen: bool,
    /// The resize that is expected, but has yet to show.
    pub unseen_resize: Option<Write>,
    /// Why the group takes no new write for longer than pods should wait.
    pub lock: Option<Text>,
}

impl Target {
    /// Also moves the state's writes on, and marks the members that a write has ended.
    pub(super) fn of(spec: &NodeGroup, members: &mut [Member], state: &mut GroupState, context: &Context) -> Self {
        let counted = members.iter().filter(|member| !member.terminating).count() as i64;
        let read_size = spec.target_size.unwrap_or(counted.saturating_add(spec.full_nodes.max(0))).max(0);
        let unseen = observe_writes(spec, members, read_size, state, context);

        let mut decrements = 0;
        let mut has_survivor = false;
        let mut staying = 0;
        for member in members.iter_mut().filter(|member| !member.is_in(InstanceState::Terminating)) {
            let Some(write) = state.writes.terminate_of(member.key()).filter(|write| write.has_landed()) else {
                staying += 1;
                continue;
            };
            let shrinks = matches!(write.change, Change::Terminate { keeps_target: false, .. });
            decrements += i64::from(shrinks);
            has_survivor |= shrinks && context.read_at >= write.since.plus(ENDING);
            member.terminating = true;
        }
        // Some clouds lower the target at once, and show the instance as ending only later.
        let shrunk = (read_size - decrements).max(read_size.min(staying));
        let size = unseen.as_ref().map_or(shrunk, |(_, expected)| (*expected).clamp(0, spec.max_size.max(read_size)));
        // The target that plans see is then below the cloud's, so no resize would pass its check.
        let survivor = (has_survivor && shrunk < read_size)
            .then(|| "the cloud has agreed to terminate an instance, which is still running".into());
        Self {
            size,
            is_unseen: size != read_size,
            unseen_resize: unseen.map(|(write, _)| write),
            lock: lock_for_doubt(spec, state, context).or(survivor),
        }
    }
}

/// Returns the resize that the snapshot does not show yet, and the target that is expected.
fn observe_writes(
    spec: &NodeGroup,
    members: &[Member],
    target: i64,
    state: &mut GroupState,
    context: &Context,
) -> Option<(Write, i64)> {
    let by_key = LazyCell::new(|| members.iter().map(|member| (member.key(), member)).collect::<HashMap<_, _>>());
    let find = |key: &str| match by_key.get(key) {
        Some(Member { instance: Some(instance), .. }) => Presence::of(instance),
        Some(member) => Presence::Running { launched_at: Some(member.created) },
        None => Presence::Gone,
    };
    let read = GroupRead { at: context.read_at, target, write_seconds: spec.write_seconds(), find: &find };
    if let Some(write) = state.writes.unapplied_raise(&read).cloned()
        && state.failure.as_ref().is_none_or(|failure| failure.at < write.asked_at)
    {
        let deadline = write.expected_until();
        let message = format!("the target stayed at {target} for {} s", deadline.seconds_since(write.asked_at));
        state.fail("ResizeNotApplied", &message, deadline, Some(write.asked_at));
    }
    state.writes.observe(&read);
    let raises = state.writes.iter().filter(|write| write.is_raise());
    let landed = raises.filter(|write| write.has_landed() || write.life == Life::Masked);
    state.scaled_up_at = landed.map(|write| write.asked_at).max().max(state.scaled_up_at);
    state.writes.unseen_resize(&read).map(|(write, expected)| (write.clone(), expected))
}

/// Most writes without a result show soon. Past that time the pods must look to other groups.
fn lock_for_doubt(spec: &NodeGroup, state: &GroupState, context: &Context) -> Option<Text> {
    let in_doubt = state.writes.iter().filter(|write| write.may_land());
    let is_lasting = |write: &Write| context.read_at >= write.since.plus(SETTLING);
    let until = in_doubt.clone().map(|write| write.end_of_doubt(spec.write_seconds())).max()?;
    let why = || format!("a request to change it timed out, and the cloud may still carry it out until {until:.0}");
    in_doubt.into_iter().any(is_lasting).then(|| why().into())
}
