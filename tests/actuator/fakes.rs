//! One actuator's connections to the world, and the ways in which they fail.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use fastrand::Rng;
use scaleplan::actuator::Planner;
use scaleplan::kubernetes::{Activity, ConfigMap, Event, Eviction, Kubernetes, Lease, NodeIdentity, PodWrite};
use scaleplan::model::api::{Plan, Snapshot};
use scaleplan::model::k8s::well_known::DRAINING;
use scaleplan::model::k8s::well_known::{DELETION_COST, OWN_DELETION_COST};
use scaleplan::model::k8s::{Node, Pod, Taint};
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;
use tokio::time::sleep;

use crate::world::World;

pub struct Faults {
    pub dice: Rng,
    /// The actuator dies after this many more steps. A step is the moment before a write, or after it.
    pub steps_to_live: Option<usize>,
    pub kills: usize,
    /// Reads of the cloud are up to this many seconds old.
    pub most_lag: usize,
    /// Out of 100 writes to the cloud, how many lose their request, and as many their reply.
    pub loss: u8,
    /// Out of 100 lost requests, how many land after all, up to `WRITE_LIFETIME` later.
    pub lateness: u8,
    /// The next write to the cloud gets no answer, and lands after this many seconds.
    pub next_write_lands_after: Option<i64>,
    /// How many seconds a terminate's read of its group takes, and then the write.
    pub terminate_seconds: (u64, u64),
    /// How long the answer to a write takes, after the write has landed.
    pub answer_seconds: u64,
    /// The cloud accepts terminates, and nothing happens.
    pub ignores_terminates: bool,
    /// How many of the next writes are throttled.
    pub throttled_writes: u32,
    /// Why the provider knows beforehand that it would not end an instance.
    pub foreseen_refusal: Option<&'static str>,
    /// What the API server does with a nomination instead of taking it, and how often it has.
    pub refuse_nomination: Option<fn() -> Result<PodWrite>>,
    pub denies_deletion_costs: bool,
    pub refused_nominations: usize,
    pub api_is_down: bool,
    pub cloud_is_down: bool,
    pub planner_is_down: bool,
    pub hanging_group: &'static str,
    pub refusing_group: &'static str,
    pub tamper: fn(&mut Plan),
}

impl Default for Faults {
    fn default() -> Self {
        Self {
            dice: Rng::with_seed(0),
            steps_to_live: None,
            kills: 0,
            most_lag: 0,
            loss: 0,
            lateness: 0,
            next_write_lands_after: None,
            terminate_seconds: (0, 0),
            answer_seconds: 0,
            ignores_terminates: false,
            throttled_writes: 0,
            foreseen_refusal: None,
            refuse_nomination: None,
            denies_deletion_costs: false,
            refused_nominations: 0,
            api_is_down: false,
            cloud_is_down: false,
            planner_is_down: false,
            hanging_group: "",
            refusing_group: "",
            tamper: |_| {},
        }
    }
}

pub struct Link {
    world: Arc<Mutex<World>>,
    dead: AtomicBool,
    pub is_cut_off: AtomicBool,
}

impl Link {
    pub fn new(world: Arc<Mutex<World>>) -> Self {
        Self { world, dead: AtomicBool::new(false), is_cut_off: AtomicBool::new(false) }
    }

    pub fn is_dead(&self) -> bool {
        self.dead.load(Relaxed)
    }

    pub fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        act(&mut self.world.lock().unwrap())
    }

    /// A dead actuator's calls never return.
    pub async fn step(&self) {
        self.with(|world| match &mut world.faults.steps_to_live {
            Some(0) if !self.dead.swap(true, Relaxed) => {
                (world.faults.steps_to_live, world.faults.kills) = (None, world.faults.kills + 1)
            }
            Some(steps) => *steps = steps.saturating_sub(1),
            None => {}
        });
        self.travel().await;
    }

    pub async fn travel(&self) {
        sleep(Duration::from_millis(20)).await;
        if self.is_dead() {
            std::future::pending::<()>().await;
        }
    }

    async fn api<T>(&self, act: impl FnOnce(&mut World) -> Result<T>) -> Result<T> {
        self.travel().await;
        self.with(|world| {
            if world.faults.api_is_down || self.is_cut_off.load(Relaxed) { bail!("no route") } else { act(world) }
        })
    }

    async fn api_write<T>(&self, act: impl FnOnce(&mut World) -> Result<T>) -> Result<T> {
        self.step().await;
        let result = self.api(act).await;
        self.step().await;
        result
    }
}

impl World {
    pub fn note(&mut self, write: String) {
        self.writes.push((self.now(), write));
    }
}

#[async_trait]
impl Planner for Link {
    async fn plan(&self, snapshot: Arc<Snapshot>) -> Result<Plan> {
        ensure!(!self.with(|world| world.faults.planner_is_down), "connection refused");
        self.with(|world| world.plans += 1);
        let mut plan = scaleplan::plan(&snapshot)?;
        self.with(|world| world.faults.tamper)(&mut plan);
        Ok(plan)
    }
}

#[async_trait]
impl Kubernetes for Link {
    fn view(&self) -> Result<Snapshot> {
        self.with(|world| {
            ensure!(!world.faults.api_is_down, "the watch has failed");
            let budgets = world.apps.keys().filter_map(|app| {
                let status = json!({"disruptionsAllowed": world.disruptions_allowed(app)?});
                let budget = json!({"metadata": {"name": app}, "spec": {"selector": {"matchLabels": {"app": app}}}, "status": status});
                Some(Arc::new(serde_json::from_value(budget).unwrap()))
            });
            let pods = world.pods.values().map(|pod| pod.object.clone()).collect();
            let nodes = world.nodes().chain(world.other_objects.nodes.iter()).cloned().collect();
            Ok(Snapshot { pods, nodes, budgets: budgets.collect(), ..world.other_objects.clone() })
        })
    }

    fn activity(&self) -> Receiver<Activity> {
        self.with(|world| world.activity.subscribe())
    }

    async fn config_map(&self, name: &str) -> Result<Option<ConfigMap>> {
        self.api(|world| Ok(world.config_maps.get(name).cloned())).await
    }

    async fn save_config_map(&self, name: &str, config_map: &ConfigMap) -> Result<String> {
        let save = |world: &mut World| {
            ensure!(
                world.config_maps.get(name).and_then(|it| it.version.as_ref()) == config_map.version.as_ref(),
                "conflict"
            );
            ensure!(config_map.data.values().map(String::len).sum::<usize>() < 1 << 20, "too long");
            let version = world.id("version");
            world.config_maps.insert(name.into(), ConfigMap { version: Some(version.clone()), ..config_map.clone() });
            Ok(version)
        };
        if name == "scaleplan-journal" { self.api_write(save).await } else { self.api(save).await }
    }

    async fn lease(&self, _: &str) -> Result<Option<Lease>> {
        self.api(|world| Ok(world.lease.clone())).await
    }

    async fn foreign_leases(&self, _: &str) -> Result<Vec<Lease>> {
        self.api(|world| {
            Ok(world.foreign_lease.iter().map(|it| Lease { renewed: Some(world.now()), ..it.clone() }).collect())
        })
        .await
    }

    async fn save_lease(&self, _: &str, lease: &Lease) -> Result<()> {
        self.api(|world| {
            ensure!(world.lease.as_ref().and_then(|it| it.version.as_ref()) == lease.version.as_ref(), "conflict");
            world.lease = Some(Lease { version: Some(world.id("version")), ..lease.clone() });
            Ok(())
        })
        .await
    }

    async fn emit(&self, event: &Event) -> Result<()> {
        self.api(|world| {
            world.events.push(event.clone());
            Ok(())
        })
        .await
    }

    async fn node(&self, name: &str) -> Result<Option<Node>> {
        self.api(|world| Ok(world.machines.get(name).and_then(|machine| machine.node.as_deref()).cloned())).await
    }

    async fn node_identities(&self) -> Result<Vec<NodeIdentity>> {
        let identity =
            |node: &Arc<Node>| NodeIdentity { name: node.name().clone(), provider_id: node.spec.provider_id.clone() };
        self.api(|world| Ok(world.nodes().map(identity).collect())).await
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>> {
        self.api(|world| {
            Ok(world.pods.values().map(|pod| &*pod.object).filter(|pod| pod.spec.node_name == node).cloned().collect())
        })
        .await
    }

    async fn set_taint(&self, node: &Node, taint: &Taint, is_wanted: bool) -> Result<()> {
        self.api_write(|world| {
            if taint.key == DRAINING {
                world.note(format!("{} {}", if is_wanted { "taint" } else { "give back" }, node.name()));
            }
            if let Some(node) = world.machines.get_mut(node.name().as_str()).and_then(|machine| machine.node.as_mut()) {
                let taints = &mut Arc::make_mut(node).spec.taints;
                taints.retain(|other| other.key != taint.key);
                taints.extend(is_wanted.then(|| taint.clone()));
            }
            Ok(())
        })
        .await
    }

    async fn nominate(&self, pod: &Pod, node: Option<&str>) -> Result<PodWrite> {
        self.api_write(|world| {
            if let Some(refuse) = world.faults.refuse_nomination {
                world.faults.refused_nominations += 1;
                return refuse();
            }
            let name = pod.metadata.name.as_str();
            let live = world.pods.get(name).map(|pod| &pod.object);
            if live.is_none_or(|live| live.is_bound() || live.nomination() != pod.actuators_nomination()) {
                return Ok(PodWrite::PodChanged);
            }
            let (now, live, value) = (world.now(), world.pod_mut(name), node.unwrap_or_default());
            (live.is_nominated_by_actuator, live.status.nominated_node) = (node.is_some(), value.into());
            world.nominations.extend(node.map(|node| (name.into(), node.into(), now)));
            world.activity.send_modify(|activity| activity.changes += 1);
            Ok(PodWrite::Written)
        })
        .await
    }

    async fn set_deletion_cost(&self, pod: &Pod, cost: Option<i32>) -> Result<PodWrite> {
        self.api_write(|world| {
            world.cost_writes += 1;
            if world.faults.denies_deletion_costs {
                return Ok(PodWrite::Forbidden("403".into()));
            } else if !world.pods.contains_key(pod.metadata.name.as_str()) {
                return Ok(PodWrite::PodChanged);
            }
            let annotations = &mut world.pod_mut(&pod.metadata.name).metadata.annotations.0;
            let keys = [DELETION_COST, OWN_DELETION_COST];
            let others = annotations.entries().filter(|(key, _)| !keys.contains(&key.as_str()));
            let own = cost.into_iter().flat_map(|cost| keys.map(|key| (key.into(), cost.to_string().into())));
            *annotations = others.chain(own).collect();
            world.activity.send_modify(|activity| activity.changes += 1);
            Ok(PodWrite::Written)
        })
        .await
    }

    async fn set_status(&self, object: &Value) -> Result<()> {
        self.api(|world| {
            world.statuses.push(object.clone());
            Ok(())
        })
        .await
    }

    async fn evict(&self, pod: &Pod, grace_seconds: i64) -> Result<Eviction> {
        self.api_write(|world| {
            let name = pod.metadata.name.as_str();
            let Some(app) = world.pods.get(name).map(|pod| pod.app) else { return Ok(Eviction::Accepted) };
            if world.disruptions_allowed(app) == Some(0) {
                return Ok(Eviction::Refused("it would violate the pod's disruption budget".into()));
            }
            world.note(format!("evict {name} with {grace_seconds} s"));
            let deadline = world.now().plus(grace_seconds);
            Arc::make_mut(&mut world.pods.get_mut(name).unwrap().object).metadata.deleted = Some(deadline);
            Ok(Eviction::Accepted)
        })
        .await
    }
}
