//! The state of one unbroken stretch of leadership. Dropping it ends its tasks; the journal has what must outlast it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::Context;
use super::drain::{Abort, Drain};
use super::journal::{GroupRecord, Store};
use super::observe::Observed;
use super::resize::{Announcement, Resize};
use super::terminate::Termination;
use crate::cloud::WriteError;
use crate::model::Text;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub enum Done {
    Resize(Box<Resize>, Result<(), WriteError>),
    Drain(Drain, Result<(), Abort>),
    Termination(Box<Termination>, Result<(), WriteError>),
    Taint(Text, Result<()>),
}

pub struct Term {
    pub number: u64,
    pub context: Arc<Context>,
    pub store: Store,
    pub tasks: JoinSet<Done>,
    /// As the last plan saw them.
    pub groups: Arc<[Observed]>,
    /// Groups that a task is writing to, or is about to.
    pub writing: HashSet<Text>,
    /// Nodes that a task or the queue has in hand.
    pub removing: HashSet<Text>,
    pub terminations: Vec<Termination>,
    /// By instance, node or group: when a write to it last failed that no timer or backoff holds back.
    failures: HashMap<Text, Instant>,
    pub announcements: HashMap<Text, Announcement>,
    /// The count of each group's failure that has been reported.
    pub failures_told: HashMap<Text, u32>,
    /// Lines logged in this cycle and the last.
    logged: [HashSet<String>; 2],
}

impl Term {
    pub async fn begin(context: &Arc<Context>, number: u64) -> Result<Self> {
        Ok(Self {
            number,
            store: Store::load(&*context.cluster).await?,
            context: context.clone(),
            tasks: JoinSet::new(),
            groups: Arc::default(),
            writing: HashSet::default(),
            removing: HashSet::default(),
            terminations: Vec::new(),
            failures: HashMap::default(),
            announcements: HashMap::default(),
            failures_told: HashMap::default(),
            logged: Default::default(),
        })
    }

    pub fn spawn(&mut self, span: tracing::Span, task: impl Future<Output = Done> + Send + 'static) {
        self.tasks.spawn(task.instrument(span));
    }

    pub fn finish(&mut self, done: Done) {
        let context = self.context.clone();
        match done {
            Done::Resize(resize, result) => self.finish_resize(&context, *resize, result),
            Done::Drain(drain, result) => self.finish_drain(&context, drain, result),
            Done::Termination(termination, result) => self.finish_termination(&context, *termination, result),
            Done::Taint(node, result) => self.finish_taint(&node, result),
        }
    }

    /// Saves the journal, and only then sends what it announces. After an error the term must end.
    pub async fn commit(&mut self, resizes: Vec<Resize>) -> Result<()> {
        let context = self.context.clone();
        if context.flags.dry_run {
            return Ok(());
        }
        let terminations = self.choose_terminations(&context);
        ensure!(context.leadership.term() == Ok(self.number), "the Lease was lost");
        self.store.save(&*context.cluster).await?;
        resizes.into_iter().for_each(|resize| self.send_resize(resize));
        terminations.into_iter().for_each(|termination| self.send_termination(termination));
        Ok(())
    }

    /// A group has one write at a time, and one whose fate is unknown counts as under way.
    pub fn is_free(&self, group: &Text) -> bool {
        !self.writing.contains(group) && !self.has_write_in_doubt(group)
    }

    /// Apart from one whose answer a task still waits for.
    pub fn has_write_in_doubt(&self, group: &Text) -> bool {
        let record = self.store.journal.groups.get(group);
        !self.writing.contains(group) && record.is_some_and(|record| record.write_in_doubt_since().is_some())
    }

    pub fn could_lose_a_machine(&self) -> bool {
        self.store.journal.groups.values().any(|record| record.unanswered.is_some() || !record.ending.is_empty())
    }

    pub fn note_failure(&mut self, subject: &Text) {
        self.failures.retain(|_, at| at.elapsed() < PAUSE_AFTER_FAILURE);
        self.failures.insert(subject.clone(), Instant::now());
    }

    pub fn failed_lately(&self, subject: &Text) -> bool {
        self.failures.get(subject).is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE)
    }

    pub fn is_idle(&self) -> bool {
        let is_settled =
            |record: &GroupRecord| record.write.is_none() && record.unanswered.is_none() && record.ending.is_empty();
        self.tasks.is_empty() && self.terminations.is_empty() && self.store.journal.groups.values().all(is_settled)
    }

    /// For a line that holds for cycle after cycle.
    pub fn log_once(&mut self, line: String) {
        if !self.logged.iter().any(|lines| lines.contains(&line)) {
            tracing::info!("{line}");
        }
        self.logged[0].insert(line);
    }

    pub fn begin_cycle(&mut self, groups: Arc<[Observed]>) {
        self.groups = groups;
        self.logged = [HashSet::default(), std::mem::take(&mut self.logged[0])];
    }
}
