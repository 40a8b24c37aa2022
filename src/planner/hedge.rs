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

/// The share by which a plan may cost more than the cheapest found.
pub const SLACK: f64 = 0.045;
/// And this share of the nodes that came in vain while its pods waited.
const SECOND_SLACK: f64 = 0.08;
/// Up to here the cheapest plan stands, unless its pods have been stranded before.
const FEW_PODS: usize = 12;
/// Stranded pods are the awkward ones, and pack worse than their worth says.
const STRANDED_PREMIUM: f64 = 1.1;
const MOST_PALETTES: usize = 4;
const MOST_PADDINGS: usize = 8;
const NODES_PER_SPARE: usize = 16;
/// The work allowed, in nodes looked at by replays: a few candidates, or in a very large plan just one other.
const STEPS_PER_POD: usize = 800;
const MOST_STEPS: usize = 3_000_000;
/// Where the answer saves a round of waiting or a large sum, it may take a little longer.
const THOROUGH_STEPS: usize = 30_000_000;

/// How the pods may meet the nodes, each way with its weight. The first is the usual one.
type Arrivals = &'static [(f64, Arrival)];

const USUAL: Arrivals = &[(1.0, Arrival::Together { turn: 0.0 })];
/// For pods that have waited through one scale-up already, the next should work however they come.
const ANY: Arrivals = &[
    (0.15, Arrival::Together { turn: 0.0 }),
    (0.1, Arrival::Trickling { share: 0.6 }),
    (0.1, Arrival::Trickling { share: 1.2 }),
    (0.1, Arrival::Trickling { share: 2.0 }),
    (0.1, Arrival::Together { turn: 0.33 }),
    (0.1, Arrival::Together { turn: 0.67 }),
    (0.1, Arrival::SmallPodsFirst),
    (0.1, Arrival::GroupByGroup { reversed: false }),
    (0.1, Arrival::GroupByGroup { reversed: true }),
    (0.05, Arrival::NodeByNode),
];

pub struct Judge<'p, 'a> {
    problem: &'p Problem<'a>,
    cheapest: &'p Candidate<'a>,
    arrivals: Arrivals,
    /// What may be spent beyond the cheapest plan. Sparing the pods another wait is worth twice that.
    slack: f64,
    steps_left: usize,
}

pub struct Judged<'a> {
    pub candidate: Candidate<'a>,
    /// The fleet's cost, that of the nodes for stranded pods, and the wait.
    pub expected_cost: f64,
    /// By demand, in the usual order.
    pub stranded: Vec<usize>,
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
    let slack = SLACK * cost + (SECOND_SLACK * spent).min(1.5 * cost);
    let (arrivals, steps_left) =
        if spent > cost { (ANY, THOROUGH_STEPS) } else { (USUAL, MOST_STEPS.min(STEPS_PER_POD * pods)) };
    let mut judge = Judge { arrivals, steps_left, ..Judge::new(problem, &cheapest, slack) };
    let mut all = vec![judge.judge(cheapest.clone())];
    for (start, palette) in
        start.into_iter().flat_map(|start| palettes(problem, start).into_iter().map(move |it| (start, it)))
    {
        if all.iter().all(|it| it.worst.is_some()) && !judge.is_exhausted() {
            let other = Candidate::packed(problem, start.clone(), Strategy { palette, ..cheapest.strategy.clone() });
            let judged = judge.judge(other);
            all.extend(judge.allows(&judged.candidate).then_some(judged));
        }
    }
    all.sort_by(|a, b| a.expected_cost.total_cmp(&b.expected_cost));
    // Padding pays only where it ends the stranding, which in a large plan takes more than the slack allows.
    for first in 0..if spent > cost { all.len() } else { 1 } {
        let mut last = first;
        for _ in 0..MOST_PADDINGS {
            let Some(padded) = judge.padded(&all[last], usize::MAX) else { break };
            last = all.len();
            all.push(padded);
        }
    }
    let Some(best) = all.into_iter().min_by(|a, b| a.expected_cost.total_cmp(&b.expected_cost)) else {
        return cheapest;
    };
    // The winner only just passes the replays that chose it, and the real order is none of them.
    judge.steps_left = THOROUGH_STEPS;
    let spares = if spent > cost { best.candidate.draft.planned_total / NODES_PER_SPARE } else { 0 };
    judge.padded(&best, spares).unwrap_or(best).candidate
}

fn cost(problem: &Problem, draft: &Draft) -> f64 {
    problem.pools.iter().zip(&draft.groups).map(|(pool, group)| pool.cost * group.planned as f64).sum()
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

/// The single classes that suit the pods best, and then all the larger classes together.
pub fn palettes(problem: &Problem, start: &Draft) -> Vec<Vec<bool>> {
    let classes = &problem.classes;
    let usual_worth = worth(problem, &start.left) / start.left.iter().sum::<usize>().max(1) as f64;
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
        // Each node ends with a gap too small for the next pod, so fewer and larger ones lose less.
        (nodes > 0.0).then(|| nodes.ceil() * (classes[class].cost + usual_worth / 2.0) + elsewhere)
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

impl<'p, 'a> Judge<'p, 'a> {
    pub fn new(problem: &'p Problem<'a>, cheapest: &'p Candidate<'a>, slack: f64) -> Self {
        Self { problem, cheapest, arrivals: USUAL, slack, steps_left: THOROUGH_STEPS }
    }

    pub fn is_exhausted(&self) -> bool {
        self.steps_left == 0
    }

    pub fn serves_as_well(&self, other: &Candidate) -> bool {
        let (mine, theirs) = (&self.cheapest.score, &other.score);
        (&theirs.unplaced, theirs.detours) <= (&mine.unplaced, mine.detours)
    }

    fn allows(&self, other: &Candidate) -> bool {
        self.serves_as_well(other)
            && cost(self.problem, &other.draft) <= cost(self.problem, &self.cheapest.draft) + self.slack
    }

    pub fn judge(&mut self, candidate: Candidate<'a>) -> Judged<'a> {
        let (problem, mut replay) = (self.problem, Replay::new(self.problem, &candidate.draft));
        let (mut loss, mut worst, mut usual) = (0.0, None, None);
        for &(weight, arrival) in self.arrivals {
            replay.run(problem, arrival);
            usual.get_or_insert_with(|| replay.draft.left.clone());
            let stranded = worth(problem, &replay.draft.left);
            if stranded > 0.0 {
                loss += weight * (STRANDED_PREMIUM * stranded + 2.0 * self.slack);
                worst = worst.filter(|(most, _)| *most >= stranded).or(Some((stranded, arrival)));
            }
        }
        // Packing a pod takes about as long as looking at this many nodes.
        self.steps_left = self.steps_left.saturating_sub(replay.steps + 150 * replay.pods());
        let expected_cost = cost(problem, &candidate.draft) + loss;
        Judged {
            candidate,
            expected_cost,
            stranded: usual.unwrap_or_default(),
            worst: worst.map(|(_, arrival)| arrival),
        }
    }

    /// The same fleet, with at most `most` nodes for the pods that its worst replay strands.
    fn padded(&mut self, judged: &Judged<'a>, mut most: usize) -> Option<Judged<'a>> {
        let (problem, arrival) = (self.problem, judged.worst.filter(|_| most > 0 && !self.is_exhausted())?);
        let mut replay = Replay::new(problem, &judged.candidate.draft);
        replay.run(problem, arrival);
        let strategy = Strategy { palette: judged.candidate.strategy.palette.clone(), ..Strategy::default() };
        pack(problem, &mut replay.draft, &strategy);
        let mut draft = judged.candidate.draft.clone();
        let mut donors = draft.nodes_where(|slot| slot.kind.offer().is_some() && slot.pods.len() > 1);
        for (offer, &wanted) in replay.draft.planned_in_zone.iter().enumerate() {
            // Each new node also relieves the others, so fewer than the stranded pods would fill may do.
            for _ in 0..wanted.saturating_sub(draft.planned_in_zone[offer]).div_ceil(3).min(most) {
                most -= 1;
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

/// `pods` is by demand.
pub fn worth(problem: &Problem, pods: &[usize]) -> f64 {
    problem.demands.iter().zip(pods).map(|(demand, pods)| demand.worth * *pods as f64).sum()
}
