//! A load that moves: what is evicted, what is bought, and a whole day in pretend time.

#[path = "../../benches/day/services.rs"]
mod services;
#[allow(dead_code)]
#[path = "../../benches/day/stories.rs"]
mod stories;
#[path = "../../benches/day/world.rs"]
mod world;

use scaleplan::model::state::{Digest, Load, State};
use serde_json::{Value, json};

use crate::consolidation::group;
use crate::scale_down::{cluster, fate, pod, push, with};
use crate::{NOW, added, ago, plan, state_of};

/// `changes` are in thousandths, newest first. Node `a` has long been unneeded.
fn after(changes: &[i32], snapshot: Value) -> Value {
    let load = Load { counted_at: NOW.parse().unwrap(), pods: 10, changes: changes.to_vec() };
    let mut state = State { load, ..State::default() };
    state.unneeded_since.insert(Digest::of("a"), serde_json::from_value(ago(60)).unwrap());
    with(snapshot, &[("state", json!(state.encode())), ("unneededSince", json!(null))])
}

#[test]
fn while_the_load_moves_an_eviction_must_pay_and_one_step_is_no_movement() {
    let underused = || cluster(&[("a", 1), ("b", 5)]);
    assert_eq!(fate(&after(&[-200, -200], underused()), "a"), "LoadMoving");
    assert_eq!(fate(&after(&[200, 0, -200], underused()), "a"), "LoadMoving");
    assert_eq!(fate(&after(&[-500, 0, 0], underused()), "a"), "removed");
    assert_eq!(fate(&after(&[-10, -10, -10], underused()), "a"), "removed");
    assert_eq!(fate(&after(&[-200, -200], cluster(&[("a", 0), ("b", 5)])), "a"), "removed");
}

#[test]
fn a_trend_is_forgotten_after_a_long_pause() {
    let load = Load { counted_at: serde_json::from_value(ago(600)).unwrap(), pods: 2, changes: vec![300; 6] };
    let state = State { load, ..State::default() }.encode();
    let snapshot = with(cluster(&[("a", 1), ("b", 5)]), &[("state", json!(state)), ("unneededSince", json!(null))]);
    assert_eq!(state_of(&plan(&snapshot)).load.changes, [0; 6]);
}

#[test]
fn while_the_load_rises_a_new_node_has_room_for_the_pods_to_come() {
    let mut full = with(cluster(&[("a", 0), ("b", 0)]), &[("nodeGroups|0|hourlyCost", json!(1))]);
    (0..8).for_each(|index| push(&mut full, "pods", pod(&format!("web-{index}"), ["a", "b"][index % 2], 2)));
    push(&mut full, "pods", pod("pending", "", 2));
    push(&mut full, "nodeGroups", group("small", 3, 0.5));
    for (changes, bought) in [([0, 0], "small"), ([-500, -500], "small"), ([500, 0], "small"), ([500, 500], "g")] {
        assert_eq!(added(&plan(&after(&changes, full.clone()))), [(bought, 1)], "{changes:?}");
    }
}

#[test]
fn over_a_day_consolidation_costs_less_and_evicts_less() {
    let snapshot = services::snapshot(150, 1, 0);
    let [plain, consolidated] = [false, true].map(|it| stories::tide(&snapshot, it, 0).unwrap());
    assert!(consolidated.times_bound < plain.times_bound, "{plain:?} {consolidated:?}");
    assert!(consolidated.evictions <= plain.evictions, "{plain:?} {consolidated:?}");
}
