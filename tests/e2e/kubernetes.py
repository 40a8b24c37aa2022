"""A real etcd, API server, scheduler and controller manager, and stand-ins for kubelets."""

import json
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import requests
from support import free_port, running, session, until

ADMIN = "admin-token"
CONTROLLERS = "deployment,replicaset,daemonset,disruption,resourceclaim-controller"
PODS = "/api/v1/namespaces/default/pods"
NOT_READY, UNREACHABLE, CORDONED = (f"node.kubernetes.io/{it}" for it in ("not-ready", "unreachable", "unschedulable"))
# How long a deleted pod stays, as if for its containers to stop.
STOPPING_SECONDS = 1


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

    def call(self, method, path, body=None, manager="test", allow=(), patch="merge"):
        content = f"application/{patch}-patch+json" if method == "PATCH" else "application/json"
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


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def readiness(node):
    return next((it["status"] for it in node["status"].get("conditions", []) if it["type"] == "Ready"), None)


def taint_keys(node):
    return {taint["key"] for taint in node["spec"].get("taints", [])}


def is_open(node):
    """Ready, and rid of the taint that said otherwise."""
    return readiness(node) == "True" and NOT_READY not in taint_keys(node)


def condition(kind, holds):
    return {"type": kind, "status": str(holds), "lastHeartbeatTime": now(), "lastTransitionTime": now()}


def register_node(cluster, name, provider_id, room, taints, is_ready):
    labels = {"kubernetes.io/hostname": name}
    for prefix in ("kubernetes.io", "beta.kubernetes.io"):
        labels |= {f"{prefix}/os": "linux", f"{prefix}/arch": "amd64"}
    room = {"hugepages-1Gi": "0", "hugepages-2Mi": "0"} | room
    not_ready = [] if is_ready else [{"key": NOT_READY, "effect": "NoSchedule"}]
    conditions = [condition(f"{it}Pressure", False) for it in ("Memory", "Disk", "PID")]
    conditions.append(condition("Ready", is_ready))
    node = {
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": provider_id, "taints": taints + not_ready},
        "status": {"capacity": room, "allocatable": room, "conditions": conditions},
    }
    cluster.call("POST", "/api/v1/nodes", node, manager="kubelet")


def make_ready(cluster, name):
    path = f"/api/v1/nodes/{name}"
    status = {"conditions": [condition("Ready", True)]}
    node = cluster.call("PATCH", f"{path}/status", {"status": status}, manager="kubelet", patch="strategic-merge")
    while not taint_by_state(cluster, node):
        node = cluster.call("GET", path)


def taint_by_state(cluster, node):
    """As the node lifecycle controller does, which thereby comes to own all of the node's taints.

    Returns False if the node has changed since it was read.
    """
    is_due = {
        NOT_READY: readiness(node) == "False",
        UNREACHABLE: readiness(node) == "Unknown",
        CORDONED: node["spec"].get("unschedulable", False),
    }
    present = node["spec"].get("taints", [])
    taints = [taint for taint in present if is_due.get(taint["key"], True)]
    missing = [key for key in is_due if is_due[key] and key not in taint_keys(node)]
    taints += [{"key": key, "effect": "NoSchedule", "timeAdded": now()} for key in missing]
    if taints == present:
        return True
    path = f"/api/v1/nodes/{node['metadata']['name']}"
    change = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints or None}}
    return cluster.call("PATCH", path, change, manager="kube-controller-manager", allow=(404, 409)) is not None


class Kubelets:
    """Registers a Node for each of the cloud's machines, taints it by its state, and starts and stops its pods."""

    def __init__(self, cluster, cloud):
        self.cluster, self.cloud = cluster, cloud
        self.registered = set()
        self.starting = []  # the nodes that turn Ready in the next step
        self.nodes = set()  # the registered ones, less those
        self.stopping = {}  # by a deleted pod's UID: when it is gone
        self.killed = []  # pods that went down with their machine
        self.starts_pods = self.stops_pods = self.registers = True
        self.registers_ready = True  # if not, a node waits for the test to call `make_ready`

    def step(self):
        while self.starting:
            make_ready(self.cluster, self.starting.pop(0))
        machines = self.cloud.machines()
        gone = self.registered - machines.keys()
        self.registered -= gone
        if self.registers:
            for name in machines.keys() - self.registered:
                self.register(name, *machines[name])
                self.registered.add(name)
        self.nodes = self.registered - set(self.starting)
        for pod in self.cluster.items(PODS):
            self.run_pod(pod, gone)
        for name in gone:
            self.cluster.call("DELETE", f"/api/v1/nodes/{name}", allow=(404,))
        for node in self.cluster.items("/api/v1/nodes"):
            taint_by_state(self.cluster, node)

    def register(self, name, provider_id, taints):
        room = {"cpu": "3920m", "memory": "14Gi", "pods": "58"}
        register_node(self.cluster, name, provider_id, room, taints, is_ready=False)
        if self.registers_ready:
            self.starting.append(name)

    def run_pod(self, pod, gone):
        path, node = f"{PODS}/{pod['metadata']['name']}", pod["spec"].get("nodeName")
        if node in gone:
            self.killed.append(path)
        if node in gone or (self.has_stopped(pod) and self.stops_pods):
            self.cluster.call("DELETE", f"{path}?gracePeriodSeconds=0", allow=(404,))
        elif node and pod["status"]["phase"] == "Pending" and self.starts_pods:
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            self.cluster.call("PATCH", f"{path}/status", {"status": status}, allow=(404,))

    def has_stopped(self, pod):
        if "deletionTimestamp" not in pod["metadata"]:
            return False
        ends_at = self.stopping.setdefault(pod["metadata"]["uid"], time.monotonic() + STOPPING_SECONDS)
        return time.monotonic() >= ends_at
