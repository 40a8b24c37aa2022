//! When a disruption may begin, and when a drain may: timers, pauses, hours, budgets, and how many may run at once.

use std::rc::Rc;

use super::budgets::Budgets;
use super::candidates::Candidate;
use super::proposal::Proposal;
use super::rolls::Rolls;
use super::stay::Stay;
use super::under_way::UnderWay;
use crate::groups::Member;
use crate::model::api::KeptCode;
use crate::model::k8s::Object;
use crate::model::state::Reason;
use crate::model::{MINUTE, Time};
use crate::planner::inventory::{GroupId, Inventory};
use crate::planner::placement::GroupSizes;
use crate::planner::{trend, tuning};
use crate::words::{counted, rough_duration};

/// Enough for the boots to keep the drains busy. More new nodes would only stand waiting.
const REPLACEMENTS_PER_DRAIN: usize = 5;

#[derive(Clone)]
pub struct Gate<'a> {
    inventory: &'a Inventory<'a>,
    pub rolls: Rc<Rolls<'a>>,
    unready_cluster: Option<Stay>,
    /// By group.
    paused_until: Vec<Time>,
    /// How many more removals may start, and how many of those may have pods to move.
    removals: usize,
    drains: usize,
    /// How many nodes are being replaced and may be, and how many more replacements may queue for the drains.
    replacing: usize,
    most_replaced: usize,
    places: usize,
    /// By group: one of its nodes is going, or one is on its way.
    is_changing: Vec<bool>,
    budgets: Budgets<'a>,
    /// What an eviction must save in an hour.
    eviction_price: f64,
}

impl<'a> Gate<'a> {
    pub fn new(
        inventory: &'a Inventory<'a>,
        sizes: &GroupSizes,
        budgets: Budgets<'a>,
        under_way: &[UnderWay<'a>],
        rolls: Rolls<'a>,
    ) -> Self {
        let options = &inventory.snapshot.options.scale_down;
        let members = inventory.groups.iter().flat_map(|group| &group.members);
        // A node with a notice drains outside the limits, and may wait long for its end.
        let draining: Vec<_> = members.filter(|member| member.is_draining() && member.notice.is_none()).collect();
        let removals = options.max_removals().saturating_sub(draining.len());
        let nodes = draining.iter().filter(|_| removals > 0).filter_map(|member| inventory.node_named(member.name()));
        let drains = nodes.filter(|node| inventory.has_pods_left(*node)).count();
        let most_drains = options.max_drains.unwrap_or(1) as usize;
        let queued = under_way.iter().filter(|disruption| !disruption.old.is_empty()).count();
        Self {
            rolls: rolls.into(),
            eviction_price: eviction_price(inventory),
            inventory,
            unready_cluster: unready_cluster(inventory),
            paused_until: pauses(inventory, sizes),
            removals,
            drains: most_drains.saturating_sub(drains),
            replacing: under_way.iter().map(|disruption| disruption.old.len()).sum(),
            most_replaced: most_replaced(inventory, under_way),
            places: (REPLACEMENTS_PER_DRAIN * most_drains).saturating_sub(queued),
            is_changing: (inventory.groups.iter())
                .map(|group| group.upcoming() > 0 || group.members.iter().any(Member::is_draining))
                .collect(),
            budgets,
        }
    }

    /// The old nodes of the proposals that begin now, if each can do so without the others.
    pub fn due_among<'k>(mut self, proposals: &[Proposal<'k, 'a>]) -> Vec<&'k Candidate<'a>> {
        let mut due = Vec::new();
        for proposal in proposals {
            if self.check(proposal).is_ok() {
                match proposal.reason().replaces() {
                    true => self.note_start(proposal),
                    false => self.note_drain(proposal.old[0], proposal.keeps_target),
                }
                due.extend(&proposal.old);
            }
        }
        due
    }

    pub fn check(&self, proposal: &Proposal) -> Result<(), Stay> {
        let reason = proposal.reason();
        self.check_allowed(reason)?;
        self.unready_cluster.clone().map_or(Ok(()), Err)?;
        if let Some((since, seconds)) = self.timer(proposal).filter(|(since, it)| self.inventory.now < since.plus(*it))
        {
            let [waited, needed] = [self.inventory.now.seconds_since(since), seconds].map(rough_duration);
            let message = match reason {
                Reason::Cheaper => format!("the saving has lasted {waited}, and must last {needed}"),
                _ => format!("it has been unneeded for {waited}, and must be for {needed}"),
            };
            return Err(Stay::new(KeptCode::NotUnneededLongEnough, message));
        }
        self.check_pause(self.due_at(proposal))?;
        self.check_pays(proposal)?;
        if !reason.replaces() {
            return self.check_drain(proposal.old[0], proposal.keeps_target);
        }
        self.check_roll(proposal.old[0])?;
        let is_full =
            self.places == 0 || (self.replacing > 0 && self.replacing + proposal.old.len() > self.most_replaced);
        Stay::when(is_full, KeptCode::RemovalLimit, "as many nodes as allowed are being replaced")?;
        proposal.old.iter().try_for_each(|candidate| self.budgets.check(&candidate.budgets))
    }

    /// While the load moves, a node is likely to fill again or to run empty, and either wastes the evictions.
    fn check_pays(&self, proposal: &Proposal) -> Result<(), Stay> {
        let is_for_money = matches!(proposal.reason(), Reason::Underused | Reason::Cheaper);
        if is_for_money && proposal.saving(self.inventory) < self.eviction_price * proposal.evictions() as f64 {
            let [pods, pace] = [
                counted(proposal.evictions(), "pod"),
                format!("{:.0}%", 100.0 * trend::pace(&self.inventory.state.load)),
            ];
            let message = format!(
                "the number of pods has been moving by {pace} at a time, and it saves too little to evict {pods} before that settles"
            );
            return Err(Stay::new(KeptCode::LoadMoving, message));
        }
        Ok(())
    }

    /// Whether the options let any node go for this reason just now.
    pub fn check_allowed(&self, reason: Reason) -> Result<(), Stay> {
        let options = &self.inventory.snapshot.options;
        let is_on = match reason {
            Reason::Cheaper => options.consolidation.enabled,
            Reason::Outdated => options.replace_outdated,
            Reason::Expired => options.max_node_age_seconds.is_some(),
            Reason::Empty | Reason::Underused | Reason::Dead | Reason::AtRisk | Reason::Ending => return Ok(()),
        };
        Stay::when(!is_on, KeptCode::GroupBlocked, "consolidation is off")?;
        match options.consolidation.quiet_hours.iter().find(|hours| hours.contain(self.inventory.now)) {
            Some(hours) => {
                Err(Stay::new(KeptCode::Cooldown, format!("it waits out the quiet hours {}", hours.as_str())))
            }
            None => Ok(()),
        }
    }

    /// Since when the proposal has held, and for how many seconds it must. `None` if it need not wait.
    fn timer(&self, proposal: &Proposal) -> Option<(Time, i64)> {
        let waits = |it: &&&Candidate| {
            matches!(it.reason, Reason::Empty | Reason::Underused | Reason::Dead | Reason::Cheaper)
                && !it.is_empty_late_arrival()
        };
        let timers = proposal.old.iter().filter(waits).map(|candidate| (candidate.since, candidate.wait_seconds));
        timers.max_by_key(|(since, seconds)| since.plus(*seconds))
    }

    /// When its timers and the pauses end. Only a proposal with a timer waits after a scale-up.
    pub fn due_at(&self, proposal: &Proposal) -> Time {
        let groups = proposal.old.iter().map(|candidate| &candidate.group).chain(&proposal.new);
        let own = match self.timer(proposal) {
            Some((since, seconds)) => {
                groups.map(|group| self.paused_until[*group]).fold(since.plus(seconds), Time::max)
            }
            None => proposal.old[0].since,
        };
        own.max(self.inventory.removals_paused_until())
    }

    fn check_pause(&self, until: Time) -> Result<(), Stay> {
        if self.inventory.now < until {
            let message = format!("removals pause until {until:.0}, after a scale-up or a removal");
            return Err(Stay::new(KeptCode::Cooldown, message));
        }
        Ok(())
    }

    /// `keeps_target` tells that the node is dead, and that its group launches another.
    pub fn check_drain(&self, candidate: &Candidate, keeps_target: bool) -> Result<(), Stay> {
        self.unready_cluster.clone().map_or(Ok(()), Err)?;
        self.check_pause(self.inventory.removals_paused_until())?;
        Stay::when(self.removals == 0, KeptCode::RemovalLimit, "as many removals as allowed are under way")?;
        let lacks_a_drain = self.drains == 0 && !candidate.pods.is_empty();
        Stay::when(lacks_a_drain, KeptCode::RemovalLimit, "as many drains as allowed are under way")?;
        // Nodes that are only cut off from the API server may still be serving.
        let must_wait = keeps_target && self.is_changing[candidate.group];
        Stay::when(must_wait, KeptCode::RemovalLimit, "its group's dead nodes are replaced one at a time")?;
        self.check_roll(candidate)?;
        self.budgets.check(&candidate.budgets)
    }

    fn check_roll(&self, candidate: &Candidate) -> Result<(), Stay> {
        self.rolls.awaited_pod(candidate.group, candidate.reason).map_or(Ok(()), |pod| {
            Err(Stay::new(
                KeptCode::RemovalLimit,
                format!("it waits for pod {}, which was moved earlier, to become Ready", pod.key()),
            ))
        })
    }

    pub fn note_start(&mut self, replacement: &Proposal) {
        self.replacing += replacement.old.len();
        self.places -= 1;
    }

    pub fn note_drain(&mut self, candidate: &Candidate, keeps_target: bool) {
        self.is_changing[candidate.group] |= keeps_target;
        self.budgets.spend(&candidate.budgets);
        self.removals -= 1;
        self.drains -= usize::from(!candidate.pods.is_empty());
    }
}

/// A pod's cost is the median, so that a few dear nodes do not keep all the cheap ones.
fn eviction_price(inventory: &Inventory) -> f64 {
    let pace = trend::pace(&inventory.state.load);
    let mut pod_costs = Vec::new();
    for existing in inventory.nodes.iter().filter(|_| pace > 0.0) {
        let pods = existing.pods.iter().filter(|(pod, _)| pod.has_successor_to_come()).count();
        let price = existing.group.map(|group| inventory.groups[group].price_of(existing.node));
        pod_costs.extend(price.into_iter().flat_map(|price| std::iter::repeat_n(price / pods as f64, pods)));
    }
    pod_costs.sort_unstable_by(f64::total_cmp);
    let factor = match inventory.snapshot.options.sets_deletion_costs() {
        true => tuning::EVICTION_PRICE_WHILE_STEERING,
        false => tuning::EVICTION_PRICE,
    };
    factor * pace * pod_costs.get(pod_costs.len() / 2).unwrap_or(&0.0)
}

/// How many nodes may be being replaced at once, unless that is by one replacement. Their new nodes do not raise it.
fn most_replaced(inventory: &Inventory, under_way: &[UnderWay]) -> usize {
    let members: usize = inventory.groups.iter().map(|group| group.members.len()).sum();
    let members = members.saturating_sub(under_way.iter().map(|disruption| disruption.new.len()).sum());
    let percent = inventory.snapshot.options.consolidation.max_disrupted_percent.unwrap_or(10.0);
    (members as f64 * percent / 100.0).ceil() as usize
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
