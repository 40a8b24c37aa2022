//! The state of one unbroken stretch of leadership. Dropping it ends its tasks; the journal has what must outlast it.

use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::ledger::{Decided, Ledger};
use super::removal::{self, Removals};
use super::reservations::Reservations;
use super::resize::{self, Resizes};
use super::rounds;
use super::soft_taints::SoftTaints;
use crate::actuator::context::Context;
use crate::actuator::journal::{GroupRecord, Journal};
use crate::actuator::objections::Review;
use crate::actuator::observe::ReconciledGroup;
use crate::model::Text;
use crate::model::api::{KeptCode, Plan, Snapshot};

pub struct Term {
    ledger: Ledger,
    resizes: Resizes,
    removals: Removals,
    soft_taints: SoftTaints,
    reservations: Reservations,
    /// What the last plan was made for.
    last_snapshot: Option<Arc<Snapshot>>,
}

/// A task has ended.
pub enum Done {
    Resize(resize::Answer),
    Removal(removal::Step),
    Panicked,
}

/// What came of a plan.
pub struct Applied {
    /// By group: why its scale-up is not made now.
    pub held: HashMap<Text, String>,
    /// The groups that are about to grow, with their new targets.
    pub raised: Vec<(Text, i64)>,
    /// It starts a resize or a drain.
    pub has_effect: bool,
}

impl Term {
    pub async fn begin(context: &Arc<Context>, number: u64) -> Result<Self> {
        let ledger = Ledger::load(context, number).await?;
        Ok(Self {
            ledger,
            resizes: Resizes::default(),
            removals: Removals::default(),
            soft_taints: SoftTaints::default(),
            reservations: Reservations::default(),
            last_snapshot: None,
        })
    }

    pub fn number(&self) -> u64 {
        self.ledger.term
    }

    pub fn journal(&self) -> &Journal {
        self.ledger.journal()
    }

    pub fn journal_mut(&mut self) -> &mut Journal {
        self.ledger.journal_mut()
    }

    pub fn last_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.last_snapshot.clone()
    }

    pub fn removing(&self) -> HashSet<Text> {
        self.removals.nodes()
    }

    /// Call after a read of the cloud has been entered in the journal.
    pub fn note_read(&mut self) {
        self.resizes.announce_those_seen(&self.ledger);
    }

    /// Starts the plan's drains, and journals its writes to the cloud. [`Self::commit`] sends those.
    pub fn apply(
        &mut self,
        groups: &[ReconciledGroup],
        snapshot: &Arc<Snapshot>,
        plan: &Plan,
        gathered_at: Instant,
    ) -> Applied {
        let decided = Decided { groups, snapshot, plan };
        let ledger = &mut self.ledger;
        ledger.begin_cycle();
        self.last_snapshot = Some(snapshot.clone());

        self.removals.correct_taints(ledger, decided);
        self.soft_taints.correct(ledger, decided);
        self.reservations.report(ledger, decided);
        let review = Arc::new(Review::new(gathered_at, &self.removals.nodes(), snapshot, plan));
        ledger.context.objections.publish(review.clone());
        let held = self.resizes.choose(ledger, decided, &review.needless_growth);
        remember(ledger.journal_mut(), plan);
        rounds::remember(ledger, decided, &held);
        let has_started_drains = self.removals.start_drains(ledger, decided);
        self.removals.queue_unregistered(ledger, decided);
        Applied { held, raised: self.resizes.raises(), has_effect: has_started_drains || self.resizes.has_first_try() }
    }

    /// Saves the journal, and only then sends what it announces. After an error the term must end.
    pub async fn commit(&mut self) -> Result<()> {
        if self.ledger.context.flags.dry_run {
            return Ok(());
        }
        let groups = self.last_snapshot.as_ref().map_or(&[][..], |snapshot| &snapshot.node_groups);
        self.removals.journal_due_terminations(&mut self.ledger, groups);
        self.ledger.save().await?;
        self.resizes.send_journalled(&self.ledger);
        self.removals.send_journalled(&self.ledger);
        Ok(())
    }

    /// Waits for a task to end. Safe to cancel.
    pub async fn next_done(&mut self) -> Done {
        tokio::select! {
            biased;
            Some(answer) = self.resizes.next_answer() => answer.map_or(Done::Panicked, Done::Resize),
            Some(step) = self.removals.next_step() => step.map_or(Done::Panicked, Done::Removal),
            else => std::future::pending().await,
        }
    }

    /// Enters the task's result in the journal, and commits. After an error the term must end.
    pub async fn finish(&mut self, done: Done) -> Result<()> {
        match done {
            Done::Resize(answer) => self.resizes.finish(&mut self.ledger, answer),
            Done::Removal(step) => self.removals.finish(&mut self.ledger, step),
            Done::Panicked => anyhow::bail!("a task has panicked"),
        }
        self.commit().await
    }

    /// A write that may still land could end an instance that is booting.
    pub fn could_lose_an_instance(&self) -> bool {
        self.journal().groups.values().any(|record| record.unanswered.is_some() || !record.ending.is_empty())
    }

    pub fn is_idle(&self) -> bool {
        let is_settled =
            |record: &GroupRecord| record.write.is_none() && record.unanswered.is_none() && record.ending.is_empty();
        self.journal().consolidation.round.is_none()
            && self.resizes.is_idle()
            && self.removals.is_idle()
            && self.journal().groups.values().all(is_settled)
    }
}

/// Journals what the planner needs to be told again.
fn remember(journal: &mut Journal, plan: &Plan) {
    // A node that is draining keeps its timer, so that an interrupted drain starts again without a new wait.
    let leaving = plan.scale_down.kept.iter().filter(|kept| kept.code == KeptCode::Leaving);
    let leaving = leaving.filter_map(|kept| Some((kept.node.as_str(), journal.unneeded_since.get(&kept.node)?)));
    let unneeded = plan.scale_down.unneeded.iter().map(|it| (it.node.as_str(), it.since));
    journal.unneeded_since = unneeded.chain(leaving).collect();
    journal.bought_in_vain.clone_from(&plan.bought_in_vain);
    for report in &plan.node_groups {
        journal.groups.entry(report.name.clone()).and_modify(|record| record.join_failed_at = report.join_failed_at);
    }
}
