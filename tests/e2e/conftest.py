"""The actuator runs as the chart's ServiceAccount, with the chart's arguments."""

import json
import subprocess
from contextlib import ExitStack

import pytest
import yaml
from aws import emulated_aws
from azure import Azure
from clusterapi import ClusterApi
from externalgrpc import ExternalGrpc
from fleet import SECRET
from gce import Gce
from kubernetes import Kubelets, control_plane
from support import BINARIES, ROOT, Proxy, free_port, repeating, running, session, until

BRISK = {
    "scan-interval": "2s",
    "leader-elect-lease-duration": "9s",
    "leader-elect-renew-deadline": "8s",
    "leader-elect-retry-period": "1s",
}
QUICK_REMOVAL = {
    "scale-down-unneeded-time": "3s",
    "scale-down-delay-after-add": "0s",
    "node-delete-delay-after-taint": "2s",
}


def render(values):
    values = {"image": {"repository": "scaleplan"}, "autoDiscovery": {"clusterName": "test"}} | values
    command = ["helm", "template", "scaleplan", ROOT / "deploy/helm/scaleplan", "-n", "kube-system", "-f", "-"]
    done = subprocess.run(command, input=json.dumps(values), text=True, capture_output=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return [it for it in yaml.safe_load_all(done.stdout) if it]


def serve(stack, folder, *flags, env=None):
    address = f"127.0.0.1:{free_port()}"
    command = [BINARIES / "scaleplan", "serve", f"--listen={address}", *flags]
    stack.enter_context(running(command, folder / "service.log", env))
    until(lambda: address in (folder / "service.log").read_text())
    return address


class World:
    def __init__(self, stack, folder, provider):
        self.stack, self.folder, self.log = stack, folder, folder / "actuator.log"
        self.cluster = stack.enter_context(control_plane(folder))
        clouds = {"aws": lambda _: emulated_aws(), "azure": Azure, "gce": Gce, "externalgrpc": ExternalGrpc}
        is_cloud = provider in clouds
        self.cloud = stack.enter_context(clouds[provider](folder)) if is_cloud else ClusterApi(self.cluster, provider)
        self.kubelets = Kubelets(self.cluster, self.cloud)
        stack.enter_context(repeating(self.kubelets.step))
        self.planner = stack.enter_context(Proxy(f"http://{serve(stack, folder)}"))

    def install(self, flags=None, **values):
        """Applies the chart, but keeps its Deployment's arguments instead of running it."""
        objects = render(self.cloud.values | {"extraArgs": BRISK | (flags or {})} | values)
        (deployment,) = (it for it in objects if it["kind"] == "Deployment")
        self.cluster.kubectl("apply", "-f", "-", text=yaml.safe_dump_all(it for it in objects if it is not deployment))
        self.use(deployment)

    def use(self, deployment):
        """Takes the Deployment's arguments, and a token of its ServiceAccount, as a new pod would."""
        pod = deployment["spec"]["template"]["spec"]
        token = self.cluster.kubectl("create", "token", pod["serviceAccountName"], "-n", "kube-system")
        self.arguments = [*pod["containers"][0]["args"], f"--kubeconfig={self.cluster.kubeconfig('actuator', token)}"]

    def launch(self, env=None):
        self.address, self.debug = (f"127.0.0.1:{free_port()}" for _ in range(2))
        own = [f"--planner-url={self.planner.url}", f"--address={self.address}", f"--debug-address={self.debug}"]
        command = [BINARIES / "scaleplan-actuator", *self.arguments, *own]
        self.actuator = self.stack.enter_context(running(command, self.log, self.cloud.env | (env or {})))
        until(lambda: session().get(f"http://{self.debug}/plans").ok)

    def start(self, flags=None, **values):
        self.install(flags, **values)
        self.launch()

    def run(self, program, *arguments, text=None):
        command = [BINARIES / program, *arguments]
        return subprocess.run(command, env=self.cloud.env, input=text, text=True, capture_output=True, timeout=120)

    def snapshot(self, *flags, env=None):
        """The groups by the last part of their names, from a stand-in for a cloud."""
        command = [BINARIES / "scaleplan", "snapshot", f"--kubeconfig={self.cluster.admin}", *self.cloud.flags, *flags]
        done = subprocess.run(command, env=self.cloud.env | (env or {}), text=True, capture_output=True, timeout=120)
        assert SECRET not in done.stdout + done.stderr
        if done.returncode:
            raise ValueError(done.stderr)
        return {it["name"].split("/test-")[-1]: it for it in json.loads(done.stdout)["nodeGroups"]}

    def await_plans(self, count):
        """Long enough for the loop to have done anything that it was going to."""
        seen = len(self.planner.bodies)
        until(lambda: len(self.planner.bodies) >= seen + count)

    def await_reads(self, count):
        """Like `await_plans`, for a loop that may be too idle to plan. Only the stand-ins count reads."""
        seen = len(self.cloud.calls(self.cloud.LIST))
        until(lambda: len(self.cloud.calls(self.cloud.LIST)) >= seen + count)

    def await_running(self, pods):
        until(lambda: len(self.cluster.running_pods()) == pods)

    def await_sizes(self, seconds=90, **sizes):
        until(lambda: self.cloud.sizes() == sizes, seconds)

    def is_healthy(self):
        return session().get(f"http://{self.address}/health-check").ok

    def latest_plan(self):
        return session().get(f"http://{self.debug}/plans/latest/plan").json()

    def metrics(self):
        return session().get(f"http://{self.address}/metrics").text


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


@pytest.fixture
def sparse(world):
    """Two nodes with two small pods each, which one node could hold."""
    world.cloud.add_group("general", size=2)
    until(lambda: len(world.kubelets.nodes) == 2)
    spread = {"maxSkew": 2, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
    world.cluster.deploy(
        "web", 4, "300m", topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": {"app": "web"}}}]
    )
    world.await_running(4)
    return world


@pytest.fixture(autouse=True, scope="session")
def no_real_aws():
    """For the session, so that it also covers the fixtures that tests share."""
    settings = {"ENDPOINT_URL": "http://127.0.0.1:9", "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in (settings | {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield


@pytest.fixture
def stack(tmp_path):
    """It asks for `tmp_path` so that the folder is removed only after the processes that use it have ended."""
    with ExitStack() as made:
        yield made


@pytest.fixture
def world(request, stack, tmp_path):
    """On AWS, unless a test asks for another cloud or a version of Cluster API."""
    made = World(stack, tmp_path, getattr(request, "param", "aws"))
    yield made
    print(made.log.read_text() if made.log.exists() else "")
    assert not made.kubelets.killed
    assert not made.log.exists() or SECRET not in made.log.read_text()
    assert not getattr(made.cloud, "unmarked_victims", None)
