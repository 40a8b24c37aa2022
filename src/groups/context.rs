//! What the rest of the snapshot means for every group.

use foldhash::{HashMap, HashSet};

use crate::fit::{Pool, Pools};
use crate::model::api::Options;
use crate::model::k8s::{CsiNode, Node};
use crate::model::{Text, Time};

/// What the pending pods need, which decides whether a young node is still starting.
#[derive(Default)]
pub struct PendingNeeds {
    pub label_keys: HashSet<Text>,
    /// When the oldest of them was created.
    pub oldest: Option<Time>,
}

pub struct Context<'a> {
    pub now: Time,
    pub options: &'a Options,
    pub pending: &'a PendingNeeds,
    /// By node name.
    pub csi_nodes: HashMap<&'a str, &'a CsiNode>,
    /// `None` in a cluster without DeviceClasses, where devices mean nothing.
    pub pools: Option<&'a Pools>,
}

impl Context<'_> {
    pub fn publishes(&self, node: &Node, driver: &Text) -> bool {
        self.pools_on(node).iter().any(|pool| pool.driver == *driver)
    }

    pub fn pools_on(&self, node: &Node) -> &[Pool] {
        self.pools.map_or(&[], |pools| pools.on(node.name()))
    }
}
