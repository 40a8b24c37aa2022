//! InterPodAffinity, in both directions.

use std::ops::ControlFlow::{self, Continue};

use super::{Miss, MissSink};
use crate::fit::shapes::{PodShape, ShapeId};
use crate::fit::topology::{CounterId, Location, Topology};

pub fn check_affinity(
    topology: &Topology,
    node: &Location,
    pod: &PodShape,
    misses: &mut impl MissSink,
) -> ControlFlow<()> {
    let is_first_of_a_series =
        || pod.attracts_itself && pod.affinity.iter().all(|counter| topology.tally(*counter).occupied_domains() == 0);
    for &counter in &pod.affinity {
        match topology.domain_of(node, counter) {
            None => misses.miss(|| Miss::NoAffinityKey(topology.rules().key_of(counter).clone()))?,
            Some(domain) => {
                let is_accompanied = topology.tally(counter).get(domain) > 0 || is_first_of_a_series();
                misses.require(is_accompanied, || Miss::NoCompanion(counter))?;
            }
        }
    }
    Continue(())
}

/// A pod cannot preempt the only pods that it must be beside. `victims` are on the node.
pub fn check_companions_stay(
    topology: &Topology,
    node: &Location,
    pod: &PodShape,
    victims: &[ShapeId],
    misses: &mut impl MissSink,
) -> ControlFlow<()> {
    for &counter in &pod.affinity {
        let leaving = count_among(topology, victims, counter);
        misses.require(leaving == 0 || topology.count_at(node, counter) > leaving, || Miss::NoCompanion(counter))?;
    }
    Continue(())
}

/// `victims` are on the node, and would be preempted.
pub fn check_anti_affinity(
    topology: &Topology,
    node: &Location,
    pod: &PodShape,
    victims: &[ShapeId],
    misses: &mut impl MissSink,
) -> ControlFlow<()> {
    for &counter in pod.avoids.iter().chain(&topology.rules().matches_of(pod).repelled_by) {
        let is_clear = topology.count_at(node, counter) <= count_among(topology, victims, counter);
        misses.require(is_clear, || Miss::Repelled(counter))?;
    }
    Continue(())
}

fn count_among(topology: &Topology, pods: &[ShapeId], counter: CounterId) -> u32 {
    let rules = topology.rules();
    pods.iter().filter(|pod| rules.counters_raised_by(rules.shape(**pod)).any(|it| it == counter)).count() as u32
}
