//! Takes the round that is under way one step further, or gives up those of its replacements that have failed.

use super::findings::Outcome;
use super::round::{RoundUnderWay, Step};
use super::start::why_off;
use crate::fit::NodeId;
use crate::model::api::{Removal, Replacement};
use crate::model::state::{NodeBackoff, Round};
use crate::model::{HOUR, Text};
use crate::planner::inventory::Inventory;
use crate::planner::scale_down::candidates::Candidate;
use crate::planner::scale_down::pace::Pace;
use crate::planner::scale_down::simulation::Departure;
use crate::planner::scale_down::stay::Stay;

/// A drain that was given back this often is not begun again.
const MOST_TRIES: u32 = 3;
const LONGEST_BACKOFF: i64 = 24 * HOUR;

/// What becomes of one replacement in this plan.
enum Fate {
    /// With a clause that says what it does or waits for.
    GoesOn(String),
    Over,
    /// Its nodes did not come. Trying again costs nothing, and their group has a backoff of its own.
    NoNodes(String),
    Failed(String),
}

pub struct Progress<'p, 'a> {
    pub inventory: &'p Inventory<'a>,
    pub round: &'p RoundUnderWay<'a>,
    pub pace: &'p Pace<'a>,
    pub outcome: &'p mut Outcome,
}

impl Progress<'_, '_> {
    /// `next_drain` is for the replacement whose turn it is.
    pub fn advance(mut self, mut next_drain: Option<Result<(&Candidate, Vec<NodeId>), Stay>>) {
        let inventory = self.inventory;
        let name = |node: &NodeId| inventory.nodes[*node].node.name().clone();
        let current = self.round.current(inventory);
        let mut next = Round { replacements: Vec::new(), ..self.round.recorded.clone() };
        if self.round.steps.iter().flat_map(|step| &step.old).any(|old| old.is_draining) {
            next.moved_at = inventory.now;
        }
        for (index, step) in self.round.steps.iter().enumerate() {
            let is_current = current == Some(index);
            let fate = self.fate(step, is_current, next_drain.take_if(|_| is_current), &mut next);
            let mut nodes: Vec<_> = step.old.iter().map(|old| name(&old.node)).collect();
            if let Fate::GoesOn(status) = fate {
                self.outcome.discouraged.extend(step.left_to_drain().map(|old| name(&old.node)));
                // Or they would draw the pods that are meant for the new nodes of an earlier replacement.
                self.outcome.discouraged.extend(step.new.iter().filter(|_| Some(index) > current).map(name));
                self.outcome.add_saving(
                    inventory,
                    Replacement { nodes: nodes.clone(), ..step.recorded.clone() },
                    &status,
                );
            } else {
                step.left_to_drain().for_each(|old| self.back_off(name(&old.node), &fate));
                nodes.clear();
            }
            next.replacements.push(Replacement { nodes, ..step.recorded.clone() });
        }
        let state = &mut self.outcome.state;
        state.since = inventory.state.consolidation.since.clone();
        state.round = Some(next).filter(|round| round.old_nodes().next().is_some());
    }

    fn fate(
        &mut self,
        step: &Step,
        is_current: bool,
        next_drain: Option<Result<(&Candidate, Vec<NodeId>), Stay>>,
        next: &mut Round,
    ) -> Fate {
        let inventory = self.inventory;
        if step.old.is_empty() || why_off(inventory).is_some() {
            return Fate::Over;
        }
        if step.left_to_drain().next().is_none() {
            return Fate::GoesOn("its pods are being moved".into());
        }
        let group = inventory.group_named(&step.recorded.node_group).map(|id| &inventory.groups[id]);
        if !step.has_all_new_nodes() {
            let failure = group.and_then(|group| group.health.failure.as_ref().filter(|_| group.health.in_backoff));
            return match failure {
                _ if group.is_some_and(|group| group.upcoming() > 0) => {
                    next.moved_at = inventory.now;
                    Fate::GoesOn("it waits for its new nodes".into())
                }
                Some(failure) => Fate::NoNodes(format!("its new nodes did not come ({})", failure.code)),
                None => Fate::Failed("its new nodes were not asked for, or have gone".into()),
            };
        }
        let waits_for = match next_drain {
            None if is_current => "it waits for other pods to move".into(),
            None => "it waits for the replacements before it".into(),
            Some(Err(stay)) => return Fate::Failed(stay.message().into()),
            Some(Ok((candidate, places))) => {
                let departure = Departure { places, is_replaced: false };
                match self.pace.check_limits(candidate, &departure) {
                    Ok(()) => {
                        let why = format!("consolidation moves its pods to save money; {}", candidate.utilization);
                        return self.begin_drain(candidate.removal(inventory, &departure.places, why), next);
                    }
                    Err(stay) => stay.message().to_owned(),
                }
            }
        };
        if inventory.now > next.moved_at.plus(inventory.snapshot.options.provision()) {
            return Fate::Failed(format!("it made no progress: {waits_for}"));
        }
        Fate::GoesOn(waits_for)
    }

    fn begin_drain(&mut self, removal: Removal, next: &mut Round) -> Fate {
        if next.draining == removal.node && next.tries >= MOST_TRIES {
            return Fate::Failed("its drain was cancelled".into());
        }
        next.moved_at = self.inventory.now;
        self.outcome.removal = Some(Removal { in_order: true, ..removal });
        Fate::GoesOn("its pods are being moved".into())
    }

    fn back_off(&mut self, node: Text, fate: &Fate) {
        let options = &self.inventory.snapshot.options;
        let backoffs = &mut self.outcome.state.backoffs;
        let earlier = backoffs.iter().find(|backoff| backoff.node == node).map_or(0, |backoff| backoff.count);
        let count = earlier.saturating_add(1);
        let (seconds, why) = match fate {
            Fate::NoNodes(why) => (options.backoff(count), why),
            Fate::Failed(why) => ((options.backoff(u32::MAX) << earlier.min(20)).min(LONGEST_BACKOFF), why),
            Fate::GoesOn(_) | Fate::Over => return,
        };
        backoffs.retain(|backoff| backoff.node != node);
        backoffs.push(NodeBackoff {
            node,
            until: self.inventory.now.plus(seconds),
            count,
            why: format!("{why:.200}").into(),
        });
    }
}
