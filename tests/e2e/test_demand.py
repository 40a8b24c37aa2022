"""Resource claims, gangs, ProvisioningRequests and CapacityBuffers, with the real API server and scheduler."""

import json

from conftest import QUICK_REMOVAL
from kubernetes import PODS
from support import until

GPU = "gpu.nvidia.com"
DEVICES = "/apis/resource.k8s.io/v1"
AUTOSCALING = "autoscaling.x-k8s.io"
NODE_SIZED = {"containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": "3"}}}]}


def create(world, path, name, **fields):
    return world.cluster.call("POST", path, {"metadata": {"name": name}} | fields)


def define(world, group, version, kind):
    """Returns a function that creates one, and returns its path."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [served | {"schema": {"openAPIV3Schema": schema}}]
    create(world, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", f"{plural}.{group}", spec=spec)
    path = f"/apis/{group}/{version}/namespaces/default/{plural}"
    until(lambda: world.cluster.call("GET", path, allow=(404,)))

    def make(name, spec):
        create(world, path, name, apiVersion=f"{group}/{version}", kind=kind, spec=spec)
        return f"{path}/{name}"

    return make


def await_condition(world, path, kind, status):
    def find():
        conditions = world.cluster.call("GET", path).get("status", {}).get("conditions", [])
        return next((it for it in conditions if (it["type"], it["status"]) == (kind, status)), None)

    return until(find, 90)


def kept_codes(world):
    return [it["code"] for it in world.latest_plan().get("scaleDown", {}).get("kept", [])]


def selectors(expression):
    return [{"cel": {"expression": expression}}]


def test_a_claim_is_served_from_zero_and_bound_by_the_scheduler(world):
    cloud = world.cloud
    cloud.add_group("general")
    for name, instance_type in [("t4", "g4dn.xlarge"), ("a10g", "g5.xlarge")]:
        cloud.create(name, cloud.ours(), LaunchTemplate=cloud.launch_template(name, instance_type))
    create(world, f"{DEVICES}/deviceclasses", GPU, spec={"selectors": selectors(f"device.driver == '{GPU}'")})
    large = selectors(f"device.capacity['{GPU}'].memory.isGreaterThan(quantity('20Gi'))")
    wish = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": GPU, "selectors": large}}]}}
    create(world, f"{DEVICES}/namespaces/default/resourceclaimtemplates", "large", spec={"spec": wish})
    world.cluster.deploy("train", 2, "100m", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "large"}])
    world.start(QUICK_REMOVAL)
    until(lambda: len(world.kubelets.nodes) == 2)
    # The nodes are Ready, but their driver is late.
    world.await_plans(4)
    assert cloud.sizes() == {"general": 0, "t4": 0, "a10g": 2}

    for node in world.kubelets.nodes:
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        devices = [{"name": "gpu-0", "capacity": {"memory": {"value": "23028Mi"}}}]
        spec = {"driver": GPU, "pool": pool, "nodeName": node, "devices": devices}
        create(world, f"{DEVICES}/resourceslices", node, spec=spec)
    world.await_running(2)
    until(lambda: kept_codes(world) == ["NotUnderutilized"] * 2)
    assert cloud.sizes() == {"general": 0, "t4": 0, "a10g": 2}


def test_a_request_is_provisioned_once_its_nodes_are_there_and_booked_until_its_pods_are(world):
    request = define(world, AUTOSCALING, "v1", "ProvisioningRequest")
    create(world, "/api/v1/namespaces/default/podtemplates", "unit", template={"spec": NODE_SIZED})

    def ask(name, kind, count, **parameters):
        sets = [{"count": count, "podTemplateRef": {"name": "unit"}}]
        return request(
            name, {"provisioningClassName": f"{kind}.{AUTOSCALING}", "podSets": sets, "parameters": parameters}
        )

    world.cloud.add_group("general")
    world.kubelets.registers = False
    world.start(QUICK_REMOVAL | {"enable-provisioning-requests": "true"})
    assert "missing Kubernetes right" not in world.run("scaleplan-actuator", *world.arguments, "--check").stdout
    too_large, check = (
        ask("too-large", "best-effort-atomic-scale-up", 11),
        ask("check", "check-capacity", 1, noRetry="true"),
    )
    assert "room for 10" in await_condition(world, too_large, "Provisioned", "False")["message"]
    assert await_condition(world, check, "Failed", "True")["reason"] == "CapacityIsNotFound"
    assert world.cloud.sizes() == {"general": 0}

    job = ask("job", "best-effort-atomic-scale-up", 2)
    assert await_condition(world, job, "Provisioned", "False")["reason"] == "CapacityIsComing"
    world.kubelets.registers = True
    await_condition(world, job, "Provisioned", "True")
    world.await_plans(5)
    assert world.cloud.sizes() == {"general": 2}
    for name in "ab":
        metadata = {"name": name, "annotations": {f"{AUTOSCALING}/consume-provisioning-request": "job"}}
        world.cluster.call("POST", PODS, {"metadata": metadata, "spec": NODE_SIZED})
    await_condition(world, job, "BookingExpired", "True")


def test_kinds_that_come_after_the_start_need_no_restart(world):
    world.cloud.add_group("general")
    switches = {"capacity-buffer-controller-enabled": "true", "capacity-buffer-pod-injection-enabled": "true"}
    world.start(QUICK_REMOVAL | switches)
    world.cluster.deploy("web", 2, "3")
    world.await_running(2)

    define(world, "scheduling.x-k8s.io", "v1alpha1", "PodGroup")("train", {"minMember": 9})
    workload = {"apiGroup": "apps", "kind": "Deployment", "name": "web"}
    spare = define(world, AUTOSCALING, "v1beta1", "CapacityBuffer")(
        "spare", {"scalableRef": workload, "percentage": 50}
    )
    await_condition(world, spare, "Provisioning", "True")
    assert world.cluster.call("GET", spare)["status"]["replicas"] == 1
    world.await_sizes(general=3)
    world.cluster.call("DELETE", spare)
    world.await_sizes(general=2)

    until(lambda: '"podGroups"' in world.planner.bodies[-1])
    for number in range(9):
        metadata = {"name": f"train-{number}", "labels": {"scheduling.x-k8s.io/pod-group": "train"}}
        world.cluster.call("POST", PODS, {"metadata": metadata, "spec": NODE_SIZED})
    until(lambda: any("there is room for 8" in it for it in world.cluster.events("NotTriggerScaleUp")))
    assert world.cloud.sizes() == {"general": 2}


def deny(world, resource):
    role = json.loads(world.cluster.kubectl("get", "clusterrole", "kube-system-scaleplan", "-o", "json"))
    role["rules"] = [rule for rule in role["rules"] if resource not in rule["resources"]]
    world.cluster.kubectl("replace", "-f", "-", text=json.dumps(role))


def test_a_gang_stays_while_its_pod_groups_may_not_be_read(sparse):
    define(sparse, "scheduling.x-k8s.io", "v1alpha1", "PodGroup")("train", {"minMember": 4})
    sparse.cluster.kubectl("label", "pods", "--all", "scheduling.x-k8s.io/pod-group=train")
    sparse.install(QUICK_REMOVAL)
    deny(sparse, "podgroups")
    sparse.launch()
    until(lambda: kept_codes(sparse) == ["BlockedByPod"] * 2)


def test_a_kind_that_may_not_be_read_holds_nodes_only_once_the_cluster_serves_it(world):
    world.cloud.add_group("general", size=1)
    until(lambda: world.kubelets.nodes)
    world.install({"capacity-buffer-pod-injection-enabled": "true"})
    deny(world, "capacitybuffers")
    world.launch()
    until(lambda: kept_codes(world) == ["NotUnneededLongEnough"])
    define(world, AUTOSCALING, "v1beta1", "CapacityBuffer")
    world.actuator.kill()
    world.launch()
    until(lambda: kept_codes(world) == ["UnreadableObject"])
