//! The Nodes of the snapshot, with their pods.

use std::rc::Rc;

use foldhash::HashMap;

use super::awaited_daemons::{AwaitedDaemons, ShutOutDaemon};
use super::leaving::Leaving;
use super::offerings::{GroupId, OfferingId, Offerings};
use crate::fit::{
    Amounts, NEW_NODE, NodeId, NodeShape, NodeTraits, Pool, Pools, Rules, ShapeId, StorageCapacity, awaited_pools,
};
use crate::groups::{Daemons, MemberState, ResolvedGroup, transient};
use crate::model::api::Snapshot;
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::k8s::{Node, Pod};
use crate::model::{Text, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    /// Ready, and not leaving.
    Ready,
    /// A starting member that holds pods already, or that a pod may be waiting for by name.
    Starting(GroupId),
    /// It takes no pods, but its pods and labels still count for topology.
    Closed,
}

pub struct ExistingNode<'a> {
    pub node: &'a Node,
    pub availability: Availability,
    pub group: Option<GroupId>,
    /// Of its group, in its zone.
    pub offering: Option<OfferingId>,
    /// With the daemons that it has yet to get.
    pub shape: Rc<NodeShape>,
    /// Apart from the shape's daemons.
    pub pods: Vec<(&'a Pod, ShapeId)>,
    pub shut_out: Vec<ShutOutDaemon<'a>>,
}

impl ExistingNode<'_> {
    /// Of all its pods.
    pub fn shapes(&self) -> impl Iterator<Item = ShapeId> + Clone {
        self.shape.daemons.iter().copied().chain(self.pods.iter().map(|(_, shape)| *shape))
    }

    /// It runs only pods that belong to the node, such as daemons.
    pub fn is_empty(&self) -> bool {
        self.pods.iter().all(|(pod, _)| pod.is_node_bound())
    }
}

/// `nodes` are in the order of their names.
pub(super) fn find(nodes: &[ExistingNode], name: &str) -> Option<NodeId> {
    nodes.binary_search_by(|existing| existing.node.name().as_str().cmp(name)).ok()
}

pub(super) struct Sources<'s, 'a> {
    pub snapshot: &'a Snapshot,
    pub now: Time,
    pub pools: &'s Pools,
    pub storage: &'s StorageCapacity<'a>,
    pub groups: &'s [ResolvedGroup<'a>],
    pub offerings: &'s Offerings,
    pub bound_pods: &'s [(&'a Pod, ShapeId)],
    pub awaited_daemons: &'s AwaitedDaemons<'a>,
    pub leaving: &'s Leaving<'a>,
    /// Some pending pod could want one node in particular, which a copy of a template cannot stand for.
    pub names_matter: bool,
}

/// The nodes in the order of their names, and the names that bound pods give but no Node has.
///
/// A starting member that is no different from its group's template is left out, and counts as an upcoming node.
pub(super) fn gather<'a>(sources: &Sources<'_, 'a>, rules: &mut Rules) -> (Vec<ExistingNode<'a>>, Vec<&'a Text>) {
    let snapshot = sources.snapshot;
    let mut pods_on = HashMap::<_, Vec<_>>::default();
    for run in sources.bound_pods.chunk_by(|a, b| a.0.spec.node_name == b.0.spec.node_name) {
        pods_on.entry(&run[0].0.spec.node_name).or_default().extend_from_slice(run);
    }
    let members =
        sources.groups.iter().enumerate().flat_map(|(id, group)| group.members.iter().map(move |it| (id, it)));
    let members: HashMap<_, _> = members.filter_map(|(id, member)| Some((member.node?.name(), (id, member)))).collect();
    let csi_nodes: HashMap<_, _> = snapshot.csi_nodes.each().map(|it| (&it.metadata.name, it)).collect();
    let mut nodes: Vec<_> = snapshot.nodes.each().collect();
    nodes.sort_unstable_by_key(|node| node.name());

    let mut existing = Vec::with_capacity(nodes.len());
    for node in nodes {
        let mut pods = pods_on.remove(node.name()).unwrap_or_default();
        let is_new = node.is_new(sources.now, snapshot.options.grace());
        let largest_volumes = match is_new {
            true => sources.storage.published_for(&node.metadata.labels),
            false => sources.storage.of_settled_node(&node.metadata.labels),
        };
        let mut traits = NodeTraits {
            name: node.name().clone(),
            labels: node.metadata.labels.clone(),
            taints: node.spec.taints.clone(),
            allocatable: Amounts::of(node.allocatable()),
            volume_limits: csi_nodes.get(node.name()).iter().flat_map(|it| it.limits()).collect(),
            largest_volumes,
            pools: Vec::new(),
        }
        .with_pools(sources.pools.on(node.name()).to_vec());
        let mut daemons = Vec::new();
        let membership = members.get(node.name()).copied();
        let offering = membership.and_then(|(id, member)| sources.offerings.like(id, &sources.groups[id], member));
        let availability = match membership {
            Some((group, member)) if member.state == MemberState::Starting => {
                traits.taints = transient::lasting(node, &snapshot.options).cloned().collect();
                let offering = offering.map(|id| &sources.offerings[id]);
                if let Some((offering, template)) = offering.zip(sources.groups[group].template.as_ref()) {
                    let is_foreseen = |name: Text| offering.daemons.iter().any(|daemon| daemon.name == name);
                    pods.retain(|(pod, _)| !(pod.is_node_bound() && is_foreseen(Daemons::name_of(pod))));
                    // A late arrival is judged for removal while it still starts.
                    if pods.is_empty() && !sources.names_matter && !member.is_late {
                        continue;
                    }
                    traits = once_started(template.node_traits(&template.zones[offering.zone]), node, traits.pools);
                    daemons.clone_from(&offering.shape.daemons);
                }
                Availability::Starting(group)
            }
            Some((_, member)) if member.state == MemberState::Leaving => Availability::Closed,
            _ if sources.leaving.includes(node.name()) => Availability::Closed,
            _ if node.is_ready() && !transient::is_leaving_node(node) => Availability::Ready,
            _ => Availability::Closed,
        };
        let mut shut_out = Vec::new();
        if availability == Availability::Ready {
            (daemons, shut_out) = sources.awaited_daemons.pending_on(&traits, &pods, rules);
            if let Some(offering) = offering.filter(|_| is_new).map(|id| &sources.offerings[id]) {
                daemons.extend(sources.awaited_daemons.unmade_on(&traits, &pods, &offering.daemons, rules));
            }
        }
        let group = membership.map(|(group, _)| group);
        let shape = rules.node_shape(traits, daemons);
        existing.push(ExistingNode { node, availability, group, offering, shape, pods, shut_out });
    }
    (existing, pods_on.into_keys().collect())
}

/// An upcoming node whose name is known.
pub struct NamedMember<'g> {
    /// An index into its group's members.
    pub member: usize,
    pub name: &'g Text,
    /// Of its group, in its zone.
    pub offering: OfferingId,
}

/// Those of the group, oldest first. Either they have no Node yet, or [`gather`] left it out.
pub fn named_upcoming<'g>(
    (id, group): (GroupId, &'g ResolvedGroup),
    offerings: &Offerings,
    existing: &[ExistingNode],
) -> impl Iterator<Item = NamedMember<'g>> {
    let starting = group.members.iter().enumerate().rev().filter(|(_, member)| member.state == MemberState::Starting);
    starting.filter_map(move |(index, member)| {
        let name = member.node_name().filter(|name| find(existing, name).is_none())?;
        Some(NamedMember { member: index, name, offering: offerings.like(id, group, member)? })
    })
}

/// What a starting node will be: the template, under the node's own name, in its own zone, and with the devices that its
/// drivers have published so far.
fn once_started(template: NodeTraits, node: &Node, mut pools: Vec<Pool>) -> NodeTraits {
    let own = &node.metadata.labels;
    let hostname = own.get(HOSTNAME).unwrap_or(node.name());
    let promised = template.labels.entries().filter(|(key, _)| !own.contains(key));
    let promised = promised.map(|(key, value)| (key, if value == NEW_NODE { hostname.clone() } else { value }));
    let labels = own.with(promised);
    let awaited: Vec<_> = awaited_pools(&template.pools, &pools).cloned().collect();
    pools.extend(awaited);
    NodeTraits { name: node.name().clone(), labels, ..template }.with_pools(pools)
}
