//! InterPodAffinity, in both directions.

use std::cell::LazyCell;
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
    let is_first = LazyCell::new(|| is_first_of_a_series(topology, pod));
    for &counter in &pod.affinity {
        match topology.domain_of(node, counter) {
            None => misses.miss(|| Miss::NoAffinityKey(topology.rules().key_of(counter).clone()))?,
            Some(domain) => {
                let is_accompanied = topology.count_in(domain, counter) > 0 || *is_first;
                misses.require(is_accompanied, || Miss::NoCompanion(counter))?;
            }
        }
    }
    Continue(())
}

/// Such a pod needs no companion.
pub fn is_first_of_a_series(topology: &Topology, pod: &PodShape) -> bool {
    pod.attracts_itself && pod.affinity.iter().all(|counter| !topology.counts_any(*counter))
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
        let leaving = topology.count_by(counter, |counter| tallied_among(topology, victims, counter));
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
    let staying = |counter| {
        let domain = topology.domain_of(node, counter);
        domain.map_or(0, |domain| topology.tally(counter).get(domain) - tallied_among(topology, victims, counter))
    };
    for &counter in &pod.avoids {
        misses.require(topology.count_by(counter, staying) == 0, || Miss::Repelled(counter))?;
    }
    for &counter in &topology.rules().matches_of(pod).repelled_by {
        let holders = staying(counter);
        let is_clear = holders == 0 || holders == sparing(topology, pod, counter).map(staying).sum::<u32>();
        misses.require(is_clear, || Miss::Repelled(counter))?;
    }
    Continue(())
}

/// The counters of those holders of the repelling term whose own version of it excludes the pod.
pub fn sparing(topology: &Topology, pod: &PodShape, repelling: CounterId) -> impl Iterator<Item = CounterId> {
    let rules = topology.rules();
    rules.matches_of(pod).spared_by.iter().copied().filter(move |it| rules.counter(*it).broader == Some(repelling))
}

fn tallied_among(topology: &Topology, pods: &[ShapeId], counter: CounterId) -> u32 {
    let rules = topology.rules();
    pods.iter().flat_map(|pod| rules.counters_raised_by(rules.shape(*pod))).filter(|it| *it == counter).count() as u32
}
