//! Affinity, anti-affinity and spread all come down to counting certain pods in each domain of a topology key.

pub type CounterId = u32;

/// Which pods to count, and by which key. Rules that count the same pods share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    /// An index into the pod selections.
    pub selection: usize,
    /// An index into the topology keys.
    pub key: usize,
    /// An index into the spread scopes. Spread counts on some nodes only, and skips terminating pods.
    pub scope: Option<usize>,
    /// It counts the pods that have this anti-affinity term, rather than those that match it.
    pub of_holders: bool,
    /// The counter for the same selector without its own exclusions, which many tenants' rules have in common. A pod
    /// then raises that one instead of all of theirs, and this one's tally holds only the pods that it excludes.
    ///
    /// The holders of such a term raise both, and a pod that it excludes takes this tally from the other.
    pub broader: Option<CounterId>,
}

impl Counter {
    pub fn is_of_spread(&self) -> bool {
        self.scope.is_some()
    }
}
