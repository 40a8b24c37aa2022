//! Enters each pending pod in the plan's list for its outcome.

use std::collections::BTreeSet;

use super::naming::{NamedNode, name_nodes};
use super::occupants::Occupants;
use super::{pod_sets, refusal};
use crate::fit::NodeId;
use crate::groups::rounded;
use crate::model::Text;
use crate::model::api::{DisplacedPod, FitsExisting, FitsUpcoming, NewNode, Plan, Rejection, ScaleUp};
use crate::model::k8s::Object;
use crate::planner::inventory::{GroupId, Inventory, PodId, Purpose, Verdict};
use crate::planner::placement::{Placement, Role};

pub struct Outcomes {
    /// With only the lists of pods and the summary filled in.
    pub(super) plan: Plan,
    /// By pending pod.
    places: Vec<Option<NodeId>>,
}

impl Outcomes {
    pub fn rejections(&self) -> &[Rejection] {
        &self.plan.rejections
    }

    pub fn displaced(&self) -> &[DisplacedPod] {
        &self.plan.scale_down.displaced
    }

    pub fn place_of(&self, pod: PodId) -> Option<NodeId> {
        self.places[pod]
    }
}

/// `verdicts` are by pod set: why it was left out.
pub fn outcomes(placement: &mut Placement, verdicts: &[Option<Verdict>]) -> Outcomes {
    let problem = placement.problem();
    let inventory = problem.inventory;
    let plan = Plan { ignored: inventory.ignored.clone(), ..Plan::default() };
    let mut writer = Writer { inventory, plan, places: vec![None; inventory.pending.len()] };
    problem.existing_room.now.iter().for_each(|(pod, node)| writer.add_on_ready_node(&[*pod], *node));
    problem.existing_room.soon.iter().for_each(|(pod, node)| writer.add_waiting_for_node(&[*pod], *node));

    let Occupants { placed, refused } = Occupants::of(placement);
    let mut planned = vec![Vec::new(); inventory.groups.len()];
    for node in placement.nodes() {
        match placement.role(node) {
            Role::Ready => writer.add_on_ready_node(&placed[node], node),
            Role::Starting(_) => writer.add_waiting_for_node(&placed[node], node),
            Role::Upcoming(offering) | Role::New(offering) => {
                planned[inventory.offerings[offering].group].push((node, offering))
            }
            Role::Closed => {}
        }
    }
    for (group, nodes) in planned.into_iter().enumerate() {
        writer.add_group(placement, group, &name_nodes(placement, group, nodes), &placed);
    }
    let refused = refused.iter().map(|pods| writer.pending_keys(pods, Place::None)).enumerate();
    let refused: Vec<_> = refused.filter(|(_, pods)| !pods.is_empty()).collect();
    writer.drop_places_that_part_a_disk();

    let Writer { mut plan, places, .. } = writer;
    plan.fits_existing.sort_unstable();
    plan.fits_upcoming.sort_unstable();
    plan.summary.added_hourly_cost = rounded(plan.summary.added_hourly_cost);
    plan.summary.pending_pods = inventory.pending.iter().filter(|it| it.is_real()).count() + inventory.ignored.len();
    plan.rejections = refusal::rejections(placement, refused);
    let gangs =
        inventory.pod_sets.iter().zip(verdicts).filter(|(set, _)| set.purpose == Purpose::Gang && !set.pods.is_empty());
    plan.rejections.extend(
        gangs.filter_map(|(set, verdict)| Some(pod_sets::rejection_of_gang(inventory, set, verdict.as_ref()?))),
    );
    plan.rejections.sort_by(|a, b| a.pods.cmp(&b.pods));
    plan.summary.rejected_pods = plan.rejections.iter().map(|rejection| rejection.pods.len()).sum();
    plan.reservations = pod_sets::reservations(placement, verdicts, &places);
    Outcomes { plan, places }
}

#[derive(Clone, Copy)]
enum Place {
    Ready(NodeId),
    /// A node that cannot take the pod yet, and its group.
    Later(NodeId, Option<GroupId>),
    None,
}

struct Writer<'a> {
    inventory: &'a Inventory<'a>,
    plan: Plan,
    places: Vec<Option<NodeId>>,
}

impl Writer<'_> {
    /// Notes the pods' place. Displaced pods are not pending, so they go to a list of their own. Neither they
    /// nor placeholders are returned.
    fn pending_keys(&mut self, pods: &[PodId], place: Place) -> Vec<String> {
        let inventory = self.inventory;
        let (id, node, node_group) = match place {
            Place::Ready(node) => (Some(node), Some(inventory.nodes[node].node.name()), None),
            Place::Later(node, group) => (Some(node), None, group.map(|group| inventory.groups[group].name())),
            Place::None => (None, None, None),
        };
        let mut keys = Vec::new();
        for &pod in pods {
            self.places[pod] = id;
            let key = inventory.pending[pod].key.clone();
            if inventory.pending[pod].is_displaced() {
                let node = node.filter(|_| id.is_some_and(|place| can_run_on(inventory, pod, place)));
                let displaced = DisplacedPod { pod: key, node: node.cloned(), node_group: node_group.cloned() };
                self.plan.scale_down.displaced.push(displaced);
            } else if !inventory.pending[pod].is_placeholder {
                keys.push(key);
            }
        }
        keys.sort_unstable();
        keys
    }

    fn drop_places_that_part_a_disk(&mut self) {
        let displaced = self.inventory.pending.iter().zip(&self.places).filter(|(it, _)| it.is_displaced());
        let moves = displaced.filter_map(|(it, place)| Some((it.pod, (*place)?)));
        let parted: BTreeSet<_> = self.inventory.shared_disks.parted(moves).iter().map(|(pod, _)| pod.key()).collect();
        let displaced = self.plan.scale_down.displaced.iter_mut();
        displaced.filter(|it| parted.contains(&it.pod)).for_each(|it| it.node = None);
    }

    fn add_on_ready_node(&mut self, pods: &[PodId], node: NodeId) {
        let name = self.inventory.nodes[node].node.name();
        let keys = self.pending_keys(pods, Place::Ready(node));
        self.plan.fits_existing.extend(keys.into_iter().map(|pod| FitsExisting { pod, node: name.clone() }));
    }

    /// The node exists, but is still starting, or has yet to lose a pod that is ending.
    fn add_waiting_for_node(&mut self, pods: &[PodId], id: NodeId) {
        let existing = &self.inventory.nodes[id];
        let node_group = existing.group.map(|group| self.inventory.groups[group].name().clone()).unwrap_or_default();
        let keys = self.pending_keys(pods, Place::Later(id, existing.group));
        self.add_upcoming(keys, &node_group, Some(existing.node.name()), None);
    }

    fn add_upcoming(&mut self, keys: Vec<String>, group: &Text, node: Option<&Text>, planned_node: Option<&Text>) {
        self.plan.fits_upcoming.extend(keys.into_iter().map(|pod| FitsUpcoming {
            pod,
            node_group: group.clone(),
            node: node.cloned(),
            planned_node: planned_node.cloned(),
        }));
    }

    /// `placed` is by node.
    fn add_group(&mut self, placement: &Placement, id: GroupId, nodes: &[NamedNode], placed: &[Vec<PodId>]) {
        let inventory = self.inventory;
        let group = &inventory.groups[id];
        let (upcoming, added) = nodes.split_at(placement.problem().supply.groups[id].upcoming.min(nodes.len()));
        for NamedNode { node, name, is_registered, .. } in upcoming {
            let keys = self.pending_keys(&placed[*node], Place::Later(*node, Some(id)));
            self.add_upcoming(keys, group.name(), is_registered.then_some(name), (!is_registered).then_some(name));
        }
        let new_node = |NamedNode { node, offering, name, .. }: &NamedNode| {
            let mut requested = placement.cluster().shape(*node).traits.allocatable.clone();
            requested.subtract(placement.cluster().free(*node));
            NewNode {
                planned_node: name.clone(),
                zone: inventory.offerings[*offering].zone_name.clone(),
                pods: self.pending_keys(&placed[*node], Place::Later(*node, Some(id))),
                reserved_for: reserved_for(inventory, &placed[*node]),
                requested: requested.to_list(),
            }
        };
        let mut nodes: Vec<_> = added.iter().map(new_node).collect();
        // A group without a template is still raised to its minimum.
        nodes.resize_with(placement.sizes().growth(id), NewNode::default);
        if !nodes.is_empty() {
            let summary = &mut self.plan.summary;
            summary.added_nodes += nodes.len();
            summary.added_hourly_cost += group.hourly_cost() * nodes.len() as f64;
            self.plan.scale_ups.push(ScaleUp::new(group.name(), group.target, nodes));
        }
    }
}

/// Whether a displaced pod's successor could start on the existing node.
fn can_run_on(inventory: &Inventory, pod: PodId, place: NodeId) -> bool {
    let pod = inventory.pending[pod].pod;
    let labels = |node: NodeId| &inventory.nodes[node].node.metadata.labels;
    let home = inventory.node_named(&pod.spec.node_name);
    home.is_none_or(|home| inventory.platforms.unproven(pod, labels(home), labels(place)).is_none())
}

fn reserved_for(inventory: &Inventory, pods: &[PodId]) -> Vec<String> {
    let placeholders = pods.iter().map(|pod| &inventory.pending[*pod]).filter(|pending| pending.is_placeholder);
    let sets: BTreeSet<_> = placeholders.filter_map(|pending| pending.set).collect();
    sets.into_iter().map(|set| inventory.pod_sets[set].describe()).collect()
}
