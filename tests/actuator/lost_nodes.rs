//! Instances whose Node was deleted, and nodes that die.

use scaleplan::model::api::{Instance, Snapshot};
use serde_json::json;

use crate::Rig;
use crate::idle_machines::PROVISION;
use crate::scale_up::running;
use crate::world::{Group, World, group};

/// The cloud tells that its machines were launched a day ago, as Azure does.
async fn old_machines(count: i64, flags: &str) -> Rig {
    let mut world = World::new(vec![Group { target: count, ..group("g", 1.0) }]);
    let listed = world.machines.iter().map(|(name, machine)| {
        ("g", Instance { provider_id: name.as_str().into(), launched_at: Some(machine.launched), ..Default::default() })
    });
    world.listed = listed.collect();
    world.deploy("web", count as usize, 3);
    let mut rig = Rig::new(world, flags);
    rig.pass(60).await;
    rig
}

/// Their kubelets do not register again.
fn delete_nodes(world: &mut World, count: usize) {
    world.apps.get_mut("web").into_iter().for_each(|app| app.replicas -= count);
    world.group("g").never_joins = true;
    for name in world.machines.keys().take(count).cloned().collect::<Vec<_>>() {
        world.machines.get_mut(&name).unwrap().node = None;
        world.pods.retain(|_, pod| pod.object.spec.node_name != *name);
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_machine_gets_its_whole_time_from_when_its_node_was_deleted() {
    for is_seen in [true, false] {
        let mut rig = old_machines(3, "").await;
        delete_nodes(&mut rig.world(), 1);
        rig.pass(if is_seen { 300 } else { 0 }).await;
        rig.restart();
        let waited = rig.until(PROVISION + 30, |world| world.wrote("terminate") == 1).await;
        assert!(waited + if is_seen { 300 } else { 0 } >= PROVISION, "after {waited} s");
    }
}

#[tokio::test(start_paused = true)]
async fn lost_machines_stay_while_scale_down_is_off_or_many_are_lost() {
    for (lost, flags) in [(1, "--scale-down-enabled=false"), (2, "")] {
        let mut rig = old_machines(3, flags).await;
        delete_nodes(&mut rig.world(), lost);
        rig.pass(2 * PROVISION).await;
        assert_eq!(rig.world().writes, [], "{lost} lost with {flags:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_stays_while_it_may_hold_a_volume_though_nobody_saw_its_node_go() {
    // On AWS the hostname label is not the Node's name, and local volume drivers have labels of their own.
    for key in ["kubernetes.io/hostname", "topology.topolvm.io/node"] {
        let mut rig = running(vec![Group { target: 1, ..group("g", 1.0) }], "").await;
        let here = json!({"matchExpressions": [{"key": key, "operator": "In", "values": ["host-1"]}]});
        let spec = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}});
        let volume = json!({"metadata": {"name": "disk"}, "spec": spec, "status": {"phase": "Bound"}});
        rig.world().other_objects = Snapshot::from_json(&json!({"persistentVolumes": [volume]}).to_string()).unwrap();
        delete_nodes(&mut rig.world(), 1);
        rig.world().config_maps.clear();
        rig.restart();
        rig.pass(2 * PROVISION).await;
        assert_eq!(rig.world().writes, []);
        rig.world().other_objects = Snapshot::default();
        rig.until(30, |world| world.targets() == [0]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_does_not_wait_for_a_new_node_that_has_died() {
    let mut rig = running(vec![group("g", 1.0)], "").await;
    rig.world().deploy("web", 1, 3);
    rig.until(120, World::all_run).await;
    let name = rig.world().machines.keys().next().unwrap().clone();
    let dead = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": rig.world().now()}]);
    rig.world().node_mut(&name).status.conditions = serde_json::from_value(dead).unwrap();
    rig.world().pods.clear();
    rig.until(120, World::all_run).await;
    assert_eq!(rig.world().targets(), [2]);
}
