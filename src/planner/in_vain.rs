//! Finds the nodes that came for a pod and cannot take it, whatever the cause, so that no more of them are bought.
//!
//! Such a node is empty, and its removal takes the evidence away. So the plan hands the finding to the caller, who sends
//! it back. It holds until the pod, the group's declaration or a daemon set changes, or the group gets a newer node.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::problem::{Demand, DemandId, Problem};
use super::world::{GroupId, World};
use crate::fit::{Amounts, Cluster, Miss, NodeId, Outlook};
use crate::groups::{Member, State, transient};
use crate::model::api::BoughtInVain;
use crate::model::k8s::Object;
use crate::model::{Text, Time};
use crate::words::listed;

/// One group's node that came in vain for one demand.
pub struct Finding {
    pub node: Text,
    pub problem: Text,
    /// The caller has sent it back, so the node need not be kept as evidence.
    pub is_remembered: bool,
    last_joined_at: Time,
    fingerprint: Text,
}

pub fn find(problem: &Problem, cluster: &mut Cluster) -> BTreeMap<(GroupId, DemandId), Finding> {
    let world = problem.world;
    let receivers = problem.receivers();
    let daemon_sets = LazyCell::new(|| {
        let mut sets: Vec<_> = world.snapshot.daemon_sets.each().map(|set| (set.id(), &set.spec)).collect();
        sets.sort_unstable_by_key(|(id, _)| *id);
        hash(sets)
    });
    let mut findings = BTreeMap::new();
    for (id, group) in world.groups.iter().enumerate().filter(|_| !problem.demands.is_empty()) {
        let history = History::of(world, id, &receivers);
        if history.idle.is_empty() && history.records.is_empty() {
            continue;
        }
        let setup = hash((serde_json::to_string(&group.spec.template).ok(), &group.spec.zones, *daemon_sets));
        for (demand_id, demand) in problem.demands.iter().enumerate() {
            let oldest = world.waiting[demand.pods[0]].pod;
            let fingerprint = format!("{:016x}", hash((setup, oldest.id(), oldest.metadata.created, &oldest.spec)));
            let finding = history.judge(problem, cluster, demand, fingerprint.into());
            findings.extend(finding.map(|finding| ((id, demand_id), finding)));
        }
    }
    findings
}

/// The findings as the caller is to send them back.
pub fn records(problem: &Problem) -> Vec<BoughtInVain> {
    let mut fingerprints = BTreeMap::<_, Vec<_>>::new();
    for ((group, _), it) in &problem.in_vain {
        fingerprints
            .entry((*group, &it.node, &it.problem, it.last_joined_at))
            .or_default()
            .push(it.fingerprint.clone());
    }
    let records = fingerprints.into_iter().map(|((group, node, fault, last_joined_at), fingerprints)| BoughtInVain {
        node_group: problem.world.groups[group].name().clone(),
        node: node.clone(),
        last_joined_at,
        problem: fault.clone(),
        fingerprints,
    });
    records.collect()
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// What one group's nodes show, and what the caller remembers of earlier ones.
struct History<'a> {
    group: GroupId,
    /// Its two newest nodes that are up and run only daemons.
    idle: Vec<NodeId>,
    last_joined_at: Time,
    /// The caller's records that still hold, by fingerprint.
    records: HashMap<&'a Text, &'a BoughtInVain>,
}

impl<'a> History<'a> {
    fn of(world: &World<'a>, id: GroupId, receivers: &HashSet<NodeId>) -> Self {
        let group = &world.groups[id];
        let has_started = |member: &&Member| match member.state {
            State::Witness => true,
            State::Leaving => member.can_stand_in() && member.node.is_some_and(|node| !node.is_draining()),
            _ => false,
        };
        let started = group.members.iter().filter(has_started).filter(|member| !member.outdated);
        let is_idle = |node: &NodeId| {
            let real = &world.nodes[*node];
            let is_work = |shape| !world.rules.shape(shape).traits.expendable;
            !receivers.contains(node) && !real.pods.iter().any(|(pod, shape)| !pod.is_node_bound() && is_work(*shape))
        };
        let nodes = started.clone().filter_map(|member| member.node.filter(|node| !node.is_tainted_by_hand()));
        let idle = nodes.filter_map(|node| world.node_named(node.name())).filter(is_idle).take(2).collect();
        let last_joined_at = started.map(|member| member.born).max().unwrap_or(Time::LONG_AGO);
        let records = world.snapshot.bought_in_vain.iter().filter(|record| {
            let is_in_use = world.node_named(&record.node).is_some_and(|node| !is_idle(&node));
            record.node_group == *group.name() && last_joined_at <= record.last_joined_at && !is_in_use
        });
        let records = records.flat_map(|record| record.fingerprints.iter().map(move |it| (it, record))).collect();
        Self { group: id, idle, last_joined_at, records }
    }

    fn judge(&self, problem: &Problem, cluster: &mut Cluster, demand: &Demand, fingerprint: Text) -> Option<Finding> {
        if let Some(record) = self.records.get(&fingerprint) {
            let BoughtInVain { node, problem, last_joined_at, .. } = (*record).clone();
            return Some(Finding { node, problem, is_remembered: true, last_joined_at, fingerprint });
        }
        let mut faults = self.idle.iter().map(|node| (*node, self.fault(problem, cluster, demand, *node)));
        let (node, fault) = faults.next()?;
        let fault = fault?;
        // One node's state is not its group's, unless another node came in vain too.
        if fault.is_node_state {
            faults.next()?.1?;
        }
        Some(Finding {
            node: problem.world.nodes[node].node.name().clone(),
            problem: fault.words.into(),
            is_remembered: false,
            last_joined_at: self.last_joined_at,
            fingerprint,
        })
    }

    /// What keeps the pod off an idle node that came while it waited, if a new node of the group would seem to take it.
    fn fault(&self, problem: &Problem, cluster: &mut Cluster, demand: &Demand, node: NodeId) -> Option<Fault> {
        let world = problem.world;
        let (real, oldest) = (world.nodes[node].node, world.waiting[demand.pods[0]].pod);
        if real.created() <= oldest.metadata.created() || oldest.is_bound() || demand.shape.traits.is_hopeless() {
            return None;
        }
        let misses = cluster.misses(node, demand.shape);
        let offer = world.offer_like(self.group, real).filter(|_| !misses.is_empty() || real.spec.unschedulable)?;
        let trial = cluster.add_node(&world.offers[offer].blueprint);
        let is_offered = cluster.fits(trial, demand.shape, &Outlook::default());
        cluster.remove_node(trial);
        let is_promised =
            !misses.iter().any(rests_on_other_pods) && world.declaration_promises(offer, &demand.shape.traits);

        let is_state =
            |miss: &Miss| matches!(miss, Miss::Taint(taint) if transient::is_transient(taint, &world.snapshot.options));
        (is_offered || is_promised).then(|| Fault {
            is_node_state: misses.iter().all(is_state),
            words: if misses.is_empty() { "was cordoned".into() } else { listed(misses.iter().map(describe)) },
        })
    }
}

struct Fault {
    /// The node is cordoned, or has a taint that tells its condition.
    is_node_state: bool,
    /// The rest of a sentence that begins with the node.
    words: String,
}

fn rests_on_other_pods(miss: &Miss) -> bool {
    matches!(
        miss,
        Miss::NoCompanion(_) | Miss::Repelled(_) | Miss::Skew { .. } | Miss::ClaimInUse(_) | Miss::NoFreeVolume
    )
}

fn describe(miss: &Miss) -> String {
    match miss {
        Miss::Taint(taint) => format!("had the taint {taint}"),
        Miss::Resource { name, free, .. } => {
            format!("had {} {name} left after its daemons", Amounts::quantity(name, (*free).max(0)))
        }
        Miss::Port(_) => "had a daemon on the pod's host port".into(),
        Miss::NodeAffinity(unmet) | Miss::VolumeTopology(unmet) => format!("did not match {}", listed(unmet)),
        Miss::NoAffinityKey(key) | Miss::NoSpreadKey(key) => format!("had no label {key}"),
        Miss::NoCompanion(_) | Miss::Repelled(_) | Miss::Skew { .. } => {
            "was in a domain that the pod's affinity or spread rules out".into()
        }
        Miss::NoFreeVolume | Miss::DiskInUse(_) | Miss::ClaimInUse(_) | Miss::VolumeLimit { .. } => {
            "could not attach the pod's volumes".into()
        }
    }
}
