//! Whether a taint on a group's nodes is the group's, by who wrote the nodes' taints last, and when.

use serde_json::{Value, json};

use crate::scale_down::{push, with};
use crate::{added, ago, merged, plan, pod_of, refusal_codes, small_group, small_node, stable_plan};

const AGE: i64 = 600;

/// It joined `age` minutes ago, and `writer` wrote its taints `after` minutes later.
fn tainted(name: &str, age: i64, writer: &str, after: i64) -> Value {
    let write = json!({"manager": writer, "time": ago(age - after), "fieldsV1": {"f:spec": {"f:taints": {}}}});
    let patch = json!({
        "metadata": {"creationTimestamp": ago(age), "managedFields": [write]},
        "spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]},
    });
    merged(small_node(name, "g"), patch)
}

/// Three pods wait, each for a node of its own. The group declares nothing.
fn cluster(nodes: Vec<Value>) -> Value {
    let pods = merged(pod_of("web", "3", ""), json!({"replicas": 3, "metadata": {"creationTimestamp": ago(60)}}));
    json!({"nodeGroups": [{"name": "g", "maxSize": 9, "selector": {"group": "g"}}], "nodes": nodes, "pods": [pods]})
}

#[test]
fn a_late_write_proves_nothing_so_one_node_is_tried() {
    for writer in ["kube-controller-manager", "cloud-controller-manager", "kubectl-taint", "scaleplan", "some-agent"] {
        for names in [&["a"][..], &["a", "b"]] {
            let nodes = names.iter().map(|name| tainted(name, AGE, writer, 300)).collect();
            assert_eq!(added(&stable_plan(&cluster(nodes))), [("g", 1)], "{writer} on {names:?}");
        }
    }
}

#[test]
fn the_kubelet_a_write_at_the_start_and_no_record_all_show_the_groups_taints() {
    let unrecorded = with(tainted("a", AGE, "", 0), &[("metadata|managedFields", json!([]))]);
    let at_its_start = tainted("a", AGE, "kube-controller-manager", 1);
    for witness in [tainted("a", AGE, "kubelet", 300), at_its_start, unrecorded] {
        let found = stable_plan(&cluster(vec![witness, tainted("b", AGE, "kube-controller-manager", 300)]));
        assert_eq!((added(&found), refusal_codes(&found)), (vec![], vec!["UntoleratedTaint".into()]));
    }
}

#[test]
fn the_node_that_was_tried_settles_it_either_way() {
    let old = tainted("old", AGE, "kube-controller-manager", 300);
    let clean = merged(small_node("new", "g"), json!({"metadata": {"creationTimestamp": ago(10)}}));
    assert_eq!(added(&stable_plan(&cluster(vec![old.clone(), clean]))), [("g", 2)]);
    assert_eq!(added(&stable_plan(&cluster(vec![old, tainted("new", 10, "kubelet", 0)]))), []);
}

#[test]
fn a_node_that_came_in_vain_is_not_bought_again_when_its_own_record_turns_late() {
    let old = tainted("old", AGE, "kube-controller-manager", 300);
    let first = plan(&cluster(vec![old.clone(), tainted("new", 30, "kubelet", 0)]));
    let later = crate::remembering(&cluster(vec![old, tainted("new", 30, "scaleplan", 20)]), &first);
    assert_eq!(added(&stable_plan(&later)), []);
}

#[test]
fn a_group_that_is_sure_to_serve_the_pods_comes_before_a_try() {
    let mut snapshot = cluster(vec![tainted("a", AGE, "kube-controller-manager", 300)]);
    push(&mut snapshot, "nodeGroups", small_group("sure", 9));
    assert_eq!(added(&stable_plan(&snapshot)), [("sure", 3)]);
}

#[test]
fn a_declaration_decides_at_once_unless_a_recent_node_may_have_started_slowly() {
    let declaring = |taints| {
        let snapshot = cluster(vec![tainted("a", AGE, "kube-controller-manager", 300)]);
        stable_plan(&with(snapshot, &[("nodeGroups|0|template|taints", taints)]))
    };
    assert_eq!(added(&declaring(json!([]))), [("g", 3)]);
    assert_eq!(added(&declaring(json!([{"key": "repair", "effect": "NoSchedule"}]))), []);
    let mut doubted = cluster(vec![tainted("a", 20, "kube-controller-manager", 8)]);
    doubted["pods"][0]["metadata"]["creationTimestamp"] = ago(1);
    assert_eq!(added(&stable_plan(&with(doubted, &[("nodeGroups|0|template|taints", json!([]))]))), [("g", 1)]);
}

#[test]
fn the_hint_never_advises_to_declare_the_taint_that_refuses() {
    let how = json!({"taint": "<declare {key}>", "noTaints": "<declare none>"});
    let snapshot = with(cluster(vec![tainted("a", AGE, "kubelet", 0)]), &[("nodeGroups|0|declareWith", how)]);
    let hint = plan(&snapshot).rejections[0].node_groups[0].reasons[0].hint.clone();
    assert!(hint.contains("<declare none>") && hint.contains("<declare KEY>"), "{hint}");
}

#[test]
fn a_clouds_repair_taint_is_no_part_of_the_template() {
    for key in ["remediator.aks.microsoft.com/unschedulable", "remediator.kubernetes.azure.com/unschedulable"] {
        let node = with(tainted("a", AGE, "kubelet", 0), &[("spec|taints|0|key", json!(key))]);
        assert_eq!(added(&stable_plan(&cluster(vec![node]))), [("g", 3)], "{key}");
    }
}

#[test]
fn a_pod_that_is_older_than_the_node_gets_its_try_too() {
    let snapshot = cluster(vec![tainted("a", AGE, "kube-controller-manager", 300)]);
    let found = stable_plan(&with(snapshot, &[("pods|0|metadata|creationTimestamp", ago(2 * AGE))]));
    assert_eq!((added(&found), found.bought_in_vain.len()), (vec![("g", 1)], 0));
}

#[test]
fn the_newest_node_that_shows_the_groups_taints_gets_no_soft_taint() {
    let idle = with(
        cluster(vec![tainted("new", 90, "kubelet", 0), tainted("old", AGE, "kubelet", 0)]),
        &[("pods", json!([]))],
    );
    assert_eq!(plan(&idle).scale_down.discouraged, ["old"]);
    let declared = with(idle, &[("nodeGroups|0|template|taints", json!([{"key": "repair", "effect": "NoSchedule"}]))]);
    assert_eq!(plan(&declared).scale_down.discouraged, ["new", "old"]);
}
