"""A real etcd, API server, scheduler and controller manager, and stand-ins for kubelets."""

import json
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import requests
from support import free_port, running, session, until

ADMIN = "admin-token"
CONTROLLERS = "deployment,replicaset,disruption,resourceclaim-controller"
PODS = "/api/v1/namespaces/default/pods"
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}


@dataclass
class Setup:
    """What a control plane for stand-ins and one for real kubelets differ in."""

    host: str
    port: int
    users: list[str]  # lines of the token file
    api_server: str  # flags
    controller_manager: str


def stand_in_setup():
    return Setup(
        host="127.0.0.1",
        port=free_port(),
        users=[],
        api_server="""--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
            --authorization-mode=RBAC --disable-admission-plugins=ServiceAccount,TaintNodesByCondition""",
        controller_manager=f"--controllers={CONTROLLERS}",
    )


class Cluster:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.certificate = str(folder / "apiserver.crt")
        self.admin = self.kubeconfig("admin", ADMIN)

    def kubeconfig(self, user, token):
        path = self.folder / f"{user}.kubeconfig"
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": self.certificate}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | config))
        return path

    def call(self, method, path, body=None, manager="test", allow=()):
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {ADMIN}", "Content-Type": content, "User-Agent": manager}
        data = body and json.dumps(body)
        answer = session().request(method, self.url + path, data=data, headers=headers, verify=self.certificate)
        if answer.status_code in allow:
            return None
        assert answer.ok, answer.text
        return answer.json()

    def items(self, path):
        return self.call("GET", path)["items"]

    def kubectl(self, *arguments, text=None):
        command = ["kubectl", f"--kubeconfig={self.admin}", f"--cache-dir={self.folder}/cache", *arguments]
        done = subprocess.run(command, input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def deploy(self, name, replicas, cpu, **spec):
        container = {"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}
        template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]} | spec}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        self.call("POST", "/apis/apps/v1/namespaces/default/deployments", {"metadata": {"name": name}, "spec": spec})

    def running_pods(self):
        pods = self.items(PODS)
        return [p for p in pods if p["status"]["phase"] == "Running" and "deletionTimestamp" not in p["metadata"]]

    def draining(self):
        def is_draining(node):
            return any(t["key"] == "ToBeDeletedByClusterAutoscaler" for t in node["spec"].get("taints", []))

        return [node["metadata"]["name"] for node in self.items("/api/v1/nodes") if is_draining(node)]

    def events(self, reason):
        return [event["message"] for event in self.items("/api/v1/events") if event["reason"] == reason]


@contextmanager
def control_plane(folder, scheduler_qps=50, fill_etcd=lambda url: None, setup=None):
    setup = setup or stand_in_setup()
    cluster, key = Cluster(folder, f"https://{setup.host}:{setup.port}"), folder / "accounts.key"
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens").write_text("\n".join([f"{ADMIN},admin,admin,system:masters", *setup.users]))

    def is_ready():
        try:
            # It serves requests before it has made the built-in roles and priority classes.
            has_started = session().get(f"{cluster.url}/readyz", verify=cluster.certificate).ok
            return has_started and cluster.call("GET", "/api/v1/namespaces/kube-system", allow=(404,))
        except (OSError, requests.RequestException):
            return False

    with ExitStack() as stack:

        def start(program, flags):
            stack.enter_context(running([program, *flags.split()], folder / f"{program}.log"))

        # etcd reserves over 100 MB at its start, so its data is not kept with the logs.
        etcd_data = stack.enter_context(tempfile.TemporaryDirectory(dir=folder))
        start(
            "etcd",
            f"""--data-dir={etcd_data} --unsafe-no-fsync --listen-client-urls={etcd} --advertise-client-urls={etcd}
            --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}""",
        )
        fill_etcd(etcd)
        start(
            "kube-apiserver",
            f"""--etcd-servers={etcd} --cert-dir={folder} --secure-port={setup.port}
            --token-auth-file={folder}/tokens --service-account-issuer=test
            --service-account-key-file={key} --service-account-signing-key-file={key} {setup.api_server}""",
        )
        until(is_ready, 180)
        shared = f"--kubeconfig={cluster.admin} --leader-elect=false --secure-port=0"
        start("kube-scheduler", f"{shared} --kube-api-qps={scheduler_qps} --kube-api-burst={2 * scheduler_qps}")
        start("kube-controller-manager", f"{shared} {setup.controller_manager}")
        yield cluster


def is_open(node):
    """Ready, and rid of the taints that said otherwise."""
    is_ready = any((it["type"], it["status"]) == ("Ready", "True") for it in node["status"].get("conditions", []))
    return is_ready and all(taint["key"] != NOT_READY["key"] for taint in node["spec"].get("taints", []))


def register_node(cluster, name, provider_id, room, taints, is_ready):
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    node = {
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": provider_id, "taints": taints + ([] if is_ready else [NOT_READY])},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": str(is_ready)}]},
    }
    cluster.call("POST", "/api/v1/nodes", node, manager="kubelet")


def make_ready(cluster, name):
    """For a node that has no taint of its own."""
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    cluster.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": status}, manager="kubelet")
    cluster.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}}, manager="kube-controller-manager")


class Kubelets:
    """Registers a Node for each of the cloud's machines, and starts and stops pods at once."""

    def __init__(self, cluster, cloud):
        self.cluster, self.cloud, self.nodes = cluster, cloud, set()
        self.killed = []  # pods that went down with their machine
        self.starts_pods = self.stops_pods = self.registers = self.registers_ready = True

    def step(self):
        machines = {name: it for name, it in self.cloud.machines().items() if self.registers or name in self.nodes}
        for name in machines.keys() - self.nodes:
            self.register(name, *machines[name])
        gone, self.nodes = self.nodes - machines.keys(), set(machines)
        for pod in self.cluster.items(PODS):
            path, node = f"{PODS}/{pod['metadata']['name']}", pod["spec"].get("nodeName")
            if node in gone:
                self.killed.append(path)
            if node in gone or ("deletionTimestamp" in pod["metadata"] and self.stops_pods):
                self.cluster.call("DELETE", f"{path}?gracePeriodSeconds=0", allow=(404,))
            elif node and pod["status"]["phase"] == "Pending" and self.starts_pods:
                status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                self.cluster.call("PATCH", f"{path}/status", {"status": status}, allow=(404,))
        for name in gone:
            self.cluster.call("DELETE", f"/api/v1/nodes/{name}")

    def register(self, name, provider_id, taints):
        room = {"cpu": "3920m", "memory": "14Gi", "pods": "58"}
        register_node(self.cluster, name, provider_id, room, taints, self.registers_ready)
