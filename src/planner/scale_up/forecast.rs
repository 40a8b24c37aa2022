//! Forecasts where spread constraints will end up.
//!
//! The scheduler's own test lets a zone run only `maxSkew` ahead, so a node could be filled with just a pod or two
//! before the next zone needed one. With a forecast each zone takes its whole share at once. A wrong forecast costs
//! only money: settling judges the result by the real rule.

use std::collections::BTreeMap;

use crate::fit::{CounterId, Domain, Forecast, Forecasts};
use crate::planner::placement::Placement;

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
    domains: BTreeMap<Domain, bool>,
}

pub fn forecast(placement: &Placement, assumed: Domains) -> Forecasts {
    let problem = placement.problem();
    let rules = &problem.inventory.rules;
    let topology = placement.cluster().topology();
    let mut forecasts = Forecasts::default();
    let mut prospects = BTreeMap::<CounterId, Prospect>::new();
    for (id, demand) in problem.demands.iter().enumerate().filter(|(_, demand)| demand.best_rank.is_some()) {
        for spread in demand.shape.spread.iter().filter(|spread| spread.counts_itself) {
            if rules.is_per_node(spread.counter) {
                // A node that gets none of these pods would keep the least count at zero.
                if assumed == Domains::Possible {
                    forecasts.insert(spread.counter, Forecast { level: 0, surplus: None, keeps_apart: false });
                }
                continue;
            }
            let prospect = prospects.entry(spread.counter).or_insert_with(|| Prospect {
                domains: topology.census(spread.counter).entries().map(|(domain, _)| (domain, false)).collect(),
                ..Prospect::default()
            });
            prospect.pods += placement.unplaced(id) as u32;
            prospect.min_domains = prospect.min_domains.max(spread.min_domains);
            for (offering, eligibility) in problem.inventory.offerings.all().iter().zip(demand.eligibility.iter()) {
                let can_take = eligibility.is_usable()
                    && problem.supply.groups[offering.group].most_planned > 0
                    && demand.shape.traits.requests.fits_in(&offering.shape.room);
                if can_take
                    && let Some(domain) = offering.shape.shared_domain(rules.counter(spread.counter))
                    && (assumed == Domains::Possible || prospect.domains.contains_key(&domain))
                {
                    prospect.domains.insert(domain, true);
                }
            }
        }
    }
    for (counter, prospect) in prospects {
        if prospect.domains.len() >= prospect.min_domains.max(2) as usize {
            let counts =
                prospect.domains.iter().map(|(domain, is_open)| (topology.tally(counter).get(*domain), *is_open));
            forecasts.insert(counter, water_level(&counts.collect::<Vec<_>>(), prospect.pods));
        }
    }
    forecasts
}

/// Pours `pods` into the open domains, lowest first. A closed domain holds the level down to its own count.
fn water_level(counts: &[(u32, bool)], pods: u32) -> Forecast {
    let shortfall = |level: u32| counts.iter().map(|(count, _)| u64::from(level.saturating_sub(*count))).sum::<u64>();
    let ceilings = counts.iter().map(|&(count, open)| if open { count + pods } else { count });
    let mut level = 0;
    let mut highest = ceilings.min().unwrap_or(0);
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
