//! Finds the Node of each instance.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::cloud::Provider;
use crate::model::api::{Instance, Snapshot};
use crate::model::k8s::Node;

pub struct NodesByInstance<'a> {
    provider: &'a dyn Provider,
    nodes: HashMap<Cow<'a, str>, &'a Node>,
}

impl<'a> NodesByInstance<'a> {
    /// Of two Nodes for one instance, the newer counts.
    pub fn new(snapshot: &'a Snapshot, provider: &'a dyn Provider) -> Self {
        let mut nodes: Vec<&Node> = snapshot.nodes.each().filter(|node| !node.spec.provider_id.is_empty()).collect();
        nodes.sort_unstable_by_key(|node| node.created());
        Self { provider, nodes: nodes.into_iter().map(|it| (provider.instance_id(&it.spec.provider_id), it)).collect() }
    }

    pub fn of(&self, instance: &Instance) -> Option<&'a Node> {
        self.nodes.get(&*self.provider.instance_id(&instance.provider_id)).copied()
    }
}
