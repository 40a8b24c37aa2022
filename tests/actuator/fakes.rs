//! One actuator's connections to the world, and the ways in which they fail.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use fastrand::Rng;
use scaleplan::actuator::Planner;
use scaleplan::cloud::{CloudGroup, Permit, Provider, Rights, WriteError, check_permit, check_resize, check_terminate};
use scaleplan::cluster::{Activity, ConfigMap, Event, Eviction, Kubernetes, Lease};
use scaleplan::model::well_known::DRAINING;
use scaleplan::model::{Effect, Node, NodeGroup, Plan, Pod, Snapshot, Taint};
use serde_json::json;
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

    fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        act(&mut self.world.lock().unwrap())
    }

    /// A dead actuator's calls never return.
    async fn step(&self) {
        self.with(|world| match &mut world.faults.steps_to_live {
            Some(0) if !self.dead.swap(true, Relaxed) => {
                (world.faults.steps_to_live, world.faults.kills) = (None, world.faults.kills + 1)
            }
            Some(steps) => *steps = steps.saturating_sub(1),
            None => {}
        });
        self.travel().await;
    }

    async fn travel(&self) {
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

    async fn read_group(&self, name: &str) -> Result<NodeGroup, WriteError> {
        let groups = self.groups(Duration::ZERO).await.map_err(|error| WriteError::Unavailable(error.to_string()))?;
        Ok(groups.into_iter().find(|group| group.spec.name == name).unwrap().spec)
    }

    async fn cloud_write(
        &self,
        group: &str,
        permit: Permit<'_>,
        act: impl FnOnce(&mut World) -> Result<(), WriteError>,
    ) -> Result<(), WriteError> {
        self.step().await;
        check_permit(permit)?;
        let (roll, loss, hangs) =
            self.with(|world| (world.faults.dice.u8(..100), world.faults.loss, world.faults.hanging_group == group));
        if self.with(|world| world.faults.refusing_group == group) {
            return Err(WriteError::Refused { code: "AccessDenied".into(), message: "not allowed".into() });
        }
        let result = if hangs || roll < loss { Ok(()) } else { self.with(act) };
        self.step().await;
        if hangs || roll < 2 * loss {
            sleep(Duration::from_secs(10)).await;
            return Err(WriteError::Unknown("timed out".into()));
        }
        result
    }
}

impl World {
    fn note(&mut self, write: String) {
        self.writes.push((self.now(), write));
    }
}

#[async_trait]
impl Planner for Link {
    async fn plan(&self, snapshot: Arc<Snapshot>) -> Result<Plan> {
        ensure!(!self.with(|world| world.faults.planner_is_down), "connection refused");
        let mut plan = scaleplan::plan(&snapshot)?;
        self.with(|world| world.faults.tamper)(&mut plan);
        Ok(plan)
    }
}

#[async_trait]
impl Provider for Link {
    async fn groups(&self, _: Duration) -> Result<Vec<CloudGroup>> {
        self.travel().await;
        self.with(|world| {
            ensure!(!world.faults.cloud_is_down, "throttled");
            let age = world.faults.dice.usize(..=world.faults.most_lag);
            Ok(world.past_reads.get(age).cloned().unwrap_or_else(|| world.read_cloud()))
        })
    }

    async fn resize(&self, group: &str, from: i64, to: i64, permit: Permit<'_>) -> Result<(), WriteError> {
        check_resize(&self.read_group(group).await?, from, to)?;
        let resize = |world: &mut World| {
            world.note(format!("resize {group} to {to}"));
            world.group(group).target = to;
            Ok(())
        };
        self.cloud_write(group, permit, resize).await
    }

    async fn terminate(&self, group: &str, instance: &str, permit: Permit<'_>) -> Result<(), WriteError> {
        if !check_terminate(&self.read_group(group).await?, instance)? {
            return Ok(());
        }
        let terminate = |world: &mut World| {
            if world.wrote(&format!("terminate {instance}")) > 0 {
                world.harms.push(format!("{instance} was terminated twice"));
            }
            world.note(format!("terminate {instance}"));
            world.group(group).target -= i64::from(world.machines.contains_key(instance));
            let killed = world.lose(instance);
            world.harms.extend(killed.iter().map(|pod| format!("{pod} was killed")));
            Ok(())
        };
        self.cloud_write(group, permit, terminate).await
    }

    async fn rights(&self) -> Rights {
        Rights::default()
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
            let (pods, nodes) = (world.pods.values().map(|pod| pod.object.clone()).collect(), world.nodes().cloned().collect());
            Ok(Snapshot { pods, nodes, budgets: budgets.collect(), ..Snapshot::default() })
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

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>> {
        self.api(|world| {
            Ok(world.pods.values().map(|pod| &*pod.object).filter(|pod| pod.spec.node_name == node).cloned().collect())
        })
        .await
    }

    async fn set_draining(&self, node: &Node, draining: bool) -> Result<()> {
        self.api_write(|world| {
            world.note(format!("{} {}", if draining { "taint" } else { "give back" }, node.name()));
            if let Some(node) = world.machines.get_mut(node.name().as_str()).and_then(|machine| machine.node.as_mut()) {
                let taint = Taint { key: DRAINING.into(), effect: Effect::NoSchedule, ..Taint::default() };
                Arc::make_mut(node).spec.taints = Vec::from_iter(draining.then_some(taint));
            }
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
            world.note(format!("evict {name}"));
            let deadline = world.now().plus(grace_seconds);
            Arc::make_mut(&mut world.pods.get_mut(name).unwrap().object).metadata.deleted = Some(deadline);
            Ok(Eviction::Accepted)
        })
        .await
    }
}
