//! Screens each member by itself, before any pod is moved.

use foldhash::{HashMap, HashSet};

use super::bindings::bindings_under_way;
use super::budgets::Budgets;
use super::candidates::{Candidate, Service};
use super::evidence::member_kept_as_evidence;
use super::local_volumes::LocalVolumes;
use super::pods::{Fate, fate, may_end_soon, short_name, utilization};
use super::stay::Stay;
use super::unreadable::Unreadable;
use crate::cancel;
use crate::fit::{NodeId, ShapeId};
use crate::groups::{MemberState, ResolvedGroup};
use crate::model::api::KeptCode;
use crate::model::k8s::well_known::SAFE_TO_EVICT;
use crate::model::k8s::{Object, Pod};
use crate::model::state::{Digest, Reason};
use crate::model::{HOUR, MINUTE, Text, Time};
use crate::planner::inventory::{ExistingNode, GroupId, Inventory, PodSetId};
use crate::planner::placement::Placement;
use crate::words::listed;

pub struct Screening<'s, 'a> {
    pub inventory: &'a Inventory<'a>,
    pub budgets: &'s Budgets<'a>,
    /// By group: this plan adds nodes to it.
    grows: Vec<bool>,
    /// By group: the member that shows its declaration to be wrong.
    evidence: Vec<Option<usize>>,
    /// The nodes that this plan gives pods to.
    receivers: HashSet<NodeId>,
    /// The nodes with placeholders, each with one of their sets.
    reserved: HashMap<NodeId, PodSetId>,
    /// The old and the new nodes of the replacements that are under way. `None` while those themselves are screened.
    taken: Option<HashSet<NodeId>>,
    /// By node: until when it is not replaced, and why.
    backoffs: HashMap<&'a Text, (Time, &'a Text)>,
    local_volumes: LocalVolumes<'a>,
    unreadable: Unreadable<'a>,
    /// By node: a pod that the scheduler is binding to it.
    bindings: HashMap<&'a Text, &'a Pod>,
}

impl<'s, 'a> Screening<'s, 'a> {
    pub fn new(placement: &Placement<'_, 'a>, budgets: &'s Budgets<'a>) -> Self {
        let inventory = placement.problem().inventory;
        let mut receivers = placement.problem().existing_room.nodes();
        receivers.extend(placement.nodes().filter(|node| !placement.is_empty(*node)));
        let placeholders =
            placement.problem().existing_room.now.iter().filter(|(pod, _)| inventory.pending[*pod].is_placeholder);
        let backoffs = inventory.state.disruptions.iter().filter_map(|it| Some((&it.old, it.backoff(inventory.now)?)));
        let groups = 0..inventory.groups.len();
        Self {
            reserved: placeholders.filter_map(|(pod, node)| Some((*node, inventory.pending[*pod].set?))).collect(),
            inventory,
            grows: groups.clone().map(|id| placement.sizes().growth(id) > 0).collect(),
            evidence: groups.map(|id| member_kept_as_evidence(placement, id)).collect(),
            budgets,
            receivers,
            taken: None,
            backoffs: backoffs.flat_map(|(nodes, backoff)| nodes.iter().map(move |node| (node, backoff))).collect(),
            local_volumes: LocalVolumes::new(inventory.snapshot),
            unreadable: Unreadable::new(inventory.snapshot),
            bindings: bindings_under_way(inventory),
        }
    }

    /// For new disruptions, which must leave these nodes alone.
    pub fn without(self, taken: HashSet<NodeId>) -> Self {
        Self { taken: Some(taken), ..self }
    }

    pub fn gets_pods(&self, node: NodeId) -> bool {
        self.receivers.contains(&node)
    }

    /// All that holds a node whatever the reason. `position` is an index into the group's members.
    pub fn may_be_drained(&self, id: GroupId, position: usize) -> Result<NodeId, Stay> {
        let inventory = self.inventory;
        let group = &inventory.groups[id];
        let member = &group.members[position];
        Stay::when(member.terminating, KeptCode::Leaving, "it is being removed already")?;
        if let Some(claim) = &member.local_claim {
            return Err(Stay::new(
                KeptCode::LocalVolume,
                format!("it has no Node, and may hold the volume of claim {claim}"),
            ));
        }
        let index = member.node.and_then(|node| inventory.node_named(node.name()));
        // A late arrival goes before the scheduler can give it pods.
        let is_unwanted = member.is_late && index.is_some_and(|node| inventory.nodes[node].is_empty());
        Stay::when(member.state == MemberState::Starting && !is_unwanted, KeptCode::Starting, "it is still starting")?;
        let index = index.ok_or_else(|| Stay::new(KeptCode::Unregistered, "it has no Node"))?;
        let existing = &inventory.nodes[index];
        let node = existing.node;
        // These also hold for a node that is draining already, and cancel its drain.
        self.check_data(existing, group)?;
        if let Some(pod) = self.bindings.get(node.name()).filter(|_| node.is_ready()) {
            return Err(Stay::new(
                KeptCode::ReceivesPods,
                format!("the scheduler has chosen it for pod {}", pod.key()),
            ));
        }
        Stay::when(node.is_draining(), KeptCode::Leaving, "it is being removed already")?;
        if let Some(key) = node.pinned_by() {
            return Err(Stay::new(
                KeptCode::ScaleDownDisabledAnnotation,
                format!("it has {}: \"true\"", short_name(key)),
            ));
        }
        group.blocked().map_or(Ok(index), |why| Err(Stay::new(KeptCode::GroupBlocked, why)))
    }

    /// `Underused` stands for `Empty` and `Dead` too, and the candidate tells which it is.
    pub fn candidate(&self, id: GroupId, position: usize, reason: Reason) -> Result<Candidate<'a>, Stay> {
        let inventory = self.inventory;
        let index = self.may_be_drained(id, position)?;
        let group = &inventory.groups[id];
        let existing = &inventory.nodes[index];
        let node = existing.node;
        let options = &inventory.snapshot.options.scale_down;
        let own = &group.spec.scale_down;
        if inventory.leaving.includes(node.name()) {
            let has_notice = group.members[position].notice.is_some();
            let why = if has_notice { "the cloud is about to end it" } else { "someone is draining it" };
            return Err(Stay::new(KeptCode::Leaving, format!("{why}, so its pods get room elsewhere")));
        }
        let is_unready = !node.is_ready() && options.unready_enabled == Some(false);
        Stay::when(is_unready, KeptCode::Unready, "unready nodes are not removed")?;
        let is_taken = self.taken.as_ref().is_some_and(|taken| taken.contains(&index));
        Stay::when(is_taken, KeptCode::Consolidating, "it is part of a replacement that is under way")?;
        if let Some((until, why)) = self.backoffs.get(node.name()).filter(|_| reason.replaces()) {
            let message = format!("its replacement failed, and is not tried again before {until:.0}: {why}");
            return Err(Stay::new(KeptCode::Backoff, message));
        }
        let used = utilization(inventory, existing, own);
        if !reason.replaces() && used.share > used.threshold {
            let threshold = 100.0 * used.threshold;
            return Err(Stay::new(KeptCode::NotUnderutilized, format!("{used}, above {threshold:.0}%")));
        }
        self.check_scale_up(id, position, index, reason)?;

        let timer = inventory.state.unneeded_since.get(Digest::of(node.name()));
        let timer = timer.map(|since| node.created().max(since).min(inventory.now));
        let wait_seconds = match node.is_ready() {
            true => own.unneeded_seconds.map_or(options.unneeded(), i64::from),
            false => own.unready_seconds.or(options.unready_seconds).map_or(20 * MINUTE, i64::from),
        };
        let service = Service::of(existing);
        let mut candidate = Candidate {
            reason: match reason {
                Reason::Underused if service == Service::Dead => Reason::Dead,
                Reason::Underused if existing.is_empty() => Reason::Empty,
                other => other,
            },
            name: node.name(),
            node: index,
            group: id,
            service,
            cost: group.price_of(node),
            utilization: used,
            pods: Vec::new(),
            budgets: Vec::new(),
            since: timer.unwrap_or(inventory.now),
            wait_seconds,
            is_late: group.members[position].is_late,
            is_outdated: group.members[position].outdated,
            passing_hold: None,
        };
        self.add_pods(&mut candidate)?;
        if candidate.passing_hold.is_some() {
            return Ok(candidate);
        }
        let evicts = existing.pods.iter().any(|(pod, _)| !pod.is_node_bound() && pod.metadata.deleted.is_none());
        group.empty_only().filter(|_| evicts).map_or(Ok(()), |why| Err(Stay::new(KeptCode::GroupBlocked, why)))?;
        // Another node's drain empties a budget for a while, which must not reset this node's timer.
        let has_timer = timer.is_some_and(|since| inventory.now.seconds_since(since) <= wait_seconds + HOUR);
        if !has_timer && self.taken.is_some() {
            self.budgets.check(&candidate.budgets)?;
        }
        Ok(candidate)
    }

    /// Taking nodes away does not fight scale-up.
    fn check_scale_up(&self, id: GroupId, position: usize, node: NodeId, reason: Reason) -> Result<(), Stay> {
        if let Some(set) = self.reserved.get(&node) {
            let set = self.inventory.pod_sets[*set].describe();
            return Err(Stay::new(KeptCode::Reserved, format!("it holds room for {set}")));
        }
        Stay::when(self.gets_pods(node), KeptCode::ReceivesPods, "this plan gives it pending pods")?;
        Stay::when(self.grows[id] && !reason.replaces(), KeptCode::ScalingUp, "this plan adds nodes to its group")?;
        let why = "it differs from its group's template; without it as proof, the group would launch another like it";
        Stay::when(self.evidence[id] == Some(position), KeptCode::Evidence, why)
    }

    fn check_data(&self, existing: &ExistingNode<'a>, group: &ResolvedGroup) -> Result<(), Stay> {
        if let Some(claim) = self.local_volumes.claim_on(existing, group) {
            return Err(Stay::new(KeptCode::LocalVolume, format!("it holds the volume of claim {claim}")));
        }
        self.unreadable.protecting(existing).map_or(Ok(()), |object| {
            Err(Stay::new(
                KeptCode::UnreadableObject,
                format!("{} cannot be read, and might protect it", object.describe()),
            ))
        })
    }

    fn add_pods(&self, candidate: &mut Candidate<'a>) -> Result<(), Stay> {
        let inventory = self.inventory;
        let mut holders = Vec::new();
        let mut is_passing = candidate.service == Service::Working;
        for &(pod, shape) in &inventory.nodes[candidate.node].pods {
            cancel::check();
            let budgets = self.budgets.asked_for(pod);
            let is_a_job_at_work = || pod.is_of_a_job() && !pod.metadata.annotations.is(SAFE_TO_EVICT, "true");
            let fate = match fate(inventory, inventory.nodes[candidate.node].node, pod, self.budgets) {
                Fate::Moves if candidate.reason.replaces() && is_a_job_at_work() => {
                    Fate::Holds("belongs to a Job, whose work would be lost".into())
                }
                other => other,
            };
            match fate {
                Fate::Ends => continue,
                Fate::Holds(why) => {
                    holders.push((pod.id(), why));
                    is_passing &= may_end_soon(pod, inventory.now, candidate.wait_seconds);
                    candidate.pods.push((pod, shape));
                }
                _ if budgets.len() > 1 => {
                    is_passing = false;
                    let names = listed(budgets.iter().map(|id| self.budgets.name(*id)));
                    holders
                        .push((pod.id(), format!("has several disruption budgets ({names}), so it cannot be evicted")));
                }
                Fate::Moves => candidate.pods.push((pod, shape)),
                Fate::Evicted => {}
            }
            candidate.budgets.extend(budgets);
        }
        if let Some(((namespace, name), why)) = holders.into_iter().min() {
            let stay = Stay::new(KeptCode::BlockedByPod, format!("pod {namespace}/{name} {why}"));
            if !is_passing {
                return Err(stay);
            }
            candidate.passing_hold = Some(stay);
        }
        let order =
            |(pod, shape): &(&'a Pod, ShapeId)| (inventory.rules.shape(*shape).traits.eviction_order(), pod.id());
        candidate.pods.sort_by_cached_key(order);
        candidate.budgets.sort_unstable();
        Ok(())
    }
}
