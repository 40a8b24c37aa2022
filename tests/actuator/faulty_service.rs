//! The actuator does not trust its service.

use scaleplan::model::api::{Action, Call, Plan};
use scaleplan::model::k8s::well_known::DRAINING;
use serde_json::{Value, json};

use crate::Rig;
use crate::scale_down::{QUICK, sparse};
use crate::scale_up::running;
use crate::world::{Group, World, group};

fn resizes(plan: &mut Plan, change: fn(&mut scaleplan::model::Text, &mut i64, &mut i64)) {
    for action in &mut plan.actions {
        if let Call::Resize { node_group, from, to } = &mut action.call {
            change(node_group, from, to);
        }
    }
}

fn add(plan: &mut Plan, mut action: Value) {
    (action["id"], action["message"]) = (json!("forged"), json!("forged"));
    action["code"] = action.get("code").cloned().unwrap_or(json!("Underused"));
    plan.actions.push(serde_json::from_value::<Action>(action).unwrap());
}

fn taint(key: &str) -> Value {
    json!({"key": key, "effect": "NoSchedule"})
}

#[tokio::test(start_paused = true)]
async fn a_resize_must_be_of_a_known_group_from_its_size_and_within_its_bounds() {
    let tampers: [fn(&mut Plan); 4] = [
        |plan| resizes(plan, |group, _, _| *group = "other".into()),
        |plan| resizes(plan, |_, _, to| *to = 31),
        |plan| resizes(plan, |_, from, _| *from -= 1),
        |plan| resizes(plan, |_, _, to| *to = 0),
    ];
    for tamper in tampers {
        let mut rig = running(vec![Group { target: 1, ..group("g", 1.0) }], "").await;
        rig.world().faults.tamper = tamper;
        rig.world().deploy("web", 3, 3);
        rig.pass(30).await;
        assert_eq!(rig.world().writes, []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resize_must_keep_the_flags_limits() {
    for flags in ["--max-nodes-total=4", "--max-nodes-per-scaleup=3"] {
        let mut rig = running(vec![group("g", 1.0)], flags).await;
        rig.world().faults.tamper = |plan| resizes(plan, |_, _, to| *to = 5);
        rig.world().deploy("web", 3, 3);
        rig.pass(30).await;
        assert_eq!(rig.world().writes, [], "{flags}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_not_being_drained_is_left_alone() {
    const NODE: &str = "g-0001";
    let tampers: [fn(&mut Plan); 7] = [
        |plan| {
            add(
                plan,
                json!({"kind": "terminate", "nodeGroup": "g", "providerID": NODE, "node": NODE, "keepTarget": false}),
            )
        },
        |plan| add(plan, json!({"kind": "terminate", "nodeGroup": "g", "providerID": NODE, "keepTarget": true})),
        |plan| {
            add(
                plan,
                json!({"kind": "evict", "pod": "default/web-0002", "uid": "web-0002", "node": NODE, "gracePeriodSeconds": 0}),
            )
        },
        |plan| add(plan, json!({"kind": "taint", "node": NODE, "taint": taint(DRAINING)})),
        |plan| add(plan, json!({"kind": "taint", "node": NODE, "taint": taint("example.com/other")})),
        |plan| add(plan, json!({"kind": "taint", "code": "MayBeEnded", "node": NODE, "taint": taint(DRAINING)})),
        |plan| add(plan, json!({"kind": "reboot", "node": NODE})),
    ];
    for tamper in tampers {
        let mut world = World::new(vec![Group { target: 1, ..group("g", 1.0) }]);
        world.deploy("web", 1, 3);
        world.step();
        world.faults.tamper = tamper;
        let mut rig = Rig::new(world, "");
        rig.pass(60).await;
        let world = rig.world();
        assert!(world.machines.contains_key(NODE) && world.pods.contains_key("web-0002"));
        assert!(
            world.writes.is_empty() && world.nodes().all(|node| node.spec.taints.is_empty()),
            "{}",
            world.describe()
        );
    }
}

/// The world watches that no pod is killed.
#[tokio::test(start_paused = true)]
async fn a_draining_node_is_not_ended_before_its_pods_have_gone() {
    let mut world = sparse(2);
    world.faults.tamper = |plan| {
        plan.actions.retain(|action| !matches!(action.call, Call::Evict { .. }));
        for node in plan.scale_down.drains.iter().map(|drain| drain.node.clone()).collect::<Vec<_>>() {
            add(
                plan,
                json!({"kind": "terminate", "nodeGroup": "g", "providerID": node, "node": node, "keepTarget": false}),
            );
        }
    };
    let mut rig = Rig::new(world, QUICK);
    rig.pass(120).await;
    let world = rig.world();
    assert!(world.terminates_begun > 0 && world.wrote("terminate") == 0, "{}", world.describe());
}

/// The world watches that no write is sent while another may land.
#[tokio::test(start_paused = true)]
async fn a_group_has_one_write_at_a_time_although_the_service_forgets_all() {
    let mut rig = running(vec![group("g", 1.0)], "").await;
    rig.world().faults.tamper = |plan| plan.state = Default::default();
    rig.world().faults.next_write_lands_after = Some(100);
    rig.world().deploy("web", 1, 3);
    rig.pass(20).await;
    rig.world().deploy("web", 3, 3);
    rig.until(600, World::all_run).await;
    assert_eq!(rig.world().targets(), [3]);
}

#[tokio::test(start_paused = true)]
async fn a_status_is_written_only_to_an_object_of_the_snapshot() {
    let mut rig = running(vec![group("g", 1.0)], "").await;
    rig.world().faults.tamper = |plan| {
        let object = json!({"kind": "ProvisioningRequest", "metadata": {"namespace": "a", "name": "b"}, "status": {}});
        add(plan, json!({"kind": "updateStatus", "object": object}));
    };
    rig.world().deploy("web", 1, 3);
    rig.until(120, World::all_run).await;
    assert_eq!(rig.world().statuses, [(); 0].map(|()| Value::Null));
}
