//! Forecasts where spread constraints will end up.
//!
//! The scheduler's own test lets a zone run only `maxSkew` ahead, so a node could be filled with just a pod or two
//! before the next zone needed one. With a forecast each zone takes its whole share at once. A wrong forecast costs
//! only money: the audit judges the result by the real rule.

use std::collections::BTreeMap;

use super::draft::Draft;
use super::problem::Problem;
use crate::fit::{CounterId, Forecast, Outlook};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domains {
    /// Only those that have a node now.
    Present,
    /// Also those that a new node could open, as a large plan will.
    Possible,
}

#[derive(Default)]
struct Prospect {
    pods: u32,
    min_domains: u32,
    /// Each domain, and whether a planned node there could take the pods.
    domains: BTreeMap<u32, bool>,
}

pub fn forecast(problem: &Problem, draft: &Draft, assumed: Domains) -> Outlook {
    let (world, mut outlook) = (problem.world, Outlook::default());
    let mut prospects = BTreeMap::<CounterId, Prospect>::new();
    for (demand, &left) in problem.demands.iter().zip(&draft.left).filter(|(demand, _)| demand.best_rank.is_some()) {
        for spread in demand.shape.spread.iter().filter(|spread| spread.counts_itself) {
            if problem.is_per_node(spread.counter) {
                if assumed == Domains::Possible {
                    outlook.insert(spread.counter, Forecast { level: 0, surplus: None, keeps_apart: false });
                }
                continue;
            }
            let prospect = prospects.entry(spread.counter).or_insert_with(|| Prospect {
                domains: draft.cluster.census(spread.counter).domains().map(|domain| (domain, false)).collect(),
                ..Prospect::default()
            });
            prospect.pods += left as u32;
            prospect.min_domains = prospect.min_domains.max(spread.min_domains);
            for (offer, access) in world.offers.iter().zip(demand.access.iter()) {
                let can_take = access.is_usable()
                    && problem.pools[offer.group].most > 0
                    && demand.shape.traits.requests.fits_in(&offer.blueprint.room);
                let domain = can_take.then(|| world.rules.shared_domain(&offer.blueprint, spread.counter)).flatten();
                if let Some(domain) =
                    domain.filter(|it| assumed == Domains::Possible || prospect.domains.contains_key(it))
                {
                    prospect.domains.insert(domain, true);
                }
            }
        }
    }
    for (counter, prospect) in prospects {
        if prospect.domains.len() >= prospect.min_domains.max(2) as usize {
            let counts =
                prospect.domains.iter().map(|(domain, open)| (draft.cluster.tally(counter).get(*domain), *open));
            outlook.insert(counter, water_level(&counts.collect::<Vec<_>>(), prospect.pods));
        }
    }
    outlook
}

/// Pours `pods` into the open domains, lowest first. A shut domain holds the level down to its own count.
fn water_level(counts: &[(u32, bool)], pods: u32) -> Forecast {
    let shortfall = |level: u32| counts.iter().map(|(count, _)| u64::from(level.saturating_sub(*count))).sum::<u64>();
    let ceilings = counts.iter().map(|&(count, open)| if open { count + pods } else { count });
    let (mut level, mut highest) = (0, ceilings.min().unwrap_or(0));
    while level < highest {
        let middle = (level + highest).div_ceil(2);
        if shortfall(middle) <= pods.into() {
            level = middle;
        } else {
            highest = middle - 1;
        }
    }
    let above: u32 = counts.iter().map(|(count, _)| count.saturating_sub(level)).sum();
    Forecast { level, surplus: Some(above + pods - shortfall(level) as u32), keeps_apart: false }
}
