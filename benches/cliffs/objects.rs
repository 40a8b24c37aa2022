//! The parts that the snapshots are made of.

use serde_json::{Value, json};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const ZONES: [&str; 3] = ["a", "b", "c"];

pub trait With {
    /// Adds the fields of `more`, at any depth.
    fn with(self, more: Value) -> Value;
}

impl With for Value {
    fn with(mut self, more: Value) -> Value {
        let (true, Value::Object(fields)) = (self.is_object(), &more) else { return more };
        for (key, value) in fields {
            self[key] = self[key].take().with(value.clone());
        }
        self
    }
}

pub fn each(count: usize, item: impl FnMut(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

/// An object with the keys `PREFIX0`, `PREFIX1` and so on.
pub fn keys(prefix: &str, count: usize, value: &str) -> Value {
    (0..count).map(|index| (format!("{prefix}{index}"), value)).collect()
}

pub fn room() -> Value {
    json!({"cpu": 16, "memory": "64Gi", "pods": 110})
}

pub fn group(name: &str, zone: &str) -> Value {
    json!({"name": name, "maxSize": 20000, "zones": [zone], "template": {"taints": [], "allocatable": room()}})
}

pub fn node(index: usize) -> Value {
    let name = format!("n{index}");
    let labels = json!({HOST: name, ZONE: ZONES[index % 3], "tenant": format!("t{index}"), "os": "linux"});
    json!({"metadata": {"name": name, "labels": labels}, "status": {"allocatable": room()}})
}

/// A pending pod of the app `t{index}`. No two ask for the same memory.
pub fn pod(index: usize, spec: Value) -> Value {
    let app = format!("t{index}");
    let owners = json!([{"kind": "ReplicaSet", "name": app, "controller": true}]);
    let requests = json!({"cpu": 1, "memory": format!("{}Ki", 100_000 + index)});
    json!({
        "metadata": {"name": format!("p{index}"), "labels": {"app": app, "tier": "web"}, "ownerReferences": owners},
        "spec": json!({"containers": [{"resources": {"requests": requests}}]}).with(spec),
    })
}

/// Four such pods on the node with the same index, which leave it under the threshold of scale-down.
pub fn running(index: usize, spec: Value) -> Value {
    pod(index, spec.with(json!({"nodeName": format!("n{index}")}))).with(json!({"replicas": 4}))
}

/// One group in each zone, with the nodes there as its members.
pub fn snapshot(nodes: usize, pods: Value) -> Value {
    let groups = ZONES.map(|zone| group(zone, zone).with(json!({"selector": {ZONE: zone}})));
    json!({"now": "2026-01-05T10:00:00Z", "nodeGroups": groups, "nodes": each(nodes, node), "pods": pods})
}

pub fn app(index: usize) -> Value {
    json!({"matchLabels": {"app": format!("t{index}")}})
}

pub fn term(key: &str, selector: Value) -> Value {
    json!({"topologyKey": key, "labelSelector": selector})
}

pub fn beside(terms: Value) -> Value {
    json!({"affinity": {"podAffinity": {REQUIRED: terms}}})
}

pub fn apart(terms: Value) -> Value {
    json!({"affinity": {"podAntiAffinity": {REQUIRED: terms}}})
}

pub fn spread(key: &str, selector: Value) -> Value {
    term(key, selector).with(json!({"maxSkew": 1}))
}

pub fn one_of(key: &str, operator: &str, values: Value) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}
