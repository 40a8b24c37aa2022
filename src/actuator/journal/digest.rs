//! Short stand-ins for the names of nodes and instances, so that a large cluster's timers fit into one ConfigMap.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::model::Time;

/// The first 12 hex digits of a name's SHA-256. Among 15,000 names, two share one about once in 2.5 million clusters,
/// and then share a timer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    pub fn of(name: &str) -> Self {
        let leading = Sha256::digest(name).iter().take(6).fold(0, |number, byte| number << 8 | u64::from(*byte));
        Self(format!("{leading:012x}"))
    }
}

/// A time for each of many names, stored as Unix milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timers(BTreeMap<Digest, i64>);

impl Timers {
    pub fn get(&self, name: &str) -> Option<Time> {
        if self.is_empty() {
            return None;
        }
        self.0.get(&Digest::of(name)).copied().map(Time::from_unix_millis)
    }

    pub fn insert(&mut self, name: &str, time: Time) {
        self.0.insert(Digest::of(name), time.unix_millis());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(&Digest::of(name));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<N: AsRef<str>> FromIterator<(N, Time)> for Timers {
    fn from_iter<I: IntoIterator<Item = (N, Time)>>(timers: I) -> Self {
        Self(timers.into_iter().map(|(name, time)| (Digest::of(name.as_ref()), time.unix_millis())).collect())
    }
}
