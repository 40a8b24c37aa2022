//! What a group's next node has room for: its daemons, its storage and its memory.

use serde_json::{Value, json};

use crate::scale_down::{push, with};
use crate::{added, ago, merged, outcomes, pod_of, refusal_codes, small_group, small_node, stable_plan};

const ZONE: &str = "topology.kubernetes.io/zone";

fn daemon_set(cpu: &str) -> Value {
    json!({"metadata": {"name": "agent"}, "spec": {"template": {"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}}}})
}

fn daemon_pod(node: &str, cpu: &str, minutes: i64) -> Value {
    let owners = json!([{"kind": "DaemonSet", "name": "agent", "controller": true}]);
    let metadata = json!({"ownerReferences": owners, "creationTimestamp": ago(minutes)});
    merged(pod_of(&format!("agent-{node}"), cpu, node), json!({"metadata": metadata}))
}

/// A pod of 3 CPUs waits for group `small`. The nodes, each given with its group, are full.
fn waiting_among(nodes: &[(&str, &str)]) -> Value {
    let busy = nodes.iter().map(|(node, _)| pod_of(&format!("busy-{node}"), "2", node));
    let pending = with(pod_of("web", "3", ""), &[("spec|nodeSelector|group", json!("small"))]);
    json!({
        "nodeGroups": [small_group("small", 9), small_group("large", 9)], "daemonSets": [daemon_set("100m")],
        "nodes": nodes.iter().map(|(node, group)| small_node(node, group)).collect::<Value>(),
        "pods": busy.chain([pending]).collect::<Value>(),
    })
}

#[test]
fn a_daemons_large_pod_is_charged_to_its_own_group_alone() {
    for (group, expected) in [("large", vec![("small", 1)]), ("small", vec![])] {
        let mut snapshot = waiting_among(&[("n", group)]);
        push(&mut snapshot, "pods", daemon_pod("n", "2", 60));
        assert_eq!(added(&stable_plan(&snapshot)), expected, "in group {group}");
    }
}

#[test]
fn a_daemons_newest_pod_in_the_group_shows_what_the_next_gets() {
    for (newest, oldest, expected) in [("100m", "2", vec![("small", 1)]), ("2", "100m", vec![])] {
        let mut snapshot = waiting_among(&[("old", "small"), ("new", "small")]);
        push(&mut snapshot, "pods", daemon_pod("old", oldest, 600));
        push(&mut snapshot, "pods", daemon_pod("new", newest, 60));
        assert_eq!(added(&stable_plan(&snapshot)), expected, "with {newest}");
    }
}

#[test]
fn a_daemon_pod_from_an_earlier_template_shows_nothing() {
    let mut snapshot = waiting_among(&[("n", "small")]);
    let old = with(daemon_pod("n", "2", 60), &[("metadata|labels|pod-template-generation", json!("1"))]);
    push(&mut snapshot, "pods", old);
    let generation = ("daemonSets|0|metadata|annotations|deprecated.daemonset.template.generation", json!("2"));
    assert_eq!(added(&stable_plan(&with(snapshot, &[generation]))), [("small", 1)]);
}

#[test]
fn a_pod_waits_for_its_victim_only_if_that_is_quicker_than_a_new_node() {
    let waiting = |for_minutes, minutes_left: i64| {
        let victim = with(pod_of("victim", "3", "n"), &[("metadata|deletionTimestamp", ago(-minutes_left))]);
        let own = json!({"metadata": {"creationTimestamp": ago(for_minutes)}, "spec": {"priority": 9}, "status": {"nominatedNodeName": "n"}});
        let pods = json!([victim, merged(pod_of("web", "3", ""), own)]);
        let snapshot = json!({"nodeGroups": [small_group("g", 9)], "nodes": [small_node("n", "g")], "pods": pods});
        stable_plan(&snapshot).summary.added_nodes
    };
    assert_eq!([waiting(2, 360), waiting(2, 1), waiting(0, 360)], [1, 0, 0]);
}

#[test]
fn a_victim_that_holds_only_a_host_port_is_not_waited_for_either() {
    let with_port = |pod| with(pod, &[("spec|containers|0|ports", json!([{"hostPort": 80}]))]);
    let victim = with(with_port(pod_of("victim", "1", "n")), &[("metadata|deletionTimestamp", ago(-360))]);
    let own = json!({"spec": {"priority": 9}, "status": {"nominatedNodeName": "n"}});
    let pods = json!([victim, merged(with_port(pod_of("web", "1", "")), own)]);
    let snapshot = json!({"nodeGroups": [small_group("g", 9)], "nodes": [small_node("n", "g")], "pods": pods});
    assert_eq!(added(&stable_plan(&snapshot)), [("g", 1)]);
}

/// An idle node in zone a, and a pod whose volume of 50Gi is yet to be made.
fn with_storage(capacities: &[(Value, &str)]) -> Value {
    let group = |zone| merged(small_group(zone, 9), json!({"zones": [zone]}));
    let labels = json!({"metadata": {"labels": {ZONE: "a", "kubernetes.io/hostname": "n"}}});
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let claim = json!({"storageClassName": "fast", "resources": {"requests": {"storage": "50Gi"}}});
    let capacities = capacities.iter().enumerate().map(|(index, (labels, size))| {
        json!({"metadata": {"name": format!("c{index}")}, "storageClassName": "fast", "nodeTopology": {"matchLabels": labels}, "capacity": size})
    });
    json!({
        "nodeGroups": [group("a"), merged(group("b"), json!({"hourlyCost": 2}))], "nodes": [merged(small_node("n", "a"), labels)],
        "pods": [with(pod_of("db", "1", ""), &[("spec|volumes", volumes)])],
        "persistentVolumeClaims": [{"metadata": {"name": "data"}, "spec": claim}],
        "storageClasses": [{"metadata": {"name": "fast"}, "provisioner": "lvm.example.com", "volumeBindingMode": "WaitForFirstConsumer"}],
        "csiDrivers": [{"metadata": {"name": "lvm.example.com"}, "spec": {"storageCapacity": true}}],
        "csiStorageCapacities": capacities.collect::<Value>(),
    })
}

#[test]
fn a_pod_gets_a_new_node_when_the_disks_of_the_others_are_full() {
    let on_the_node = |size| with_storage(&[(json!({"kubernetes.io/hostname": "n"}), size)]);
    assert_eq!(outcomes(&stable_plan(&on_the_node("50Gi")))["default/db"], "fitsExisting");
    assert_eq!(added(&stable_plan(&on_the_node("10Gi"))), [("a", 1)]);
    let by_uuid = with_storage(&[(json!({"example.com/disk": "3f2a"}), "10Gi")]);
    let by_uuid = with(by_uuid, &[("nodes|0|metadata|labels|example.com/disk", json!("3f2a"))]);
    assert_eq!(added(&stable_plan(&by_uuid)), [("a", 1)]);
    let untracked = with(on_the_node("10Gi"), &[("csiDrivers|0|spec|storageCapacity", json!(false))]);
    for snapshot in [untracked, with_storage(&[])] {
        assert_eq!(outcomes(&stable_plan(&snapshot))["default/db"], "fitsExisting");
    }
}

#[test]
fn no_node_is_bought_in_a_zone_whose_storage_is_full() {
    let in_zones = |a, b| stable_plan(&with_storage(&[(json!({ZONE: "a"}), a), (json!({ZONE: "b"}), b)]));
    assert_eq!(added(&in_zones("10Gi", "1Ti")), [("b", 1)]);
    assert_eq!(refusal_codes(&in_zones("10Gi", "10Gi")), ["VolumeCapacity", "VolumeCapacity"]);
}

#[test]
fn one_node_in_the_pods_zone_beats_three_that_may_land_anywhere() {
    for (wide, narrow) in [("a-wide", "b-narrow"), ("b-wide", "a-narrow")] {
        let groups = [(wide, json!(["a", "b", "c"])), (narrow, json!(["c"]))];
        let groups = groups.map(|(name, zones)| merged(small_group(name, 9), json!({"zones": zones})));
        let pod = with(pod_of("db", "1", ""), &[("spec|nodeSelector", json!({ZONE: "c"}))]);
        assert_eq!(added(&stable_plan(&json!({"nodeGroups": groups, "pods": [pod]}))), [(narrow, 1)]);
    }
}

#[test]
fn huge_pages_come_out_of_the_memory_that_an_instance_type_suggests() {
    let with_huge_pages = |allocatable: Value| {
        let group =
            json!({"name": "g", "maxSize": 9, "instanceType": "m5.xlarge", "template": {"allocatable": allocatable}});
        let pod = with(pod_of("db", "1", ""), &[("spec|containers|0|resources|requests|memory", json!("10Gi"))]);
        stable_plan(&json!({"nodeGroups": [group], "pods": [pod]})).summary.added_nodes
    };
    assert_eq!([with_huge_pages(json!({})), with_huge_pages(json!({"hugepages-1Gi": "8Gi"}))], [1, 0]);
}

#[test]
fn a_pod_that_names_its_system_gets_no_node_of_another() {
    let group = merged(small_group("g", 9), json!({"template": {"labels": {"kubernetes.io/os": "windows"}}}));
    let naming = |os| {
        let pod = with(pod_of("web", "1", ""), &[("spec|os|name", json!(os))]);
        stable_plan(&json!({"nodeGroups": [group], "pods": [pod]})).summary.added_nodes
    };
    assert_eq!([naming("windows"), naming("linux")], [1, 0]);
}
