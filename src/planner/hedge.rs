//! Chooses the fleet that costs least once its pods really run.
//!
//! The scheduler spreads pods by its own scores, so on the tightest fleet it strands the large ones, which then need
//! more nodes and another wait. A fleet of few, large, well-proportioned types, or a little slack, often ends cheaper.
//! Candidates are judged by replaying the scheduler.

use super::candidate::Candidate;
use super::draft::Draft;
use super::pack::{Strategy, pack};
use super::problem::{Problem, Vector, vector};
use super::replay::{Arrival, Replay};

/// The most that a plan may cost above the cheapest found, as a share of all that was added for its pods.
const SLACK: f64 = 0.06;
/// Up to here the cheapest plan stands, unless its pods have been stranded before.
const FEW_PODS: usize = 12;
/// Stranded pods are the awkward ones, and pack worse than their worth says.
const STRANDED_PREMIUM: f64 = 1.15;
const MOST_PALETTES: usize = 4;
const MOST_PADDINGS: usize = 6;
/// In nodes looked at by replays.
const MOST_STEPS: usize = 12_000_000;

const fn arrival(turn: f64, small_first: bool, one_by_one: bool) -> Arrival {
    Arrival { turn, small_first, one_by_one }
}

const USUAL: [Arrival; 3] = [arrival(0.0, false, false), arrival(0.33, false, false), arrival(0.67, false, false)];
/// For pods that have waited through one scale-up already, the next must work however they come.
const ANY: [Arrival; 8] = [
    arrival(0.0, false, false),
    arrival(0.25, false, false),
    arrival(0.5, false, false),
    arrival(0.75, false, false),
    arrival(0.0, true, false),
    arrival(0.0, false, true),
    arrival(0.5, false, true),
    arrival(0.0, true, true),
];

struct Judge<'p, 'a> {
    problem: &'p Problem<'a>,
    cheapest: &'p Candidate<'a>,
    arrivals: &'static [Arrival],
    /// What may be spent beyond the cheapest plan, and so what it is worth to spare the pods another wait.
    slack: f64,
    steps: usize,
}

struct Judged<'a> {
    candidate: Candidate<'a>,
    /// The fleet's cost, that of the nodes for stranded pods, and the wait.
    expected_cost: f64,
    /// The replay that strands the most, if any strands a pod.
    worst: Option<Arrival>,
}

/// With a `start`, other mixes of nodes are tried from there. Without one, nodes are only added.
pub fn choose<'a>(problem: &Problem<'a>, start: Option<&Draft<'a>>, cheapest: Candidate<'a>) -> Candidate<'a> {
    let planned = cheapest.draft.slots.iter().filter(|slot| slot.kind.offer().is_some());
    let (pods, spent) = (planned.map(|slot| slot.pods.len()).sum::<usize>(), spent_in_vain(problem, &cheapest.draft));
    if pods <= if spent > 0.0 { 1 } else { FEW_PODS } {
        return cheapest;
    }
    let cost = cost(problem, &cheapest.draft);
    // Nodes that happened to join lately must not license any price.
    let slack = (SLACK * (cost + spent)).min(cost);
    let arrivals: &[_] = if spent > cost { &ANY } else { &USUAL };
    let mut judge = Judge { problem, cheapest: &cheapest, arrivals, slack, steps: 0 };
    let mut all = vec![judge.judge(cheapest.clone())];
    for (start, palette) in start.into_iter().flat_map(|start| palettes(problem, start).into_iter().map(move |it| (start, it))) {
        if all.iter().all(|it| it.worst.is_some()) && judge.steps < MOST_STEPS {
            let other = Candidate::packed(problem, start.clone(), Strategy { palette, ..cheapest.strategy.clone() });
            all.extend(judge.allows(&other).then(|| judge.judge(other)));
        }
    }
    all.sort_by(|a, b| a.expected_cost.total_cmp(&b.expected_cost));
    // Padding pays only where it ends the stranding, which in a large plan takes more than the slack allows.
    for first in 0..if spent > cost { all.len() } else { 1 } {
        let mut last = first;
        for _ in 0..MOST_PADDINGS {
            let Some(padded) = judge.padded(&all[last]) else { break };
            last = all.len();
            all.push(padded);
        }
    }
    if std::env::var("DBG").is_ok() { for it in &all { eprintln!("cost {:.2} expected {:.2} {:?} {:?} steps {}", self::cost(problem, &it.candidate.draft), it.expected_cost, it.worst.is_some(), it.candidate.draft.sizes(), judge.steps); } }
    all.into_iter().min_by(|a, b| a.expected_cost.total_cmp(&b.expected_cost)).map_or(cheapest, |best| best.candidate)
}

fn cost(problem: &Problem, draft: &Draft) -> f64 {
    problem.pools.iter().zip(&draft.groups).map(|(pool, group)| pool.cost * group.planned as f64).sum()
}

/// The cost of the nodes that joined while the planned pods waited.
fn spent_in_vain(problem: &Problem, draft: &Draft) -> f64 {
    let world = problem.world;
    let planned = problem.demands.iter().zip(&draft.left).filter(|(demand, left)| demand.pods.len() > **left);
    let since = planned.filter_map(|(demand, _)| world.waiting[demand.pods[0]].pod.metadata.created).min();
    let joined = |group: &crate::groups::Group| group.witnesses().filter(|node| since.is_some_and(|since| node.created() > since)).count();
    world.groups.iter().zip(&problem.pools).map(|(group, pool)| pool.cost * joined(group) as f64).sum()
}

/// Single classes that the pods' proportions suit, largest first, and then all the larger classes together.
fn palettes(problem: &Problem, start: &Draft) -> Vec<Vec<bool>> {
    let classes = &problem.classes;
    let bound = |class: usize| {
        let (room, mut total, mut elsewhere) = (&classes[class].room, Vector::default(), 0.0);
        for (demand, left) in problem.demands.iter().zip(&start.left) {
            if demand.shape.traits.requests.fits_in(room) {
                total.iter_mut().zip(demand.vector).for_each(|(sum, needs)| *sum += needs * *left as f64);
            } else {
                elsewhere += STRANDED_PREMIUM * demand.worth * *left as f64;
            }
        }
        let nodes = total.iter().zip(vector(room)).map(|(total, room)| total / room.max(1.0)).fold(0.0, f64::max);
        (nodes > 0.0).then(|| nodes.ceil() * classes[class].cost + elsewhere)
    };
    let mut singles: Vec<_> = (0..classes.len()).filter_map(|class| Some((bound(class)?, class))).collect();
    singles.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut costs: Vec<_> = classes.iter().map(|class| class.cost).collect();
    costs.sort_by(f64::total_cmp);
    let singles = singles.into_iter().map(|(_, single)| (0..classes.len()).map(|class| class == single).collect());
    let larger = [2, 3].into_iter().filter_map(|quarter| costs.get(costs.len() * quarter / 4));
    let larger = larger.map(|least| classes.iter().map(|class| class.cost >= *least).collect());
    if classes.len() < 2 { Vec::new() } else { singles.take(MOST_PALETTES).chain(larger).collect() }
}

impl<'a> Judge<'_, 'a> {
    fn allows(&self, other: &Candidate) -> bool {
        let (mine, theirs) = (&self.cheapest.score, &other.score);
        (&theirs.unplaced, theirs.detours) <= (&mine.unplaced, mine.detours)
            && cost(self.problem, &other.draft) <= cost(self.problem, &self.cheapest.draft) + self.slack
    }

    fn judge(&mut self, candidate: Candidate<'a>) -> Judged<'a> {
        let (problem, mut replay) = (self.problem, Replay::new(self.problem, &candidate.draft));
        let (mut loss, mut worst) = (0.0, None);
        for &arrival in self.arrivals {
            replay.run(problem, arrival);
            let stranded: f64 = problem.demands.iter().zip(&replay.draft.left).map(|(it, left)| it.worth * *left as f64).sum();
            if stranded > 0.0 {
                loss += STRANDED_PREMIUM * stranded + self.slack;
                worst = worst.filter(|(most, _)| *most >= stranded).or(Some((stranded, arrival)));
            }
        }
        self.steps += replay.steps;
        let expected_cost = cost(problem, &candidate.draft) + loss / self.arrivals.len() as f64;
        Judged { candidate, expected_cost, worst: worst.map(|(_, arrival)| arrival) }
    }

    /// The same fleet, with nodes for the pods that its worst replay strands.
    fn padded(&mut self, judged: &Judged<'a>) -> Option<Judged<'a>> {
        let (problem, arrival) = (self.problem, judged.worst.filter(|_| self.steps < MOST_STEPS)?);
        let mut replay = Replay::new(problem, &judged.candidate.draft);
        replay.run(problem, arrival);
        let strategy = Strategy { palette: judged.candidate.strategy.palette.clone(), ..Strategy::default() };
        pack(problem, &mut replay.draft, &strategy);
        let mut draft = judged.candidate.draft.clone();
        let mut donors = draft.nodes_where(|slot| slot.kind.offer().is_some() && slot.pods.len() > 1);
        for (offer, &wanted) in replay.draft.planned_in_zone.iter().enumerate() {
            while draft.planned_in_zone[offer] < wanted {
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
