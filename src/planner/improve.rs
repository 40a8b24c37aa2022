//! Local search: empty a few nodes, pack their pods again with some luck, and keep the result if it is cheaper.

use super::dice::Dice;
use super::draft::{Draft, Kind, Slot};
use super::exhaustive;
use super::pack::{Packer, Strategy};
use super::problem::{DemandId, Problem};
use crate::fit::NodeId;

/// The work allowed, in placements tried: enough to find the best plan for a few nodes, and to mend a large one's tail.
const BASE_STEPS: usize = 4_000;
const STEPS_PER_POD: usize = 10;
const MOST_STEPS: usize = 50_000;
const MOST_RUINED: usize = 5;

pub fn improve<'a>(problem: &Problem<'a>, draft: &mut Draft<'a>, strategy: &Strategy) {
    let strategy = Strategy { outlook: strategy.outlook.clone(), ..Strategy::default() };
    let mut nodes = draft.nodes_where(Slot::may_be_repacked);
    let pods: usize = nodes.iter().map(|node| draft.slots[*node].pods.len()).sum();
    let (mut dice, mut steps) = (Dice::default(), 0);
    let is_new = |draft: &Draft, node: NodeId| matches!(draft.slots[node].kind, Kind::New(_));
    let mut round = 0;
    while steps < MOST_STEPS.min(BASE_STEPS + STEPS_PER_POD * pods) {
        if round % (1 + nodes.len() / 16) == 0 {
            nodes.sort_by_cached_key(|node| (!is_new(draft, *node), use_of(problem, draft, *node).to_bits()));
        }
        round += 1;
        if !nodes.iter().any(|node| is_new(draft, *node)) {
            break;
        }
        // One of the emptiest new nodes, with others from anywhere.
        let mut ruined = Vec::new();
        for index in 0..nodes.len().min(1 + dice.below(MOST_RUINED)) {
            let bias = if index == 0 { 6 } else { 2 };
            ruined.push(nodes.remove((dice.fraction().powi(bias) * nodes.len() as f64) as usize));
        }
        let (now, work) = repack(problem, draft, &ruined, &strategy, Dice::seeded(dice.next()));
        for node in now {
            let used = use_of(problem, draft, node);
            let is_emptier = |other: &NodeId| is_new(draft, *other) && use_of(problem, draft, *other) < used;
            nodes.insert(if is_new(draft, node) { nodes.partition_point(is_emptier) } else { nodes.len() }, node);
        }
        steps += work + 20;
    }
    exhaustive::cheapen(problem, draft, &strategy.outlook);
    for node in draft.nodes_where(|slot| matches!(slot.kind, Kind::New(_)) && !slot.pods.is_empty()) {
        rehost(problem, draft, node, &strategy);
    }
}

/// What a planned node's pods are worth, as a share of its price.
fn use_of(problem: &Problem, draft: &Draft, node: NodeId) -> f64 {
    let slot = &draft.slots[node];
    let worth: f64 = slot.pods.iter().map(|demand| problem.demands[*demand].worth).sum();
    slot.kind.offer().map_or(0.0, |offer| worth.abs() / problem.pool_of(offer).cost)
}

/// Less is better. At equal cost, gathering the waste on few nodes brings one closer to being empty.
fn appraise(problem: &Problem, draft: &Draft, nodes: &[NodeId]) -> (u64, f64, f64) {
    let cost: f64 = nodes.iter().map(|node| draft.cost_of(problem, *node)).sum();
    let gathered: f64 =
        nodes.iter().map(|node| use_of(problem, draft, *node).powi(2) * draft.cost_of(problem, *node)).sum();
    let prepaid = nodes.iter().filter(|node| matches!(draft.slots[**node].kind, Kind::Prepaid(_)));
    let spared: f64 =
        prepaid.flat_map(|node| &draft.slots[*node].pods).map(|demand| problem.demands[*demand].worth).sum();
    let detours = nodes.iter().map(|node| draft.detours_of(problem, *node)).sum();
    (detours, (cost * 1e9).round(), (-(gathered + 4.0 * spared) * 1e9).round())
}

/// Returns the nodes that hold the pods afterwards, and the work done.
fn repack<'a>(
    problem: &Problem<'a>,
    draft: &mut Draft<'a>,
    ruined: &[NodeId],
    strategy: &Strategy,
    dice: Dice,
) -> (Vec<NodeId>, usize) {
    let before = appraise(problem, draft, ruined);
    let mut demands: Vec<DemandId> = ruined.iter().flat_map(|node| &draft.slots[*node].pods).copied().collect();
    demands.sort_unstable();
    demands.dedup();
    // Pods that had no place stay out of it.
    let refused: Vec<_> = demands.iter().map(|demand| std::mem::take(&mut draft.left[*demand])).collect();
    let old = draft.vacate(problem, ruined);

    let mut packer = Packer::new(problem, draft, demands.clone(), strategy);
    packer.filler.dice = Some(dice);
    packer.filler.only = Some(demands.clone());
    packer.idle = old.iter().filter(|(kind, ..)| matches!(kind, Kind::Prepaid(_))).map(|(_, node, _)| *node).collect();
    packer.run(draft);
    let mut nodes = [packer.open, packer.idle].concat();
    if demands.iter().any(|demand| draft.left[*demand] > 0) || appraise(problem, draft, &nodes) >= before {
        draft.vacate(problem, &nodes);
        nodes = draft.restore(problem, old);
    }
    demands.into_iter().zip(refused).for_each(|(demand, refused)| draft.left[demand] += refused);
    (nodes, packer.filler.steps)
}

/// Moves a new node's pods to a cheaper kind of node, or to an equal one in a smaller zone or group.
fn rehost<'a>(problem: &Problem<'a>, draft: &mut Draft<'a>, node: NodeId, strategy: &Strategy) {
    let Kind::New(home) = draft.slots[node].kind else { return };
    let (home_group, detours) = (problem.world.offers[home].group, draft.detours_of(problem, node));
    let mut needs = draft.cluster.blueprint(node).room.clone();
    needs.subtract(draft.cluster.free(node));
    let pods = draft.close(problem, node);

    let standing = |draft: &Draft, group: usize| {
        (problem.pools[group].rank, problem.pools[group].cost.to_bits(), draft.crowding(problem, group))
    };
    let (to_beat, pool) = (standing(draft, home_group), &problem.pools[home_group]);
    let classes = problem.classes.iter().take_while(|class| (class.rank, class.cost) <= (pool.rank, pool.cost));
    let groups = classes.filter(|class| needs.fits_in(&class.room)).flat_map(|class| &class.groups);
    let mut better: Vec<_> =
        groups.map(|group| (standing(draft, *group), *group)).filter(|it| it.0 < to_beat).collect();
    better.sort_unstable();
    for (_, group) in better {
        let offers = &problem.world.offers_of[group];
        // In a group with several zones, the pods must not depend on which one comes.
        let is_open = |demand: &DemandId| {
            offers
                .clone()
                .all(|offer| problem.rank(&problem.demands[*demand], offer) == Some(problem.pools[group].rank))
        };
        let Some(offer) =
            draft.next_offer(problem, group).filter(|_| draft.can_add(problem, group, 1) && pods.iter().all(is_open))
        else {
            continue;
        };
        let node = draft.open(problem, offer);
        if draft.put_all(problem, node, &pods, &strategy.outlook) && draft.detours_of(problem, node) <= detours {
            return;
        }
        draft.close(problem, node);
    }
    let node = draft.open(problem, home);
    pods.into_iter().for_each(|demand| draft.put(problem, node, demand));
}
