//! Plans that allow for how the scheduler really fills nodes.

use serde_json::{Value, json};

use crate::{applied, plan};

pub fn pods(name: &str, replicas: u32, cpu: u32, created: &str) -> Value {
    let spec = json!({"containers": [{"resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}}]});
    json!({"metadata": {"name": name, "creationTimestamp": format!("2026-01-05T{created}Z")}, "replicas": replicas, "spec": spec})
}

pub fn snapshot(pods: Value, is_staged: bool) -> Value {
    let group = json!({"name": "g", "maxSize": 500, "template": {"allocatable": {"cpu": 8, "memory": "64Gi"}}});
    json!({"options": {"stageScaleUps": is_staged}, "nodeGroups": [group], "pods": pods})
}

#[test]
fn pods_that_were_stranded_once_get_slack() {
    let mut again = snapshot(json!([pods("small", 2, 4, "09:50:00"), pods("large", 1, 8, "09:50:10")]), false);
    assert_eq!(plan(&again).summary.added_nodes, 2);
    let node = |index| {
        let metadata =
            json!({"name": format!("n{index}"), "labels": {"pool": "g"}, "creationTimestamp": "2026-01-05T09:52:00Z"});
        json!({"metadata": metadata})
    };
    again["nodes"] = (0..30).map(node).collect();
    let occupant =
        |index| json!({"metadata": {"name": format!("on-n{index}")}, "spec": {"nodeName": format!("n{index}")}});
    again["pods"].as_array_mut().unwrap().extend((0..30).map(occupant));
    again["nodeGroups"][0]["selector"] = json!({"pool": "g"});
    let second = plan(&again);
    assert_eq!(second.summary.added_nodes, 3);
    assert_eq!(plan(&applied(&again, &second)).summary.added_nodes, 0);
}
