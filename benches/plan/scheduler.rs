//! A model of kube-scheduler for the generated pods. It shares no code with the planner's own replay.

use std::collections::{HashMap, VecDeque};

use fastrand::Rng;
use scaleplan::model::well_known::ZONE;
use scaleplan::model::{Labels, Pod, ResourceList, Text};

type Amounts = [i64; 4];

fn amounts(list: &ResourceList) -> Amounts {
    ["cpu", "memory", "nvidia.com/gpu", "pods"].map(|name| list.get(name).map_or(0, |amount| amount.millis()))
}

struct Waiting {
    index: usize,
    needs: Amounts,
    app: Text,
    zone: Option<Text>,
    /// Over zones, with a skew of 1, among the app's pods.
    spreads: bool,
    /// No two of the app's pods on a node.
    keeps_apart: bool,
}

struct Host {
    size: Amounts,
    free: Amounts,
    zone: Text,
    apps: Vec<Text>,
}

pub struct Scheduler {
    active: VecDeque<Waiting>,
    refused: Vec<Waiting>,
    hosts: Vec<Host>,
    /// By zone, then by app.
    counts: HashMap<Text, HashMap<Text, usize>>,
    rng: Rng,
}

impl Scheduler {
    /// The queue keeps the pods' order, but may start anywhere: the scheduler has been going round it.
    pub fn new<'a>(pods: impl Iterator<Item = &'a Pod>, mut rng: Rng) -> Self {
        let waiting = |(index, pod): (usize, &Pod)| {
            let [cpu, memory, gpus, _] = amounts(&pod.spec.containers[0].resources.requests);
            Waiting {
                index,
                needs: [cpu, memory, gpus, 1000],
                app: pod.metadata.labels.get("app").cloned().unwrap_or_default(),
                zone: pod.spec.node_selector.get(ZONE).cloned(),
                spreads: !pod.spec.spread.is_empty(),
                keeps_apart: pod.spec.affinity.is_some(),
            }
        };
        let mut refused: Vec<_> = pods.enumerate().map(waiting).collect();
        let turn = if rng.bool() { 0 } else { rng.usize(..refused.len()) };
        refused.rotate_left(turn);
        Self { active: VecDeque::new(), refused, hosts: Vec::new(), counts: HashMap::new(), rng }
    }

    pub fn is_idle(&self) -> bool {
        self.active.is_empty()
    }

    pub fn add_node(&mut self, allocatable: &ResourceList, labels: &Labels) {
        let (size, zone) = (amounts(allocatable), labels.get(ZONE).cloned().unwrap_or_default());
        self.counts.entry(zone.clone()).or_default();
        self.hosts.push(Host { size, free: size, zone, apps: Vec::new() });
        self.active.extend(self.refused.drain(..));
    }

    /// Tries the next pod. Returns its index and its node's, if it found one.
    pub fn step(&mut self) -> Option<(usize, usize)> {
        let pod = self.active.pop_front()?;
        let count = |zone: &Text| self.counts[zone].get(&pod.app).copied().unwrap_or(0);
        let least = if pod.spreads { self.counts.keys().map(count).min() } else { None };
        let fits = |host: &Host| {
            pod.needs.iter().zip(&host.free).all(|(needs, free)| needs <= free)
                && pod.zone.as_ref().is_none_or(|zone| *zone == host.zone)
                && least.is_none_or(|least| count(&host.zone) == least)
                && !(pod.keeps_apart && host.apps.contains(&pod.app))
        };
        let feasible = self.hosts.iter().enumerate().filter(|(_, host)| fits(host));
        let Some((node, _)) = feasible.max_by_key(|(_, host)| (score(host, &pod.needs), self.rng.u32(..))) else {
            self.refused.push(pod);
            return None;
        };
        let host = &mut self.hosts[node];
        host.free.iter_mut().zip(pod.needs).for_each(|(free, needs)| *free -= needs);
        host.apps.push(pod.app.clone());
        *self.counts.entry(host.zone.clone()).or_default().entry(pod.app.clone()).or_default() += 1;
        if pod.spreads {
            self.active.extend(self.refused.extract_if(.., |other| other.app == pod.app));
        }
        Some((pod.index, node))
    }
}

/// Least allocated plus balanced allocation, each rounded down to a whole percent.
fn score(host: &Host, needs: &Amounts) -> i64 {
    let [cpu, memory] = [0, 1].map(|it| 100.0 * (host.free[it] - needs[it]) as f64 / host.size[it] as f64);
    (cpu as i64 + memory as i64) / 2 + (100.0 - (cpu - memory).abs() / 2.0) as i64
}
