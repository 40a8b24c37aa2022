//! InterPodAffinity, in both directions.

use std::ops::ControlFlow::{self, Continue};

use super::{Miss, MissSink};
use crate::fit::shapes::PodShape;
use crate::fit::topology::{Location, Topology};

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

pub fn check_anti_affinity(
    topology: &Topology,
    node: &Location,
    pod: &PodShape,
    misses: &mut impl MissSink,
) -> ControlFlow<()> {
    for &counter in pod.avoids.iter().chain(&topology.rules().matches_of(pod).repelled_by) {
        misses.require(topology.count_at(node, counter) == 0, || Miss::Repelled(counter))?;
    }
    Continue(())
}
