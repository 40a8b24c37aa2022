"""What must hold with every provider."""

import pytest
from conftest import QUICK_REMOVAL
from support import until

pytestmark = pytest.mark.parametrize(
    "world", ["aws", "azure", "gce", "v1beta1", "v1beta2", "externalgrpc"], indirect=True
)


def test_scales_from_zero_and_back(world):
    world.cloud.add_group("general")
    world.start(QUICK_REMOVAL)
    world.cluster.deploy("web", 3, "3")
    world.await_running(3)
    assert world.cloud.sizes() == {"general": 3}
    until(lambda: any("general" in message for message in world.cluster.events("TriggeredScaleUp")))
    world.cluster.kubectl("scale", "deployment/web", "--replicas=0")
    world.await_sizes(general=0, seconds=150)


def test_a_taint_that_is_removed_at_zero_is_forgotten(world):
    world.cloud.add_group("batch")
    world.cloud.declare_taint("batch", True)
    world.start()
    world.cluster.deploy("job", 1, "1")
    until(lambda: any("special=yes:NoSchedule" in message for message in world.cluster.events("NotTriggerScaleUp")))
    world.cloud.declare_taint("batch", False)
    world.await_running(1)


def test_a_failed_launch_falls_back_to_another_group(world):
    world.cloud.add_group("spot", cost=1, dry=True)
    world.cloud.add_group("sure", cost=3)
    world.start()
    world.cluster.deploy("web", 2, "3")
    world.await_running(2)
    until(lambda: any("no Spot capacity" in message for message in world.cluster.events("FailedToScaleUpGroup")))
    world.await_sizes(spot=0, sure=2, seconds=150)


def test_a_paused_group_is_left_alone_and_a_late_network_costs_no_second_node(world):
    world.cloud.add_group("general")
    world.cloud.pause("general", True)
    world.cloud.node_taints["general"] = [{"key": "example.com/network", "effect": "NoSchedule"}]
    world.start()
    world.cluster.deploy("web", 1, "3")
    world.await_plans(4)
    assert world.cloud.sizes() == {"general": 0}
    world.cloud.pause("general", False)
    (node,) = until(lambda: world.kubelets.nodes)
    world.await_plans(4)
    world.cluster.call("PATCH", f"/api/v1/nodes/{node}", {"spec": {"taints": []}})
    world.await_running(1)
    assert world.cloud.sizes() == {"general": 1}
