//! The packing problem: pods that need a place, and what each group can offer at what price.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::access::{Access, Judge};
use super::draft::Draft;
use super::existing;
use super::in_vain::{self, Finding};
use super::parts::Part;
use super::quota::{Quota, quotas};
use super::world::{GroupId, OfferId, World};
use crate::fit::{Amounts, NodeId, Shape, ShapeId};
use crate::groups::State;
use crate::model::api::{InvalidSnapshot, limits};

pub type DemandId = usize;

/// Lower is preferred. Nodes that exist or are paid for have rank 0.
pub type Rank = u32;

/// CPU, memory, accelerators, storage and pod slots, for judging how well things pack.
pub type Vector = [f64; 5];

pub fn vector(amounts: &Amounts) -> Vector {
    [amounts.cpu(), amounts.memory(), amounts.accelerators(), amounts.storage(), amounts.pods()]
        .map(|it| it.max(0) as f64)
}

/// The pending pods of one shape.
#[derive(Clone)]
pub struct Demand<'a> {
    pub shape_id: ShapeId,
    pub shape: &'a Shape,
    /// Indices into the world's waiting pods, oldest first.
    pub pods: Vec<usize>,
    /// For each offer.
    pub access: Arc<[Access]>,
    pub vector: Vector,
    /// What one pod costs on the nodes that suit it best, when they hold only its like.
    pub worth: f64,
    /// The best rank among the groups that could take it.
    pub best_rank: Option<Rank>,
    /// How many groups could.
    pub choices: usize,
    /// Demands that must share a node with this one.
    pub followers: Vec<DemandId>,
    /// Some of its pods have a wish.
    pub is_steered: bool,
}

/// What the search needs to know of a group.
#[derive(Clone, Default)]
pub struct Pool {
    pub rank: Rank,
    pub cost: f64,
    /// Copies of the template that are on their way.
    pub upcoming: usize,
    /// How many of those are known to be in each zone.
    pub upcoming_in_zone: Vec<usize>,
    /// The most planned nodes, upcoming ones included. Applying a plan does not change it.
    pub most: usize,
    /// Its other members.
    pub settled: usize,
    pub settled_in_zone: Vec<usize>,
    /// It has a starting member among the real nodes.
    pub has_starting_node: bool,
}

/// Groups that pack alike and cost the same.
pub struct Class {
    pub rank: Rank,
    pub cost: f64,
    pub room: Amounts,
    pub groups: Vec<GroupId>,
}

pub struct Problem<'a> {
    pub world: &'a World<'a>,
    pub judge: Judge<'a>,
    pub demands: Vec<Demand<'a>>,
    pub pools: Vec<Pool>,
    /// By rank, then by cost.
    pub classes: Vec<Class>,
    pub quotas: Vec<Quota>,
    /// For each offer, an index that offers in the same zone share.
    pub zone_of: Vec<usize>,
    /// Added to the rank of a group that is in doubt.
    pub doubt_rank: Rank,
    /// Waiting pods that have room on a real node now.
    pub placed_now: Vec<(usize, NodeId)>,
    /// Those that will have, once pods that are ending are gone.
    pub placed_soon: Vec<(usize, NodeId)>,
    pub in_vain: BTreeMap<(GroupId, DemandId), Finding>,
}

/// Even a free node counts for something, or there would be no reason to add few.
const LEAST_COST: f64 = 1e-6;

impl<'a> Problem<'a> {
    /// Also returns the cluster with the pods placed that fit today.
    pub fn new(world: &'a World<'a>) -> Result<(Self, Draft<'a>), InvalidSnapshot> {
        let pools = pools(world);
        let full_nodes = world.groups.iter().map(|group| group.full_nodes() as usize);
        if full_nodes.chain(pools.iter().map(|pool| pool.upcoming)).fold(0, usize::saturating_add)
            > limits::PLANNED_NODES
        {
            return Err(super::too_many_nodes());
        }
        let mut zones = IndexSet::<_, RandomState>::default();
        let zone_names = world.groups.iter().flat_map(|group| group.template.iter().flat_map(|it| &it.zones));
        let mut problem = Self {
            world,
            judge: Judge::new(world),
            demands: Vec::new(),
            classes: classes(world, &pools, 0..pools.len()),
            quotas: quotas(world),
            zone_of: zone_names.map(|zone| zones.insert_full(&zone.name).0).collect(),
            doubt_rank: pools.iter().map(|pool| pool.rank).max().unwrap_or(0),
            pools,
            placed_now: Vec::new(),
            placed_soon: Vec::new(),
            in_vain: BTreeMap::new(),
        };
        let mut cluster = existing::cluster(&mut problem);
        let mut unplaced = IndexMap::<_, Vec<_>, RandomState>::default();
        for (index, pending) in world.waiting.iter().enumerate() {
            match existing::nominated_node(world, pending) {
                Some(node) => {
                    cluster.place(node, pending.shape);
                    problem.placed_now.push((index, node));
                }
                None => unplaced.entry(pending.shape).or_default().push(index),
            }
        }
        problem.demands = unplaced.into_iter().map(|(shape, pods)| problem.demand(shape, pods)).collect();
        existing::place_now(&mut problem, &mut cluster);
        existing::place_soon(&mut problem, &mut cluster);
        problem.in_vain = in_vain::find(&problem, &mut cluster);
        problem.bar_groups_tried_in_vain();
        problem.find_followers();
        let draft = Draft::new(&problem, cluster);
        Ok((problem, draft))
    }

    /// The problem as it would be if the part's groups and demands were the only ones.
    pub fn restricted_to(&self, part: &Part) -> Self {
        let mut ranks: Vec<_> = part.groups.iter().map(|group| self.pools[*group].rank).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let pools = self.pools.iter().enumerate().map(|(group, pool)| match part.groups.binary_search(&group) {
            Ok(_) => Pool { rank: 1 + ranks.partition_point(|rank| *rank < pool.rank) as Rank, ..pool.clone() },
            Err(_) => Pool {
                upcoming_in_zone: vec![0; pool.upcoming_in_zone.len()],
                settled_in_zone: vec![0; pool.settled_in_zone.len()],
                has_starting_node: pool.has_starting_node,
                ..Pool::default()
            },
        });
        let pools: Vec<_> = pools.collect();
        let mut problem = Self {
            world: self.world,
            judge: Judge::new(self.world),
            demands: Vec::new(),
            classes: classes(self.world, &pools, part.groups.iter().copied()),
            pools,
            quotas: self.quotas.clone(),
            zone_of: self.zone_of.clone(),
            doubt_rank: ranks.len() as Rank,
            placed_now: self.placed_now.clone(),
            placed_soon: self.placed_soon.clone(),
            in_vain: BTreeMap::new(),
        };
        problem.demands = part.demands.iter().map(|demand| problem.priced(self.demands[*demand].clone())).collect();
        problem.find_followers();
        problem
    }

    /// The real nodes that get pods before the search begins.
    pub fn receivers(&self) -> HashSet<NodeId> {
        self.placed_now.iter().chain(&self.placed_soon).map(|(_, node)| *node).collect()
    }

    pub fn demand(&mut self, shape_id: ShapeId, pods: Vec<usize>) -> Demand<'a> {
        let shape = self.world.rules.shape(shape_id);
        let access = self.judge.access(shape, self.world.waiting[pods[0]].pod.metadata.created());
        let (vector, followers) = (vector(&shape.traits.requests), Vec::new());
        self.priced(Demand {
            is_steered: pods.iter().any(|pod| self.world.waiting[*pod].wish.is_some()),
            shape_id,
            shape,
            pods,
            access,
            vector,
            worth: 0.0,
            best_rank: None,
            choices: 0,
            followers,
        })
    }

    fn bar_groups_tried_in_vain(&mut self) {
        if self.in_vain.is_empty() {
            return;
        }
        for &(group, demand) in self.in_vain.keys() {
            let offers = &mut Arc::make_mut(&mut self.demands[demand].access)[self.world.offers_of[group].clone()];
            offers.iter_mut().filter(|access| access.is_usable()).for_each(|access| *access = Access::InVain);
        }
        self.demands = std::mem::take(&mut self.demands).into_iter().map(|demand| self.priced(demand)).collect();
    }

    /// Sets what follows from the demand's access to the groups.
    fn priced(&self, mut demand: Demand<'a>) -> Demand<'a> {
        let requests = &demand.shape.traits.requests;
        demand.choices = 0;
        let mut best: Option<(Rank, f64)> = None;
        for class in self.classes.iter().filter(|class| requests.fits_in(&class.room)) {
            let ranks = class.groups.iter().filter(|group| self.pools[**group].most > 0);
            let ranks = ranks.filter_map(|group| self.rank_in_group(&demand, *group));
            let (choices, rank) = ranks.fold((0, Rank::MAX), |(count, least), rank| (count + 1, rank.min(least)));
            demand.choices += choices;
            if choices > 0 {
                let found = (rank, class.cost / requests.copies_in(&class.room).max(1) as f64);
                best = Some(best.filter(|best| *best <= found).unwrap_or(found));
            }
        }
        Demand { best_rank: best.map(|best| best.0), worth: best.map_or(0.0, |best| best.1), ..demand }
    }

    fn find_followers(&mut self) {
        let rules = &self.world.rules;
        let mut by_counter = HashMap::<_, Vec<_>>::default();
        for (id, demand) in self.demands.iter().enumerate() {
            for &counter in demand.shape.affinity.iter().filter(|counter| self.is_per_node(**counter)) {
                by_counter.entry(counter).or_default().push(id);
            }
        }
        for demand in &mut self.demands {
            let counters = rules.peer(demand.shape).counted_by.iter();
            // A few are enough to steer the choice of node; the others find their place afterwards.
            demand.followers =
                counters.filter_map(|counter| by_counter.get(counter)).flatten().copied().take(64).collect();
        }
    }

    /// Whether each new node is a domain of its own for the counter's key.
    pub fn is_per_node(&self, counter: crate::fit::CounterId) -> bool {
        self.world.rules.key_of(counter) == crate::model::k8s::well_known::HOSTNAME
    }

    pub fn rank(&self, demand: &Demand, offer: OfferId) -> Option<Rank> {
        let rank = self.pools[self.world.offers[offer].group].rank;
        match demand.access[offer] {
            Access::Open => Some(rank),
            Access::Doubtful => Some(rank + self.doubt_rank),
            _ => None,
        }
    }

    pub fn rank_in_group(&self, demand: &Demand, group: GroupId) -> Option<Rank> {
        self.world.offers_of[group].clone().filter_map(|offer| self.rank(demand, offer)).min()
    }

    pub fn pool_of(&self, offer: OfferId) -> &Pool {
        &self.pools[self.world.offers[offer].group]
    }
}

fn pools(world: &World) -> Vec<Pool> {
    let standing = |group: &crate::groups::Group| (group.health.setback.is_some(), Reverse(group.spec.priority));
    let mut standings: Vec<_> = world.groups.iter().map(standing).collect();
    standings.sort_unstable();
    standings.dedup();
    let pools = world.groups.iter().map(|group| {
        let is_real =
            |member: &&crate::groups::Member| member.node.is_some_and(|it| world.node_named(it.name()).is_some());
        let alive = group.members.iter().filter(|member| !member.terminating);
        let (coming, settled): (Vec<_>, Vec<_>) = alive.partition(|it| it.state == State::Starting && !is_real(it));
        let zones = || group.template.iter().flat_map(|template| &template.zones);
        let by_zone = |members: &[&crate::groups::Member]| -> Vec<usize> {
            if zones().count() == 1 {
                return vec![members.len()];
            }
            let names = zones().filter_map(|zone| zone.name.as_ref());
            let position = |member: &&crate::groups::Member| names.clone().position(|zone| member.is_in_zone(zone));
            let mut counts = vec![0; zones().count()];
            members.iter().filter_map(position).for_each(|zone| counts[zone] += 1);
            counts
        };
        let expected = if group.invalid.is_some() { 0 } else { group.health.expected as usize };
        let upcoming = coming.len().saturating_add(expected);
        Pool {
            rank: 1 + standings.partition_point(|other| *other < standing(group)) as Rank,
            cost: group.template.as_ref().map_or(0.0, |template| template.hourly_cost).max(LEAST_COST),
            upcoming,
            upcoming_in_zone: if zones().count() == 1 { vec![0] } else { by_zone(&coming) },
            most: upcoming.saturating_add(group.headroom() as usize),
            settled: settled.len().saturating_add(group.full_nodes() as usize),
            settled_in_zone: by_zone(&settled),
            has_starting_node: settled.iter().any(|member| member.state == State::Starting),
        }
    });
    pools.collect()
}

fn classes(world: &World, pools: &[Pool], groups: impl Iterator<Item = GroupId>) -> Vec<Class> {
    let mut classes = IndexMap::<_, Vec<_>, RandomState>::default();
    for group in groups.filter(|group| !world.offers_of[*group].is_empty()) {
        let pool = &pools[group];
        // Daemons can differ by zone. The filters judge each zone; this only has to rule nothing out.
        let rooms = world.offers_of[group].clone().map(|offer| &world.offers[offer].blueprint.room);
        let mut room = Amounts::default();
        rooms.for_each(|other| room.raise_to(other));
        classes.entry((pool.rank, pool.cost.to_bits(), room)).or_default().push(group);
    }
    classes.sort_by_cached_key(|(rank, cost, _), _| (*rank, *cost));
    classes
        .into_iter()
        .map(|((rank, cost, room), groups)| Class { rank, cost: f64::from_bits(cost), room, groups })
        .collect()
}
