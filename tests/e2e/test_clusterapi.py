import json

import pytest
from conftest import QUICK_REMOVAL
from support import repeating, session, until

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
    world.cloud.add_group("pool", size=2, kind="MachinePool")
    world.cloud.add_group("blind", kind="MachinePool")
    world.cloud.add_group("foreign", size=1, cluster="another")
    del world.cloud.kinds["blind"]
    world.cluster.call(
        "PATCH", world.cloud.path("MachinePool", "blind"), {"spec": {"replicas": 1, "providerIDList": ["test:///b"]}}
    )
    world.kubelets.register("b", "test:///b", [])
    world.start(QUICK_REMOVAL)
    world.await_sizes(set=1, pool=0, foreign=1)
    kept = session().get(f"http://{world.debug}/plans/latest/plan").json()["scaleDown"]["kept"]
    assert [it["code"] for it in kept if it["node"] == "b"] == ["GroupBlocked"]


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
