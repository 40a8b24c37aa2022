//! The new nodes of a replacement: the solver chooses them, and the drain must work wherever the cloud puts them.

use foldhash::HashSet;

use super::candidates::Candidate;
use super::proposal::Proposal;
use super::simulation::{Departure, Simulation};
use super::stay::Stay;
use crate::fit::NodeId;
use crate::model::api::KeptCode;
use crate::model::state::Reason;
use crate::planner::inventory::{GroupId, Inventory, OfferingId};
use crate::planner::problem::fingerprints;
use crate::planner::solver::{self, NodeList, Strategy, Task};
use crate::planner::tuning;

/// Whether the solver may count on the gaps of the nodes that stay. The scheduler uses those less well than it does.
#[derive(Clone, Copy, PartialEq)]
pub enum Gaps {
    Used,
    Ignored,
}

/// By group: no replacement gets a new node from it.
pub fn barred_groups(inventory: &Inventory) -> Vec<bool> {
    let groups = inventory.groups.iter();
    let mut barred: Vec<_> = groups
        .map(|group| {
            let is_at_risk = group.members.iter().any(|it| it.instance.is_some_and(|instance| instance.at_risk));
            group.blocked().is_some() || group.health.is_unreachable || group.health.is_reclaimed || is_at_risk
        })
        .collect();
    let in_vain = inventory.state.disruptions.iter().flat_map(|it| &it.new).filter(|purchase| purchase.was_in_vain);
    for (id, purchase) in in_vain.filter_map(|purchase| Some((inventory.group_named(&purchase.node_group)?, purchase)))
    {
        // While the group has a node, its template is that node's.
        let group = &inventory.groups[id];
        barred[id] = barred[id]
            || (group.current_nodes().next().is_none()
                && purchase.setup
                    == fingerprints::of_setup(group.spec, fingerprints::of_daemon_sets(inventory.snapshot)));
    }
    barred
}

/// The cheapest new nodes that the solver finds for the old ones' pods, by their groups. The simulation stays as it is.
pub fn choose<'a>(
    simulation: &mut Simulation<'_, '_, 'a>,
    old: &[&Candidate<'a>],
    barred: &[bool],
    gaps: Gaps,
) -> Option<Vec<GroupId>> {
    let before = simulation.savepoint();
    let mut demands = Vec::new();
    for candidate in old {
        simulation.placement.close(candidate.node);
        demands.extend(simulation.successors.evict(simulation.placement, candidate.node, &candidate.pods));
        simulation.steps += tuning::STEPS_PER_EVICTION * candidate.pods.len();
    }
    let mut nodes = NodeList::new(simulation.placement, simulation.roomiest().filter(|_| gaps == Gaps::Used));
    let placement = &mut *simulation.placement;
    let strategy = Strategy { barred_groups: barred.to_vec(), ..Strategy::default() };
    strategy.sort(placement.problem(), &mut demands);
    let task = Task { demands: &demands, nodes: &mut nodes, may_add_nodes: true, strategy: &strategy };
    simulation.steps += solver::place(placement, task);

    let offerings = &placement.problem().inventory.offerings;
    let new = nodes.into_nodes().into_iter().filter_map(|node| placement.role(node).offering());
    let mut new: Vec<_> = new.map(|offering| offerings[offering].group).collect();
    new.sort_unstable();
    let is_complete = demands.iter().all(|demand| placement.unplaced(*demand) == 0);
    simulation.rollback(before);
    is_complete.then_some(new)
}

/// Buys the proposal's nodes and takes its old ones away. If that cannot be done, nothing changes. `idle` are existing
/// nodes that serve as further new ones, and no pod may have to move again from any other of the `going` nodes.
pub fn replace<'a>(
    simulation: &mut Simulation<'_, '_, 'a>,
    proposal: &Proposal<'_, 'a>,
    idle: &[NodeId],
    going: &HashSet<NodeId>,
) -> Result<Departure<'a>, Stay> {
    let Proposal { old, new, .. } = proposal;
    simulation.check_untouched(old)?;
    // Its group is as large afterwards. Whether its zones are as even shows once the new node has come.
    let is_like_for_like = proposal.reason() != Reason::Cheaper && new.contains(&old[0].group);
    if !is_like_for_like {
        simulation.minimums.check_all(old)?;
    }
    let before = simulation.savepoint();
    let mut departure = Departure { moves: Vec::new(), in_order: false };
    for landing in landings(simulation.inventory(), new) {
        simulation.rollback(before);
        let drained = launch(simulation, &landing).and_then(|nodes| simulation.drain(old, &[&nodes, idle].concat()));
        let drained = drained.and_then(|departure| {
            let moves_twice = departure.moves.iter().any(|it| going.contains(&it.to) && !idle.contains(&it.to));
            Stay::when(moves_twice, KeptCode::NoPlaceToMovePods, "its pods would go to nodes that are to go too")
                .map(|()| departure)
        });
        departure = drained.inspect_err(|_| simulation.rollback(before))?;
    }
    if is_like_for_like {
        simulation.minimums.note_replacement(old[0]);
    } else {
        old.iter().for_each(|candidate| simulation.minimums.note_removal(candidate));
    }
    Ok(departure)
}

fn launch(simulation: &mut Simulation, landing: &[OfferingId]) -> Result<Vec<NodeId>, Stay> {
    let inventory = simulation.inventory();
    let add = |offering: &OfferingId| {
        let group = inventory.offerings[*offering].group;
        if !simulation.placement.sizes().can_add(group, 1) {
            let message = format!("group {} cannot add a node for its pods", inventory.groups[group].name());
            return Err(Stay::new(KeptCode::NoPlaceToMovePods, message));
        }
        Ok(simulation.placement.add_new_node(*offering))
    };
    landing.iter().map(add).collect()
}

/// The cloud picks the zones. So each group's nodes are tried all in each zone, and dealt out from each. Never empty.
fn landings(inventory: &Inventory, new: &[GroupId]) -> Vec<Vec<OfferingId>> {
    let most_zones = new.iter().map(|group| inventory.offerings.of(*group).len()).max().unwrap_or_default().max(1);
    let landing = |first: usize, stride: usize| {
        let zones = new
            .iter()
            .enumerate()
            .map(|(turn, group)| inventory.offerings.of(*group).cycle().nth(first + stride * turn));
        zones.flatten().collect()
    };
    let mut landings: Vec<_> = (0..most_zones).flat_map(|first| [landing(first, 0), landing(first, 1)]).collect();
    landings.dedup();
    landings
}
