//! All that is remembered of a cluster.

use std::collections::BTreeMap;

use super::{Cordon, Digest, Digests, Disruption, Drain, GroupState, Load, Timers, text};
use crate::model::api::{ScaleDownOptions, limits};
use crate::model::{Text, Time};

stored! {
    struct State {
        /// The time of the plan that last changed it. It only rises, so it also makes the IDs of actions unique.
        at: Time,
        groups: BTreeMap<Text, GroupState>,
        /// By node: since when the cluster could have done without it, or with cheaper ones.
        unneeded_since: Timers,
        /// After a removal, or one that failed.
        removals_paused_until: Option<Time>,
        /// By node.
        drains: BTreeMap<Text, Drain>,
        /// By `namespace/name`: the pods that came back to the node that they had been evicted from.
        returned_pods: Digests,
        bought_in_vain: Vec<InVainRecord>,
        /// Oldest first.
        disruptions: Vec<Disruption>,
        load: Load,
        /// By node.
        cordons: BTreeMap<Digest, Cordon>,
        packing: Packing,
    }

    /// A node that came for pending pods and could not take them.
    struct InVainRecord {
        node_group: Text,
        node: Text,
        /// When the group's newest node had joined. A later one is new evidence, and ends the record.
        last_joined_at: Time,
        problem: Text,
        /// Of the group's declaration and the daemon sets. `None` if neither they nor the pods are known, and then it
        /// holds for all pods that were waiting when the node joined.
        setup: Option<Digest>,
        pods: Digests,
    }

    /// Where the last plan put the pending pods, which are known by `namespace/name`.
    struct Packing {
        places: Vec<Place>,
        /// By node: the pods that may still have a nomination of ours to it, although their place is elsewhere.
        stale: BTreeMap<Text, Digests>,
        /// By group, for those with several zones and planned nodes: the size that each zone is expected to reach.
        zone_sizes: BTreeMap<Text, Vec<usize>>,
    }

    struct Place {
        /// A Node's, or a planned node's.
        name: Text,
        /// Since when the scheduler could have bound the pods there.
        has_room_since: Option<Time>,
        pods: Digests,
    }
}

impl State {
    /// An empty text is an empty state. An error continues a sentence about the state.
    pub fn decode(text: &str) -> Result<Self, String> {
        let state: Self = if text.is_empty() { Self::default() } else { text::decode(text)? };
        match state.records() {
            ..=limits::STATE_RECORDS => Ok(state),
            _ => Err(format!("holds more than the limit of {} records", limits::STATE_RECORDS)),
        }
    }

    /// These are large, or plans compare them with each other.
    fn records(&self) -> usize {
        let of_groups: usize = self.groups.values().map(|group| 1 + group.writes.iter().count()).sum();
        let of_disruptions: usize = self.disruptions.iter().map(|disruption| 1 + disruption.new.len()).sum();
        of_groups + of_disruptions + self.drains.len() + self.bought_in_vain.len()
    }

    pub fn encode(&self) -> Text {
        // Its keys are all texts, and it is written to memory, so this cannot fail.
        text::encode(self).unwrap_or_default().into()
    }

    pub fn pause_removals(&mut self, now: Time, seconds: i64) {
        self.removals_paused_until = self.removals_paused_until.max((seconds > 0).then(|| now.plus(seconds)));
    }

    /// A clock that was once far ahead must not leave waits that never end.
    pub fn limit_to(&mut self, now: Time, options: &ScaleDownOptions) {
        let longest_pause = options.delay_after_failure().max(options.delay_after_delete_seconds.into());
        self.removals_paused_until = self.removals_paused_until.min(Some(now.plus(longest_pause)));
        self.groups.values_mut().for_each(|group| group.limit_to(now));
        self.drains.values_mut().for_each(|drain| drain.since = drain.since.min(now));
        for disruption in &mut self.disruptions {
            disruption.began_at = disruption.began_at.min(now);
            disruption.moved_at = disruption.moved_at.min(now);
        }
    }
}
