//! Which moves keep a pod's `ScheduleAnyway` spreads. Those refuse no node, so the filters count no pods for them.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::successors::Move;
use crate::fit::index::{LabelIndex, NeededLabel};
use crate::fit::{NodeId, spread_selector};
use crate::model::Text;
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::k8s::{Pod, SpreadConstraint, WhenUnsatisfiable};
use crate::planner::inventory::{Availability, Inventory};
use crate::planner::placement::Placement;

pub struct SoftSpreads<'a> {
    inventory: &'a Inventory<'a>,
    /// The bound pods with their nodes, and an index of their labels.
    pods: OnceCell<(Vec<(&'a Pod, NodeId)>, LabelIndex)>,
    /// By topology key: the domains of the Ready nodes.
    domains: HashMap<&'a Text, HashSet<&'a Text>>,
}

/// One pod's constraints, with their counts before it moves.
pub struct Spreads<'a>(Vec<Spread<'a>>);

struct Spread<'a> {
    constraint: &'a SpreadConstraint,
    home: Domain,
    counts: HashMap<Domain, usize>,
    /// Some domain has no counted pod.
    has_empty_domain: bool,
    /// The node that has all the other counted pods, if the pod is not there.
    last_other_node: Option<NodeId>,
}

/// A node that is only planned has no name yet.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Domain {
    Node(NodeId),
    Label(Option<Text>),
}

fn domain(placement: &Placement, node: NodeId, key: &Text) -> Domain {
    match key == HOSTNAME {
        true => Domain::Node(node),
        false => Domain::Label(placement.cluster().shape(node).traits.labels.get(key).cloned()),
    }
}

impl<'a> SoftSpreads<'a> {
    pub fn new(inventory: &'a Inventory<'a>) -> Self {
        Self { inventory, pods: OnceCell::new(), domains: HashMap::default() }
    }

    /// `None` if the pod has no such constraint. `moves` are those that were made before its own.
    pub fn of(&mut self, placement: &Placement, pod: &'a Pod, home: NodeId, moves: &[Move]) -> Option<Spreads<'a>> {
        let soft = pod.spec.spread.iter().filter(|it| it.when_unsatisfiable == WhenUnsatisfiable::ScheduleAnyway);
        let spreads: Vec<_> = soft.map(|constraint| self.count(placement, (pod, home), constraint, moves)).collect();
        (!spreads.is_empty()).then_some(Spreads(spreads))
    }

    fn count(
        &mut self,
        placement: &Placement,
        (pod, home): (&Pod, NodeId),
        constraint: &'a SpreadConstraint,
        moves: &[Move],
    ) -> Spread<'a> {
        let inventory = self.inventory;
        let key = &constraint.topology_key;
        let mut on_node = self.counted_pods(pod, constraint, moves);
        let mut counts = HashMap::default();
        on_node.iter().for_each(|(node, pods)| *counts.entry(domain(placement, *node, key)).or_default() += pods);
        let domains = self.domains.entry(key).or_insert_with(|| {
            let ready = inventory.nodes.iter().filter(|existing| existing.availability == Availability::Ready);
            ready.filter_map(|existing| existing.node.metadata.labels.get(key)).collect()
        });
        on_node.entry(home).and_modify(|pods| *pods -= 1);
        on_node.retain(|_, pods| *pods > 0);
        Spread {
            constraint,
            home: domain(placement, home, key),
            has_empty_domain: counts.len() < domains.len(),
            counts,
            last_other_node: on_node.keys().copied().find(|node| on_node.len() == 1 && *node != home),
        }
    }

    /// By node, where it has any.
    fn counted_pods(&self, pod: &Pod, constraint: &SpreadConstraint, moves: &[Move]) -> HashMap<NodeId, usize> {
        let mut on_node = HashMap::default();
        let Some(selector) = spread_selector(constraint, &pod.metadata.labels) else { return on_node };
        let is_counted = |other: &Pod| {
            other.metadata.namespace() == pod.metadata.namespace() && selector.matches(&other.metadata.labels)
        };
        let (pods, index) = self.pods.get_or_init(|| bound_pods(self.inventory));
        let holders = index.narrowest(NeededLabel::of_selector(&selector));
        for id in holders.map_or_else(|| (0..pods.len()).collect(), |holders| holders.into_objects()) {
            *on_node.entry(pods[id].1).or_default() += usize::from(is_counted(pods[id].0));
        }
        for moved in moves.iter().filter(|moved| is_counted(moved.pod)) {
            *on_node.entry(moved.to).or_default() += 1;
            on_node.entry(moved.from).and_modify(|pods| *pods = pods.saturating_sub(1));
        }
        on_node.retain(|_, pods| *pods > 0);
        on_node
    }
}

fn bound_pods<'a>(inventory: &Inventory<'a>) -> (Vec<(&'a Pod, NodeId)>, LabelIndex) {
    let nodes = inventory.nodes.iter().enumerate();
    let pods = nodes.flat_map(|(node, existing)| existing.pods.iter().map(move |(pod, _)| (*pod, node)));
    let pods: Vec<_> = pods.filter(|(pod, _)| pod.metadata.deleted.is_none()).collect();
    let mut index = LabelIndex::default();
    pods.iter().enumerate().for_each(|(id, (pod, _))| index.insert(id, pod.metadata.labels.iter()));
    (pods, index)
}

impl Spreads<'_> {
    pub fn is_kept_on(&self, placement: &Placement, node: NodeId) -> bool {
        self.0.iter().all(|spread| spread.is_kept_on(placement, node))
    }
}

impl Spread<'_> {
    /// The skew may grow only up to `maxSkew`, and then not so far that one domain has all the pods. The domain that the
    /// pod leaves still counts, even if it loses its last node.
    fn is_kept_on(&self, placement: &Placement, node: NodeId) -> bool {
        let target = domain(placement, node, &self.constraint.topology_key);
        let count = |domain: &Domain| self.counts.get(domain).copied().unwrap_or(0);
        if self.last_other_node == Some(node) {
            return false;
        }
        if target == self.home || count(&target) < count(&self.home) || count(&self.home) == 0 {
            return true;
        }
        let most = self.counts.values().copied().max().unwrap_or(0);
        let least = self.counts.values().copied().min().filter(|_| !self.has_empty_domain).unwrap_or(0);
        let skew = most.max(count(&target) + 1) - least.min(count(&self.home) - 1);
        let gathers_all = self.counts.len() == 2 && count(&self.home) == 1;
        skew <= (most - least).max(self.constraint.max_skew.max(0) as usize) && !gathers_all
    }
}
