//! Plans that allow for how the scheduler really fills nodes.

use scaleplan::model::IgnoredCode;
use serde_json::{Value, json};

use crate::{applied, outcomes, plan};

fn pods(name: &str, replicas: u32, cpu: u32, created: &str) -> Value {
    let spec = json!({"containers": [{"resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}}]});
    json!({"metadata": {"name": name, "creationTimestamp": format!("2026-01-05T{created}Z")}, "replicas": replicas, "spec": spec})
}

fn snapshot(pods: Value, is_staged: bool) -> Value {
    let group = json!({"name": "g", "maxSize": 500, "template": {"allocatable": {"cpu": 8, "memory": "64Gi"}}});
    json!({"options": {"stageScaleUps": is_staged}, "nodeGroups": [group], "pods": pods})
}

#[test]
fn pods_that_would_be_stranded_anyway_wait_for_the_second_stage() {
    // The small pods come first, and spread until no node has room for a large one.
    let burst = json!([pods("small", 400, 1, "09:59:00"), pods("large", 12, 8, "09:59:10")]);
    assert_eq!(plan(&snapshot(burst.clone(), false)).ignored, []);

    let staged = snapshot(burst, true);
    let first = plan(&staged);
    assert_eq!((first.summary.added_nodes, outcomes(&first).len()), (50, 412));
    assert!(
        first.ignored.len() == 12
            && first.ignored.iter().all(|it| it.code == IgnoredCode::Deferred && it.pod.contains("large"))
    );
    let mut waiting = applied(&staged, &first);
    assert_eq!(plan(&waiting).summary.added_nodes, 0);

    // A pod that has nothing to do with the burst does not wait for it.
    let taints = json!([{"key": "own", "effect": "NoSchedule"}]);
    let template = json!({"taints": taints, "allocatable": {"cpu": 16, "memory": "64Gi"}});
    let (own_group, mut other) =
        (json!({"name": "own", "maxSize": 9, "template": template}), pods("other", 1, 16, "09:59:50"));
    other["spec"]["tolerations"] = taints;
    waiting["nodeGroups"].as_array_mut().unwrap().push(own_group);
    waiting["pods"].as_array_mut().unwrap().push(other);
    assert_eq!(outcomes(&plan(&waiting))["default/other-0"], "scaleUp");
}

#[test]
fn nothing_is_held_back_when_the_order_is_kind() {
    let first = plan(&snapshot(json!([pods("large", 12, 8, "09:59:00"), pods("small", 400, 1, "09:59:10")]), true));
    assert_eq!((first.summary.added_nodes, first.ignored.len()), (62, 0));
}

#[test]
fn pods_that_were_stranded_once_get_slack() {
    let mut again = snapshot(json!([pods("small", 2, 4, "09:50:00"), pods("large", 1, 8, "09:50:10")]), false);
    assert_eq!(plan(&again).summary.added_nodes, 2);
    let node = |index| {
        let metadata =
            json!({"name": format!("n{index}"), "labels": {"pool": "g"}, "creationTimestamp": "2026-01-05T09:52:00Z"});
        json!({"metadata": metadata, "spec": {"taints": [{"key": "node.kubernetes.io/pid-pressure", "effect": "NoSchedule"}]}})
    };
    again["nodes"] = (0..30).map(node).collect();
    again["nodeGroups"][0]["selector"] = json!({"pool": "g"});
    let second = plan(&again);
    assert_eq!(second.summary.added_nodes, 3);
    assert_eq!(plan(&applied(&again, &second)).summary.added_nodes, 0);
}
