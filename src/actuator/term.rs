//! The state of one unbroken stretch of leadership. Dropping it ends its tasks; the journal has what must outlast it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::Context;
use super::drain::{Abort, Drain};
use super::journal::Store;
use super::remove::Termination;
use super::resize::{Announcement, Resize};
use crate::cloud::WriteError;
use crate::model::Text;

pub enum Done {
    Resize(Box<Resize>, Result<(), WriteError>),
    Drain(Drain, Result<(), Abort>),
    Termination(Box<Termination>, Result<(), WriteError>),
    GivenBack(Text),
}

pub struct Term {
    pub number: u64,
    pub context: Arc<Context>,
    pub store: Store,
    pub tasks: JoinSet<Done>,
    /// Groups with a write under way.
    pub resizing: HashSet<Text>,
    pub terminating: HashSet<Text>,
    /// Nodes that a task or the queue has in hand.
    pub removing: HashSet<Text>,
    pub terminations: Vec<Termination>,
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
            resizing: HashSet::default(),
            terminating: HashSet::default(),
            removing: HashSet::default(),
            terminations: Vec::new(),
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
            Done::GivenBack(node) => _ = self.removing.remove(&node),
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

    pub fn is_idle(&self) -> bool {
        let is_settled = |record: &super::journal::GroupRecord| record.write.is_none() && record.ending.is_empty();
        self.tasks.is_empty() && self.terminations.is_empty() && self.store.journal.groups.values().all(is_settled)
    }

    /// For a line that holds for cycle after cycle.
    pub fn log_once(&mut self, line: String) {
        if !self.logged.iter().any(|lines| lines.contains(&line)) {
            tracing::info!("{line}");
        }
        self.logged[0].insert(line);
    }

    pub fn begin_cycle(&mut self) {
        self.logged = [HashSet::default(), std::mem::take(&mut self.logged[0])];
    }
}
