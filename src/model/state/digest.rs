//! Short stand-ins for the names of nodes, instances and pods, so that a large cluster's state fits into a ConfigMap.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

use crate::model::k8s::Pod;
use crate::model::{Text, Time};

const HEX_DIGITS: usize = 12;

/// The first 12 hex digits of a name's SHA-256. Among 15,000 names, two share one about once in 2.5 million clusters,
/// and then share a timer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(u64);

impl Digest {
    pub fn of(name: &str) -> Self {
        Self(Sha256::digest(name).iter().take(HEX_DIGITS / 2).fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub fn of_controller(pod: &Pod) -> Option<Self> {
        pod.controller_id().map(|(namespace, kind, name)| Self::of(&format!("{kind} {namespace}/{name}")))
    }

    /// A number from 0 to just under `bound`, which must be positive.
    pub fn below(self, bound: i32) -> i32 {
        (self.0 % bound as u64) as i32
    }

    fn from_hex<E: Error>(digits: &[u8]) -> Result<Self, E> {
        let number = str::from_utf8(digits).ok().and_then(|digits| u64::from_str_radix(digits, 16).ok());
        number.filter(|_| digits.len() == HEX_DIGITS).map(Self).ok_or_else(|| E::custom("expected 12 hex digits"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:0HEX_DIGITS$x}", self.0)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_hex(Text::deserialize(deserializer)?.as_bytes())
    }
}

/// A set, stored as one text with nothing between its digests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Digests(Vec<Digest>);

impl Digests {
    pub fn contains(&self, digest: Digest) -> bool {
        self.0.binary_search(&digest).is_ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Digest> {
        self.0.iter().copied()
    }
}

impl FromIterator<Digest> for Digests {
    fn from_iter<I: IntoIterator<Item = Digest>>(digests: I) -> Self {
        let mut digests: Vec<_> = digests.into_iter().collect();
        digests.sort_unstable();
        digests.dedup();
        Self(digests)
    }
}

impl Serialize for Digests {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&fmt::from_fn(|formatter| self.iter().try_for_each(|it| write!(formatter, "{it}"))))
    }
}

impl<'de> Deserialize<'de> for Digests {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.as_bytes().chunks(HEX_DIGITS).map(Digest::from_hex).collect()
    }
}

/// A time for each of many names, stored as Unix milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timers(BTreeMap<Digest, i64>);

impl Timers {
    pub fn get(&self, name: Digest) -> Option<Time> {
        self.0.get(&name).copied().map(Time::from_unix_millis)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, name: Digest, time: Time) {
        self.0.insert(name, time.unix_millis());
    }

    pub fn remove(&mut self, name: Digest) {
        self.0.remove(&name);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Digest, Time)> {
        self.0.iter().map(|(name, millis)| (*name, Time::from_unix_millis(*millis)))
    }

    pub(super) fn limit_to(&mut self, now: Time) {
        self.0.values_mut().for_each(|millis| *millis = now.unix_millis().min(*millis));
    }
}

impl Extend<(Digest, Time)> for Timers {
    fn extend<I: IntoIterator<Item = (Digest, Time)>>(&mut self, timers: I) {
        timers.into_iter().for_each(|(name, time)| self.insert(name, time));
    }
}

impl FromIterator<(Digest, Time)> for Timers {
    fn from_iter<I: IntoIterator<Item = (Digest, Time)>>(timers: I) -> Self {
        Self(timers.into_iter().map(|(name, time)| (name, time.unix_millis())).collect())
    }
}
