//! The scheduler's filters once more, written for plainness: everything is counted anew each time.

use std::collections::BTreeSet;

use crate::random::{Node, Pod, ZONE};

fn domain<'a>(node: &'a Node, key: &str) -> &'a str {
    if key == ZONE { node.zone } else { &node.name }
}

fn pods_near<'a>(nodes: &'a [Node], node: &'a Node, key: &'a str) -> impl Iterator<Item = &'a Pod> {
    nodes.iter().filter(move |other| domain(other, key) == domain(node, key)).flat_map(|other| &other.pods)
}

/// The reason codes for which `nodes[index]` refuses the pod.
pub fn objections(nodes: &[Node], index: usize, pod: &Pod) -> BTreeSet<&'static str> {
    let node = &nodes[index];
    let used = |amount: fn(&Pod) -> i64| node.pods.iter().map(amount).sum::<i64>() + amount(pod);
    let in_zone = |node: &Node| pod.zone.is_none_or(|zone| zone == node.zone);
    let repelled = pod.avoids.is_some_and(|(app, key)| pods_near(nodes, node, key).any(|other| other.app == app))
        || nodes.iter().any(|home| {
            let mut rules = home.pods.iter().filter_map(|other| other.avoids);
            rules.any(|(app, key)| app == pod.app && domain(home, key) == domain(node, key))
        });
    let alone = pod.joins.is_some_and(|(app, key)| {
        let is_first = app == pod.app && nodes.iter().flat_map(|it| &it.pods).all(|other| other.app != app);
        !is_first && pods_near(nodes, node, key).all(|other| other.app != app)
    });
    let skewed = pod.spreads.is_some_and(|key| {
        let counted: Vec<_> = nodes.iter().filter(|it| in_zone(it)).cloned().collect();
        let count = |at: &Node| pods_near(&counted, at, key).filter(|other| other.app == pod.app).count();
        count(node) > counted.iter().map(count).min().unwrap_or(0)
    });
    let verdicts = [
        ("InsufficientResource", used(|it| it.cpu) > node.cpu || used(|it| it.memory) > node.memory),
        ("UntoleratedTaint", node.tainted && !pod.tolerates),
        ("NodeAffinityMismatch", !in_zone(node)),
        ("HostPortConflict", pod.port && node.pods.iter().any(|other| other.port)),
        ("PodAntiAffinity", repelled),
        ("PodAffinity", alone),
        ("TopologySpread", skewed),
    ];
    verdicts.into_iter().filter(|(_, refuses)| *refuses).map(|(code, _)| code).collect()
}

/// Binds each pod to its node, retrying as the scheduler does. Returns those that never pass.
pub fn bind(nodes: &mut [Node], mut waiting: Vec<(usize, Pod)>) -> Vec<(usize, Pod)> {
    while let Some(next) = waiting.iter().position(|(node, pod)| objections(nodes, *node, pod).is_empty()) {
        let (node, pod) = waiting.remove(next);
        nodes[node].pods.push(pod);
    }
    waiting
}

/// The least that any fleet for the pods can cost, by trying them all. Only CPU and memory count.
pub fn least_cost(pods: &[Pod], kinds: &[(Node, i64)]) -> i64 {
    let cost_of = |set: usize| {
        let total = |amount: fn(&Pod) -> i64| {
            (0..pods.len()).filter(|it| set >> it & 1 == 1).map(|it| amount(&pods[it])).sum::<i64>()
        };
        let fitting =
            kinds.iter().filter(|(node, _)| total(|it| it.cpu) <= node.cpu && total(|it| it.memory) <= node.memory);
        fitting.map(|(_, cents)| *cents).min()
    };
    let one_node: Vec<_> = (0..1 << pods.len()).map(cost_of).collect();
    let mut best = vec![0];
    for set in 1..1usize << pods.len() {
        let parts = (1..=set).filter(|part| part & !set == 0);
        best.push(parts.filter_map(|part| Some(one_node[part]? + best[set ^ part])).min().unwrap());
    }
    best[best.len() - 1]
}
