"""The chart and the image on real kubelets, with every default controller. It runs under real_nodes/isolate."""

import os
import time
from contextlib import ExitStack
from datetime import datetime

import pytest
from aws import TAG, TERMINATE
from kubernetes import CORDONED, UNREACHABLE, taint_keys
from real_nodes.images import BUSYBOX
from real_nodes.machines import HUB
from real_nodes.world import GRACE_SECONDS, RealWorld
from support import Proxy, until

TEMPLATE = f"{TAG}node-template/"


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    if "SCALEPLAN_CGROUPS" not in os.environ:
        pytest.fail("run these tests as root, by tests/e2e/run or under tests/e2e/real_nodes/isolate", pytrace=False)
    with ExitStack() as stack:
        yield RealWorld(stack, tmp_path_factory.mktemp("real-nodes"))


@pytest.fixture
def world(shared_world):
    logged, restarts = len(shared_world.log()), shared_world.restarts()
    yield shared_world
    print(shared_world.log()[logged:], shared_world.latest_plan(), sep="\n")
    print(shared_world.cluster.kubectl("get", "nodes,pods", "-o", "wide"))
    shared_world.clear()
    assert shared_world.restarts() == restarts


def container(**fields):
    return {"name": "main", "image": BUSYBOX, "resources": {"requests": {"cpu": "200m"}}} | fields


def deploy(world, app, replicas=1, **spec):
    world.cluster.deploy(app, replicas, cpu=None, **{"containers": [container()]} | spec)


def await_node_of(world, app):
    (pod,) = until(lambda: world.running_pods(app))
    return pod["spec"]["nodeName"]


def names(machines):
    return {machine.name for machine in machines}


def await_planned_with(world, machine, taint):
    """Until scaleplan has made a plan in which the machine's node has that taint."""

    def has_seen_it():
        nodes = world.latest_snapshot()["nodes"]
        return any(node["metadata"]["name"] == machine.name and taint in taint_keys(node) for node in nodes)

    until(has_seen_it)


def refusals(world, app):
    """By group, the codes of its reasons."""
    return {
        group["nodeGroup"]: [reason["code"] for reason in group["reasons"]]
        for rejection in world.latest_plan().get("rejections", [])
        if rejection["pods"][0].startswith(f"default/{app}-")
        for group in rejection["nodeGroups"]
    }


def test_a_group_at_zero_keeps_neither_a_removed_taint_nor_those_of_its_dying_node(world):
    special = {"key": "special", "value": "yes", "effect": "NoSchedule"}
    world.add_group("batch", size=1, tags={f"{TEMPLATE}taint/special": "yes:NoSchedule"}, taints=[special])
    last = world.await_only_machine("batch")
    last.kill_kubelet()
    await_planned_with(world, last, UNREACHABLE)
    world.empty("batch")
    until(lambda: not world.node(last))
    deploy(world, "job")
    until(lambda: refusals(world, "job") == {"batch": ["UntoleratedTaint"]})

    world.machines.user_data["batch"] = ({}, [])
    world.tag("batch", f"{TEMPLATE}taint/special", None)
    assert {await_node_of(world, "job")} == names(world.machines.of("batch"))


@pytest.mark.parametrize("is_cordoned", [False, True], ids=["tainted", "tainted-cordoned-uncordoned"])
def test_a_taint_on_a_groups_only_node_does_not_keep_the_group_from_growing(world, is_cordoned):
    group = "cordoned" if is_cordoned else "tainted"
    world.add_group(group, size=1)
    first = world.await_only_machine(group)
    # An earlier write would count as part of the node's start. The record of a write has whole seconds.
    created = datetime.fromisoformat(world.node(first)["metadata"]["creationTimestamp"]).timestamp()
    until(lambda: time.time() > created + GRACE_SECONDS + 1)
    world.cluster.kubectl("taint", "node", first.name, "debugging=yes:NoSchedule")
    if is_cordoned:
        world.cluster.kubectl("cordon", first.name)
        until(lambda: CORDONED in taint_keys(world.node(first)))
        world.cluster.kubectl("uncordon", first.name)
        until(lambda: CORDONED not in taint_keys(world.node(first)))
    writers = world.node(first)["metadata"]["managedFields"]
    owners = [it["manager"] for it in writers if "f:taints" in it["fieldsV1"].get("f:spec", {})]
    assert owners == ["kube-controller-manager" if is_cordoned else "kubectl-taint"]

    deploy(world, "web")
    assert {await_node_of(world, "web")} == names(world.machines.of(group)) - {first.name}
    assert world.cloud.sizes() == {group: 2}


def test_a_label_in_a_tag_that_is_not_propagated_counts_and_a_misspelt_tag_is_named(world):
    misspelt = f"{TEMPLATE}lable/team"
    world.add_group("fast", cost=2, tags={f"{TEMPLATE}label/disk": "ssd"}, labels={"disk": "ssd"})
    world.add_group("typo", cost=1, tags={misspelt: "shop"}, labels={"team": "shop"})
    deploy(world, "database", nodeSelector={"disk": "ssd"})
    deploy(world, "shop", nodeSelector={"team": "shop"})
    assert {await_node_of(world, "database")} == names(world.machines.of("fast"))

    until(lambda: refusals(world, "shop").get("typo") == ["NodeAffinityMismatch"])
    (warning,) = (it for it in world.latest_plan()["warnings"] if it["code"] == "ProviderWarning")
    assert warning["nodeGroup"] == "typo" and misspelt in warning["message"]
    until(lambda: any(misspelt in message for message in world.cluster.events("ProviderWarning")))
    assert world.cloud.sizes() == {"fast": 1, "typo": 0}


def test_a_group_for_critical_addons_does_not_grow_for_other_pods(world):
    critical = {"key": "CriticalAddonsOnly", "value": "true", "effect": "NoSchedule"}
    world.add_group("addons", size=1, cost=1, taints=[critical])
    world.add_group("general", cost=3)
    addons = world.await_only_machine("addons")
    await_planned_with(world, addons, critical["key"])
    deploy(world, "web")
    assert {await_node_of(world, "web")} == names(world.machines.of("general"))
    assert world.cloud.sizes() == {"addons": 1, "general": 1}


def test_a_spot_group_without_capacity_stops_no_other_group(world):
    world.add_group("spot", cost=1, dry=True)
    world.add_group("on-demand", cost=3)
    deploy(world, "web")
    assert {await_node_of(world, "web")} == names(world.machines.of("on-demand"))
    assert [it["name"] for it in world.latest_plan()["nodeGroups"] if it.get("backoff")] == ["spot"]


def slow_to_stop(url):
    """A pod that needs 4 s for its hook and 2 s more after SIGTERM, and reports the end of each."""

    def report(step):
        return f'wget -q -O /dev/null --post-data "$HOSTNAME {step}" {url}'

    main = f"stop() {{ sleep 2; {report('exit')}; exit; }}; trap stop TERM; {report('start')}; sleep inf & wait"
    hook = {"preStop": {"exec": {"command": ["sh", "-c", f"sleep 4; {report('hook')}"]}}}
    return {"containers": [container(command=["sh", "-c", main], lifecycle=hook)], "terminationGracePeriodSeconds": 60}


def test_a_drain_lets_pods_and_daemons_run_to_their_end_before_the_machine_ends(world, stack):
    listener = stack.enter_context(Proxy(upstream=None, host=HUB))
    listener.intercept = lambda *_: (200, b"")
    reports = listener.bodies

    def terminate(_, answer):
        reports.append("terminate")
        return answer()

    world.cloud.faults[TERMINATE] = terminate
    world.add_group("drained", size=1, labels={"pool": "drained"})
    drained = world.await_only_machine("drained")
    deploy(world, "web", replicas=2, **slow_to_stop(listener.url))
    # Like most daemons it tolerates every taint, so its successor comes to the node that is being drained.
    daemon = slow_to_stop(listener.url) | {"nodeSelector": {"pool": "drained"}, "tolerations": [{"operator": "Exists"}]}
    template = {"metadata": {"labels": {"app": "agent"}}, "spec": daemon}
    spec = {"selector": {"matchLabels": {"app": "agent"}}, "template": template}
    daemon_sets = "/apis/apps/v1/namespaces/default/daemonsets"
    world.cluster.call("POST", daemon_sets, {"metadata": {"name": "agent"}, "spec": spec})
    until(lambda: len(reports) == 3)
    pods = [report.split()[0] for report in reports]

    # Without a minimum, the empty node would be the one to go.
    world.add_group("spare", size=1, least=1)
    spare = world.await_only_machine("spare")
    world.tag("drained", f"{TEMPLATE}autoscaling-options/scaledownunneededtime", "1s")
    until(lambda: not world.node(drained), 150)
    before_the_end = [report.split() for report in reports[: reports.index("terminate")]]
    steps = {pod: [step for name, step in before_the_end if name == pod] for pod in pods}
    assert steps == dict.fromkeys(pods, ["start", "hook", "exit"])
    until(lambda: [pod["spec"]["nodeName"] for pod in world.running_pods("web")] == [spare.name] * 2)


def test_the_pod_of_a_young_node_that_dies_gets_another_node(world):
    world.add_group("young")
    # In place of the default's 5 minutes.
    impatient = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}
    deploy(world, "web", tolerations=[impatient])
    await_node_of(world, "web")
    (dying,) = world.machines.of("young")
    dying.kill_kubelet()
    until(lambda: not world.running_pods("web"))

    # Taking the dead node for one that is still starting would hold the successor for 15 minutes.
    until(lambda: names(world.machines.of("young")) - {dying.name}, 45)
    assert {await_node_of(world, "web")} == names(world.machines.of("young")) - {dying.name}
