//! What the rest of the snapshot means for every group.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::volume_ties::OrphanedVolumes;
use crate::fit::{Pool, Pools};
use crate::model::api::{Options, Snapshot};
use crate::model::k8s::{CsiNode, Node, Phase, Pod};
use crate::model::state::State;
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
    /// When the groups were read from the cloud.
    pub read_at: Time,
    pub state: &'a State,
    pub options: &'a Options,
    pub pending: &'a PendingNeeds,
    /// By node name.
    pub csi_nodes: HashMap<&'a str, &'a CsiNode>,
    /// `None` in a cluster without DeviceClasses, where devices mean nothing.
    pub pools: Option<&'a Pools>,
    pub orphans: OrphanedVolumes<'a>,
    snapshot: &'a Snapshot,
    /// By node.
    running_pods: OnceCell<HashMap<&'a Text, Vec<&'a Pod>>>,
}

impl<'a> Context<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        state: &'a State,
        now: Time,
        pools: &'a Pools,
        pending: &'a PendingNeeds,
    ) -> Self {
        Self {
            now,
            read_at: snapshot.groups_read_at.map_or(now, |at| at.min(now)),
            state,
            options: &snapshot.options,
            pending,
            csi_nodes: snapshot.csi_nodes.each().map(|it| (it.metadata.name.as_str(), it)).collect(),
            pools: Some(pools).filter(|_| !snapshot.device_classes.is_empty()),
            orphans: OrphanedVolumes::new(snapshot),
            snapshot,
            running_pods: OnceCell::new(),
        }
    }

    pub fn publishes(&self, node: &Node, driver: &Text) -> bool {
        self.pools_on(node).iter().any(|pool| pool.driver == *driver)
    }

    pub fn pools_on(&self, node: &Node) -> &[Pool] {
        self.pools.map_or(&[], |pools| pools.on(node.name()))
    }

    /// Daemons do not count, and neither do pods on the host's network. Both can run on a node that was never Ready.
    pub fn running_pods(&self, node: &Node) -> &[&'a Pod] {
        let by_node = self.running_pods.get_or_init(|| {
            let counts =
                |pod: &&Pod| pod.status.phase == Phase::Running && !pod.is_node_bound() && !pod.spec.host_network;
            let mut by_node = HashMap::<_, Vec<_>>::default();
            self.snapshot
                .pods
                .each()
                .filter(counts)
                .for_each(|pod| by_node.entry(&pod.spec.node_name).or_default().push(pod));
            by_node
        });
        by_node.get(node.name()).map_or(&[], Vec::as_slice)
    }
}
