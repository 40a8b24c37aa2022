//! Tries a few strategies and keeps the best draft, in such a way that planning again adds nothing.
//!
//! Once a plan is applied, its nodes come back as upcoming ones, and packing those afresh may not find the packing
//! that justified them. So the search runs the next plan's own procedure on the result until it adds nothing.
//! A caller that steers sends the packing back, and the search starts from that.

use std::cell::OnceCell;

use super::candidate::Candidate;
use super::draft::{Draft, Kind};
use super::outlook::{Domains, forecast};
use super::pack::Strategy;
use super::problem::Problem;
use super::steered_spread::{add_spare_nodes, keep_siblings_apart};
use super::wishes;
use crate::model::api::limits;

const MOST_REPLANS: usize = 8;
/// Above this many pods a plan opens every zone anyway, so it is not also tried without.
const FEW_PODS: usize = 300;

struct Search<'p, 'a> {
    problem: &'p Problem<'a>,
    start: &'p Draft<'a>,
    /// The best draft if no node were on its way. It is the same before and after a plan is applied.
    from_scratch: OnceCell<Candidate<'a>>,
}

/// In the result, each group's planned nodes are its upcoming ones and those to add.
pub fn solve<'a>(problem: &Problem<'a>, start: &Draft<'a>) -> Draft<'a> {
    let draft = best_draft(problem, start);
    if problem.world.snapshot.options.steers { add_spare_nodes(problem, draft) } else { draft }
}

fn best_draft<'a>(problem: &Problem<'a>, start: &Draft<'a>) -> Draft<'a> {
    let search = Search { problem, start, from_scratch: OnceCell::new() };
    let committed = search.committed();
    let Some(steered) = search.steered(&committed) else { return plan_afresh(&search, &committed) };
    if !steered.shortages(problem).contains(&true) {
        return steered.draft;
    }
    // Where limits leave pods out, wishes must not hold room against pods of a higher priority.
    let afresh = plan_afresh(&search, &committed);
    if afresh.score(problem).unplaced < steered.score.unplaced { afresh } else { steered.draft }
}

fn plan_afresh<'a>(search: &Search<'_, 'a>, committed: &[usize]) -> Draft<'a> {
    let (problem, mut draft) = (search.problem, search.plan_with(committed));
    if committed.iter().all(|size| *size == 0) {
        return draft;
    }
    let mut sizes = committed.to_vec();
    for _ in 0..MOST_REPLANS {
        if draft.sizes() == sizes || draft.planned_total > limits::PLANNED_NODES {
            break;
        }
        sizes = draft.sizes();
        draft = search.plan_with(&sizes);
    }
    // The last packing may have found that some of the additions are not needed after all.
    for node in draft.nodes_where(|slot| slot.kind.offer().is_some() && slot.pods.is_empty()) {
        let group = draft.slots[node].kind.offer().map_or(0, |offer| problem.world.offers[offer].group);
        sizes[group] = committed[group].max(sizes[group].saturating_sub(1));
    }
    if sizes != draft.sizes() {
        let leaner = search.plan_with(&sizes);
        if leaner.sizes() == sizes && leaner.score(problem).unplaced <= draft.score(problem).unplaced {
            draft = leaner;
        }
    }
    draft
}

impl<'a> Search<'_, 'a> {
    /// The nodes that each group gets whatever the pods need: upcoming ones, and those up to `minSize`.
    fn committed(&self) -> Vec<usize> {
        let problem = self.problem;
        let mut ledger = self.start.clone();
        for (group, pool) in problem.pools.iter().enumerate() {
            (0..pool.upcoming).for_each(|_| ledger.book(problem, group, 1));
        }
        for (id, group) in problem.world.groups.iter().enumerate() {
            for _ in group.target..group.spec.min_size {
                if !ledger.can_add(problem, id, 1) {
                    break;
                }
                ledger.book(problem, id, 1);
            }
        }
        ledger.sizes()
    }

    /// The draft that keeps the caller's wishes, if any of them has a place.
    fn steered(&self, prepaid: &[usize]) -> Option<Candidate<'a>> {
        let problem = self.problem;
        let start = problem.demands.iter().any(|demand| demand.is_steered).then(|| self.with_prepaid(prepaid))?;
        let mut granted = start.clone();
        if !wishes::grant(problem, &mut granted) {
            return None;
        }
        let completed = |outlook| {
            let strategy = Strategy { outlook, ..Strategy::default() };
            Candidate::packed(problem, granted.clone(), strategy).repaired(problem).improved(problem)
        };
        let best = completed(forecast(problem, &start, Domains::Possible));
        // That outlook expects new domains, and so can turn down room on the nodes that are paid for.
        let present = forecast(problem, &start, Domains::Present);
        let is_final = best.is_complete_and_free(problem) || present == best.strategy.outlook;
        Some(if is_final { best } else { best.or_better(completed(present)) })
    }

    /// The best draft in which each group has at least `prepaid` planned nodes. It depends on nothing else that
    /// applying a plan changes.
    fn plan_with(&self, prepaid: &[usize]) -> Draft<'a> {
        let problem = self.problem;
        let from_scratch = || self.from_scratch.get_or_init(|| self.best_from(self.start));
        if prepaid.iter().all(|size| *size == 0) {
            return from_scratch().draft.clone();
        }
        let start = self.with_prepaid(prepaid);
        let direct = self.best_from(&start);
        if direct.is_complete_and_free(problem) {
            return direct.draft;
        }
        let model = from_scratch();
        let has_known_zones = problem.pools.iter().flat_map(|pool| &pool.upcoming_in_zone).any(|known| *known > 0);
        if model.draft.sizes() == prepaid && !has_known_zones {
            return model.draft.clone();
        }
        let copied = Candidate::packed(problem, self.copy_packing(model, start), model.strategy.clone());
        direct.or_better(copied.improved(problem)).repaired(problem).draft
    }

    fn with_prepaid(&self, prepaid: &[usize]) -> Draft<'a> {
        let (problem, mut draft) = (self.problem, self.start.clone());
        for (group, &count) in prepaid.iter().enumerate() {
            let zones = problem.world.offers_of[group].clone().zip(&problem.pools[group].upcoming_in_zone);
            let mut known = zones.flat_map(|(offer, known)| std::iter::repeat_n(offer, *known));
            for _ in 0..count {
                match known.next().or_else(|| draft.next_offer(problem, group)) {
                    Some(offer) => {
                        let node = draft.open(problem, offer);
                        draft.slots[node].kind = Kind::Prepaid(offer);
                    }
                    None => draft.book(problem, group, 1),
                }
            }
            draft.groups[group].prepaid = count;
        }
        draft
    }

    /// Gives the prepaid nodes the pods of their like in `model`.
    fn copy_packing(&self, model: &Candidate, mut draft: Draft<'a>) -> Draft<'a> {
        let (problem, world) = (self.problem, self.problem.world);
        let mut idle = vec![Vec::new(); world.offers.len()];
        for (node, slot) in draft.slots.iter().enumerate() {
            slot.kind.offer().into_iter().for_each(|offer| idle[offer].push(node));
        }
        for (node, slot) in model.draft.slots.iter().enumerate().filter(|(_, slot)| !slot.pods.is_empty()) {
            let twin = match slot.kind.offer() {
                None => Some(node),
                Some(offer) => {
                    let mut zones = std::iter::once(offer).chain(world.offers_of[world.offers[offer].group].clone());
                    zones.find_map(|offer| idle[offer].pop())
                }
            };
            let Some(twin) = twin else { continue };
            for &demand in &slot.pods {
                // Spread and affinity are left to the audit, which sees all nodes at once.
                if draft.admits_apart_from_order(problem, twin, demand) {
                    draft.put(problem, twin, demand);
                }
            }
        }
        draft
    }

    fn best_from(&self, start: &Draft<'a>) -> Candidate<'a> {
        let problem = self.problem;
        let packed = |strategy: Strategy| Candidate::packed(problem, start.clone(), strategy);
        let outlook = forecast(problem, start, Domains::Possible);
        let mut best = packed(Strategy { outlook, ..Strategy::default() });
        if start.left.iter().sum::<usize>() <= FEW_PODS || best.shortages(problem).contains(&true) {
            let outlook = forecast(problem, start, Domains::Present);
            if outlook != best.strategy.outlook {
                best = best.or_better(packed(Strategy { outlook, ..Strategy::default() }));
            }
        }
        let short = best.shortages(problem);
        if short.contains(&true) && best.draft.planned_total <= limits::PLANNED_NODES {
            let all = vec![true; short.len()];
            for (squeezed, small_first) in [(short, false), (all.clone(), false), (all, true)] {
                let strategy = Strategy { squeezed, small_first, ..best.strategy.clone() };
                best = best.or_better(packed(strategy));
                if !best.shortages(problem).contains(&true) {
                    break;
                }
            }
        }
        let best = best.improved(problem);
        if problem.world.snapshot.options.steers { keep_siblings_apart(problem, start, best) } else { best }
    }
}
