//! Whether a running pod's successor could start on another operating system or architecture.
//!
//! The scheduler knows nothing of images, so it would bind a successor there that can never run.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use crate::fit::filters::node_affinity::NodeRules;
use crate::model::api::Snapshot;
use crate::model::k8s::well_known::{ARCH, OS, WINDOWS_BUILD};
use crate::model::k8s::{Phase, Pod};
use crate::model::{Labels, Text};

/// A Windows container starts only on the build that it was made for.
const KEYS: [&str; 3] = [OS, ARCH, WINDOWS_BUILD];

/// A controller's namespace, kind and name, and a system or an architecture.
type Proof = [Text; 4];

pub struct Platforms<'a> {
    snapshot: &'a Snapshot,
    /// Each controller, with each system and each architecture on which a pod of it runs and is Ready.
    proven: OnceCell<HashSet<Proof>>,
}

impl<'a> Platforms<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, proven: OnceCell::new() }
    }

    /// The system or architecture of the second node, if it is not the first's and nothing shows that the pod runs on it.
    pub fn unproven<'l>(&self, pod: &Pod, from: &Labels, to: &'l Labels) -> Option<&'l Text> {
        let mut changes = KEYS.into_iter().filter_map(|key| {
            let next = to.get(key)?;
            (from.get(key)? != next).then_some((key, next))
        });
        changes.find(|(key, next)| !chooses(pod, key) && !self.has_a_sibling_on(pod, next)).map(|(_, next)| next)
    }

    fn has_a_sibling_on(&self, pod: &Pod, platform: &Text) -> bool {
        let proven = self.proven.get_or_init(|| proven(self.snapshot));
        proof(pod, platform).is_some_and(|proof| proven.contains(&proof))
    }
}

/// Its owner has said where it can run, and the scheduler goes by that.
fn chooses(pod: &Pod, key: &str) -> bool {
    NodeRules::of(&pod.spec).keys().any(|own| *own == key) || pod.spec.tolerations.iter().any(|it| it.key == key)
}

fn proven(snapshot: &Snapshot) -> HashSet<Proof> {
    let labels: HashMap<_, _> = snapshot.nodes.each().map(|node| (node.name(), &node.metadata.labels)).collect();
    let mut proven = HashSet::default();
    for pod in
        snapshot.pods.each().filter(|pod| pod.status.phase != Phase::Pending && !pod.is_finished() && pod.is_ready())
    {
        if let Some(labels) = labels.get(&pod.spec.node_name) {
            proven.extend(KEYS.into_iter().filter_map(|key| proof(pod, labels.get(key)?)));
        }
    }
    proven
}

fn proof(pod: &Pod, platform: &Text) -> Option<Proof> {
    let owner = pod.metadata.controller()?;
    Some([pod.metadata.namespace.clone(), owner.kind.clone(), owner.name.clone(), platform.clone()])
}
