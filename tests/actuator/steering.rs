//! Nominations: when they are written, when they are not, and how many.

use anyhow::anyhow;
use scaleplan::kubernetes::{ConfigMap, PodWrite};
use serde_json::json;

use crate::Rig;
use crate::world::{Group, World, group};

fn slow_to_start(name: &'static str, cost: f64) -> Group {
    Group { unready_seconds: 15, ..group(name, cost) }
}

/// It fits four nodes. Left alone, the scheduler puts one small pod on each, and the large ones need two more.
fn tight_burst() -> World {
    let mut world = World::new(vec![slow_to_start("g", 1.0)]);
    world.deploy("half", 4, 2);
    world.deploy("whole", 2, 4);
    world
}

fn nominated(world: &World) -> usize {
    world.pods.values().filter(|pod| pod.object.is_nominated_by_actuator).count()
}

fn has_nodes(world: &World) -> bool {
    world.nodes().next().is_some()
}

#[tokio::test(start_paused = true)]
async fn a_tight_burst_runs_after_one_boot_only_if_it_is_steered() {
    for (flags, machines, nominations) in [("", 4, 6), ("--steer=false", 6, 0)] {
        let mut rig = Rig::new(tight_burst(), flags);
        rig.until(300, World::all_run).await;
        let world = rig.world();
        assert_eq!((world.machines.len(), world.nominations.len()), (machines, nominations), "{flags}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_gets_its_pods_within_a_second_largest_first_without_the_cloud() {
    let mut rig = Rig::new(tight_burst(), "");
    rig.pass(40).await;
    rig.world().faults.cloud_is_down = true;
    rig.until(60, has_nodes).await;
    let world = rig.world();
    let apps: Vec<_> = world.nominations.iter().map(|(pod, ..)| world.pods[pod].app).collect();
    assert_eq!(apps, ["whole", "whole", "half", "half", "half", "half"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_moves_no_nomination() {
    let mut rig = Rig::new(tight_burst(), "--leader-elect=false");
    rig.until(90, |world| nominated(world) == 6).await;
    rig.restart();
    rig.until(30, World::all_run).await;
    let world = rig.world();
    assert_eq!((world.machines.len(), world.nominations.len()), (4, 6));
}

#[tokio::test(start_paused = true)]
async fn a_kill_at_any_step_costs_at_most_another_boot() {
    for step in 0.. {
        let mut world = tight_burst();
        world.faults.steps_to_live = Some(step);
        let mut rig = Rig::new(world, "");
        // Two boots of 75 s, the Lease's 15 s, the pods' start, and a plan or two.
        rig.until(200, World::all_run).await;
        rig.actuator.take().unwrap().1.abort();
        let world = rig.world();
        assert!(world.machines.len() <= 6, "step {step}: {}", world.describe());
        if world.faults.kills == 0 {
            return assert!(step > 12, "only {step} steps");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_schedulers_own_nominations_and_other_schedulers_pods_are_left_alone() {
    let mut rig = Rig::new(tight_burst(), "");
    rig.pass(20).await;
    let pods: Vec<_> = rig.world().pods.keys().cloned().collect();
    rig.world().pod_mut(&pods[0]).status.nominated_node = "elsewhere".into();
    rig.world().pod_mut(&pods[1]).spec.scheduler_name = "volcano".into();
    rig.until(90, has_nodes).await;
    rig.pass(5).await;
    let world = rig.world();
    assert!(nominated(&world) == 4 && world.nominations.iter().all(|(pod, ..)| !pods[..2].contains(pod)));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_the_scheduler_nominates_elsewhere_brings_a_new_plan_at_once() {
    let mut rig = Rig::new(tight_burst(), "--scan-interval=50s");
    rig.until(90, |world| nominated(world) == 6).await;
    rig.pass(5).await;
    let plans = rig.world().plans;
    let stray = rig.world().pods.keys().next().unwrap().clone();
    {
        let mut world = rig.world();
        let pod = world.pod_mut(&stray);
        (pod.status.nominated_node, pod.is_nominated_by_actuator) = ("elsewhere".into(), false);
    }
    rig.until(4, |world| world.plans > plans).await;
}

#[tokio::test(start_paused = true)]
async fn a_nomination_that_lands_late_on_a_full_node_is_taken_back() {
    let mut world = World::new(vec![slow_to_start("g", 1.0)]);
    world.deploy("first", 1, 4);
    let mut rig = Rig::new(world, "");
    rig.until(200, World::all_run).await;
    let full = rig.world().nodes().next().unwrap().name().clone();
    {
        let mut world = rig.world();
        world.deploy("second", 1, 4);
        world.step();
        let waiting = world.pods.iter().find(|(_, pod)| pod.app == "second").unwrap().0.clone();
        let pod = world.pod_mut(&waiting);
        (pod.status.nominated_node, pod.is_nominated_by_actuator) = (full, true);
    }
    rig.until(200, World::all_run).await;
}

#[tokio::test(start_paused = true)]
async fn an_open_node_has_one_nomination_for_each_spread() {
    let mut world = World::new(vec![Group { zones: &["a"], ..slow_to_start("g", 1.0) }]);
    world.deploy("web", 4, 1).is_held_back = true;
    world.step();
    let rule = json!([{"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    for pod in world.pods.keys().cloned().collect::<Vec<_>>() {
        world.pod_mut(&pod).spec.spread = serde_json::from_value(rule.clone()).unwrap();
    }
    let mut rig = Rig::new(world, "");
    rig.until(90, |world| nominated(world) == 4).await;
    rig.until(20, |world| world.nodes().any(|node| node.is_ready())).await;
    for _ in 0..5 {
        assert_eq!(nominated(&rig.world()), 1);
        rig.pass(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_nominates_nothing() {
    let mut world = tight_burst();
    world.group("g").target = 4;
    let mut rig = Rig::new(world, "--dry-run");
    rig.pass(90).await;
    let world = rig.world();
    assert!(has_nodes(&world) && world.nominations.is_empty());
}

#[tokio::test(start_paused = true)]
async fn nominations_are_cleared_by_the_flag_by_a_pause_and_once_the_loop_has_stalled() {
    let stops: [fn(&mut Rig); 3] = [
        |rig| {
            rig.flags = "--steer=false".into();
            rig.restart();
        },
        |rig| {
            let settings = ConfigMap { data: [("paused".into(), "true".into())].into(), ..ConfigMap::default() };
            rig.world().config_maps.insert("scaleplan".into(), settings);
        },
        |rig| rig.world().faults.planner_is_down = true,
    ];
    for stop in stops {
        let mut world = tight_burst();
        world.group("g").unready_seconds = 600;
        let mut rig = Rig::new(world, "");
        rig.until(90, |world| nominated(world) == 6).await;
        stop(&mut rig);
        rig.until(130, |world| nominated(world) == 0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_never_gets_ready_loses_its_pods_to_another_group() {
    let mut world =
        World::new(vec![Group { unready_seconds: 86_400, ..group("sick", 1.0) }, slow_to_start("well", 2.0)]);
    world.deploy("web", 1, 3);
    let mut rig = Rig::new(world, "--max-node-provision-time=5m");
    rig.until(90, |world| nominated(world) == 1).await;
    rig.until(1200, |world| nominated(world) == 0).await;
    rig.until(200, World::all_run).await;
    assert_eq!(rig.world().size("well"), 1);
}

#[tokio::test(start_paused = true)]
async fn without_the_right_it_stops_asking_and_the_pods_still_run() {
    let mut world = tight_burst();
    world.faults.refuse_nomination = Some(|| Ok(PodWrite::Forbidden("no".into())));
    let mut rig = Rig::new(world, "");
    rig.until(300, World::all_run).await;
    assert!((1..=6).contains(&rig.world().faults.refused_nominations));
}

#[tokio::test(start_paused = true)]
async fn throttling_slows_nominations_and_no_resize() {
    let mut world = tight_burst();
    world.group("g").unready_seconds = 200;
    world.faults.refuse_nomination = Some(|| Err(anyhow!("429 TooManyRequests")));
    let mut rig = Rig::new(world, "");
    rig.until(90, has_nodes).await;
    rig.pass(40).await;
    rig.world().deploy("more", 1, 4);
    rig.until(5, |world| world.targets() == [5]).await;
    assert!(rig.world().faults.refused_nominations <= 36);
    rig.world().faults.refuse_nomination = None;
    rig.until(32, |world| nominated(world) == 6 + 1).await;
}

#[tokio::test(start_paused = true)]
async fn writes_are_bounded_in_rate_and_for_each_pod() {
    let mut world = tight_burst();
    world.apps.values_mut().for_each(|app| app.is_held_back = true);
    world.group("g").unready_seconds = 600;
    let mut rig = Rig::new(world, "--max-nominations-per-second=10");
    rig.pass(600).await;
    let world = rig.world();
    let times: Vec<_> = world.nominations.iter().map(|(.., at)| at.unix_millis()).collect();
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 100), "{times:?}");
    assert_eq!((times.len(), nominated(&world)), (6 * 500, 0));
}
