//! Digests that change when someone changes what decides whether a group's new node takes a pod.
//!
//! They are stored in the state, so each is made from named parts of the request's own JSON, and from no Rust layout.

use serde_json::{Value, json};

use crate::fit::requests;
use crate::model::api::{NodeGroup, Snapshot};
use crate::model::k8s::{Object, Pod, PodSpec};
use crate::model::state::Digest;

pub fn of_pod(pod: &Pod) -> Digest {
    digest(json!([pod.key(), pod.metadata.created, needs(&pod.spec)]))
}

pub fn of_daemon_sets(snapshot: &Snapshot) -> Digest {
    let sets = snapshot.daemon_sets.each().map(|set| (set.key(), needs(&set.spec.template.spec)));
    digest(sets.collect())
}

pub fn of_setup(group: &NodeGroup, daemon_sets: Digest) -> Digest {
    digest(json!([group.template, group.zones, daemon_sets]))
}

fn needs(spec: &PodSpec) -> Value {
    let ports: Vec<_> = spec.all_containers().flat_map(|container| &*container.ports).map(|it| it.host_port).collect();
    json!([requests::of_spec(spec).to_list(), ports, spec.node_selector, spec.affinity, spec.tolerations])
}

fn digest(mut value: Value) -> Digest {
    value.sort_all_objects();
    Digest::of(&value.to_string())
}
