//! The order in which pods that must join each other can come.

use foldhash::HashMap;

use super::Topology;
use crate::fit::shapes::PodShape;

/// For each pod: how long a chain of the others must come before it has a companion for each term. It is `u32::MAX` if
/// none would do. In this order one pass places a chain of any length.
pub fn affinity_depths(topology: &Topology, pods: &[&PodShape]) -> Vec<u32> {
    let rules = topology.rules();
    let mut waiting = HashMap::<_, Vec<_>>::default();
    let mut unmet_terms = vec![0; pods.len()];
    for (index, pod) in pods.iter().enumerate().filter(|(_, pod)| !pod.attracts_itself) {
        for &counter in pod.affinity.iter().filter(|counter| !topology.counts_any(**counter)) {
            waiting.entry(rules.broadest(counter)).or_default().push(index);
            unmet_terms[index] += 1;
        }
    }
    let mut depths: Vec<_> = unmet_terms.iter().map(|unmet| if *unmet == 0 { 0 } else { u32::MAX }).collect();
    let mut reached: Vec<_> = (0..pods.len()).filter(|index| depths[*index] == 0 && !waiting.is_empty()).collect();
    let mut next = 0;
    while let Some(&leader) = reached.get(next) {
        for follower in rules.matches_of(pods[leader]).counted_by.iter().filter_map(|it| waiting.remove(it)).flatten() {
            unmet_terms[follower] -= 1;
            if unmet_terms[follower] == 0 {
                depths[follower] = depths[leader] + 1;
                reached.push(follower);
            }
        }
        next += 1;
    }
    depths
}
