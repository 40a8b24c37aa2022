//! Small random clusters, in plain types that share nothing with the planner's.

use fastrand::Rng;
use serde_json::{Value, json};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub name: String,
    pub app: usize,
    pub cpu: i64,
    pub memory: i64,
    pub priority: i32,
    pub tolerates: bool,
    pub zone: Option<&'static str>,
    pub port: bool,
    /// An app, and a topology key.
    pub avoids: Option<(usize, &'static str)>,
    pub joins: Option<(usize, &'static str)>,
    /// Its own app, with a skew of 1.
    pub spreads: Option<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub cpu: i64,
    pub memory: i64,
    pub tainted: bool,
    pub zone: &'static str,
    pub pods: Vec<Pod>,
}

#[derive(Clone, Debug)]
pub struct Group {
    /// Named for the group.
    pub template: Node,
    pub zones: Vec<&'static str>,
    pub cents: i64,
    pub priority: i32,
    pub min: i64,
    pub target: i64,
    pub max: i64,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub groups: Vec<Group>,
    pub nodes: Vec<Node>,
    pub pending: Vec<Pod>,
    pub max_nodes: Option<usize>,
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn machine(rng: &mut Rng, name: String) -> Node {
    let (cpu, memory) = (pick(rng, &[4, 6, 8, 16]), pick(rng, &[8, 16, 32]));
    Node { name, cpu, memory, tainted: rng.u8(..6) == 0, zone: pick(rng, &ZONES), pods: Vec::new() }
}

fn app(rng: &mut Rng, app: usize, apps: usize) -> Pod {
    let key = |rng: &mut Rng| pick(rng, &[ZONE, HOST]);
    let mut pod = Pod { app, cpu: rng.i64(1..=5), memory: rng.i64(1..=9), tolerates: rng.bool(), ..Pod::default() };
    pod.priority = pick(rng, &[0, 0, 0, 10]);
    pod.zone = (rng.u8(..5) == 0).then(|| pick(rng, &ZONES));
    match rng.u8(..10) {
        0 => pod.port = true,
        1 | 2 => pod.avoids = Some((pick(rng, &[app, app, (app + 1) % apps]), key(rng))),
        3 => pod.joins = Some((rng.usize(..apps), key(rng))),
        4..=6 => pod.spreads = Some(key(rng)),
        _ => {}
    }
    pod
}

impl Cluster {
    /// Groups are empty, and each in one zone.
    pub fn new(rng: &mut Rng) -> Self {
        let groups = (0..rng.usize(1..=4)).map(|index| {
            let template = machine(rng, format!("g{index}"));
            let (cents, priority) = (template.cpu * 3 + template.memory / 2 + rng.i64(0..8), pick(rng, &[0, 0, 0, 1]));
            Group {
                zones: vec![template.zone],
                template,
                cents,
                priority,
                min: 0,
                target: 0,
                max: pick(rng, &[1, 3, 50, 50]),
            }
        });
        let groups = groups.collect();
        let mut nodes: Vec<_> = (0..rng.usize(..=3)).map(|index| machine(rng, format!("n{index}"))).collect();
        let (apps, mut pending) = (rng.usize(1..=5), Vec::new());
        for index in 0..apps {
            let pod = app(rng, index, apps);
            pending.extend((0..rng.usize(1..=6)).map(|copy| Pod { name: format!("app{index}-{copy}"), ..pod.clone() }));
            for node in nodes.iter_mut().filter(|_| rng.u8(..3) == 0) {
                node.pods.push(Pod { name: format!("old{index}-{}", node.name), ..pod.clone() });
            }
        }
        Self { groups, nodes, pending, max_nodes: (rng.u8(..5) == 0).then(|| rng.usize(1..8)) }
    }

    /// Five times the pods, and room for them in most groups.
    pub fn into_burst(mut self) -> Self {
        let copy = |pod: &Pod, copy| Pod { name: format!("{}-{copy}", pod.name), ..pod.clone() };
        self.pending = self.pending.iter().flat_map(|pod| (0..5).map(move |it| copy(pod, it))).collect();
        self.groups.iter_mut().for_each(|group| group.max *= 5);
        self
    }

    /// Adds what the naive check cannot follow: upcoming nodes, minimums and several zones.
    pub fn with_uncertainty(mut self, rng: &mut Rng) -> Self {
        for group in &mut self.groups {
            group.target = pick(rng, &[0, 0, 1, 2]).min(group.max);
            group.min = pick(rng, &[0, 0, 0, 3]).min(group.max);
            if rng.u8(..3) == 0 {
                group.zones = ZONES[..rng.usize(2..=3)].to_vec();
            }
        }
        self
    }

    pub fn snapshot(&self) -> Value {
        let room = |node: &Node| json!({"cpu": node.cpu, "memory": format!("{}Gi", node.memory), "pods": 110});
        let taints =
            |node: &Node| Vec::from_iter(node.tainted.then(|| json!({"key": "special", "effect": "NoSchedule"})));
        let groups = self.groups.iter().map(|it| {
            json!({
                "name": it.template.name, "minSize": it.min, "targetSize": it.target, "maxSize": it.max, "zones": it.zones,
                "priority": it.priority, "hourlyCost": it.cents as f64 / 100.0,
                "template": {"allocatable": room(&it.template), "taints": taints(&it.template)},
            })
        });
        let nodes = self.nodes.iter().map(|it| {
            json!({
                "metadata": {"name": it.name, "labels": {ZONE: it.zone, HOST: it.name}},
                "spec": {"taints": taints(it)}, "status": {"allocatable": room(it)},
            })
        });
        let bound = self.nodes.iter().flat_map(|node| node.pods.iter().map(|pod| pod.json(&node.name)));
        let pods: Vec<_> = bound.chain(self.pending.iter().map(|pod| pod.json(""))).collect();
        json!({
            "nodeGroups": groups.collect::<Vec<_>>(), "nodes": nodes.collect::<Vec<_>>(), "pods": pods,
            "options": {"maxNodesTotal": self.max_nodes},
        })
    }
}

impl Pod {
    fn json(&self, node: &str) -> Value {
        let selector = |app: usize| json!({"matchLabels": {"app": app}});
        let terms = |rule: Option<(usize, &str)>| {
            let terms =
                Vec::from_iter(rule.map(|(app, key)| json!({"labelSelector": selector(app), "topologyKey": key})));
            json!({"requiredDuringSchedulingIgnoredDuringExecution": terms})
        };
        let spread = self.spreads.map(|key| {
            json!([{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector(self.app)}])
        });
        json!({
            "metadata": {"name": self.name, "labels": {"app": self.app}},
            "spec": {
                "nodeName": node, "priority": self.priority,
                "nodeSelector": self.zone.map(|zone| json!({ZONE: zone})),
                "tolerations": self.tolerates.then(|| json!([{"operator": "Exists"}])),
                "affinity": {"podAffinity": terms(self.joins), "podAntiAffinity": terms(self.avoids)},
                "topologySpreadConstraints": spread,
                "containers": [{
                    "resources": {"requests": {"cpu": self.cpu, "memory": format!("{}Gi", self.memory)}},
                    "ports": self.port.then(|| json!([{"hostPort": 80}])),
                }],
            },
        })
    }
}
