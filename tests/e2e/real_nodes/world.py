"""A cluster with every default controller and real nodes, in which the chart runs against the emulated AWS."""

import json
import subprocess
import tempfile
from pathlib import Path

from aws import CLUSTER, TERMINATE, emulated_aws
from kubernetes import PODS, Setup, control_plane, is_open
from real_nodes import images
from real_nodes.machines import HUB, INSTANCE_TYPE, NAMES, Machines, token
from support import ROOT, Proxy, repeating, session, until

# In place of 5 minutes. A test has to outwait it to taint a node that is past its start.
GRACE_SECONDS = 15
SYSTEM_TAINT = {"key": "example.com/system", "effect": "NoSchedule"}
FLAGS = {
    "scan-interval": "2s",
    "node-grace-time": f"{GRACE_SECONDS}s",
    "node-delete-delay-after-taint": "1s",
    # Nodes still stay for 10 minutes, unless a test tags their group with a shorter time.
    "scale-down-delay-after-add": "0s",
    # So that a loaded host does not cost it the Lease.
    "leader-elect-lease-duration": "60s",
    "leader-elect-renew-deadline": "50s",
    "debug-address": "0.0.0.0:8086",
}


def full_setup(folder):
    return Setup(
        host=HUB,
        port=443,
        users=[f"{token(name)},system:node:{name},{name},system:nodes" for name in NAMES],
        api_server=f"""--bind-address=0.0.0.0 --advertise-address={HUB} --service-cluster-ip-range=10.96.0.0/16
            --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction""",
        # A dead node is noticed after 15 s in place of 50.
        controller_manager=f"""--use-service-account-credentials --root-ca-file={folder}/apiserver.crt
            --service-account-private-key-file={folder}/accounts.key --flex-volume-plugin-dir={folder}/flex
            --node-monitor-grace-period=15s --node-monitor-period=1s""",
    )


class RealWorld:
    def __init__(self, stack, folder):
        self.cluster = stack.enter_context(control_plane(folder, setup=full_setup(folder)))
        self.cloud = stack.enter_context(emulated_aws())
        archives = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        self.machines = Machines(self.cluster, self.cloud, images.build_busybox(archives))
        # In no group, and closed to the tests' pods.
        self.system = self.machines.boot("", {}, [SYSTEM_TAINT], [images.build_scaleplan(archives)])
        stack.callback(self.system.end)
        stack.callback(self.machines.end_all)
        stack.enter_context(repeating(self.machines.step))
        self.await_open(self.system)
        self.install(stack.enter_context(Proxy(self.cloud.proxy.url, host=HUB)).url)

    def install(self, aws_url):
        values = {
            "image": {"repository": images.SCALEPLAN, "pullPolicy": "Never"},
            "autoDiscovery": {"clusterName": CLUSTER},
            "replicaCount": 1,
            "tolerations": [SYSTEM_TAINT],
            "extraArgs": FLAGS,
            # The chart sets the region itself.
            "extraEnv": {key: value for key, value in self.cloud.env.items() if key != "AWS_REGION"},
        }
        values["extraEnv"]["AWS_ENDPOINT_URL"] = aws_url
        command = ["helm", "install", "scaleplan", ROOT / "deploy/helm/scaleplan", "-n", "kube-system", "-f", "-"]
        command.append(f"--kubeconfig={self.cluster.admin}")
        done = subprocess.run(command, input=json.dumps(values | self.cloud.values), text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        self.cluster.kubectl("rollout", "status", "deployment/scaleplan", "-n", "kube-system", "--timeout=180s")
        self.address = self.own_pod()["status"]["podIP"]
        until(lambda: session().get(f"http://{self.address}:8086/plans/latest/plan").ok)

    def own_pod(self):
        (pod,) = self.cluster.items("/api/v1/namespaces/kube-system/pods")
        return pod

    def restarts(self):
        return sum(it["restartCount"] for it in self.own_pod()["status"]["containerStatuses"])

    def log(self):
        return "".join(it.read_text() for it in sorted(self.system.folder.glob("log/pods/*/actuator/*.log")))

    def latest_plan(self):
        return session().get(f"http://{self.address}:8086/plans/latest/plan").json()

    def latest_snapshot(self):
        return session().get(f"http://{self.address}:8086/plans/latest/snapshot").json()

    def add_group(self, name, size=0, least=0, cost=1, tags=None, labels=None, taints=(), dry=False):
        """A self-managed group. Only its kubelets know `labels` and `taints`: it declares nothing but `tags`."""
        cloud = self.cloud
        self.machines.user_data[name] = (labels or {}, list(taints))
        tags = cloud.ours() | {"scaleplan/hourly-cost": str(cost)} | (tags or {})
        with cloud.lock:
            cloud.create(name, tags, size, least, LaunchTemplate=cloud.launch_template(name, INSTANCE_TYPE))
            cloud.dry |= {name: 0} if dry else {}

    def tag(self, group, key, value):
        """A value of None removes the tag."""
        tag = {"ResourceId": group, "ResourceType": "auto-scaling-group", "Key": key, "PropagateAtLaunch": False}
        with self.cloud.lock:
            if value is None:
                self.cloud.autoscaling.delete_tags(Tags=[tag])
            else:
                self.cloud.autoscaling.create_or_update_tags(Tags=[tag | {"Value": value}])

    def empty(self, group):
        with self.cloud.lock:
            self.cloud.autoscaling.update_auto_scaling_group(AutoScalingGroupName=group, MinSize=0, DesiredCapacity=0)

    def node(self, machine):
        return self.cluster.call("GET", f"/api/v1/nodes/{machine.name}", allow=(404,))

    def await_open(self, machine):
        def has_opened():
            assert machine.process.poll() is None, (machine.folder / "boot.log").read_text()
            return (node := self.node(machine)) and is_open(node)

        until(has_opened, 180)

    def await_only_machine(self, group):
        (machine,) = until(lambda: self.machines.of(group))
        self.await_open(machine)
        return machine

    def running_pods(self, app):
        return [pod for pod in self.cluster.running_pods() if pod["metadata"]["labels"]["app"] == app]

    def clear(self):
        """Removes what a test has made, so that the next starts with no group and no pod."""
        self.cluster.kubectl("delete", "deployments,replicasets,daemonsets", "--all")
        self.cloud.faults.pop(TERMINATE, None)
        with self.cloud.lock:
            self.cloud.dry.clear()
            for group in self.cloud.groups():
                self.empty(group)
                self.cloud.autoscaling.delete_auto_scaling_group(AutoScalingGroupName=group)
        until(lambda: len(self.cluster.items("/api/v1/nodes")) == 1)
        # No kubelet is left to confirm that the pods have ended.
        until(lambda: not self.cluster.call("DELETE", f"{PODS}?gracePeriodSeconds=0")["items"])
        until(lambda: not self.latest_plan().get("nodeGroups"))
