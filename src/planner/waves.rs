//! Chooses the nodes of a large scale-up's next wave, by replaying the scheduler on them and on the waves around them.

use super::candidate::Candidate;
use super::draft::{Draft, Kind};
use super::outlook::{Domains, forecast};
use super::pack::Strategy;
use super::palette::{STRANDED_PREMIUM, palettes};
use super::problem::Problem;
use super::replay::{Replay, Timing, Wave};
use super::settle::audit;
use crate::fit::Outlook;

const TIMINGS: u64 = 16;
const FEW_TIMINGS: u64 = 4;
/// The work on one fleet, past which it gets fewer timings. The more pods, the less their timings differ.
const STEPS_PER_FLEET: usize = 8_000_000;
/// After this much work, in nodes looked at by replays, no further fleet is tried.
const MOST_STEPS: usize = 60_000_000;
/// Few enough nodes that the scheduler fills them, and enough to take nearly all of the small pods.
const FIRST_SHARE: f64 = 0.67;
/// A smaller share of the cost is within the error of a few replays.
const NOISE: f64 = 0.03;
/// Of the nodes for the pods that the earlier waves are expected to leave.
const LATER_SHARES: [f64; 3] = [1.0, 0.8, 0.6];
/// On stranded pods when the first wave is chosen. It is high, since later ones cannot make up for a fragile first.
const FIRST_PREMIUM: f64 = 1.3;
/// What it is worth that no pod waits for another boot, as a share of the fleet's cost.
const WAIT_COST: f64 = 0.03;

pub struct Waves<'p, 'a> {
    problem: &'p Problem<'a>,
    /// The plan for all pods at once.
    whole: &'p Draft<'a>,
    replay: Replay<'a>,
    timings: u64,
    coming: Wave,
    outlook: Outlook,
}

impl<'p, 'a> Waves<'p, 'a> {
    /// Returns nothing unless the whole plan, applied at once, may leave more than a few pods pending.
    pub fn if_needed(problem: &'p Problem<'a>, start: &Draft, whole: &'p Draft<'a>) -> Option<Self> {
        let (coming, outlook) = (start.planned_nodes(), forecast(problem, start, Domains::Possible));
        let mut waves = Self { problem, whole, replay: Replay::new(problem, whole), timings: TIMINGS, coming, outlook };
        let fleet = whole.planned_nodes();
        let are_needed = waves.most_stranded(std::slice::from_ref(&fleet)) > NOISE * problem.cost(&fleet);
        let affordable = FEW_TIMINGS * STEPS_PER_FLEET as u64 / waves.replay.steps.max(1) as u64;
        waves.timings = affordable.clamp(FEW_TIMINGS, TIMINGS);
        (are_needed && !waves.replay.has_given_up()).then_some(waves)
    }

    /// The rest of its fleet stands in for the later waves, which are chosen when their time comes.
    pub fn first(mut self) -> Option<Draft<'a>> {
        let cost_at = |waves: &mut Self, fleet: &[Kind], share| {
            let (wave, rest) = split(waves.problem, fleet, share);
            waves.expected_cost(&[wave, rest], FIRST_PREMIUM)
        };
        let (cost, fleet) = self.cheapest(|waves, fleet| (cost_at(waves, &fleet, FIRST_SHARE), fleet))?;
        // The share of the fleet that the scheduler would put to use in any order.
        let stranded = self.most_stranded(&[self.coming.clone(), fleet.clone()]);
        let sure_share = FIRST_SHARE.max(1.0 - stranded / self.problem.cost(&fleet));
        let is_better = cost_at(&mut self, &fleet, sure_share) < (1.0 - NOISE) * cost;
        let (wave, _) = split(self.problem, &fleet, if is_better { sure_share } else { FIRST_SHARE });
        self.with_pods(wave)
    }

    pub fn later(mut self) -> Option<Draft<'a>> {
        let (_, wave) = self.cheapest(|waves, fleet| {
            let options = LATER_SHARES.map(|share| split(waves.problem, &fleet, share).0);
            let judge = |wave| (waves.expected_cost(std::slice::from_ref(&wave), STRANDED_PREMIUM), wave);
            options.into_iter().map(judge).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
        })?;
        self.with_pods(wave)
    }

    /// Judges fleets for the pods that the nodes on their way will leave. Limits may rule out all of them.
    fn cheapest(&mut self, judge: impl Fn(&mut Self, Wave) -> (f64, Wave)) -> Option<(f64, Wave)> {
        let (problem, start, mut judged) = (self.problem, self.after_coming_nodes(), Vec::new());
        let mut palettes = palettes(problem, &start.left);
        // The sturdiest fleet is always held against the cheapest, however little work is left.
        palettes.insert(palettes.len().min(1), Vec::new());
        for (tried, palette) in palettes.into_iter().enumerate() {
            let strategy = Strategy { palette, outlook: self.outlook.clone(), ..Strategy::default() };
            let packed = Candidate::packed(problem, start.clone(), strategy);
            if !packed.shortages(problem).contains(&true) {
                judged.push(judge(self, packed.draft.planned_nodes()));
            }
            if tried > 0 && self.replay.steps > MOST_STEPS {
                break;
            }
        }
        judged.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// A draft in which the nodes on their way are full, and the pods wait that they leave on average.
    fn after_coming_nodes(&mut self) -> Draft<'a> {
        let (coming, mut sums) = ([self.coming.clone()], vec![0; self.problem.demands.len()]);
        for timing in (0..self.timings).map(Timing) {
            self.replay.run(self.problem, &coming, timing);
            sums.iter_mut().zip(&self.replay.draft.left).for_each(|(sum, left)| *sum += left);
        }
        // Fractions carry over to the next demand, so that pods which all differ are not rounded away.
        let (mut draft, mut carry) = (self.replay.draft.clone(), 0);
        for (left, sum) in draft.left.iter_mut().zip(sums) {
            (*left, carry) = ((sum + carry) / self.timings as usize, (sum + carry) % self.timings as usize);
        }
        draft.slots.iter_mut().for_each(|slot| *slot = Default::default());
        draft
    }

    fn most_stranded(&mut self, waves: &[Wave]) -> f64 {
        (0..FEW_TIMINGS).map(|timing| self.replay.run(self.problem, waves, Timing(timing))).fold(0.0, f64::max)
    }

    fn expected_cost(&mut self, added: &[Wave], premium: f64) -> f64 {
        let waves = &[std::slice::from_ref(&self.coming), added].concat();
        let cost: f64 = waves.iter().map(|wave| self.problem.cost(wave)).sum();
        let stranded = (0..self.timings).map(|timing| self.replay.run(self.problem, waves, Timing(timing)));
        let losses = stranded.filter(|worth| *worth > 0.0).map(|worth| premium * worth + WAIT_COST * cost);
        cost + losses.sum::<f64>() / self.timings as f64
    }

    /// The pods where the scheduler would put them. Those without a place are deferred.
    fn with_pods(mut self, wave: Wave) -> Option<Draft<'a>> {
        self.replay.run(self.problem, &[self.coming, wave], Timing::ORDERLY);
        if self.replay.has_given_up() {
            return None;
        }
        let mut draft = self.replay.draft;
        audit(self.problem, &mut draft);
        draft.deferred = std::mem::replace(&mut draft.left, self.whole.left.clone());
        Some(draft)
    }
}

/// The given share of each group's nodes in each zone, at least one, and the rest.
fn split(problem: &Problem, nodes: &[Kind], share: f64) -> (Wave, Wave) {
    let mut quotas = vec![0.0f64; problem.world.offers.len()];
    nodes.iter().filter_map(|kind| kind.offer()).for_each(|offer| quotas[offer] += share);
    quotas.iter_mut().for_each(|quota| *quota = quota.round().max(1.0));
    nodes.iter().partition(|kind| {
        let quota = &mut quotas[kind.offer().unwrap_or_default()];
        *quota -= 1.0;
        *quota >= 0.0
    })
}
