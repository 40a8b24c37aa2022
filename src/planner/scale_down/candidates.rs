//! Screens each member by itself, before any pod is moved.

use foldhash::{HashMap, HashSet};

use super::bindings::bindings_under_way;
use super::budgets::{BudgetId, Budgets};
use super::evidence::member_kept_as_evidence;
use super::local_volumes::LocalVolumes;
use super::pods::{Fate, Utilization, fate, may_end_soon, short_name, utilization};
use super::stay::Stay;
use super::unreadable::Unreadable;
use crate::cancel;
use crate::fit::{NodeId, ShapeId};
use crate::groups::{MemberState, ResolvedGroup};
use crate::model::api::{Kept, KeptCode, Move, Removal};
use crate::model::k8s::{Object, Pod};
use crate::model::state::Digest;
use crate::model::{HOUR, MINUTE, Text, Time};
use crate::planner::inventory::{Availability, ExistingNode, GroupId, Inventory, PodSetId};
use crate::planner::placement::Placement;
use crate::words::{listed, rough_duration};

/// A node that could go if its pods have room elsewhere.
pub struct Candidate<'a> {
    pub node: NodeId,
    pub group: GroupId,
    pub service: Service,
    pub cost: f64,
    pub utilization: Utilization,
    /// The pods that need another node, the most important and the largest first.
    pub pods: Vec<(&'a Pod, ShapeId)>,
    /// A budget for each covered pod that would be evicted.
    pub budgets: Vec<BudgetId>,
    /// Since when it has been unneeded.
    pub since: Time,
    pub wait_seconds: i64,
    pub is_late: bool,
    /// Pods hold it that are likely to end by themselves. It cannot go yet, but new pods can be kept off it.
    pub passing_hold: Option<Stay>,
}

/// What a node is good for. Where only some may go, the least useful go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Dead,
    /// Cordoned, or about to leave.
    TakesNoPods,
    Working,
}

impl Service {
    fn of(existing: &ExistingNode) -> Self {
        match existing.availability {
            Availability::Closed if !existing.node.is_ready() => Self::Dead,
            Availability::Closed => Self::TakesNoPods,
            Availability::Ready | Availability::Starting(_) => Self::Working,
        }
    }
}

impl Candidate<'_> {
    /// It need not wait.
    pub fn is_empty_late_arrival(&self) -> bool {
        self.is_late && self.pods.is_empty()
    }

    /// Why scale-down takes it.
    pub fn why_unneeded(&self, inventory: &Inventory) -> String {
        let unneeded = rough_duration(inventory.now.seconds_since(self.since));
        if self.is_empty_late_arrival() {
            "it came after its launch was cancelled, and is empty".into()
        } else if self.service == Service::Dead {
            format!("it is not Ready, and has been unneeded for {unneeded}")
        } else {
            format!("{}, and it has been unneeded for {unneeded}", self.utilization)
        }
    }

    /// `places` are those of its pods.
    pub fn removal(&self, inventory: &Inventory, places: &[NodeId], message: String) -> Removal {
        let name = |node: NodeId| inventory.nodes[node].node.name().clone();
        // A pod with `replicas` is listed once for each copy.
        let pods = self.pods.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).flat_map(|copies| copies[0].0.keys());
        Removal {
            node: name(self.node),
            node_group: inventory.groups[self.group].name().clone(),
            hourly_cost: self.cost,
            message,
            replace: false,
            moves: pods.zip(places).map(|(pod, to)| Move { pod, node: name(*to) }).collect(),
            in_order: false,
        }
    }

    pub fn kept(&self, inventory: &Inventory, stay: Stay) -> Kept {
        stay.of_member(inventory.nodes[self.node].node.name(), &inventory.groups[self.group])
    }
}

/// What a member is screened for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    ScaleDown,
    /// However much of it is in use.
    Consolidation,
}

pub struct Screening<'s, 'a> {
    inventory: &'a Inventory<'a>,
    /// By group: this plan adds nodes to it.
    grows: Vec<bool>,
    /// By group: the member that shows its declaration to be wrong.
    evidence: Vec<Option<usize>>,
    budgets: &'s Budgets<'a>,
    /// The nodes that this plan gives pods to.
    receivers: HashSet<NodeId>,
    /// The nodes with placeholders, each with one of their sets.
    reserved: HashMap<NodeId, PodSetId>,
    /// The old and the new nodes of the consolidation that is under way.
    in_round: &'s HashSet<NodeId>,
    local_volumes: LocalVolumes<'a>,
    unreadable: Unreadable<'a>,
    /// By node: a pod that the scheduler is binding to it.
    bindings: HashMap<&'a Text, &'a Pod>,
}

impl<'s, 'a> Screening<'s, 'a> {
    pub fn new(placement: &Placement<'_, 'a>, budgets: &'s Budgets<'a>, in_round: &'s HashSet<NodeId>) -> Self {
        let inventory = placement.problem().inventory;
        let mut receivers = placement.problem().existing_room.nodes();
        receivers.extend(placement.nodes().filter(|node| !placement.is_empty(*node)));
        let placeholders =
            placement.problem().existing_room.now.iter().filter(|(pod, _)| inventory.pending[*pod].is_placeholder);
        let groups = 0..inventory.groups.len();
        Self {
            reserved: placeholders.filter_map(|(pod, node)| Some((*node, inventory.pending[*pod].set?))).collect(),
            inventory,
            grows: groups.clone().map(|id| placement.sizes().growth(id) > 0).collect(),
            evidence: groups.map(|id| member_kept_as_evidence(placement, id)).collect(),
            budgets,
            receivers,
            in_round,
            local_volumes: LocalVolumes::new(inventory.snapshot),
            unreadable: Unreadable::new(inventory.snapshot),
            bindings: bindings_under_way(inventory),
        }
    }

    /// Returns the candidates for scale-down, and the members that stay for reasons of their own.
    pub fn all_members(&self) -> (Vec<Candidate<'a>>, Vec<Kept>) {
        let mut candidates = Vec::new();
        let mut kept = Vec::new();
        for (id, group) in self.inventory.groups.iter().enumerate() {
            for (index, member) in group.members.iter().enumerate() {
                match self.member(id, index, Purpose::ScaleDown) {
                    Ok(candidate) => candidates.push(candidate),
                    Err(stay) => kept.push(stay.of_member(member.name(), group)),
                }
            }
        }
        (candidates, kept)
    }

    /// `member` is an index into the group's members.
    pub fn for_consolidation(&self, group: GroupId, member: usize) -> Result<Candidate<'a>, Stay> {
        let mut candidate = self.member(group, member, Purpose::Consolidation)?;
        candidate.passing_hold.take().map_or(Ok(candidate), Err)
    }

    fn member(&self, id: GroupId, position: usize, purpose: Purpose) -> Result<Candidate<'a>, Stay> {
        let inventory = self.inventory;
        let group = &inventory.groups[id];
        let member = &group.members[position];
        let options = &inventory.snapshot.options.scale_down;
        let own = &group.spec.scale_down;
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
        group.blocked().map_or(Ok(()), |why| Err(Stay::new(KeptCode::GroupBlocked, why)))?;
        Stay::when(
            !node.is_ready() && options.unready_enabled == Some(false),
            KeptCode::Unready,
            "unready nodes are not removed",
        )?;

        let is_in_round = purpose == Purpose::ScaleDown && self.in_round.contains(&index);
        Stay::when(is_in_round, KeptCode::Consolidating, "it is part of a replacement that is under way")?;

        let used = utilization(inventory, existing, own);
        if purpose == Purpose::ScaleDown && used.share > used.threshold {
            let threshold = 100.0 * used.threshold;
            return Err(Stay::new(KeptCode::NotUnderutilized, format!("{used}, above {threshold:.0}%")));
        }
        if let Some(set) = self.reserved.get(&index) {
            return Err(Stay::new(
                KeptCode::Reserved,
                format!("it holds room for {}", inventory.pod_sets[*set].describe()),
            ));
        }
        Stay::when(self.receivers.contains(&index), KeptCode::ReceivesPods, "this plan gives it pending pods")?;
        Stay::when(self.grows[id], KeptCode::ScalingUp, "this plan adds nodes to its group")?;
        let why = "it differs from its group's template; without it as proof, the group would launch another like it";
        Stay::when(self.evidence[id] == Some(position), KeptCode::Evidence, why)?;

        let timer = match purpose {
            Purpose::ScaleDown => inventory.state.unneeded_since.get(Digest::of(node.name())),
            Purpose::Consolidation => inventory.state.consolidation.since.get(node.name()).copied(),
        };
        let timer = timer.map(|since| node.created().max(since).min(inventory.now));
        let wait_seconds = match node.is_ready() {
            true => own.unneeded_seconds.or(options.unneeded_seconds).map_or(10 * MINUTE, i64::from),
            false => own.unready_seconds.or(options.unready_seconds).map_or(20 * MINUTE, i64::from),
        };
        let mut candidate = Candidate {
            node: index,
            group: id,
            service: Service::of(existing),
            cost: group.template.as_ref().map_or(0.0, |template| template.price_of(group.spec, node)),
            utilization: used,
            pods: Vec::new(),
            budgets: Vec::new(),
            since: timer.unwrap_or(inventory.now),
            wait_seconds,
            is_late: member.is_late,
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
        if !has_timer && !self.in_round.contains(&index) {
            self.budgets.check(&candidate.budgets)?;
        }
        Ok(candidate)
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
            let has_budget = !budgets.is_empty() || !self.budgets.of(pod).is_empty();
            match fate(inventory, inventory.nodes[candidate.node].node, pod, has_budget) {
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
