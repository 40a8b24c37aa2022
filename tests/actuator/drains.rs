//! A drain evicts only for a removal that can happen, and only pods that have somewhere to go.

use std::sync::Arc;

use scaleplan::model::api::Snapshot;
use serde_json::json;

use crate::Rig;
use crate::fakes::Faults;
use crate::scale_down::{QUICK, draining, sparse};
use crate::world::{Group, World, group};

fn other_node(world: &World, node: &str) -> String {
    world.machines.keys().find(|name| *name != node).unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn a_drain_ends_when_its_pods_lose_their_place_and_no_node_is_bought_for_them() {
    let changes: [fn(&mut World, &str); 2] = [
        |world, destination| world.node_mut(destination).spec.unschedulable = true,
        |world, destination| world.deploy("filler", 1, 3).node = Some(destination.into()),
    ];
    for change in changes {
        let (mut rig, node) = draining(sparse(2)).await;
        rig.pass(3).await;
        let destination = other_node(&rig.world(), &node);
        change(&mut rig.world(), &destination);
        rig.pass(20).await;
        let world = rig.world();
        assert_eq!((world.wrote("evict"), world.wrote("resize"), world.draining()), (0, 0, None));
        assert_eq!(world.told("ScaleDownFailed", "no other node can take pod"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_place_is_checked_again_before_an_eviction_that_a_budget_delayed() {
    let (mut rig, node) = draining(sparse(2)).await;
    rig.world().apps.get_mut("web").unwrap().max_unavailable = Some(0);
    rig.pass(33).await;
    let destination = other_node(&rig.world(), &node);
    rig.world().node_mut(&destination).spec.unschedulable = true;
    rig.world().apps.get_mut("web").unwrap().max_unavailable = Some(1);
    rig.pass(20).await;
    assert_eq!(rig.world().wrote("evict"), 0);
}

#[tokio::test(start_paused = true)]
async fn without_plans_a_drain_stands_still_and_then_goes_on_or_is_undone() {
    let outages: [fn(&mut Faults) -> &mut bool; 2] = [|it| &mut it.cloud_is_down, |it| &mut it.planner_is_down];
    for (outage, evictions, seconds) in outages.into_iter().flat_map(|it| [(it, 0, 40), (it, 1, 40), (it, 0, 90)]) {
        let (mut rig, _) = draining(sparse(2)).await;
        rig.until(30, |world| world.wrote("evict") == evictions).await;
        *outage(&mut rig.world().faults) = true;
        rig.pass(seconds).await;
        assert_eq!(rig.world().wrote("evict"), evictions);
        assert_eq!(rig.world().wrote("terminate"), 0);
        assert_eq!(rig.world().draining().is_some(), seconds < 60);
        *outage(&mut rig.world().faults) = false;
        rig.until(120, |world| world.targets() == [1]).await;
        assert_eq!(rig.world().wrote("evict"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_is_bound_during_a_drain_keeps_its_node() {
    let (mut rig, node) = draining(sparse(2)).await;
    rig.until(30, |world| world.wrote("evict") == 1).await;
    let here = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let objects = json!({
        "persistentVolumeClaims": [{"metadata": {"name": "data"}, "spec": {"volumeName": "disk"}}],
        "persistentVolumes": [{"metadata": {"name": "disk"}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}}],
    });
    rig.world().other_objects = Snapshot::from_json(&objects.to_string()).unwrap();
    rig.pass(30).await;
    let world = rig.world();
    assert!(world.machines.contains_key(&node) && world.told("ScaleDownFailed", "claim default/data") == 1);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_comes_back_to_its_node_is_not_evicted_again() {
    let mut world = World::new(vec![Group { target: 2, ..group("g", 1.0) }]);
    let nodes: Vec<_> = world.machines.keys().cloned().collect();
    world.deploy("pinned", 1, 1).node = Some(nodes[0].clone());
    world.deploy("busy", 1, 3).node = Some(nodes[1].clone());
    let mut rig = Rig::new(world, QUICK);
    rig.pass(300).await;
    rig.restart();
    rig.pass(900).await;
    let world = rig.world();
    assert_eq!((world.wrote("evict"), world.draining(), world.all_run()), (1, None, true));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_evicted_for_a_removal_that_the_provider_would_refuse() {
    let mut world = sparse(2);
    world.faults.foreseen_refusal = Some("the Machines do not match");
    let mut rig = Rig::new(world, QUICK);
    rig.pass(300).await;
    let world = rig.world();
    assert_eq!(world.wrote("taint") + world.wrote("evict"), 0);
    assert!(world.told("ScaleDownFailed", "the Machines do not match") > 0);
}

#[tokio::test(start_paused = true)]
async fn after_a_denial_no_pod_is_evicted_until_the_right_is_there() {
    let mut world = sparse(3);
    world.faults.refusing_group = "g";
    let mut rig = Rig::new(world, QUICK);
    rig.pass(600).await;
    rig.restart();
    rig.pass(1800).await;
    assert_eq!(rig.world().wrote("evict"), 1);
    assert!(rig.world().told("ProviderWarning", "AccessDenied") > 0);
    rig.world().faults.refusing_group = "";
    rig.until(600, |world| world.targets() == [1]).await;
}

#[tokio::test(start_paused = true)]
async fn pausing_a_group_forgets_its_denial() {
    let (mut rig, node) = draining(sparse(2)).await;
    rig.world().faults.refusing_group = "g";
    rig.until(60, |world| world.wrote("give back") == 1).await;
    rig.world().faults.refusing_group = "";
    rig.world().deploy("other", 1, 1);
    let pod = rig.world().create_pod("other");
    rig.world().bind(&pod, &node);
    rig.pass(600).await;
    assert!(rig.world().machines.contains_key(&node) && rig.world().targets() == [2]);
    for is_paused in [true, false] {
        rig.world().group("g").is_paused = is_paused;
        rig.pass(15).await;
    }
    rig.until(120, |world| world.targets() == [1]).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_gets_its_whole_grace_period_unless_the_flag_caps_it() {
    for (cap, grace) in [("", 900), ("--max-graceful-termination-sec=100", 100)] {
        let mut world = World::new(vec![Group { target: 2, ..group("g", 1.0) }]);
        world.deploy("web", 2, 1).grace_seconds = Some(900);
        let mut rig = Rig::new(world, &format!("{QUICK} {cap}"));
        assert!(rig.until(1100, |world| world.targets() == [1]).await > grace);
        assert_eq!(rig.world().wrote(&format!("with {grace} s")), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_fails_does_not_leave_the_zones_uneven() {
    let mut world = World::new(vec![Group { target: 6, min: 2, zones: &["a", "b"], ..group("g", 1.0) }]);
    let sizes =
        |world: &World| ["a/", "b/"].map(|zone| world.machines.keys().filter(|it| it.starts_with(zone)).count());
    world.deploy("late", 0, 3);
    let mut rig = Rig::new(world, QUICK);
    rig.until(90, |world| world.wrote("taint") == 4).await;
    let in_b: Vec<_> =
        rig.world().nodes().filter(|it| it.is_draining() && it.name().starts_with("b/")).map(Arc::clone).collect();
    for node in in_b {
        let mut world = rig.world();
        world.apps.get_mut("late").unwrap().replicas += 1;
        let pod = world.create_pod("late");
        world.bind(&pod, node.name());
    }
    for _ in 0..300 {
        rig.pass(1).await;
        let [a, b] = sizes(&rig.world());
        assert!(a.abs_diff(b) <= 1, "{}", rig.world().describe());
    }
    assert!(rig.world().wrote("terminate") > 0);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_pod_gets_its_grace_period_within_a_bound() {
    for (grace, wait) in [(40, 40), (7200, 600)] {
        let mut world = World::new(vec![Group { target: 1, ..group("g", 1.0) }]);
        let node = world.machines.keys().next().unwrap().clone();
        world.deploy("logs", 1, 0).grace_seconds = Some(grace);
        let pod = world.create_pod("logs");
        world.bind(&pod, &node);
        let owner = json!([{"kind": "DaemonSet", "name": "logs", "controller": true}]);
        world.pod_mut(&pod).metadata.owners = serde_json::from_value(owner).unwrap();
        world.apps.get_mut("logs").unwrap().is_held_back = true;
        let mut rig = Rig::new(world, &format!("{QUICK} --daemonset-eviction-for-empty-nodes"));
        rig.until(90, |world| world.wrote("evict") == 1).await;
        rig.world().deploy("logs", 0, 0);
        rig.pass(wait - 2).await;
        assert_eq!(rig.world().wrote("terminate"), 0);
        rig.until(10, |world| world.wrote("terminate") == 1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_is_given_up_for_a_binding_that_was_under_way() {
    let (mut rig, node) = draining(sparse(2)).await;
    rig.world().deploy("db", 1, 1).is_held_back = true;
    let pod = rig.world().create_pod("db");
    rig.world().pod_mut(&pod).status.nominated_node = node.as_str().into();
    rig.pass(60).await;
    assert!(rig.world().machines.contains_key(&node), "{}", rig.world().describe());
}
