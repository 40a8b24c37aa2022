//! PodTopologySpread.

use std::ops::ControlFlow::{self, Continue};

use foldhash::HashMap;

use super::{Miss, MissSink};
use crate::fit::shapes::{PodShape, Spread};
use crate::fit::topology::{CounterId, Location, Topology};

/// Where a constraint's counts will end up, so that one domain may be filled before the others catch up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forecast {
    /// The smallest count once all pods are placed.
    pub level: u32,
    /// How many pods can be above that level, in all domains together, without starving one.
    pub surplus: Option<u32>,
    /// No node is to get more than `maxSkew` of the pending pods. The filter itself does not look at this.
    pub keeps_apart: bool,
}

/// Constraints with a forecast are judged by it. Without any, this is the scheduler's own test.
pub type Forecasts = HashMap<CounterId, Forecast>;

pub fn check(
    topology: &Topology,
    node: &Location,
    pod: &PodShape,
    forecasts: &Forecasts,
    misses: &mut impl MissSink,
) -> ControlFlow<()> {
    for spread @ &Spread { counter, max_skew, counts_itself, .. } in &pod.spread {
        let Some(domain) = topology.domain_of(node, counter) else {
            misses.miss(|| Miss::NoSpreadKey(topology.rules().key_of(counter).clone()))?;
            continue;
        };
        let here = topology.tally(counter).get(domain);
        let after = here + u32::from(counts_itself);
        misses.require(allows(topology, spread, forecasts, after), || Miss::Skew {
            counter,
            here,
            least: topology.least(spread),
            max_skew,
            missing_domains: spread.min_domains.saturating_sub(topology.census(counter).occupied_domains() as u32),
        })?;
    }
    Continue(())
}

/// By the scheduler's own test, with the incoming pod.
#[inline]
pub fn most_in_a_domain(topology: &Topology, spread: &Spread) -> u32 {
    topology.least(spread) + spread.max_skew
}

/// Whether a domain may have this many pods, the incoming one included.
#[inline]
fn allows(topology: &Topology, spread: &Spread, forecasts: &Forecasts, pods: u32) -> bool {
    match forecasts.get(&spread.counter).filter(|_| spread.counts_itself) {
        None => pods <= spread.max_skew || pods <= most_in_a_domain(topology, spread),
        Some(&Forecast { level, surplus, .. }) => {
            let above =
                || topology.tally(spread.counter).entries().map(|(_, count)| count.saturating_sub(level)).sum::<u32>();
            pods <= level || (pods - level <= spread.max_skew && surplus.is_none_or(|surplus| above() < surplus))
        }
    }
}
