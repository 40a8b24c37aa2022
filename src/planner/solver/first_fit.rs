//! Puts pods into the gaps of nodes that are in use, each on the first node that takes it.

use super::NodeList;
use super::waiting::Waiting;
use crate::planner::placement::Placement;
use crate::planner::problem::{DemandId, Rank};
use crate::planner::tuning;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    AllNodes,
    /// A node was offered to most pods when it was filled, so the older ones are seldom worth a look.
    RecentNodes,
}

pub struct FirstFit<'t, 'a> {
    nodes: &'t mut NodeList<'a>,
    /// The last scan, and how many nodes it has seen. The same scan again need only look at nodes added since.
    last: Option<(Scan, usize)>,
}

/// All that could make a node which refused a demand accept it, apart from freed room.
#[derive(PartialEq)]
struct Scan {
    demand: DemandId,
    accepted_rank: Option<Rank>,
    reach: Reach,
    /// It rises when the least count of one of the pod's spreads does, or a pod that it must join reaches a new domain.
    topology_progress: usize,
}

impl<'t, 'a> FirstFit<'t, 'a> {
    pub fn new(nodes: &'t mut NodeList<'a>) -> Self {
        Self { nodes, last: None }
    }

    pub fn nodes(&mut self) -> &mut NodeList<'a> {
        self.nodes
    }

    /// Returns whether it placed any of the demand's pods.
    pub fn place(
        &mut self,
        placement: &mut Placement<'_, 'a>,
        waiting: &mut Waiting,
        demand: DemandId,
        reach: Reach,
    ) -> bool {
        let before = placement.unplaced(demand);
        let count = self.nodes.in_use().len();
        if before == 0 || count == 0 {
            return false;
        }
        let scan = Scan::new(placement, waiting, demand, reach);
        let first = match &self.last {
            Some((last, seen)) if *last == scan => *seen,
            _ if scan.reach == Reach::RecentNodes => count.saturating_sub(tuning::RECENT_NODES),
            _ => {
                let mut steps = 0;
                let first = self.nodes.first_possible(placement, demand, &mut steps);
                waiting.count_steps(steps);
                first
            }
        };
        let mut nodes = &self.nodes.in_use()[first..];
        while placement.unplaced(demand) > 0
            && let Some(position) = waiting.first_to_take(placement, nodes, demand)
        {
            waiting.put(placement, nodes[position], demand);
            nodes = &nodes[position..];
        }
        self.last = Some((scan, count));
        placement.unplaced(demand) < before
    }
}

impl Scan {
    fn new(placement: &Placement, waiting: &Waiting, demand: DemandId, reach: Reach) -> Self {
        let pod = placement.problem().demands[demand].shape;
        let topology = placement.cluster().topology();
        let exact_spreads =
            pod.spread.iter().filter(|spread| !waiting.strategy.forecasts.contains_key(&spread.counter));
        let least_counts = exact_spreads.map(|spread| topology.least(spread) as usize);
        let companion_domains = pod.affinity.iter().map(|counter| topology.occupied_domains(*counter));
        Self {
            demand,
            accepted_rank: waiting.accepted_rank(placement, demand),
            // Such a pod may have been refused only for the moment when an old node was filled.
            reach: if pod.depends_on_order() { Reach::AllNodes } else { reach },
            topology_progress: least_counts.chain(companion_domains).sum(),
        }
    }
}
