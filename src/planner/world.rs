//! The snapshot, digested: shapes, groups, and a blueprint for every node that is or could be.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::pending::{self, PendingPod};
use super::wishes::{self, Wish};
use crate::fit::{Amounts, Blueprint, Catalog, Machine, NEW_NODE, Rules, ShapeId, Traits};
use crate::groups::{self, Daemon, Daemons, Group, State, Waiting, transient};
use crate::model::api::{Ignored, InvalidSnapshot, Snapshot, Warning, limits};
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::k8s::{Node, Object, Pod};
use crate::model::{Text, Time};

pub type GroupId = usize;
pub type OfferId = usize;

/// A group's next node in one zone.
pub struct Offer {
    pub group: GroupId,
    /// An index into the template's zones.
    pub zone: usize,
    pub blueprint: Arc<Blueprint>,
    pub daemons: Vec<Daemon>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Ready, and not leaving.
    Open,
    /// It offers no room, but its pods and labels still count for topology.
    Shut,
    /// A starting member that holds pods already, or that a pod may be waiting for by name.
    Starting(GroupId),
}

pub struct RealNode<'a> {
    pub node: &'a Node,
    pub standing: Standing,
    pub group: Option<GroupId>,
    pub blueprint: Arc<Blueprint>,
    /// Apart from the blueprint's daemons.
    pub pods: Vec<(&'a Pod, ShapeId)>,
}

pub struct World<'a> {
    pub snapshot: &'a Snapshot,
    pub now: Time,
    pub rules: Rules,
    pub groups: Vec<Group<'a>>,
    pub offers: Vec<Offer>,
    /// Each group's offers, in the order of its zones.
    pub offers_of: Vec<Range<OfferId>>,
    /// In the order of their names. Starting members that are just a copy of the template are not among them.
    pub nodes: Vec<RealNode<'a>>,
    pub waiting: Vec<PendingPod<'a>>,
    /// Each place that pods are steered to.
    pub wishes: Vec<Wish<'a>>,
    pub ignored: Vec<Ignored>,
    pub daemon_sets: Vec<Daemon>,
    /// By namespace and name, for the bound pods whose successors would differ from them.
    successors: HashMap<(&'a str, &'a str), ShapeId>,
    /// Named by bound pods, but not in the snapshot.
    pub unknown_nodes: Vec<&'a Text>,
    pub warnings: Vec<Warning>,
}

impl<'a> World<'a> {
    pub fn new(snapshot: &'a Snapshot, now: Time) -> Result<Self, InvalidSnapshot> {
        let mut catalog = Catalog::new(snapshot);
        let (waiting, ignored) = pending::triage(snapshot, now, &mut catalog);
        let pending_shapes = catalog.shapes().len();
        if pending_shapes > limits::PENDING_SHAPES {
            let message = format!("{pending_shapes} kinds of pending pod; the limit is {}", limits::PENDING_SHAPES);
            return Err(InvalidSnapshot::new("/pods", message));
        }
        let names_matter = catalog.shapes().any(|traits| traits.may_name_a_node());
        let wants = Waiting {
            label_keys: catalog.shapes().flat_map(|traits| traits.node_label_keys()).cloned().collect(),
            oldest: waiting
                .iter()
                .find(|pending| !pending.is_displaced())
                .map(|pending| pending.pod.metadata.created()),
        };
        let mut warnings = Vec::new();
        let groups = groups::resolve(snapshot, now, &wants, &mut warnings);

        let (mut bound, displaced) = (Vec::new(), pending::Displaced::new(snapshot));
        for pod in snapshot.pods.each().filter(|pod| pod.is_bound() && !pod.is_finished() && !displaced.includes(pod)) {
            bound.extend(std::iter::repeat_n((pod, catalog.add_pod(pod)), pod.copies()));
        }
        let successors = bound.iter().filter(|(pod, _)| pod.has_ephemeral_volume());
        let successors = successors.map(|(pod, _)| (pod.id(), catalog.add_successor(pod))).collect();
        let daemons = Daemons::new(snapshot, &bound, &mut catalog);
        let (mut next_nodes, mut offers_of) = (Vec::new(), Vec::new());
        for (id, group) in groups.iter().enumerate() {
            let first = next_nodes.len();
            if let Some(template) = &group.template {
                for (index, zone) in template.zones.iter().enumerate() {
                    let machine = template.machine(zone);
                    next_nodes.push((id, index, daemons.on(&machine, group, &mut catalog), machine));
                }
            }
            offers_of.push(first..next_nodes.len());
        }

        let mut rules = catalog.finish();
        let offers = next_nodes.into_iter().map(|(group, zone, daemons, machine)| {
            let blueprint = rules.blueprint(machine, daemons.iter().map(|daemon| daemon.shape).collect());
            Offer { group, zone, blueprint, daemons }
        });
        let (offers, daemon_sets, nodes) = (offers.collect(), daemons.sets().to_vec(), Vec::new());
        let mut world = Self {
            snapshot,
            now,
            rules,
            groups,
            offers,
            offers_of,
            nodes,
            waiting,
            wishes: Vec::new(),
            ignored,
            daemon_sets,
            successors,
            unknown_nodes: Vec::new(),
            warnings,
        };
        world.add_real_nodes(&bound, names_matter);
        wishes::resolve(&mut world);
        Ok(world)
    }

    fn add_real_nodes(&mut self, bound: &[(&'a Pod, ShapeId)], names_matter: bool) {
        let mut pods_on = HashMap::<_, Vec<_>>::default();
        for run in bound.chunk_by(|a, b| a.0.spec.node_name == b.0.spec.node_name) {
            pods_on.entry(&run[0].0.spec.node_name).or_default().extend_from_slice(run);
        }
        let members =
            self.groups.iter().enumerate().flat_map(|(id, group)| group.members.iter().map(move |it| (id, it)));
        let states: HashMap<_, _> =
            members.filter_map(|(id, it)| Some((it.node?.name(), (id, it.state, it.is_late())))).collect();
        let csi_nodes: HashMap<_, _> = self.snapshot.csi_nodes.each().map(|it| (&it.metadata.name, it)).collect();
        let mut nodes: Vec<_> = self.snapshot.nodes.each().collect();
        nodes.sort_unstable_by_key(|node| node.name());

        for node in nodes {
            let mut pods = pods_on.remove(node.name()).unwrap_or_default();
            let mut machine = Machine {
                name: node.name().clone(),
                labels: node.metadata.labels.clone(),
                taints: node.spec.taints.clone(),
                allocatable: Amounts::of(node.allocatable()),
                volume_limits: csi_nodes.get(node.name()).iter().flat_map(|it| it.limits()).collect(),
            };
            let mut daemons = Vec::new();
            let standing = match states.get(node.name()) {
                Some(&(group, State::Starting, is_late)) => {
                    machine.taints = transient::lasting(node, &self.snapshot.options).cloned().collect();
                    if let Some(offer) = self.offer_like(group, node).map(|offer| &self.offers[offer]) {
                        let is_foreseen = |pod: &Pod| {
                            pod.is_node_bound() && {
                                let name = Daemons::name_of(pod);
                                offer.daemons.iter().any(|daemon| daemon.name == name)
                            }
                        };
                        pods.retain(|(pod, _)| !is_foreseen(pod));
                        // A late arrival is judged for removal while it still starts.
                        if pods.is_empty() && !names_matter && !is_late {
                            continue;
                        }
                        machine = fresh_copy(&offer.blueprint.machine, node);
                        daemons.clone_from(&offer.blueprint.daemons);
                    }
                    Standing::Starting(group)
                }
                Some((_, State::Leaving, _)) => Standing::Shut,
                _ if node.is_ready() && !transient::is_leaving_node(node) => Standing::Open,
                _ => Standing::Shut,
            };
            let group = states.get(node.name()).map(|(group, ..)| *group);
            self.nodes.push(RealNode {
                node,
                standing,
                group,
                blueprint: self.rules.blueprint(machine, daemons),
                pods,
            });
        }
        self.unknown_nodes = pods_on.into_keys().collect();
    }

    /// The group's offer in the node's zone, or else its first.
    pub fn offer_like(&self, group: GroupId, node: &Node) -> Option<OfferId> {
        let zones = &self.groups[group].template.as_ref()?.zones;
        let zone = zones.iter().position(|zone| zone.name.as_ref() == node.zone()).unwrap_or(0);
        Some(self.offers_of[group].start + zone)
    }

    /// Whether the offer would seem to take the pod if its group had no node to show what the real ones are like.
    pub fn declaration_promises(&self, offer: OfferId, traits: &Traits) -> bool {
        let Offer { group, zone, daemons, .. } = &self.offers[offer];
        let group = &self.groups[*group];
        let (Some(declared), Some(template)) = (&group.declared, &group.template) else { return false };
        let zone = declared.zones.iter().find(|it| it.name == template.zones[*zone].name);
        let machine = declared.machine(zone.unwrap_or(&declared.zones[0]));
        let mut room = machine.allocatable.clone();
        daemons.iter().for_each(|daemon| room.subtract(&daemon.template_requests));
        !traits.is_hopeless() && traits.requests.fits_in(&room) && machine.suits(traits)
    }

    /// The shape of the pod that would replace a bound one of shape `own`.
    pub fn successor(&self, pod: &Pod, own: ShapeId) -> ShapeId {
        self.successors.get(&pod.id()).copied().unwrap_or(own)
    }

    /// The group's starting Nodes that count as copies of its template, oldest first.
    pub fn registered_copies(&self, group: GroupId) -> impl Iterator<Item = &'a Node> + use<'_, 'a> {
        let starting = self.groups[group].members.iter().rev().filter(|member| member.state == State::Starting);
        starting.filter_map(|member| member.node).filter(|node| self.node_named(node.name()).is_none())
    }

    pub fn node_named(&self, name: &str) -> Option<usize> {
        self.nodes.binary_search_by(|real| real.node.name().as_str().cmp(name)).ok()
    }
}

/// What a starting node will be: the template, under the node's own name and in its own zone.
fn fresh_copy(template: &Machine, node: &Node) -> Machine {
    let own = &node.metadata.labels;
    let hostname = own.get(HOSTNAME).unwrap_or(node.name());
    let promised = template.labels.entries().filter(|(key, _)| !own.contains(key));
    let promised = promised.map(|(key, value)| (key, if value == NEW_NODE { hostname.clone() } else { value }));
    Machine { name: node.name().clone(), labels: own.with(promised), ..template.clone() }
}
