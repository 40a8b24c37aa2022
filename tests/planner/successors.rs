//! A pod is evicted only if its successor can run where the plan sends it, and nothing that we cannot see forbids it.

use serde_json::{Value, json};

use crate::scale_down::{cluster, fate, pod, push, with};
use crate::{ago, merged, plan};

const OS: &str = "kubernetes.io/os";
const BUILD: &str = "node.kubernetes.io/windows-build";
const ARCH: &str = "kubernetes.io/arch";

/// The pod of `a` can move to `b`, which has 3 CPUs left.
fn sparse() -> Value {
    cluster(&[("a", 1), ("b", 5)])
}

fn on_platforms(key: &str, from: &str, to: &str) -> Value {
    let label = |node| format!("nodes|{node}|metadata|labels|{key}");
    let other_owner = ("pods|1|metadata|ownerReferences|0|name", json!("other"));
    with(sparse(), &[(&label(0), json!(from)), (&label(1), json!(to)), other_owner])
}

#[test]
fn a_pod_changes_its_platform_only_if_something_shows_that_it_runs_there() {
    for (key, from, to) in [
        (OS, "linux", "windows"),
        (OS, "windows", "linux"),
        (ARCH, "amd64", "arm64"),
        (BUILD, "10.0.17763", "10.0.20348"),
    ] {
        assert_eq!(fate(&on_platforms(key, from, from), "a"), "removed");
        let parted = on_platforms(key, from, to);
        assert_eq!(fate(&parted, "a"), "NoPlaceToMovePods", "{from} to {to}");
        let with_a_sibling = with(parted.clone(), &[("pods|1|metadata|ownerReferences|0|name", json!("web"))]);
        assert_eq!(fate(&with_a_sibling, "a"), "removed");
        let either = json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [from, to]}]}]);
        let terms =
            "pods|0|spec|affinity|nodeAffinity|requiredDuringSchedulingIgnoredDuringExecution|nodeSelectorTerms";
        assert_eq!(fate(&with(parted, &[(terms, either)]), "a"), "removed");
    }
}

#[test]
fn pods_that_share_a_disk_for_one_node_move_together_or_not_at_all() {
    let sharing = |modes: &[&str], loads: &[(&str, u32)]| {
        let mut snapshot = cluster(loads);
        for name in ["reader", "writer"] {
            let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
            push(&mut snapshot, "pods", with(pod(name, "a", 1), &[("spec|volumes", volumes)]));
        }
        let metadata = json!({"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        let claim = json!({"metadata": metadata, "spec": {"volumeName": "disk", "accessModes": modes}});
        let objects = json!({"persistentVolumeClaims": [claim], "persistentVolumes": [{"metadata": {"name": "disk"}}]});
        merged(snapshot, objects)
    };
    let room_for_one_each = [("a", 0), ("b", 7), ("c", 7)];
    for modes in [&["ReadWriteOnce"][..], &["ReadWriteOnce", "ReadOnlyMany"]] {
        assert_eq!(fate(&sharing(modes, &room_for_one_each), "a"), "NoPlaceToMovePods");
    }
    assert_eq!(fate(&sharing(&["ReadWriteMany"], &room_for_one_each), "a"), "removed");
    assert_eq!(fate(&sharing(&["ReadWriteOnce"], &[("a", 0), ("b", 6)]), "a"), "removed");

    let taint = json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]);
    let draining = with(sharing(&["ReadWriteOnce"], &room_for_one_each), &[("nodes|0|spec|taints", taint)]);
    assert_eq!(plan(&draining).scale_down.displaced.iter().filter(|it| it.node.is_none()).count(), 1);
}

#[test]
fn the_successor_of_a_pod_that_was_resized_is_as_large_as_its_siblings() {
    assert_eq!(fate(&sparse(), "a"), "removed");
    assert_eq!(fate(&with(sparse(), &[("pods|0|metadata|generation", json!(2))]), "a"), "NoPlaceToMovePods");
}

#[test]
fn do_not_disrupt_with_a_duration_holds_for_that_long_after_the_pods_start() {
    let asking = |value: &str| {
        let annotation = ("pods|0|metadata|annotations|karpenter.sh/do-not-disrupt", json!(value));
        let times = [("pods|0|metadata|creationTimestamp", ago(600)), ("pods|0|status|startTime", ago(60))];
        fate(&with(with(sparse(), &times), &[annotation]), "a")
    };
    assert_eq!(["1h30m", "true", "45m", "false"].map(asking), ["BlockedByPod", "BlockedByPod", "removed", "removed"]);
}

#[test]
fn a_node_stays_for_a_pod_that_is_being_bound_to_it() {
    // It fits nowhere as far as the plan can tell, so only the binding can keep the node.
    let pending = with(pod("db", "", 9), &[("metadata|creationTimestamp", ago(5))]);
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let mut snapshot = cluster(&[("a", 0), ("b", 5)]);
    push(&mut snapshot, "pods", with(pending, &[("spec|volumes", volumes)]));
    let with_claim = |spec: Value, made: i64| {
        let metadata = json!({"name": "data", "annotations": {"volume.kubernetes.io/selected-node": "a"}});
        let volume = json!({"metadata": {"name": "disk", "creationTimestamp": ago(made)}});
        let objects =
            json!({"persistentVolumeClaims": [{"metadata": metadata, "spec": spec}], "persistentVolumes": [volume]});
        merged(snapshot.clone(), objects)
    };
    let provisioning = with_claim(json!({}), 0);
    let taint = json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]);
    let draining = with(provisioning.clone(), &[("nodes|0|spec|taints", taint)]);
    let nominated = with(snapshot.clone(), &[("pods|1|status|nominatedNodeName", json!("a"))]);
    for snapshot in [provisioning, draining, with_claim(json!({"volumeName": "disk"}), 1), nominated] {
        assert_eq!(fate(&snapshot, "a"), "ReceivesPods", "{snapshot}");
    }
    let made_long_ago = with_claim(json!({"volumeName": "disk"}), 600);
    assert_eq!(fate(&made_long_ago, "a"), "removed");
    assert_eq!(fate(&with(made_long_ago, &[("pods|1|metadata|creationTimestamp", ago(601))]), "a"), "removed");
}

#[test]
fn a_pod_whose_pod_group_is_not_to_be_seen_may_be_of_a_gang() {
    let namings = [
        ("pods|0|metadata|labels|scheduling.x-k8s.io/pod-group", json!("train")),
        ("pods|0|metadata|annotations|scheduling.k8s.io/group-name", json!("train")),
        ("pods|0|spec|schedulingGroup|podGroupName", json!("train")),
    ];
    for naming in namings {
        assert_eq!(fate(&with(sparse(), std::slice::from_ref(&naming)), "a"), "BlockedByPod", "{naming:?}");
    }
}

#[test]
fn a_kind_that_cannot_be_read_holds_the_nodes_that_it_might_protect() {
    let without = |kind: &str| {
        let snapshot = with(cluster(&[("a", 0), ("b", 5)]), &[("unreadableObjects", json!([{"kind": kind}]))]);
        fate(&snapshot, "a")
    };
    for kind in ["CapacityBuffer", "ProvisioningRequest", "PodDisruptionBudget", "PersistentVolume", "Pod"] {
        assert_eq!(without(kind), "UnreadableObject", "{kind}");
    }
    for kind in ["PodTemplate", "DeviceTaintRule", "PodGroup"] {
        assert_eq!(without(kind), "removed", "{kind}");
    }
}
