import json

import pytest
from clusterapi import GROUP
from conftest import QUICK_REMOVAL, uids
from support import repeating, until

pytestmark = pytest.mark.parametrize("world", ["v1beta2"], indirect=True)


def test_a_resize_never_overwrites_another_writer(world):
    world.cloud.add_group("general")

    def raise_it_first(_, forward):
        status, body = forward()
        if json.loads(body)["scaleUps"]:
            world.cloud.patch("general", {"spec": {"replicas": 5}})
        return status, body

    world.planner.intercept = raise_it_first
    world.start()
    world.cluster.deploy("web", 2, "3")
    world.await_running(2)
    until(lambda: "the target is 5, not 0" in world.log.read_text())
    assert world.cloud.sizes() == {"general": 5}


def test_a_resize_gets_through_constant_conflicts(world):
    world.cloud.add_group("general")

    def churn():
        for count in range(20):
            world.cloud.patch("general", {"status": {"observedGeneration": count}})

    with repeating(churn):
        world.start()
        world.cluster.deploy("web", 2, "3")
        world.await_running(2)
    assert world.cloud.sizes() == {"general": 2}


def test_sets_and_pools_shrink_only_where_the_victim_can_be_chosen(world):
    world.cloud.add_group("set", size=3, least=1, kind="MachineSet")
    world.cloud.add_group("pool", size=2, kind="MachinePool", infrastructure="AzureMachinePool")
    world.cloud.add_group("deaf", size=1, kind="MachinePool", infrastructure="AWSMachinePool")
    world.cloud.add_group("blind", kind="MachinePool", infrastructure="AzureMachinePool")
    world.cloud.add_group("foreign", size=1, cluster="another")
    del world.cloud.kinds["blind"]
    world.cluster.call(
        "PATCH", world.cloud.path("MachinePool", "blind"), {"spec": {"replicas": 1, "providerIDList": ["test:///b"]}}
    )
    world.kubelets.register("b", "test:///b", [])
    world.start(QUICK_REMOVAL)
    world.await_sizes(set=1, pool=0, deaf=1, foreign=1)
    kept = world.latest_plan()["scaleDown"]["kept"]
    blocked = {it["nodeGroup"].split("/")[-1]: it["message"] for it in kept if it["code"] == "GroupBlocked"}
    assert "has no Machines" in blocked["blind"] and "AWSMachinePool is not known to honour" in blocked["deaf"]


@pytest.mark.parametrize("obstacle", ["do not match", "Forbidden"])
def test_nothing_is_evicted_for_a_removal_that_would_be_refused(sparse, obstacle):
    sparse.install(QUICK_REMOVAL)
    if obstacle == "Forbidden":
        role = json.loads(sparse.cluster.kubectl("get", "clusterrole", "kube-system-scaleplan-machines", "-o", "json"))
        role["rules"] = [rule for rule in role["rules"] if "patch" not in rule["verbs"]]
        sparse.cluster.kubectl("replace", "-f", "-", text=json.dumps(role))
    else:
        for name in sparse.kubelets.nodes:
            marked = {"metadata": {"annotations": {f"{GROUP}/delete-machine": "by-hand"}}}
            sparse.cluster.call("PATCH", sparse.cloud.path("Machine", name), marked)
    before = uids(sparse.cluster.running_pods())
    sparse.launch()
    until(lambda: any(obstacle in message for message in sparse.cluster.events("ScaleDownFailed")))
    assert uids(sparse.cluster.running_pods()) == before


def test_an_odd_machine_only_keeps_its_groups_nodes(world):
    world.cloud.add_group("general", size=1)
    (name,) = until(lambda: world.kubelets.nodes)
    world.cluster.call("PATCH", world.cloud.path("Machine", name), {"status": {"conditions": "hunter2"}})
    world.start(QUICK_REMOVAL)
    world.cluster.deploy("web", 2, "3")
    world.await_running(2)
    world.cluster.kubectl("scale", "deployment/web", "--replicas=0")
    until(lambda: {it["code"] for it in world.latest_plan()["scaleDown"]["kept"]} == {"GroupBlocked"})
    assert (
        f"status of Machine {name} cannot be read" in world.log.read_text() and "hunter2" not in world.log.read_text()
    )


def test_a_size_that_brings_no_machine_is_taken_back(world):
    world.cloud.add_group("general", size=1)
    until(lambda: world.kubelets.nodes)
    world.cloud.makes_machines = False
    world.start({"max-node-provision-time": "5s"})
    world.cluster.deploy("web", 3, "3")
    world.await_sizes(general=3)
    world.await_sizes(general=1)


def test_stuck_machines_of_a_group_at_its_minimum_are_replaced(world):
    world.cloud.machines_join = False
    world.cloud.add_group("general", size=2, least=2)
    until(lambda: len(world.cluster.items(world.cloud.path("Machine"))) == 2)
    world.cloud.machines_join = True
    world.start({"max-node-provision-time": "5s"})
    world.cluster.deploy("web", 1, "3")
    world.await_running(1)
    assert world.cloud.sizes() == {"general": 2}


def test_three_hundred_groups_cost_no_requests_in_the_loop(world):
    for number in range(300):
        world.cloud.add_group(f"g{number}", cost=1000 - number)
    world.start()
    world.cluster.deploy("huge", 1, "99")
    world.await_plans(2)

    def reads():
        lines = world.cluster.kubectl("get", "--raw", "/metrics").splitlines()
        ours = (it for it in lines if it.startswith("apiserver_request_total") and "cluster.x-k8s.io" in it)
        # The stand-in controller lists within a namespace, so those are its own.
        return sum(int(it.split()[-1]) for it in ours if 'scope="namespace"' not in it)

    before = reads()
    world.await_plans(4)
    assert reads() == before
    world.cluster.deploy("web", 1, "3")
    world.await_running(1)
    assert {name for name, size in world.cloud.sizes().items() if size} == {"g299"}
    print(
        *(
            line
            for line in world.metrics().splitlines()
            if "duration_seconds_sum" in line or "duration_seconds_count" in line
        )
    )


def test_a_pool_that_another_autoscaler_sizes_is_refused(world):
    world.cloud.add_group("pool", kind="MachinePool")
    world.cloud.patch("pool", {"metadata": {"annotations": {f"{GROUP}/replicas-managed-by": "external"}}})
    world.start()
    world.cluster.deploy("web", 1, "1")
    until(lambda: any("replicas-managed-by" in message for message in world.cluster.events("NotTriggerScaleUp")))
    assert world.cloud.sizes() == {"pool": 0}
