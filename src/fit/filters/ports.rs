//! NodePorts.

use std::ops::ControlFlow::{self, Continue};

use super::{Miss, MissSink};
use crate::fit::shapes::PodTraits;

/// `present` are the pods on the node.
pub fn check<'a>(
    pod: &PodTraits,
    present: impl Iterator<Item = &'a PodTraits> + Clone,
    misses: &mut impl MissSink,
) -> ControlFlow<()> {
    for port in &pod.ports {
        let is_taken = present.clone().any(|other| port.clashes_with_any(&other.ports));
        misses.require(!is_taken, || Miss::Port(port.clone()))?;
    }
    Continue(())
}
