//! When an unneeded node may go: its timer, the pause after a scale-up, the budgets, and how many may go at once.

use super::budgets::Budgets;
use super::candidates::Candidate;
use super::simulation::Departure;
use super::stay::Stay;
use crate::fit::NodeId;
use crate::groups::Member;
use crate::model::api::KeptCode;
use crate::model::k8s::Node;
use crate::model::{MINUTE, Time};
use crate::planner::inventory::{GroupId, Inventory};
use crate::planner::placement::GroupSizes;
use crate::words::{counted, rough_duration};

#[derive(Clone)]
pub struct Pace<'a> {
    inventory: &'a Inventory<'a>,
    unready_cluster: Option<Stay>,
    /// By group.
    paused_until: Vec<Time>,
    /// How many more removals may start, and how many of those may have pods to move.
    removals: usize,
    drains: usize,
    /// By group: one of its nodes is going, or one is on its way.
    is_changing: Vec<bool>,
    budgets: Budgets<'a>,
}

impl<'a> Pace<'a> {
    pub fn new(inventory: &'a Inventory<'a>, sizes: &GroupSizes, budgets: Budgets<'a>) -> Self {
        let options = &inventory.snapshot.options.scale_down;
        let members = inventory.groups.iter().flat_map(|group| &group.members);
        let under_way: Vec<_> =
            members.filter(|member| member.is_draining()).filter_map(|member| member.node).collect();
        let removals = options.max_removals().saturating_sub(under_way.len());
        let drains =
            if removals == 0 { 0 } else { under_way.iter().filter(|node| has_pods_left(inventory, node)).count() };
        Self {
            inventory,
            unready_cluster: unready_cluster(inventory),
            paused_until: pauses(inventory, sizes),
            removals,
            is_changing: (inventory.groups.iter())
                .map(|group| group.upcoming() > 0 || group.members.iter().any(Member::is_draining))
                .collect(),
            budgets,
            drains: (options.max_drains.unwrap_or(1) as usize).saturating_sub(drains),
        }
    }

    pub fn is_cluster_unready(&self) -> bool {
        self.unready_cluster.is_some()
    }

    /// The nodes that go now, if each can do so without the others that are unneeded.
    pub fn choose(mut self, judged: &[(&Candidate, Result<Departure, Stay>)]) -> Vec<NodeId> {
        let mut chosen = Vec::new();
        for (candidate, departure) in judged {
            if let Ok(departure) = departure
                && self.check(candidate, departure).is_ok()
            {
                self.note_removal(candidate, departure);
                chosen.push(candidate.node);
            }
        }
        chosen
    }

    pub fn check(&self, candidate: &Candidate, departure: &Departure) -> Result<(), Stay> {
        self.unready_cluster.clone().map_or(Ok(()), Err)?;
        if !candidate.is_empty_late_arrival() {
            self.check_time(candidate)?;
        }
        self.check_limits(candidate, departure)
    }

    pub fn removable_at(&self, candidate: &Candidate) -> Time {
        let asked_pause = self.inventory.removals_paused_until();
        let own = candidate.since.plus(candidate.wait_seconds).max(self.paused_until[candidate.group]);
        asked_pause.max(if candidate.is_empty_late_arrival() { candidate.since } else { own })
    }

    /// Its timer, and the pause after a scale-up.
    fn check_time(&self, candidate: &Candidate) -> Result<(), Stay> {
        let waited = self.inventory.now.seconds_since(candidate.since);
        if waited < candidate.wait_seconds {
            let message = format!(
                "it has been unneeded for {}, and must be for {}",
                rough_duration(waited),
                rough_duration(candidate.wait_seconds)
            );
            return Err(Stay::new(KeptCode::NotUnneededLongEnough, message));
        }
        self.check_cooldown(candidate.group)
    }

    pub fn check_cooldown(&self, group: GroupId) -> Result<(), Stay> {
        self.check_pause(self.paused_until[group])
    }

    /// The pause of all removals may end later than `until`.
    fn check_pause(&self, until: Time) -> Result<(), Stay> {
        let until = until.max(self.inventory.removals_paused_until());
        if self.inventory.now < until {
            let message = format!("removals pause until {until:.0}, after a scale-up or a removal");
            return Err(Stay::new(KeptCode::Cooldown, message));
        }
        Ok(())
    }

    /// All but the time that the node must wait.
    pub fn check_limits(&self, candidate: &Candidate, departure: &Departure) -> Result<(), Stay> {
        self.unready_cluster.clone().map_or(Ok(()), Err)?;
        self.check_pause(Time::LONG_AGO)?;
        Stay::when(self.removals == 0, KeptCode::RemovalLimit, "as many removals as allowed are under way")?;
        let lacks_a_drain = self.drains == 0 && !candidate.pods.is_empty();
        Stay::when(lacks_a_drain, KeptCode::RemovalLimit, "as many drains as allowed are under way")?;
        // Nodes that are only cut off from the API server may still be serving.
        let must_wait = departure.is_replaced && self.is_changing[candidate.group];
        Stay::when(must_wait, KeptCode::RemovalLimit, "its group's dead nodes are replaced one at a time")?;
        self.check_budgets(candidate)
    }

    pub fn check_budgets(&self, candidate: &Candidate) -> Result<(), Stay> {
        self.budgets.check(&candidate.budgets)
    }

    pub fn note_removal(&mut self, candidate: &Candidate, departure: &Departure) {
        self.is_changing[candidate.group] |= departure.is_replaced;
        self.budgets.spend(&candidate.budgets);
        self.removals -= 1;
        self.drains -= usize::from(!candidate.pods.is_empty());
    }
}

/// A draining node's pods are mostly among the pending ones, as displaced pods.
fn has_pods_left(inventory: &Inventory, node: &Node) -> bool {
    inventory.node_named(node.name()).is_some_and(|id| !inventory.nodes[id].is_empty())
        || inventory.pending.iter().any(|pending| pending.pod.spec.node_name == *node.name())
}

/// By group: the end of the pause after a scale-up.
fn pauses(inventory: &Inventory, sizes: &GroupSizes) -> Vec<Time> {
    let options = &inventory.snapshot.options.scale_down;
    let delay = options.delay_after_add_seconds.map_or(10 * MINUTE, i64::from);
    let own_pause = |id: GroupId| {
        let grown_at = (sizes.growth(id) > 0).then_some(inventory.now).or(inventory.groups[id].scaled_up_at());
        grown_at.map_or(Time::LONG_AGO, |at| at.plus(delay))
    };
    let mut pauses: Vec<_> = (0..inventory.groups.len()).map(own_pause).collect();
    if let Some(&longest) = pauses.iter().max().filter(|_| !options.delay_per_group) {
        pauses.fill(longest);
    }
    pauses
}

/// With much of the cluster out of sight, its pods' requests say little about what is needed.
fn unready_cluster(inventory: &Inventory) -> Option<Stay> {
    let unready = inventory.snapshot.unready_beyond_limit()?;
    let nodes = counted(inventory.snapshot.nodes.len(), "node");
    Some(Stay::new(KeptCode::ClusterUnready, format!("{unready} of {nodes} are not Ready")))
}
