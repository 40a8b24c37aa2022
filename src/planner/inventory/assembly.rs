//! Puts the inventory together.

use std::rc::Rc;

use foldhash::HashMap;

use super::awaited_daemons::AwaitedDaemons;
use super::existing::{self, Availability, ExistingNode, Sources};
use super::gangs::Gangs;
use super::leaving::Leaving;
use super::offerings::{self, GroupId, NextNode, Offering, OfferingId, Offerings};
use super::pending::{self, PendingPod, PodId, Triage};
use super::placeholders::Placeholders;
use super::platforms::Platforms;
use super::pod_set::{PodSet, Verdict};
use super::shared_disks::SharedDisks;
use super::steering::{self, Steering};
use crate::fit::{self, Catalog, NodeId, PodTraits, Pools, Rules, ShapeId, Sieve, StorageCapacity, TooManyMatches};
use crate::groups::{self, Daemon, Daemons, Evidence, PendingNeeds, ResolvedGroup};
use crate::model::api::{Ignored, InvalidSnapshot, Snapshot, Warning, limits};
use crate::model::k8s::{Object, Pod, Taint};
use crate::model::state::State;
use crate::model::{Text, Time};

pub struct Inventory<'a> {
    pub snapshot: &'a Snapshot,
    /// As the results leave it. Each group has its own part, with what the snapshot adds.
    pub state: &'a State,
    pub now: Time,
    pub steering: Steering<'a>,
    pub rules: Rc<Rules>,
    pub groups: Vec<ResolvedGroup<'a>>,
    pub offerings: Offerings,
    /// In the order of their names. A node's index here is its ID in the cluster.
    pub nodes: Vec<ExistingNode<'a>>,
    pub sieve: Sieve,
    pub leaving: Leaving<'a>,
    /// The pods to plan for.
    pub pending: Vec<PendingPod<'a>>,
    pub ignored: Vec<Ignored>,
    pub pod_sets: Vec<PodSet>,
    pub gangs: Gangs<'a>,
    pub platforms: Platforms<'a>,
    pub shared_disks: SharedDisks<'a>,
    pub daemon_sets: Vec<Daemon>,
    pub drain_taint: Taint,
    /// By namespace and name, for the bound pods whose successors would differ from them.
    successors: HashMap<(&'a str, &'a str), ShapeId>,
    /// Named by bound pods, but not in the snapshot.
    pub unknown_nodes: Vec<&'a Text>,
    pub warnings: Vec<Warning>,
}

impl<'a> Inventory<'a> {
    /// `pod_sets` are those of the placeholders.
    pub fn new(
        snapshot: &'a Snapshot,
        (state, now): (&'a State, Time),
        placeholders: &'a Placeholders,
        mut pod_sets: Vec<PodSet>,
    ) -> Result<Self, InvalidSnapshot> {
        // The pending pods go first, so that for now the catalog holds only their shapes.
        let pools = Rc::new(Pools::new(snapshot));
        let storage = Rc::new(StorageCapacity::new(snapshot));
        let mut catalog = Catalog::new(snapshot, &pools, &storage, placeholders.pods.iter().flatten());
        let leaving = Leaving::new(snapshot, state, now);
        let Triage { mut pending, ignored, gangs } =
            pending::triage(snapshot, (now, &leaving), (placeholders, &mut pod_sets), &mut catalog);
        let pending_shapes = catalog.shapes().len();
        // Placeholders have a limit of their own.
        if pending_shapes > limits::PENDING_SHAPES + placeholders.pods.iter().map(Vec::len).sum::<usize>() {
            let message = format!("{pending_shapes} kinds of pending pod; the limit is {}", limits::PENDING_SHAPES);
            return Err(InvalidSnapshot::new("/pods", message));
        }
        let names_matter = catalog.shapes().any(|traits| traits.may_name_a_node());
        let needs = PendingNeeds {
            label_keys: catalog.shapes().flat_map(|traits| traits.node_label_keys()).cloned().collect(),
            oldest: pending.iter().find(|it| !it.is_displaced()).map(|it| it.pod.metadata.created()),
        };
        let mut warnings = Vec::new();
        let groups = groups::resolve(snapshot, state, now, &pools, &needs, &mut warnings);

        let bound_pods = bound_pods(snapshot, &leaving, &mut catalog);
        let differs = |pod: &Pod| pod.has_ephemeral_volume() || pod.has_resource_claims() || pod.may_be_resized();
        let successors = bound_pods.iter().filter(|(pod, _)| differs(pod));
        let successors = successors.map(|(pod, _)| (pod.id(), catalog.add_successor(pod))).collect();
        let daemons = Daemons::new(snapshot, &bound_pods, &mut catalog);
        let awaited_daemons = AwaitedDaemons::new(snapshot, now, &mut catalog);
        let zones: usize = groups.iter().filter_map(|group| Some(group.template.as_ref()?.zones.len())).sum();
        if zones * daemons.sets().len() > limits::DAEMONS {
            let sets = daemons.sets().len();
            let message =
                format!("{sets} daemon sets for {zones} zones of groups; the limit is {} pairs", limits::DAEMONS);
            return Err(InvalidSnapshot::new("/daemonSets", message));
        }
        let mut next_nodes = offerings::next_nodes(&groups, &daemons, &mut catalog);
        for NextNode { group, traits, .. } in &mut next_nodes {
            let group = &groups[*group];
            let settled = group.settled_nodes(now, &snapshot.options).map(|node| &node.metadata.labels);
            traits.largest_volumes = storage.of_next_node(&traits.labels, |key| group.shares_label(key), settled);
        }

        let labels: Vec<_> = next_nodes.iter().map(|node| &node.traits.labels).collect();
        let mut rules = catalog.finish(&labels).map_err(|TooManyMatches| too_many_matches())?;
        let first_alike = rules.first_alike(pending_shapes);
        pending.iter_mut().for_each(|pod| pod.shape = first_alike[pod.shape as usize]);
        let offerings = Offerings::new(next_nodes, groups.len(), &mut rules);
        let sources = Sources {
            snapshot,
            now,
            pools: &pools,
            storage: &storage,
            groups: &groups,
            offerings: &offerings,
            bound_pods: &bound_pods,
            awaited_daemons: &awaited_daemons,
            leaving: &leaving,
            names_matter,
        };
        let (nodes, unknown_nodes) = existing::gather(&sources, &mut rules);
        let steering = Steering::new(snapshot, &state.packing, now);
        steering::set_targets(&mut pending, &steering, &groups, &offerings, &nodes);
        let is_ready = |node: &ExistingNode| node.availability == Availability::Ready;
        Ok(Self {
            sieve: Sieve::new(&rules, nodes.iter().map(|node| (node.shape.clone(), is_ready(node)))),
            snapshot,
            state,
            now,
            steering,
            rules: Rc::new(rules),
            groups,
            offerings,
            nodes,
            leaving,
            pending,
            ignored,
            pod_sets,
            gangs,
            platforms: Platforms::new(snapshot),
            shared_disks: SharedDisks::new(snapshot),
            daemon_sets: daemons.sets().to_vec(),
            drain_taint: Taint::of_drain(),
            successors,
            unknown_nodes,
            warnings,
        })
    }

    /// The pending pods but for those of the sets that have a verdict.
    pub fn pods_without(&self, verdicts: &[Option<Verdict>]) -> impl Iterator<Item = PodId> {
        (0..self.pending.len()).filter(|pod| self.pending[*pod].set.is_none_or(|set| verdicts[set].is_none()))
    }

    /// By the options, or after a removal.
    pub fn removals_paused_until(&self) -> Time {
        self.snapshot.options.scale_down.paused_until.max(self.state.removals_paused_until).unwrap_or(Time::LONG_AGO)
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        existing::find(&self.nodes, name)
    }

    /// A draining node's pods are mostly among the pending ones, as displaced pods.
    pub fn has_pods_left(&self, node: NodeId) -> bool {
        let existing = &self.nodes[node];
        !existing.is_empty() || self.pending.iter().any(|pending| pending.pod.spec.node_name == *existing.node.name())
    }

    pub fn group_named(&self, name: &str) -> Option<GroupId> {
        self.groups.binary_search_by(|group| group.name().as_str().cmp(name)).ok()
    }

    /// The shape of the pod that would replace a bound one of shape `own`.
    pub fn successor(&self, pod: &Pod, own: ShapeId) -> ShapeId {
        self.successors.get(&pod.id()).copied().unwrap_or(own)
    }

    /// What the group's current nodes show about the offering.
    pub fn evidence(&self, offering: OfferingId) -> Option<&Evidence> {
        let Offering { group, zone, shape, evidence, .. } = &self.offerings[offering];
        let group = &self.groups[*group];
        let template = group.template.as_ref()?;
        Some(evidence.get_or_init(|| {
            Evidence::new(group, template, &template.zones[*zone], &shape.traits, &self.snapshot.options)
        }))
    }

    /// Whether the offering would take the pod if it lacked the taints that are only seen on its group's nodes.
    pub fn suits_without_seen_taints(&self, offering: OfferingId, pod: &PodTraits) -> bool {
        let Offering { group, shape, .. } = &self.offerings[offering];
        self.groups[*group].template.as_ref().is_some_and(|it| it.suits_without_seen_taints(&shape.traits, pod))
    }

    /// Whether the offering would seem to take the pod if its group had no node to show what the real ones are like.
    pub fn declaration_promises(&self, offering: OfferingId, pod: &PodTraits) -> bool {
        let Offering { group, zone_name, daemons, declared, .. } = &self.offerings[offering];
        let Some(template) = &self.groups[*group].declared else { return false };
        let (node, room) = declared.get_or_init(|| {
            let zone = template.zones.iter().find(|zone| zone.name == *zone_name);
            let node = template.node_traits(zone.unwrap_or(&template.zones[0]));
            let mut room = node.allocatable.clone();
            daemons.iter().for_each(|daemon| room.subtract(&daemon.template_requests));
            (node, room)
        });
        !pod.is_hopeless() && pod.requests.fits_in(room) && fit::suits(node, pod)
    }
}

fn too_many_matches() -> InvalidSnapshot {
    let most = limits::RULE_MATCHES;
    InvalidSnapshot::new(
        "/pods",
        format!("the affinity terms and spread constraints select more than {most} sets of labels in all"),
    )
}

/// Once for each copy. Displaced pods are planned for as pending ones, and so are left out.
fn bound_pods<'a>(snapshot: &'a Snapshot, leaving: &Leaving, catalog: &mut Catalog<'a>) -> Vec<(&'a Pod, ShapeId)> {
    let mut bound = Vec::new();
    for pod in snapshot.pods.each().filter(|pod| pod.is_bound() && !pod.is_finished() && !leaving.displaces(pod)) {
        bound.extend(std::iter::repeat_n((pod, catalog.add_pod(pod)), pod.copies()));
    }
    bound
}
