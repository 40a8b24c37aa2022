use std::sync::atomic::Ordering::Relaxed;

use scaleplan::kubernetes::{ConfigMap, Lease};

use crate::Rig;
use crate::fakes::Faults;
use crate::world::{Group, World, group};

pub async fn running(groups: Vec<Group>, flags: &str) -> Rig {
    let mut rig = Rig::new(World::new(groups), flags);
    rig.pass(4).await;
    rig
}

/// Its failed target can be taken back.
pub fn dry_and_protected(name: &'static str) -> Group {
    Group { is_dry: true, is_protected: true, ..group(name, 1.0) }
}

pub fn config_map(key: &str, value: &str) -> ConfigMap {
    ConfigMap { version: Some("1".into()), data: [(key.into(), value.into())].into(), ..ConfigMap::default() }
}

#[tokio::test(start_paused = true)]
async fn a_burst_gets_one_resize_at_once_and_each_pod_one_event() {
    let mut rig = running(vec![group("g", 1.0)], "").await;
    rig.world().deploy("web", 5, 3);
    rig.world().deploy("huge", 1, 9);
    assert!(rig.until(9, |world| world.targets() == [5]).await <= 2);
    rig.pass(300).await;
    let world = rig.world();
    assert_eq!((world.wrote("resize"), world.told("TriggeredScaleUp", "[{g 0->5 (max: 30)}]")), (1, 5));
    assert_eq!(world.told("NotTriggerScaleUp", "needs 9 cpu; group \"g\" has 4"), 1);
    let status: serde_json::Value =
        serde_saphyr::from_str(&world.config_maps["cluster-autoscaler-status"].data["status"]).unwrap();
    assert_eq!(status["nodeGroups"][0]["health"]["nodeCounts"]["registered"]["ready"], 5);
}

#[tokio::test(start_paused = true)]
async fn a_dry_group_is_cancelled_and_its_pods_go_elsewhere() {
    let mut rig = running(vec![dry_and_protected("spot"), group("sure", 3.0)], "").await;
    rig.world().deploy("web", 2, 3);
    assert!(rig.until(30, |world| world.targets() == [0, 2]).await <= 8);
    rig.pass(5).await;
    assert_eq!(rig.world().told("FailedToScaleUpGroup", "OutOfCapacity"), 1);
    assert!(rig.world().config_maps["cluster-autoscaler-status"].data["status"].contains("errorCode: OutOfCapacity"));
}

#[tokio::test(start_paused = true)]
async fn a_group_with_an_instance_keeps_its_target_and_what_comes_late_goes_at_once() {
    let mut rig = running(vec![Group { target: 1, ..group("spot", 1.0) }, group("sure", 3.0)], "").await;
    rig.world().group("spot").is_dry = true;
    rig.world().deploy("web", 3, 3);
    rig.until(120, World::all_run).await;
    assert_eq!(rig.world().targets(), [3, 2]);
    rig.world().group("spot").is_dry = false;
    rig.until(120, |world| world.targets() == [1, 2]).await;
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_with_each_failed_resize() {
    let mut rig = running(vec![dry_and_protected("spot")], "").await;
    rig.world().deploy("web", 1, 3);
    rig.pass(40 * 60).await;
    let world = rig.world();
    let tries: Vec<_> =
        world.writes.iter().filter(|(_, write)| write == "resize spot to 1").map(|(at, _)| *at).collect();
    assert_eq!(tries.windows(2).map(|pair| pair[1].seconds_since(pair[0]) / 60).collect::<Vec<_>>(), [5, 10, 20]);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_hangs_or_refuses_delays_no_other() {
    let mut rig = running(vec![group("hangs", 1.0), group("refuses", 1.0), group("works", 1.0)], "").await;
    rig.world().faults.hanging_group = "hangs";
    rig.world().faults.refusing_group = "refuses";
    rig.world().deploy("web", 3, 3);
    assert!(rig.until(9, |world| world.targets()[2] > 0).await <= 2);
    rig.until(240, World::all_run).await;
    assert_eq!(rig.world().targets(), [0, 0, 3]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_changes_nothing_and_passes() {
    let outages: [fn(&mut Faults) -> &mut bool; 3] =
        [|it| &mut it.api_is_down, |it| &mut it.cloud_is_down, |it| &mut it.planner_is_down];
    for outage in outages {
        let mut rig = running(vec![Group { target: 1, ..group("g", 1.0) }], "--scale-down-unneeded-time=30s").await;
        *outage(&mut rig.world().faults) = true;
        rig.pass(60).await;
        rig.world().deploy("web", 2, 3);
        rig.pass(60).await;
        assert_eq!(rig.world().writes, []);
        *outage(&mut rig.world().faults) = false;
        rig.until(15, |world| world.targets() == [2]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_writes_nothing_at_all() {
    let mut rig =
        running(vec![Group { target: 1, ..group("g", 1.0) }], "--dry-run --scale-down-unneeded-time=5s").await;
    rig.pass(60).await;
    rig.world().deploy("web", 3, 3);
    rig.pass(200).await;
    let world = rig.world();
    assert!(
        world.writes.is_empty() && world.events.is_empty() && world.config_maps.is_empty() && world.lease.is_none()
    );
}

#[tokio::test(start_paused = true)]
async fn pausing_needs_no_restart() {
    let mut rig = running(vec![Group { is_paused: true, ..group("cheap", 1.0) }, group("dear", 2.0)], "").await;
    rig.world().config_maps.insert("scaleplan".into(), config_map("paused", "true"));
    rig.world().deploy("web", 1, 3);
    rig.pass(140).await;
    assert_eq!(rig.world().writes, []);
    assert_eq!(rig.world().told("WaitingForScheduling", "pauses all scaling"), 1);
    rig.world().config_maps.insert("scaleplan".into(), config_map("paused", "false"));
    rig.until(15, |world| world.targets() == [0, 1]).await;
}

#[tokio::test(start_paused = true)]
async fn priorities_beat_price() {
    let mut rig = running(vec![group("cheap", 1.0), group("dear", 2.0)], "--expander=priority").await;
    rig.world()
        .config_maps
        .insert("cluster-autoscaler-priority-expander".into(), config_map("priorities", "10: ['.*']\n50: [de]"));
    rig.world().deploy("web", 1, 3);
    rig.until(5, |world| world.targets() == [0, 1]).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_before_another_starts() {
    let mut rig = running(vec![group("g", 1.0)], "").await;
    let _standby = rig.start();
    rig.pass(30).await;
    assert_eq!(rig.world().lease.as_ref().unwrap().holder, "replica-1");
    rig.actuator.as_ref().unwrap().0.is_cut_off.store(true, Relaxed);
    rig.world().deploy("web", 2, 3);
    assert!(rig.until(30, |world| world.targets() == [2]).await >= 13);
    rig.actuator.as_ref().unwrap().0.is_cut_off.store(false, Relaxed);
    rig.pass(120).await;
    let world = rig.world();
    assert_eq!((world.wrote("resize"), world.lease.as_ref().unwrap().holder.as_str()), (1, "replica-2"));
}

#[tokio::test(start_paused = true)]
async fn another_autoscalers_lease_holds_it_back_unless_a_flag_says_otherwise() {
    for (flags, target) in [("", 0), ("--ignore-other-autoscalers", 1)] {
        let mut world = World::new(vec![group("g", 1.0)]);
        world.foreign_lease =
            Some(Lease { namespace: "autoscaler".into(), holder: "ca".into(), seconds: 15, ..Lease::default() });
        world.deploy("web", 1, 3);
        let mut rig = Rig::new(world, flags);
        rig.pass(60).await;
        assert_eq!(rig.world().targets(), [target]);
    }
}

#[tokio::test(start_paused = true)]
async fn scale_up_from_zero_is_about_the_cluster_and_not_about_a_group() {
    for (first_nodes, targets) in [(0, [0, 0]), (1, [1, 1])] {
        let groups = vec![group("empty", 1.0), Group { target: first_nodes, ..group("system", 9.0) }];
        let mut rig = running(groups, "--scale-up-from-zero=false").await;
        rig.world().deploy("web", 2, 3);
        rig.pass(30).await;
        assert_eq!(rig.world().targets(), targets);
    }
}

#[tokio::test(start_paused = true)]
async fn a_flag_that_matches_no_group_is_reported() {
    let mut rig = running(vec![group("g", 1.0)], "").await;
    rig.world().missing_groups.push("--nodes=0:5:typo".into());
    rig.until(15, |world| world.told("NodeGroupNotFound", "--nodes=0:5:typo") == 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_group_with_an_absurd_target_stops_no_other() {
    let mut rig = running(
        vec![Group { is_dry: true, target: 1_000_000, min: 1_000_000, ..group("odd", 1.0) }, group("sure", 2.0)],
        "",
    )
    .await;
    rig.world().deploy("web", 1, 3);
    rig.until(5, |world| world.targets()[1] == 1).await;
}
