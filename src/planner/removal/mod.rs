//! Scale-down: which nodes the cluster can do without, which may go now, and why the others stay.

mod budgets;
mod candidates;
mod instances;
mod local_volumes;
mod pods;
mod simulation;
mod unreadable;

use std::cmp::Reverse;

use super::draft::Draft;
use super::problem::Problem;
use super::world::{GroupId, World};
use crate::model::api::{Kept, KeptCode, Move, Removal, ScaleDown, Unneeded};
use crate::model::{MINUTE, Text, Time};
use crate::words::{counted, rough_duration};
use budgets::Budgets;
use candidates::Candidate;
pub use instances::end_instances;
use simulation::Simulation;

/// Why a node stays.
type Stay = (KeptCode, String);

pub fn judge<'a>(problem: &Problem<'a>, draft: &Draft<'a>) -> ScaleDown {
    let (world, mut result) = (problem.world, ScaleDown::default());
    if world.snapshot.options.scale_down.enabled == Some(false) {
        return result;
    }
    let budgets = Budgets::new(world);
    let mut candidates = candidates::find(problem, draft, &budgets, &mut result.kept);
    // Among equals, a node whose timer runs keeps its turn, or timers would never run out.
    candidates
        .sort_by_key(|it| (Reverse(it.cost.to_bits()), it.since, it.pods.len(), it.utilization.to_bits(), it.node));
    if !candidates.is_empty() {
        let mut unneeded = Vec::new();
        for (candidate, verdict) in Simulation::new(problem, draft, &candidates).remove_all(&candidates) {
            match verdict {
                Ok(()) => unneeded.push(candidate),
                Err(stay) => result.kept.push(candidate.kept(world, stay)),
            }
        }
        choose(problem, draft, &candidates, &unneeded, budgets, &mut result);
    }
    result.kept.sort_unstable_by(|a, b| (&a.node_group, &a.node).cmp(&(&b.node_group, &b.node)));
    result
}

/// Picks the unneeded nodes that are due. They are simulated again by themselves: the others will still be there.
fn choose<'a>(
    problem: &Problem<'a>,
    draft: &Draft<'a>,
    candidates: &[Candidate<'a>],
    unneeded: &[&Candidate<'a>],
    mut budgets: Budgets,
    result: &mut ScaleDown,
) {
    let world = problem.world;
    let (unready, mut limits, mut simulation) = (unready_cluster(world), Limits::new(world), None);
    let pauses: Vec<_> = (0..world.groups.len()).map(|group| paused_until(problem, draft, group)).collect();
    for &candidate in unneeded {
        let (node, node_group) = candidate.names(world);
        result.unneeded.push(Unneeded { node: node.clone(), node_group: node_group.clone(), since: candidate.since });
        let removed = (unready.clone().map_or(Ok(()), Err))
            .and_then(|()| check_due(world, candidate, pauses[candidate.group]))
            .and_then(|()| limits.check(candidate))
            .and_then(|()| budgets.check(&candidate.budgets))
            .and_then(|()| {
                simulation.get_or_insert_with(|| Simulation::new(problem, draft, candidates)).remove(candidate)
            });
        match removed {
            Ok(places) => {
                limits.spend(candidate);
                budgets.spend(&candidate.budgets);
                let names =
                    candidate.pods.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).flat_map(|copies| copies[0].0.keys());
                let moves = names.zip(places).map(|(pod, to)| Move { pod, node: world.nodes[to].node.name().clone() });
                result.removals.push(Removal { node, node_group, hourly_cost: candidate.cost, moves: moves.collect() });
            }
            Err(stay) => result.kept.push(candidate.kept(world, stay)),
        }
    }
}

fn check_due(world: &World, candidate: &Candidate, paused_until: Time) -> Result<(), Stay> {
    let asked_pause = world.snapshot.options.scale_down.paused_until.unwrap_or(Time::LONG_AGO);
    let waits = !(candidate.is_late && candidate.pods.is_empty());
    let (waited, wanted) = (world.now.seconds_since(candidate.since), candidate.wait_seconds);
    if waits && waited < wanted {
        let message = format!("it has been unneeded for {} of {}", rough_duration(waited), rough_duration(wanted));
        return Err((KeptCode::NotUnneededLongEnough, message));
    }
    let until = if waits { paused_until.max(asked_pause) } else { asked_pause };
    if world.now < until {
        return Err((KeptCode::Cooldown, format!("removals pause until {until}, after a scale-up or a removal")));
    }
    Ok(())
}

fn paused_until(problem: &Problem, draft: &Draft, group: GroupId) -> Time {
    let (world, options) = (problem.world, &problem.world.snapshot.options.scale_down);
    let grown_at = |id: GroupId| {
        let spec = world.groups[id].spec;
        (draft.groups[id].planned > problem.pools[id].upcoming)
            .then_some(world.now)
            .or(spec.scaled_up_at)
            .or(spec.resized_at)
    };
    let groups = if options.delay_per_group { group..group + 1 } else { 0..world.groups.len() };
    let delay = options.delay_after_add_seconds.map_or(10 * MINUTE, i64::from);
    groups.filter_map(grown_at).max().map_or(Time::LONG_AGO, |at| at.plus(delay))
}

/// With much of the cluster out of sight, its pods' requests say little about what is needed.
fn unready_cluster(world: &World) -> Option<Stay> {
    let (options, nodes) = (&world.snapshot.options, &world.snapshot.nodes);
    let unready = nodes
        .each()
        .filter(|it| !it.is_ready() && world.now.seconds_since(it.created()) >= options.provision())
        .count();
    let is_much = unready > options.scale_down.ok_unready_count.unwrap_or(3) as usize
        && 100.0 * unready as f64 > options.scale_down.max_unready_percent.unwrap_or(45.0) * nodes.len() as f64;
    is_much.then(|| (KeptCode::ClusterUnready, format!("{unready} of {} are not Ready", counted(nodes.len(), "node"))))
}

/// How many more removals may start.
struct Limits {
    removals: usize,
    drains: usize,
}

impl Limits {
    fn new(world: &World) -> Self {
        let options = &world.snapshot.options.scale_down;
        let members = world.groups.iter().flat_map(|group| &group.members).filter(|member| !member.terminating);
        let under_way: Vec<_> =
            members.filter_map(|it| it.node).filter(|it| it.is_draining()).map(|it| it.name()).collect();
        let is_occupied = |name: &&&Text| {
            let remaining =
                world.node_named(name).into_iter().flat_map(|node| &world.nodes[node].pods).map(|(pod, _)| *pod);
            let mut pods = remaining.chain(world.waiting.iter().map(|pending| pending.pod));
            pods.any(|pod| pod.spec.node_name == ***name && !pod.is_node_bound())
        };
        let removals = (options.max_removals.unwrap_or(10) as usize).saturating_sub(under_way.len());
        let drains = if removals == 0 { 0 } else { under_way.iter().filter(is_occupied).count() };
        Self { removals, drains: (options.max_drains.unwrap_or(1) as usize).saturating_sub(drains) }
    }

    fn check(&self, candidate: &Candidate) -> Result<(), Stay> {
        match (self.removals, self.drains) {
            (0, _) => Err((KeptCode::RemovalLimit, "as many removals as allowed are under way".into())),
            (_, 0) if !candidate.pods.is_empty() => {
                Err((KeptCode::RemovalLimit, "as many drains as allowed are under way".into()))
            }
            _ => Ok(()),
        }
    }

    fn spend(&mut self, candidate: &Candidate) {
        self.removals -= 1;
        self.drains -= usize::from(!candidate.pods.is_empty());
    }
}

impl Candidate<'_> {
    fn names(&self, world: &World) -> (Text, Text) {
        (world.nodes[self.node].node.name().clone(), world.groups[self.group].name().clone())
    }

    fn kept(&self, world: &World, (code, message): Stay) -> Kept {
        let (node, node_group) = self.names(world);
        Kept { node, node_group, code, message }
    }
}
