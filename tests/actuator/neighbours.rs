//! Groups, machines and taints that are not ours to touch, and do not stop the others.

use std::sync::Arc;

use scaleplan::model::k8s::well_known::DRAINING;
use serde_json::json;

use crate::Rig;
use crate::idle_machines::PROVISION;
use crate::scale_up::running;
use crate::world::{Group, World, group};

/// It is the cheaper one, and its machines join their own cluster.
fn theirs(target: i64) -> Group {
    Group { cluster: "theirs", never_joins: true, target, ..group("theirs", 1.0) }
}

#[tokio::test(start_paused = true)]
async fn another_clusters_instances_are_not_ended() {
    let mut rig = running(vec![theirs(2)], "").await;
    rig.pass(2 * PROVISION).await;
    assert_eq!(rig.world().writes, []);
    assert!(rig.world().told("ProviderWarning", "belongs to cluster theirs") > 0);
}

#[tokio::test(start_paused = true)]
async fn another_clusters_group_is_neither_room_nor_grown() {
    for (own_nodes, home_cluster, their_machines) in [(1, "", 0), (1, "theirs", 2), (0, "ours", 0), (0, "ours", 2)] {
        let ours = Group { cluster: "ours", target: own_nodes, ..group("ours", 2.0) };
        let mut world = World::new(vec![theirs(their_machines), ours]);
        world.home_cluster = home_cluster;
        world.deploy("web", 3, 3);
        let mut rig = Rig::new(world, "");
        rig.until(120, World::all_run).await;
        assert_eq!(rig.world().targets(), [their_machines, 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_taint_is_lifted_unless_another_autoscaler_may_have_set_it() {
    for (has_another_autoscaler, writer, is_lifted) in
        [(false, "cluster-autoscaler", true), (true, "cluster-autoscaler", false), (true, "scaleplan", true)]
    {
        let mut world = World::new(vec![Group { target: 1, has_another_autoscaler, ..group("g", 1.0) }]);
        let name = world.machines.keys().next().unwrap().clone();
        let write = json!([{"manager": writer, "fieldsV1": {"f:spec": {"f:taints": {}}}}]);
        let node = world.node_mut(&name);
        node.spec.taints = serde_json::from_value(json!([{"key": DRAINING, "effect": "NoSchedule"}])).unwrap();
        node.metadata.managed_fields = serde_json::from_value(write).unwrap();
        let mut rig = Rig::new(world, "");
        rig.pass(120).await;
        assert_eq!(rig.world().draining().is_none(), is_lifted, "written by {writer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_virtual_node_does_not_count_towards_the_most_nodes() {
    let mut world = World::new(vec![group("g", 1.0)]);
    let node = json!({"metadata": {"name": "virtual", "labels": {"type": "virtual-kubelet"}}, "spec": {"unschedulable": true}});
    world.other_objects.nodes.push(Arc::new(serde_json::from_value(node).unwrap()));
    world.deploy("web", 2, 3);
    Rig::new(world, "--max-nodes-total=2").until(120, World::all_run).await;
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_template_cannot_be_read_holds_no_other() {
    let blind = Group { target: 1, never_joins: true, is_unreadable: true, ..group("blind", 1.0) };
    let mut rig = running(vec![blind, group("g", 2.0)], "").await;
    rig.world().deploy("web", 1, 3);
    rig.until(120, World::all_run).await;
}
