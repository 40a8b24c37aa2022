//! Dead nodes, clouds that report out of order, and the events that tell of trouble.

use scaleplan::model::api::{Instance, InstanceState};
use serde_json::json;

use crate::Rig;
use crate::scale_down::{QUICK, draining, sparse};
use crate::scale_up::{dry_and_protected, running};
use crate::world::{Group, World, group};

fn set_ready(world: &mut World, node: &str, is_ready: bool) {
    let conditions = json!([{"type": "Ready", "status": if is_ready { "True" } else { "Unknown" }}]);
    world.node_mut(node).status.conditions = serde_json::from_value(conditions).unwrap();
}

fn first_machine(rig: &Rig) -> String {
    rig.world().machines.keys().next().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_in_a_group_at_its_minimum_is_replaced() {
    let mut rig = running(vec![Group { min: 2, target: 2, ..group("g", 1.0) }], "").await;
    rig.pass(3600).await;
    let dead = first_machine(&rig);
    set_ready(&mut rig.world(), &dead, false);
    assert!(rig.until(1300, |world| !world.machines.contains_key(&dead)).await >= 1200);
    rig.until(90, |world| world.nodes().count() == 2).await;
    let world = rig.world();
    assert_eq!((world.targets(), world.wrote("resize")), (vec![2], 0));
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_comes_back_to_its_old_node_is_waited_for() {
    let mut rig = running(vec![Group { target: 1, ..group("g", 1.0) }], "--scale-down-enabled=false").await;
    rig.pass(3600).await;
    let name = first_machine(&rig);
    set_ready(&mut rig.world(), &name, false);
    let pending = Instance { provider_id: name.as_str().into(), state: InstanceState::Pending, ..Instance::default() };
    rig.world().listed.push(("g", pending));
    rig.pass(70).await;
    rig.world().deploy("web", 1, 3);
    rig.pass(30).await;
    // The cloud calls it running before its kubelet is up.
    rig.world().listed.clear();
    rig.pass(60).await;
    assert_eq!(rig.world().wrote("resize"), 0);
    set_ready(&mut rig.world(), &name, true);
    rig.until(30, World::all_run).await;
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_subtracted_once_where_the_target_falls_first() {
    let (mut rig, node) = draining(sparse(2)).await;
    rig.world().listed.push(("g", Instance { provider_id: node.as_str().into(), ..Instance::default() }));
    rig.until(120, |world| world.targets() == [1]).await;
    rig.world().deploy("big", 1, 4);
    rig.until(15, |world| world.targets() == [2]).await;
}

#[tokio::test(start_paused = true)]
async fn the_backoff_grows_until_the_reset_timeout_has_passed() {
    for (flags, is_doubled) in [("", true), ("--node-group-backoff-reset-timeout=30m", false)] {
        let mut rig = running(vec![dry_and_protected("g")], flags).await;
        rig.world().deploy("web", 1, 3);
        rig.until(120, |world| world.wrote("resize g to 0") == 1).await;
        rig.world().deploy("web", 0, 3);
        rig.pass(3600).await;
        rig.world().deploy("web", 1, 3);
        rig.until(120, |world| world.wrote("resize g to 0") == 2).await;
        let waited = rig.until(700, |world| world.wrote("resize g to 1") == 3).await;
        assert_eq!(waited > 450, is_doubled, "{flags}: {waited}");
    }
}

#[tokio::test(start_paused = true)]
async fn stuck_instances_at_the_minimum_are_replaced_without_a_pod_if_that_is_forced() {
    let broken = Group { min: 2, target: 2, never_joins: true, ..group("g", 1.0) };
    let mut rig = running(vec![broken], "--force-delete-unregistered-nodes").await;
    rig.until(1000, |world| world.wrote("terminate") == 1).await;
    assert_eq!(rig.world().targets(), [2]);
}

#[tokio::test(start_paused = true)]
async fn a_late_scale_up_and_a_failed_cleanup_have_their_events() {
    let mut rig = running(vec![Group { never_joins: true, ..group("g", 1.0) }], "").await;
    rig.world().deploy("web", 1, 3);
    rig.pass(60).await;
    rig.world().faults.refusing_group = "g";
    rig.until(1000, |world| world.told("ScaleUpTimedOut", "group g") > 0).await;
    rig.until(60, |world| world.told("DeleteUnregisteredFailed", "AccessDenied") > 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_full_or_unhealthy_cluster_has_its_event() {
    let flags = "--max-nodes-total=5 --scale-down-enabled=false";
    let mut rig = running(vec![Group { target: 5, ..group("g", 1.0) }], flags).await;
    rig.world().deploy("web", 6, 3);
    rig.until(30, |world| world.told("MaxNodesTotalReached", "reached: 5") > 0).await;
    rig.pass(1000).await;
    assert_eq!(rig.world().told("ClusterUnhealthy", ""), 0);
    let names: Vec<_> = rig.world().machines.keys().cloned().collect();
    names[1..].iter().for_each(|name| set_ready(&mut rig.world(), name, false));
    rig.until(30, |world| world.told("ClusterUnhealthy", "") > 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_cannot_be_evicted_is_told() {
    let mut rig = Rig::new(sparse(2), QUICK);
    rig.until(90, |world| world.draining().is_some()).await;
    rig.world().apps.get_mut("web").unwrap().max_unavailable = Some(0);
    let is_told =
        |world: &World| world.events.iter().any(|it| it.reason == "ScaleDownFailed" && it.subject.kind == "Pod");
    rig.until(160, is_told).await;
}

#[tokio::test(start_paused = true)]
async fn pods_go_elsewhere_while_an_accepted_terminate_does_not_happen() {
    let mut rig = Rig::new(World::new(vec![Group { target: 1, ..group("cheap", 1.0) }, group("dear", 3.0)]), QUICK);
    rig.world().faults.ignores_terminates = true;
    rig.until(120, |world| world.draining().is_some()).await;
    rig.pass(30).await;
    rig.world().deploy("web", 1, 3);
    rig.until(90, |world| world.targets() == [1, 1]).await;
}
