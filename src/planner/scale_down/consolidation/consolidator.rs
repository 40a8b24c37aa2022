//! Consolidation's part in the three stages of a scale-down: screening, simulating and acting.

use foldhash::HashSet;

use super::findings::{Findings, Outcome, Searched};
use super::progress::Progress;
use super::round::{RoundUnderWay, Step};
use super::trial::Trials;
use super::{ranking, search, start};
use crate::fit::NodeId;
use crate::model::HOUR;
use crate::model::api::{Kept, KeptCode, ScaleDown};
use crate::planner::inventory::{Inventory, PendingPod};
use crate::planner::placement::Placement;
use crate::planner::scale_down::candidates::{Candidate, Screening};
use crate::planner::scale_down::minimums::Minimums;
use crate::planner::scale_down::pace::Pace;
use crate::planner::scale_down::stay::Stay;
use crate::planner::scale_down::successors::Successors;
use crate::planner::tuning::{self, Effort};

/// A backoff that ended this long ago no longer lengthens the next.
const BACKOFF_MEMORY: i64 = 24 * HOUR;

pub struct Consolidator<'a> {
    inventory: &'a Inventory<'a>,
    round: Option<RoundUnderWay<'a>>,
    effort: Effort,
    /// From the screening.
    blocked: Vec<Kept>,
    not_judged: usize,
    /// Why an old node of the replacement whose turn it is can no longer go.
    held: Option<Stay>,
}

impl<'a> Consolidator<'a> {
    pub fn new(inventory: &'a Inventory<'a>) -> Self {
        let snapshot = inventory.snapshot;
        Self {
            inventory,
            round: inventory.state.consolidation.round.as_ref().map(|round| RoundUnderWay::new(inventory, round)),
            effort: tuning::consolidation_effort(snapshot.options.consolidation.enabled, snapshot.pods.len()),
            blocked: Vec::new(),
            not_judged: 0,
            held: None,
        }
    }

    pub fn nodes_in_round(&self) -> HashSet<NodeId> {
        self.round.as_ref().map(RoundUnderWay::nodes).unwrap_or_default()
    }

    /// The replacement whose turn it is, if its next drain could begin.
    fn due_step(&self) -> Option<&Step<'a>> {
        let round = self.round.as_ref()?;
        let step = &round.steps[round.current(self.inventory)?];
        // The order of the evictions holds only while no other drain has pods to move.
        let is_due = step.has_all_new_nodes()
            && step.new.iter().all(|node| !self.inventory.nodes[*node].node.is_discouraged())
            && !self.inventory.pending.iter().any(PendingPod::is_displaced);
        is_due.then_some(step)
    }

    /// The nodes to simulate. `underused` are scale-down's candidates.
    pub fn candidates(
        &mut self,
        placement: &Placement<'_, 'a>,
        screening: &Screening<'_, 'a>,
        underused: &[Candidate],
    ) -> Vec<Candidate<'a>> {
        if self.round.is_some() {
            let old = self.due_step().into_iter().flat_map(Step::left_to_drain);
            let screened: Result<_, _> = old.map(|old| screening.for_consolidation(old.group, old.member)).collect();
            return screened.map_err(|stay| self.held = Some(stay)).unwrap_or_default();
        }
        let underused = underused.iter().map(|candidate| candidate.node).collect();
        let mut screened = Searched::default();
        let candidates = ranking::rank(placement, screening, &underused, self.effort.nodes, &mut screened);
        self.blocked = screened.blocked;
        self.not_judged = screened.not_judged;
        candidates
    }

    /// `placement` is without the unneeded nodes. The caller rolls it back.
    pub fn judge<'k>(
        &mut self,
        placement: &mut Placement<'_, 'a>,
        successors: &Successors<'a>,
        minimums: &mut Minimums<'a>,
        candidates: &'k [Candidate<'a>],
    ) -> Findings<'k, 'a> {
        if self.round.is_none() {
            let blocked = std::mem::take(&mut self.blocked);
            let mut searched = Searched { blocked, not_judged: self.not_judged, ..Searched::default() };
            if !candidates.is_empty() {
                let mut trials = Trials::new(placement, successors, minimums, |_| true);
                search::search(&mut trials, candidates, self.effort, &mut searched);
            }
            return Findings::Search(searched);
        }
        if let Some(stay) = self.held.take() {
            // Pending pods that are meant for it may yet land elsewhere, and a group that grows is soon done.
            let is_passing = matches!(stay.code(), KeptCode::ReceivesPods | KeptCode::ScalingUp);
            return Findings::NextDrain((!is_passing).then_some(Err(stay)));
        }
        let Some((step, first)) = self.due_step().zip(candidates.first()) else { return Findings::NextDrain(None) };
        let taken = self.round.as_ref().map(|round| round.nodes_from_current(self.inventory)).unwrap_or_default();
        let mut trials = Trials::new(placement, successors, minimums, |node| !taken.contains(&node));
        let destinations = [step.new.clone(), trials.destinations(first)].concat();
        // Only while its new nodes are empty could they go instead, with no eviction. Else each node that can go is a gain.
        let has_begun = step.new.is_empty() || step.new.iter().any(|node| !self.inventory.nodes[*node].is_empty());
        let old: Vec<_> = candidates.iter().take(if has_begun { 1 } else { candidates.len() }).collect();
        let drained = trials.drain(&old, &destinations);
        Findings::NextDrain(Some(drained.map(|mut places| (first, places.swap_remove(0)))))
    }

    pub fn act(&self, findings: Findings, pace: &Pace<'a>, scale_down: &ScaleDown) -> Outcome {
        let inventory = self.inventory;
        let mut outcome = Outcome::default();
        let backoffs = inventory.state.consolidation.backoffs.iter().filter(|backoff| {
            inventory.now < backoff.until.plus(BACKOFF_MEMORY) && inventory.node_named(&backoff.node).is_some()
        });
        outcome.state.backoffs = backoffs.cloned().collect();
        match (findings, &self.round) {
            (Findings::Search(searched), _) => start::start(inventory, searched, pace, scale_down, &mut outcome),
            (Findings::NextDrain(next), Some(round)) => {
                let has_the_turn = scale_down.removals.iter().all(|removal| removal.moves.is_empty());
                Progress { inventory, round, pace, outcome: &mut outcome }.advance(next.filter(|_| has_the_turn))
            }
            (Findings::NextDrain(_), None) => {}
        }
        outcome.report.blocked.sort_unstable_by(|a, b| (&a.node_group, &a.node).cmp(&(&b.node_group, &b.node)));
        outcome
    }
}
