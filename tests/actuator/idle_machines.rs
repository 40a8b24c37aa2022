//! Machines that do no work: those that never join, come too late, or cannot take the pod that they came for.

use std::sync::Arc;

use serde_json::json;

use crate::Rig;
use crate::scale_down::QUICK;
use crate::scale_up::running;
use crate::world::{Group, World, group};

pub const PROVISION: u64 = 15 * 60;

fn broken(target: i64) -> Group {
    Group { never_joins: true, target, ..group("broken", 1.0) }
}

#[tokio::test(start_paused = true)]
async fn instances_that_never_join_are_ended_a_few_at_a_time() {
    let mut rig = running(vec![broken(0), Group { target: 6, ..group("sure", 2.0) }], "").await;
    rig.world().deploy("web", 11, 3);
    rig.pass(5 * 60).await;
    assert_eq!(rig.world().told("WaitingForScheduling", "group broken that is on its way"), 5);
    rig.until(PROVISION, |world| world.wrote("terminate") > 0).await;
    rig.pass(5).await;
    assert_eq!(rig.world().wrote("terminate"), 3);
    rig.until(240, |world| world.all_run() && world.targets() == [0, 11]).await;
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_instances_never_join_gets_one_at_a_time_until_one_does() {
    let mut rig = running(vec![broken(0)], "").await;
    rig.world().deploy("web", 8, 3);
    rig.until(PROVISION + 90, |world| world.wrote("terminate") == 8).await;
    rig.restart();
    for _ in 0..3 * 60 {
        rig.pass(60).await;
        assert!(rig.world().machines.len() <= 1, "{}", rig.world().describe());
    }
    assert!(rig.world().wrote("resize broken to 1") > 2);
    rig.world().group("broken").never_joins = false;
    rig.until(3600, World::all_run).await;
    assert_eq!(rig.world().wrote("resize broken to 8"), 2);
}

#[tokio::test(start_paused = true)]
async fn instances_stay_while_a_node_could_be_one_of_them() {
    let mut world = World::new(vec![broken(3)]);
    let stranger = json!({"metadata": {"name": "stranger"}, "spec": {"providerID": "k3s://stranger"}});
    world.machines.values_mut().next().unwrap().node = Some(Arc::new(serde_json::from_value(stranger).unwrap()));
    world.deploy("web", 1, 1).node = Some("stranger".into());
    let mut rig = Rig::new(world, "");
    rig.pass(2 * PROVISION).await;
    assert_eq!(rig.world().writes, []);
    assert!(rig.world().told("UnregisteredInstance", "Node \"stranger\" matches no instance") > 0);
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_joins_just_before_its_terminate_keeps_its_pods() {
    let mut rig = running(vec![broken(1)], "").await;
    rig.world().faults.terminate_seconds = (5, 0);
    rig.world().deploy("web", 1, 3);
    rig.until(PROVISION + 30, |world| world.terminates_begun > 0).await;
    rig.world().group("broken").never_joins = false;
    rig.pass(120).await;
    let world = rig.world();
    assert!(world.wrote("terminate") == 0 && world.all_run());
}

#[tokio::test(start_paused = true)]
async fn stuck_instances_in_a_group_at_its_minimum_are_replaced_once_a_pod_needs_the_group() {
    let mut rig = running(vec![Group { min: 3, ..broken(3) }], "").await;
    rig.pass(2 * PROVISION).await;
    assert_eq!(rig.world().writes, []);
    rig.world().deploy("web", 1, 3);
    rig.pass(300).await;
    let world = rig.world();
    assert_eq!((world.wrote("terminate"), world.wrote("resize"), world.machines.len()), (1, 0, 3));
}

#[tokio::test(start_paused = true)]
async fn a_failed_target_is_taken_back_where_the_members_are_protected() {
    let spot = Group { target: 1, is_protected: true, ..group("spot", 1.0) };
    let mut rig = running(vec![spot, group("sure", 3.0)], "").await;
    rig.world().group("spot").is_dry = true;
    rig.world().deploy("web", 3, 3);
    rig.until(120, |world| world.all_run() && world.targets() == [1, 2]).await;
}

#[tokio::test(start_paused = true)]
async fn a_late_arrival_is_ended_before_it_has_a_node() {
    let mut rig = running(vec![Group { target: 1, ..group("spot", 1.0) }, group("sure", 3.0)], "").await;
    rig.world().group("spot").is_dry = true;
    rig.world().deploy("web", 3, 3);
    rig.pass(3600).await;
    rig.world().group("spot").is_dry = false;
    rig.until(30, |world| world.targets() == [1, 2]).await;
    assert_eq!(rig.world().wrote("taint"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_late_arrival_stays_for_a_pod_that_still_waits() {
    let mut rig = running(vec![Group { target: 1, ..group("spot", 1.0) }], "").await;
    rig.world().group("spot").is_dry = true;
    rig.world().deploy("web", 3, 3);
    rig.pass(600).await;
    rig.world().deploy("web", 2, 3);
    rig.world().group("spot").is_dry = false;
    rig.until(90, World::all_run).await;
    assert_eq!(rig.world().targets(), [2]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_came_in_vain_goes_and_is_bought_again_only_for_a_new_pod() {
    let flags = format!("{QUICK} --scale-down-delay-after-add=0s");
    let mut rig = running(vec![Group { missing_cpus: 2, ..group("g", 1.0) }], &flags).await;
    rig.world().deploy("web", 1, 3);
    rig.until(300, |world| world.wrote("terminate") == 1).await;
    rig.restart();
    rig.pass(2 * 3600).await;
    assert_eq!(rig.world().wrote("resize"), 1);
    assert!(rig.world().told("NotTriggerScaleUp", "joined while the pod was pending, but had 2 cpu left") > 0);

    rig.world().group("g").missing_cpus = 0;
    rig.world().pods.clear();
    rig.until(120, World::all_run).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_joins_while_a_write_could_still_end_it_gets_no_pod() {
    let mut rig = running(vec![broken(1)], "").await;
    rig.world().faults.next_write_lands_after = Some(200);
    rig.until(PROVISION + 30, |world| !world.in_flight.is_empty()).await;
    rig.world().group("broken").never_joins = false;
    rig.until(25, |world| world.nodes().next().is_some()).await;
    rig.until(3, |world| world.draining().is_some()).await;
    rig.world().deploy("web", 1, 3);
    rig.until(210, |world| world.wrote("terminate") == 1).await;
}

#[tokio::test(start_paused = true)]
async fn denied_terminates_are_not_sent_in_a_stream() {
    let mut rig = running(vec![broken(25)], "").await;
    rig.world().faults.refusing_group = "broken";
    rig.pass(PROVISION + 300).await;
    assert!((1..=33).contains(&rig.world().terminates_begun), "{}", rig.world().terminates_begun);
}
