//! Ends a drain early, so that its node is given back.

use crate::model::api::{Event, EventCode, ScaleDownOptions};
use crate::model::state::{Digest, Phase, State};
use crate::model::{Text, Time};

pub enum Cancellation {
    /// The plan no longer holds. Nothing is wrong, so removals need not pause.
    Outdated(String),
    /// An evicted pod's replacement, named here, is on the same node.
    PodReturned(String),
    Failed(String),
}

pub fn cancel(
    state: &mut State,
    node: &Text,
    why: Cancellation,
    now: Time,
    options: &ScaleDownOptions,
) -> Option<Event> {
    let why = match why {
        Cancellation::Outdated(why) => why,
        Cancellation::PodReturned(pod) => {
            state.returned_pods = state.returned_pods.iter().chain([Digest::of(&pod)]).collect();
            format!("pod {pod} was scheduled on it in place of an evicted one")
        }
        Cancellation::Failed(why) => {
            state.pause_removals(now, options.delay_after_failure());
            why
        }
    };
    let drain = state.drains.get_mut(node).filter(|drain| !drain.is_cancelled())?;
    drain.enter(Phase::GivingBack(format!("{why:.400}").into()), now);
    drain.pods.clear();
    drain.successor = None;
    let node_group = Some(drain.node_group.clone());
    state.unneeded_since.remove(Digest::of(node));
    for disruption in state.disruptions.iter_mut().filter(|it| !it.has_failed() && it.old.contains(node)) {
        disruption.cancelled_drains = disruption.cancelled_drains.saturating_add(1);
    }
    Some(Event { node_group, node: Some(node.clone()), ..Event::new(EventCode::DrainCancelled, why) })
}
