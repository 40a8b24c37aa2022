import json
import time

import pytest
from azure import SETS, TAG
from conftest import QUICK_REMOVAL
from fleet import SECRET
from support import until

pytestmark = pytest.mark.parametrize("world", ["azure"], indirect=True)


def test_the_snapshot_describes_every_kind_of_scale_set(world):
    cloud, not_aks = world.cloud, {"aks-managed-poolName": None}
    cloud.add_group("spot", cost=None, spot=True, pool={"maxPods": 30, "nodeLabels": {"team": "a"}})
    cloud.add_group("gpu", cost=None, extra={"sku": {"name": "Standard_NC4as_T4_v3"}, "zones": None})
    cloud.add_group("own", extra={"tags": not_aks | {f"{TAG}label_a.io_b~2c": "d", f"{TAG}taints_x": ":NoSchedule"}})
    cloud.add_group("flexible", extra={"properties": {"orchestrationMode": "Flexible"}})
    cloud.add_group("overprovisioned", extra={"properties": {"overprovision": True}})
    cloud.add_group("autoscaler", pool={"enableAutoScaling": True})
    cloud.add_group("autoscale", extra={"tags": not_aks})
    cloud.add_group("upgrading", pool={"provisioningState": "Upgrading"})
    cloud.add_group("foreign", extra={"tags": {"cluster-autoscaler-name": "other"}})
    cloud.autoscaled = [{"properties": {"enabled": True, "targetResourceUri": f"{SETS}/autoscale".upper()}}]
    meters = [("", "Windows", 0.376), ("", "", 0.192), ("Low Priority", "", 0.03), ("Spot", "", 0.021)]
    listed = [{"skuName": f"D4s v5 {a}".strip(), "productName": f"Dsv5 {b}", "retailPrice": c} for a, b, c in meters]
    cloud.faults["GET /api/retail"] = lambda it, _: (200, {"Items": listed if "D4s_v5" in it.query["$filter"] else []})

    groups = world.snapshot()
    spot, gpu, own = (groups[name] for name in ("spot", "gpu", "own"))
    room = {"cpu": "3860m", "memory": "14814Mi", "pods": "30", "ephemeral-storage": "112721Mi"}
    assert (spot["template"]["allocatable"], spot["zones"], spot["hourlyCost"]) == (room, ["eastus-1"], 0.021)
    assert spot["template"]["labels"].items() >= {"team": "a", "kubernetes.azure.com/agentpool": "spot"}.items()
    assert spot["template"]["someTaints"][0]["key"] == "kubernetes.azure.com/scalesetpriority"
    assert spot["template"]["volumeLimits"] == {"disk.csi.azure.com": 8}
    assert (gpu["template"]["allocatable"]["nvidia.com/gpu"], gpu["hourlyCost"], gpu["priceIsEstimate"]) == (
        "1",
        0.526,
        True,
    )
    assert own["template"]["labels"]["a.io/b_c"] == "d" and f"Did you mean {TAG}taint_x?" in own["warnings"][0]
    refused = {name for name, group in groups.items() if name in group.get("unusable", "").lower()}
    assert refused == {"flexible", "overprovisioned", "autoscaler", "autoscale"}
    assert groups["upgrading"]["paused"] and "foreign" not in groups

    pod = {"metadata": {"name": "a"}, "spec": {"nodeSelector": {"x.io/my_key": "1"}, "containers": [{}]}}
    planned = world.run("scaleplan", "plan", "-", text=json.dumps({"nodeGroups": [own], "pods": [pod]}))
    assert f"add the tag {TAG}label_x.io_my~2key=1" in planned.stdout


def test_every_credential_of_cluster_autoscaler_works_and_a_missing_one_is_named(world, tmp_path):
    world.cloud.add_group("general")
    (token := tmp_path / "token").write_text(SECRET)
    config = {"aadClientSecret": SECRET, "ResourceGroup": "MC_Test", "other": [1]}
    (file := tmp_path / "azure.json").write_text(json.dumps(config, indent=1), encoding="utf-16", newline="\r\n")
    blank = {"ARM_CLIENT_SECRET": " "}
    assert world.snapshot(env=blank | {"AZURE_FEDERATED_TOKEN_FILE": str(token)})
    assert world.snapshot(env=blank | {"ARM_USE_MANAGED_IDENTITY_EXTENSION": "true", "ARM_SUBSCRIPTION_ID": ""})
    assert world.snapshot(f"--cloud-config={file}", env=blank | {"ARM_RESOURCE_GROUP": ""})
    for env, words in [
        (blank, "no Azure credentials"),
        ({"ARM_CLIENT_SECRET": "wrong"}, "The secret is wrong"),
        ({"ARM_RESOURCE_GROUP": ""}, "set ARM_RESOURCE_GROUP"),
        ({"ARM_VM_TYPE": "standard"}, "only scale sets"),
    ]:
        with pytest.raises(ValueError, match=words):
            world.snapshot(env=env)


def test_a_wrong_capacity_or_a_deallocated_vm_never_makes_a_raise_a_decrease(world):
    cloud = world.cloud
    group = cloud.add_group("general", size=3, extra={"sku": {"capacity": 0}})
    group.machines[2].state = "deallocated"
    until(lambda: len(world.kubelets.nodes) == 3)
    not_ready = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    world.cluster.call("PATCH", "/api/v1/nodes/general000002/status", not_ready)
    world.cluster.kubectl("cordon", "general000002")

    def with_a_rival(_, usual):
        cloud.faults.clear()
        group.writes += 1
        return usual()

    cloud.faults[cloud.RAISE] = with_a_rival
    world.cluster.deploy("web", 3, "3")
    world.start(QUICK_REMOVAL | {"scale-down-unready-time": "1s"})
    world.await_running(3)
    world.await_reads(4)
    assert [call.json() for call in cloud.calls(cloud.RAISE)] == [{"sku": {"capacity": 4}}] * 2
    assert cloud.sizes() == {"general": 4} and not cloud.calls(cloud.END)


def test_an_evicted_spot_vm_is_deleted_and_its_id_serves_again(world):
    cloud = world.cloud
    group = cloud.add_group("spot", size=1, least=1, spot=True)
    until(lambda: world.kubelets.nodes)
    group.machines[0].state = "deallocated"
    not_ready = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    world.cluster.call("PATCH", "/api/v1/nodes/spot000000/status", not_ready)
    cloud.launch(group, 1)
    world.start(QUICK_REMOVAL | {"scale-down-unready-time": "1s"})
    world.await_sizes(spot=1)
    world.await_reads(4)
    spot = {"key": "kubernetes.azure.com/scalesetpriority", "operator": "Exists"}
    world.cluster.deploy("web", 2, "3", tolerations=[spot])
    world.await_running(2)
    world.await_reads(4)
    assert "spot000000" in world.kubelets.nodes and (world.cluster.draining(), len(cloud.calls(cloud.END))) == ([], 1)


def test_a_launch_that_fails_without_a_trace_is_noticed_by_its_operation(world):
    cloud = world.cloud
    cloud.add_group("cheap", cost=1)
    cloud.add_group("dear", cost=3)
    cloud.faults[f"{cloud.RAISE}cheap"] = lambda *_: cloud.operation("OverconstrainedZonalAllocationRequest")
    world.start()
    world.cluster.deploy("web", 1, "3")
    until(world.cluster.running_pods, 40)
    until(lambda: any("OutOfCapacity" in message for message in world.cluster.events("FailedToScaleUpGroup")))


def test_an_old_vm_whose_node_is_deleted_gets_the_provision_time_from_then(world):
    group = world.cloud.add_group("general", size=3, least=1)
    for machine in group.machines:
        machine.created = "2020-01-01T00:00:00Z"
    until(lambda: len(world.kubelets.nodes) == 3)
    world.start({"max-node-provision-time": "20s"})
    world.await_reads(2)
    world.cluster.kubectl("delete", "node", min(world.kubelets.nodes))
    deleted_at = time.monotonic()
    world.await_sizes(general=2)
    assert time.monotonic() - deleted_at > 19
