//! Soft taints, and nodes that are replaced by cheaper ones.

use std::collections::VecDeque;

use scaleplan::model::k8s::well_known::SAFE_TO_EVICT;

use crate::Rig;
use crate::scale_down::{QUICK, sparse};
use crate::scale_up::{config_map, dry_and_protected};
use crate::world::{Group, World, group};

pub const CONSOLIDATE: &str = "--scale-down-unneeded-time=30s --scale-down-delay-after-add=0s --consolidate";

/// Each dear node is three quarters full.
pub fn dear(nodes: i64) -> World {
    let mut world = World::new(vec![group("cheap", 1.0), Group { target: nodes, ..group("dear", 3.0) }]);
    world.deploy("web", nodes as usize, 3);
    world.step();
    world
}

fn discouraged(world: &World) -> usize {
    world.nodes().filter(|node| node.is_discouraged()).count()
}

fn nobody_waits(world: &World) -> bool {
    world.pods.values().all(|pod| pod.bound_at.is_some())
}

#[tokio::test(start_paused = true)]
async fn the_soft_taint_comes_and_goes_with_the_need_for_a_node() {
    let mut rig = Rig::new(sparse(2), "");
    rig.until(20, |world| discouraged(world) == 1).await;
    rig.world().deploy("web", 7, 1);
    rig.until(90, |world| discouraged(world) == 0).await;
    assert_eq!(rig.world().targets(), [2]);
}

#[tokio::test(start_paused = true)]
async fn no_soft_taint_is_written_in_a_dry_run_or_if_it_is_switched_off() {
    for flags in ["--dry-run", "--max-bulk-soft-taint-count=0"] {
        let mut rig = Rig::new(sparse(2), flags);
        rig.pass(60).await;
        assert_eq!(discouraged(&rig.world()), 0, "{flags}");
    }
}

/// Three run at a time.
fn next_job(world: &mut World, jobs: &mut VecDeque<String>) {
    if jobs.len() == 3 {
        world.pods.remove(&jobs.pop_front().unwrap());
    }
    world.deploy("job", jobs.len() + 1, 1);
    let job = world.create_pod("job");
    world.pod_mut(&job).metadata.annotations.0 = [(SAFE_TO_EVICT, "false".into())].into_iter().collect();
    jobs.push_back(job);
}

#[tokio::test(start_paused = true)]
async fn a_trickle_of_pinned_jobs_keeps_only_the_node_that_it_needs() {
    let mut rig = Rig::new(World::new(vec![Group { target: 3, ..group("g", 1.0) }]), QUICK);
    let mut jobs = VecDeque::new();
    for _ in 0..40 {
        next_job(&mut rig.world(), &mut jobs);
        rig.pass(5).await;
    }
    let world = rig.world();
    assert_eq!((world.targets(), world.wrote("evict")), (vec![1], 0));
}

#[tokio::test(start_paused = true)]
async fn dear_nodes_are_replaced_a_few_at_a_time_and_no_pod_waits() {
    let mut rig = Rig::new(dear(4), &format!("{CONSOLIDATE} --consolidation-max-disrupted-percent=50"));
    rig.until(900, |world| {
        assert!(nobody_waits(world) && world.machines.len() <= 6, "{}", world.describe());
        world.targets() == [4, 0]
    })
    .await;
    rig.pass(600).await;
    let world = rig.world();
    // Two begin together, and each of the others as soon as one has ended.
    assert_eq!((world.wrote("evict"), world.wrote("resize"), discouraged(&world)), (4, 3, 0));
    assert!(world.told("Consolidation", "of group cheap") > 0);
}

#[tokio::test(start_paused = true)]
async fn without_the_flag_or_in_a_dry_run_nothing_is_replaced() {
    for flags in [QUICK.to_owned(), format!("{CONSOLIDATE} --dry-run")] {
        let mut rig = Rig::new(dear(1), &flags);
        rig.pass(600).await;
        assert_eq!(rig.world().writes, [], "{flags}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_is_given_back_if_its_replacement_does_not_come_and_goes_once_that_can() {
    let mut world = dear(1);
    *world.group("cheap") = dry_and_protected("cheap");
    let mut rig = Rig::new(world, CONSOLIDATE);
    rig.until(120, |world| world.told("ConsolidationFailed", "did not come") == 1).await;
    rig.pass(120).await;
    rig.until(1, |world| (world.wrote("evict"), discouraged(world), world.targets()) == (0, 0, vec![0, 1])).await;
    rig.world().group("cheap").is_dry = false;
    rig.until(600, |world| world.targets() == [1, 0]).await;
}

#[tokio::test(start_paused = true)]
async fn the_largest_pod_goes_first_and_a_successor_without_a_node_ends_the_drain() {
    let mut world = World::new(vec![group("cheap", 1.0), Group { target: 1, ..group("dear", 3.0) }]);
    world.deploy("aaa-small", 1, 1);
    world.deploy("large", 1, 2);
    world.step();
    world.apps.get_mut("large").unwrap().is_held_back = true;
    let mut rig = Rig::new(world, CONSOLIDATE);
    rig.until(200, |world| world.wrote("give back") == 1).await;
    let world = rig.world();
    assert_eq!((world.wrote("evict large"), world.wrote("evict aaa-small")), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_protected_during_a_drain_stays() {
    let mut world = World::new(vec![group("cheap", 1.0), Group { target: 1, ..group("dear", 3.0) }]);
    world.deploy("large", 1, 2);
    world.deploy("small", 1, 1);
    let small = world.create_pod("small");
    world.step();
    let mut rig = Rig::new(world, CONSOLIDATE);
    rig.until(200, |world| world.wrote("evict large") == 1).await;
    rig.world().pod_mut(&small).metadata.annotations.0 = [(SAFE_TO_EVICT, "false".into())].into_iter().collect();
    rig.until(60, |world| world.wrote("give back") == 1).await;
    assert_eq!(rig.world().wrote("evict small"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_short_pause_at_any_moment_fails_no_replacement() {
    for begins_after in (20..140).step_by(4) {
        let mut rig = Rig::new(dear(1), CONSOLIDATE);
        rig.pass(begins_after).await;
        for (paused, seconds) in [("true", 14), ("false", 0)] {
            rig.world().config_maps.insert("scaleplan".into(), config_map("paused", paused));
            rig.pass(seconds).await;
        }
        rig.until(240, |world| world.targets() == [1, 0]).await;
        let world = rig.world();
        assert_eq!((world.told("ConsolidationFailed", ""), world.wrote("resize")), (0, 1), "after {begins_after} s");
    }
}

fn pods_with_a_cost(world: &World) -> usize {
    world.pods.values().filter(|pod| pod.object.own_deletion_cost().is_some()).count()
}

#[tokio::test(start_paused = true)]
async fn deletion_costs_are_written_once_and_a_missing_right_stops_nothing_else() {
    let mut rig = Rig::new(dear(4), "--consolidate");
    rig.pass(120).await;
    assert_eq!([pods_with_a_cost(&rig.world())], [2]);
    assert_eq!(rig.world().cost_writes, 2);

    let mut world = dear(4);
    world.faults.denies_deletion_costs = true;
    let mut rig = Rig::new(world, CONSOLIDATE);
    rig.until(590, |world| world.targets()[0] > 1).await;
    assert!((1..=2).contains(&rig.world().cost_writes));
}
