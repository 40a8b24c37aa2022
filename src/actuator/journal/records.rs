//! The journal's content. Each flag is a fact that can become known at any time, and in any order with the others.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Digest, Timers};
use crate::model::api::{BoughtInVain, ConsolidationState};
use crate::model::read::is_default;
use crate::model::{Text, Time};

/// For how many seconds a read of the cloud may lag behind a write.
pub const SETTLING: i64 = 60;
/// For how many seconds after it was journalled a write may be sent.
pub const SENDING: i64 = 60;
/// For how many seconds after its first try a resize without an answer may be sent again.
pub const RETRYING: i64 = 2 * SETTLING;

macro_rules! records {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$field_meta])* #[serde(skip_serializing_if = "is_default")] pub $field: $type,)* }
    )*};
}

records! {
    struct Journal {
        version: u32,
        groups: BTreeMap<Text, GroupRecord>,
        /// By node.
        unneeded_since: Timers,
        removals_paused_until: Option<Time>,
        /// Copied from the last plan, and sent back in the next snapshot.
        bought_in_vain: Vec<BoughtInVain>,
        /// The same.
        consolidation: ConsolidationState,
        /// By `namespace/name`: when each pod came back to the node that it had been evicted from.
        returned_pods: BTreeMap<Text, Time>,
    }

    /// Instances are named by their provider IDs.
    struct GroupRecord {
        /// The last target known.
        target: i64,
        /// The last resize, for as long as reads may lag behind it.
        write: Option<Write>,
        /// A resize that may still land.
        unanswered: Option<Unanswered>,
        /// Since when the target has been unfilled.
        resized_at: Option<Time>,
        scaled_up_at: Option<Time>,
        failure: Option<FailureRecord>,
        /// When the unfilled target was first taken for lost.
        given_up_at: Option<Time>,
        /// Copied from the last plan, and sent back in the next snapshot.
        join_failed_at: Option<Time>,
        /// The cloud's words when it refused to end an instance, until it ends one.
        denial: Option<Text>,
        /// When each instance without a Node was launched, or was seen to appear.
        booting: Timers,
        /// When each other one was first seen. It may have had a Node before that.
        found: Timers,
        /// When each instance that has lost its Node was first seen without it.
        lost: Timers,
        /// Instances that came after `given_up_at`.
        late: BTreeSet<Digest>,
        ending: BTreeMap<Text, Ending>,
    }

    struct Write {
        from: i64,
        to: i64,
        at: Time,
        /// A read has shown it.
        seen: bool,
        /// The cloud is known to have taken it.
        accepted: bool,
        /// The cloud answered a try with an error of its own, so that try may have been applied.
        failed: bool,
    }

    /// It is noted before a resize is sent, and dropped when the answer comes.
    struct Unanswered {
        size: i64,
        /// When the last try without an answer was about to be sent.
        at: Time,
        /// Another try asked for the same size, or the target had it already, so a read that shows it does not tell that this one has landed.
        repeated: bool,
    }

    struct FailureRecord {
        code: Text,
        message: Text,
        at: Time,
        count: u32,
        /// The `resized_at` of the last resize that `count` includes.
        resize: Option<Time>,
    }

    /// A terminate that was about to be sent.
    struct Ending {
        at: Time,
        /// The cloud is known to have taken it.
        accepted: bool,
        /// The cloud answered with an error of its own. It may have been applied, but cannot land later.
        failed: bool,
        /// It leaves the target as it is.
        replaces: bool,
    }
}

impl Write {
    /// Whether a read of this target is from before the resize.
    pub fn is_ahead_of(&self, read: i64) -> bool {
        if self.to > self.from { read < self.to } else { read == self.from }
    }
}

impl Unanswered {
    /// No try that may still land was sent before then.
    pub fn earliest_try(&self) -> Time {
        if self.repeated { self.at.plus(-RETRYING) } else { self.at }
    }
}

impl GroupRecord {
    /// When the oldest write was sent of which it is not known whether it was, or will be, applied.
    pub fn write_in_doubt_since(&self) -> Option<Time> {
        let terminates = self.ending.values().filter(|ending| !ending.accepted).map(|ending| ending.at);
        terminates.chain(self.unanswered.as_ref().map(|resize| resize.at)).min()
    }

    /// The count rises once for each resize, however often the cloud retries it.
    pub fn fail(&mut self, code: &str, message: &str, at: Time) {
        let failure = self.failure.get_or_insert_default();
        if failure.count == 0 || failure.resize != self.resized_at || self.resized_at.is_none() {
            failure.count += 1;
        }
        failure.code = code.into();
        failure.message = format!("{message:.300}").into();
        failure.at = at;
        failure.resize = self.resized_at;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_count_resizes_not_retries() {
        let mut record = GroupRecord::default();
        for (resize, count) in [(1, 1), (1, 1), (2, 2)] {
            record.resized_at = Some(Time::from_unix_millis(resize));
            record.fail("OutOfCapacity", "", Time::now());
            assert_eq!(record.failure.as_ref().unwrap().count, count);
        }
    }
}
