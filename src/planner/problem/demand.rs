//! Pods that need a place. The solver never sees single pods, only how many there are of each demand.

use std::rc::Rc;

use foldhash::HashSet;

use super::eligibility::{Eligibility, EligibilityCache};
use super::{Rank, Size, Supply};
use crate::cancel;
use crate::fit::{Amounts, PodShape, ShapeId};
use crate::model::state::Digest;
use crate::model::{Text, Time};
use crate::planner::inventory::{GroupId, Inventory, OfferingId, PodId};

/// An index into a problem's demands.
pub type DemandId = usize;

/// Pods of one shape and origin.
#[derive(Clone)]
pub struct Demand<'a> {
    origin: Origin,
    pub shape_id: ShapeId,
    pub shape: &'a PodShape,
    pub size: Size,
    /// By offering.
    pub eligibility: Rc<[Eligibility]>,
    /// The groups of which a node came for these pods in vain.
    pub in_vain: Vec<InVain>,
    /// What one pod costs on the nodes that suit it best, when they hold only its like.
    pub cost_share: f64,
    /// The best rank among the groups that could take it.
    pub best_rank: Option<Rank>,
    /// How many groups could.
    pub choices: usize,
}

#[derive(Clone)]
enum Origin {
    /// Pending pods, placeholders, and pods displaced by a drain that is under way.
    Pending {
        /// Oldest first.
        pods: Vec<PodId>,
        /// Some of them have a steering target.
        is_steered: bool,
    },
    /// The successors of pods that a scale-down would evict. There are none until a placement evicts one.
    Evicted,
}

/// A node that came for a demand's pods and could not take them.
#[derive(Clone)]
pub struct InVain {
    pub group: GroupId,
    pub node: Text,
    /// The rest of a sentence that begins with the node.
    pub problem: Text,
    /// The state holds it, so the node need not be kept as evidence.
    pub is_remembered: bool,
    pub last_joined_at: Time,
    /// Of the group's declaration and the daemon sets.
    pub setup: Digest,
    /// Of the oldest pod that it could not take.
    pub pod: Digest,
}

impl<'a> Demand<'a> {
    /// A demand for each list of pending pods. The pods of a list have one shape, and the oldest is first.
    pub fn of_pending(supply: &Supply<'a>, lists: impl IntoIterator<Item = Vec<PodId>>) -> Vec<Self> {
        let inventory = supply.inventory;
        let mut cache = EligibilityCache::new(inventory);
        let demands = lists.into_iter().map(|pods| {
            let oldest = &inventory.pending[pods[0]];
            let mut eligibility = if oldest.set.is_none_or(|set| inventory.pod_sets[set].purpose.may_add_nodes()) {
                cache.of(inventory.rules.shape(oldest.shape), oldest.pod.metadata.created())
            } else {
                vec![Eligibility::Refused; inventory.offerings.all().len()].into()
            };
            if oldest.is_displaced() {
                refuse_unproven_platforms(inventory, &pods, Rc::make_mut(&mut eligibility));
            }
            let is_steered = pods.iter().any(|pod| inventory.pending[*pod].target.is_some());
            Self::new(supply, oldest.shape, Origin::Pending { pods, is_steered }, eligibility).priced(supply)
        });
        demands.collect()
    }

    /// A demand for each shape. A new node may take only the first `replaceable`, and only if it is sure to.
    pub fn of_evicted(supply: &Supply<'a>, shapes: impl IntoIterator<Item = ShapeId>, replaceable: usize) -> Vec<Self> {
        let inventory = supply.inventory;
        let refused: Rc<[_]> = vec![Eligibility::Refused; inventory.offerings.all().len()].into();
        let mut cache = EligibilityCache::new(inventory);
        let demands = shapes.into_iter().enumerate().map(|(index, shape)| {
            let mut eligibility = if index < replaceable {
                cache.of(inventory.rules.shape(shape), Time::LONG_AGO)
            } else {
                refused.clone()
            };
            if index < replaceable && eligibility.contains(&Eligibility::Doubtful) {
                let doubtful = Rc::make_mut(&mut eligibility).iter_mut().filter(|it| **it == Eligibility::Doubtful);
                doubtful.for_each(|it| *it = Eligibility::Refused);
            }
            let demand = Self::new(supply, shape, Origin::Evicted, eligibility);
            if index < replaceable { demand.priced(supply) } else { demand }
        });
        demands.collect()
    }

    fn new(supply: &Supply<'a>, shape_id: ShapeId, origin: Origin, eligibility: Rc<[Eligibility]>) -> Self {
        let shape = supply.inventory.rules.shape(shape_id);
        let size = Size::of(&shape.traits.requests);
        Self {
            origin,
            shape_id,
            shape,
            size,
            eligibility,
            in_vain: Vec::new(),
            cost_share: 0.0,
            best_rank: None,
            choices: 0,
        }
    }

    /// Sets what follows from its eligibility and the groups' prices.
    pub fn priced(self, supply: &Supply) -> Self {
        cancel::check();
        let requests = &self.shape.traits.requests;
        let mut choices = 0;
        let mut best: Option<(Rank, f64)> = None;
        for class in supply.classes.iter().filter(|class| requests.fits_in(&class.room)) {
            let groups = class.groups.iter().filter(|group| supply.groups[**group].most_planned > 0);
            let ranks = groups.filter_map(|group| self.rank_in_group(supply, *group));
            let rank = ranks.inspect(|_| choices += 1).min();
            if let Some(rank) = rank.filter(|rank| best.is_none_or(|(best, _)| *rank <= best)) {
                let found = (rank, class.cost / requests.copies_in(&class.room).max(1) as f64);
                best = Some(best.filter(|best| *best <= found).unwrap_or(found));
            }
        }
        Self { best_rank: best.map(|(rank, _)| rank), cost_share: best.map_or(0.0, |(_, cost)| cost), choices, ..self }
    }

    /// Its pending pods, oldest first.
    pub fn pods(&self) -> &[PodId] {
        match &self.origin {
            Origin::Pending { pods, .. } => pods,
            Origin::Evicted => &[],
        }
    }

    pub fn retain_pods(&mut self, keep: impl FnMut(&PodId) -> bool) {
        if let Origin::Pending { pods, .. } = &mut self.origin {
            pods.retain(keep);
        }
    }

    pub fn is_steered(&self) -> bool {
        matches!(self.origin, Origin::Pending { is_steered: true, .. })
    }

    /// Some group could take its pods, or the caller knows of a node that does.
    pub fn is_servable(&self) -> bool {
        self.best_rank.is_some() || self.is_steered()
    }

    /// Of a new node of the offering, if that could take the pods.
    #[inline]
    pub fn rank_on(&self, supply: &Supply, offering: OfferingId) -> Option<Rank> {
        match self.eligibility[offering] {
            Eligibility::Eligible => Some(Rank::New(supply.group_of(offering).level)),
            Eligibility::Doubtful => Some(Rank::Doubtful(supply.group_of(offering).level)),
            _ => None,
        }
    }

    #[inline]
    pub fn rank_in_group(&self, supply: &Supply, group: GroupId) -> Option<Rank> {
        supply.inventory.offerings.of(group).filter_map(|offering| self.rank_on(supply, offering)).min()
    }

    pub fn in_vain_in(&self, group: GroupId) -> Option<&InVain> {
        self.in_vain.iter().find(|it| it.group == group)
    }
}

/// No node is bought for displaced pods that may not be able to start on it.
fn refuse_unproven_platforms(inventory: &Inventory, pods: &[PodId], eligibility: &mut [Eligibility]) {
    let mut seen = HashSet::default();
    let pods = pods.iter().map(|pod| inventory.pending[*pod].pod).filter(|pod| seen.insert(pod.controller_id()));
    for (pod, home) in pods.filter_map(|pod| Some((pod, inventory.node_named(&pod.spec.node_name)?))) {
        cancel::check();
        let labels = &inventory.nodes[home].node.metadata.labels;
        for (offering, eligibility) in inventory.offerings.all().iter().zip(&mut *eligibility) {
            if inventory.platforms.unproven(pod, labels, &offering.shape.traits.labels).is_some() {
                *eligibility = Eligibility::Refused;
            }
        }
    }
}

/// A node without this much is of no use to any of the demands.
pub fn least_request(demands: &[Demand]) -> Option<Amounts> {
    let mut requests = demands.iter().map(|demand| &demand.shape.traits.requests);
    let mut least = requests.next()?.clone();
    requests.for_each(|other| least.lower_to(other));
    Some(least)
}
