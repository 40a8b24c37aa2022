//! Plays a burst through the real planner, a model of the scheduler and a model of a cloud, in simulated time.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use scaleplan::Snapshot;
use scaleplan::model::well_known::HOSTNAME;
use scaleplan::model::{Instance, Node, Plan, TemplateReport, Text, Time};

use super::scheduler::Scheduler;

const BOOT: f64 = 60.0;
/// When the actuator would look again: after a resize, once the scheduler rests, and at the latest.
const AFTER_RESIZE: f64 = 12.0;
const AFTER_ARRIVALS: f64 = 2.0;
const SCAN_INTERVAL: f64 = 10.0;

#[derive(Clone, Copy, Debug)]
pub enum Boots {
    /// Group after group, 50 nodes a second.
    Together,
    /// At random over 30 s.
    Scattered,
}

#[derive(Default)]
pub struct Outcome {
    pub hourly_cost: f64,
    pub last_bound: f64,
    pub mean_wait: f64,
    pub rounds: usize,
}

struct Launch {
    joins_at: f64,
    round: usize,
    group: usize,
    template: Arc<TemplateReport>,
}

struct Run {
    snapshot: Snapshot,
    boots: Boots,
    rng: Rng,
    seconds: f64,
    /// The next to join is the last.
    launches: Vec<Launch>,
    /// By node: how many boots, one after the other, its pods waited for.
    rounds: Vec<usize>,
    outcome: Outcome,
}

/// The snapshot has pending pods, in the order of their creation, and empty groups.
pub fn play(snapshot: &Snapshot, boots: Boots, seed: u64) -> Result<Outcome> {
    let mut rng = Rng::with_seed(seed);
    let (mut scheduler, seconds_per_pod) =
        (Scheduler::new(snapshot.pods.each(), rng.fork()), 0.001 * 8f64.powf(rng.f64()));
    let (launches, rounds, outcome) = Default::default();
    let mut run = Run { snapshot: snapshot.clone(), boots, rng, seconds: 0.0, launches, rounds, outcome };
    for pod in run.snapshot.pods.iter_mut() {
        Arc::make_mut(pod).metadata.created.get_or_insert(Time::UNIX_EPOCH.plus(-5));
    }
    let (mut pending, mut next_scan, mut next_rest) = (snapshot.pods.len(), 0.0, f64::INFINITY);
    while pending > 0 {
        ensure!(run.seconds < 20.0 * BOOT, "{pending} pods stay pending");
        let next_join = run.launches.last().map_or(f64::INFINITY, |launch| launch.joins_at);
        if run.seconds >= next_rest.min(next_scan) {
            let has_resized = run.scan()?;
            // While nothing changes, the plan would not either.
            let next_change = if next_rest.is_finite() { run.seconds } else { next_join.min(run.seconds + BOOT) };
            next_scan =
                if has_resized { run.seconds + AFTER_RESIZE } else { next_change + run.rng.f64() * SCAN_INTERVAL };
            next_rest = f64::INFINITY;
        } else if let Some(launch) = run.launches.pop_if(|launch| launch.joins_at <= run.seconds) {
            scheduler.add_node(&launch.template.allocatable, &launch.template.labels);
            run.join(&launch);
            next_rest = run.seconds + AFTER_ARRIVALS;
        } else if scheduler.is_idle() {
            run.seconds = next_join.min(next_scan).min(next_rest);
        } else {
            run.seconds += seconds_per_pod;
            if let Some((pod, node)) = scheduler.step() {
                run.bind(pod, node);
                (pending, next_rest) = (pending - 1, run.seconds + AFTER_ARRIVALS);
            }
        }
    }
    Ok(run.outcome)
}

impl Run {
    fn now(&self) -> Option<Time> {
        Some(Time::from_unix_millis((self.seconds * 1000.0) as i64))
    }

    fn scan(&mut self) -> Result<bool> {
        self.snapshot.now = self.now();
        let Plan { scale_ups, node_groups, summary, .. } = scaleplan::plan(&self.snapshot)?;
        let (round, mut delay) = (1 + self.rounds.iter().max().unwrap_or(&0), 0.0);
        self.outcome.hourly_cost += summary.added_hourly_cost;
        let mut scale_ups: Vec<_> = scale_ups.iter().collect();
        self.rng.shuffle(&mut scale_ups);
        for scale_up in &scale_ups {
            let report = node_groups.iter().find(|it| it.name == scale_up.node_group);
            let template = Arc::new(report.and_then(|it| it.template.clone()).context("no template")?);
            let group = self.snapshot.node_groups.iter().position(|it| it.name == scale_up.node_group);
            let group = group.context("no such group")?;
            let spec = &mut self.snapshot.node_groups[group];
            (spec.target_size, spec.resized_at) = (Some(scale_up.to), self.snapshot.now);
            for _ in &scale_up.nodes {
                delay = match self.boots {
                    Boots::Together => delay + 0.02,
                    Boots::Scattered => 30.0 * self.rng.f64(),
                };
                self.launches.push(Launch {
                    joins_at: self.seconds + BOOT + delay,
                    round,
                    group,
                    template: template.clone(),
                });
            }
        }
        self.launches.sort_by(|a, b| b.joins_at.total_cmp(&a.joins_at));
        Ok(!scale_ups.is_empty())
    }

    fn join(&mut self, launch: &Launch) {
        let (mut node, name) = (Node::default(), Text::from(format!("node-{}", self.rounds.len())));
        (node.metadata.name, node.metadata.created) = (name.clone(), self.now());
        node.metadata.labels = launch.template.labels.with([(HOSTNAME.into(), name.clone())]);
        node.status.allocatable = launch.template.allocatable.clone();
        self.snapshot.nodes.push(Arc::new(node));
        self.snapshot.node_groups[launch.group].instances.push(Instance { node_name: name, ..Instance::default() });
        self.rounds.push(launch.round);
    }

    fn bind(&mut self, pod: usize, node: usize) {
        Arc::make_mut(&mut self.snapshot.pods[pod]).spec.node_name = self.snapshot.nodes[node].name().clone();
        self.outcome.last_bound = self.seconds;
        self.outcome.mean_wait += self.seconds / self.snapshot.pods.len() as f64;
        self.outcome.rounds = self.outcome.rounds.max(self.rounds[node]);
    }
}
