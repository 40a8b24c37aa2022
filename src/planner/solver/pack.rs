//! Starts nodes for the waiting pods, one at a time: take the hardest pod, try filling each class of node around it, and
//! keep the node that gives the most for its price.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use super::fill::{Filler, fill_in_order};
use super::first_fit::{FirstFit, Reach};
use super::merit::{Filled, Merit};
use super::waiting::{Waiting, in_rounds};
use super::zones;
use crate::fit::NodeId;
use crate::planner::inventory::{GroupId, OfferingId};
use crate::planner::placement::{Checkpoint, Placement, filters};
use crate::planner::problem::{Class, DemandId, Eligibility, Level, Rank, Supply};
use crate::planner::tuning;

pub struct Packer<'p, 't, 'a> {
    waiting: &'p mut Waiting<'t>,
    first_fit: FirstFit<'p, 'a>,
    filler: Filler,
    /// By class: how its last trial did.
    efficiency: Vec<f64>,
    /// How often there were too many classes to try them all.
    shortlists: usize,
    /// So many of the first classes are known to take no more nodes.
    full_classes: usize,
}

/// An empty node to start.
#[derive(Clone, Copy)]
enum Site {
    Upcoming(NodeId),
    New(OfferingId),
}

/// A demand for which a node of this rank is to be started. [`Rank::PaidFor`] asks for an empty upcoming node.
#[derive(Clone, Copy)]
struct Wanted {
    demand: DemandId,
    rank: Rank,
}

struct Trial {
    class: usize,
    /// More than one when it takes several nodes to be sure of a zone.
    nodes: Vec<(Site, Vec<DemandId>)>,
    merit: Merit,
}

impl<'p, 't, 'a> Packer<'p, 't, 'a> {
    pub fn new(placement: &Placement, waiting: &'p mut Waiting<'t>, first_fit: FirstFit<'p, 'a>) -> Self {
        Self {
            filler: Filler::new(placement, waiting),
            waiting,
            first_fit,
            efficiency: vec![f64::INFINITY; placement.problem().supply.classes.len()],
            shortlists: 0,
            full_classes: 0,
        }
    }

    /// Every demand gets its turn at the upcoming nodes before any gets a new one.
    pub fn run(mut self, placement: &mut Placement<'_, 'a>, may_add_nodes: bool) {
        let order = self.waiting.order;
        if self.first_fit.nodes().has_empty_upcoming() {
            in_rounds(placement, order, |placement, demand| self.place_some(placement, demand, false));
        }
        if may_add_nodes {
            in_rounds(placement, order, |placement, demand| self.place_some(placement, demand, true));
        }
    }

    /// Returns whether it placed any of the demand's pods.
    fn place_some(&mut self, placement: &mut Placement<'_, 'a>, demand: DemandId, may_add_nodes: bool) -> bool {
        (!self.waiting.leads(placement, demand) && self.use_gaps(placement, demand, Reach::RecentNodes))
            || self.start_upcoming_node(placement, demand)
            || (may_add_nodes && self.start_new_node(placement, demand))
            || self.use_gaps(placement, demand, Reach::AllNodes)
    }

    fn use_gaps(&mut self, placement: &mut Placement<'_, 'a>, demand: DemandId, reach: Reach) -> bool {
        let before = placement.checkpoint();
        let has_placed = self.first_fit.place(placement, self.waiting, demand, reach);
        self.filler.note_pods_put_since(placement, before);
        has_placed
    }

    fn start_upcoming_node(&mut self, placement: &mut Placement, demand: DemandId) -> bool {
        self.first_fit.nodes().has_empty_upcoming()
            && self.start_best_node(placement, Wanted { demand, rank: Rank::PaidFor })
    }

    /// Goes down the ranks. Before a demand falls to a worse one, and after, it looks for a gap once more.
    fn start_new_node(&mut self, placement: &mut Placement<'_, 'a>, demand: DemandId) -> bool {
        let problem = placement.problem();
        let Some(best) = problem.demands[demand].best_rank else { return false };
        let supply = problem.supply;
        // The levels whose groups are all full are passed in one step.
        let open = self.first_open_level(placement);
        if open.checked_sub(1).is_some_and(|full| self.fall_to(placement, demand, Rank::New(full))) {
            return true;
        }
        let is_doubtful = problem.demands[demand].eligibility.contains(&Eligibility::Doubtful);
        let doubtful = (0..if is_doubtful { supply.levels } else { 0 }).map(Rank::Doubtful);
        for rank in (open..supply.levels).map(Rank::New).chain(doubtful).filter(|rank| *rank >= best) {
            let mut groups = supply.classes[classes_of(supply, rank)].iter().flat_map(|class| &class.groups);
            if groups.any(|group| problem.demands[demand].rank_in_group(supply, *group) == Some(rank))
                && (self.fall_to(placement, demand, rank) || self.start_best_node(placement, Wanted { demand, rank }))
            {
                return true;
            }
        }
        false
    }

    fn first_open_level(&mut self, placement: &Placement) -> Level {
        let supply = placement.problem().supply;
        let is_full = |class: &&Class| class.groups.iter().all(|group| !placement.sizes().can_add(*group, 1));
        self.full_classes += supply.classes[self.full_classes..].iter().take_while(is_full).count();
        supply.classes.get(self.full_classes).map_or(supply.levels, |class| class.level)
    }

    /// Makes the demand accept the rank. Returns whether a pod found room on the way, on a node that is there already.
    fn fall_to(&mut self, placement: &mut Placement<'_, 'a>, demand: DemandId, rank: Rank) -> bool {
        if Some(rank) <= self.waiting.accepted_rank(placement, demand) {
            return false;
        }
        self.use_gaps(placement, demand, Reach::AllNodes) || {
            self.waiting.fall_to(demand, rank);
            self.use_gaps(placement, demand, Reach::AllNodes) || self.start_upcoming_node(placement, demand)
        }
    }

    fn start_best_node(&mut self, placement: &mut Placement, wanted: Wanted) -> bool {
        let mut best: Option<Trial> = None;
        let mut trials = 0;
        for class in self.classes_to_try(placement, wanted) {
            let Some(trial) = self.try_class(placement, wanted, class) else { continue };
            self.efficiency[class] = trial.merit.efficiency();
            if best.as_ref().is_none_or(|best| trial.merit > best.merit) {
                best = Some(trial);
            }
            trials += 1;
            if trials == tuning::CLASS_TRIALS {
                break;
            }
        }
        let Some(Trial { class, nodes, .. }) = best else { return false };
        for (site, pods) in &nodes {
            let before = placement.checkpoint();
            let node = site.open(placement);
            pods.iter().for_each(|demand| placement.put(node, *demand));
            self.keep(placement, node, before);
        }
        if let [(_, pods)] = &nodes[..] {
            while self.repeat(placement, wanted, class, pods) {}
        }
        true
    }

    /// If there are too many to try, a class goes last where a cheaper one has as much room. Of the others, the cheapest
    /// comes first, then one in turn in case it has become good, and then the rest by how well they did lately.
    fn classes_to_try(&mut self, placement: &Placement, wanted: Wanted) -> Vec<usize> {
        let problem = placement.problem();
        let all = &problem.supply.classes;
        let requests = &problem.demands[wanted.demand].shape.traits.requests;
        let classes = classes_of(problem.supply, wanted.rank).filter(|class| requests.fits_in(&all[*class].room));
        let classes: Vec<_> = classes.collect();
        if classes.len() <= tuning::CLASS_TRIALS {
            return classes;
        }
        let (mut leading, mut outclassed) = (Vec::<usize>::new(), Vec::new());
        for class in classes {
            if leading.iter().rev().any(|cheaper| all[class].room.fits_in(&all[*cheaper].room)) {
                outclassed.push(class);
            } else if all[class].groups.iter().any(|group| self.can_start(placement, wanted, *group)) {
                leading.push(class);
            }
        }
        if leading.len() > 2 {
            self.shortlists += 1;
            let turn = 1 + self.shortlists % (leading.len() - 1);
            leading.swap(1, turn);
            leading[2..].sort_by(|a, b| self.efficiency[*b].total_cmp(&self.efficiency[*a]));
        }
        leading.extend(outclassed);
        leading
    }

    fn can_start(&self, placement: &Placement, wanted: Wanted, group: GroupId) -> bool {
        let problem = placement.problem();
        let is_open = self.waiting.strategy.barred_groups.get(group) != Some(&true);
        let Some(own) = problem.demands[wanted.demand].rank_in_group(problem.supply, group) else { return false };
        is_open
            && match wanted.rank {
                Rank::PaidFor => placement.sizes().upcoming(group) > 0,
                Rank::New(_) => own == wanted.rank && placement.sizes().can_add(group, 1),
                Rank::Doubtful(_) => {
                    own == wanted.rank && placement.sizes().can_add(group, 1) && placement.can_add_probe_node(group)
                }
            }
    }

    /// The class's groups that could start such a node, those that the pod prefers first, and then those that keep the
    /// cluster even.
    fn groups_to_try(&self, placement: &Placement, wanted: Wanted, class: usize) -> SmallVec<[GroupId; 16]> {
        let groups = placement.problem().supply.classes[class].groups.iter().copied();
        let groups = groups.filter(|group| self.can_start(placement, wanted, *group));
        let mut ordered: SmallVec<[_; 16]> = groups
            .map(|it| {
                (Reverse(placement.preference_for_group(&[wanted.demand], it)), placement.sizes().crowding(it), it)
            })
            .collect();
        ordered.sort_unstable();
        ordered.into_iter().map(|(.., group)| group).collect()
    }

    fn upcoming_sites(&mut self, placement: &Placement, group: GroupId) -> Vec<Site> {
        let offerings = placement.problem().inventory.offerings.of(group);
        offerings.filter_map(|offering| self.first_fit.nodes().empty_upcoming(offering)).map(Site::Upcoming).collect()
    }

    /// Fills a node of the first of the class's groups that takes the pod. If that needs several nodes to be sure of the
    /// pod's zone, the next are tried too.
    fn try_class(&mut self, placement: &mut Placement, wanted: Wanted, class: usize) -> Option<Trial> {
        let mut best: Option<Trial> = None;
        for group in self.groups_to_try(placement, wanted, class) {
            let nodes = if wanted.rank == Rank::PaidFor {
                let sites = self.upcoming_sites(placement, group);
                sites.into_iter().find_map(|site| self.try_sites(placement, wanted.demand, &[site]))
            } else {
                let route = zones::route(placement, group, wanted.demand, &self.waiting.strategy.forecasts);
                let route = route.filter(|offerings| placement.sizes().can_add(group, offerings.len()));
                let sites: Vec<_> = route.into_iter().flatten().map(Site::New).collect();
                self.try_sites(placement, wanted.demand, &sites)
            };
            let Some(nodes) = nodes else { continue };
            let pods: Vec<_> = nodes.iter().flat_map(|(_, pods)| pods).copied().collect();
            let filled = Filled { group, nodes: nodes.len(), first: wanted.demand, pods: &pods };
            let merit = if self.waiting.strategy.is_limit_bound(wanted.demand) {
                Merit::for_limit(placement, &filled)
            } else {
                Merit::for_price(placement, &filled, self.waiting.strategy)
            };
            let takes_one_node = nodes.len() == 1;
            if best.as_ref().is_none_or(|best| merit > best.merit) {
                best = Some(Trial { class, nodes, merit });
            }
            if takes_one_node {
                break;
            }
        }
        best
    }

    /// Fills the sites, with the demand's pod on the last, and rolls that back. Returns what each site got.
    fn try_sites(
        &mut self,
        placement: &mut Placement,
        demand: DemandId,
        sites: &[Site],
    ) -> Option<Vec<(Site, Vec<DemandId>)>> {
        let start = placement.checkpoint();
        let nodes: Vec<_> = sites.iter().map(|site| site.open(placement)).collect();
        let home = nodes.last().copied().filter(|node| self.waiting.can_put(placement, *node, demand));
        let filled = home.map(|home| {
            self.waiting.put(placement, home, demand);
            for &node in nodes.iter().rev() {
                if self.waiting.strategy.is_limit_bound(demand) {
                    fill_in_order(placement, self.waiting, node);
                } else {
                    self.filler.fill(placement, self.waiting, node);
                }
            }
            sites.iter().zip(&nodes).map(|(site, node)| (*site, placement.pods_on(*node).to_vec())).collect()
        });
        placement.rollback(start);
        filled
    }

    /// Starts another node of the class with the same pods, which saves trying every class again.
    fn repeat(&mut self, placement: &mut Placement, wanted: Wanted, class: usize, pods: &[DemandId]) -> bool {
        if pods.iter().any(|demand| placement.unplaced(*demand) == 0 || self.is_held_by_min_domains(placement, *demand))
        {
            return false;
        }
        for group in self.groups_to_try(placement, wanted, class) {
            let sites = if wanted.rank == Rank::PaidFor {
                self.upcoming_sites(placement, group)
            } else {
                Vec::from_iter(placement.sizes().next_offering(group).map(Site::New))
            };
            for site in sites {
                let before = placement.checkpoint();
                let node = site.open(placement);
                if pods.iter().all(|demand| self.waiting.accepts_rank_of(placement, node, *demand))
                    && filters::try_put_all(placement, node, pods, &self.waiting.strategy.forecasts)
                {
                    self.keep(placement, node, before);
                    return true;
                }
                placement.rollback(before);
            }
        }
        false
    }

    /// Until a spread has its `minDomains`, a node gets only `maxSkew` of its pods. Afterwards the same node takes more.
    fn is_held_by_min_domains(&self, placement: &Placement, demand: DemandId) -> bool {
        let topology = placement.cluster().topology();
        placement.problem().demands[demand].shape.spread.iter().any(|spread| {
            spread.min_domains > 1
                && !self.waiting.strategy.forecasts.contains_key(&spread.counter)
                && topology.census(spread.counter).occupied_domains() <= spread.min_domains as usize
        })
    }

    /// `before` is from before the node got its pods.
    fn keep(&mut self, placement: &Placement, node: NodeId, before: Checkpoint) {
        self.filler.note_pods_put_since(placement, before);
        self.first_fit.nodes().put_to_use(placement, node);
    }
}

impl Site {
    fn open(self, placement: &mut Placement) -> NodeId {
        match self {
            Self::Upcoming(node) => node,
            Self::New(offering) => placement.add_new_node(offering),
        }
    }
}

/// The classes whose nodes can have the rank.
fn classes_of(supply: &Supply, rank: Rank) -> Range<usize> {
    let classes = &supply.classes;
    match rank {
        Rank::PaidFor => 0..classes.len(),
        Rank::New(level) | Rank::Doubtful(level) => {
            classes.partition_point(|class| class.level < level)..classes.partition_point(|class| class.level <= level)
        }
    }
}
