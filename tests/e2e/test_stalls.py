"""What must not stop scaling, or stop it in silence."""

import json
import threading

from aws import RESIZE, TERMINATE, error
from conftest import QUICK_REMOVAL
from kubernetes import PODS
from support import Proxy, until

THROTTLED = 429, b'{"message": "Rate exceeded"}'


def eks_proxy(world):
    """Returns it, and the variable that sends the actuator's calls to EKS through it."""
    proxy = world.stack.enter_context(Proxy(world.cloud.proxy.url))
    return proxy, {"AWS_ENDPOINT_URL_EKS": proxy.url}


def test_odd_objects_stop_nothing_keep_their_nodes_and_are_never_quoted(world):
    cluster = world.cluster
    world.cloud.add_group("general", size=1)
    (first,) = until(lambda: world.kubelets.nodes)
    odd_claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}, "limits": {"x": "-1"}}}
    spec = {
        "containers": [{"name": "main", "image": "app", "env": [{"name": "KEY", "value": "hunter2"}]}],
        "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": odd_claim}}}],
    }
    safe = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    cluster.call("POST", PODS, {"metadata": {"name": "odd", "annotations": safe}, "spec": spec | {"nodeName": first}})
    cluster.call(
        "POST", "/api/v1/namespaces/default/persistentvolumeclaims", {"metadata": {"name": "typo"}, "spec": odd_claim}
    )
    far = {"type": "example.com/gate", "status": "False", "lastTransitionTime": "9999-12-31T23:59:59Z"}
    cluster.call("PATCH", "/api/v1/namespaces/default/status", {"status": {"conditions": [far]}})
    lease = {"holderIdentity": "nobody", "leaseDurationSeconds": 15, "renewTime": "9999-12-31T23:59:59.000000Z"}
    leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
    cluster.call("POST", leases, {"metadata": {"name": "cluster-autoscaler"}, "spec": lease})
    world.install(QUICK_REMOVAL)
    world.launch({"RUST_LOG": "trace"})
    until(lambda: len(cluster.events("UnreadableObject")) == 2)

    template = {"metadata": {"labels": {"app": "agent"}}, "spec": spec | {"nodeSelector": {"no": "node"}}}
    daemons = {
        "metadata": {"name": "agent"},
        "spec": {"selector": {"matchLabels": {"app": "agent"}}, "template": template},
    }
    cluster.call("POST", "/apis/apps/v1/namespaces/default/daemonsets", daemons)
    cluster.deploy("web", 2, "3")
    world.await_running(3)
    cluster.kubectl("scale", "deployment/web", "--replicas=0")
    world.await_sizes(general=1)
    world.await_plans(4)
    assert [(it["node"], it["code"]) for it in world.latest_plan()["scaleDown"]["kept"]] == [
        (first, "UnreadableObject")
    ]
    said = world.log.read_text() + str(cluster.items("/api/v1/events"))
    names = ["Pod default/odd", "PersistentVolumeClaim default/typo", "DaemonSet default/agent"]
    assert all(f"{name} cannot be read at /spec" in said for name in names) and "hunter2" not in said


def test_a_broken_kubeconfig_is_not_quoted(world, tmp_path):
    (tmp_path / "broken").write_text("users:\n- user: {token: hunter2\n")
    refused = world.run("scaleplan-actuator", f"--kubeconfig={tmp_path}/broken")
    assert "not valid at line" in refused.stderr and "hunter2" not in refused.stderr


def test_the_output_of_a_credentials_plugin_is_not_quoted(world):
    config = json.loads(world.cluster.admin.read_text())
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "/bin/sh",
        "args": ["-c", "printf hunter%s 2; exit 1"],
    }
    config["users"][0]["user"] = {"exec": plugin}
    (world.folder / "plugin").write_text(json.dumps(config))
    refused = world.run("scaleplan-actuator", f"--kubeconfig={world.folder}/plugin")
    assert "exec plugin gave no credentials" in refused.stderr and "hunter2" not in refused.stderr


def test_revoked_credentials_fail_the_health_check_until_new_ones_come(world):
    world.cloud.add_group("general")
    world.start()
    world.await_plans(1)
    world.cluster.kubectl("delete", "serviceaccount", "scaleplan", "-n", "kube-system")
    until(lambda: not world.is_healthy())
    world.install()  # makes the account again, and puts its token into the same file
    world.cluster.deploy("web", 1, "3")
    world.await_running(1)
    assert world.is_healthy() and world.actuator.poll() is None


def test_managed_groups_grow_and_shrink_while_eks_is_unreachable(world):
    world.cloud.add_group("general")
    eks, env = eks_proxy(world)
    released = threading.Event()
    world.stack.callback(released.set)
    eks.intercept = lambda *_: released.wait() and None
    world.install(QUICK_REMOVAL)
    world.launch(env)
    world.cluster.deploy("web", 3, "3")
    world.await_running(3)
    sizes = [it.split("DesiredCapacity=")[1].split("&")[0] for it in world.cloud.proxy.bodies if f"={RESIZE}&" in it]
    assert sizes == ["1", "3"], "the first node shows the taints that EKS cannot tell"
    world.cluster.kubectl("scale", "deployment/web", "--replicas=2")
    world.await_sizes(general=2, seconds=150)


def test_throttling_by_eks_restarts_no_timer(world):
    world.cloud.add_group("general", size=1)
    eks, env = eks_proxy(world)
    world.install()
    world.launch(env)
    unneeded = until(lambda: world.latest_plan().get("scaleDown", {}).get("unneeded"))
    eks.intercept = lambda *_: THROTTLED
    until(lambda: any("eks:DescribeNodegroup" in it["message"] for it in world.latest_plan()["warnings"]))
    assert world.latest_plan()["scaleDown"]["unneeded"] == unneeded


def test_flags_that_match_no_group_are_reported_everywhere(world):
    world.cloud.create("untagged", {}, LaunchTemplate=world.cloud.launch_template("untagged"))
    world.start(autoscalingGroups=[{"name": name, "minSize": 0, "maxSize": 3} for name in ("untagged", "typo")])
    until(lambda: len(world.cluster.events("NodeGroupNotFound")) == 2)
    checked = world.run("scaleplan-actuator", "--check", *world.arguments)
    for said in [world.log.read_text(), str(world.cluster.events("NodeGroupNotFound")), checked.stdout]:
        assert "matches --nodes=0:3:typo" in said and "matches --node-group-auto-discovery=asg:tag=k8s.io/" in said
    assert checked.returncode == 1 and 'scaleplan_warnings{code="NodeGroupNotFound"} 2' in world.metrics()


def test_a_write_that_aws_failed_does_not_hold_the_group(world):
    world.cloud.add_group("general")
    world.cloud.faults[RESIZE] = lambda _, answer: (
        answer() if world.cloud.calls(RESIZE) > 1 else error("InternalFailure", 500)
    )
    world.start()
    for replicas in (1, 2):
        world.cluster.deploy(f"web-{replicas}", 1, "3")
        world.await_sizes(general=replicas, seconds=40)


def test_a_write_that_never_connected_is_known_not_to_be_written(world):
    world.cloud.add_group("general")
    autoscaling = world.stack.enter_context(Proxy(world.cloud.proxy.url))

    def close_after_the_last_read(body, forward):
        if "DescribeAutoScalingGroups&" in body and "AutoScalingGroupNames" in body:
            autoscaling.shutdown()
            autoscaling.socket.close()
        return forward()

    autoscaling.intercept = close_after_the_last_read
    world.cluster.deploy("web", 1, "3")
    world.install()
    world.launch({"AWS_ENDPOINT_URL_AUTO_SCALING": autoscaling.url})
    until(lambda: "cannot resize" in world.log.read_text())
    assert "not written yet: NoAnswer" in world.log.read_text()


def test_instances_that_never_join_are_ended_though_they_are_most(world):
    world.cloud.add_group("general", size=1, least=1)
    (sound,) = until(lambda: world.kubelets.nodes)
    world.kubelets.registers = False
    world.start({"max-node-provision-time": "5s"})
    world.cluster.deploy("web", 4, "3")
    until(lambda: world.cloud.calls(TERMINATE) == 3, 150)
    world.await_sizes(general=1)
    assert list(world.cloud.machines()) == [sound]
