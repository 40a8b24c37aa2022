//! A large text shares its values and is read on two threads. None of that may show.

use scaleplan::Snapshot;
use serde_json::{Value, json};

use crate::NOW;

const PODS: usize = 3000;

fn pod(index: usize) -> Value {
    let owners = ["a", "b"].map(|name| json!({"apiVersion": "v1", "kind": "Job", "name": name}));
    let labels = json!({"app": format!("app-{}", index % 7)});
    let containers = json!([{"name": "},{\"apiVersion\":", "resources": {"requests": {"cpu": index % 5}}}]);
    let metadata = json!({"name": format!("pod-{index}"), "labels": labels, "ownerReferences": owners});
    json!({"apiVersion": "v1", "metadata": metadata, "spec": {"containers": containers}})
}

fn large() -> Value {
    let groups = json!([{"name": "g", "maxSize": 1}]);
    json!({"nodeGroups": groups, "now": NOW, "pods": (0..PODS).map(pod).collect::<Value>(), "returnedPods": ["a/b"]})
}

/// The pointer, and whether the syntax is at fault.
fn fault(text: &str) -> (String, bool) {
    let error = Snapshot::from_json(text).unwrap_err();
    (error.pointer, error.unreadable)
}

#[test]
fn a_large_snapshot_is_read_whole_in_any_layout() {
    let mut in_list = large();
    in_list["pods"] = json!({"apiVersion": "v1", "items": in_list["pods"].take(), "kind": "List"});
    let expected: Snapshot = serde_json::from_value(large()).unwrap();
    for snapshot in [large(), in_list] {
        let pretty = serde_json::to_string_pretty(&snapshot).unwrap();
        for text in [snapshot.to_string(), pretty.replace('\n', "\r\n"), pretty] {
            assert!(text.len() > 512 << 10);
            assert!(Snapshot::from_json(&text).unwrap() == expected);
        }
    }
}

#[test]
fn an_error_keeps_its_pointer_and_its_kind_wherever_it_is() {
    for index in [0, PODS / 2 - 1, PODS / 2, PODS - 1] {
        let mut snapshot = large();
        snapshot["pods"][index]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("four");
        let pointer = format!("/pods/{index}/spec/containers/0/resources/requests/cpu");
        assert_eq!(fault(&snapshot.to_string()), (pointer.clone(), false));
        assert_eq!(fault(&snapshot.to_string().replace("\"four\"", "1e999")), (pointer, true));

        snapshot["nodeGroups"][0]["maxSize"] = json!([]);
        assert_eq!(fault(&snapshot.to_string()), ("/nodeGroups/0/maxSize".into(), false));
    }
}

#[test]
fn odd_texts_are_read_as_short_ones_are() {
    let texts = [
        r#"{"pods":[{:"#,
        r#"{"pods":[{"é:":0,"metadata":{"name":"a"}}]}"#,
        r#"{"pods":[{"metadata":{"name":"a"}}PADDING,{"metadata":{"name":"b"}}],"pods":[]}"#,
        r#"{"pods":[{"metadata":{"name":"a"}}PADDING,{"metadata":{"name":"b"}},]}"#,
    ];
    let read = |text: String| Snapshot::from_json(&text).map_err(|error| (error.pointer, error.unreadable));
    let padding = " ".repeat(600 << 10);
    for text in texts {
        assert_eq!(
            read(text.replace("PADDING", &padding.repeat(2)) + &padding),
            read(text.replace("PADDING", "")),
            "{text}"
        );
    }
}

#[test]
fn each_pod_that_shares_a_near_miss_is_named_for_it() {
    let mut snapshot = large();
    for index in [1, 2, PODS - 1] {
        snapshot["pods"][index]["spec"]["containers"] = json!([{"resorces": {}}]);
    }
    let read = Snapshot::from_json(&snapshot.to_string()).unwrap();
    let objects: Vec<_> = read.near_misses.iter().map(|miss| miss.object.as_str()).collect();
    assert_eq!(objects, ["Pod default/pod-1", "Pod default/pod-2", "Pod default/pod-2999"]);
}

#[test]
fn a_short_text_cannot_ask_for_much_memory() {
    let pod = format!(r#"{{"metadata":{{"name":"p"}},"spec":{{"containers":[{}{{}}]}}}}"#, "{},".repeat(1000));
    let error = Snapshot::from_json(&format!(r#"{{"pods":[{}{pod}]}}"#, format!("{pod},").repeat(6000))).unwrap_err();
    assert!(error.message.contains("limit of 256 MiB") && error.pointer.starts_with("/pods/"), "{error:?}");

    let copies = |name: &str, containers: usize| {
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": vec![json!({}); containers]}, "replicas": 500_000});
        Snapshot::from_json(&json!({"pods": [pod]}).to_string())
    };
    assert!(copies("web", 10).is_ok());
    assert_eq!(copies("web", 1000).unwrap_err().pointer, "/pods/0/replicas");
    let error = copies(&"x".repeat(1000), 1).unwrap().validate().unwrap_err();
    assert!(error.message.contains("the limit is 128 MiB"), "{error}");
}
