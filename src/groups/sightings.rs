//! Dates each instance that has no Node. One whose Node was deleted looks like one that never joined, but may run pods.

use super::Member;
use super::context::Context;
use crate::model::api::{InstanceState, NodeGroup};
use crate::model::k8s::Node;
use crate::model::state::{Digest, GroupState, Timers};
use crate::model::{MINUTE, Time};

/// For this long after it came, a late arrival goes without waiting.
const LATE_MEMORY: i64 = 30 * MINUTE;

enum Sighting {
    Joined,
    Booting(Time),
    Lost(Time),
    /// It was launched long before any plan saw its group, so nothing tells whether it ever had a Node.
    Unverified,
}

/// Dates the members, and replaces the state's sightings.
pub(super) fn date(spec: &NodeGroup, members: &mut [Member], state: &mut GroupState, context: &Context) {
    let earlier =
        Earlier { state: state.clone(), provision: spec.provision(context.options), read_at: context.read_at };
    // A plan saw the group then or later, unless it has been missing since.
    let listed_at = Some(context.state.at).filter(|at| *at <= context.now && state.missing_since.is_none());
    let keys: Vec<_> = members.iter().map(|member| Digest::of(member.key())).collect();
    // While someone is bringing Nodes back, the others get their whole time again.
    let is_recovering =
        members.iter().zip(&keys).any(|(member, key)| member.node.is_some() && state.lost.get(*key).is_some());
    state.joined = Some(members.iter().zip(&keys).filter(|(it, _)| it.node.is_some()).map(|(_, key)| *key).collect());
    [state.booting, state.absent_at, state.lost, state.late] = <[Timers; 4]>::default();
    for (member, key) in members.iter_mut().zip(keys) {
        let is_new = earlier.lacks(key);
        member.has_just_joined = member.node.is_some() && earlier.had_a_node(key) == Some(false);
        let sighting = match member.node {
            Some(node) => earlier.restart(member, key, node).map_or(Sighting::Joined, Sighting::Booting),
            None => earlier.without_node(member, key),
        };
        match sighting {
            Sighting::Joined => {}
            Sighting::Booting(since) => {
                let absent_at = earlier.state.absent_at.get(key).or(listed_at.filter(|_| is_new));
                state.booting.insert(key, since);
                state.absent_at.extend(absent_at.map(|at| (key, at)));
                member.launched_after = member.launched_after.or(absent_at);
                member.is_restarting = member.node.is_some();
                member.created = since;
            }
            Sighting::Lost(since) => {
                let since = if is_recovering { context.read_at } else { since };
                state.lost.insert(key, since);
                member.node_lost_at = Some(since);
            }
            Sighting::Unverified => {
                state.lost.insert(key, context.read_at);
                member.is_unverified = true;
            }
        }
        let came_late = is_new && earlier.state.given_up_at.is_some_and(|at| member.created > at);
        let late_since = earlier.state.late.get(key).or(came_late.then_some(member.created));
        let late_since = late_since.filter(|since| context.read_at < since.plus(LATE_MEMORY));
        state.late.extend(late_since.map(|since| (key, since)));
        member.is_late = late_since.is_some();
    }
}

/// What is known of a group's instances from before this snapshot.
struct Earlier {
    state: GroupState,
    /// The group's provision time, in seconds.
    provision: i64,
    read_at: Time,
}

impl Earlier {
    /// `None` if no plan has seen the group.
    fn had_a_node(&self, key: Digest) -> Option<bool> {
        self.state.joined.as_ref().map(|joined| joined.contains(key))
    }

    /// The last plan saw the group without it.
    fn lacks(&self, key: Digest) -> bool {
        self.had_a_node(key) == Some(false) && self.state.booting.get(key).or(self.state.lost.get(key)).is_none()
    }

    /// One that comes back from a warm pool has its old Node, and boots until that is Ready again.
    fn restart(&self, member: &Member, key: Digest, node: &Node) -> Option<Time> {
        let asked_at = self.state.asked_at().filter(|_| self.state.joined.is_none());
        let pending_since = member.is_in(InstanceState::Pending).then(|| asked_at.unwrap_or(self.read_at));
        let since = self.state.booting.get(key).or(member.launched_after).or(pending_since);
        since.filter(|since| *since > node.created() && !node.is_ready())
    }

    fn without_node(&self, member: &Member, key: Digest) -> Sighting {
        let now = self.read_at;
        let launched_at = member.launched_after;
        let is_pending = member.is_in(InstanceState::Pending);
        let lost_since = self.state.lost.get(key).or((self.had_a_node(key) == Some(true)).then_some(now));
        let is_old = launched_at.is_some_and(|at| now >= at.plus(self.provision));
        match (lost_since, self.state.booting.get(key)) {
            // The cloud is starting it again, under its old name.
            (Some(_), _) if is_pending => Sighting::Booting(now),
            (Some(since), _) => Sighting::Lost(since),
            (None, Some(since)) => Sighting::Booting(launched_at.map_or(since, |at| at.max(since))),
            (None, None) if is_pending || !is_old => Sighting::Booting(launched_at.unwrap_or(now)),
            (None, None) if self.state.joined.is_some() => Sighting::Lost(now),
            (None, None) => Sighting::Unverified,
        }
    }
}
