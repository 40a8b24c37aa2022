//! Journals that are old, newer than the program, or hold a state that the service refuses.

use scaleplan::model::state::{Digest, State};
use serde_json::{Value, json};

use crate::Rig;
use crate::consolidation::{CONSOLIDATE, dear};
use crate::scale_down::sparse;
use crate::scale_up::config_map;
use crate::world::{World, group};

fn store(world: &mut World, journal: &Value) {
    world.config_maps.insert("scaleplan-journal".into(), config_map("journal", &journal.to_string()));
}

fn stored(world: &World) -> Value {
    serde_json::from_str(&world.config_maps["scaleplan-journal"].data["journal"]).unwrap()
}

fn with_drain_taint(world: &mut World) -> String {
    let node = world.machines.keys().find(|name| !name.starts_with("cheap")).unwrap().clone();
    let taints = json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]);
    world.node_mut(&node).spec.taints = serde_json::from_value(taints).unwrap();
    node
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_cannot_be_read_is_left_alone() {
    let mut world = World::new(vec![group("g", 1.0)]);
    store(&mut world, &json!({"version": 99}));
    world.deploy("web", 1, 3);
    let mut rig = Rig::new(world, "");
    rig.pass(30).await;
    let world = rig.world();
    assert_eq!((world.wrote(""), stored(&world)), (0, json!({"version": 99})));
    assert!(world.config_maps["cluster-autoscaler-status"].data["status"].contains("format 99"));
}

#[tokio::test(start_paused = true)]
async fn a_state_that_the_service_refuses_is_dropped() {
    let mut world = World::new(vec![group("g", 1.0)]);
    store(&mut world, &json!({"version": 3, "state": "2.of-a-later-release"}));
    world.deploy("web", 1, 3);
    let mut rig = Rig::new(world, "");
    rig.until(15, |world| world.targets() == [1]).await;
    assert!(State::decode(stored(&rig.world())["state"].as_str().unwrap()).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_drain_from_an_earlier_format_ends_without_a_new_wait() {
    for version in [1, 2] {
        let mut world = sparse(2);
        let node = with_drain_taint(&mut world);
        let since = world.now().plus(-900);
        let timers = match version {
            1 => json!({&node: since}),
            _ => json!({Digest::of(&node).to_string(): since.unix_millis()}),
        };
        store(&mut world, &json!({"version": version, "unneededSince": timers}));
        let mut rig = Rig::new(world, "");
        rig.until(120, |world| !world.machines.contains_key(&node)).await;
        let world = rig.world();
        assert_eq!((world.wrote("evict"), stored(&world)["version"].take()), (1, json!(3)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_replacement_from_format_2_is_finished_with_the_node_that_it_has_bought() {
    for is_draining in [false, true] {
        let mut world = dear(1);
        let (old, began) = (world.machines.keys().next().unwrap().clone(), world.now());
        world.group("cheap").target = 1;
        let mut rig = Rig::new(world, "--dry-run");
        rig.pass(if is_draining { 70 } else { 10 }).await;
        if is_draining {
            with_drain_taint(&mut rig.world());
        }
        let replacements = json!([{"nodes": [old], "nodeGroup": "cheap", "newNodes": 1}]);
        let round =
            json!({"startedAt": began, "movedAt": began, "replacements": replacements, "draining": old, "tries": 3});
        let groups = json!({"cheap": {"target": 1, "resizedAt": began, "scaledUpAt": began}});
        store(&mut rig.world(), &json!({"version": 2, "groups": groups, "consolidation": {"round": round}}));
        rig.flags = format!("{CONSOLIDATE} --scale-down-unneeded-time=1h");
        rig.restart();
        rig.until(180, |world| world.targets() == [1, 0]).await;
        assert_eq!(rig.world().wrote("resize"), 0);
    }
}

/// The world watches that no other write is sent while that one may land.
#[tokio::test(start_paused = true)]
async fn a_resize_that_an_earlier_format_had_no_answer_for_keeps_its_group_locked() {
    for version in [1, 2] {
        let mut world = World::new(vec![group("g", 1.0)]);
        let at = world.now();
        let record = json!({"write": {"from": 0, "to": 1, "at": at}, "unanswered": {"size": 1, "at": at}});
        store(&mut world, &json!({"version": version, "groups": {"g": record}}));
        world.send("g", crate::cloud::Write::Resize(1), 50);
        world.deploy("web", 3, 3);
        Rig::new(world, "").until(200, World::all_run).await;
    }
}
