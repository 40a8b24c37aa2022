"""What goes wrong alike on Azure and Google Cloud."""

import time

import pytest
from conftest import QUICK_REMOVAL
from kubernetes import PODS
from support import until

pytestmark = pytest.mark.parametrize("world", ["azure", "gce"], indirect=True)


def warnings(world):
    return " ".join(world.cluster.events("ProviderWarning"))


def test_throttling_is_heeded_and_a_group_that_cannot_be_listed_is_not_empty(world):
    cloud = world.cloud
    cloud.add_group("general", size=1)
    until(lambda: world.kubelets.nodes)
    world.install()
    world.launch({"RUST_LOG": "trace"})
    world.await_reads(2)
    cloud.faults[cloud.MEMBERS] = lambda *_: cloud.throttled(15)
    listed = len(cloud.calls(cloud.MEMBERS))
    cloud.launch(cloud.groups["general"], 1)
    world.cluster.deploy("web", 3, "3")
    until(lambda: "injected" in warnings(world))
    assert "is missing" not in warnings(world) and world.latest_plan()["nodeGroups"][0]["targetSize"] == 2
    time.sleep(8)
    assert len(cloud.calls(cloud.MEMBERS)) == listed + 1 and not cloud.calls(cloud.RAISE)
    cloud.faults.clear()
    world.await_running(3)
    assert cloud.sizes() == {"general": 3}


def test_a_quota_sends_the_pods_to_another_group(world):
    cloud = world.cloud
    cloud.add_group("cheap", cost=1)
    cloud.add_group("dear", cost=3)
    cloud.faults[cloud.RAISE] = lambda request, usual: cloud.over_quota() if "cheap" in request.path else usual()
    world.start()
    world.cluster.deploy("web", 2, "3")
    until(lambda: len(world.cluster.running_pods()) == 2, 40)
    until(lambda: any("QuotaExceeded" in message for message in world.cluster.events("FailedToScaleUpGroup")))
    assert cloud.sizes() == {"cheap": 0, "dear": 2}


def test_lost_replies_and_lagging_reads_repeat_no_write(world):
    cloud = world.cloud
    cloud.add_group("general")
    cloud.faults[cloud.RAISE] = cloud.faults[cloud.END] = lambda _, usual: usual() and None
    world.start(QUICK_REMOVAL)
    world.await_reads(2)
    cloud.lag(True)
    world.cluster.deploy("web", 2, "3")
    world.await_running(2)
    world.actuator.kill()
    world.launch()
    world.await_reads(3)
    cloud.lag(False)
    world.cluster.kubectl("scale", "deployment/web", "--replicas=1")
    world.await_sizes(general=1, seconds=150)
    world.await_reads(3)
    assert (len(cloud.calls(cloud.RAISE)), len(cloud.calls(cloud.END)), cloud.sizes()) == (1, 1, {"general": 1})


def test_a_lost_spot_machine_that_cannot_come_back_is_replaced_elsewhere(world):
    cloud = world.cloud
    spot = cloud.add_group("spot", size=1, cost=1, spot=True)
    cloud.add_group("sure", cost=3)
    world.cluster.deploy("web", 1, "3")
    world.await_running(1)
    world.start()
    world.await_reads(2)
    world.cluster.kubectl("cordon", *world.kubelets.nodes)
    with cloud.lock:
        spot.dry = True
        cloud.end(spot, "0")
        # Google makes it again under the same name, and Azure lowers the capacity.
        cloud.launch(spot, int(cloud.values["cloudProvider"] == "gce"))
    until(lambda: world.kubelets.killed).clear()
    until(lambda: cloud.sizes()["sure"] == 1, 40)
    until(lambda: any(pod["spec"].get("nodeName", "").count("sure") for pod in world.cluster.items(PODS)))


def test_check_names_a_missing_right_and_a_filter_without_a_group(world):
    cloud = world.cloud
    flags = ["--check", f"--kubeconfig={world.cluster.admin}", *cloud.flags]
    assert "no node group matches" in world.run("scaleplan-actuator", *flags).stdout
    cloud.add_group("general")
    assert world.run("scaleplan-actuator", *flags).returncode == 0
    cloud.denied = ["microsoft.compute/*/delete/action", "compute.instanceGroupManagers.update"]
    checked = world.run("scaleplan-actuator", *flags)
    assert checked.returncode == 1 and checked.stdout.count("missing cloud right") == 1
    assert not cloud.calls(cloud.RAISE) and not cloud.calls(cloud.END)


def test_a_partial_read_is_an_error(world):
    cloud = world.cloud
    for name in "abc":
        cloud.add_group(name, size=3)
    assert [len(group["instances"]) for group in world.snapshot().values()] == [3, 3, 3]

    def only_the_first_page(request, usual):
        return cloud.error(500, "broken") if request.query.keys() & {"skip", "pageToken"} else usual()

    for call in (cloud.LIST, cloud.MEMBERS):
        for fault in (only_the_first_page, lambda *_: (200, '{"value": "hunter2", "items": "hunter2"}')):
            cloud.faults = {call: fault}
            with pytest.raises(ValueError, match="cannot list"):
                world.snapshot()


def test_the_drain_taint_stays_in_a_pool_that_the_clouds_own_autoscaler_drives(world):
    world.cloud.add_group("theirs", size=1, pool={"enableAutoScaling": True, "autoscaling": {"enabled": True}})
    world.cloud.add_group("ours", size=1)
    until(lambda: len(world.kubelets.nodes) == 2)
    taint = "ToBeDeletedByClusterAutoscaler=1:NoSchedule"
    world.cluster.kubectl("taint", "nodes", "--all", taint, "--field-manager=cluster-autoscaler")
    world.start()
    until(lambda: len(world.cluster.draining()) < 2)
    world.await_reads(3)
    assert ["theirs" in name for name in world.cluster.draining()] == [True]
