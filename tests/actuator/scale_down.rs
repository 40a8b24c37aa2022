use std::sync::Arc;

use scaleplan::model::k8s::well_known::SAFE_TO_EVICT;

use crate::Rig;
use crate::cloud::WRITE_LIFETIME;
use crate::world::{Group, World, group};

pub const QUICK: &str = "--scale-down-unneeded-time=30s";

/// Each node has one small pod.
pub fn sparse(nodes: i64) -> World {
    let mut world = World::new(vec![Group { target: nodes, ..group("g", 1.0) }]);
    world.deploy("web", nodes as usize, 1).max_unavailable = Some(1);
    world.step();
    world
}

pub async fn draining(world: World) -> (Rig, String) {
    let mut rig = Rig::new(world, QUICK);
    rig.until(90, |world| world.draining().is_some()).await;
    let node = rig.world().draining().unwrap();
    (rig, node)
}

#[tokio::test(start_paused = true)]
async fn a_node_goes_after_ten_minutes_even_if_the_actuator_restarts() {
    let mut world = sparse(2);
    world.apps.get_mut("web").unwrap().max_unavailable = None;
    let mut rig = Rig::new(world, "");
    rig.pass(300).await;
    rig.restart();
    assert!((300..340).contains(&rig.until(400, |world| world.targets() == [1]).await));
    let writes: Vec<_> =
        rig.world().writes.iter().map(|(_, write)| write.split(' ').next().unwrap().to_owned()).collect();
    assert_eq!(writes, ["taint", "evict", "terminate"]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_lands_after_the_plan_keeps_its_node() {
    let (mut rig, node) = draining(sparse(2)).await;
    rig.world().deploy("late", 1, 2);
    let pod = rig.world().create_pod("late");
    rig.world().bind(&pod, &node);
    rig.until(10, |world| world.draining().is_none()).await;
    rig.pass(2).await;
    assert_eq!(rig.world().wrote("evict"), 0);
    assert_eq!(rig.world().told("ScaleDownFailed", &pod), 1);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_pinned_after_the_plan_keeps_its_node() {
    let (mut rig, _) = draining(sparse(2)).await;
    for pod in rig.world().pods.values_mut() {
        Arc::make_mut(&mut pod.object).metadata.annotations.0 = [(SAFE_TO_EVICT, "false".into())].into_iter().collect();
    }
    rig.pass(600).await;
    let world = rig.world();
    assert_eq!((world.wrote("evict"), world.draining(), world.targets()), (0, None, vec![2]));
}

#[tokio::test(start_paused = true)]
async fn a_stuck_drain_delays_no_scale_up_and_is_undone() {
    let (mut rig, node) = draining(sparse(2)).await;
    rig.world().apps.get_mut("web").unwrap().max_unavailable = Some(0);
    rig.pass(20).await;
    rig.world().deploy("big", 1, 4);
    assert!(rig.until(9, |world| world.targets() == [3]).await <= 2);
    rig.until(130, |world| world.draining().is_none()).await;
    rig.pass(2).await;
    assert!(rig.world().machines.contains_key(&node));
    assert_eq!(rig.world().told("ScaleDownFailed", "the node stays: cannot evict"), 1);
}

#[tokio::test(start_paused = true)]
async fn empty_nodes_go_together_but_not_below_the_minimum() {
    let mut rig = Rig::new(World::new(vec![Group { target: 14, min: 2, ..group("g", 1.0) }]), QUICK);
    rig.until(60, |world| world.draining().is_some()).await;
    assert_eq!(rig.world().wrote("taint"), 10);
    rig.pass(300).await;
    assert_eq!(rig.world().targets(), [2]);
}

#[tokio::test(start_paused = true)]
async fn a_terminate_without_an_answer_is_not_sent_again_blindly() {
    let (mut rig, node) = draining(sparse(2)).await;
    rig.world().faults.hanging_group = "g";
    rig.pass(30).await;
    rig.world().faults.hanging_group = "";
    assert!(rig.until(400, |world| world.wrote("give back") == 1).await > WRITE_LIFETIME as u64);
    assert!(rig.world().machines.contains_key(&node));
    rig.until(120, |world| world.targets() == [1]).await;
}
