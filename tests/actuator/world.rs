//! A small cluster and cloud: a scheduler, replica sets, kubelets and node groups, moving a second at a time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use scaleplan::cloud::CloudGroup;
use scaleplan::kubernetes::{Activity, ConfigMap, Event, Lease};
use scaleplan::model::api::{LaunchError, Quirks, Snapshot};
use scaleplan::model::{Text, Time, api, k8s};
use serde_json::{Value, json};
use tokio::sync::watch::Sender;
use tokio::time::Instant;

use crate::cloud::{InFlight, WRITE_LIFETIME};
use crate::fakes::Faults;

pub const NODE_CPUS: u32 = 4;
const BOOT_SECONDS: i64 = 60;
const READY_SECONDS: i64 = 10;

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub name: &'static str,
    pub min: i64,
    pub target: i64,
    pub cost: f64,
    pub is_dry: bool,
    /// It launches nothing until it is resized, as a cloud may after a failed launch.
    pub has_given_up: bool,
    pub never_joins: bool,
    /// Its Nodes turn Ready this long after they have registered.
    pub unready_seconds: i64,
    pub is_paused: bool,
    /// Its members have scale-in protection, from their launch on.
    pub is_protected: bool,
    pub has_another_autoscaler: bool,
    /// A resize adds to its target, whatever that is when it lands.
    pub resizes_by_delta: bool,
    /// The cloud does not tell what its nodes are like.
    pub is_unreadable: bool,
    pub cluster: &'static str,
    /// Its nodes have this many CPUs fewer than it declares.
    pub missing_cpus: u32,
    /// Its machines go to these in turn, and the cloud evens them out.
    pub zones: &'static [&'static str],
}

pub fn group(name: &'static str, cost: f64) -> Group {
    Group { name, cost, ..Group::default() }
}

#[derive(Debug)]
pub struct Machine {
    pub group: &'static str,
    pub launched: Time,
    pub node: Option<Arc<k8s::Node>>,
}

#[derive(Clone, Debug, Default)]
pub struct App {
    pub replicas: usize,
    pub cpus: u32,
    /// Its disruption budget.
    pub max_unavailable: Option<usize>,
    /// Its template names this node, so its pods pass the scheduler by.
    pub node: Option<String>,
    pub grace_seconds: Option<i64>,
    /// The scheduler refuses its pods every second, for a reason that no plan can see.
    pub is_held_back: bool,
}

#[derive(Debug)]
pub struct Pod {
    pub app: &'static str,
    pub object: Arc<k8s::Pod>,
    pub bound_at: Option<Time>,
}

pub struct World {
    began: Instant,
    next_id: usize,
    pub groups: Vec<Group>,
    /// A machine's Node has its name.
    pub machines: BTreeMap<String, Machine>,
    pub apps: BTreeMap<&'static str, App>,
    pub pods: BTreeMap<String, Pod>,
    /// What the watches show besides pods, budgets and the machines' nodes.
    pub other_objects: Snapshot,
    pub missing_groups: Vec<Text>,
    pub home_cluster: &'static str,
    /// By group: instances that reads show like this, whatever their machines do.
    pub listed: Vec<(&'static str, api::Instance)>,
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub lease: Option<Lease>,
    pub foreign_lease: Option<Lease>,
    pub events: Vec<Event>,
    pub plans: usize,
    pub cost_writes: usize,
    /// Those that were written to ProvisioningRequests and CapacityBuffers.
    pub statuses: Vec<Value>,
    pub activity: Sender<Activity>,
    /// What reads of the cloud showed in the last seconds, newest first.
    pub past_reads: VecDeque<Vec<CloudGroup>>,
    pub faults: Faults,
    pub in_flight: Vec<InFlight>,
    pub terminates_begun: usize,
    /// Every write to the cloud or a node, with its time.
    pub writes: Vec<(Time, String)>,
    /// Each pod that was nominated, with the node and the time.
    pub nominations: Vec<(String, String, Time)>,
    /// What must never happen.
    pub harms: Vec<String>,
}

impl World {
    /// The groups' first machines have long been up.
    pub fn new(groups: Vec<Group>) -> Self {
        let mut world = Self {
            began: Instant::now(),
            next_id: 0,
            groups,
            machines: BTreeMap::new(),
            apps: BTreeMap::new(),
            pods: BTreeMap::new(),
            other_objects: Snapshot::default(),
            listed: Vec::new(),
            missing_groups: Vec::new(),
            home_cluster: "",
            config_maps: BTreeMap::new(),
            lease: None,
            foreign_lease: None,
            events: Vec::new(),
            plans: 0,
            cost_writes: 0,
            statuses: Vec::new(),
            activity: Sender::default(),
            past_reads: VecDeque::new(),
            faults: Faults::default(),
            in_flight: Vec::new(),
            terminates_begun: 0,
            writes: Vec::new(),
            nominations: Vec::new(),
            harms: Vec::new(),
        };
        world.launch(world.now().plus(-86_400));
        world.step();
        world
    }

    pub fn now(&self) -> Time {
        Time::from_unix_millis(1_767_600_000_000 + self.began.elapsed().as_millis() as i64)
    }

    pub fn id(&mut self, prefix: &str) -> String {
        self.next_id += 1;
        format!("{prefix}-{:04}", self.next_id)
    }

    pub fn group(&mut self, name: &str) -> &mut Group {
        self.groups.iter_mut().find(|group| group.name == name).unwrap()
    }

    pub fn targets(&self) -> Vec<i64> {
        self.groups.iter().map(|group| group.target).collect()
    }

    pub fn deploy(&mut self, name: &'static str, replicas: usize, cpus: u32) -> &mut App {
        let app = self.apps.entry(name).or_default();
        (app.replicas, app.cpus) = (replicas, cpus);
        app
    }

    pub fn all_run(&self) -> bool {
        self.apps.iter().all(|(name, app)| self.healthy(name) == app.replicas)
    }

    pub fn healthy(&self, app: &str) -> usize {
        let is_ready = |pod: &&Pod| {
            pod.object.metadata.deleted.is_none() && pod.bound_at.is_some_and(|at| self.now() >= at.plus(READY_SECONDS))
        };
        self.pods.values().filter(|pod| pod.app == app).filter(is_ready).count()
    }

    pub fn disruptions_allowed(&self, name: &str) -> Option<usize> {
        let app = &self.apps[name];
        Some((self.healthy(name) + app.max_unavailable?).saturating_sub(app.replicas))
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<k8s::Node>> {
        self.machines.values().filter_map(|machine| machine.node.as_ref())
    }

    pub fn draining(&self) -> Option<String> {
        self.nodes().find(|node| node.is_draining()).map(|node| node.name().to_string())
    }

    pub fn node_mut(&mut self, name: &str) -> &mut k8s::Node {
        Arc::make_mut(self.machines.get_mut(name).unwrap().node.as_mut().unwrap())
    }

    pub fn wrote(&self, words: &str) -> usize {
        self.writes.iter().filter(|(_, write)| write.contains(words)).count()
    }

    pub fn told(&self, reason: &str, words: &str) -> usize {
        self.events.iter().filter(|event| event.reason == reason && event.message.contains(words)).count()
    }

    pub fn describe(&self) -> String {
        format!(
            "targets {:?}, writes {:#?}, journal {:?}",
            self.targets(),
            self.writes,
            self.config_maps.get("scaleplan-journal")
        )
    }

    pub fn step(&mut self) {
        let now = self.now();
        self.land_writes();
        self.launch(now);
        let mut has_node_news = false;
        for (name, machine) in &mut self.machines {
            let group = self.groups.iter().find(|group| group.name == machine.group).unwrap();
            if machine.node.is_none() && !group.never_joins && now >= machine.launched.plus(BOOT_SECONDS) {
                // The first machines have long been up.
                let joined = if self.began.elapsed().is_zero() { machine.launched } else { now };
                let zone = name.split_once('/').map(|(zone, _)| json!({"topology.kubernetes.io/zone": zone}));
                let node = json!({
                    "metadata": {"name": name, "uid": name, "labels": zone, "creationTimestamp": joined},
                    "spec": {"providerID": name},
                    "status": {"allocatable": {"cpu": NODE_CPUS - group.missing_cpus, "memory": "16Gi", "pods": 50}},
                });
                machine.node = Some(Arc::new(serde_json::from_value(node).unwrap()));
                self.activity.send_modify(|it| (it.arrivals, it.new_nodes) = (it.arrivals + 1, it.new_nodes + 1));
                has_node_news = true;
            }
            if let Some(node) = &mut machine.node
                && group.unready_seconds > 0
                && node.is_ready() != (now >= node.created().plus(group.unready_seconds))
            {
                let conditions = json!([{"type": "Ready", "status": if node.is_ready() { "False" } else { "True" }}]);
                Arc::make_mut(node).status.conditions = serde_json::from_value(conditions).unwrap();
                has_node_news = true;
            }
        }
        self.pods.retain(|_, pod| pod.object.metadata.deleted.is_none_or(|deadline| now < deadline));
        for (name, app) in self.apps.clone() {
            let own = self.pods.iter().filter(|(_, pod)| pod.app == name && pod.object.metadata.deleted.is_none());
            let own: Vec<_> = own.map(|(name, _)| name.clone()).collect();
            own.iter().skip(app.replicas).for_each(|pod| drop(self.pods.remove(pod)));
            (own.len()..app.replicas).for_each(|_| drop(self.create_pod(name)));
        }
        self.schedule(has_node_news);
        self.activity.send_modify(|activity| activity.changes += 1);
        if self.faults.most_lag > 0 {
            self.past_reads.push_front(self.read_cloud());
            self.past_reads.truncate(self.faults.most_lag);
        }
    }

    pub fn create_pod(&mut self, app: &'static str) -> String {
        let name = self.id(app);
        let owner = json!({"kind": "ReplicaSet", "name": app, "controller": true});
        let pod = json!({
            "metadata": {"name": name, "uid": name, "labels": {"app": app}, "ownerReferences": [owner], "creationTimestamp": self.now()},
            "spec": {"terminationGracePeriodSeconds": self.apps[app].grace_seconds.unwrap_or(8), "containers": [{"resources": {"requests": {"cpu": self.apps[app].cpus}}}]},
        });
        self.pods
            .insert(name.clone(), Pod { app, object: Arc::new(serde_json::from_value(pod).unwrap()), bound_at: None });
        self.apps[app].node.clone().iter().for_each(|node| self.bind(&name, node));
        name
    }

    pub fn size(&self, group: &str) -> i64 {
        self.machines.values().filter(|machine| machine.group == group).count() as i64
    }

    fn launch(&mut self, at: Time) {
        for group in self.groups.clone() {
            if group.target < self.size(group.name) || group.target < group.min {
                self.harms.push(format!(
                    "{} has {} machines and a minimum of {}, but a target of {}",
                    group.name,
                    self.size(group.name),
                    group.min,
                    group.target
                ));
            }
            while !group.is_dry && !group.has_given_up && self.size(group.name) < group.target {
                let in_zone =
                    |zone: &&&str| self.machines.keys().filter(|name| name.starts_with(&format!("{zone}/"))).count();
                let zone = group.zones.iter().min_by_key(in_zone).map(|zone| format!("{zone}/")).unwrap_or_default();
                let name = zone + &self.id(group.name);
                self.machines.insert(name, Machine { group: group.name, launched: at, node: None });
            }
        }
    }

    /// Returns the pods that went down with it.
    pub fn lose(&mut self, machine: &str) -> Vec<String> {
        self.machines.remove(machine);
        self.pods.extract_if(.., |_, pod| pod.object.spec.node_name == machine).map(|(name, _)| name).collect()
    }

    pub fn read_cloud(&self) -> Vec<CloudGroup> {
        let read = |group: &Group| {
            let members = self.machines.iter().filter(|(_, machine)| machine.group == group.name);
            let is_failing = group.is_dry && self.size(group.name) < group.target;
            let mut spec = api::NodeGroup {
                name: group.name.into(),
                min_size: group.min,
                max_size: 30,
                target_size: Some(group.target),
                hourly_cost: Some(group.cost),
                instances: members
                    .map(|(name, _)| api::Instance { provider_id: name.as_str().into(), ..Default::default() })
                    .collect(),
                launch_error: is_failing.then(|| LaunchError {
                    code: "OutOfCapacity".into(),
                    at: Some(self.now()),
                    ..LaunchError::default()
                }),
                paused: if group.is_paused { "a tag" } else { "" }.into(),
                quirks: Quirks {
                    write_seconds: Some(WRITE_LIFETIME as u32),
                    resizes_by_delta: group.resizes_by_delta,
                    keeps_failed_target: Some(!group.is_protected),
                    may_have_another_autoscaler: group.has_another_autoscaler,
                },
                ..Default::default()
            };
            let listed = self.listed.iter().filter(|(name, _)| *name == group.name).map(|(_, instance)| instance);
            for instance in listed {
                spec.instances.retain(|other| other.provider_id != instance.provider_id);
                spec.instances.push(instance.clone());
            }
            let room = [("cpu", NODE_CPUS.to_string()), ("memory", "16Gi".into())];
            spec.template.allocatable =
                room.into_iter().map(|(name, it)| (name, scaleplan::model::DeclaredQuantity(it.into()))).collect();
            if group.is_unreadable {
                spec.template = api::DeclaredTemplate { incomplete: true, ..Default::default() };
            }
            spec.zones = group.zones.iter().map(|zone| (*zone).into()).collect();
            spec.scale_down.rebalances_zones = !group.zones.is_empty();
            CloudGroup { spec, cluster: group.cluster.into() }
        };
        self.groups.iter().map(read).collect()
    }
}
