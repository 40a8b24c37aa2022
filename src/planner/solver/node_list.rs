//! The nodes that a task may use.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::scan;
use crate::fit::{Amounts, HostPort, NodeId, ShapeId, VolumeNeeds};
use crate::planner::inventory::OfferingId;
use crate::planner::placement::{Placement, Role, filters};
use crate::planner::problem::DemandId;

/// It remembers how many nodes at its front are too full for a pod, so one list can serve many tasks in a row without
/// asking those nodes again. That holds while they only gain pods: roll it back together with the placement.
#[derive(Default)]
pub struct NodeList<'a> {
    /// In the order in which they are tried.
    in_use: Vec<NodeId>,
    /// How many at the end of those take a pod only if no other does, whatever their score.
    last_resorts: usize,
    /// These compete for each pod that is scored, wherever the list has got to.
    pub newcomers: Vec<NodeId>,
    /// These are filled like new nodes, from the best choice of pods.
    empty_upcoming: BTreeMap<OfferingId, Vec<NodeId>>,
    passed: HashMap<Need<'a>, usize>,
    /// The earlier values of `passed`.
    undo: Vec<(Need<'a>, usize)>,
}

/// Many shapes ask for the same resources, so what one learns about room serves the others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Need<'a> {
    Room(&'a Amounts),
    PortsAndAttachments(&'a [HostPort], Option<&'a VolumeNeeds>),
    /// Room, labels, taints, ports and attachments.
    Shape(ShapeId),
}

#[derive(Clone, Copy)]
pub struct ListCheckpoint(usize);

impl<'a> NodeList<'a> {
    pub fn new(placement: &Placement, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let mut list = Self::default();
        for node in nodes {
            match placement.role(node) {
                Role::Upcoming(offering) if placement.is_empty(node) => {
                    list.empty_upcoming.entry(offering).or_default().push(node)
                }
                _ => list.in_use.push(node),
            }
        }
        list
    }

    /// `nodes` are existing ones.
    pub fn with_last_resorts(mut self, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let before = self.in_use.len();
        self.in_use.extend(nodes);
        self.last_resorts = self.in_use.len() - before;
        self
    }

    pub(super) fn last_resorts_from(&self) -> usize {
        self.in_use.len() - self.last_resorts
    }

    /// Those in use that are no last resorts.
    pub fn first_choices(&self) -> &[NodeId] {
        &self.in_use[..self.last_resorts_from()]
    }

    pub fn into_nodes(self) -> Vec<NodeId> {
        self.in_use.into_iter().chain(self.empty_upcoming.into_values().flatten()).collect()
    }

    pub fn checkpoint(&self) -> ListCheckpoint {
        ListCheckpoint(self.undo.len())
    }

    /// Forgets what was learnt since. Only for a list to which no node was added meanwhile.
    pub fn rollback(&mut self, to: ListCheckpoint) {
        self.passed.extend(self.undo.drain(to.0..).rev());
    }

    pub(super) fn in_use(&self) -> &[NodeId] {
        &self.in_use
    }

    pub(super) fn has_empty_upcoming(&self) -> bool {
        !self.empty_upcoming.is_empty()
    }

    pub(super) fn empty_upcoming(&self, offering: OfferingId) -> Option<NodeId> {
        self.empty_upcoming.get(&offering)?.last().copied()
    }

    /// `node` is a new one, or was returned by [`Self::empty_upcoming`].
    pub(super) fn put_to_use(&mut self, placement: &Placement, node: NodeId) {
        if let Role::Upcoming(offering) = placement.role(node)
            && let Some(nodes) = self.empty_upcoming.get_mut(&offering)
        {
            nodes.pop();
            if nodes.is_empty() {
                self.empty_upcoming.remove(&offering);
            }
        }
        self.in_use.push(node);
    }

    /// Learns now how far the pod can skip, so that a rollback to a later checkpoint does not forget it.
    pub fn look_ahead(&mut self, placement: &Placement<'_, 'a>, id: DemandId) -> usize {
        let mut steps = 0;
        self.first_possible(placement, id, &mut steps);
        steps
    }

    /// The position of the first node in use that might admit the pod. The nodes that were asked are added to `steps`.
    pub(super) fn first_possible(&mut self, placement: &Placement<'_, 'a>, id: DemandId, steps: &mut usize) -> usize {
        let problem = placement.problem();
        let demand = &problem.demands[id];
        let cluster = placement.cluster();
        let pod = &demand.shape.traits;
        let mut from = self.pass(Need::Room(&pod.requests), 0, |nodes| {
            first_open(placement, nodes, steps, |node| cluster.could_hold(node, &pod.requests))
        });
        if pod.has_ports_or_volumes() && from < self.in_use.len() {
            from = from.max(self.pass(Need::PortsAndAttachments(&pod.ports, pod.volumes.as_deref()), 0, |nodes| {
                first_open(placement, nodes, steps, |node| cluster.could_have_ports_and_attachments(node, pod))
            }));
        }
        self.pass(Need::Shape(demand.shape_id), from, |nodes| {
            let sift = || problem.inventory.sieve.suitable(demand.shape);
            scan::find(placement, nodes, sift, |node| {
                let might_admit = filters::might_admit(placement, node, id);
                *steps += usize::from(!might_admit);
                might_admit
            })
        })
    }

    /// `find` returns the position of the first of its nodes that meets the need.
    fn pass(&mut self, need: Need<'a>, from: usize, find: impl FnOnce(&[NodeId]) -> Option<usize>) -> usize {
        let passed = self.passed.entry(need).or_default();
        let from = from.max(*passed);
        let first = find(&self.in_use[from..]).map_or(self.in_use.len(), |position| from + position);
        if first > *passed {
            self.undo.push((need, std::mem::replace(passed, first)));
        }
        first
    }
}

fn first_open(
    placement: &Placement,
    nodes: &[NodeId],
    steps: &mut usize,
    meets: impl Fn(NodeId) -> bool,
) -> Option<usize> {
    let found = nodes.iter().position(|node| placement.role(*node) != Role::Closed && meets(*node));
    *steps += found.unwrap_or(nodes.len());
    found
}
