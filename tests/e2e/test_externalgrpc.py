"""What is particular to Cluster Autoscaler's gRPC protocol."""

import time

import grpc
import pytest
from conftest import QUICK_REMOVAL, uids
from externalgrpc import issue, server
from kubernetes import ADMIN
from support import session, until

pytestmark = pytest.mark.parametrize("world", ["externalgrpc"], indirect=True)


def refusal(code, message="injected"):
    return lambda _, context, __: context.abort(code, message)


def test_an_increase_whose_answer_is_lost_is_not_repeated(world):
    def slow(_, __, usual):
        answer = usual()
        time.sleep(4)
        return answer

    world.cloud.add_group("general")
    world.cloud.faults[world.cloud.RAISE] = slow
    world.start()
    world.cluster.deploy("web", 2, "3")
    until(lambda: world.cloud.calls(world.cloud.RAISE))
    world.await_running(2)
    world.actuator.kill()
    world.launch()
    world.await_reads(4)
    assert [(it.id, it.delta) for it in world.cloud.calls(world.cloud.RAISE)] == [("general", 2)]


def test_a_refused_increase_sends_the_pods_to_another_group(world):
    def only_the_dear(request, context, usual):
        return usual() if request.id == "dear" else context.abort(grpc.StatusCode.UNKNOWN, "over the quota")

    world.cloud.add_group("cheap", cost=1)
    world.cloud.add_group("dear", cost=3)
    world.cloud.faults[world.cloud.RAISE] = only_the_dear
    world.start()
    world.cluster.deploy("web", 2, "3")
    until(lambda: len(world.cluster.running_pods()) == 2, 40)
    until(lambda: any("QuotaExceeded" in message for message in world.cluster.events("FailedToScaleUpGroup")))


def test_a_target_that_never_fills_is_taken_back_by_a_negative_delta(world):
    cloud, target = world.cloud, [0]

    def resize(request, *_):
        target[0] += request.delta
        return server.protos.NodeGroupIncreaseSizeResponse()  # empty, like a decrease's

    def size(*_):
        return server.protos.NodeGroupTargetSizeResponse(targetSize=target[0])

    cloud.add_group("general")
    cloud.faults |= {cloud.RAISE: resize, "NodeGroupTargetSize": size, "NodeGroupDecreaseTargetSize": resize}
    world.start({"max-node-provision-time": "5s"})
    world.cluster.deploy("web", 2, "3")
    (request,) = until(lambda: cloud.calls("NodeGroupDecreaseTargetSize"))
    assert (request.id, request.delta) == ("general", -2)


def test_a_node_is_named_to_the_server_with_all_its_labels_and_annotations(sparse):
    sparse.cluster.kubectl("annotate", "nodes", "--all", "example.com/machine=7")
    sparse.start(QUICK_REMOVAL)
    (request,) = until(lambda: sparse.cloud.calls(sparse.cloud.END))
    (node,) = request.nodes
    assert (request.id, node.providerID) == ("general", f"example://{node.name}")
    assert (node.labels["kubernetes.io/hostname"], node.annotations["example.com/machine"]) == (node.name, "7")


def test_nothing_is_evicted_from_a_node_that_the_server_disowns(sparse):
    sparse.cloud.faults["NodeGroupForNode"] = lambda *_: server.protos.NodeGroupForNodeResponse()
    before = uids(sparse.cluster.running_pods())
    sparse.start(QUICK_REMOVAL)
    until(lambda: any("NodeGroupForNode" in message for message in sparse.cluster.events("ScaleDownFailed")))
    assert (uids(sparse.cluster.running_pods()), sparse.cloud.calls(sparse.cloud.END)) == (before, [])


def test_a_template_is_read_as_kubernetes_itself_encodes_it(world):
    room, taints = (
        {"cpu": "7500m", "memory": "30Gi", "pods": "29"},
        [{"key": "a", "value": "b", "effect": "NoSchedule"}],
    )
    metadata = {"name": "general", "labels": {"kubernetes.io/hostname": "made-up", "pool": "general"}}
    node = {"metadata": metadata | {"annotations": {"scaleplan/priority": "7"}}, "status": {"capacity": room}}
    world.cluster.call("POST", "/api/v1/nodes", node)
    world.cluster.call("PATCH", "/api/v1/nodes/general", {"spec": {"taints": taints}})
    headers = {"Authorization": f"Bearer {ADMIN}", "Accept": "application/vnd.kubernetes.protobuf"}
    url = f"{world.cluster.url}/api/v1/nodes/general"
    envelope = session().get(url, headers=headers, verify=world.cluster.certificate).content
    # After four magic bytes, the envelope has the object in its field 2, as the protocol's answer does.
    answer = server.protos.NodeGroupTemplateNodeInfoResponse.FromString(envelope[4:])
    answer.DiscardUnknownFields()
    world.cloud.add_group("general", cost=0.25)
    world.cloud.faults["NodeGroupTemplateNodeInfo"] = lambda *_: answer

    group = world.snapshot()["general"]
    template = group["template"]
    assert (template["labels"], template["allocatable"], template["capacity"]) == ({"pool": "general"}, room, room)
    assert (taints[0] in template["taints"], group["priority"], group["hourlyCost"]) == (True, 7, 0.25)


def test_a_groups_options_start_from_the_flags(world):
    world.cloud.add_group("general")
    world.cloud.groups["general"].boot_seconds = 1000
    group = world.snapshot("--scale-down-utilization-threshold=0.7")["general"]
    own = {"utilizationThreshold": 0.7, "gpuUtilizationThreshold": 0.5}
    assert (group["scaleDown"], group["provisionSeconds"]) == (own | {"ignoreDaemonSetsUtilization": False}, 2000)


def test_a_server_without_the_optional_calls_is_scaled_by_its_nodes(world):
    world.cloud.add_group("general", size=1)
    for method in ("NodeGroupTemplateNodeInfo", "PricingNodePrice", "NodeGroupGetOptions"):
        world.cloud.faults[method] = refusal(grpc.StatusCode.UNIMPLEMENTED)
    world.start()
    world.cluster.deploy("web", 3, "3")
    world.await_running(3)
    assert (world.cloud.sizes(), world.cluster.events("ProviderWarning")) == ({"general": 3}, [])


def test_a_group_that_cannot_be_listed_is_not_empty_and_holds_no_other(world):
    def only_the_dear(request, context, usual):
        return usual() if request.id == "dear" else context.abort(grpc.StatusCode.INTERNAL, "injected")

    world.cloud.add_group("cheap", size=1, cost=1)
    world.cloud.add_group("dear", cost=3)
    world.start()
    world.await_reads(2)
    world.cloud.faults["NodeGroupNodes"] = only_the_dear
    until(lambda: any("injected" in message for message in world.cluster.events("ProviderWarning")))
    world.cluster.deploy("web", 2, "3")
    until(lambda: len(world.cluster.running_pods()) == 2, 40)
    assert world.cloud.sizes() == {"cheap": 1, "dear": 1}
    world.cloud.fleet.launch("cheap")
    until(lambda: world.latest_plan()["nodeGroups"][0]["targetSize"] == 2, 30)


def test_both_sides_check_certificates_and_new_ones_need_no_restart(world, tmp_path):
    world.cloud.add_group("general")
    issue(tmp_path, "stranger")
    issue(tmp_path, "guest", "stranger")
    config = world.cloud.config.read_text()
    for own, other in [("client.", "guest."), ("authority.crt", "stranger.crt")]:
        world.cloud.config.write_text(config.replace(own, other))
        with pytest.raises(ValueError, match="cannot list the groups"):
            world.snapshot()
    assert not world.cloud.provider.requests

    world.cloud.config.write_text(config)
    world.start()
    world.await_reads(2)
    world.cloud.__exit__()
    world.cloud.__enter__()
    world.cluster.deploy("web", 1, "3")
    world.await_running(1)
