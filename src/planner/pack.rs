//! Places waiting pods, one node at a time: take the hardest pod, try filling each kind of node around it, and keep
//! the node that gives the most for its price.

use std::cmp::Reverse;

use super::draft::{Draft, Kind};
use super::existing::least_request;
use super::fill::Filler;
use super::problem::{DemandId, Problem, Rank};
use super::world::{GroupId, OfferId};
use super::zones;
use crate::fit::{NodeId, Outlook};

/// With more classes of node than this, only those that did well lately are tried.
const MOST_TRIALS: usize = 12;
/// A fill has already offered older nodes to most pods, so they are searched only as a last resort.
const RECENT_NODES: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Strategy {
    pub outlook: Outlook,
    /// By demand, or empty: nodes are scarce for it, so it goes first, and counts pods rather than money.
    pub squeezed: Vec<bool>,
    pub small_first: bool,
}

#[derive(Clone, Copy, Debug)]
enum Site {
    /// One of the offer's prepaid nodes that has no pods yet.
    Idle(OfferId),
    New(OfferId),
}

struct Trial {
    class: usize,
    /// More than one when it takes several nodes to be sure of a zone.
    nodes: Vec<(Site, Vec<DemandId>)>,
    /// Compared in order. More is better.
    merit: [f64; 3],
}

/// How far the current demand has searched the open nodes, and what could make it worth starting over.
#[derive(Default, PartialEq)]
struct Cursor {
    terms: (DemandId, Rank, bool, usize),
    next: usize,
}

pub struct Packer<'p, 'a> {
    problem: &'p Problem<'a>,
    strategy: &'p Strategy,
    pub filler: Filler<'p, 'a>,
    order: Vec<DemandId>,
    /// Nodes that may have room for more.
    pub open: Vec<NodeId>,
    pub idle: Vec<NodeId>,
    may_add: bool,
    cursor: Option<Cursor>,
    /// By class.
    last_merit: Vec<f64>,
    trials_made: usize,
}

/// Places what it can of the waiting pods. Returns whether it placed any.
pub fn pack<'a>(problem: &Problem<'a>, draft: &mut Draft<'a>, strategy: &Strategy) -> bool {
    let waiting = |draft: &Draft| draft.left.iter().sum::<usize>();
    let before = waiting(draft);
    let Some(least) = least_request(problem).filter(|_| before > 0) else { return false };
    let has_starting_nodes = problem.pools.iter().any(|pool| pool.has_starting_node);
    let has_hope = |id: &DemandId| {
        let demand = &problem.demands[*id];
        draft.left[*id] > 0
            && (demand.best_rank.is_some()
                || has_starting_nodes
                || demand.is_steered
                || demand.shape.depends_on_order())
    };
    let mut packer = Packer::new(problem, draft, (0..problem.demands.len()).filter(has_hope).collect(), strategy);
    let usable = draft
        .nodes_where(|slot| slot.kind != Kind::Shut)
        .into_iter()
        .filter(|it| draft.cluster.could_hold(*it, &least));
    (packer.idle, packer.open) = usable
        .partition(|node| matches!(draft.slots[*node].kind, Kind::Prepaid(_)) && draft.slots[*node].pods.is_empty());
    packer.run(draft);
    waiting(draft) < before
}

impl<'p, 'a> Packer<'p, 'a> {
    pub fn new(problem: &'p Problem<'a>, draft: &Draft, mut order: Vec<DemandId>, strategy: &'p Strategy) -> Self {
        order.sort_by_key(|&id| {
            let demand = &problem.demands[id];
            let follows = !demand.shape.affinity.is_empty() && !demand.shape.attracts_itself;
            let size = if strategy.small_first { demand.worth.to_bits() } else { !demand.worth.to_bits() };
            let urgency = strategy.squeezed.get(id).map(|squeezed| (Reverse(demand.shape.traits.priority), !squeezed));
            (urgency, follows, urgency.map(|_| demand.choices), size)
        });
        Self {
            problem,
            strategy,
            filler: Filler::new(problem, draft, &order, &strategy.outlook),
            order,
            open: Vec::new(),
            idle: Vec::new(),
            may_add: false,
            cursor: None,
            last_merit: vec![f64::INFINITY; problem.classes.len()],
            trials_made: 0,
        }
    }

    /// Existing nodes come first, then prepaid ones, then new ones.
    pub fn run(&mut self, draft: &mut Draft<'a>) {
        if !self.open.is_empty() {
            for demand in self.order.clone() {
                while !self.filler.leads(draft, demand) && self.reuse(draft, demand, true) {}
            }
        }
        if !self.idle.is_empty() {
            self.place_all(draft);
        }
        self.may_add = true;
        self.place_all(draft);
    }

    fn place_all(&mut self, draft: &mut Draft<'a>) {
        let mut seeds = self.order.clone();
        while !seeds.is_empty() {
            let mut progressed = false;
            for &seed in &seeds {
                while draft.left[seed] > 0 && self.place(draft, seed) {
                    progressed = true;
                }
            }
            seeds.retain(|id| progressed && draft.left[*id] > 0 && self.problem.demands[*id].shape.depends_on_order());
        }
    }

    fn place(&mut self, draft: &mut Draft<'a>, seed: DemandId) -> bool {
        let leads = self.filler.leads(draft, seed);
        if (!leads && self.reuse(draft, seed, false)) || (!self.idle.is_empty() && self.start_best_node(draft, seed, 0))
        {
            return true;
        }
        let best_rank = self.problem.demands[seed].best_rank.filter(|_| self.may_add);
        for tier in best_rank.into_iter().flat_map(|best| best..=2 * self.problem.doubt_rank) {
            if tier > self.filler.tier(seed) {
                if !self.serves(seed, tier) {
                    continue;
                }
                if self.reuse(draft, seed, true) {
                    return true;
                }
                self.filler.fallen_to.insert(seed, tier);
                if self.reuse(draft, seed, true) || self.start_best_node(draft, seed, 0) {
                    return true;
                }
            }
            if self.start_best_node(draft, seed, tier) {
                return true;
            }
        }
        self.reuse(draft, seed, true)
    }

    /// The classes that hold groups of this rank, or of this rank when in doubt.
    fn classes_at(&self, tier: Rank) -> std::ops::Range<usize> {
        let (classes, doubt) = (&self.problem.classes, self.problem.doubt_rank);
        if tier == 0 {
            return 0..classes.len();
        }
        let rank = if tier > doubt { tier - doubt } else { tier };
        classes.partition_point(|class| class.rank < rank)..classes.partition_point(|class| class.rank <= rank)
    }

    fn serves(&self, seed: DemandId, tier: Rank) -> bool {
        let mut groups = self.problem.classes[self.classes_at(tier)].iter().flat_map(|class| &class.groups);
        groups.any(|group| self.problem.rank_in_group(&self.problem.demands[seed], *group) == Some(tier))
    }

    /// Puts the demand's pods into the gaps of nodes that are in use.
    fn reuse(&mut self, draft: &mut Draft, demand: DemandId, thorough: bool) -> bool {
        let (shape, before) = (self.problem.demands[demand].shape, draft.left[demand]);
        let thorough = thorough || shape.depends_on_order();
        let levels = shape.spread.iter().filter(|it| !self.strategy.outlook.contains_key(&it.counter));
        let levels = levels.map(|spread| draft.cluster.least(spread) as usize);
        let company = shape.affinity.iter().map(|counter| draft.cluster.tally(*counter).occupied_domains());
        let terms = (demand, self.filler.tier(demand), thorough, levels.chain(company).sum());
        let first = match &self.cursor {
            Some(cursor) if cursor.terms == terms => cursor.next,
            _ if thorough => 0,
            _ => self.open.len().saturating_sub(RECENT_NODES),
        };
        for index in first..self.open.len() {
            let node = self.open[index];
            let had = draft.slots[node].pods.len();
            while self.filler.admits(draft, node, demand) {
                self.filler.put(draft, node, demand);
            }
            if draft.slots[node].pods.len() > had {
                self.filler.placed(draft, &draft.slots[node].pods[had..]);
            }
            if draft.left[demand] == 0 {
                break;
            }
        }
        self.cursor = Some(Cursor { terms, next: self.open.len() });
        draft.left[demand] < before
    }

    /// Tier 0 is the idle nodes.
    fn start_best_node(&mut self, draft: &mut Draft<'a>, seed: DemandId, tier: Rank) -> bool {
        let requests = &self.problem.demands[seed].shape.traits.requests;
        let mut classes: Vec<_> =
            self.classes_at(tier).filter(|it| requests.fits_in(&self.problem.classes[*it].room)).collect();
        if classes.len() > MOST_TRIALS {
            // The cheapest is always tried, and one other in turn, in case it has become good.
            self.trials_made += 1;
            let turn = 1 + self.trials_made % (classes.len() - 1);
            classes.swap(1, turn);
            classes[2..].sort_by(|a, b| self.last_merit[*b].total_cmp(&self.last_merit[*a]));
        }
        let (mut best, mut tried): (Option<Trial>, _) = (None, 0);
        for class in classes {
            let Some(trial) = self.try_class(draft, seed, class, tier) else { continue };
            self.last_merit[class] = trial.merit[1];
            if best.as_ref().is_none_or(|best| trial.merit > best.merit) {
                best = Some(trial);
            }
            tried += 1;
            if tried == MOST_TRIALS {
                break;
            }
        }
        let Some(Trial { class, nodes, .. }) = best else { return false };
        for (site, pods) in &nodes {
            let node = self.take(draft, *site);
            pods.iter().for_each(|demand| draft.put(self.problem, node, *demand));
            self.keep(draft, node);
        }
        if let ([(_, pods)], None) = (&nodes[..], &self.filler.dice) {
            while self.repeat(draft, seed, class, tier, pods) {}
        }
        true
    }

    /// The class's groups that could start a node for the seed, those that keep the cluster even first.
    fn groups_for(&mut self, draft: &Draft, seed: DemandId, class: usize, tier: Rank) -> Vec<GroupId> {
        let problem = self.problem;
        let can_start = |group: &GroupId| match problem.rank_in_group(&problem.demands[seed], *group) {
            Some(_) if tier == 0 => draft.groups[*group].prepaid > 0,
            rank => {
                rank == Some(tier)
                    && draft.can_add(problem, *group, 1)
                    && (tier <= problem.doubt_rank || draft.can_probe(problem, *group))
            }
        };
        let mut groups: Vec<_> = problem.classes[class].groups.iter().copied().filter(can_start).collect();
        groups.sort_by_cached_key(|group| draft.crowding(problem, *group));
        if let Some(dice) = self.filler.dice.as_mut().filter(|_| groups.len() > 1) {
            let turn = dice.below(2 * groups.len()).saturating_sub(groups.len());
            groups.rotate_left(turn);
        }
        groups
    }

    fn idle_sites(&self, draft: &Draft, group: GroupId) -> Vec<Site> {
        let is_idle =
            |offer: &OfferId| self.idle.iter().rev().any(|node| draft.slots[*node].kind == Kind::Prepaid(*offer));
        self.problem.world.offers_of[group].clone().filter(is_idle).map(Site::Idle).collect()
    }

    fn try_class(&mut self, draft: &mut Draft<'a>, seed: DemandId, class: usize, tier: Rank) -> Option<Trial> {
        for group in self.groups_for(draft, seed, class, tier) {
            let routes = if tier == 0 {
                self.idle_sites(draft, group).into_iter().map(|site| vec![site]).collect()
            } else {
                let route = zones::route(self.problem, draft, group, seed, &self.strategy.outlook);
                let route = route.filter(|offers| draft.can_add(self.problem, group, offers.len()));
                Vec::from_iter(route.map(|offers| offers.into_iter().map(Site::New).collect()))
            };
            if let Some(nodes) = routes.iter().find_map(|sites| self.try_sites(draft, seed, sites)) {
                return Some(Trial { class, merit: self.merit(draft, seed, group, &nodes), nodes });
            }
        }
        None
    }

    /// Fills the sites, with the seed on the last, and undoes it again.
    fn try_sites(
        &mut self,
        draft: &mut Draft<'a>,
        seed: DemandId,
        sites: &[Site],
    ) -> Option<Vec<(Site, Vec<DemandId>)>> {
        let nodes: Vec<_> = sites.iter().map(|site| self.take(draft, *site)).collect();
        let home = nodes.last().copied().filter(|node| self.filler.admits(draft, *node, seed));
        if let Some(home) = home {
            self.filler.put(draft, home, seed);
            for &node in nodes.iter().rev() {
                if self.is_squeezed(seed) {
                    self.filler.fill_in_order(draft, node, &self.order);
                } else {
                    self.filler.fill(draft, node);
                }
            }
        }
        let mut filled: Vec<_> =
            sites.iter().zip(nodes).rev().map(|(site, node)| (*site, self.give_back(draft, node))).collect();
        filled.reverse();
        home.map(|_| filled)
    }

    fn is_squeezed(&self, demand: DemandId) -> bool {
        self.strategy.squeezed.get(demand).is_some_and(|squeezed| *squeezed)
    }

    fn merit(&mut self, draft: &Draft, seed: DemandId, group: GroupId, nodes: &[(Site, Vec<DemandId>)]) -> [f64; 3] {
        let (problem, count) = (self.problem, nodes.len() as f64);
        let pods = nodes.iter().flat_map(|(_, pods)| pods).map(|id| (*id, &problem.demands[*id]));
        let cost = problem.pools[group].cost * count;
        if self.is_squeezed(seed) {
            let shares = problem.quotas.iter().zip(&draft.used);
            let shares =
                shares.map(|(quota, used)| quota.charge[group] as f64 / quota.most.saturating_sub(*used).max(1) as f64);
            let share = count * shares.fold(1e-9, f64::max);
            let priority = problem.demands[seed].shape.traits.priority;
            let peers = pods.clone().filter(|(_, demand)| demand.shape.traits.priority >= priority).count();
            return [peers as f64 / share, pods.count() as f64 / share, -cost];
        }
        let followers = pods.clone().filter(|(id, _)| problem.demands[seed].followers.contains(id)).count();
        let worth: f64 = pods.map(|(_, demand)| demand.worth).sum();
        let luck = self.filler.dice.as_mut().map_or(1.0, |dice| 1.0 + 0.6 * dice.fraction().powi(3));
        // Rounded, so that sums in a different order still tie. Of equals, the larger node wastes less on daemons.
        [followers as f64, (luck * worth / cost * 1e9).round(), worth]
    }

    /// Starts another node of the class with the same pods, which saves trying every class again.
    fn repeat(&mut self, draft: &mut Draft<'a>, seed: DemandId, class: usize, tier: Rank, pods: &[DemandId]) -> bool {
        if pods.iter().any(|demand| draft.left[*demand] == 0) {
            return false;
        }
        for group in self.groups_for(draft, seed, class, tier) {
            let sites = if tier == 0 {
                self.idle_sites(draft, group)
            } else {
                Vec::from_iter(draft.next_offer(self.problem, group).map(Site::New))
            };
            for site in sites {
                let node = self.take(draft, site);
                let is_welcome = |id: &DemandId| draft.rank(self.problem, node, *id) <= self.filler.tier(*id);
                if pods.iter().all(is_welcome) && draft.put_all(self.problem, node, pods, &self.strategy.outlook) {
                    self.keep(draft, node);
                    return true;
                }
                self.give_back(draft, node);
            }
        }
        false
    }

    fn take(&mut self, draft: &mut Draft<'a>, site: Site) -> NodeId {
        let (Site::Idle(offer) | Site::New(offer)) = site;
        let is_wanted = |node: &NodeId| draft.slots[*node].kind == Kind::Prepaid(offer);
        match matches!(site, Site::Idle(_)).then(|| self.idle.iter().rposition(is_wanted)).flatten() {
            Some(index) => self.idle.swap_remove(index),
            None => draft.open(self.problem, offer),
        }
    }

    fn give_back(&mut self, draft: &mut Draft<'a>, node: NodeId) -> Vec<DemandId> {
        if matches!(draft.slots[node].kind, Kind::Prepaid(_)) {
            self.idle.push(node);
            draft.clear(self.problem, node)
        } else {
            draft.close(self.problem, node)
        }
    }

    fn keep(&mut self, draft: &Draft, node: NodeId) {
        self.filler.placed(draft, &draft.slots[node].pods);
        self.open.push(node);
    }
}
