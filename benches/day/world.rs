//! A cluster in pretend time: a cloud, ReplicaSets that choose their victims as Kubernetes does, and the scheduler's
//! default scores. It does a plan's actions at once.

use std::collections::BTreeMap;

use fastrand::Rng;
use scaleplan::model::api::Call;
use scaleplan::model::k8s::Taint;
use scaleplan::model::k8s::well_known::DISCOURAGED;
use scaleplan::model::{Quantity, Time};
use scaleplan::{Plan, Snapshot};
use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";
const BOOT_SECONDS: f64 = 10.5;
/// A Node registers this long before it is Ready.
const UNREADY_SECONDS: f64 = 4.0;

/// Millicores and mebibytes.
pub type Size = [f64; 2];

fn size_of(resources: &Value) -> Size {
    let amount = |name: &str| resources[name].as_str().and_then(|it| it.parse::<Quantity>().ok()).unwrap_or_default();
    [amount("cpu").millis() as f64, (amount("memory").units() >> 20) as f64]
}

pub struct Group {
    spec: Value,
    pub price: f64,
    /// After the daemons.
    pub room: Size,
    whole: Size,
}

pub struct App {
    spec: Value,
    pub name: String,
    pub size: Size,
    /// In the snapshot.
    pub peak: usize,
    pub replicas: usize,
}

struct Machine {
    group: usize,
    ready_at: f64,
    taints: Vec<Taint>,
}

#[derive(Default)]
struct Pod {
    app: usize,
    node: Option<usize>,
    nominated: Option<usize>,
    made_at: f64,
    cost: Option<i32>,
}

pub struct World {
    pub now: f64,
    pub groups: Vec<Group>,
    pub apps: Vec<App>,
    pub evictions: usize,
    pub cost_writes: usize,
    /// Rises when a pod finds no node, or a Node registers.
    pub news: usize,
    /// Both by their serial numbers.
    machines: BTreeMap<usize, Machine>,
    pods: BTreeMap<usize, Pod>,
    serial: usize,
    rest: Value,
    dice: Rng,
}

impl World {
    /// The snapshot's pending pods are the apps at their peak. Each names its app in a label.
    pub fn new(snapshot: &Value, options: Value, seed: u64) -> Self {
        let all = |field: &str| snapshot[field].as_array().into_iter().flatten();
        let requests = |spec: &Value| size_of(&spec["containers"][0]["resources"]["requests"]);
        let daemons: Vec<_> = all("daemonSets").map(|set| requests(&set["spec"]["template"]["spec"])).collect();
        let groups = all("nodeGroups").map(|spec| {
            let whole = size_of(&spec["template"]["allocatable"]);
            let room = [0, 1].map(|it| whole[it] - daemons.iter().map(|daemon| daemon[it]).sum::<f64>());
            // The daemons are left out of the snapshots, so the nodes have only what those leave.
            let mut spec = spec.clone();
            spec["template"]["allocatable"]["cpu"] = json!(format!("{}m", room[0]));
            spec["template"]["allocatable"]["memory"] = json!(format!("{}Mi", room[1]));
            Group { price: spec["hourlyCost"].as_f64().unwrap_or(1.0), spec, room, whole }
        });
        let mut apps = BTreeMap::new();
        for pod in all("pods") {
            let name = pod["metadata"]["labels"]["app"].as_str().unwrap_or_default();
            let new = || App {
                spec: pod["spec"].clone(),
                name: name.into(),
                size: requests(&pod["spec"]),
                peak: 0,
                replicas: 0,
            };
            apps.entry(name).or_insert_with(new).peak += 1;
        }
        Self {
            now: 0.0,
            groups: groups.collect(),
            apps: apps.into_values().collect(),
            evictions: 0,
            cost_writes: 0,
            news: 0,
            machines: BTreeMap::new(),
            pods: BTreeMap::new(),
            serial: 0,
            rest: json!({"options": options}),
            dice: Rng::with_seed(seed),
        }
    }

    pub fn hourly_cost(&self) -> f64 {
        self.machines.values().map(|machine| self.groups[machine.group].price).sum()
    }

    pub fn waiting(&self) -> usize {
        self.pods.values().filter(|pod| pod.node.is_none()).count()
    }

    pub fn launch(&mut self, group: usize, ready_at: f64) {
        self.serial += 1;
        self.machines.insert(self.serial, Machine { group, ready_at, taints: Vec::new() });
    }

    pub fn pass(&mut self, seconds: f64) {
        let registers = |it: &&Machine| (self.now..self.now + seconds).contains(&(it.ready_at - UNREADY_SECONDS));
        self.news += self.machines.values().filter(registers).count();
        self.now += seconds;
        (0..self.apps.len()).for_each(|app| self.scale(app));
        let waiting: Vec<_> = self.pods.iter().filter(|(_, pod)| pod.node.is_none()).map(|(id, _)| *id).collect();
        for id in waiting {
            let node = self.best_node(&self.pods[&id], id);
            self.news += usize::from(node.is_none() && self.pods[&id].made_at == self.now);
            self.pods.entry(id).and_modify(|pod| pod.node = node);
        }
    }

    /// Pending pods go first, then those of the lowest cost, those with the most siblings on their node, and the youngest.
    fn scale(&mut self, app: usize) {
        let own: Vec<_> = self.pods.iter().filter(|(_, pod)| pod.app == app).collect();
        let wanted = self.apps[app].replicas;
        if own.len() > wanted {
            let turn = |(id, pod): &(&usize, &Pod)| {
                let siblings = own.iter().filter(|(_, other)| other.node == pod.node).count();
                let age = (self.now - pod.made_at + 1.0).log2() as u32;
                (pod.node.is_some(), pod.cost.unwrap_or(0), std::cmp::Reverse(siblings), age, self.dice.u32(..), **id)
            };
            let mut victims: Vec<_> = own.iter().map(turn).collect();
            victims.sort_unstable();
            victims[..victims.len() - wanted].iter().for_each(|victim| _ = self.pods.remove(&victim.5));
        } else {
            for _ in own.len()..wanted {
                self.serial += 1;
                self.pods.insert(self.serial, Pod { app, made_at: self.now, ..Pod::default() });
            }
        }
    }

    fn zone(&self, node: usize) -> &Value {
        &self.groups[self.machines[&node].group].spec["template"]["labels"][ZONE]
    }

    fn best_node(&self, pod: &Pod, id: usize) -> Option<usize> {
        let app = &self.apps[pod.app];
        // By node: what is requested with this pod, and how many siblings it has there.
        let mut loads: BTreeMap<_, _> = self.machines.keys().map(|node| (*node, (app.size, 0.0))).collect();
        let mut in_zone = BTreeMap::new();
        for node in self.machines.keys().filter(|node| self.now >= self.machines[node].ready_at - UNREADY_SECONDS) {
            in_zone.insert(self.zone(*node).as_str(), 0.0);
        }
        for (_, other) in self.pods.iter().filter(|(other, _)| **other != id) {
            let Some((used, siblings)) = other.node.or(other.nominated).and_then(|node| loads.get_mut(&node)) else {
                continue;
            };
            *used = [0, 1].map(|it| used[it] + self.apps[other.app].size[it]);
            *siblings += f64::from(other.app == pod.app);
            if let Some(node) = other.node.filter(|_| other.app == pod.app) {
                *in_zone.entry(self.zone(node).as_str()).or_default() += 1.0;
            }
        }
        let least_in_zone = in_zone.values().copied().fold(f64::MAX, f64::min);
        let is_spread = app.spec["topologySpreadConstraints"].is_array();
        loads.retain(|node, (used, siblings)| {
            let machine = &self.machines[node];
            self.now >= machine.ready_at
                && machine.taints.iter().all(|taint| taint.key == DISCOURAGED)
                && [0, 1].iter().all(|it| used[*it] <= self.groups[machine.group].room[*it])
                && (app.spec["nodeSelector"][ZONE].is_null() || app.spec["nodeSelector"][ZONE] == *self.zone(*node))
                && (app.spec["affinity"].is_null() || *siblings == 0.0)
                && (!is_spread || in_zone[&self.zone(*node).as_str()] == least_in_zone)
        });
        if pod.nominated.is_some_and(|node| loads.contains_key(&node)) {
            return pod.nominated;
        }
        // The scheduler's default spread, over hosts and zones.
        let crowd = |node: &usize| {
            let of_zone = in_zone[&self.zone(*node).as_str()] * (in_zone.len() as f64 + 2.0).ln();
            if is_spread { 1.0 } else { loads[node].1 * (loads.len() as f64 + 2.0).ln() + of_zone + 6.0 }
        };
        let most_crowded = loads.keys().map(crowd).fold(0.0, f64::max);
        let score = |node: &usize| {
            let machine = &self.machines[node];
            let group = &self.groups[machine.group];
            let [cpu, memory] = [0, 1].map(|it| (group.room[it] - loads[node].0[it]) / group.whole[it]);
            (cpu + memory - (cpu - memory).abs()) / 2.0
                - 2.0 * crowd(node) / most_crowded
                - 3.0 * machine.taints.len() as f64
        };
        loads.keys().copied().max_by(|a, b| score(a).total_cmp(&score(b)))
    }

    /// One turn of a caller's loop.
    pub fn reconcile(&mut self) -> Result<Plan, Box<dyn std::error::Error>> {
        let plan = scaleplan::plan(&Snapshot::from_json(&self.request())?)?;
        let number = |name: &str| name.rsplit('-').next().and_then(|it| it.parse::<usize>().ok()).unwrap_or_default();
        for action in &plan.actions {
            match &action.call {
                Call::Resize { node_group, from, to } => {
                    let group =
                        self.groups.iter().position(|it| it.spec["name"] == **node_group).ok_or("no such group")?;
                    for _ in *from..*to {
                        let seconds = BOOT_SECONDS + 2.0 * (self.dice.f64() - 0.5);
                        self.launch(group, self.now + seconds);
                    }
                }
                Call::Terminate { node, .. } => {
                    let node = number(node.as_deref().unwrap_or_default());
                    self.machines.remove(&node);
                    if self.pods.values().any(|pod| pod.node == Some(node)) {
                        return Err(format!("{action:?} has killed a pod").into());
                    }
                }
                Call::Taint { node, taint } | Call::Untaint { node, taint } => {
                    let taints = &mut self.machines.get_mut(&number(node)).ok_or("no such node")?.taints;
                    taints.retain(|other| other.key != taint.key);
                    taints.extend(matches!(action.call, Call::Taint { .. }).then(|| taint.clone()));
                }
                Call::Evict { pod, .. } => self.evictions += usize::from(self.pods.remove(&number(pod)).is_some()),
                Call::Nominate { pod, node } => {
                    self.pods.entry(number(pod)).and_modify(|pod| pod.nominated = node.as_deref().map(number));
                }
                Call::SetDeletionCost { pod, cost, .. } => {
                    self.pods.entry(number(pod)).and_modify(|pod| pod.cost = *cost);
                    self.cost_writes += 1;
                }
                _ => {}
            }
        }
        self.rest["state"] = json!(plan.state);
        self.rest["results"] = plan.actions.iter().map(|action| json!({"id": action.id, "outcome": "done"})).collect();
        Ok(plan)
    }

    fn request(&self) -> String {
        let time = |seconds: f64| Time::from_unix_millis(1_767_600_000_000 + (seconds * 1000.0) as i64);
        let groups = self.groups.iter().enumerate().map(|(index, group)| {
            let members = self.machines.iter().filter(|(_, machine)| machine.group == index);
            let instances: Vec<_> = members.map(|(id, _)| json!({"providerID": format!("node-{id}")})).collect();
            let mut spec = group.spec.clone();
            (spec["targetSize"], spec["instances"]) = (instances.len().into(), instances.into());
            spec
        });
        let nodes =
            self.machines.iter().filter(|(_, it)| self.now >= it.ready_at - UNREADY_SECONDS).map(|(id, machine)| {
                let template = &self.groups[machine.group].spec["template"];
                let name = format!("node-{id}");
                let mut labels = template["labels"].clone();
                labels["kubernetes.io/hostname"] = json!(name);
                let created = time((machine.ready_at - UNREADY_SECONDS).floor());
                let conditions = json!([{"type": "Ready", "status": self.now >= machine.ready_at}]);
                json!({
                    "metadata": {"name": name, "labels": labels, "creationTimestamp": created},
                    "spec": {"providerID": name, "taints": machine.taints},
                    "status": {"allocatable": template["allocatable"], "conditions": conditions},
                })
            });
        // Pods are most of the text, so each app's part is written once.
        let specs: Vec<_> = self.apps.iter().map(|app| app.spec.to_string()).collect();
        let pods = self.pods.iter().map(|(id, pod)| {
            let app = &self.apps[pod.app].name;
            let [node, nominated] = [pod.node, pod.nominated.filter(|_| pod.node.is_none())]
                .map(|node| node.map(|id| format!("node-{id}")).unwrap_or_default());
            let costs = pod.cost.map(|it| format!(r#""controller.kubernetes.io/pod-deletion-cost":"{it}","scaleplan/pod-deletion-cost":"{it}""#));
            format!(
                r#"{{"metadata":{{"name":"pod-{id}","creationTimestamp":"{}","labels":{{"app":"{app}"}},"annotations":{{{}}},
                "ownerReferences":[{{"kind":"ReplicaSet","name":"{app}","controller":true}}]}},
                "status":{{"nominatedNodeName":"{nominated}"}},"spec":{{"nodeName":"{node}",{}}}"#,
                time(pod.made_at.floor()),
                costs.unwrap_or_default(),
                &specs[pod.app][1..],
            )
        });
        let mut request = self.rest.clone();
        (request["now"], request["nodeGroups"], request["nodes"]) =
            (json!(time(self.now)), groups.collect(), nodes.collect());
        format!(r#"{{"pods":[{}],{}"#, pods.collect::<Vec<_>>().join(","), &request.to_string()[1..])
    }
}
