//! A burst from its first plan to its last pod, for a caller that sends each plan's places back.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use scaleplan::Plan;
use scaleplan::model::api::{Call, NewNode};
use serde_json::{Value, json};

use crate::random::{Cluster, ZONE};
use crate::{NOW, ago, applied, hard_seeds, plan, resized, seeds};

/// Millicores, mebibytes and price.
const MACHINES: [(i64, i64, f64); 3] = [(7_900, 14_000, 0.34), (15_900, 60_000, 0.77), (7_900, 60_000, 0.5)];
/// A burst takes dozens of plans, so it gets this share of the seeds.
const SEED_SHARE: usize = 15;

struct Burst {
    snapshot: Value,
    /// The group of each node that has yet to register, in the order in which they will.
    booting: Vec<usize>,
}

/// By pod name: its `node` or `plannedNode`.
type Places = BTreeMap<String, String>;

fn places(plan: &Plan) -> Places {
    let added = plan.scale_ups.iter().flat_map(|it| &it.nodes);
    let added = added.flat_map(|node| node.pods.iter().map(|pod| (pod, &node.planned_node)));
    let upcoming =
        plan.fits_upcoming.iter().map(|it| (&it.pod, it.node.as_ref().or(it.planned_node.as_ref()).unwrap()));
    let all = added.chain(upcoming).chain(plan.fits_existing.iter().map(|it| (&it.pod, &it.node)));
    all.map(|(pod, place)| (pod.trim_start_matches("default/").into(), place.to_string())).collect()
}

fn is_node(place: &str) -> bool {
    place.starts_with("node-")
}

/// How many pods were on a Node before, and are now somewhere else.
fn moves(before: &Places, after: &Places) -> usize {
    after.iter().filter(|(pod, place)| is_node(&before[*pod]) && before[*pod] != **place).count()
}

fn room(group: usize) -> Value {
    json!({"cpu": format!("{}m", MACHINES[group].0), "memory": format!("{}Mi", MACHINES[group].1), "pods": 110})
}

impl Burst {
    /// The first plan has been resized, and its places are returned.
    fn bought(rng: &mut Rng) -> (Self, Places) {
        let mut pods = Vec::new();
        while pods.len() < 150 {
            let cpu = [100, 250, 500, 500, 1000, 1500, 2000, 4000, 6000][rng.usize(..9)];
            let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{}Mi", cpu * rng.i64(1..=6))});
            for _ in 0..rng.usize(1..12) {
                let metadata =
                    json!({"name": format!("pod-{}", pods.len()), "creationTimestamp": "2026-01-05T09:59:00Z"});
                pods.push(
                    json!({"metadata": metadata, "spec": {"containers": [{"resources": {"requests": requests}}]}}),
                );
            }
        }
        let group = |(index, (.., price)): (usize, &(i64, i64, f64))| {
            let template = json!({"allocatable": room(index), "taints": []});
            json!({"name": format!("g{index}"), "maxSize": 99, "hourlyCost": price, "instances": [], "template": template})
        };
        let groups: Vec<_> = MACHINES.iter().enumerate().map(group).collect();
        let snapshot = json!({"nodeGroups": groups, "pods": pods, "nodes": []});
        let first = plan(&snapshot);
        let added = first.scale_ups.iter().flat_map(|it| vec![it.node_group[1..].parse().unwrap(); it.nodes.len()]);
        let mut booting: Vec<_> = added.collect();
        rng.shuffle(&mut booting);
        (Self { snapshot: resized(&snapshot, &first), booting }, places(&first))
    }

    fn list(&mut self, name: &str) -> &mut Vec<Value> {
        self.snapshot[name].as_array_mut().unwrap()
    }

    fn steer(&mut self, places: &Places) {
        for pod in self.list("pods") {
            let place = places.get(pod["metadata"]["name"].as_str().unwrap());
            (pod["steeredTo"], pod["status"]) =
                (json!(place), json!({"nominatedNodeName": place.filter(|it| is_node(it))}));
        }
    }

    /// Adds the next Node, not Ready yet. Returns its name, or `None` once all have come.
    fn register(&mut self) -> Option<String> {
        let (group, name) = (self.booting.pop()?, format!("node-{}", self.list("nodes").len()));
        self.list("nodes").push(json!({
            "metadata": {"name": name, "creationTimestamp": NOW},
            "spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]},
            "status": {"allocatable": room(group), "conditions": [{"type": "Ready", "status": "False"}]},
        }));
        self.list("nodeGroups")[group]["instances"].as_array_mut().unwrap().push(json!({"nodeName": name}));
        Some(name)
    }

    /// The node turns Ready, and each of these pods is bound to it in turn if it has room.
    fn fill<'p>(&mut self, name: &str, pods: impl Iterator<Item = &'p String>) {
        let amounts = |list: &Value| {
            ["cpu", "memory"]
                .map(|it| list[it].as_str().unwrap().trim_end_matches(['m', 'M', 'i']).parse::<i64>().unwrap())
        };
        let node = self.list("nodes").iter_mut().find(|node| node["metadata"]["name"] == name).unwrap();
        (node["spec"], node["status"]["conditions"][0]["status"]) = (json!({}), json!("True"));
        let mut free = amounts(&node["status"]["allocatable"]);
        for key in pods {
            let pod = self.list("pods").iter_mut().find(|pod| pod["metadata"]["name"] == **key).unwrap();
            let [cpu, memory] = amounts(&pod["spec"]["containers"][0]["resources"]["requests"]);
            if pod["spec"]["nodeName"].is_null() && cpu <= free[0] && memory <= free[1] {
                (free, pod["spec"]["nodeName"]) = ([free[0] - cpu, free[1] - memory], json!(name));
            }
        }
    }
}

fn steered_to<'p>(places: &'p Places, node: &'p str) -> impl Iterator<Item = &'p String> {
    places.iter().filter(move |(_, place)| *place == node).map(|(pod, _)| pod)
}

#[test]
fn each_node_gets_its_pods_as_it_comes_and_none_moves() {
    for (seed, mut rng) in seeds().step_by(SEED_SHARE) {
        let ((mut burst, mut last), mut starting) = (Burst::bought(&mut rng), Vec::new());
        while let Some(node) = burst.register() {
            burst.steer(&last);
            let found = plan(&burst.snapshot);
            let next = places(&found);
            assert_eq!((found.summary.added_nodes, moves(&last, &next)), (0, 0), "seed {seed}");
            assert!(steered_to(&next, &node).count() > 0, "seed {seed}: {node} stays empty");
            starting.push(node);
            if rng.bool() {
                let node = starting.swap_remove(rng.usize(..starting.len()));
                burst.fill(&node, steered_to(&next, &node));
            }
            last = next;
        }
        assert!(last.values().all(|place| is_node(place)), "seed {seed}");
    }
}

#[test]
fn a_restart_that_keeps_only_the_nominations_buys_nothing() {
    for (seed, mut rng) in seeds().step_by(SEED_SHARE).chain(hard_seeds([975])) {
        let (mut burst, mut last) = Burst::bought(&mut rng);
        let mut restarts_after = rng.usize(..burst.booting.len());
        while let Some(node) = burst.register() {
            let mut remembered = last.clone();
            remembered.retain(|_, place| restarts_after != 0 || is_node(place));
            restarts_after = restarts_after.wrapping_sub(1);
            burst.steer(&remembered);
            let found = plan(&burst.snapshot);
            assert_eq!(found.summary.added_nodes, 0, "seed {seed}");
            last = places(&found);
            if rng.u8(..3) == 0 {
                burst.fill(&node, steered_to(&last, &node));
            }
        }
    }
}

#[test]
fn pods_that_slip_into_slack_move_nobody() {
    for (seed, mut rng) in seeds().step_by(SEED_SHARE) {
        let (mut burst, mut last) = Burst::bought(&mut rng);
        while let Some(node) = burst.register() {
            burst.steer(&last);
            let found = plan(&burst.snapshot);
            let next = places(&found);
            assert_eq!((found.summary.added_nodes, moves(&last, &next)), (0, 0), "seed {seed}");
            burst.fill(&node, steered_to(&next, &node).chain(next.keys()));
            last = next;
        }
    }
}

#[test]
fn a_pod_whose_room_was_taken_gets_the_room_that_the_others_left() {
    let (mut bursts, mut dearer, mut moved, mut displaced) = (0, 0, 0, 0);
    for (_, mut rng) in seeds().step_by(SEED_SHARE / 3) {
        let (mut burst, mut last) = Burst::bought(&mut rng);
        let nodes: Vec<_> = std::iter::from_fn(|| burst.register()).collect();
        burst.steer(&last);
        last = places(&plan(&burst.snapshot));
        // One pod's nomination was cleared just as its node turned Ready, and pods from elsewhere came first.
        let node = &nodes[rng.usize(..nodes.len())];
        let (mut own, mut others): (Vec<_>, Vec<_>) = last.keys().partition(|pod| last[*pod] == *node);
        own.swap_remove(rng.usize(..own.len()));
        rng.shuffle(&mut others);
        burst.fill(node, own.into_iter().chain(others));
        burst.steer(&last);
        let found = plan(&burst.snapshot);
        let next = places(&found);
        (bursts, dearer) = (bursts + 1, dearer + usize::from(found.summary.added_nodes > 0));
        displaced += steered_to(&last, node).filter(|pod| next.get(*pod).is_some_and(|place| place != node)).count();
        moved += moves(&last, &next);
    }
    assert!(2 * displaced > bursts, "only {displaced} pods lost their room");
    assert!(10 * dearer <= bursts, "{dearer} of {bursts} bursts needed another node");
    assert!(moved <= 5 * displaced, "{moved} moves for {displaced} pods");
}

/// Workloads that are each spread over three zones, with their replicas and cores.
fn spread_burst(workloads: &[(usize, usize)], steers: bool) -> Value {
    let group = |zone| {
        let template = json!({"allocatable": {"cpu": 8, "memory": "32Gi"}});
        json!({"name": zone, "maxSize": 99, "zones": [zone], "hourlyCost": 1, "template": template})
    };
    let pod = |(app, (replicas, cpu)): (usize, &(usize, usize))| {
        let rule = json!({"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": app}}});
        let spec =
            json!({"topologySpreadConstraints": [rule], "containers": [{"resources": {"requests": {"cpu": cpu}}}]});
        json!({"metadata": {"name": format!("app{app}"), "labels": {"app": app}}, "replicas": replicas, "spec": spec})
    };
    let pods: Vec<_> = workloads.iter().enumerate().map(pod).collect();
    json!({"options": {"steers": steers}, "nodeGroups": (["a", "b", "c"].map(group)), "pods": pods})
}

#[test]
fn a_caller_that_steers_gets_siblings_apart_and_a_spare_node_in_each_zone() {
    let snapshot = spread_burst(&[(39, 4), (39, 3), (39, 1)], true);
    let found = plan(&snapshot);
    for scale_up in &found.scale_ups {
        let apps = |node: &NewNode| node.pods.iter().map(|pod| pod[8..12].to_owned()).collect::<BTreeSet<_>>().len();
        let mut counts: Vec<_> = scale_up.nodes.iter().map(apps).collect();
        counts.sort_unstable();
        assert_eq!(counts, [vec![0], vec![3; 13]].concat());
    }
    assert_eq!((found.summary.added_nodes, plan(&resized(&snapshot, &found)).summary.added_nodes), (42, 0));
}

#[test]
fn spread_pods_pass_on_their_own_nodes_in_the_order_of_the_schedulers_queue() {
    for (seed, mut rng) in seeds().step_by(SEED_SHARE) {
        let mut snapshot = spread_burst(&[(1, 3)], true);
        let template = snapshot["pods"][0].clone();
        let mut queue: Vec<_> = (0..rng.usize(4..40)).map(|index| format!("web-{index}")).collect();
        rng.shuffle(&mut queue);
        // The versions pass 999, where their order as text differs.
        let pods = queue.iter().zip(990..).map(|(name, version)| {
            let metadata = json!({"name": name, "labels": {"app": 0}, "resourceVersion": version.to_string()});
            json!({"metadata": metadata, "spec": template["spec"]})
        });
        let running = json!({"metadata": {"name": "old", "labels": {"app": 0}}, "spec": {"nodeName": "a"}});
        snapshot["pods"] = pods.chain([running]).collect();
        snapshot["nodes"] =
            ["a", "b", "c"].map(|zone| json!({"metadata": {"name": zone, "labels": {ZONE: zone}}})).into();

        let places = places(&plan(&snapshot));
        let mut counts = BTreeMap::from([("a", 1), ("b", 0), ("c", 0)]);
        for pod in &queue {
            let zone = &places[pod][..1];
            assert_eq!(Some(&counts[zone]), counts.values().min(), "seed {seed}: {pod}");
            *counts.get_mut(zone).unwrap() += 1;
        }
    }
}

#[test]
fn there_is_no_spare_node_without_steering_or_a_smaller_pod_or_in_a_small_burst() {
    let added = |workloads: &[(usize, usize)], steers| plan(&spread_burst(workloads, steers)).summary.added_nodes;
    assert_eq!(added(&[(66, 4), (66, 3), (66, 1)], false), 66);
    assert_eq!(added(&[(132, 4)], true), 66);
    assert_eq!(added(&[(12, 4), (12, 3), (12, 1)], true), 12);
}

#[test]
fn a_steered_plan_keeps_the_limits_and_is_found_again() {
    // In those at the end, a group has an odd node whose zone is a tie, or a refused pod unseats others.
    for (seed, mut rng) in seeds().step_by(3).chain(hard_seeds([321, 669, 795, 1347, 1422])) {
        let cluster = Cluster::new(&mut rng).into_burst().with_uncertainty(&mut rng);
        let mut snapshot = cluster.snapshot();
        let plain = plan(&snapshot);
        snapshot["options"]["steers"] = json!(true);
        let found = plan(&snapshot);
        assert!(found.summary.rejected_pods <= plain.summary.rejected_pods, "seed {seed}");
        let most = |name: &str| cluster.groups.iter().find(|it| it.template.name == name).unwrap().max;
        assert!(found.scale_ups.iter().all(|it| it.to <= most(&it.node_group)), "seed {seed}");

        let next = applied(&snapshot, &found);
        // A second search may find a place for a refused pod. Nothing is bought for the others again.
        let again = plan(&next).summary;
        assert!(again.added_nodes == 0 || again.rejected_pods < found.summary.rejected_pods, "seed {seed}: {next}");
    }
}

#[test]
fn pods_on_a_ready_node_are_the_last_to_make_way() {
    let pod = |name: &str, cpu: u32, node: &str| {
        let spec = json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]});
        json!({"metadata": {"name": name}, "steeredTo": node, "spec": spec})
    };
    let node = |name: &str, cpu: u32, is_ready: &str| {
        let room = json!({"cpu": cpu, "memory": "16Gi", "pods": 9});
        let status = json!({"allocatable": room, "conditions": [{"type": "Ready", "status": is_ready}]});
        json!({"metadata": {"name": name, "creationTimestamp": NOW}, "status": status})
    };
    let group = |name: &str, cpu: u32| {
        let template = json!({"allocatable": {"cpu": cpu, "memory": "16Gi", "pods": 9}});
        json!({"name": name, "maxSize": 9, "instances": [{"nodeName": name}], "template": template})
    };
    let moved_for = |cpu: u32| {
        let places = places(&plan(&json!({
            "nodeGroups": [group("ready", 8), group("coming", 5)],
            "nodes": [node("ready", 8, "True"), node("coming", 5, "False")],
            "pods": [pod("one", 1, "ready"), pod("three", 3, "ready"), pod("two", 2, "coming"), pod("lost", cpu, "gone")],
        })));
        ["lost", "one", "two", "three"].map(|pod| places[pod].clone())
    };
    // Moving the smallest pod would do as well.
    assert_eq!(moved_for(5), ["coming", "ready", "ready", "ready"]);
    assert_eq!(moved_for(7), ["ready", "ready", "coming", "coming"]);
}

#[test]
fn a_node_without_its_zones_label_is_in_its_instances_zone() {
    let template = json!({"allocatable": room(0), "taints": []});
    let instances = json!([{"providerID": "aws:///b/i-1", "nodeName": "node-1"}]);
    let conditions = json!([{"type": "Ready", "status": "False"}]);
    let node = json!({"metadata": {"name": "node-1", "creationTimestamp": NOW}, "status": {"conditions": conditions}});
    let snapshot = json!({
        "nodeGroups": [{"name": "g", "maxSize": 1, "zones": ["a", "b"], "instances": instances, "template": template}],
        "nodes": [node],
        "pods": [{"metadata": {"name": "zonal"}, "spec": {"nodeSelector": {ZONE: "b"}}}],
    });
    assert_eq!(places(&plan(&snapshot))["zonal"], "node-1");
}

#[test]
fn a_forgotten_nomination_to_a_full_node_does_not_keep_its_pod_waiting() {
    let pod = |name: &str, minutes: i64| {
        let spec = json!({"containers": [{"resources": {"requests": {"cpu": "5"}}}]});
        json!({"metadata": {"name": name, "creationTimestamp": ago(minutes)}, "spec": spec})
    };
    let new_nodes = |minutes_pending: i64, occupant_ends_at: Value| {
        let (mut occupant, mut waiting) = (pod("occupant", 9), pod("waiting", minutes_pending));
        occupant["spec"]["nodeName"] = json!("node-1");
        occupant["metadata"]["deletionTimestamp"] = occupant_ends_at;
        waiting["status"] = json!({"nominatedNodeName": "node-1"});
        let status = json!({"allocatable": room(0), "conditions": [{"type": "Ready", "status": "True"}]});
        let snapshot = json!({
            "nodeGroups": [{"name": "g", "maxSize": 2, "instances": [{"nodeName": "node-1"}]}],
            "nodes": [{"metadata": {"name": "node-1", "creationTimestamp": ago(10)}, "status": status}],
            "pods": [occupant, waiting],
            "options": {"steers": true},
        });
        plan(&snapshot).scale_ups.len()
    };
    assert_eq!(new_nodes(3, Value::Null), 1);
    // These may be the scheduler's, which is about to preempt or has done so.
    assert_eq!([new_nodes(0, Value::Null), new_nodes(3, ago(-1))], [0, 0]);
}

/// Group `g` has the Node `joined` on the instance `vm-1`, and is booting `vm-2`. Group `h` is booting its first, `vm-3`.
fn booting_beside(joined: &str) -> Value {
    let instance = |number: u8| json!({"providerID": format!("gce://p/a/vm-{number}")});
    let group = |name: &str, instances: Vec<Value>| {
        let template = json!({"allocatable": room(0), "labels": {"group": name}, "taints": []});
        json!({"name": name, "maxSize": 2, "instances": instances, "template": template})
    };
    let pod = |name: &str, group: &str, node: &str| {
        let containers = json!([{"resources": {"requests": {"cpu": "5"}}}]);
        json!({"metadata": {"name": name}, "spec": {"containers": containers, "nodeSelector": {"group": group}, "nodeName": node}})
    };
    let metadata = json!({"name": joined, "creationTimestamp": ago(10), "labels": {"group": "g"}});
    json!({
        "nodeGroups": [group("g", vec![instance(1), instance(2)]), group("h", vec![instance(3)])],
        "nodes": [{"metadata": metadata, "spec": instance(1), "status": {"allocatable": room(0)}}],
        "pods": [pod("running", "g", joined), pod("for-g", "g", ""), pod("for-h", "h", "")],
        "options": {"steers": true},
    })
}

fn nominations(plan: &Plan) -> Vec<String> {
    let nodes = plan.actions.iter().filter_map(|action| match &action.call {
        Call::Nominate { node, .. } => node.as_ref(),
        _ => None,
    });
    nodes.map(ToString::to_string).collect()
}

#[test]
fn a_pod_is_nominated_before_its_node_exists_if_nodes_are_named_after_their_instances() {
    assert_eq!(nominations(&plan(&booting_beside("vm-1"))), ["vm-2", "vm-3"]);
    assert_eq!(nominations(&plan(&booting_beside("vm-1.c.internal"))), ["vm-2.c.internal", "vm-3.c.internal"]);
    assert!(plan(&booting_beside("vm-1")).fits_upcoming.iter().all(|it| it.node.is_none()));
    for unlike in ["ip-10-0-0-1", "vm-10"] {
        assert!(nominations(&plan(&booting_beside(unlike))).is_empty(), "{unlike}");
    }
}

#[test]
fn a_node_that_comes_under_another_name_than_foreseen_gets_the_pod_all_the_same() {
    let mut snapshot = booting_beside("vm-1");
    snapshot["state"] = json!(plan(&snapshot).state);
    snapshot["pods"][1]["status"] = json!({"nominatedNodeName": "vm-2"});
    let node = json!({
        "metadata": {"name": "surprise", "creationTimestamp": NOW},
        "spec": {"providerID": "gce://p/a/vm-2"},
        "status": {"conditions": [{"type": "Ready", "status": "False"}]},
    });
    snapshot["nodes"].as_array_mut().unwrap().push(node);
    let next = plan(&snapshot);
    assert_eq!((nominations(&next), next.scale_ups.len()), (vec!["surprise".to_owned()], 0));
}
