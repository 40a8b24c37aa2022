"""The real scheduler judges scale-down: each pod that a plan's removal evicts must be bound again."""

import random
from collections import Counter

import pytest
from conftest import serve
from kubernetes import PODS, control_plane, register_node
from support import session, until

SETS = "/apis/apps/v1/namespaces/default/replicasets"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DRAINING = {"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"}


def add_nodes(cluster, dice):
    for number in range(dice.randint(5, 8)):
        cpus = dice.choice([2, 4, 4, 8])
        room = {"cpu": str(cpus), "memory": f"{cpus * dice.choice([2, 4])}Gi", "pods": "30"}
        register_node(cluster, f"node-{number}", f"test:///{number}", room, [], True)
        labels = {"pool": "all", ZONE: dice.choice("ab"), "disk": dice.choice(["ssd", "hdd"])}
        cluster.call("PATCH", f"/api/v1/nodes/node-{number}", {"metadata": {"labels": labels}})


def placement_rule(dice, app, other):
    def term(name, key):
        return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": name}}}

    on_ssd = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
    spread = term(app, dice.choice([HOST, ZONE])) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rules = [
        {},
        {},
        {"nodeSelector": {"disk": "ssd"}},
        {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 50, "preference": on_ssd}]}}},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term(app, HOST)]}}},
        {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 50, "podAffinityTerm": term(app, HOST)}]}}},
        {"affinity": {"podAffinity": {REQUIRED: [term(other, HOST)]}}},
        {"topologySpreadConstraints": [spread | {"nodeTaintsPolicy": dice.choice(["Honor", "Ignore"])}]},
    ]
    return dice.choice(rules)


def bound(cluster):
    return Counter(pod["metadata"]["labels"]["app"] for pod in cluster.items(PODS) if "nodeName" in pod["spec"])


def has_settled(cluster):
    pods = cluster.items(PODS)
    wanted = sum(it["spec"]["replicas"] for it in cluster.items(SETS))
    return len(pods) == wanted and all(pod["status"].get("conditions") for pod in pods)


def add_apps(cluster, dice):
    """Each is left with as many pods as the scheduler could bind."""
    for number in range(dice.randint(5, 8)):
        app, millicores = f"app-{number}", dice.choice([200, 400, 700, 1000, 1500])
        requests = {"cpu": f"{millicores}m", "memory": f"{millicores * dice.choice([1, 2, 4])}Mi"}
        spec = {"containers": [{"name": "main", "image": "app", "resources": {"requests": requests}}]}
        template = {"metadata": {"labels": {"app": app}}, "spec": spec | placement_rule(dice, app, "app-0")}
        body = {"replicas": dice.randint(1, 4), "selector": {"matchLabels": {"app": app}}, "template": template}
        cluster.call("POST", SETS, {"metadata": {"name": app}, "spec": body})
        until(lambda: has_settled(cluster))
        cluster.call("PATCH", f"{SETS}/{app}", {"spec": {"replicas": bound(cluster)[app]}})
        until(lambda: has_settled(cluster))


def next_removal(cluster, address):
    eager = {"unneededSeconds": 0, "utilizationThreshold": 1, "maxRemovals": 1}
    snapshot = {
        "nodeGroups": [{"name": "all", "maxSize": 9, "selector": {"pool": "all"}}],
        "nodes": cluster.items("/api/v1/nodes"),
        "pods": cluster.items(PODS),
        "options": {"scaleDown": eager},
    }
    return next(iter(session().post(f"http://{address}/v1/plan", json=snapshot).json()["scaleDown"]["removals"]), None)


def carry_out(cluster, removal):
    before = bound(cluster)
    cluster.call("PATCH", f"/api/v1/nodes/{removal['node']}", {"spec": {"taints": [DRAINING]}})
    # The scheduler watches nodes and pods separately. A pod that it refuses shows that it has seen the taint.
    until(lambda: refuses_a_probe(cluster, removal["node"]))
    for move in removal["moves"] if removal.get("inOrder") else []:
        cluster.call("DELETE", f"{PODS}/{move['pod'].removeprefix('default/')}?gracePeriodSeconds=0")
        until(lambda: bound(cluster) == before, 40)
    cluster.call("DELETE", f"{PODS}?gracePeriodSeconds=0&fieldSelector=spec.nodeName={removal['node']}")
    until(lambda: bound(cluster) == before, 40)
    cluster.call("DELETE", f"/api/v1/nodes/{removal['node']}")


def refuses_a_probe(cluster, node):
    path = "/api/v1/namespaces/kube-public/pods"
    spec = {"nodeSelector": {HOST: node}, "containers": [{"name": "main", "image": "app"}]}
    name = cluster.call("POST", path, {"metadata": {"generateName": "probe-"}, "spec": spec})["metadata"]["name"]
    (verdict,) = until(lambda: cluster.call("GET", f"{path}/{name}")["status"].get("conditions"))
    cluster.call("DELETE", f"{path}/{name}?gracePeriodSeconds=0")
    return verdict["status"] == "False"


@pytest.mark.parametrize("seeds", [range(0, 6), range(6, 12)], ids=str)
def test_every_evicted_pod_is_bound_again(stack, tmp_path, seeds):
    cluster, address = stack.enter_context(control_plane(tmp_path)), serve(stack, tmp_path)
    moved = 0
    for seed in seeds:
        dice = random.Random(seed)
        add_nodes(cluster, dice)
        add_apps(cluster, dice)
        while removal := next_removal(cluster, address):
            print(f"seed {seed}: {removal}")
            carry_out(cluster, removal)
            moved += len(removal["moves"])
        for path in (SETS, f"{PODS}?gracePeriodSeconds=0", "/api/v1/nodes"):
            cluster.call("DELETE", path)
        until(lambda: not cluster.call("DELETE", f"{PODS}?gracePeriodSeconds=0")["items"])
    assert moved > 20
