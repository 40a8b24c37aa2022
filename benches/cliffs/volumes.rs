//! Many volumes and claims.

use serde_json::{Value, json};

use crate::Row;
use crate::objects::*;

pub const ROWS: &[Row] = &[
    ("free local volumes", 10_000, |n| unbound(n, |it| on_node(it / 2), |_| json!({}))),
    ("free local volumes, for claims of all sizes", 5000, |n| {
        unbound(n, on_node, |it| json!({"resources": {"requests": {"storage": format!("{}Gi", 100 + it)}}}))
    }),
    ("free local volumes, each selected by its claim", 5000, |n| {
        unbound(n, on_node, |it| json!({"selector": app(it)}))
    }),
    ("free volumes in zones", 10_000, |n| unbound(n, |it| one_of(ZONE, "In", json!([ZONES[it % 3]])), |_| json!({}))),
    ("bound local volumes, pending", 5000, |n| bound(n, on_node, |it| pod(it, mounting(it)))),
    ("bound volumes in zones, running at the attach limit", 5000, |n| {
        let limit = |it| json!({"metadata": {"name": format!("n{it}")}, "spec": {"drivers": [{"name": "d", "allocatable": {"count": 1}}]}});
        let in_zone = |it: usize| one_of(ZONE, "In", json!([ZONES[it % 3]]));
        bound(n, in_zone, |it| running(it, mounting(it)).with(json!({"replicas": 1})))
            .with(json!({"csiNodes": each(n, limit)}))
    }),
    ("many claims on one pod", 5000, |n| {
        let volumes = each(n, |it| mounting(it)["volumes"][0].take());
        unbound(n, |_| one_of(ZONE, "In", json!(["a"])), |_| json!({}))
            .with(json!({"pods": [pod(0, json!({"volumes": volumes}))]}))
    }),
    ("many disks on one pod", 10_000, |n| {
        let volumes =
            each(n, |it| json!({"name": format!("v{it}"), "awsElasticBlockStore": {"volumeID": format!("v{it}")}}));
        snapshot(10, json!([pod(0, json!({"volumes": volumes})).with(json!({"replicas": 20}))]))
    }),
    ("many volumes that cannot be read", 20_000, |n| {
        let unreadable =
            each(n, |it| json!({"kind": "PersistentVolume", "name": format!("v{it}"), "field": "/spec/capacity"}));
        let all = bound(n, on_node, |it| running(it, json!({})).with(json!({"replicas": 1})));
        all.with(json!({"unreadableObjects": unreadable}))
    }),
];

fn on_node(index: usize) -> Value {
    one_of(HOST, "In", json!([format!("n{index}")]))
}

fn mounting(index: usize) -> Value {
    json!({"volumes": [{"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": format!("c{index}")}}]})
}

fn volume(index: usize, place: Value) -> Value {
    let spec = json!({
        "storageClassName": "local",
        "capacity": {"storage": format!("{}Gi", 100 + index)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [place]}},
        "csi": {"driver": "d", "volumeHandle": format!("v{index}")},
    });
    json!({"metadata": {"name": format!("v{index}"), "labels": {"app": format!("t{index}")}}, "spec": spec})
}

fn claim(index: usize, spec: Value) -> Value {
    json!({"metadata": {"name": format!("c{index}")}, "spec": spec.with(json!({"storageClassName": "local"}))})
}

/// A pending pod, a claim and a free volume for each index.
fn unbound(count: usize, place: fn(usize) -> Value, wanted: fn(usize) -> Value) -> Value {
    let class = json!({"metadata": {"name": "local"}, "volumeBindingMode": "WaitForFirstConsumer"});
    snapshot(count.min(5000), each(count, |it| pod(it, mounting(it)))).with(json!({
        "persistentVolumes": each(count, |it| volume(it, place(it))),
        "persistentVolumeClaims": each(count, |it| claim(it, wanted(it))),
        "storageClasses": [class],
    }))
}

fn bound(count: usize, place: fn(usize) -> Value, pod: fn(usize) -> Value) -> Value {
    let completed = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}});
    snapshot(count.min(5000), each(count, pod)).with(json!({
        "persistentVolumes": each(count, |it| volume(it, place(it)).with(json!({"status": {"phase": "Bound"}}))),
        "persistentVolumeClaims": each(count, |it| claim(it, json!({"volumeName": format!("v{it}")})).with(completed.clone())),
    }))
}
