"""Deletion costs, termination notices and outdated nodes, with the real controllers."""

from aws import result
from conftest import QUICK_REMOVAL, uids
from support import until

COST = "controller.kubernetes.io/pod-deletion-cost"


def costs(cluster):
    pods = cluster.running_pods()
    return {it["metadata"]["name"]: it["metadata"]["annotations"][COST] for it in pods if has_cost(it)}


def has_cost(pod):
    return COST in pod["metadata"].get("annotations", {})


def nodes_of(pods):
    return {pod["spec"]["nodeName"] for pod in pods}


def two_nodes_with_three_pods_each(world):
    world.cloud.add_group("general", size=2)
    until(lambda: len(world.kubelets.nodes) == 2)
    world.cluster.deploy("web", 6, "1")
    world.await_running(6)


def test_a_deployment_that_shrinks_empties_one_node_and_the_costs_are_cleared(world):
    two_nodes_with_three_pods_each(world)
    cluster = world.cluster
    world.start({"consolidate": "true"})
    until(lambda: len(costs(cluster)) == 3)
    cluster.kubectl("scale", "deployment", "web", "--replicas=3")
    world.await_running(3)
    assert len(nodes_of(cluster.running_pods())) == 1

    cluster.kubectl("scale", "deployment", "web", "--replicas=6")
    until(lambda: len(costs(cluster)) >= 3)
    world.actuator.kill()
    theirs = min(costs(cluster))
    cluster.kubectl("annotate", "pod", theirs, f"{COST}=7", "--overwrite")
    world.start({"consolidate": "true", "set-deletion-costs": "false"})
    until(lambda: costs(cluster) == {theirs: "7"})


def test_without_the_right_to_patch_pods_it_warns_once_and_goes_on(world):
    two_nodes_with_three_pods_each(world)
    world.install()
    world.arguments.append("--consolidate")
    world.launch()
    until(lambda: 'scaleplan_deletion_costs_total{result="forbidden"} 3' in world.metrics())
    world.cluster.deploy("big", 1, "3")
    world.await_running(7)
    assert world.log.read_text().count("get no deletion cost") == 1 and not costs(world.cluster)


def test_a_termination_handlers_taint_moves_the_pods_to_a_new_node_of_another_group(world):
    world.cloud.add_group("spot", size=1, cost=1)
    world.cloud.add_group("sure", cost=3)
    until(lambda: len(world.kubelets.nodes) == 1)
    world.cluster.deploy("web", 3, "1")
    world.await_running(3)
    before = uids(world.cluster.running_pods())
    world.start()
    world.cluster.kubectl("taint", "nodes", "--all", "aws-node-termination-handler/spot-itn=1:NoSchedule")
    world.await_sizes(spot=0, sure=1)
    world.await_running(3)
    assert not before & uids(world.cluster.running_pods()) and not world.cluster.events("FailedScheduling")


def test_outdated_nodes_are_counted_and_then_replaced_new_node_first(world):
    two_nodes_with_three_pods_each(world)
    old = nodes_of(world.cluster.running_pods())

    def with_old_type(_, answer):
        """moto gives every instance the launch template's default version, so here the type differs."""
        status, body = answer()
        members = body.decode().split("<member>")
        members = [it.replace("m5.xlarge", "m4.xlarge") if any(id in it for id in old) else it for it in members]
        return status, "<member>".join(members).encode()

    world.cloud.faults["DescribeAutoScalingGroups"] = with_old_type
    world.cloud.faults["DescribeInstanceRefreshes"] = lambda *_: result("DescribeInstanceRefreshes", "")
    world.start()
    until(lambda: 'scaleplan_outdated_nodes{node_group="general"} 2' in world.metrics())
    status = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
    until(lambda: "outdated: 2" in str(world.cluster.call("GET", status, allow=[404])))

    world.actuator.kill()
    world.start(QUICK_REMOVAL | {"replace-outdated-nodes": "true"})
    until(lambda: not old & {it["metadata"]["name"] for it in world.cluster.items("/api/v1/nodes")}, 180)
    world.await_running(6)
    world.await_sizes(general=2)
    assert world.cluster.events("Replacement") and not world.cluster.events("FailedScheduling")
