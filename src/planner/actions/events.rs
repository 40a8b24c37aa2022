//! What has happened between two plans, as their states show it.

use crate::groups::ResolvedGroup;
use crate::model::api::{Event, EventCode, Options, Plan};
use crate::model::state::{FailureRecord, State};
use crate::planner::inventory::Inventory;

pub fn between(before: &State, after: &State, plan: &Plan, inventory: &Inventory) -> Vec<Event> {
    let options = &inventory.snapshot.options;
    let mut events = Vec::new();
    for group in &inventory.groups {
        let [known, failure] = [before, after].map(|state| state.groups.get(group.name())?.failure.as_ref());
        let news = failure.filter(|failure| known.is_none_or(|known| known.count != failure.count));
        let own = news.map(|failure| of_failure(group, failure, options)).into_iter().chain(of_joins(group, options));
        events.extend(own.map(|event| Event { node_group: Some(group.name().clone()), ..event }));
    }
    let begun = after.consolidation.round.iter().filter(|_| before.consolidation.round.is_none());
    for replacement in begun.flat_map(|round| &round.replacements) {
        let Some(saving) = plan.consolidation.savings.iter().find(|it| it.replacement == *replacement) else {
            continue;
        };
        let message = format!("Consolidation, to save {:.3} an hour: {}", replacement.hourly_saving, saving.message);
        events.push(Event::new(EventCode::ReplacementStarted, message));
    }
    for backoff in after.consolidation.backoffs.iter().filter(|it| !before.consolidation.backoffs.contains(it)) {
        let message =
            format!("Node {} stays, and is not replaced before {:.0}: {}", backoff.node, backoff.until, backoff.why);
        events.push(Event { node: Some(backoff.node.clone()), ..Event::new(EventCode::ReplacementFailed, message) });
    }
    events
}

fn of_failure(group: &ResolvedGroup, failure: &FailureRecord, options: &Options) -> Event {
    let FailureRecord { code, message, at, count } = failure;
    let is_late = ["TargetNotFilled", "NodeNotUsable", "ResizeNotApplied"].contains(&code.as_str());
    let message = format!(
        "Scale-up failed for group {}: {}. Other groups take its pods where they can, and it is not tried again \
         before {:.0}",
        group.name(),
        format!("{code}: {message}").trim_end_matches(['.', ':', ' ']),
        at.plus(options.backoff(*count)),
    );
    Event::new(if is_late { EventCode::ScaleUpTimedOut } else { EventCode::ScaleUpFailed }, message)
}

fn of_joins(group: &ResolvedGroup, options: &Options) -> Vec<Event> {
    let Some(asked_at) = group.state.scaled_up_at else { return Vec::new() };
    let joined = group.members.iter().filter(|member| member.has_just_joined).filter_map(|member| member.node);
    let timed = joined.map(|node| (node, node.created().seconds_since(asked_at)));
    let events =
        timed.filter(|(_, seconds)| (0..group.spec.provision(options)).contains(seconds)).map(|(node, seconds)| {
            let message = format!("Node {} joined {seconds} s after its group was resized", node.name());
            Event {
                node: Some(node.name().clone()),
                seconds: Some(seconds),
                ..Event::new(EventCode::NodeJoined, message)
            }
        });
    events.collect()
}
