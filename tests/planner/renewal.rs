//! Nodes that should go: outdated and expired ones, and those at risk.

use scaleplan::Plan;
use scaleplan::model::api::WarningCode;
use serde_json::{Value, json};

use crate::consolidation::{failures, next};
use crate::platform::Platform;
use crate::random::ZONE;
use crate::scale_down::{cluster, push, with};
use crate::{NOW, added, ago, merged, plan};

/// Three nodes with a pod each that fills most of it.
fn fleet(instance: Value, options: Value) -> Platform {
    let mut platform = Platform::new(&[("g", 3, 1.0), ("other", 0, 2.0)], 3, 3);
    platform.machines.values_mut().for_each(|machine| machine.instance = instance.clone());
    platform.options = merged(platform.options, options);
    platform
}

fn outdated() -> Platform {
    fleet(json!({"outdated": true}), json!({"replaceOutdated": true}))
}

fn first_nodes_left(platform: &Platform) -> usize {
    ["g-1", "g-2", "g-3"].iter().filter(|name| platform.machines.contains_key(**name)).count()
}

/// No pod waits meanwhile, and there is at most one node more than before. Returns the last plan.
fn run(platform: &mut Platform, turns: usize) -> Plan {
    for _ in 0..turns {
        platform.turn();
        assert!(platform.waiting_pods() == 0 && platform.sizes().iter().sum::<i64>() <= 4, "{}", platform.request());
    }
    platform.turn()
}

fn stops_roll(plan: &Plan) -> bool {
    plan.warnings.iter().any(|warning| warning.code == WarningCode::RollStopped)
}

#[test]
fn outdated_nodes_are_counted_and_left_alone_unless_that_is_asked_for() {
    let mut platform = fleet(json!({"outdated": true}), json!({}));
    assert_eq!(run(&mut platform, 60).node_groups[0].members.outdated, 3);
    assert_eq!((platform.launches, platform.evictions), (0, 0));
}

#[test]
fn outdated_and_expired_nodes_are_replaced_one_by_one_and_new_node_first() {
    for mut platform in [outdated(), fleet(json!({}), json!({"maxNodeAgeSeconds": 3000}))] {
        run(&mut platform, 200);
        assert!(platform.has_settled_at(&[3, 0]));
        assert_eq!((first_nodes_left(&platform), platform.launches, platform.evictions), (0, 3, 3));
    }
}

#[test]
fn a_group_at_its_minimum_is_rolled_too() {
    let mut platform = outdated();
    platform.groups.get_mut("g").unwrap().more = json!({"minSize": 3});
    run(&mut platform, 200);
    assert_eq!((first_nodes_left(&platform), platform.sizes()), (0, vec![3, 0]));
}

#[test]
fn nothing_is_rolled_in_quiet_hours_or_while_the_cloud_rolls_the_group() {
    let mut quiet = outdated();
    quiet.options["consolidation"] = json!({"quietHours": ["mon 9-12"]});
    let mut rolling = outdated();
    rolling.groups.get_mut("g").unwrap().more = json!({"scaleDown": {"rolling": "an instance refresh"}});
    for mut platform in [quiet, rolling] {
        run(&mut platform, 60);
        assert_eq!((platform.launches, platform.evictions), (0, 0));
    }
}

#[test]
fn an_image_whose_pods_do_not_get_ready_stops_the_roll_until_they_do() {
    let mut platform = outdated();
    platform.broken_since = Some(platform.now.plus(1));
    assert!(stops_roll(&run(&mut platform, 400)));
    assert_eq!((first_nodes_left(&platform), platform.evictions), (2, 1));

    platform.broken_since = None;
    assert!(!stops_roll(&run(&mut platform, 200)));
    assert_eq!(first_nodes_left(&platform), 0);
}

#[test]
fn quiet_hours_do_not_make_a_stopped_roll_go_on() {
    let mut platform = outdated();
    platform.broken_since = Some(platform.now.plus(1));
    platform.options["consolidation"] = json!({"quietHours": ["10:15-10:20"]});
    assert!(stops_roll(&run(&mut platform, 400)));
    assert_eq!(platform.evictions, 1);
}

#[test]
fn pods_that_do_not_get_ready_also_stop_the_replacements_that_have_begun() {
    let mut platform = outdated();
    platform.broken_since = Some(platform.now.plus(1));
    platform.options["consolidation"] = json!({"maxDisruptedPercent": 100});
    (0..400).for_each(|_| _ = platform.turn());
    assert!(platform.evictions < 3 && platform.has_settled_at(&[3, 0]), "{}", platform.request());
}

#[test]
fn a_replacement_that_only_waits_for_its_turn_does_not_fail() {
    let mut platform = outdated();
    platform.turn();
    platform.options["scaleDown"]["maxDrains"] = json!(0);
    assert_eq!(failures(&run(&mut platform, 400)), 0);
    assert_eq!(platform.launches, 1);
}

#[test]
fn a_new_node_in_another_zone_of_a_rebalancing_group_is_not_bought_again_at_once() {
    let mut snapshot = cluster(&[("a", 5), ("b", 5)]);
    for (node, zone) in ["x", "y"].into_iter().enumerate() {
        snapshot["nodes"][node]["metadata"]["labels"][ZONE] = json!(zone);
    }
    let group = json!({"zones": ["x", "y"], "scaleDown": {"rebalancesZones": true}, "instances": [{"nodeName": "a", "outdated": true}]});
    snapshot["nodeGroups"][0] = merged(snapshot["nodeGroups"][0].take(), group);
    let mut snapshot = with(snapshot, &[("options|replaceOutdated", json!(true)), ("unneededSince", json!(null))]);
    let first = plan(&snapshot);
    assert_eq!(added(&first), [("g", 1)]);

    let new = merged(snapshot["nodes"][1].clone(), json!({"metadata": {"name": "new", "creationTimestamp": NOW}}));
    push(&mut snapshot, "nodes", new);
    let second = plan(&next(&snapshot, &first));
    assert_eq!((failures(&second), added(&plan(&next(&snapshot, &second)))), (1, vec![]));
}

#[test]
fn an_image_whose_nodes_do_not_come_stops_the_roll() {
    let mut platform = outdated();
    platform.groups.get_mut("g").unwrap().is_dry = true;
    let stopped = (0..400).filter(|_| stops_roll(&platform.turn())).count();
    assert!(stopped > 0);
    assert_eq!((first_nodes_left(&platform), platform.launches, platform.evictions), (3, 0, 0));
}

#[test]
fn a_node_at_risk_is_replaced_from_another_group_without_any_option() {
    let mut platform = fleet(json!({}), json!({}));
    platform.machines.get_mut("g-1").unwrap().instance = json!({"atRisk": true});
    run(&mut platform, 60);
    assert!(platform.has_settled_at(&[2, 1]) && !platform.machines.contains_key("g-1"));
}

#[test]
fn of_two_like_nodes_the_older_one_goes() {
    let changes = [("nodes|0|metadata|creationTimestamp", ago(200)), ("nodes|1|metadata|creationTimestamp", ago(300))];
    assert_eq!(plan(&with(cluster(&[("a", 1), ("b", 1)]), &changes)).scale_down.removals[0].node, "b");
}

#[test]
fn of_two_nodes_at_one_price_the_outdated_one_goes() {
    for (old, new) in [("a", "b"), ("b", "a")] {
        let instances = json!([{"nodeName": old, "outdated": true}, {"nodeName": new}]);
        let changes = [("nodeGroups|0|instances", instances), ("unneededSince", json!({old: ago(20), new: ago(30)}))];
        let removals = plan(&with(cluster(&[("a", 1), ("b", 1)]), &changes)).scale_down.removals;
        assert_eq!(removals.iter().map(|it| it.node.as_str()).collect::<Vec<_>>(), [old]);
    }
}
