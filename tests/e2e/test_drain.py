import base64
import gzip
import json
import threading

import pytest
from aws import TERMINATE, error, result
from conftest import QUICK_REMOVAL, uids
from kubernetes import PODS
from support import until

BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
JOURNAL = "/api/v1/namespaces/kube-system/configmaps/scaleplan-journal"


def test_a_pod_that_lands_between_the_plan_and_the_taint_keeps_its_node(sparse):
    before, landed = uids(sparse.cluster.running_pods()), []

    def land_a_pod(_, forward):
        status, body = forward()
        for removal in json.loads(body)["scaleDown"]["removals"]:
            spec = {"nodeName": removal["node"], "containers": [{"name": "main", "image": "app"}]}
            landed.append(sparse.cluster.call("POST", PODS, {"metadata": {"generateName": "late-"}, "spec": spec}))
        return status, body

    sparse.planner.intercept = land_a_pod
    sparse.start(QUICK_REMOVAL)
    until(lambda: len(sparse.cluster.events("ScaleDownFailed")) == 2 and not sparse.cluster.draining())
    # The drain can be cancelled before the kubelet has started the pod.
    until(lambda: uids(sparse.cluster.running_pods()) == before | uids(landed))
    assert sparse.cloud.sizes() == {"general": 2}


def test_a_budget_that_runs_out_gives_the_node_back_as_it_was(sparse):
    sparse.cluster.call("POST", BUDGETS, {"metadata": {"name": "web"}, "spec": {"maxUnavailable": 1, "selector": {}}})
    sparse.cluster.kubectl("taint", "nodes", "--all", "mine=yes:PreferNoSchedule")
    sparse.kubelets.starts_pods = False  # so the first replacement never frees the budget again
    times = {"max-pod-eviction-time": "6s", "max-node-provision-time": "15s"}
    sparse.start(QUICK_REMOVAL | times | {"max-bulk-soft-taint-count": "0"})
    until(lambda: any("disruption budget web" in message for message in sparse.cluster.events("ScaleDownFailed")))
    until(lambda: not sparse.cluster.draining())
    assert (len(sparse.cluster.running_pods()), sparse.cloud.sizes()) == (3, {"general": 2})
    for node in sparse.cluster.items("/api/v1/nodes"):
        assert [taint["key"] for taint in node["spec"]["taints"]] == ["mine"]


def decoded(state):
    return json.loads(gzip.decompress(base64.urlsafe_b64decode(state.removeprefix("1.") + "==")))


def encoded(state):
    return "1." + base64.urlsafe_b64encode(gzip.compress(json.dumps(state).encode())).decode().rstrip("=")


def backdate_terminates(cluster):
    """As if their signatures had expired."""
    journal = json.loads(cluster.call("GET", JOURNAL)["data"]["journal"])
    state = decoded(journal["state"])
    for write in journal["writes"]["general"] + state["groups"]["general"]["writes"]:
        write["askedAt"] = write["since"] = "2020-01-01T00:00:00Z"
    journal["state"] = encoded(state)
    cluster.call("PATCH", JOURNAL, {"data": {"journal": json.dumps(journal)}})


@pytest.mark.parametrize("step", ["tainted", "evicted", "terminate sent", "terminate applied"])
def test_sigkill_in_a_drain_ends_exactly_one_machine(sparse, step):
    reached, applied = threading.Event(), []

    def terminate(request, answer):
        if step == "terminate sent" and not reached.is_set():
            sparse.actuator.kill()
            return reached.set()
        applied.append(request["InstanceId"])
        response = answer()
        if step == "terminate applied":
            sparse.actuator.kill()
            reached.set()
        return response

    def is_evicted():
        return any("deletionTimestamp" in pod["metadata"] for pod in sparse.cluster.items(PODS))

    sparse.cloud.faults[TERMINATE] = terminate
    sparse.kubelets.stops_pods = step != "evicted"
    sparse.start(QUICK_REMOVAL)
    until({"tainted": sparse.cluster.draining, "evicted": is_evicted}.get(step, reached.is_set))
    sparse.actuator.kill()
    sparse.kubelets.stops_pods = True
    sparse.launch()
    if step == "terminate sent":
        sparse.await_plans(5)
        assert (applied, len(sparse.cluster.draining())) == ([], 1), "it could still land"
        sparse.actuator.kill()
        backdate_terminates(sparse.cluster)
        sparse.launch()
    sparse.await_sizes(general=1, seconds=200)
    sparse.await_running(4)
    sparse.await_plans(2)
    assert (len(applied), sparse.cluster.draining(), sparse.cloud.sizes()) == (1, [], {"general": 1})


def test_a_terminate_whose_reply_is_lost_is_not_repeated(sparse):
    sparse.cloud.faults[TERMINATE] = lambda _, answer: answer() and None
    sparse.start(QUICK_REMOVAL)
    until(lambda: "may or may not have been terminated" in sparse.log.read_text())
    sparse.await_plans(5)
    assert (sparse.cloud.calls(TERMINATE), sparse.cloud.sizes()) == (1, {"general": 1})
    sparse.await_running(4)


def test_nothing_is_evicted_once_the_destination_is_cordoned(sparse):
    before = uids(sparse.cluster.running_pods())
    sparse.start(QUICK_REMOVAL | {"node-delete-delay-after-taint": "8s", "scan-interval": "30s"})
    (draining,) = until(sparse.cluster.draining)
    sparse.cluster.kubectl("cordon", *sparse.kubelets.nodes - {draining})
    until(lambda: any("no other node can take" in message for message in sparse.cluster.events("ScaleDownFailed")))
    assert (uids(sparse.cluster.running_pods()), sparse.cloud.sizes()) == (before, {"general": 2})


def test_nothing_is_evicted_if_the_policy_simulator_denies_the_terminate(sparse):
    verdict = f"<EvalActionName>autoscaling:{TERMINATE}</EvalActionName><EvalDecision>implicitDeny</EvalDecision>"
    denied = result("SimulatePrincipalPolicy", f"<EvaluationResults><member>{verdict}</member></EvaluationResults>")
    sparse.cloud.faults["SimulatePrincipalPolicy"] = lambda *_: denied
    before = uids(sparse.cluster.running_pods())
    sparse.start(QUICK_REMOVAL)
    until(lambda: any("simulator denies" in message for message in sparse.cluster.events("ScaleDownFailed")))
    assert uids(sparse.cluster.running_pods()) == before


def test_a_denied_terminate_is_tried_again_on_the_empty_node(sparse):
    sparse.cloud.faults[TERMINATE] = lambda *_: error("AccessDenied", 403)
    sparse.start(QUICK_REMOVAL | {"scale-down-delay-after-failure": "1s"})
    until(lambda: sparse.cloud.calls(TERMINATE) >= 2)
    until(lambda: any("only empty nodes" in message for message in sparse.cluster.events("ProviderWarning")))
    del sparse.cloud.faults[TERMINATE]
    sparse.await_sizes(general=1)
    assert 'eviction_result="succeeded"} 2' in sparse.metrics()
