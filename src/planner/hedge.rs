//! Chooses the fleet that costs least once its pods really run.
//!
//! The scheduler spreads pods by its own scores, so on the tightest fleet it strands the large ones, which then need
//! more nodes and another wait. A fleet of few, large, well-proportioned types, or a little slack, often ends cheaper.
//! Candidates are judged by replaying the scheduler.

use super::candidate::Candidate;
use super::draft::Draft;
use super::pack::{Strategy, pack};
use super::palette::{STRANDED_PREMIUM, palettes};
use super::problem::Problem;
use super::replay::{Replay, Timing};

/// The share by which a plan may cost more than the cheapest found.
const SLACK: f64 = 0.045;
/// And this share of the nodes that came in vain while its pods waited.
const SECOND_SLACK: f64 = 0.08;
/// What it is worth to spare the pods another wait, as a multiple of the slack.
const WAIT_COST: f64 = 3.0;

/// Up to here the cheapest plan stands, unless its pods have been stranded before.
const FEW_PODS: usize = 12;
const MOST_PADDINGS: usize = 12;
/// The work allowed, in nodes looked at by replays: a few candidates, or in a very large plan just one other.
const STEPS_PER_POD: usize = 800;
const MOST_STEPS: usize = 3_000_000;
/// Where the answer saves a round of waiting, it may take a little longer.
const THOROUGH_STEPS: usize = 40_000_000;
const THOROUGH_TIMINGS: u64 = 64;
/// Packing a pod takes about as long as looking at this many nodes.
const STEPS_PER_PACKED_POD: usize = 150;

struct Judge<'p, 'a> {
    problem: &'p Problem<'a>,
    cheapest: &'p Candidate<'a>,
    timings: u64,
    /// What may be spent beyond the cheapest plan.
    slack: f64,
    steps_left: usize,
}

struct Judged<'a> {
    candidate: Candidate<'a>,
    /// The fleet's cost, that of the nodes for stranded pods, and the wait.
    expected_cost: f64,
    /// The replay that strands the most, if any strands a pod.
    worst: Option<Timing>,
}

/// With a `start`, other mixes of nodes are tried from there. Without one, nodes are only added.
pub fn choose<'a>(problem: &Problem<'a>, start: Option<&Draft<'a>>, cheapest: Candidate<'a>) -> Candidate<'a> {
    let Some(mut judge) = Judge::new(problem, &cheapest) else { return cheapest };
    let mut mixes = vec![judge.judge(cheapest.clone())];
    if let Some(start) = start {
        for palette in palettes(problem, &start.left) {
            if mixes.iter().any(|it| it.worst.is_none()) || judge.steps_left == 0 {
                break;
            }
            let other = Candidate::packed(problem, start.clone(), Strategy { palette, ..cheapest.strategy.clone() });
            judge.spend(0, &other);
            if judge.allows(&other) {
                mixes.push(judge.judge(other));
            }
        }
    }
    mixes.sort_by(|a, b| a.expected_cost.total_cmp(&b.expected_cost));
    let mut best: Option<Judged> = None;
    for mix in mixes {
        let mut next = Some(mix);
        for _ in 0..MOST_PADDINGS {
            let bar = best.as_ref().map_or(f64::INFINITY, |best| best.expected_cost);
            let Some(judged) = next.filter(|it| cost(problem, &it.candidate) < bar) else { break };
            next = judge.padded(&judged);
            if judged.expected_cost < bar {
                best = Some(judged);
            }
        }
    }
    best.map_or(cheapest, |best| best.candidate)
}

fn cost(problem: &Problem, candidate: &Candidate) -> f64 {
    problem.cost(&candidate.draft.planned_nodes())
}

fn planned_pods(draft: &Draft) -> usize {
    draft.slots.iter().filter(|slot| slot.kind.offer().is_some()).map(|slot| slot.pods.len()).sum()
}

/// The cost of the nodes that joined while the planned pods waited.
pub fn spent_in_vain(problem: &Problem, draft: &Draft) -> f64 {
    let world = problem.world;
    let planned = problem.demands.iter().zip(&draft.left).filter(|(demand, left)| demand.pods.len() > **left);
    let since = planned.filter_map(|(demand, _)| world.waiting[demand.pods[0]].pod.metadata.created).min();
    let joined = |group: &crate::groups::Group| {
        group.witnesses().filter(|node| since.is_some_and(|since| node.created() > since)).count()
    };
    world.groups.iter().zip(&problem.pools).map(|(group, pool)| pool.cost * joined(group) as f64).sum()
}

impl<'p, 'a> Judge<'p, 'a> {
    fn new(problem: &'p Problem<'a>, cheapest: &'p Candidate<'a>) -> Option<Self> {
        let (pods, spent) = (planned_pods(&cheapest.draft), spent_in_vain(problem, &cheapest.draft));
        if pods <= if spent > 0.0 { 1 } else { FEW_PODS } {
            return None;
        }
        let cost = cost(problem, cheapest);
        // Nodes that happened to join lately must not license any price.
        let slack = SLACK * cost + (SECOND_SLACK * spent).min(1.5 * cost);
        // What is left of a larger scale-up should run on this one, however its nodes come.
        let (timings, steps_left) =
            if spent > cost { (THOROUGH_TIMINGS, THOROUGH_STEPS) } else { (1, MOST_STEPS.min(STEPS_PER_POD * pods)) };
        Some(Self { problem, cheapest, timings, slack, steps_left })
    }

    fn spend(&mut self, steps: usize, packed: &Candidate) {
        self.steps_left = self.steps_left.saturating_sub(steps + STEPS_PER_PACKED_POD * planned_pods(&packed.draft));
    }

    fn allows(&self, other: &Candidate) -> bool {
        other.serves_as_well_as(self.cheapest)
            && cost(self.problem, other) <= cost(self.problem, self.cheapest) + self.slack
    }

    fn judge(&mut self, candidate: Candidate<'a>) -> Judged<'a> {
        let (problem, mut replay) = (self.problem, Replay::new(self.problem, &candidate.draft));
        let (fleet, mut loss, mut worst) = ([candidate.draft.planned_nodes()], 0.0, None);
        for timing in (0..self.timings).map(Timing) {
            let stranded = replay.run(problem, &fleet, timing);
            if stranded > 0.0 {
                loss += (STRANDED_PREMIUM * stranded + WAIT_COST * self.slack) / self.timings as f64;
                worst = worst.filter(|(most, _)| *most >= stranded).or(Some((stranded, timing)));
            }
        }
        self.spend(replay.steps, &candidate);
        Judged { expected_cost: cost(problem, &candidate) + loss, candidate, worst: worst.map(|(_, timing)| timing) }
    }

    /// The same fleet, with some nodes for the pods that its worst replay strands.
    fn padded(&mut self, judged: &Judged<'a>) -> Option<Judged<'a>> {
        let (problem, timing) = (self.problem, judged.worst.filter(|_| self.steps_left > 0)?);
        let mut replay = Replay::new(problem, &judged.candidate.draft);
        replay.run(problem, &[judged.candidate.draft.planned_nodes()], timing);
        let strategy = Strategy { palette: judged.candidate.strategy.palette.clone(), ..Strategy::default() };
        pack(problem, &mut replay.draft, &strategy);
        let mut draft = judged.candidate.draft.clone();
        let mut donors = draft.nodes_where(|slot| slot.kind.offer().is_some() && slot.pods.len() > 1);
        for (offer, &wanted) in replay.draft.planned_in_zone.iter().enumerate() {
            // Each new node also relieves the others, so fewer than the stranded pods would fill may do.
            for _ in 0..wanted.saturating_sub(draft.planned_in_zone[offer]).div_ceil(3) {
                let node = draft.open(problem, offer);
                // A node without a pod would be dropped as needless, so it relieves another of one.
                while draft.slots[node].pods.is_empty()
                    && let Some(donor) = donors.pop()
                {
                    let demand = draft.slots[donor].pods[0];
                    draft.take(problem, donor, demand);
                    let fits = draft.admits(problem, node, demand, &judged.candidate.strategy.outlook);
                    draft.put(problem, if fits { node } else { donor }, demand);
                }
            }
        }
        let padded = Candidate::settled(problem, draft, strategy);
        let has_grown = padded.draft.planned_total > judged.candidate.draft.planned_total;
        (has_grown && self.allows(&padded)).then(|| self.judge(padded))
    }
}
