//! A group has one write at a time.

use crate::Rig;
use crate::cloud::WRITE_LIFETIME;
use crate::scale_down::{QUICK, draining, sparse};
use crate::scale_up::running;
use crate::world::{Group, World, group};

/// Whose first resize, to 1, gets no answer and lands after that many seconds.
async fn with_a_late_resize(groups: &[(&'static str, f64)], seconds: i64) -> Rig {
    let mut rig = running(groups.iter().map(|(name, cost)| group(name, *cost)).collect(), "").await;
    rig.world().faults.next_write_lands_after = Some(seconds);
    rig.world().deploy("web", 1, 3);
    rig.pass(20).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_group_grows_again_as_soon_as_its_late_resize_shows() {
    let mut rig = with_a_late_resize(&[("g", 1.0)], 40).await;
    rig.world().deploy("web", 4, 3);
    rig.restart();
    assert!(rig.until(40, |world| world.targets() == [4]).await >= 20);
    rig.until(90, World::all_run).await;
    assert_eq!(rig.world().wrote("resize"), 2);
}

#[tokio::test(start_paused = true)]
async fn while_a_resize_can_still_land_its_size_is_repeated_and_other_pods_go_elsewhere() {
    let mut rig = with_a_late_resize(&[("cheap", 1.0), ("dear", 2.0)], WRITE_LIFETIME).await;
    rig.until(60, |world| world.targets() == [1, 0]).await;
    rig.world().deploy("web", 3, 3);
    rig.until(15, |world| world.targets() == [1, 2]).await;
    rig.pass(5).await;
    assert!(rig.world().told("ProviderWarning", "a request to change it timed out") > 0);

    rig.pass(WRITE_LIFETIME as u64 + 60).await;
    rig.world().deploy("web", 4, 3);
    rig.until(15, |world| world.targets() == [2, 2]).await;
}

#[tokio::test(start_paused = true)]
async fn a_throttled_resize_is_sent_again_at_once() {
    let mut rig = running(vec![group("g", 1.0)], "").await;
    rig.world().faults.throttled_writes = 2;
    rig.world().deploy("web", 1, 3);
    rig.until(10, |world| world.targets() == [1]).await;
    rig.world().deploy("web", 2, 3);
    rig.until(10, |world| world.targets() == [2]).await;
}

#[tokio::test(start_paused = true)]
async fn no_resize_is_sent_during_a_terminate() {
    for is_answered in [true, false] {
        let (mut rig, _) = draining(sparse(2)).await;
        match is_answered {
            true => rig.world().faults.terminate_seconds = (0, 8),
            false => rig.world().faults.next_write_lands_after = Some(150),
        }
        rig.until(60, |world| !world.in_flight.is_empty()).await;
        rig.world().deploy("big", 2, 4);
        rig.until(300, World::all_run).await;
        assert_eq!(rig.world().targets(), [3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_terminate_does_not_waste_the_drain() {
    let (mut rig, _) = draining(sparse(2)).await;
    rig.world().faults.throttled_writes = 3;
    rig.until(90, |world| world.targets() == [1]).await;
    assert_eq!(rig.world().wrote("give back"), 0);
}

#[tokio::test(start_paused = true)]
async fn no_lower_target_is_sent_that_could_land_on_a_machine_with_pods() {
    let mut rig = running(vec![Group { is_dry: true, ..group("spot", 1.0) }], "").await;
    rig.world().deploy("web", 1, 3);
    rig.until(10, |world| world.targets() == [1]).await;
    rig.world().faults.next_write_lands_after = Some(WRITE_LIFETIME);
    rig.pass(60).await;
    assert!(rig.world().in_flight.is_empty());
    rig.world().group("spot").is_dry = false;
    rig.until(120, World::all_run).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_target_that_must_stay_is_asked_for_again_after_its_backoff() {
    for lands_after in [None, Some(WRITE_LIFETIME)] {
        let mut rig = running(vec![Group { is_dry: true, ..group("spot", 1.0) }], "").await;
        rig.world().deploy("web", 1, 3);
        rig.pass(60).await;
        rig.world().group("spot").is_dry = false;
        rig.world().group("spot").has_given_up = true;
        rig.world().faults.next_write_lands_after = lands_after;
        assert!(rig.until(330, |world| world.wrote("resize spot to 1") + world.in_flight.len() == 2).await > 290);
        // The world watches that no larger size is sent while that one may still land.
        rig.world().deploy("web", 3, 3);
        rig.until(900, World::all_run).await;
        assert_eq!(rig.world().wrote("resize"), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resize_that_a_read_shows_before_its_answer_comes_is_sent_and_told_once() {
    let mut rig = running(vec![group("g", 1.0)], "--scan-interval=1s").await;
    rig.world().faults.answer_seconds = 8;
    rig.world().deploy("web", 2, 3);
    rig.until(120, World::all_run).await;
    let world = rig.world();
    assert_eq!((world.wrote("resize"), world.told("ScaledUpGroup", "")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_delta_without_an_answer_is_never_sent_again() {
    let mut rig = running(vec![Group { resizes_by_delta: true, ..group("g", 1.0) }], "").await;
    rig.world().faults.next_write_lands_after = Some(WRITE_LIFETIME);
    rig.world().deploy("web", 2, 3);
    rig.pass(100).await;
    rig.restart();
    rig.until(400, World::all_run).await;
    rig.pass(600).await;
    let world = rig.world();
    assert_eq!((world.wrote("add"), world.targets()), (1, vec![2]));
}

#[tokio::test(start_paused = true)]
async fn terminates_that_queue_behind_slow_ones_do_not_pause_their_group() {
    let mut rig = Rig::new(World::new(vec![Group { target: 5, ..group("g", 1.0) }]), QUICK);
    rig.world().faults.terminate_seconds = (0, 25);
    rig.until(240, |world| world.targets() == [0]).await;
    let world = rig.world();
    assert_eq!((world.told("ProviderWarning", ""), world.wrote("give back")), (0, 0));
}
