//! Packs pods onto Ready nodes that run nothing, in the way of the search that bought them.
//!
//! First fit, which serves for other existing nodes, may not find so tight a packing. A gang or a request would then seem
//! short of the very nodes that came for it, and buy more or let them go.

use super::parts::add_nodes;
use crate::fit::{Cluster, NodeId};
use crate::planner::inventory::PodId;
use crate::planner::placement::{Packing, Placement, Role, filters};
use crate::planner::problem::{Demand, ExistingRoom, Problem, Supply};

/// Adds the pods that it places to the cluster. The `idle` nodes are members that have only their daemons.
pub fn pack<'a>(
    supply: &Supply<'a>,
    cluster: &mut Cluster,
    demands: Vec<Demand<'a>>,
    idle: &[NodeId],
) -> Vec<(PodId, NodeId)> {
    let inventory = supply.inventory;
    let (as_bought, no_room) = (supply.with_as_upcoming(idle), ExistingRoom::default());
    let problem = Problem::new(&as_bought, &no_room, demands.into_iter().map(|it| it.priced(&as_bought)).collect());
    let mut placement = Placement::new(&problem, cluster);
    let start = placement.checkpoint();
    idle.iter().for_each(|node| placement.close(*node));
    let packed = add_nodes(&mut placement).map(|()| Packing::of(&placement).nodes).unwrap_or_default();
    placement.rollback(start);

    let mut twins = vec![Vec::new(); inventory.offerings.all().len()];
    for &node in idle.iter().rev() {
        inventory.nodes[node].offering.into_iter().for_each(|offering| twins[offering].push(node));
    }
    let mut oldest_first: Vec<_> = problem.demands.iter().map(|demand| demand.pods().iter().copied()).collect();
    let mut placed = Vec::new();
    for node in packed.iter().filter(|node| !node.pods.is_empty()) {
        let Role::Upcoming(offering) = node.role else { continue };
        let Some(twin) = twins[offering].pop() else { continue };
        for &demand in &node.pods {
            if filters::admits(&placement, twin, demand, &Default::default()) {
                placement.put(twin, demand);
                placed.extend(oldest_first[demand].next().map(|pod| (pod, twin)));
            }
        }
    }
    placed
}
