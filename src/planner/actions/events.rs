//! What has happened between two plans, as their states show it.

use foldhash::HashSet;

use crate::groups::ResolvedGroup;
use crate::model::api::{Event, EventCode, Options};
use crate::model::state::{Disruption, FailureRecord, Reason, State};
use crate::planner::inventory::Inventory;

pub fn between(before: &State, after: &State, inventory: &Inventory) -> Vec<Event> {
    let options = &inventory.snapshot.options;
    let mut events = Vec::new();
    for group in &inventory.groups {
        let [known, failure] = [before, after].map(|state| state.groups.get(group.name())?.failure.as_ref());
        let news = failure.filter(|failure| known.is_none_or(|known| known.count != failure.count));
        let own = news.map(|failure| of_failure(group, failure, options)).into_iter().chain(of_joins(group, options));
        events.extend(own.map(|event| Event { node_group: Some(group.name().clone()), ..event }));
    }
    let known: HashSet<_> = before.disruptions.iter().filter_map(|it| it.backoff(inventory.now)).collect();
    for disruption in &after.disruptions {
        let Some((until, why)) = disruption.backoff(inventory.now).filter(|it| !known.contains(it)) else { continue };
        events.extend(disruption.old.iter().map(|node| {
            let message = format!("Node {node} stays, and is not replaced before {until:.0}: {why}");
            Event {
                node: Some(node.clone()),
                reason: Some(disruption.reason.code()),
                ..Event::new(EventCode::ReplacementFailed, message)
            }
        }));
    }
    events
}

pub fn of_start(disruption: &Disruption) -> Event {
    let why = match disruption.reason {
        Reason::Outdated => "The node is outdated".into(),
        Reason::Expired => "The node is past its maximum age".into(),
        Reason::AtRisk => "The cloud may end the node".into(),
        _ => format!("Consolidation, to save {:.3} an hour", disruption.hourly_saving),
    };
    Event {
        reason: Some(disruption.reason.code()),
        ..Event::new(EventCode::ReplacementStarted, format!("{why}: {disruption}"))
    }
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
