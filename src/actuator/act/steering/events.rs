//! When the scheduler last had reason to try all waiting pods.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::groups::transient;
use crate::model::api::Options;
use crate::model::k8s::Node;
use crate::model::k8s::well_known::is_extended_resource;

/// If this many nodes opened within `QUICK_SUCCESSION`, the next is expected within a second.
const QUICK_NODES: usize = 3;
const QUICK_SUCCESSION: Duration = Duration::from_secs(2);

/// A node opens to most pods as its last start-up taint is lifted, and to the others as its devices show.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct OpenNodes {
    pub untainted: usize,
    pub with_devices: usize,
}

impl OpenNodes {
    pub fn among<'n>(nodes: impl Iterator<Item = &'n Node>, options: &Options) -> Self {
        let is_starting = |node: &Node| node.spec.taints.iter().any(|taint| transient::is_startup(taint, options));
        let mut open = Self::default();
        for node in nodes.filter(|node| node.is_ready() && !is_starting(node)) {
            let mut resources = node.allocatable().iter();
            let has_devices = resources.any(|(name, amount)| is_extended_resource(name) && amount.units() > 0);
            open.untainted += 1;
            open.with_devices += usize::from(has_devices);
        }
        open
    }

    fn opened_since(self, before: Self) -> usize {
        self.untainted.saturating_sub(before.untainted).max(self.with_devices.saturating_sub(before.with_devices))
    }
}

pub struct RecentEvents {
    /// A pod lost its nomination.
    pub last_clearing: Instant,
    /// A Node joined or opened.
    last_node: Instant,
    /// When the last `QUICK_NODES` opened, oldest first.
    openings: VecDeque<Instant>,
    /// `None` until the nodes were first counted.
    open_nodes: Option<OpenNodes>,
    new_nodes: u64,
}

impl RecentEvents {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { last_clearing: now, last_node: now, openings: VecDeque::new(), open_nodes: None, new_nodes: 0 }
    }

    /// `new_nodes` counts all that have ever joined. Returns whether any has since the last call.
    pub fn note_nodes(&mut self, new_nodes: u64, open_nodes: OpenNodes) -> bool {
        let has_new_nodes = std::mem::replace(&mut self.new_nodes, new_nodes) != new_nodes;
        let before = self.open_nodes.replace(open_nodes).unwrap_or(open_nodes);
        if has_new_nodes || open_nodes != before {
            self.last_node = Instant::now();
        }
        self.openings.extend((0..open_nodes.opened_since(before)).map(|_| Instant::now()));
        self.openings.drain(..self.openings.len().saturating_sub(QUICK_NODES));
        has_new_nodes
    }

    /// The time since a Node joined or opened.
    pub fn lull(&self) -> Duration {
        self.last_node.elapsed()
    }

    pub fn are_nodes_opening_quickly(&self) -> bool {
        self.openings.iter().filter(|at| at.elapsed() < QUICK_SUCCESSION).count() == QUICK_NODES
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ready_node(taints: &[&str], gpus: u32) -> Node {
        let taints: Vec<_> = taints.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
        let status =
            json!({"allocatable": {"nvidia.com/gpu": gpus}, "conditions": [{"type": "Ready", "status": "True"}]});
        serde_json::from_value(json!({"metadata": {"name": "n"}, "spec": {"taints": taints}, "status": status}))
            .unwrap()
    }

    fn open_quickly(count: usize, stages: [&Node; 2]) -> bool {
        let mut events = RecentEvents::new();
        for node in stages {
            events.note_nodes(0, OpenNodes::among(std::iter::repeat_n(node, count), &Options::default()));
        }
        events.are_nodes_opening_quickly()
    }

    #[tokio::test(start_paused = true)]
    async fn a_ready_node_opens_as_its_last_taint_is_lifted_or_its_gpus_show() {
        let without_network = ready_node(&["node.cilium.io/agent-not-ready", "team"], 8);
        let (without_gpus, open) = (ready_node(&["team"], 0), ready_node(&["team"], 8));
        assert!(open_quickly(3, [&without_network, &open]) && open_quickly(3, [&without_gpus, &open]));
        assert!(!open_quickly(2, [&without_network, &open]) && !open_quickly(3, [&open, &open]));
    }
}
