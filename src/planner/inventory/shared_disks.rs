//! The scheduler does not keep the pods of a `ReadWriteOnce` disk together, and only the first to attach it starts.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use crate::fit::NodeId;
use crate::model::Text;
use crate::model::api::Snapshot;
use crate::model::k8s::{Object, Pod};

pub struct SharedDisks<'a> {
    snapshot: &'a Snapshot,
    /// As `namespace/name`.
    claims_for_one_node: OnceCell<HashSet<String>>,
}

impl<'a> SharedDisks<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, claims_for_one_node: OnceCell::new() }
    }

    /// Each pod that goes to another node than an earlier one with which it shares such a claim, and that claim's name.
    pub fn parted<'p>(&self, moves: impl Iterator<Item = (&'p Pod, NodeId)>) -> Vec<(&'p Pod, &'p Text)> {
        let mut first_places = HashMap::default();
        let mut parted = Vec::new();
        for (pod, place) in moves {
            for name in pod.claim_names() {
                let claim = (pod.id().0, name.as_str());
                if *first_places.entry(claim).or_insert(place) != place && self.is_for_one_node(claim) {
                    parted.push((pod, name));
                }
            }
        }
        parted
    }

    fn is_for_one_node(&self, (namespace, name): (&str, &str)) -> bool {
        let claims = self.snapshot.claims.each().filter(|claim| claim.is_for_one_node());
        self.claims_for_one_node
            .get_or_init(|| claims.map(Object::key).collect())
            .contains(&format!("{namespace}/{name}"))
    }
}
