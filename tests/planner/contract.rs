//! State, actions and results: a caller gets to the same end, whatever becomes of its messages.

use std::collections::{BTreeSet, VecDeque};

use scaleplan::Snapshot;
use scaleplan::model::Time;
use scaleplan::model::api::{ActionCode, Call, EventCode, WarningCode};
use scaleplan::model::state::State;
use serde_json::{Value, json};

use crate::fuzz::damage;
use crate::platform::{Platform, Story, stories};
use crate::scale_down::with;
use crate::{NOW, ago, merged, seeds, small_group};

/// Launches and evictions.
fn effort(story: &Story) -> (usize, usize) {
    (story.platform.launches, story.platform.evictions)
}

fn efforts(mut meddler: impl FnMut() -> Box<dyn FnMut(&mut Platform)>) -> [(usize, usize); 5] {
    stories().map(|mut story| {
        story.finish(meddler());
        effort(&story)
    })
}

const LEAST_EFFORTS: [(usize, usize); 5] = [(2, 0), (2, 0), (2, 0), (0, 2), (1, 3)];

#[test]
fn each_story_ends_with_no_launch_or_eviction_to_spare() {
    assert_eq!(efforts(|| Box::new(|_| {})), LEAST_EFFORTS);
}

#[test]
fn results_that_never_come_cost_only_time() {
    assert_eq!(efforts(|| Box::new(|platform| platform.results.clear())), LEAST_EFFORTS);
}

#[test]
fn results_that_come_again_and_again_change_nothing() {
    let hoarder = || {
        let mut all = Vec::new();
        Box::new(move |platform: &mut Platform| {
            all.append(&mut platform.results);
            platform.results = [all.clone(), all.clone()].concat();
        }) as _
    };
    assert_eq!(efforts(hoarder), LEAST_EFFORTS);
}

#[test]
fn results_that_come_late_cost_only_time() {
    for turns in [1, 5, 40] {
        let laggard = || {
            let mut held = VecDeque::from(vec![Vec::new(); turns]);
            Box::new(move |platform: &mut Platform| {
                held.push_back(std::mem::take(&mut platform.results));
                platform.results = held.pop_front().unwrap();
            }) as _
        };
        assert_eq!(efforts(laggard), LEAST_EFFORTS, "{turns} turns late");
    }
}

#[test]
fn a_repeated_request_gets_the_same_ids_and_no_other_does() {
    for mut story in stories() {
        let mut ids = BTreeSet::new();
        story.finish(|platform| {
            let mut next = platform.clone();
            next.pass(5);
            let [first, again] = [0, 1].map(|_| scaleplan::plan(&next.snapshot()).unwrap());
            assert_eq!(first, again);
            assert!(first.actions.iter().all(|action| ids.insert(action.id.clone())), "{:?}", first.actions);
        });
    }
}

#[test]
fn a_request_that_is_repeated_a_moment_later_keeps_its_ids() {
    let [mut story, ..] = stories();
    let first = scaleplan::plan(&story.platform.snapshot()).unwrap().actions;
    story.platform.pass(1);
    assert!(!first.is_empty());
    assert_eq!(scaleplan::plan(&story.platform.snapshot()).unwrap().actions, first);
}

#[test]
fn a_lost_state_costs_at_most_a_node() {
    for (story, (launches, _)) in stories().into_iter().zip(LEAST_EFFORTS) {
        for (index, mut moment) in story.moments().into_iter().enumerate() {
            moment.platform.state.clear();
            moment.finish(|_| {});
            assert!(moment.platform.launches <= launches + 1, "moment {index} of the {}", moment.name);
        }
    }
}

#[test]
fn a_stale_state_costs_at_most_a_node() {
    for (story, (launches, _)) in stories().into_iter().zip(LEAST_EFFORTS) {
        let moments = story.moments();
        for (later, moment) in moments.iter().enumerate() {
            for (earlier, stale) in moments[..later].iter().enumerate() {
                let mut story = Story { platform: moment.platform.clone(), ..*moment };
                (story.platform.state, story.platform.results) =
                    (stale.platform.state.clone(), stale.platform.results.clone());
                story.finish(|_| {});
                assert!(story.platform.launches <= launches + 1, "state {earlier} at {later} of the {}", story.name);
            }
        }
    }
}

/// The platform itself watches that no pod is killed.
#[test]
fn an_altered_state_does_no_harm() {
    let moments: Vec<_> = stories().into_iter().flat_map(Story::moments).collect();
    let mut altered = 0;
    for (_, mut rng) in seeds() {
        let moment = &moments[rng.usize(..moments.len())];
        let mut stored: Value = json!(State::decode(&moment.platform.state).unwrap());
        (0..rng.usize(1..4)).for_each(|_| damage(&mut rng, &mut stored));
        let Ok(state) = serde_json::from_value::<State>(stored) else { continue };
        let mut platform = moment.platform.clone();
        platform.state = state.encode().to_string();
        // A backoff that it has made up sends the pods to another group.
        let has_settled = |it: &Platform| {
            it.has_settled_at(&it.sizes()) && it.sizes().iter().sum::<i64>() == moment.sizes.iter().sum::<i64>()
        };
        let settles = (0..1500).any(|_| platform.turn().actions.is_empty() && has_settled(&platform));
        assert!(settles, "the {} does not end: {}", moment.name, platform.request());
        altered += 1;
    }
    assert!(altered > seeds().count() / 10, "only {altered} states could be read");
}

#[test]
fn a_state_that_claims_a_drain_is_over_ends_no_machine_with_pods() {
    for phase in ["tainted", "evicting", "stopping", "delayed", "daemons", "terminating"] {
        for is_tainted in [false, true] {
            let mut platform = Platform::new(&[("g", 2, 1.0)], 2, 3);
            let node = platform.machines.keys().next().unwrap().clone();
            let taints = json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]);
            if is_tainted {
                platform.machines.get_mut(&node).unwrap().taints = serde_json::from_value(taints).unwrap();
            }
            let drain =
                json!({"nodeUid": node, "nodeGroup": "g", "instance": node, "mayBeReady": true, "phase": phase});
            let state: State = serde_json::from_value(json!({"drains": {&node: drain}})).unwrap();
            platform.state = state.encode().to_string();
            (0..30).for_each(|_| drop(platform.turn()));
            assert!(platform.has_settled_at(&[2]) && platform.evictions == 0, "{phase}: {}", platform.request());
        }
    }
}

#[test]
fn a_caller_that_skips_all_actions_for_a_while_loses_only_that_time() {
    for (story, least) in stories().into_iter().zip(LEAST_EFFORTS) {
        for (index, mut moment) in story.moments().into_iter().enumerate() {
            let platform = &mut moment.platform;
            for _ in 0..30 {
                platform.pass(5);
                let plan = scaleplan::plan(&platform.snapshot()).unwrap();
                platform.state = plan.state.to_string();
                platform.results = plan.actions.iter().map(|it| json!({"id": it.id, "outcome": "skipped"})).collect();
            }
            moment.finish(|_| {});
            assert_eq!(effort(&moment), least, "moment {index} of the {}", moment.name);
        }
    }
}

#[test]
fn a_delta_is_asked_for_again_only_if_it_was_never_sent() {
    let failure = |code| vec![json!({"outcome": "failed", "code": code})];
    for (results, is_repeated) in [(failure("Unavailable"), true), (failure("InternalError"), false), (vec![], false)] {
        let mut platform = Platform::new(&[("g", 0, 1.0)], 2, 3);
        let mut resizes = Vec::new();
        for _ in 0..20 {
            let request = with(platform.request(), &[("nodeGroups|0|quirks|resizesByDelta", json!(true))]);
            let plan = scaleplan::plan(&Snapshot::from_json(&request.to_string()).unwrap()).unwrap();
            let with_id = |result: &Value| Some(merged(result.clone(), json!({"id": plan.actions.first()?.id})));
            (platform.state, platform.results) = (plan.state.to_string(), results.iter().filter_map(with_id).collect());
            resizes.extend(plan.actions);
            platform.pass(5);
        }
        assert_eq!(resizes.len() > 1, is_repeated, "{resizes:?}");
    }
}

#[test]
fn a_refused_eviction_counts_although_its_result_is_always_a_plan_late() {
    let mut platform = Platform::new(&[("g", 2, 1.0)], 2, 1);
    platform.refuses_evictions = true;
    let mut held = Vec::new();
    let mut events = Vec::new();
    for _ in 0..50 {
        events.extend(platform.turn().events.iter().map(|event| event.code));
        std::mem::swap(&mut held, &mut platform.results);
    }
    assert_eq!(events, [EventCode::EvictionRefused, EventCode::DrainCancelled]);
}

#[test]
fn a_caller_that_keeps_skipping_is_not_asked_to_hurry_all_the_time() {
    let [.., drain, _] = stories();
    for (index, mut moment) in drain.moments().into_iter().enumerate() {
        let platform = &mut moment.platform;
        let end = platform.now.plus(600);
        let mut plans = 0;
        while platform.now < end {
            let plan = scaleplan::plan(&platform.snapshot()).unwrap();
            platform.state = plan.state.to_string();
            platform.results = plan.actions.iter().map(|it| json!({"id": it.id, "outcome": "skipped"})).collect();
            platform.now =
                Time::from_unix_millis(platform.now.unix_millis() + (1000.0 * plan.ask_again_seconds) as i64);
            plans += 1;
            assert!(plans < 400, "moment {index}");
        }
    }
}

#[test]
fn a_terminate_without_a_result_does_not_cancel_the_drain_beside_it() {
    let mut platform = Platform::new(&[("g", 3, 1.0)], 0, 1);
    let with_a_minimum =
        |request| Snapshot::from_json(&with(request, &[("nodeGroups|0|minSize", json!(1))]).to_string());
    let terminates = loop {
        platform.pass(5);
        let plan = scaleplan::plan(&with_a_minimum(platform.request()).unwrap()).unwrap();
        platform.state = plan.state.to_string();
        if plan.actions.iter().any(|action| matches!(action.call, Call::Terminate { .. })) {
            break plan.actions;
        }
        plan.actions.iter().for_each(|action| drop(platform.act(action)));
    };
    // The cloud has lowered the target for the first, and still lists its instance. The second was skipped.
    platform.groups.get_mut("g").unwrap().size = 2;
    platform.results = vec![json!({"id": terminates[1].id, "outcome": "skipped"})];
    assert_eq!(scaleplan::plan(&with_a_minimum(platform.request()).unwrap()).unwrap().events, []);
}

#[test]
fn a_failed_target_that_is_asked_for_again_does_not_pause_its_group_at_once() {
    let mut platform = Platform::new(&[("g", 0, 1.0)], 1, 3);
    let mut has_asked_again = false;
    platform.groups.get_mut("g").unwrap().is_dry = true;
    for _ in 0..100 {
        let request = with(platform.request(), &[("nodeGroups|0|quirks|keepsFailedTarget", json!(true))]);
        let plan = scaleplan::plan(&Snapshot::from_json(&request.to_string()).unwrap()).unwrap();
        platform.state = plan.state.to_string();
        if has_asked_again {
            return assert!(plan.warnings.iter().all(|it| it.code != WarningCode::ProviderWarning), "{plan:?}");
        }
        has_asked_again = plan.actions.iter().any(|action| action.code == ActionCode::FailedTarget);
        plan.actions.iter().for_each(|action| drop(platform.act(action)));
        platform.pass(30);
    }
    panic!("it was never asked for again");
}

#[test]
fn instances_whose_terminates_are_always_skipped_do_not_keep_the_others_from_their_turn() {
    let instances: Value = (0..6).map(|it| json!({"providerID": format!("i-{it}"), "firstSeenAt": ago(60)})).collect();
    let group = merged(small_group("g", 9), json!({"instances": instances, "selector": null}));
    let mut request = json!({"nodeGroups": [group]});
    let mut asked = BTreeSet::new();
    for seconds in (0..30).step_by(2) {
        request["now"] = json!(NOW.parse::<Time>().unwrap().plus(seconds));
        let plan = scaleplan::plan(&Snapshot::from_json(&request.to_string()).unwrap()).unwrap();
        request["state"] = json!(plan.state);
        request["results"] = plan.actions.iter().map(|it| json!({"id": it.id, "outcome": "skipped"})).collect();
        asked.extend(plan.actions.iter().map(|action| json!(action)["providerID"].to_string()));
    }
    assert_eq!(asked.len(), 6, "{asked:?}");
}
