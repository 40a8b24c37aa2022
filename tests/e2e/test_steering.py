"""Nominations, as the real API server stores them and the real scheduler follows them."""

import re
import time

from conftest import uids
from kubernetes import NOT_READY, PODS, make_ready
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


def daemon_set(world, cpu):
    container = {"name": "main", "image": "agent", "resources": {"requests": {"cpu": cpu}}}
    template = {"metadata": {"labels": {"app": "agent"}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": "agent"}}, "template": template}
    world.cluster.call(
        "POST", "/apis/apps/v1/namespaces/default/daemonsets", {"metadata": {"name": "agent"}, "spec": spec}
    )


def test_every_new_node_gets_its_daemon_although_the_waiting_pods_fit_its_room(world):
    world.kubelets.registers_ready = False
    world.cloud.add_group("general")
    daemon_set(world, "600m")
    world.cluster.deploy("web", 24, "500m")
    until(lambda: sum("conditions" in pod["status"] for pod in world.cluster.items(PODS)) == 24)
    world.start()
    for opened, node in enumerate(sorted(set(await_nominated(world, 24).values())), 1):
        make_ready(world.cluster, node)
        until(lambda least=6 * opened: len(world.cluster.running_pods()) >= least)
    world.await_running(24 + 4)
    assert world.cloud.sizes() == {"general": 4}


def test_a_pod_that_took_a_daemons_room_is_evicted_and_runs_again_at_once(world):
    world.kubelets.registers_ready = False
    daemon_set(world, "600m")
    # Times are in whole seconds, and the daemon set must be older than the nodes.
    time.sleep(1)
    world.cloud.add_group("general", size=2)
    full, other = until(lambda: len(world.kubelets.nodes) == 2 and sorted(world.kubelets.nodes))
    # These are bound before the node opens, so they win its room for sure.
    tolerations = [{"key": NOT_READY, "operator": "Exists"}]
    world.cluster.kubectl("cordon", other)
    world.cluster.deploy("web", 7, "500m", tolerations=tolerations)
    world.await_running(7)
    world.cluster.kubectl("uncordon", other)
    for node in (full, other):
        make_ready(world.cluster, node)
    world.await_running(7 + 1)
    before = uids(world.cluster.running_pods())

    world.start()
    world.await_running(7 + 2)
    assert len(before - uids(world.cluster.running_pods())) == 1
    refused = [it for it in world.cluster.items("/api/v1/events") if it["reason"] == "FailedScheduling"]
    assert all(it["involvedObject"]["name"].startswith("agent") for it in refused)
    assert until(lambda: world.cluster.events("RoomForDaemon")) and world.cloud.sizes() == {"general": 2}
