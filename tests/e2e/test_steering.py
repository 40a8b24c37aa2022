"""Nominations, as the real API server stores them and the real scheduler follows them."""

import re

from kubernetes import PODS, make_ready
from support import until


def nominations(world):
    waiting = [pod for pod in world.cluster.items(PODS) if "nodeName" not in pod["spec"]]
    return {pod["metadata"]["name"]: pod["status"].get("nominatedNodeName") for pod in waiting}


def await_nominated(world, pods):
    return until(lambda: (found := nominations(world)) and sum(map(bool, found.values())) == pods and found)


def apps_on_nodes(nodes_by_pod):
    return sorted((node, pod.split("-")[0]) for pod, node in nodes_by_pod.items())


def counted(world, series):
    return int(re.search(re.escape(series) + r" (\d+)", world.metrics())[1])


def deploy_burst(world, **spec):
    """Twelve pods that fill eight nodes."""
    world.kubelets.registers_ready = False
    world.cloud.add_group("general")
    world.cluster.deploy("half", 8, "1900m", **spec)
    world.cluster.deploy("whole", 4, "3800m", **spec)
    until(lambda: sum("conditions" in pod["status"] for pod in world.cluster.items(PODS)) == 12)


def test_the_scheduler_binds_pods_where_the_plan_put_them(world):
    deploy_burst(world)
    world.start()
    planned = await_nominated(world, 12)
    assert planned == {it["pod"].split("/")[1]: it["node"] for it in until(lambda: all_on_nodes(world))}
    waiting = len(planned)
    for node in sorted(set(planned.values())):
        # Each attempt that this node causes clears the other pods' nominations.
        world.await_plans(1)
        await_nominated(world, waiting)
        make_ready(world.cluster, node)
        waiting -= list(planned.values()).count(node)
        world.await_running(12 - waiting)
    # While its nomination is cleared, a pod can lose its place to a sibling, and then takes the sibling's.
    bound = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in world.cluster.items(PODS)}
    assert apps_on_nodes(bound) == apps_on_nodes(planned)
    assert world.cloud.sizes() == {"general": 8}
    until(lambda: counted(world, 'scaleplan_steered_pods_total{bound="as_planned"}') >= 8)
    # A pod is nominated again for each Node that joins or turns Ready, and not in a race with the scheduler.
    assert 12 <= counted(world, 'scaleplan_nominations_total{result="written"}') <= 12 * 50


def test_pods_of_one_spread_do_not_block_each_other(world):
    # The scheduler counts the siblings that are nominated to a node against each of them.
    world.kubelets.registers_ready = False
    world.cloud.add_group("general")
    rule = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
    world.cluster.deploy(
        "web", 28, "500m", topologySpreadConstraints=[rule | {"labelSelector": {"matchLabels": {"app": "web"}}}]
    )
    until(lambda: sum("conditions" in pod["status"] for pod in world.cluster.items(PODS)) == 28)
    world.start()
    for node in set(await_nominated(world, 28).values()):
        make_ready(world.cluster, node)
    world.await_running(28)
    assert world.cloud.sizes() == {"general": 4}


def all_on_nodes(world):
    upcoming = world.latest_plan()["fitsUpcoming"]
    return len(upcoming) == 12 and all("node" in it for it in upcoming) and upcoming


def test_after_a_restart_it_clears_its_own_nominations_and_no_others(world):
    # The scheduler never clears the nomination of a pod that does not preempt.
    patient = {"metadata": {"name": "patient"}, "value": 0, "preemptionPolicy": "Never"}
    world.cluster.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", patient)
    deploy_burst(world, priorityClassName="patient")
    world.start()
    foreign = min(await_nominated(world, 12))
    status = {"status": {"nominatedNodeName": "elsewhere"}}
    world.cluster.call("PATCH", f"{PODS}/{foreign}/status", status, manager="kube-scheduler")
    world.await_plans(2)
    assert await_nominated(world, 12)[foreign] == "elsewhere"
    world.actuator.kill()
    world.start({"steer": "false"})
    assert await_nominated(world, 1)[foreign] == "elsewhere"


def test_without_the_right_it_warns_once_and_goes_on(world):
    deploy_burst(world)
    world.install()
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/kube-system-scaleplan"
    rules = [rule for rule in world.cluster.call("GET", path)["rules"] if rule["resources"] != ["pods/status"]]
    world.cluster.call("PATCH", path, {"rules": rules})
    checked = world.run("scaleplan-actuator", *world.arguments, "--check")
    assert checked.returncode == 1 and "missing Kubernetes right: patch pods/status" in checked.stdout
    world.launch()
    until(lambda: len(world.kubelets.nodes) == 8 and "not steered" in world.log.read_text())
    for node in sorted(world.kubelets.nodes):
        running = len(world.cluster.running_pods())
        make_ready(world.cluster, node)
        until(lambda before=running: len(world.cluster.running_pods()) > before)
    world.await_running(12)
    assert world.log.read_text().count("not steered") == 1 and world.is_healthy()
