//! The steps of a disruption, in their order.

use foldhash::HashSet;

use super::budgets::Budgets;
use super::candidates::Candidate;
use super::gate::Gate;
use super::outcome::Outcome;
use super::progress::Progress;
use super::reasons::{cheaper, ending, renewal, unneeded};
use super::rolls::Rolls;
use super::screening::Screening;
use super::simulation::Simulation;
use super::successors::Successors;
use super::under_way::UnderWay;
use crate::fit::NodeId;
use crate::model::api::DisplacedPod;
use crate::planner::placement::Placement;
use crate::planner::tuning;

/// `placement` is the finished scale-up, and is left as it is. `displaced` tells where that has put such pods.
pub fn disrupt(placement: &mut Placement, displaced: &[DisplacedPod]) -> Outcome {
    let inventory = placement.problem().inventory;
    let options = &inventory.snapshot.options;
    let mut outcome = Outcome::default();
    if options.scale_down.enabled == Some(false) || options.only_steers {
        return outcome;
    }

    // Each reason screens the members for its candidates.
    let budgets = Budgets::new(inventory);
    let rolls = Rolls::new(inventory);
    let screening = Screening::new(placement, &budgets);
    let under_way = UnderWay::all(placement, &screening);
    let owned: HashSet<_> = under_way.iter().flat_map(|disruption| &disruption.new).copied().collect();
    let screening = screening.without(under_way.iter().flat_map(|it| &it.old).chain(&owned).copied().collect());
    let underused = unneeded::candidates(&screening, &mut outcome);
    let renewable = renewal::candidates(&screening, &rolls, &mut outcome);
    let wasteful = cheaper::candidates(placement.problem().supply, &screening, &underused, &mut outcome);
    ending::begin_drains(&screening, displaced, &mut outcome);

    let replaceable = under_way.iter().flat_map(UnderWay::candidates).chain(&renewable).chain(&wasteful);
    let successors = Successors::of(placement.problem(), &underused, replaceable);
    let supply = placement.problem().supply.on_one_level();
    let problem = successors.added_to(placement.problem(), &supply);
    let mut gate = Gate::new(inventory, placement.sizes(), budgets.clone(), &under_way, rolls);
    placement.with_more_demands(&problem, |placement| {
        // First find all that could be done together, whether or not it is due.
        let mut simulation = Simulation::new(placement, &successors, owned.clone());
        simulation.spare(&nodes_of(underused.iter().chain(&renewable)), tuning::SCORED_NODES_FOR_REPLACEMENTS);
        under_way.iter().for_each(|disruption| _ = disruption.simulate(&mut simulation));
        let mut proposals = renewal::propose(&mut simulation, gate.clone(), &renewable, &mut outcome);
        let removable = unneeded::propose(&mut simulation, &underused, &mut outcome);
        proposals.extend(cheaper::propose(&mut simulation, &wasteful, &mut outcome));
        proposals.extend(removable);
        drop(simulation);

        // What is due is simulated again by itself, since the other nodes will still be there.
        let due = gate.clone().due_among(&proposals);
        let mut simulation = Simulation::new(placement, &successors, owned.clone());
        let moving =
            due.iter().copied().chain(under_way.iter().flat_map(UnderWay::candidates)).map(|it| it.pods.len()).sum();
        simulation.spare(&nodes_of(due.into_iter().chain(&renewable)), tuning::scored_nodes_for_drain(moving));
        let mut progress = Progress::new(&mut simulation, &mut gate, &mut outcome, &proposals);
        under_way.iter().for_each(|disruption| progress.advance(disruption));
        proposals.iter().for_each(|proposal| progress.begin(proposal));
    });
    outcome.finish(inventory)
}

/// Each once.
fn nodes_of<'k>(candidates: impl Iterator<Item = &'k Candidate<'k>>) -> Vec<NodeId> {
    let mut seen = HashSet::default();
    candidates.map(|candidate| candidate.node).filter(|node| seen.insert(*node)).collect()
}
