//! The loop: gather, ask, apply.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::watch::Sender;
use tokio::time::Instant;
use tracing::{Instrument, info_span};

use super::clearance::Clearance;
use super::controls::Controls;
use super::gather::{Sources, gather};
use super::history::Decision;
use super::observe::Observed;
use super::resize::Resize;
use super::status::{self, Status};
use super::steering::{Basis, Turn};
use super::term::{Done, Term};
use super::wake::Alarm;
use super::{Context, narrate};
use crate::cloud::Discovered;
use crate::model::api::{KeptCode, Plan, Snapshot};
use crate::model::{Text, Time};

/// How old a group's labels and taints may be when a plan could act on them, and when none could.
pub const BUSY_PATIENCE: Duration = Duration::from_secs(15);
const IDLE_PATIENCE: Duration = Duration::from_secs(300);
/// New pods can come every second. The cloud is not asked that often: each write reads its group again anyway.
const CLOUD_READ_REUSE: Duration = Duration::from_secs(5);
/// After a write, so that a failed launch shows soon.
const SECOND_LOOK: Duration = Duration::from_secs(2);
/// With nothing pending, planning takes at most this share of the time, but is not put off past the limits.
const IDLE_SHARE: u32 = 200;
const LONGEST_REST_AFTER_CHANGE: Duration = Duration::from_secs(60);
const LONGEST_REST: Duration = Duration::from_secs(300);

/// Why a cycle changed nothing, with its kind for the errors metric.
struct Stall(&'static str, anyhow::Error);

fn of_api(error: anyhow::Error) -> Stall {
    Stall("apiCallError", error)
}

struct CloudRead {
    discovered: Arc<Discovered>,
    began: (Instant, Time),
    patience: Duration,
}

struct Gathered<'c> {
    controls: Controls,
    snapshot: Snapshot,
    observed: Vec<Observed>,
    turn: Turn<'c>,
}

/// What the last plan rested on.
struct LastPlan {
    at: Instant,
    took: Duration,
    changes: u64,
    observed: Arc<[Observed]>,
    missing_groups: Vec<Text>,
    /// It had timers running, or nodes on their way.
    is_in_motion: bool,
}

pub struct Control {
    context: Arc<Context>,
    status: Sender<Status>,
    alarm: Alarm,
    term: Option<Term>,
    cloud: Option<CloudRead>,
    last: Option<LastPlan>,
    /// The last line logged about why nothing is done.
    obstacle: Option<String>,
}

impl Control {
    pub fn new(context: Arc<Context>, status: Sender<Status>) -> Self {
        Self {
            alarm: Alarm::new(context.cluster.activity()),
            context,
            status,
            term: None,
            cloud: None,
            last: None,
            obstacle: None,
        }
    }

    pub async fn run(&mut self) {
        loop {
            let next_task = async {
                match &mut self.term {
                    Some(term) if !term.tasks.is_empty() => term.tasks.join_next().await.and_then(Result::ok),
                    _ => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                done = next_task => self.finish(done).await,
                () = self.context.clearances.wanted() => self.alarm.ring_within(Duration::ZERO),
                () = self.alarm.ring() => self.tick().await,
            }
        }
    }

    async fn finish(&mut self, done: Option<Done>) {
        self.cloud = None;
        self.alarm.ring_within(SECOND_LOOK);
        // After a task's panic or a failed save, the next term starts afresh from the journal.
        let (Some(mut term), Some(done)) = (self.term.take(), done) else { return };
        term.finish(done);
        match term.commit(Vec::new()).await {
            Ok(()) => self.term = Some(term),
            Err(error) => self.report(Some(format!("{error:#}"))),
        }
    }

    async fn tick(&mut self) {
        let (context, began) = (self.context.clone(), Instant::now());
        let changes = self.alarm.reset(context.flags.scan_interval);
        context.pulse().last_run = began;
        context.metrics.record_activity("main", (context.clock)());
        let outcome = match context.leadership.term() {
            Ok(number) => self.cycle(number, changes).instrument(info_span!("cycle")).await,
            Err(why) => {
                (self.term, self.last, context.pulse().failing_since) = (None, None, None);
                context.metrics.record_standing(false, false);
                self.alarm.ring_within(Duration::from_millis(500));
                return self.report(Some(format!("standing by: {why}")));
            }
        };
        match outcome {
            Ok(obstacle) => {
                context.pulse().failing_since = None;
                context.metrics.record_activity("autoscaling", (context.clock)());
                self.report(obstacle);
            }
            Err(Stall(kind, error)) => {
                context.pulse().failing_since.get_or_insert(began);
                context.pulse().is_stalled = true;
                context.metrics.count_error(kind);
                if kind != "cloudProviderError" {
                    self.alarm.ring_within(SECOND_LOOK);
                }
                self.report(Some(format!("changing nothing: {error:#}")));
            }
        }
        context.metrics.record_duration("main", began.elapsed());
    }

    fn report(&mut self, obstacle: Option<String>) {
        if self.obstacle != obstacle {
            match &obstacle {
                Some(why) => tracing::warn!("{why}"),
                None => tracing::info!(dry_run = self.context.flags.dry_run, "running"),
            }
            self.status.send_modify(|status| status.message = obstacle.clone().unwrap_or_default());
            self.context.history().obstacle.clone_from(&obstacle);
            self.obstacle = obstacle;
        }
    }

    /// Returns what holds the actuator back, if anything does.
    async fn cycle(&mut self, number: u64, changes: u64) -> Result<Option<String>, Stall> {
        let context = self.context.clone();
        let mut term = match self.term.take().filter(|term| term.number == number) {
            Some(term) => term,
            None => Term::begin(&context, number).await.map_err(of_api)?,
        };
        match self.decide(&mut term, changes).await {
            Ok((controls, resizes)) => {
                term.commit(resizes).instrument(info_span!("apply")).await.map_err(of_api)?;
                self.alarm.guards_new_nodes = term.could_lose_a_machine();
                self.term = Some(term);
                Ok(controls
                    .paused
                    .then(|| format!("paused by ConfigMap {}", super::controls::SETTINGS))
                    .or(controls.problem))
            }
            Err(stall) => {
                self.term = Some(term);
                Err(stall)
            }
        }
    }

    async fn decide(&mut self, term: &mut Term, changes: u64) -> Result<(Controls, Vec<Resize>), Stall> {
        let (context, gathered_at) = (self.context.clone(), Instant::now());
        let Gathered { controls, snapshot, observed, mut turn } =
            self.gather(&context, term).instrument(info_span!("gather")).await?;
        context.metrics.record_standing(true, controls.paused);
        context.pulse().paused_groups =
            observed.iter().filter(|it| it.paused.is_some()).map(|it| it.spec.name.clone()).collect();
        if let Some(problem) = &controls.problem {
            context.events.warn(context.status_subject(), "PriorityConfigMapInvalid", problem.clone());
        }
        self.alarm.pods_wait = snapshot.pods.each().any(|pod| pod.is_pending());
        if !self.alarm.pods_wait
            && term.is_idle()
            && !context.pulse().is_stalled
            && self.last.as_ref().is_some_and(|last| last.still_holds(changes, &observed, &snapshot))
        {
            return Ok((controls, Vec::new()));
        }

        let (snapshot, began) = (Arc::new(snapshot), Instant::now());
        let plan = context.planner.plan(snapshot.clone()).instrument(info_span!("plan")).await;
        let (plan, took) = (plan.map_err(|error| Stall("internalError", error))?, began.elapsed());
        context.metrics.record_duration("plan", took);
        context.pulse().is_stalled = false;
        let observed: Arc<[Observed]> = observed.into();
        term.begin_cycle(observed.clone());
        if !context.flags.dry_run {
            term.correct_taints(&observed, &snapshot);
        }
        let clearance = Arc::new(Clearance::new(gathered_at, &term.removing, &snapshot, &plan));
        context.clearances.publish(clearance.clone());
        let (resizes, held) = term.choose_resizes(&context, &observed, &snapshot, &plan, &clearance.needless_growth);
        turn.adopt(&snapshot, &plan, context.flags.steer && !controls.paused);
        turn.set_basis(Basis::new(term.number, &snapshot, &resizes, (context.clock)()));
        term.remember(&plan);
        let draining = term.removing.len();
        term.start_drains(&context, &observed, &snapshot, &plan);
        let writes = term.removing.len() > draining || resizes.iter().any(Resize::is_first_try);
        term.queue_unregistered(&context, &observed, &snapshot, &plan);
        self.publish(&snapshot, &plan, &held);
        let is_in_motion = !plan.scale_down.unneeded.is_empty()
            || plan.scale_down.kept.iter().any(|it| it.code == KeptCode::Leaving)
            || plan.summary.pending_pods > 0
            || plan.node_groups.iter().any(|group| group.upcoming > 0 || group.backoff.is_some());
        let missing_groups = snapshot.missing_groups.clone();
        context.history().record(Decision { snapshot, plan: Arc::new(plan) }, writes);
        self.last = Some(LastPlan { at: began, took, changes, observed, missing_groups, is_in_motion });
        Ok((controls, resizes))
    }

    async fn gather<'c>(&mut self, context: &'c Context, term: &mut Term) -> Result<Gathered<'c>, Stall> {
        let began = Instant::now();
        let could_act = context.cluster.view().map_err(of_api)?.pods.each().any(|pod| pod.is_pending())
            || !term.store.journal.unneeded_since.is_empty();
        let patience = if could_act { BUSY_PATIENCE } else { IDLE_PATIENCE };
        let reuse = CLOUD_READ_REUSE.min(context.flags.scan_interval / 2);
        let read = match self.cloud.take().filter(|read| read.began.0.elapsed() < reuse && read.patience <= patience) {
            Some(read) => read,
            None => {
                let began = (Instant::now(), (context.clock)());
                let discovered =
                    context.provider.groups(patience).await.map_err(|error| Stall("cloudProviderError", error))?;
                CloudRead { discovered: discovered.into(), began, patience }
            }
        };
        let (discovered, read_at) = (read.discovered.clone(), read.began.1);
        self.cloud = Some(read);
        let controls = Controls::read(&*context.cluster, &context.flags).await.map_err(of_api)?;
        let turn = context.steering.turn(term.number).await;
        // Taken after the cloud's read, so that an instance which has a Node is never seen without it.
        let view = context.cluster.view().map_err(of_api)?;

        let before = term.store.journal.clone();
        let sources = Sources {
            flags: &context.flags,
            provider: &*context.provider,
            controls: &controls,
            cloud: &discovered,
            previous: &term.groups,
            read_at,
            now: (context.clock)(),
            is_draining: &|node| term.removing.contains(node),
        };
        let (mut snapshot, observed) = gather(view, &mut term.store.journal, &sources);
        turn.recall(&mut snapshot);
        term.report_progress(&before, &snapshot);
        // A launch that fails mostly does so within seconds.
        if term.store.journal.groups.values().filter_map(|it| it.write.as_ref()).any(|it| read_at < it.at.plus(10)) {
            self.alarm.ring_within(CLOUD_READ_REUSE);
        }
        context.metrics.record_duration("updateClusterState", began.elapsed());
        Ok(Gathered { controls, snapshot, observed, turn })
    }

    fn publish(&self, snapshot: &Snapshot, plan: &Plan, held: &HashMap<&str, String>) {
        let (sections, counts) = status::sections(snapshot, plan);
        self.status.send_if_modified(|status| status.sections.replace(sections) != status.sections);
        self.context.metrics.record_plan(snapshot, plan, counts);
        narrate::narrate(&self.context, snapshot, plan, held);
    }
}

impl LastPlan {
    fn still_holds(&self, changes: u64, observed: &[Observed], snapshot: &Snapshot) -> bool {
        let could_differ = self.is_in_motion || changes != self.changes;
        let rest = if could_differ { (IDLE_SHARE * self.took).min(LONGEST_REST_AFTER_CHANGE) } else { LONGEST_REST };
        *self.observed == *observed && self.missing_groups == snapshot.missing_groups && self.at.elapsed() < rest
    }
}
