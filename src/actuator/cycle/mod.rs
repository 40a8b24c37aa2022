//! The loop: gather, ask, deliver.

mod cloud_reads;
mod last_plan;
mod notices;
mod schedule;
mod steerer;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::watch::Sender;
use tokio::time::Instant;
use tracing::{Instrument, info_span};

pub use cloud_reads::BUSY_MAX_AGE;

use super::act::{Done, Term};
use super::context::Context;
use super::observe::controls::{Controls, SETTINGS};
use super::report::history::Decision;
use super::report::reporter::Reporter;
use super::report::status::Status;
use crate::kubernetes::watch::NotCurrent;
use crate::model::api::{InvalidSnapshot, Snapshot};
use cloud_reads::{CloudReads, Reads};
use last_plan::LastPlan;
use schedule::Schedule;
use steerer::Steerer;

/// The longest wait for the next cycle after a write to the cloud, so that a failed launch shows soon, or after a cycle fails.
const RECHECK_DELAY: Duration = Duration::from_secs(2);
/// While the loop makes no plan, a drain stands still. After this long its node is given back.
const LONGEST_STALL_OF_DRAINS: Duration = Duration::from_secs(60);
const STANDBY_POLL: Duration = Duration::from_millis(500);

/// Why a cycle changed nothing.
enum Stall {
    Kubernetes(anyhow::Error),
    Cloud(anyhow::Error),
    Planner(anyhow::Error),
}

pub struct Loop {
    context: Arc<Context>,
    reporter: Reporter,
    schedule: Schedule,
    /// `None` on a standby, and after a failure that only a fresh start from the journal can make good.
    term: Option<Term>,
    cloud: CloudReads,
    last_plan: Option<LastPlan>,
    steerer: Steerer,
    /// A cycle has worked since the start.
    has_run: bool,
}

impl Loop {
    pub fn new(context: Arc<Context>, status: Sender<Status>) -> Self {
        Self {
            schedule: Schedule::new(context.cluster.activity()),
            reporter: Reporter::new(context.clone(), status),
            context,
            term: None,
            cloud: CloudReads::default(),
            last_plan: None,
            steerer: Steerer::new(),
            has_run: false,
        }
    }

    pub async fn run(&mut self) {
        let context = self.context.clone();
        let news = Notify::new();
        // To read the queue is to hide its messages, which a dry run must not do.
        let listens = context.flags.interruption_queue().is_some() && !context.flags.dry_run;
        tokio::select! {
            biased;
            () = notices::listen(&context, &news), if listens => {}
            () = self.run_cycles(&news) => {}
        }
    }

    async fn run_cycles(&mut self, news: &Notify) {
        loop {
            let Some(term) = &mut self.term else {
                self.schedule.wait().await;
                self.tick().await;
                continue;
            };
            tokio::select! {
                biased;
                done = term.next_done() => self.finish_task(done).await,
                () = news.notified() => {
                    self.cloud.forget();
                    self.schedule.run_within(Duration::ZERO);
                }
                () = self.schedule.wait() => self.tick().await,
                () = self.steerer.wait(&self.context) => self.steerer.steer(&self.context, term).await,
            }
        }
    }

    async fn finish_task(&mut self, done: Done) {
        if !matches!(done, Done::Cluster(_)) {
            self.cloud.forget();
            self.schedule.run_within(RECHECK_DELAY);
        }
        let Some(mut term) = self.term.take() else { return };
        match term.finish(done).await {
            Ok(()) => self.term = Some(term),
            Err(error) => self.reporter.obstacle(Some(format!("{error:#}"))),
        }
    }

    /// Runs a cycle if this replica leads, and keeps the books on how that went.
    async fn tick(&mut self) {
        let context = self.context.clone();
        let began = Instant::now();
        let changes = self.schedule.reset(context.flags.scan_interval);
        context.loop_state().last_run = began;
        let number = match context.leadership.term() {
            Ok(number) => number,
            Err(why) => return self.stand_by(&why),
        };
        context.metrics.record_activity("main", context.now());
        match self.cycle(number, changes).instrument(info_span!("cycle")).await {
            Ok(obstacle) => {
                self.has_run = true;
                context.loop_state().failing_since = None;
                self.reporter.cycle(obstacle);
            }
            Err(stall) => self.note_stall(stall, began).await,
        }
        context.metrics.record_duration("main", began.elapsed());
    }

    fn stand_by(&mut self, why: &str) {
        self.term = None;
        self.last_plan = None;
        self.context.loop_state().failing_since = None;
        self.context.metrics.record_standing_by();
        self.schedule.run_within(STANDBY_POLL);
        let line = format!("standing by: {why}");
        match self.context.leadership.is_waiting_its_turn() {
            true => self.reporter.wait(line),
            false => self.reporter.obstacle(Some(line)),
        }
    }

    async fn note_stall(&mut self, stall: Stall, began: Instant) {
        let since = *self.context.loop_state().failing_since.get_or_insert(began);
        self.context.loop_state().is_stalled = true;
        if let Some((term, last)) = self.term.as_ref().zip(self.last_plan.as_ref())
            && since.elapsed() >= LONGEST_STALL_OF_DRAINS
            && term.give_nodes_back(&last.decision).await
        {
            self.last_plan = None;
        }
        // A cloud that fails is often throttling, and is not asked again early.
        if !matches!(stall, Stall::Cloud(_)) {
            self.schedule.run_within(RECHECK_DELAY);
        }
        let (kind, error) = match stall {
            Stall::Kubernetes(error) => ("apiCallError", error),
            Stall::Cloud(error) => ("cloudProviderError", error),
            Stall::Planner(error) => ("internalError", error),
        };
        if !self.has_run && matches!(error.downcast_ref(), Some(NotCurrent::Listing(_))) {
            return self.reporter.wait(format!("starting: {error}"));
        }
        self.context.metrics.count_error(kind);
        self.reporter.obstacle(Some(format!("changing nothing: {error:#}")));
    }

    /// Returns what keeps the actuator from working in full, if anything does.
    async fn cycle(&mut self, number: u64, changes: u64) -> Result<Option<String>, Stall> {
        let mut term = match self.term.take().filter(|term| term.number() == number) {
            Some(term) => term,
            None => {
                self.last_plan = None;
                self.steerer.reads = None;
                Term::begin(&self.context, number).await.map_err(Stall::Kubernetes)?
            }
        };
        let planned = match self.gather(&mut term).instrument(info_span!("gather")).await {
            Ok(snapshot) => self.ask(&mut term, snapshot, changes).await,
            Err(stall) => Err(stall),
        };
        if let Ok(Some(last)) = &planned {
            let Decision { snapshot, plan } = &last.decision;
            self.context.steering.adopt(snapshot, plan, number);
            term.deliver(&last.decision).instrument(info_span!("apply")).await.map_err(Stall::Kubernetes)?;
            self.reporter.plan(&last.decision);
            if let Some(delay) = last.next_step_within().filter(|_| !self.context.flags.dry_run) {
                self.schedule.hurry(delay);
            }
        }
        self.schedule.guards_new_nodes = term.could_lose_an_instance();
        self.term = Some(term);
        self.last_plan = planned?.or(self.last_plan.take());
        let controls = self.steerer.reads.as_ref().map(|reads| &reads.controls);
        Ok(controls.and_then(|it| it.paused.then(|| format!("paused by ConfigMap {SETTINGS}")).or(it.problem.clone())))
    }

    async fn gather(&mut self, term: &mut Term) -> Result<Snapshot, Stall> {
        let context = &*self.context;
        let began = Instant::now();
        let has_demand = context.cluster.view().map(|view| has_waiting_demand(&view)).map_err(Stall::Kubernetes)?;
        let could_act = has_demand || self.last_plan.as_ref().is_some_and(LastPlan::could_remove);
        let mut reading = pin!(async {
            let cloud = self.cloud.read(context, could_act).await.map_err(Stall::Cloud)?;
            let controls = Controls::read(&*context.cluster, &context.flags).await.map_err(Stall::Kubernetes)?;
            Ok(Reads { cloud, controls })
        });
        // A slow cloud must not keep a new Node from its pods.
        let reads = loop {
            tokio::select! {
                biased;
                reads = &mut reading => break reads?,
                () = self.steerer.wait(context) => self.steerer.steer(context, term).await,
            }
        };
        let reads = self.steerer.reads.insert(reads);
        let snapshot = reads.snapshot(context, &term.journal).map_err(Stall::Kubernetes)?;
        term.observe(&snapshot);
        self.schedule.pods_wait = snapshot.pods.each().any(|pod| pod.is_pending());
        context.loop_state().is_paused = reads.controls.paused;
        if let Some(problem) = &reads.controls.problem {
            context.events.warn(context.status_subject(), "PriorityConfigMapInvalid", problem.clone());
        }
        context.metrics.record_leading(reads.controls.paused);
        context.metrics.record_duration("updateClusterState", began.elapsed());
        Ok(snapshot)
    }

    /// `None` if the last plan still holds.
    async fn ask(&self, term: &mut Term, snapshot: Snapshot, changes: u64) -> Result<Option<LastPlan>, Stall> {
        let context = &self.context;
        let is_stalled = context.loop_state().is_stalled;
        if !is_stalled && self.last_plan.as_ref().is_some_and(|last| last.still_holds(changes, &snapshot)) {
            return Ok(None);
        }
        let snapshot = Arc::new(snapshot);
        let at = Instant::now();
        let plan = context.planner.plan(snapshot.clone()).instrument(info_span!("plan")).await.map_err(|error| {
            // The next cycle goes on without it. The journal's own writes keep that safe.
            if error.downcast_ref::<InvalidSnapshot>().is_some_and(|refusal| refusal.pointer == "/state") {
                term.journal.state = Default::default();
            }
            Stall::Planner(error)
        })?;
        let took = at.elapsed();
        context.metrics.record_duration("plan", took);
        context.loop_state().is_stalled = false;
        Ok(Some(LastPlan { decision: Decision { snapshot, plan: Arc::new(plan) }, at, took, changes }))
    }
}

fn has_waiting_demand(view: &Snapshot) -> bool {
    view.pods.each().any(|pod| pod.is_pending())
        || view
            .provisioning_requests
            .each()
            .any(|request| request.is_open() && request.holding("Provisioned").is_none())
}
