//! Which of the nodes that pass the filters kube-scheduler would pick, with its default weights.
//!
//! Spread that is only preferred, the images on a node, and what other pods prefer are left out.

use super::filters::taints;
use super::{Cluster, NodeId, PodShape};
use crate::model::k8s::well_known::DISCOURAGED;

const TAINT_WEIGHT: f64 = 3.0;
const AFFINITY_WEIGHT: f64 = 2.0;

/// One node's scores. All but the first are yet to be scaled against the other nodes'.
struct RawScore {
    resources: f64,
    discouraging_taints: f64,
    node_affinity: f64,
    pod_affinity: f64,
}

/// Of equals, the first.
pub fn best_node(cluster: &Cluster, pod: &PodShape, nodes: &[NodeId]) -> Option<NodeId> {
    let scores: Vec<_> = nodes.iter().map(|node| RawScore::of(cluster, pod, *node)).collect();
    let highest = |part: fn(&RawScore) -> f64| scores.iter().map(part).fold(f64::MIN, f64::max);
    let most_taints = highest(|it| it.discouraging_taints).max(1.0);
    let most_node_affinity = highest(|it| it.node_affinity).max(1.0);
    let pod_affinity_range = (highest(|it| it.pod_affinity) + highest(|it| -it.pod_affinity)).max(1.0);
    let total = |score: &RawScore| {
        score.resources - TAINT_WEIGHT * score.discouraging_taints / most_taints
            + AFFINITY_WEIGHT * (score.node_affinity / most_node_affinity + score.pod_affinity / pod_affinity_range)
    };
    let totals = nodes.iter().copied().zip(scores.iter().map(total));
    totals.min_by(|(_, a), (_, b)| b.total_cmp(a)).map(|(node, _)| node)
}

/// How much a pod that is on the node likes it there. Only its values on two nodes can be compared, part by part.
#[derive(Clone, Copy)]
pub struct Liking {
    node_affinity: i64,
    pod_affinity: i64,
    discouraging_taints: usize,
}

impl Liking {
    pub fn of(cluster: &Cluster, pod: &PodShape, node: NodeId) -> Self {
        let traits = &cluster.shape(node).traits;
        // That taint says where the node is headed, not what it is like.
        let own_taints = traits.taints.iter().filter(|taint| taint.key != DISCOURAGED);
        Self {
            node_affinity: pod.traits.preference_for(traits),
            pod_affinity: preferred_neighbours(cluster, pod, node),
            discouraging_taints: taints::count_discouraging(&pod.traits.tolerations, own_taints),
        }
    }

    pub fn is_at_least(&self, other: &Self) -> bool {
        self.node_affinity >= other.node_affinity
            && self.pod_affinity >= other.pod_affinity
            && self.discouraging_taints <= other.discouraging_taints
    }
}

fn preferred_neighbours(cluster: &Cluster, pod: &PodShape, node: NodeId) -> i64 {
    pod.preferred.iter().map(|(counter, weight)| weight * i64::from(cluster.count_at(node, *counter))).sum()
}

impl RawScore {
    fn of(cluster: &Cluster, pod: &PodShape, node: NodeId) -> Self {
        let traits = &cluster.shape(node).traits;
        let free = cluster.free(node);
        let requests = &pod.traits.requests;
        let share_left = |free: i64, needs: i64, all: i64| free.saturating_sub(needs).max(0) as f64 / all.max(1) as f64;
        let cpu = share_left(free.cpu(), requests.cpu(), traits.allocatable.cpu());
        let memory = share_left(free.memory(), requests.memory(), traits.allocatable.memory());
        let least_allocated = (cpu + memory) / 2.0;
        let balanced_allocation = 1.0 - (cpu - memory).abs() / 2.0;
        Self {
            resources: least_allocated + balanced_allocation,
            discouraging_taints: taints::count_discouraging(&pod.traits.tolerations, &traits.taints) as f64,
            node_affinity: pod.traits.preference_for(traits) as f64,
            pod_affinity: preferred_neighbours(cluster, pod, node) as f64,
        }
    }
}
