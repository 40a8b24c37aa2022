//! Large scale-ups, added in waves.

#[path = "../../benches/plan/burst.rs"]
mod burst;
#[path = "../../benches/plan/scheduler.rs"]
mod scheduler;

use scaleplan::model::{IgnoredCode, ReasonCode};
use scaleplan::{Plan, Snapshot};
use serde_json::{Value, json};

use crate::cost::{pods, snapshot};
use crate::naive::bind;
use crate::random::{Cluster, Node};
use crate::{applied, outcomes, plan, reversed, seeds};
use burst::Boots;

/// The small pods spread until no node has room for a large one.
fn small_then_large() -> Value {
    snapshot(json!([pods("small", 400, 1, "09:59:00"), pods("large", 12, 8, "09:59:10")]), true)
}

fn ten_seconds_later(snapshot: &Value) -> Value {
    let mut snapshot = snapshot.clone();
    for group in snapshot["nodeGroups"].as_array_mut().unwrap().iter_mut().filter(|it| it["resizedAt"].is_string()) {
        group["resizedAt"] = json!("2026-01-05T09:59:50Z");
    }
    snapshot
}

fn deferred(plan: &Plan) -> usize {
    plan.ignored.iter().filter(|it| it.code == IgnoredCode::Deferred).count()
}

fn add_own_group(snapshot: &mut Value, max_size: u32, replicas: u32) {
    let taints = json!([{"key": "own", "effect": "NoSchedule"}]);
    let template = json!({"taints": taints, "allocatable": {"cpu": 16, "memory": "64Gi"}});
    let mut other = pods("other", replicas, 16, "09:59:50");
    other["spec"]["tolerations"] = taints;
    snapshot["nodeGroups"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "own", "maxSize": max_size, "template": template}));
    snapshot["pods"].as_array_mut().unwrap().push(other);
}

#[test]
fn a_second_wave_follows_the_first_after_ten_seconds() {
    let first = plan(&small_then_large());
    assert_eq!((first.summary.added_nodes, deferred(&first)), (50, 12));
    let waiting = applied(&small_then_large(), &first);
    assert_eq!(plan(&waiting).summary.added_nodes, 0);

    let second = plan(&ten_seconds_later(&waiting));
    assert_eq!((second.summary.added_nodes, deferred(&second)), (12, 0));
    let waiting = ten_seconds_later(&applied(&waiting, &second));
    assert_eq!(plan(&waiting).summary.added_nodes, 0);
}

#[test]
fn nothing_is_held_back_unless_asked_for_and_of_use() {
    let mut unasked = small_then_large();
    unasked["options"] = json!({});
    assert_eq!(plan(&unasked).ignored, []);

    let alike = plan(&snapshot(json!([pods("small", 400, 1, "09:59:00")]), true));
    assert_eq!((alike.summary.added_nodes, deferred(&alike)), (50, 0));

    let mut capped = small_then_large();
    capped["nodeGroups"][0]["maxSize"] = json!(30);
    assert_eq!((plan(&capped).summary.added_nodes, deferred(&plan(&capped))), (30, 0));
}

#[test]
fn a_pod_that_has_nothing_to_do_with_the_burst_does_not_wait_for_it() {
    let mut waiting = applied(&small_then_large(), &plan(&small_then_large()));
    add_own_group(&mut waiting, 9, 1);
    assert_eq!(outcomes(&plan(&waiting))["default/other-0"], "scaleUp");
}

#[test]
fn a_full_group_elsewhere_neither_stops_the_waves_nor_loses_its_reason() {
    let mut burst = small_then_large();
    add_own_group(&mut burst, 4, 5);
    let first = plan(&burst);
    assert!(deferred(&first) > 0);
    let own = first.rejections[0].node_groups.iter().find(|it| it.node_group == "own").unwrap();
    assert_eq!((first.summary.rejected_pods, own.reasons[0].code), (1, ReasonCode::MaxSizeReached));
}

#[test]
fn waves_are_valid_refuse_what_one_plan_would_and_come_to_an_end() {
    let mut staged_plans = 0;
    for (seed, mut rng) in seeds().step_by(3) {
        let cluster = Cluster::new(&mut rng).into_burst();
        let mut staged = cluster.snapshot();
        staged["options"]["stageScaleUps"] = json!(true);
        let first = plan(&staged);
        assert_eq!(outcomes(&first).len(), cluster.pending.len(), "seed {seed}");
        assert_eq!(first.rejections, plan(&cluster.snapshot()).rejections, "seed {seed}");
        assert_eq!(first, plan(&reversed(&staged)), "seed {seed}");
        staged_plans += usize::from(deferred(&first) > 0);

        let pod =
            |key: &String| cluster.pending.iter().find(|it| *key == format!("default/{}", it.name)).unwrap().clone();
        let (mut nodes, index) = (cluster.nodes.clone(), |name: &str| name[1..].parse::<usize>().unwrap());
        let mut waiting =
            bind(&mut nodes, first.fits_existing.iter().map(|it| (index(&it.node), pod(&it.pod))).collect());
        for scale_up in &first.scale_ups {
            let group = cluster.groups.iter().find(|it| *scale_up.node_group == it.template.name).unwrap();
            for new in &scale_up.nodes {
                waiting.extend(new.pods.iter().map(|key| (nodes.len(), pod(key))));
                nodes.push(Node { name: format!("new{}", nodes.len()), ..group.template.clone() });
            }
        }
        assert!(bind(&mut nodes, waiting).is_empty(), "seed {seed}");

        let (mut total, mut last) = (cluster.nodes.len(), first);
        for _ in 0..4 {
            total += last.summary.added_nodes;
            for scale_up in &last.scale_ups {
                let group = cluster.groups.iter().find(|it| *scale_up.node_group == it.template.name).unwrap();
                assert!(scale_up.to <= group.max && cluster.max_nodes.is_none_or(|most| total <= most), "seed {seed}");
            }
            staged = ten_seconds_later(&applied(&staged, &last));
            last = plan(&staged);
        }
        assert_eq!(last.summary.added_nodes, 0, "seed {seed}");
    }
    assert!(staged_plans >= 10, "the generator is lopsided: {staged_plans} staged plans");
}

#[test]
fn a_burst_runs_in_two_rounds_and_costs_less_in_waves() {
    let sizes = [(60, 1), (20, 3), (60, 1), (12, 5), (20, 2), (12, 6)];
    let all = sizes.iter().enumerate().flat_map(|(app, &(replicas, cpu))| {
        (0..replicas).map(move |copy| {
            let mut pod = pods(&format!("app{app}-{copy}"), 1, cpu, "09:59:00");
            pod["metadata"]["creationTimestamp"].take();
            pod["replicas"].take();
            pod
        })
    });
    let mut burst = snapshot(all.collect(), false);
    burst["nodeGroups"][0]["template"]["allocatable"]["pods"] = json!(110);
    let mut burst = Snapshot::from_json(&burst.to_string()).unwrap();
    let [at_once, in_waves] = [false, true].map(|is_staged| {
        burst.options.stage_scale_ups = is_staged;
        let timings = (0..3).flat_map(|seed| [(Boots::Together, seed), (Boots::Scattered, seed)]);
        let outcomes: Vec<_> = timings.map(|(boots, seed)| burst::play(&burst, boots, seed).unwrap()).collect();
        assert!(outcomes.iter().all(|it| it.rounds <= 2));
        outcomes.iter().map(|it| it.hourly_cost).sum::<f64>()
    });
    assert!(in_waves < at_once, "{in_waves} against {at_once}");
}
