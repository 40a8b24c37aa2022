//! The first pod that an affinity counts decides the zone of all that must join it. Where some of those are left out,
//! this packs again with that pod in each domain that they could use.

use std::collections::BTreeMap;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::attempt::try_instead_if;
use super::settle::pack_and_settle;
use crate::fit::{CounterId, Domain};
use crate::planner::placement::{Checkpoint, Placement, Score};
use crate::planner::problem::{DemandId, Problem};
use crate::planner::solver::Strategy;
use crate::planner::tuning;

/// The demands that must join the pods of one counter.
#[derive(Default)]
struct Followers {
    demands: Vec<DemandId>,
    /// Where some offering could take one of them, in the order of those offerings. A domain's number depends on other groups.
    domains: IndexSet<Domain, RandomState>,
}

impl Followers {
    fn are_placed(&self, placement: &Placement) -> bool {
        self.demands.iter().all(|id| placement.unplaced(*id) == 0)
    }
}

/// Each set gets two turns. `steps` is what one packing takes.
pub fn try_first_domains(placement: &mut Placement, start: Checkpoint, best: &mut Strategy, steps: usize) {
    let sets = followers_by_counter(placement.problem());
    let rules = &placement.problem().inventory.rules;
    let mut trials_left = (tuning::FIRST_DOMAIN_STEPS / steps.max(1)).max(tuning::FIRST_DOMAIN_TRIALS);
    for (&counter, followers) in sets.iter().chain(&sets) {
        for &domain in &followers.domains {
            if trials_left == 0 || followers.are_placed(placement) {
                break;
            }
            // Moving one set can push another into the domain that it left, so first all that can go there are moved.
            let could_follow = |(other, followers): &(&CounterId, &Followers)| {
                rules.key_of(**other) == rules.key_of(counter) && followers.domains.contains(&domain)
            };
            let all: Vec<_> = sets.iter().filter(could_follow).map(|(other, _)| *other).collect();
            let alone = (all.len() > 1).then(|| vec![counter]);
            for moved in [all].into_iter().chain(alone) {
                if trials_left == 0 || followers.are_placed(placement) {
                    break;
                }
                trials_left -= 1;
                let mut strategy = best.clone();
                strategy.first_domains.retain(|(other, _)| !moved.contains(other));
                strategy.first_domains.extend(moved.into_iter().map(|other| (other, domain)));
                // A set that gets its place is a step forward even if another loses as much: that one has its turn next.
                let is_better = |placement: &Placement, before: &Score| {
                    let after = Score::of(placement);
                    after < *before || (after.unplaced == before.unplaced && followers.are_placed(placement))
                };
                if try_instead_if(placement, start, |placement| _ = pack_and_settle(placement, &strategy), is_better) {
                    *best = strategy;
                }
            }
        }
        if trials_left == 0 {
            let untried = sets.values().flat_map(|followers| &followers.demands);
            return untried.for_each(|demand| placement.note_steps_ran_out(*demand));
        }
    }
}

/// For the affinities whose domains are larger than a node, and that count some pod which is still to be placed.
fn followers_by_counter(problem: &Problem) -> BTreeMap<CounterId, Followers> {
    let rules = &problem.inventory.rules;
    let counted: HashSet<_> = problem.demands.iter().flat_map(|it| &rules.matches_of(it.shape).counted_by).collect();
    let mut sets = BTreeMap::<_, Followers>::new();
    for (id, demand) in problem.demands.iter().enumerate() {
        for &counter in demand
            .shape
            .affinity
            .iter()
            .filter(|it| !rules.is_per_node(**it) && counted.contains(&rules.broadest(**it)))
        {
            let offerings = problem.inventory.offerings.all().iter().zip(demand.eligibility.iter());
            let usable = offerings.filter(|(_, eligibility)| eligibility.is_usable());
            let followers = sets.entry(counter).or_default();
            followers.demands.push(id);
            followers.domains.extend(usable.filter_map(|(it, _)| it.shape.shared_domain(rules.counter(counter))));
        }
    }
    sets
}
