//! Begins the disruptions that are due, and takes those that are under way one step further.

use foldhash::HashSet;

use super::candidates::{Candidate, Service};
use super::gate::Gate;
use super::outcome::Outcome;
use super::proposal::Proposal;
use super::purchases;
use super::simulation::{Departure, Simulation};
use super::stay::Stay;
use super::under_way::UnderWay;
use crate::fit::{self, Amounts, NodeId};
use crate::model::HOUR;
use crate::model::api::KeptCode;
use crate::model::k8s::Object;
use crate::model::state::{Disruption, Purchase, Reason, Stage};
use crate::planner::inventory::{GroupId, Inventory};

/// A drain that was cancelled this often is not begun again.
const MOST_CANCELLED_DRAINS: u32 = 3;
const LONGEST_BACKOFF: i64 = 24 * HOUR;

/// What becomes of a disruption in this plan.
enum Fate {
    /// With a clause that says what it does or waits for.
    GoesOn(String),
    /// It is done, or has come to nothing at no cost.
    Over,
    /// Its nodes did not come. Trying again costs nothing, and their group has a backoff of its own.
    NoNodes(String),
    Failed(String),
}

pub struct Progress<'p, 's, 'c, 'a> {
    inventory: &'a Inventory<'a>,
    simulation: &'p mut Simulation<'s, 'c, 'a>,
    gate: &'p mut Gate<'a>,
    outcome: &'p mut Outcome,
    /// The old nodes of all proposals.
    going: HashSet<NodeId>,
    /// The unneeded nodes that are empty, and could stand in for a new one.
    idle: Vec<&'p Candidate<'a>>,
}

impl<'p, 's, 'c, 'a> Progress<'p, 's, 'c, 'a> {
    pub fn new(
        simulation: &'p mut Simulation<'s, 'c, 'a>,
        gate: &'p mut Gate<'a>,
        outcome: &'p mut Outcome,
        proposals: &[Proposal<'p, 'a>],
    ) -> Self {
        let old = proposals.iter().flat_map(|proposal| &proposal.old).copied();
        let idle = old
            .clone()
            .filter(|it| it.reason == Reason::Empty && it.service == Service::Working && !it.is_outdated)
            .collect();
        Self {
            inventory: simulation.inventory(),
            simulation,
            gate,
            outcome,
            going: old.map(|it| it.node).collect(),
            idle,
        }
    }

    pub fn begin(&mut self, proposal: &Proposal<'_, 'a>) {
        if proposal.reason().replaces() { self.begin_replacement(proposal) } else { self.begin_removal(proposal) }
    }

    fn begin_removal(&mut self, proposal: &Proposal<'_, 'a>) {
        let inventory = self.inventory;
        let candidate = proposal.old[0];
        if self.simulation.is_owned(candidate.node) {
            let stay = Stay::new(KeptCode::Consolidating, "it takes the pods of a node that is replaced");
            return self.outcome.keep(inventory, candidate.kept(inventory, stay));
        }
        self.outcome.add_unneeded(inventory, proposal, self.gate.due_at(proposal));
        let keeps_target = self.simulation.minimums.replaces(candidate);
        match self.gate.check(proposal).and_then(|()| self.simulation.take_away(&proposal.old, &[])) {
            Ok(departure) => self.begin_drain(candidate, &departure, keeps_target),
            Err(stay) => self.outcome.keep(inventory, candidate.kept(inventory, stay)),
        }
    }

    fn begin_replacement(&mut self, proposal: &Proposal<'_, 'a>) {
        let inventory = self.inventory;
        let mut record = proposal.to_disruption(inventory);
        if proposal.reason() == Reason::Cheaper && inventory.snapshot.options.consolidation.enabled {
            self.outcome.keep_timers(inventory, proposal, self.gate.due_at(proposal));
        }
        let departure = self.gate.check(proposal).and_then(|()| self.replace(proposal, &mut record));
        match departure {
            Ok(departure) => {
                self.gate.note_start(proposal);
                if record.new.is_empty() && self.gate.check_drain(proposal.old[0], false).is_ok() {
                    self.begin_drain(proposal.old[0], &departure, false);
                    record.stage = Stage::Draining;
                }
                proposal.old.iter().for_each(|candidate| self.outcome.discourage(inventory, candidate));
                self.outcome.report(inventory, &record, "it begins now");
                self.outcome.remembered.begun.push(record);
            }
            Err(stay) if proposal.reason() == Reason::Cheaper => {
                self.outcome.report(inventory, &record, stay.message())
            }
            Err(stay) => self.outcome.keep_although_due(proposal.old[0].kept(inventory, stay)),
        }
    }

    /// Takes nodes that stand empty in place of like new ones, and enters those in the record.
    fn replace(&mut self, proposal: &Proposal<'_, 'a>, record: &mut Disruption) -> Result<Departure<'a>, Stay> {
        let inventory = self.inventory;
        let mut idle: Vec<_> = self.idle.iter().filter(|it| !self.simulation.is_owned(it.node)).copied().collect();
        let mut taken = Vec::new();
        let mut bought = proposal.clone();
        bought.new.retain(|group| {
            let like = idle.iter().position(|it| is_like(self.simulation, it, *group));
            like.inspect(|position| taken.push(idle.remove(*position))).is_none()
        });
        let nodes: Vec<_> = taken.iter().map(|candidate| candidate.node).collect();
        if !taken.is_empty()
            && let Ok(departure) = purchases::replace(self.simulation, &bought, &nodes, &self.going)
        {
            self.simulation.own(&nodes);
            record.new = bought.to_disruption(inventory).new;
            record.new.extend(taken.iter().map(|candidate| Purchase {
                node_group: inventory.groups[candidate.group].name().clone(),
                count: 1,
                nodes: vec![candidate.name.clone()],
                ..Purchase::default()
            }));
            return Ok(departure);
        }
        purchases::replace(self.simulation, proposal, &[], &self.going)
    }

    fn begin_drain(&mut self, candidate: &Candidate, departure: &Departure, keeps_target: bool) {
        self.gate.note_drain(candidate, keeps_target);
        self.outcome.add_removal(self.inventory, candidate, departure, keeps_target);
    }

    pub fn advance(&mut self, disruption: &UnderWay<'a>) {
        let inventory = self.inventory;
        let options = &inventory.snapshot.options;
        let mut record = disruption.record.clone();
        let fate = self.fate(disruption, &mut record);
        let earlier =
            inventory.state.disruptions.iter().filter(|it| it.old.iter().any(|node| record.old.contains(node)));
        let failures = || earlier.map(|it| it.failures).max().unwrap_or(0).saturating_add(1);
        let (failures, seconds, why) = match fate {
            Fate::Over => return,
            Fate::GoesOn(status) => {
                self.outcome.scale_down.discouraged.extend_from_slice(&record.old);
                self.outcome.report(inventory, &record, &status);
                return self.outcome.remembered.under_way.push(record);
            }
            Fate::NoNodes(why) => {
                let failures = failures();
                (failures, options.backoff(failures), why)
            }
            Fate::Failed(why) => {
                let failures = failures();
                (failures, (options.backoff(u32::MAX) << (failures - 1).min(20)).min(LONGEST_BACKOFF), why)
            }
        };
        let stage = Stage::Failed { until: inventory.now.plus(seconds), why: format!("{why:.200}").into() };
        self.outcome.remembered.under_way.push(Disruption { stage, failures, ..record });
    }

    fn fate(&mut self, disruption: &UnderWay<'a>, record: &mut Disruption) -> Fate {
        let inventory = self.inventory;
        let departure = disruption.simulate(self.simulation);
        let is_allowed = self.gate.check_allowed(record.reason).is_ok();
        if record.old.is_empty() {
            record.stage = Stage::Checking;
            let unready = self.gate.rolls.unready_successor(record);
            return unready.map_or(Fate::Over, |_| Fate::GoesOn("it waits for its pods to become Ready".into()));
        }
        let is_draining = |node: &NodeId| inventory.nodes[*node].node.is_draining();
        let is_moving_pods = |node: &NodeId| is_draining(node) && inventory.has_pods_left(*node);
        if disruption.old.iter().all(is_draining) || disruption.old.iter().any(is_moving_pods) {
            (record.stage, record.moved_at) = (Stage::Draining, inventory.now);
            return Fate::GoesOn("its pods are being moved".into());
        }
        let is_roll_halted = |candidate: &Candidate| {
            let is_rolling = !inventory.groups[candidate.group].spec.scale_down.rolling.is_empty();
            record.reason.is_of_a_roll() && (is_rolling || self.gate.rolls.fault(candidate.group).is_some())
        };
        if !is_allowed || disruption.candidates().iter().any(is_roll_halted) {
            // Only the record tells of pods that were moved and are not Ready.
            let has_moved_pods = record.stage == Stage::Draining || record.cancelled_drains > 0;
            let unready = has_moved_pods.then(|| self.gate.rolls.unready_successor(record)).flatten();
            return unready.map_or(Fate::Over, |pod| Fate::Failed(format!("pod {} has not become Ready", pod.key())));
        }
        let waits_for = match (&disruption.left, departure) {
            // Pending pods that are meant for it may yet land elsewhere.
            (Err(stay), _) if stay.code() == KeptCode::ReceivesPods => stay.message().into(),
            (Err(stay), _) => return gives_up(record, stay),
            (Ok(left), Some(departure)) => match self.next_drain(disruption, &left[0], departure, record) {
                Fate::GoesOn(waits_for) => waits_for,
                end => return end,
            },
            (Ok(_), None) => return Fate::Over,
        };
        match inventory.now > record.moved_at.plus(inventory.snapshot.options.provision()) {
            true => Fate::Failed(format!("it made no progress: {waits_for}")),
            false => Fate::GoesOn(waits_for),
        }
    }

    fn next_drain(
        &mut self,
        disruption: &UnderWay<'a>,
        candidate: &Candidate<'a>,
        departure: Result<Departure, Stay>,
        record: &mut Disruption,
    ) -> Fate {
        let inventory = self.inventory;
        let coming = disruption.new.len() - record.new.iter().map(|purchase| purchase.nodes.len()).sum::<usize>();
        let turn = match coming {
            0 => self.gate.check_drain(candidate, false),
            _ => Err(Stay::new(KeptCode::Starting, "it waits for its new nodes")),
        };
        if let Err(stay) = turn {
            // Or they would draw other pods meanwhile.
            let registered = disruption.new.iter().filter_map(|node| inventory.nodes.get(*node));
            let waiting = registered.filter(|_| record.stage == Stage::Launching);
            self.outcome.scale_down.discouraged.extend(waiting.map(|existing| existing.node.name().clone()));
            // A boot and the drains before it have their own time limits.
            if matches!(stay.code(), KeptCode::Starting | KeptCode::RemovalLimit) && record.cancelled_drains == 0 {
                record.moved_at = inventory.now;
            }
            return Fate::GoesOn(stay.message().into());
        }
        if disruption.new.iter().any(|node| inventory.nodes[*node].node.is_discouraged()) {
            self.gate.note_drain(candidate, false);
            self.outcome.look_again_at(inventory.now.plus(1));
            return Fate::GoesOn("its new nodes are being opened to its pods".into());
        }
        let in_vain = self.note_purchases_in_vain(candidate, record, departure.is_err());
        match departure {
            _ if in_vain => Fate::Failed("its new node is not what its group's template promised".into()),
            Ok(_) if record.cancelled_drains >= MOST_CANCELLED_DRAINS => Fate::Failed("its drain was cancelled".into()),
            Ok(departure) => {
                self.begin_drain(candidate, &departure, false);
                (record.stage, record.moved_at) = (Stage::Draining, inventory.now);
                Fate::GoesOn("its pods are being moved".into())
            }
            Err(stay) => match record.new.iter().find(|purchase| purchase.missing() > 0) {
                Some(purchase) => lacks_nodes(inventory, purchase, record),
                None => gives_up(record, &stay),
            },
        }
    }

    /// Returns whether any new node is outdated itself or, if the drain has failed, smaller or other than was expected.
    fn note_purchases_in_vain(&self, candidate: &Candidate, record: &mut Disruption, has_failed: bool) -> bool {
        let inventory = self.inventory;
        for purchase in &mut record.new {
            let Some(group) = inventory.group_named(&purchase.node_group) else { continue };
            let own = |name: &str| purchase.nodes.iter().any(|node| node == name);
            let is_outdated =
                inventory.groups[group].members.iter().any(|member| member.outdated && own(member.name()));
            let is_smaller = || !Amounts::of(&purchase.room).fits_in(&inventory.offerings.least_room(group));
            let takes_no_pod = |node: NodeId| {
                let traits = &inventory.nodes[node].shape.traits;
                !candidate.pods.is_empty()
                    && !candidate
                        .pods
                        .iter()
                        .any(|(_, shape)| fit::suits(traits, &inventory.rules.shape(*shape).traits))
            };
            let mut nodes = purchase.nodes.iter().filter_map(|name| inventory.node_named(name));
            let is_wrong = has_failed && nodes.any(|node| is_smaller() || takes_no_pod(node));
            purchase.was_in_vain = is_wrong || (is_outdated && record.reason == Reason::Outdated);
        }
        record.new.iter().any(|purchase| purchase.was_in_vain)
    }
}

/// The node's group has the same price and room as `group`.
fn is_like(simulation: &Simulation, idle: &Candidate, group: GroupId) -> bool {
    let mut classes = simulation.placement.problem().supply.classes.iter();
    classes.any(|class| class.groups.contains(&group) && class.groups.contains(&idle.group))
}

/// A cluster changes. That is no failure of a disruption which has cost nothing yet.
fn gives_up(record: &Disruption, stay: &Stay) -> Fate {
    if record.new.is_empty() && record.cancelled_drains == 0 {
        Fate::Over
    } else if record.reason != Reason::Cheaper && stay.code() == KeptCode::ZoneBalance {
        // The node serves that zone's replacement, and a later one may land in this one.
        Fate::NoNodes("its new node came in another zone".into())
    } else {
        Fate::Failed(stay.message().into())
    }
}

fn lacks_nodes(inventory: &Inventory, purchase: &Purchase, record: &Disruption) -> Fate {
    let group = inventory.group_named(&purchase.node_group).map(|id| &inventory.groups[id]);
    if let Some(failure) = group.and_then(|group| group.health.failure.as_ref().filter(|_| group.health.in_backoff)) {
        return Fate::NoNodes(format!("its new nodes did not come ({})", failure.code));
    }
    let has_grown = group.is_some_and(|group| {
        group.upcoming() > 0 || group.members.iter().any(|it| it.created > record.began_at.plus(-1))
    });
    // Then pending pods have got them.
    if has_grown { Fate::Over } else { Fate::Failed("its new nodes were not asked for, or have gone".into()) }
}
