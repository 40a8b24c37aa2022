//! PodTopologySpread.

use std::ops::ControlFlow::{self, Continue};

use foldhash::HashMap;

use super::cluster::NodeState;
use super::node_affinity::NodeRules;
use super::{Cluster, CounterId, FirstMiss, Machine, Miss, Shape, Verdict, taints};
use crate::model::Text;
use crate::model::k8s::Toleration;

#[derive(Clone, Debug)]
pub struct Spread {
    pub counter: CounterId,
    pub max_skew: u32,
    pub min_domains: u32,
    /// Whether the pod matches its own selector.
    pub counts_itself: bool,
}

/// Which nodes feed a constraint's counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub key: usize,
    /// The keys of all the pod's hard constraints.
    pub needed_keys: Vec<Text>,
    pub node_rules: NodeRules,
    /// `None` when taints are ignored.
    pub tolerations: Option<Vec<Toleration>>,
}

impl Scope {
    pub fn includes(&self, machine: &Machine) -> bool {
        self.needed_keys.iter().all(|key| machine.labels.contains(key))
            && self.node_rules.check(&machine.name, &machine.labels, &mut FirstMiss).is_continue()
            && self
                .tolerations
                .as_ref()
                .is_none_or(|it| taints::check(it, &machine.taints, &mut FirstMiss).is_continue())
    }
}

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

/// Constraints with a forecast are judged by it. The empty outlook is the scheduler's own test.
pub type Outlook = HashMap<CounterId, Forecast>;

pub(super) fn check(
    cluster: &Cluster,
    node: &NodeState,
    shape: &Shape,
    outlook: &Outlook,
    verdict: &mut impl Verdict,
) -> ControlFlow<()> {
    for spread @ &Spread { counter, max_skew, counts_itself, .. } in &shape.spread {
        let Some(domain) = cluster.domain_of(node, counter) else {
            verdict.miss(|| Miss::NoSpreadKey(cluster.rules().key_of(counter).clone()))?;
            continue;
        };
        let tally = cluster.tally(counter);
        let here = tally.get(domain);
        let after = here + u32::from(counts_itself);
        let holds = match outlook.get(&counter).filter(|_| counts_itself) {
            None => after <= max_skew || after - max_skew <= cluster.least(spread),
            Some(&Forecast { level, surplus, .. }) => {
                let above = || tally.counts().map(|count| count.saturating_sub(level)).sum::<u32>();
                after <= level || (after - level <= max_skew && surplus.is_none_or(|surplus| above() < surplus))
            }
        };
        verdict.require(holds, || Miss::Skew {
            counter,
            here,
            least: cluster.least(spread),
            max_skew,
            missing_domains: spread.min_domains.saturating_sub(cluster.census(counter).domain_count() as u32),
        })?;
    }
    Continue(())
}

impl Cluster<'_> {
    /// The count that skew is measured from.
    pub fn least(&self, spread: &Spread) -> u32 {
        let (tally, domains) = (self.tally(spread.counter), self.census(spread.counter).domain_count());
        if domains < spread.min_domains as usize || tally.occupied_domains() < domains { 0 } else { tally.smallest() }
    }
}
