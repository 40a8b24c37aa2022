"""Runs the commands of docs/from-cluster-autoscaler.md with Helm, against a stand-in for the old release."""

import json
import os
import re
import subprocess
from datetime import UTC, datetime

import pytest
from conftest import BRISK
from support import ROOT, repeating, session, until

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
DEPLOYMENTS = "/apis/apps/v1/namespaces/kube-system/deployments"
PRIORITIES = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-priority-expander"
OLD_OBJECTS = """
{apiVersion: v1, kind: ServiceAccount, metadata: {name: old-account}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-autoscaler-priority-expander}, data: {priorities: "1: [.*]"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: old}
spec:
  replicas: 1
  selector: {matchLabels: {app: old}}
  template:
    metadata: {labels: {app: old}}
    spec: {containers: [{name: main, image: old}], schedulingGates: [{name: test}]}
"""


class Move:
    def __init__(self, world):
        self.world, self.cluster, self.template = world, world.cluster, None
        chart = world.folder / "old"
        (chart / "templates").mkdir(parents=True)
        (chart / "Chart.yaml").write_text("{apiVersion: v2, name: old, version: 1.0.0}")
        (chart / "templates/all.yaml").write_text(OLD_OBJECTS)
        values = {
            "autoDiscovery": {"clusterName": "test"},
            "awsRegion": "us-east-1",
            "extraArgs": BRISK | {"expander": "priority"},
            "expanderPriorities": {"1": [".*"]},
            "nodeSelector": {"runs": "outside-the-cluster"},
        }
        (world.folder / "values.yaml").write_text(json.dumps(values))
        self.names = {
            "values.yaml": world.folder / "values.yaml",
            "REGISTRY": "example.com",
            "ITS_ACCOUNT": "old-account",
            "ITS_DEPLOYMENT": "old",
            "ITS_RELEASE": "old",
            "ITS_CHART": chart,
            "ITS_VALUES": "/dev/null",
            "ROLE_ARN": world.cloud.role,
        }
        guide = (ROOT / "docs/from-cluster-autoscaler.md").read_text()
        self.steps = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
        self.shell(f"helm install old {chart} -n kube-system")

    def shell(self, script):
        for name, value in self.names.items():
            script = script.replace(name, str(value))
        env = {"PATH": os.environ["PATH"], "HOME": self.world.folder, "KUBECONFIG": self.cluster.admin}
        done = subprocess.run(["bash", "-ec", script], cwd=ROOT, env=env, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr

    def follow(self, step):
        """Runs it, and then replaces the actuator if, and only if, its Deployment would."""
        self.shell(step)
        deployment = self.cluster.call("GET", f"{DEPLOYMENTS}/scaleplan", allow=(404,))
        template = deployment and deployment["spec"]["template"]
        if template != self.template and self.template:
            self.world.actuator.terminate()
            self.world.actuator.wait(30)
        if template != self.template and template:
            self.world.use(deployment)
            self.world.launch()
        self.template = template

    def holder(self):
        lease = self.cluster.call("GET", f"{LEASES}/cluster-autoscaler", allow=(404,))
        return lease and lease["spec"].get("holderIdentity")

    def old_autoscaler(self):
        """While it has a replica it takes the Lease when that is free, and renews it."""
        deployment = self.cluster.call("GET", f"{DEPLOYMENTS}/old", allow=(404,))
        lease = self.cluster.call("GET", f"{LEASES}/cluster-autoscaler", allow=(404,))
        if not deployment or not deployment["spec"]["replicas"]:
            return
        now = datetime.now(UTC)
        spec = {"holderIdentity": "old", "leaseDurationSeconds": 6, "renewTime": f"{now:%Y-%m-%dT%H:%M:%S.%fZ}"}
        if not lease:
            self.cluster.call("POST", LEASES, {"metadata": {"name": "cluster-autoscaler"}, "spec": spec}, allow=(409,))
        elif lease["spec"].get("holderIdentity", "") in ("", "old") or has_run_out(lease["spec"], now):
            self.cluster.call("PUT", f"{LEASES}/cluster-autoscaler", lease | {"spec": spec}, allow=(409,))


def has_run_out(lease, now):
    return (now - datetime.fromisoformat(lease["renewTime"])).total_seconds() > lease["leaseDurationSeconds"]


@pytest.mark.parametrize("is_finished", [False, True])
def test_the_documented_move_and_the_way_back(world, is_finished):
    world.cloud.add_group("general")
    move = Move(world)
    dry_run, switch, finish, go_back, reinstall = move.steps
    world.stack.enter_context(repeating(move.old_autoscaler))
    until(lambda: move.holder() == "old")
    world.cluster.deploy("first", 1, "3")
    move.follow(dry_run)
    until(lambda: "would resize group general" in world.log.read_text())

    upgrade, stop_the_old = switch.splitlines()
    move.follow(upgrade)
    until(lambda: "the leader is old" in session().get(f"http://{world.debug}/plans").json()["state"])
    assert world.is_healthy() and world.cloud.sizes() == {"general": 0}
    move.follow(stop_the_old)
    world.await_running(1)

    if is_finished:
        move.follow(finish)
        world.cluster.deploy("second", 1, "3")
        world.await_running(2)
        assert world.is_healthy() and world.cluster.call("GET", PRIORITIES)
    move.follow(reinstall if is_finished else go_back)
    until(lambda: move.holder() == "old")
    assert world.cluster.kubectl("get", "serviceaccount", "old-account", "-n", "kube-system")
    assert world.cluster.call("GET", PRIORITIES) and not world.cluster.draining()
