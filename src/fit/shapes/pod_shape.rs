//! A pod's traits, with its topology rules turned into counters.

use super::PodTraits;
use crate::fit::topology::CounterId;

pub type ShapeId = u32;

#[derive(Debug)]
pub struct PodShape {
    pub traits: PodTraits,
    /// Shapes with the same namespace and labels share this index.
    pub(super) label_set: usize,
    /// Shapes that ask the same of a node's name, labels and taints share this index.
    pub node_needs: usize,
    /// One for each key of its affinity terms, counting the pods that match all terms.
    pub affinity: Vec<CounterId>,
    pub attracts_itself: bool,
    /// The pods that its anti-affinity terms match.
    pub avoids: Vec<CounterId>,
    /// The pods that have its anti-affinity terms.
    pub(super) anti_affinity_owners: Vec<CounterId>,
    pub spread: Vec<Spread>,
    /// The weight of each pod that its preferred affinity counts. It is negative for anti-affinity.
    pub preferred: Vec<(CounterId, i64)>,
}

impl PodShape {
    /// Whether placing other pods, or adding nodes, can turn a refusal into a yes or undo a yes.
    pub fn depends_on_order(&self) -> bool {
        !self.affinity.is_empty() || !self.spread.is_empty()
    }
}

/// A hard topology spread constraint.
#[derive(Clone, Debug)]
pub struct Spread {
    pub counter: CounterId,
    pub max_skew: u32,
    pub min_domains: u32,
    /// Whether the pod matches its own selector.
    pub counts_itself: bool,
}
