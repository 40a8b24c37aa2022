//! Snapshots that carry in fields of their own what is now in `state`.

use scaleplan::model::api::{Call, InvalidSnapshot};
use scaleplan::model::state::{Digest, State};
use scaleplan::model::{Time, migration};
use scaleplan::{Plan, Snapshot};
use serde_json::{Value, json};

use crate::platform::{Story, stories};
use crate::{NOW, added, ago, merged, plan, pod_of, refusal_codes, small_group, small_node};

fn migrated(snapshot: &Value) -> Result<State, InvalidSnapshot> {
    migration::state_of(&Snapshot::from_json(&snapshot.to_string()).unwrap(), NOW.parse().unwrap())
}

fn millis_ago(minutes: i64) -> i64 {
    serde_json::from_value::<Time>(ago(minutes)).unwrap().unix_millis()
}

#[test]
fn every_field_arrives_in_the_state() {
    let instances = json!([
        {"providerID": "booting", "firstSeenAt": ago(1), "late": true},
        {"providerID": "lost", "nodeLostAt": ago(2)},
    ]);
    let failure = json!({"code": "Dry", "message": "none left", "at": ago(3), "count": 2});
    let group = json!({
        "name": "g", "maxSize": 9, "targetSize": 3, "instances": instances,
        "resizedAt": ago(4), "scaledUpAt": ago(5), "joinFailedAt": ago(6), "failure": failure,
    });
    let round =
        json!({"startedAt": ago(7), "movedAt": ago(7), "replacements": [{"nodes": ["old"]}], "draining": "old"});
    let backoffs = json!([{"node": "other", "until": ago(-8), "count": 1, "why": "cancelled"}]);
    let consolidation = json!({"since": {"old": ago(9)}, "round": round, "backoffs": backoffs});
    let in_vain = json!({"nodeGroup": "g", "node": "small", "lastJoinedAt": ago(10), "problem": "too small"});
    let snapshot = json!({
        "nodeGroups": [group], "unneededSince": {"idle": ago(11)}, "returnedPods": ["shop/pinned"],
        "boughtInVain": [merged(in_vain.clone(), json!({"fingerprints": ["5f0c2a9be1d47a36"]}))],
        "consolidation": consolidation, "pods": [merged(pod_of("web", "1", ""), json!({"steeredTo": "g#0.1"}))],
    });

    let digest = |name| Digest::of(name).to_string();
    let group = json!({
        "target": 3, "unfilledSince": ago(4), "scaledUpAt": ago(5), "joinFailedAt": ago(6), "failure": failure,
        "booting": {digest("booting"): millis_ago(1)}, "late": {digest("booting"): millis_ago(0)},
        "lost": {digest("lost"): millis_ago(2)},
    });
    let expected = json!({
        "groups": {"g": group}, "unneededSince": {digest("idle"): millis_ago(11), digest("old"): millis_ago(9)}, "returnedPods": digest("shop/pinned"),
        "boughtInVain": [in_vain], "disruptions": [
            {"old": ["old"], "beganAt": ago(7), "movedAt": ago(7)},
            {"old": ["other"], "failures": 1, "stage": {"failed": {"until": ago(-8), "why": "cancelled"}}},
        ],
        "packing": {"places": [{"name": "g#0.1", "pods": digest("default/web")}]},
    });
    assert_eq!(json!(migrated(&snapshot).unwrap()), expected);
}

#[test]
fn a_stored_snapshot_is_written_back_with_them() {
    for text in [
        include_str!("../fixtures/formats/snapshot-1.json"),
        include_str!("../fixtures/formats/snapshot-1-additions.json"),
    ] {
        let stored: Value = serde_json::from_str(text).unwrap();
        let written = json!(Snapshot::from_json(text).unwrap());
        assert_ne!(migrated(&stored).unwrap(), State::default());
        assert_eq!(migrated(&written).unwrap(), migrated(&stored).unwrap());
    }
}

#[test]
fn a_record_of_a_node_that_came_in_vain_holds_for_the_pods_that_were_waiting() {
    let record =
        json!({"nodeGroup": "g", "node": "small", "lastJoinedAt": ago(30), "fingerprints": ["5f0c2a9be1d47a36"]});
    let waiting_for = |minutes| {
        let pod = merged(pod_of("web", "3", ""), json!({"metadata": {"creationTimestamp": ago(minutes)}}));
        plan(&json!({"nodeGroups": [small_group("g", 9)], "pods": [pod], "boughtInVain": [record]}))
    };
    assert_eq!(refusal_codes(&waiting_for(60)), ["TemplateMismatch"]);
    assert_eq!(added(&waiting_for(5)), [("g", 1)]);
}

fn kinds(plan: &Plan) -> Vec<Value> {
    plan.actions.iter().map(|action| json!(action)["kind"].take()).collect()
}

#[test]
fn a_drain_that_was_under_way_is_given_back_and_begins_again_without_a_new_wait() {
    let taints = json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]);
    let nodes = json!([merged(small_node("a", "g"), json!({"spec": {"taints": taints}})), small_node("b", "g")]);
    let pods = json!([pod_of("small", "1", "a"), pod_of("large", "3", "b")]);
    let snapshot = json!({"nodeGroups": [small_group("g", 9)], "nodes": nodes, "pods": pods});
    let first = plan(&merged(snapshot.clone(), json!({"unneededSince": {"a": ago(20)}})));
    assert_eq!(kinds(&first), ["untaint"]);

    let mut next = merged(snapshot, json!({"state": first.state, "now": ago(-1)}));
    next["nodes"][0] = small_node("a", "g");
    let later = |next: &Value| scaleplan::plan(&Snapshot::from_json(&next.to_string()).unwrap()).unwrap();
    next["state"] = json!(later(&next).state);
    assert!(matches!(&later(&next).actions[0].call, Call::Taint { node, .. } if *node == "a"), "{:?}", later(&next));
}

#[test]
fn a_replacement_that_was_under_way_is_finished_with_the_node_that_it_has_bought() {
    let [.., story] = stories();
    let under_way =
        |it: &Story| State::decode(&it.platform.state).unwrap().disruptions.pop().filter(|it| !it.old.is_empty());
    let moments: Vec<_> = story.moments().into_iter().filter_map(|it| Some((under_way(&it)?, it))).collect();
    assert!(moments.len() > 4);
    for (index, (disruption, mut moment)) in moments.into_iter().enumerate() {
        let platform = &mut moment.platform;
        let replacements = json!([{"nodes": disruption.old, "nodeGroup": "cheap", "newNodes": 1}]);
        let round =
            json!({"startedAt": disruption.began_at, "movedAt": disruption.moved_at, "replacements": replacements});
        let stored = merged(platform.request(), json!({"state": null, "consolidation": {"round": round}}));
        (platform.state, platform.results) = (migrated(&stored).unwrap().encode().to_string(), Vec::new());
        moment.finish(|_| {});
        assert_eq!((moment.platform.launches, moment.platform.evictions), (1, 3), "moment {index}");
    }
}
