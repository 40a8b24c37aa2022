//! Finds the nodes that came for a pod and cannot take it, whatever the cause, so that no more of them are bought.
//!
//! Such a node is empty, and its removal takes the evidence away. So the finding goes into the state. It holds
//! until the pod, the group's declaration or a daemon set changes, or the group gets a newer node.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashSet;

use super::{Demand, Eligibility, ExistingRoom, InVain, Supply, fingerprints};
use crate::cancel;
use crate::fit::{self, Amounts, Cluster, Miss, NodeId, Shortage};
use crate::groups::{Member, MemberState, transient};
use crate::model::Time;
use crate::model::state::{Digest, InVainRecord};
use crate::planner::inventory::{GroupId, Inventory};
use crate::words::listed;

/// Notes in each demand the groups that were tried for it in vain, and makes them ineligible.
pub fn bar_groups_tried_in_vain(
    supply: &Supply,
    existing_room: &ExistingRoom,
    cluster: &mut Cluster,
    demands: &mut [Demand],
) {
    if demands.is_empty() {
        return;
    }
    let inventory = supply.inventory;
    let receivers = existing_room.nodes();
    let daemon_sets = LazyCell::new(|| fingerprints::of_daemon_sets(inventory.snapshot));
    let oldest_pods: Vec<_> = demands.iter().map(|demand| inventory.pending[demand.pods()[0]].pod).collect();
    let pods = LazyCell::new(|| oldest_pods.iter().map(|pod| fingerprints::of_pod(pod)).collect::<Vec<_>>());
    for (id, group) in inventory.groups.iter().enumerate() {
        cancel::check();
        let history = History::of(inventory, id, &receivers);
        if history.idle.is_empty() && history.records.is_empty() {
            continue;
        }
        let setup = fingerprints::of_setup(group.spec, *daemon_sets);
        for (demand, pod) in demands.iter_mut().zip(&*pods) {
            if let Some(found) = history.find(inventory, cluster, demand, setup, *pod) {
                demand.in_vain.push(found);
                let offerings = &mut Rc::make_mut(&mut demand.eligibility)[inventory.offerings.of(id)];
                offerings.iter_mut().filter(|it| it.is_usable()).for_each(|it| *it = Eligibility::InVain);
            }
        }
    }
    for demand in demands.iter_mut().filter(|demand| !demand.in_vain.is_empty()) {
        *demand = demand.clone().priced(supply);
    }
}

/// What one group's nodes show, and what the state remembers of earlier ones.
struct History<'a> {
    group: GroupId,
    /// Its two newest nodes that are up and run only daemons.
    idle: Vec<NodeId>,
    last_joined_at: Time,
    /// Those that no later node has ended.
    records: Vec<&'a InVainRecord>,
}

impl<'a> History<'a> {
    fn of(inventory: &Inventory<'a>, id: GroupId, receivers: &HashSet<NodeId>) -> Self {
        let group = &inventory.groups[id];
        let has_started = |member: &&Member| match member.state {
            MemberState::Current => true,
            MemberState::Leaving => member.can_stand_in() && member.node.is_some_and(|node| !node.is_draining()),
            _ => false,
        };
        let started = group.members.iter().filter(has_started).filter(|member| !member.outdated);
        let is_idle = |node: &NodeId| {
            let existing = &inventory.nodes[*node];
            let is_work = |shape| !inventory.rules.shape(shape).traits.expendable;
            !receivers.contains(node)
                && !existing.pods.iter().any(|(pod, shape)| !pod.is_node_bound() && is_work(*shape))
        };
        let nodes = started.clone().filter_map(|member| member.node.filter(|node| !node.is_tainted_by_hand()));
        let idle = nodes.filter_map(|node| inventory.node_named(node.name())).filter(is_idle).take(2).collect();
        let last_joined_at = started.map(|member| member.created).max().unwrap_or(Time::LONG_AGO);
        let records = inventory.state.bought_in_vain.iter().filter(|record| {
            let is_in_use = inventory.node_named(&record.node).is_some_and(|node| !is_idle(&node));
            record.node_group == *group.name() && last_joined_at <= record.last_joined_at && !is_in_use
        });
        Self { group: id, idle, last_joined_at, records: records.collect() }
    }

    /// `setup` and `pod` are the fingerprints of the group and of the demand's oldest pod.
    fn find(
        &self,
        inventory: &Inventory,
        cluster: &mut Cluster,
        demand: &Demand,
        setup: Digest,
        pod: Digest,
    ) -> Option<InVain> {
        let created = inventory.pending[demand.pods()[0]].pod.metadata.created;
        let is_about_it = |record: &&&InVainRecord| match record.setup {
            Some(known) => known == setup && record.pods.contains(pod),
            None => created.is_some_and(|created| created < record.last_joined_at),
        };
        if let Some(InVainRecord { node, problem, last_joined_at, .. }) = self.records.iter().find(is_about_it) {
            return Some(InVain {
                group: self.group,
                node: node.clone(),
                problem: problem.clone(),
                is_remembered: true,
                last_joined_at: *last_joined_at,
                setup,
                pod,
            });
        }
        let mut faults = self.idle.iter().map(|node| (*node, self.fault(inventory, cluster, demand, *node)));
        let (node, fault) = faults.next()?;
        let fault = fault?;
        // One node's state is not its group's, unless another node came in vain too.
        if fault.is_node_state {
            faults.next()?.1?;
        }
        Some(InVain {
            group: self.group,
            node: inventory.nodes[node].node.name().clone(),
            problem: fault.words.into(),
            is_remembered: false,
            last_joined_at: self.last_joined_at,
            setup,
            pod,
        })
    }

    /// What keeps the pod off an idle node that came while it waited, if a new node of the group would seem to take it.
    fn fault(&self, inventory: &Inventory, cluster: &mut Cluster, demand: &Demand, node: NodeId) -> Option<Fault> {
        let existing = inventory.nodes[node].node;
        let oldest = inventory.pending[demand.pods()[0]].pod;
        if existing.created() <= oldest.metadata.created() || oldest.is_bound() || demand.shape.traits.is_hopeless() {
            return None;
        }
        let offering = inventory.nodes[node].offering?;
        let pod = &demand.shape.traits;
        let template = &inventory.offerings[offering].shape;
        // Without a record, the group would get another node for the pod as soon as its taints are in doubt.
        let only_taints_refuse = !fit::suits(&template.traits, pod)
            && pod.requests.fits_in(&template.room)
            && inventory.suits_without_seen_taints(offering, pod);
        let is_declared = only_taints_refuse || inventory.declaration_promises(offering, pod);
        if !is_declared && demand.eligibility[offering] == Eligibility::Refused {
            return None;
        }
        let mut misses = cluster.misses(node, demand.shape);
        // It has had its time to take the pod, and may have got those taints only since.
        if existing.has_taint_write_after(inventory.groups[self.group].spec.provision(&inventory.snapshot.options)) {
            misses.retain(|miss| !matches!(miss, Miss::Taint(_)));
        }
        // Other claims hold devices that would do.
        let devices = inventory.nodes[node].shape.devices.as_deref();
        if demand.shape.traits.devices.as_ref().is_some_and(|needs| inventory.rules.devices.could_serve(devices, needs))
        {
            misses.retain(|miss| !matches!(miss, Miss::Device(_)));
        }
        if misses.is_empty() && !existing.spec.unschedulable {
            return None;
        }
        let trial = cluster.add_node(&inventory.offerings[offering].shape);
        let is_offered = cluster.misses(trial, demand.shape).is_empty();
        cluster.remove_node(trial);
        let is_promised = is_declared && !misses.iter().any(rests_on_other_pods);

        let is_state = |miss: &Miss| match miss {
            Miss::Taint(taint) => transient::is_transient(taint, &inventory.snapshot.options),
            Miss::Device(it) => matches!(it.shortage, Shortage::TooFew { matching, usable, .. } if usable < matching),
            _ => false,
        };
        (is_offered || is_promised).then(|| Fault {
            is_node_state: misses.iter().all(is_state),
            words: if misses.is_empty() { "was cordoned".into() } else { listed(misses.iter().map(describe)) },
        })
    }
}

struct Fault {
    /// The node is cordoned, or it or its devices have a taint that tells their condition.
    is_node_state: bool,
    /// The rest of a sentence that begins with the node.
    words: String,
}

fn rests_on_other_pods(miss: &Miss) -> bool {
    matches!(
        miss,
        Miss::NoCompanion(_)
            | Miss::Repelled(_)
            | Miss::Skew { .. }
            | Miss::ClaimInUse(_)
            | Miss::NoFreeVolume
            | Miss::DeviceTopology(..)
    )
}

fn describe(miss: &Miss) -> String {
    match miss {
        Miss::Taint(taint) => format!("had the taint {taint}"),
        Miss::Resource { name, free, .. } => {
            format!("had {} {name} left after its daemons", Amounts::quantity(name, (*free).max(0)))
        }
        Miss::Port(_) => "had a daemon on the pod's host port".into(),
        Miss::VolumeCapacity { class, .. } => format!("had too little storage of class {class:?}"),
        Miss::Device(_) => "had no devices for the pod's resource claims".into(),
        Miss::NodeAffinity(unmet) | Miss::VolumeTopology(unmet) | Miss::DeviceTopology(_, unmet) => {
            format!("did not match {}", listed(unmet))
        }
        Miss::NoAffinityKey(key) | Miss::NoSpreadKey(key) => format!("had no label {key}"),
        Miss::NoCompanion(_) | Miss::Repelled(_) | Miss::Skew { .. } => {
            "was in a domain that the pod's affinity or spread rules out".into()
        }
        Miss::NoFreeVolume | Miss::DiskInUse(_) | Miss::ClaimInUse(_) | Miss::VolumeLimit { .. } => {
            "could not attach the pod's volumes".into()
        }
    }
}

/// One record for each node and what was wrong with it.
pub fn in_vain_records(inventory: &Inventory, found: &[InVain]) -> Vec<InVainRecord> {
    let mut pods = BTreeMap::<_, Vec<_>>::new();
    for InVain { group, node, problem, last_joined_at, setup, pod, .. } in found {
        pods.entry((*group, node, problem, *last_joined_at, *setup)).or_default().push(*pod);
    }
    let records = pods.into_iter().map(|((group, node, problem, last_joined_at, setup), pods)| InVainRecord {
        node_group: inventory.groups[group].name().clone(),
        node: node.clone(),
        last_joined_at,
        problem: problem.clone(),
        setup: Some(setup),
        pods: pods.into_iter().collect(),
    });
    records.collect()
}
