//! A snapshot's state, whether it comes as `state` or in the fields of an earlier release.

use std::collections::BTreeMap;

use super::fields::{FormerGroup, FormerInVain, FormerInstance};
use crate::model::Time;
use crate::model::api::{InvalidSnapshot, NodeGroup, Snapshot};
use crate::model::state::{Digest, FailureRecord, GroupState, Place, State};

/// Where a snapshot has both, the earlier fields are added to its `state`.
pub fn state_of(snapshot: &Snapshot, now: Time) -> Result<State, InvalidSnapshot> {
    let mut state = State::decode(&snapshot.state).map_err(|problem| {
        let advice = "Drop it, and send the request again without `state`; that costs only time";
        InvalidSnapshot::new("/state", format!("the state {problem}. {advice}"))
    })?;
    let former = &snapshot.former;
    state.unneeded_since.extend(former.unneeded_since.iter().map(|(node, since)| (Digest::of(node), *since)));
    state.bought_in_vain.extend(former.bought_in_vain.iter().filter_map(FormerInVain::migrated));
    let returned = former.returned_pods.iter().map(|pod| Digest::of(pod));
    state.returned_pods = state.returned_pods.iter().chain(returned).collect();
    former.consolidation.add_to(&mut state);
    let has_former_fields = |group: &&NodeGroup| {
        group.former != FormerGroup::default()
            || group.instances.iter().any(|it| it.former != FormerInstance::default())
    };
    for group in snapshot.node_groups.iter().filter(has_former_fields) {
        migrate_group(group, state.groups.entry(group.name.clone()).or_default(), now);
    }
    state.packing.places.extend(places(snapshot));
    Ok(state)
}

fn migrate_group(group: &NodeGroup, state: &mut GroupState, now: Time) {
    let FormerGroup { resized_at, scaled_up_at, failure, join_failed_at } = &group.former;
    let failure = failure.as_ref().map(|it| FailureRecord {
        code: it.code.clone(),
        message: it.message.clone(),
        at: it.at.unwrap_or(now),
        count: it.count,
    });
    // Without `resizedAt`, any failure was taken for that of the present target.
    if let Some(since) = resized_at.or(failure.as_ref().map(|failure| failure.at)) {
        state.unfilled_since = Some(since);
        state.target = group.target_size.unwrap_or_default();
    }
    state.scaled_up_at = scaled_up_at.or(*resized_at).or(state.scaled_up_at);
    state.failure = failure.or(state.failure.take());
    state.join_failed_at = join_failed_at.or(state.join_failed_at);
    for instance in &group.instances {
        let FormerInstance { first_seen_at, node_lost_at, late } = instance.former;
        let key = Digest::of(instance.key());
        state.booting.extend(first_seen_at.map(|at| (key, at)));
        state.lost.extend(node_lost_at.map(|at| (key, at)));
        state.late.extend(late.then_some((key, now)));
    }
}

fn places(snapshot: &Snapshot) -> impl Iterator<Item = Place> {
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for pod in snapshot.pods.each().filter(|pod| !pod.former.steered_to.is_empty()) {
        by_place.entry(pod.former.steered_to.clone()).or_default().extend(pod.keys().map(|key| Digest::of(&key)));
    }
    by_place.into_iter().map(|(name, pods)| Place { name, has_room_since: None, pods: pods.into_iter().collect() })
}
