"""What other people's tools and alerts see of the actuator."""

import time

import yaml
from conftest import QUICK_REMOVAL
from kubernetes import PODS
from support import until

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler"
STATUS = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
JOURNAL = "/api/v1/namespaces/kube-system/configmaps/scaleplan-journal"


def version(cluster, path):
    return cluster.call("GET", path)["metadata"]["resourceVersion"]


def test_saving_keeps_other_peoples_metadata_and_events_have_the_uid(world):
    cluster = world.cluster
    world.cloud.add_group("general")
    world.start()
    cluster.deploy("web", 1, "3")
    world.await_running(1)
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": "kube-system", "uid": "1"}
    theirs = {"labels": {"team": "a"}, "annotations": {"note": "b"}, "ownerReferences": [owner]}
    patched = {path: cluster.call("PATCH", path, {"metadata": theirs}) for path in (LEASE, STATUS, JOURNAL)}
    cluster.deploy("more", 1, "3")
    world.await_running(2)
    for path, before in patched.items():
        until(lambda path=path, before=before: version(cluster, path) != before["metadata"]["resourceVersion"])
        kept = cluster.call("GET", path)["metadata"]
        assert (kept["labels"], kept["annotations"]["note"], kept["ownerReferences"]) == ({"team": "a"}, "b", [owner])
    assert "ScaledUpGroup" in cluster.kubectl("describe", "-n", "kube-system", "configmap", "cluster-autoscaler-status")


def test_only_a_leader_exports_the_clusters_gauges(world):
    world.cloud.add_group("general")
    world.start()
    expected = ["cluster_safe_to_autoscale 1", 'activity="scaleUp"', 'activity="scaleDown"']
    until(lambda: all(words in world.metrics() for words in expected))
    world.cluster.call("PATCH", LEASE, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}})
    until(lambda: "scaleplan_leader 0" in world.metrics())
    for gone in ("cluster_safe_to_autoscale", "node_group_target_count", "last_activity{"):
        assert gone not in world.metrics()


def test_the_status_keeps_its_time_while_the_loop_fails(world):
    def status():
        found = world.cluster.call("GET", STATUS, allow=(404,))
        return yaml.safe_load(found["data"]["status"]) if found else {}

    world.cloud.add_group("general")
    world.start()
    world.cluster.deploy("huge", 1, "99")
    until(lambda: status().get("autoscalerStatus") == "Running")
    world.planner.intercept = lambda *_: (500, b"first")
    first = until(lambda: "changing nothing" in status()["message"] and status())
    time.sleep(1)
    world.planner.intercept = lambda *_: (502, b"second")
    second = until(lambda: status()["message"] != first["message"] and status())
    assert (second["time"], second["clusterWide"]) == (first["time"], first["clusterWide"])


def test_a_pod_whose_namespace_is_being_deleted_is_not_evicted_again_and_again(sparse):
    cluster = sparse.cluster
    cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": "doomed"}})
    doomed = PODS.replace("default", "doomed")
    for node in sparse.kubelets.nodes:
        metadata = {"name": node, "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "app"}]}
        cluster.call("POST", doomed, {"metadata": metadata, "spec": spec})
    cluster.call("DELETE", "/api/v1/namespaces/doomed")
    sparse.start(QUICK_REMOVAL | {"max-pod-eviction-time": "1s"})
    until(lambda: 'eviction_result="succeeded"} 3' in sparse.metrics())
    # No namespace controller runs here.
    cluster.call("DELETE", f"{doomed}?gracePeriodSeconds=0")
    sparse.await_sizes(general=1)
    assert not cluster.events("ScaleDownFailed")
