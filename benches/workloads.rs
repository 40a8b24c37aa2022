//! Seeded snapshots, as JSON text.

// Each benchmark uses only some of the kinds.
#![allow(dead_code)]

use fastrand::Rng;
use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";
const GPU: &str = "nvidia.com/gpu";
const HOST: &str = "kubernetes.io/hostname";

#[derive(Clone, Copy, Default)]
pub struct Workload {
    pub nodes: usize,
    /// Of the 30 that fill a node.
    pub pods_per_node: usize,
    pub pending: usize,
    pub groups: usize,
    pub rules: Rules,
    /// Every pending pod has requests of its own.
    pub all_differ: bool,
    /// With the fields that the planner skips, as kubectl prints them.
    pub verbose: bool,
    pub too_large: bool,
    pub skip_scale_down: bool,
    pub consolidate: bool,
    pub seed: u64,
}

#[derive(Clone, Copy, Default)]
pub enum Rules {
    /// Most apps have one of zone spread, anti-affinity or a fixed zone.
    #[default]
    Mixed,
    None,
    /// No rules, but two thirds of the apps need GPUs, which a third of the groups have.
    Gpus,
    /// Every other app must share nodes with the one before it.
    Pairs,
    AllApart,
    AllSpread,
}

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

fn apart(app: &str) -> (&'static str, Value) {
    let terms = json!([{"topologyKey": HOST, "labelSelector": selector(app)}]);
    ("affinity", json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}))
}

fn beside(app: &str) -> (&'static str, Value) {
    let terms = json!([{"topologyKey": HOST, "labelSelector": selector(app)}]);
    ("affinity", json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}))
}

fn spread(app: &str) -> (&'static str, Value) {
    let rule = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector(app)});
    ("topologySpreadConstraints", json!([rule]))
}

/// Millicores and mebibytes of the group's nodes.
fn size(group: usize) -> (usize, usize) {
    let cores = [4, 8, 16][group % 3];
    (1000 * cores - 100, 1024 * cores * [2, 4, 8][group / 3 % 3] * 9 / 10)
}

fn zone(group: usize) -> String {
    format!("zone-{}", group / 9 % 3)
}

impl Workload {
    fn pod(
        &self,
        name: String,
        app: &str,
        (cpu, memory, gpus): (usize, usize, usize),
        extra: &[(&str, Value)],
    ) -> String {
        let mut requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")});
        if gpus > 0 {
            requests[GPU] = gpus.into();
        }
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true});
        let mut pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "namespace": "default", "labels": {"app": app}, "ownerReferences": [owner]},
            "spec": {"containers": [{"name": "main", "image": "example/app:1", "resources": {"requests": requests}}]},
        });
        extra.iter().for_each(|(key, value)| pod["spec"][key] = value.clone());
        if self.verbose {
            let fields: serde_json::Map<_, _> =
                (0..40).map(|it| (format!("f:field{it}"), json!({".": {}, "f:name": {}}))).collect();
            pod["metadata"]["managedFields"] =
                json!([{"manager": "kubelet", "fieldsV1": fields}, {"manager": "kube", "fieldsV1": fields}]);
            pod["spec"]["containers"][0]["env"] =
                (0..12).map(|it| json!({"name": format!("SETTING_{it}"), "value": name})).collect();
            let conditions = ["Initialized", "Ready", "ContainersReady"];
            pod["status"]["conditions"] = conditions
                .map(|it| json!({"type": it, "status": "True", "lastTransitionTime": "2026-01-05T09:00:00Z"}))
                .into();
        }
        pod.to_string()
    }

    fn pending_pods(&self, rng: &mut Rng) -> Vec<String> {
        let mut pods = Vec::new();
        let mut leader: Option<String> = None;
        while pods.len() < self.pending {
            let is_shared = matches!(self.rules, Rules::AllApart | Rules::AllSpread);
            let app = if is_shared { "shared".into() } else { format!("new-{}", pods.len()) };
            let cpu = if self.all_differ {
                100 + rng.usize(..3000)
            } else {
                [100, 250, 250, 500, 500, 1000, 1000, 2000, 4000, 6000][rng.usize(..10)]
            };
            let requests = (
                cpu + if self.too_large { 99_000 } else { 0 },
                cpu * rng.usize(1..=6),
                if matches!(self.rules, Rules::Gpus) { rng.usize(..3) } else { 0 },
            );
            let rule = match (self.rules, rng.u8(..5)) {
                (Rules::AllApart, _) | (Rules::Mixed, 0) => Some(apart(&app)),
                (Rules::AllSpread, _) | (Rules::Mixed, 1) => Some(spread(&app)),
                (Rules::Mixed, 2) => Some(("nodeSelector", json!({ZONE: zone(rng.usize(..27))}))),
                (Rules::Pairs, _) => match leader.take() {
                    Some(leader) => Some(beside(&leader)),
                    None => {
                        leader = Some(app.clone());
                        None
                    }
                },
                _ => None,
            };
            for _ in 0..(self.pending - pods.len()).min(if self.all_differ { 1 } else { 2 << rng.u8(..6) }) {
                pods.push(self.pod(format!("pending-{}", pods.len()), &app, requests, rule.as_slice()));
            }
        }
        pods
    }

    pub fn snapshot(&self) -> String {
        let mut rng = Rng::with_seed(self.seed);
        let room = |group: usize| {
            let (cpu, memory) = size(group);
            let mut room = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi"), "pods": "110"});
            if matches!(self.rules, Rules::Gpus) && group >= 18 {
                room[GPU] = (1 << (group / 3 % 3 + group % 3 / 2)).into();
            }
            room
        };
        let groups = (0..self.groups).map(|group| {
            let members: Vec<_> = (group..self.nodes).step_by(self.groups).map(|it| json!({"nodeName": format!("node-{it}")})).collect();
            let template = json!({"labels": {ZONE: zone(group)}, "taints": [], "allocatable": room(group)});
            // Past the 108 groups of a large cluster, every group has a price of its own.
            let factor = if group < 108 { 1.0 } else { 1.0 + rng.f64() / 5.0 };
            json!({"name": format!("group-{group}"), "maxSize": 9000, "instances": members, "template": template, "costFactor": factor})
        });
        let (groups, mut nodes): (Value, _) = (groups.collect(), Vec::new());
        let mut pods = self.pending_pods(&mut rng);
        for index in 0..self.nodes {
            let name = format!("node-{index}");
            let group = index % self.groups;
            nodes.push(json!({"metadata": {"name": name, "labels": {HOST: name, ZONE: zone(group)}}, "status": {"allocatable": room(group)}}));
            for slot in 0..self.pods_per_node {
                let app = format!("old-{}-{slot}", index / 50);
                let extra: Vec<_> =
                    [("nodeName", json!(name))].into_iter().chain((slot == 0).then(|| apart(&app))).collect();
                pods.push(self.pod(format!("{app}-{index}"), &app, (size(group).0 / 30, 128, 0), &extra));
            }
        }
        let options =
            json!({"scaleDown": {"enabled": !self.skip_scale_down}, "consolidation": {"enabled": self.consolidate}});
        format!(
            r#"{{"options":{options},"nodeGroups":{groups},"nodes":{},"pods":[{}]}}"#,
            Value::from(nodes),
            pods.join(",")
        )
    }
}
