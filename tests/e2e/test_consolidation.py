import json
import time

from aws import TAG, ZONE, error
from conftest import QUICK_REMOVAL, uids
from kubernetes import PODS
from support import until

SOFT_TAINT = "DeletionCandidateOfClusterAutoscaler"


def discouraged(cluster):
    nodes = cluster.items("/api/v1/nodes")
    return [node for node in nodes if any(taint["key"] == SOFT_TAINT for taint in node["spec"].get("taints", []))]


def taint_writers(node):
    writes = node["metadata"]["managedFields"]
    return [it["manager"] for it in writes if "f:taints" in it["fieldsV1"].get("f:spec", {})]


def test_the_soft_taint_is_written_under_our_own_name_and_keeps_the_others(sparse):
    sparse.cluster.kubectl("taint", "nodes", "--all", "mine=yes:PreferNoSchedule")
    sparse.start()
    (node,) = until(lambda: discouraged(sparse.cluster))
    assert taint_writers(node) == ["scaleplan"]
    sparse.cluster.deploy("big", 2, "3")
    until(lambda: not discouraged(sparse.cluster))
    taints = [[it["key"] for it in node["spec"]["taints"]] for node in sparse.cluster.items("/api/v1/nodes")]
    assert taints == [["mine"], ["mine"]]


def test_a_dear_node_is_replaced_and_its_pods_go_largest_first(world):
    world.cloud.add_group("dear", size=1, cost=3)
    world.cloud.add_group("cheap", cost=1)
    until(lambda: len(world.kubelets.nodes) == 1)
    for name, cpu in [("a-small", "300m"), ("large", "2"), ("middle", "1")]:
        world.cluster.deploy(name, 1, cpu)
    world.await_running(3)
    before = uids(world.cluster.running_pods())

    world.start(QUICK_REMOVAL)
    until(lambda: 'scaleplan_possible_hourly_saving{by="consolidation"} 2.0' in world.metrics())
    time.sleep(6)  # twice the unneeded time
    assert (uids(world.cluster.running_pods()), world.cloud.sizes()) == (before, {"dear": 1, "cheap": 0})

    world.actuator.kill()
    world.start(QUICK_REMOVAL | {"consolidate": "true"})
    world.await_sizes(dear=0, cheap=1)
    world.await_running(3)
    events = [it for it in world.cluster.items("/api/v1/events") if it["reason"] == "Scheduled"]
    events.sort(key=lambda event: int(event["metadata"]["resourceVersion"]))
    assert [it["involvedObject"]["name"][:5] for it in events[3:]] == ["large", "middl", "a-sma"]
    assert not world.cluster.events("FailedScheduling") and len(world.cluster.items(PODS)) == 3


def test_prices_come_from_the_cloud_or_else_from_the_table(world):
    cloud = world.cloud
    cloud.create("plain", cloud.ours(), LaunchTemplate=cloud.launch_template("plain"))
    template = {"LaunchTemplateSpecification": cloud.launch_template("spot")}
    policy = {"LaunchTemplate": template, "InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": 0}}
    cloud.create("spot", cloud.ours(), MixedInstancesPolicy=policy)
    tags = {"scaleplan/hourly-cost": "7", "scaleplan/consolidate": "false", f"{TAG}enabled": "true"}
    cloud.create("tagged", cloud.ours() | tags, LaunchTemplate=cloud.launch_template("tagged"))
    world.install()

    def prices():
        groups = json.loads(world.run("scaleplan", "snapshot", *world.arguments).stdout)["nodeGroups"]
        assert [it["name"] for it in groups if "noConsolidation" in it.get("scaleDown", {})] == ["tagged"]
        return [(round(it["hourlyCost"], 4), it["priceSource"][:14], it.get("priceIsEstimate")) for it in groups]

    def change(zone, price, day):
        when = f"<timestamp>2026-01-0{day}T00:00:00.000Z</timestamp>"
        return f"<item><availabilityZone>{zone}</availabilityZone><spotPrice>{price}</spotPrice>{when}</item>"

    history = change(ZONE, "0.070000", 2) + change(ZONE, "0.090000", 1) + change("us-east-1f", "0.010000", 3)
    history = f"<Response><spotPriceHistorySet>{history}</spotPriceHistorySet></Response>"
    product = {"terms": {"OnDemand": {"A": {"priceDimensions": {"B": {"pricePerUnit": {"USD": "0.2140000000"}}}}}}}
    cloud.faults["DescribeSpotPriceHistory"] = lambda *_: (200, history.encode())
    cloud.faults["GetProducts"] = lambda *_: (200, json.dumps({"PriceList": [json.dumps(product)]}).encode())
    tagged = (7, "scaleplan/hour", None)
    assert prices() == [(0.214, "AWS Price List", None), (0.07, "spot price his", None), tagged]

    cloud.faults["DescribeSpotPriceHistory"] = lambda *_: error("UnauthorizedOperation", 403)
    cloud.faults["GetProducts"] = lambda *_: (400, b'{"__type": "AccessDeniedException", "Message": "no"}')
    assert prices() == [(0.192, "built-in table", True), (0.0768, "built-in table", True), tagged]
