//! Nodes that stay because their removal could lose data, or would evict a pod for nothing.

use serde_json::{Value, json};

use crate::plan;
use crate::random::ZONE;
use crate::scale_down::{cluster, fate, with};

const HOST: &str = "kubernetes.io/hostname";
const DRAINING: &str = "ToBeDeletedByClusterAutoscaler";

/// Node `a` can go, and `b` stays.
fn sparse() -> Value {
    let labels = |name: &str, zone: &str| json!({"pool": "g", HOST: name, ZONE: zone, "example.com/storage-id": format!("id-{name}"), "rack": "1"});
    let changes = [("nodes|0|metadata|labels", labels("a", "x")), ("nodes|1|metadata|labels", labels("b", "y"))];
    with(cluster(&[("a", 1), ("b", 5)]), &changes)
}

fn with_volume(snapshot: Value, claim: &str, key: &str, values: &[&str]) -> Value {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": values}]});
    let volume =
        json!({"metadata": {"name": "disk"}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
    let metadata = json!({"name": claim, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    let claim = json!({"metadata": metadata, "spec": {"volumeName": "disk"}});
    with(snapshot, &[("persistentVolumes", json!([volume])), ("persistentVolumeClaims", json!([claim]))])
}

#[test]
fn a_claim_holds_the_node_that_its_volume_is_tied_to() {
    let cases: [(&str, &[&str], &str); 7] = [
        (HOST, &["a"], "LocalVolume"),
        (HOST, &["a", "b"], "LocalVolume"),
        ("example.com/storage-id", &["id-a"], "LocalVolume"),
        (HOST, &["b"], "removed"),
        (ZONE, &["x"], "removed"),
        ("rack", &["1"], "removed"),
        ("pool", &["g"], "removed"),
    ];
    for (key, values, expected) in cases {
        assert_eq!(fate(&with_volume(sparse(), "data", key, values), "a"), expected, "{key} in {values:?}");
    }
    let kept = plan(&with_volume(sparse(), "data", HOST, &["a"])).scale_down.kept;
    assert!(kept[0].message.contains("claim default/data"), "{kept:?}");
}

#[test]
fn a_local_volume_holds_its_node_whatever_its_pod_does() {
    let mounted = with(
        with_volume(sparse(), "data", HOST, &["a"]),
        &[("pods|0|spec|volumes", json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))],
    );
    let pressure =
        ("nodes|0|spec|taints", json!([{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]));
    let situations = [
        vec![("pods|0|metadata|deletionTimestamp", json!("2026-01-05T10:20:00Z"))],
        vec![("pods|0|spec|nodeName", json!("")), pressure],
        vec![("pods|0|spec|priority", json!(-99))],
        vec![("nodes|0|status|conditions", json!([{"type": "Ready", "status": "Unknown"}]))],
        vec![("nodes|0|spec|taints", json!([{"key": DRAINING, "effect": "NoSchedule"}]))],
    ];
    for changes in situations {
        assert_eq!(fate(&with(mounted.clone(), &changes), "a"), "LocalVolume", "{changes:?}");
    }
}

#[test]
fn a_host_path_without_affinity_holds_the_node_of_its_pod() {
    let changes = [
        ("persistentVolumes|0|spec", json!({"hostPath": {"path": "/data"}})),
        ("pods|0|spec|volumes", json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])),
    ];
    let snapshot = with_volume(sparse(), "data", HOST, &["a"]);
    assert_eq!(fate(&with(snapshot.clone(), &changes[..1]), "a"), "removed");
    assert_eq!(fate(&with(snapshot, &changes), "a"), "LocalVolume");
}

#[test]
fn only_a_bound_volume_holds_its_node() {
    let unclaimed = with(with_volume(sparse(), "data", HOST, &["a"]), &[("persistentVolumeClaims", json!([]))]);
    for (phase, expected) in [("Bound", "LocalVolume"), ("Released", "removed")] {
        let claim = ("persistentVolumes|0|spec|claimRef", json!({"namespace": "default", "name": "data"}));
        let changes = [claim, ("persistentVolumes|0|status|phase", json!(phase))];
        assert_eq!(fate(&with(unclaimed.clone(), &changes), "a"), expected);
    }
}

#[test]
fn an_ephemeral_volume_ends_with_its_pod() {
    let class =
        json!({"metadata": {"name": "fast"}, "provisioner": "lvm", "volumeBindingMode": "WaitForFirstConsumer"});
    let volume =
        json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}}});
    let changes = [
        ("storageClasses", json!([class])),
        ("pods|0|spec|volumes", json!([volume])),
        (
            "persistentVolumeClaims|0|metadata|ownerReferences",
            json!([{"kind": "Pod", "name": "on-a", "controller": true}]),
        ),
    ];
    let snapshot = with(with_volume(sparse(), "on-a-scratch", HOST, &["a"]), &changes);
    assert_eq!(fate(&snapshot, "a"), "removed");
    let draining = with(snapshot, &[("nodes|0|spec|taints", json!([{"key": DRAINING, "effect": "NoSchedule"}]))]);
    assert_eq!(plan(&draining).scale_down.displaced[0].node.as_deref(), Some("b"));
}

#[test]
fn a_pod_that_would_come_back_holds_its_node() {
    let tolerates = |toleration: Value| ("pods|0|spec|tolerations", json!([toleration]));
    let all = tolerates(json!({"operator": "Exists"}));
    let by_name = tolerates(json!({"key": DRAINING, "operator": "Exists"}));
    let safe = ("pods|0|metadata|annotations", json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}));
    let cases = [
        (vec![all.clone()], "BlockedByPod"),
        (vec![by_name.clone()], "BlockedByPod"),
        (vec![tolerates(json!({"operator": "Exists", "effect": "NoSchedule"}))], "BlockedByPod"),
        (vec![all.clone(), safe.clone()], "BlockedByPod"),
        (vec![all.clone(), ("pods|0|spec|priority", json!(-99))], "BlockedByPod"),
        (vec![("returnedPods", json!(["default/on-a"]))], "BlockedByPod"),
        (vec![tolerates(json!({"operator": "Exists", "effect": "NoExecute"}))], "removed"),
        (vec![by_name, ("nodes|0|spec|unschedulable", json!(true))], "removed"),
        (vec![all.clone(), ("pods|0|metadata|ownerReferences|0|kind", json!("DaemonSet"))], "removed"),
        (vec![all, safe, ("pods|0|metadata|ownerReferences", json!([]))], "removed"),
    ];
    for (changes, expected) in cases {
        assert_eq!(fate(&with(sparse(), &changes), "a"), expected, "{changes:?}");
    }
}

#[test]
fn what_an_unreadable_object_might_protect_stays() {
    let mounted = with(
        with_volume(sparse(), "data", "rack", &["1"]),
        &[("pods|0|spec|volumes", json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))],
    );
    let cases = [
        ("Node", "", "a", true),
        ("Pod", "default", "on-a", true),
        ("PodDisruptionBudget", "default", "any", true),
        ("PersistentVolumeClaim", "default", "data", true),
        ("PersistentVolume", "", "unknown", true),
        ("PersistentVolume", "", "disk", false),
        ("Pod", "default", "on-b", false),
        ("PodDisruptionBudget", "other", "any", false),
        ("StorageClass", "", "fast", false),
    ];
    for (kind, namespace, name, stays) in cases {
        let object = json!({"kind": kind, "namespace": namespace, "name": name, "field": "/spec/odd"});
        let snapshot = with(mounted.clone(), &[("unreadableObjects", json!([object]))]);
        assert_eq!(fate(&snapshot, "a"), if stays { "UnreadableObject" } else { "removed" }, "{kind} {name}");
        let warnings = plan(&snapshot).warnings;
        assert!(warnings.iter().any(|it| it.message.contains(&format!("{name} cannot be read at /spec/odd"))));
    }
}
