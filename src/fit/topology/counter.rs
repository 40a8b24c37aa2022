//! Affinity, anti-affinity and spread all come down to counting certain pods in each domain of a topology key.

use crate::fit::shapes::PodMatcher;

pub type CounterId = u32;

/// Which pods to count, and by which key. Rules that count the same pods share one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub matchers: Vec<PodMatcher>,
    /// An index into the topology keys.
    pub key: usize,
    /// An index into the spread scopes. Spread counts on some nodes only, and skips terminating pods.
    pub scope: Option<usize>,
    /// It counts the pods that have this anti-affinity term, rather than those that match it.
    pub of_holders: bool,
}

impl Counter {
    pub fn is_of_spread(&self) -> bool {
        self.scope.is_some()
    }
}
