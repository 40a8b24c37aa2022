//! A caller that knows only the contract, with a pretend cloud, scheduler and clock.

use std::collections::BTreeMap;

use scaleplan::model::Time;
use scaleplan::model::api::{Action, Call};
use scaleplan::model::k8s::Taint;
use scaleplan::{Plan, Snapshot};
use serde_json::{Value, json};

use crate::{NOW, merged, pod_of, small_group, small_node};

const STEP_SECONDS: i64 = 5;
const BOOT_SECONDS: i64 = 60;
const NODE_CPUS: u32 = 4;

#[derive(Clone, Default)]
pub struct Group {
    pub size: i64,
    pub cost: f64,
    pub refuses: bool,
    /// It takes a resize, and launches nothing.
    pub is_dry: bool,
    /// More fields of the group.
    pub more: Value,
}

#[derive(Clone)]
pub struct Machine {
    group: &'static str,
    launched_at: Time,
    pub taints: Vec<Taint>,
    /// More fields of its instance.
    pub instance: Value,
}

#[derive(Clone)]
pub struct Platform {
    pub now: Time,
    pub options: Value,
    pub groups: BTreeMap<&'static str, Group>,
    pub machines: BTreeMap<String, Machine>,
    /// By name: the node, or an empty text while the pod waits.
    pods: BTreeMap<String, String>,
    made_at: BTreeMap<String, Time>,
    /// Pods that are made from now on never become Ready.
    pub broken_since: Option<Time>,
    replicas: usize,
    pod_cpus: u32,
    serial: usize,
    pub state: String,
    pub results: Vec<Value>,
    pub launches: usize,
    pub evictions: usize,
    pub refuses_evictions: bool,
}

impl Platform {
    /// Each group has a name, a size and a price. The pods are spread over the first machines, which have long been up.
    pub fn new(groups: &[(&'static str, i64, f64)], replicas: usize, pod_cpus: u32) -> Self {
        let groups =
            groups.iter().map(|&(name, size, cost)| (name, Group { size, cost, more: json!({}), ..Group::default() }));
        let mut platform = Self {
            now: NOW.parse::<Time>().unwrap().plus(-3600),
            options: json!({"scaleDown": {"unneededSeconds": 60, "delayAfterAddSeconds": 60}}),
            groups: groups.collect(),
            machines: BTreeMap::new(),
            pods: BTreeMap::new(),
            made_at: BTreeMap::new(),
            broken_since: None,
            replicas,
            pod_cpus,
            serial: 0,
            state: String::new(),
            results: Vec::new(),
            launches: 0,
            evictions: 0,
            refuses_evictions: false,
        };
        platform.pass(3600);
        platform.launches = 0;
        platform
    }

    pub fn sizes(&self) -> Vec<i64> {
        self.groups.values().map(|group| group.size).collect()
    }

    /// Every pod runs, no taint is left, and the groups have these sizes.
    pub fn has_settled_at(&self, sizes: &[i64]) -> bool {
        let is_clean = self.machines.values().all(|machine| machine.taints.is_empty());
        self.sizes() == sizes && is_clean && self.pods.values().all(|node| !node.is_empty())
    }

    pub fn waiting_pods(&self) -> usize {
        self.pods.values().filter(|node| node.is_empty()).count()
    }

    /// One turn of the loop, after a step of time.
    pub fn turn(&mut self) -> Plan {
        self.pass(STEP_SECONDS);
        let plan = scaleplan::plan(&self.snapshot()).unwrap();
        self.state = plan.state.to_string();
        self.results = plan.actions.iter().map(|action| merged(self.act(action), json!({"id": action.id}))).collect();
        plan
    }

    pub fn request(&self) -> Value {
        let groups = self.groups.iter().map(|(name, group)| {
            let instances: Value = self
                .members(name)
                .map(|id| merged(json!({"providerID": id}), self.machines[id].instance.clone()))
                .collect();
            let own =
                json!({"targetSize": group.size, "hourlyCost": group.cost, "instances": instances, "selector": null});
            merged(merged(small_group(name, 9), own), group.more.clone())
        });
        let nodes = self.nodes().map(|(name, machine)| {
            let metadata = json!({"uid": name, "creationTimestamp": machine.launched_at.plus(BOOT_SECONDS)});
            let spec = json!({"providerID": name, "taints": machine.taints});
            merged(small_node(name, machine.group), json!({"metadata": metadata, "spec": spec}))
        });
        let pods = self.pods.iter().map(|(name, node)| {
            let made_at = self.made_at[name];
            let is_ready = self.broken_since.is_none_or(|since| made_at < since);
            let status = json!({"conditions": [{"type": "Ready", "status": is_ready}]});
            let more = json!({"metadata": {"creationTimestamp": made_at}, "status": status});
            merged(pod_of(name, &self.pod_cpus.to_string(), node), more)
        });
        json!({
            "now": self.now, "options": self.options, "state": self.state, "results": self.results,
            "nodeGroups": groups.collect::<Value>(), "nodes": nodes.collect::<Value>(), "pods": pods.collect::<Value>(),
        })
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::from_json(&self.request().to_string()).unwrap()
    }

    /// Panics if the action would do harm.
    pub fn act(&mut self, action: &Action) -> Value {
        match &action.call {
            Call::Resize { node_group, from, to } => {
                assert!(*to >= self.members(node_group).count() as i64, "{action:?} would end a machine");
                let group = self.groups.get_mut(node_group.as_str()).unwrap();
                if group.refuses {
                    return json!({"outcome": "failed", "code": "OutOfCapacity"});
                } else if group.size != *from {
                    return json!({"outcome": "skipped"});
                }
                group.size = *to;
            }
            Call::Taint { node, taint } | Call::Untaint { node, taint } => {
                let taints = &mut self.machines.get_mut(node.as_str()).unwrap().taints;
                taints.retain(|other| other.key != taint.key);
                taints.extend(matches!(action.call, Call::Taint { .. }).then(|| taint.clone()));
            }
            Call::Evict { .. } if self.refuses_evictions => return json!({"outcome": "failed"}),
            Call::Evict { pod, .. } => {
                let node = self.pods.remove(pod.trim_start_matches("default/")).unwrap();
                assert!(self.is_draining(&node), "{action:?} is from a node that stays");
                self.evictions += 1;
            }
            Call::Terminate { node_group, provider_id, keep_target, .. } => {
                let name = provider_id.as_deref().unwrap();
                assert!(self.pods.values().all(|node| node != name), "{action:?} would kill a pod");
                self.machines.remove(name).unwrap();
                self.groups.get_mut(node_group.as_str()).unwrap().size -= i64::from(!keep_target);
            }
            _ => return json!({"outcome": "skipped"}),
        }
        json!({"outcome": "done"})
    }

    /// The cloud launches, time goes by, and the pods are made and bound.
    pub fn pass(&mut self, seconds: i64) {
        for (name, group) in self.groups.clone().into_iter().filter(|(_, group)| !group.is_dry) {
            for _ in self.members(name).count() as i64..group.size {
                let machine = Machine { group: name, launched_at: self.now, taints: Vec::new(), instance: json!({}) };
                let id = self.next_name(name);
                self.machines.insert(id, machine);
                self.launches += 1;
            }
        }
        self.now = self.now.plus(seconds);
        for _ in self.pods.len()..self.replicas {
            let name = self.next_name("web");
            self.made_at.insert(name.clone(), self.now);
            self.pods.insert(name, String::new());
        }
        for (pod, _) in self.pods.clone().into_iter().filter(|(_, node)| node.is_empty()) {
            let used = |name: &String| self.pods.values().filter(|node| *node == name).count() as u32 * self.pod_cpus;
            let open = self.nodes().filter(|(it, _)| !self.is_draining(it) && used(it) + self.pod_cpus <= NODE_CPUS);
            let best = open.min_by_key(|(name, machine)| (machine.taints.len(), used(name)));
            self.pods.insert(pod, best.map(|(name, _)| name.clone()).unwrap_or_default());
        }
    }

    fn next_name(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}-{}", self.serial)
    }

    fn members(&self, group: &str) -> impl Iterator<Item = &String> {
        self.machines.iter().filter(move |(_, machine)| machine.group == group).map(|(name, _)| name)
    }

    fn nodes(&self) -> impl Iterator<Item = (&String, &Machine)> {
        self.machines.iter().filter(|(_, machine)| self.now >= machine.launched_at.plus(BOOT_SECONDS))
    }

    fn is_draining(&self, node: &str) -> bool {
        self.machines[node].taints.iter().any(|taint| taint.key == "ToBeDeletedByClusterAutoscaler")
    }
}

/// A start, and the groups' sizes in the end.
pub struct Story {
    pub name: &'static str,
    pub platform: Platform,
    pub sizes: &'static [i64],
}

pub fn stories() -> [Story; 5] {
    let two_groups = |change: fn(&mut Group)| {
        let mut platform = Platform::new(&[("spot", 0, 1.0), ("sure", 0, 3.0)], 2, 3);
        change(platform.groups.get_mut("spot").unwrap());
        platform
    };
    let mut wasteful = Platform::new(&[("cheap", 0, 1.0), ("dear", 1, 3.0)], 3, 1);
    wasteful.options["consolidation"] = json!({"enabled": true, "deletionCosts": false});
    [
        Story { name: "scale-up", platform: two_groups(|_| {}), sizes: &[2, 0] },
        Story { name: "refusal", platform: two_groups(|spot| spot.refuses = true), sizes: &[0, 2] },
        Story { name: "dry group", platform: two_groups(|spot| spot.is_dry = true), sizes: &[0, 2] },
        Story { name: "drain", platform: Platform::new(&[("g", 3, 1.0)], 3, 1), sizes: &[1] },
        Story { name: "replacement", platform: wasteful, sizes: &[1, 0] },
    ]
}

impl Story {
    /// Runs the loop to its end, with `meddle` after each turn. Returns the number of turns.
    pub fn finish(&mut self, mut meddle: impl FnMut(&mut Platform)) -> usize {
        for turn in 0..1500 {
            if self.platform.has_settled_at(self.sizes) {
                return turn;
            }
            self.platform.turn();
            meddle(&mut self.platform);
        }
        panic!("the {} does not end: {}", self.name, self.platform.request());
    }

    /// The story as it stands after each turn that had an action, and after the turn that follows it.
    pub fn moments(mut self) -> Vec<Self> {
        let mut moments = Vec::new();
        let (name, sizes) = (self.name, self.sizes);
        let mut had_actions = false;
        self.finish(|platform| {
            if std::mem::replace(&mut had_actions, !platform.results.is_empty()) || had_actions {
                moments.push(Self { name, platform: platform.clone(), sizes });
            }
        });
        moments
    }
}
