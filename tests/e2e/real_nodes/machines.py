"""Machines that run a real kubelet and containerd, each in namespaces of its own."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

from aws import ZONE
from real_nodes.images import BUSYBOX
from support import running

# The bridge's address, as `isolate` sets it.
HUB = "10.77.0.1"
INSTANCE_TYPE = "m5.large"
# The API server reads its tokens once, so it must know every name that a node may get.
NAMES = [f"node-{number}" for number in range(1, 100)]
CLOUD_LABELS = {
    "node.kubernetes.io/instance-type": INSTANCE_TYPE,
    "topology.kubernetes.io/region": ZONE[:-1],
    "topology.kubernetes.io/zone": ZONE,
}


def token(name):
    return f"{name}-token"


def kubelet_settings(provider_id, taints):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "providerID": provider_id,
        "registerWithTaints": taints,
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        # It is renewed every 2 s, so that a short grace period in the controller manager is safe.
        "nodeLeaseDurationSeconds": 8,
        # What an m5.large has left, however many cores the host has.
        "kubeReserved": {"cpu": f"{1000 * os.cpu_count() - 1930}m", "memory": "674Mi"},
        "maxPods": 29,
        # The host is not the kubelet's to change.
        "protectKernelDefaults": True,
        "makeIPTablesUtilChains": False,
        "volumePluginDir": "/var/lib/kubelet/flex",
        # Root may lack the right to lower the one or to raise the other.
        "oomScoreAdj": int(Path("/proc/self/oom_score_adj").read_text()),
        "maxOpenFiles": os.sysconf("SC_OPEN_MAX"),
        # An image could not be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "0%"},
        "resolvConf": "",
        "clusterDNS": [HUB],
    }


def containerd_settings(folder):
    plugins = Path(shutil.which("containerd")).parents[1] / "lib/cni"
    snapshotters = [f"io.containerd.snapshotter.v1.{name}" for name in ("aufs", "btrfs", "devmapper", "zfs")]
    # These would load kernel modules, and make /opt/containerd on the host.
    disabled = [*snapshotters, "io.containerd.internal.v1.opt"]
    return f"""
        version = 2
        disabled_plugins = {json.dumps(disabled)}
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{BUSYBOX}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{bin_dir = "{plugins}", conf_dir = "{folder}/cni"}}
    """


def network_settings(number):
    addresses = {"type": "host-local", "subnet": f"10.244.{number}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}


class Machine:
    def __init__(self, cluster, name, provider_id, labels, taints, images):
        self.name, self.folder = name, cluster.folder / name
        number = name.removeprefix("node-")
        cluster.kubeconfig(name, token(name))
        (self.folder / "cni").mkdir(parents=True)
        (self.folder / "cni/pods.conflist").write_text(json.dumps(network_settings(number)))
        (self.folder / "containerd.toml").write_text(containerd_settings(self.folder))
        (self.folder / "kubelet.json").write_text(json.dumps(kubelet_settings(provider_id, taints)))
        (self.folder / "labels").write_text(",".join(f"{key}={value}" for key, value in labels.items()))
        command = [Path(__file__).with_name("start-machine"), number, self.folder, *images]
        env = {"SCALEPLAN_CGROUPS": os.environ["SCALEPLAN_CGROUPS"]}
        self.stack = ExitStack()
        self.process = self.stack.enter_context(running(command, self.folder / "boot.log", env))

    def kill_kubelet(self):
        """Its containers go on running, and the cloud sees nothing wrong."""
        kubelet = int((self.folder / "kubelet.pid").read_text())
        namespace = f"--pid=/proc/{self.process.pid}/ns/pid_for_children"
        subprocess.run(["nsenter", namespace, "sh", "-c", f"kill -KILL {kubelet}"], check=True)

    def end(self):
        self.stack.close()


class Machines:
    """Boots a machine for each of the cloud's instances, and ends it with its instance."""

    def __init__(self, cluster, cloud, busybox):
        self.cluster, self.cloud, self.busybox = cluster, cloud, busybox
        self.names = iter(NAMES)
        self.by_instance = {}
        self.user_data = {}  # by group: the labels and taints that its next kubelet registers with
        self.lock = threading.Lock()

    def boot(self, provider_id, labels, taints, images=()):
        return Machine(self.cluster, next(self.names), provider_id, labels, taints, [self.busybox, *images])

    def step(self):
        with self.lock:
            groups = self.cloud.groups()
            instances = {it["InstanceId"]: name for name, group in groups.items() for it in group["Instances"]}
            for instance in instances.keys() - self.by_instance.keys():
                labels, taints = self.user_data[instances[instance]]
                self.by_instance[instance] = self.boot(f"aws:///{ZONE}/{instance}", CLOUD_LABELS | labels, taints)
            for instance in self.by_instance.keys() - instances.keys():
                machine = self.by_instance.pop(instance)
                machine.end()
                # As the cloud's controller manager would.
                self.cluster.call("DELETE", f"/api/v1/nodes/{machine.name}", allow=(404,))

    def of(self, group):
        with self.lock:
            instances = [it["InstanceId"] for it in self.cloud.groups()[group]["Instances"]]
            return [self.by_instance[it] for it in instances if it in self.by_instance]

    def end_all(self):
        for machine in self.by_instance.values():
            machine.end()
