"""The example gRPC server, over mutual TLS, with machines that a test can watch and hinder."""

import subprocess
import sys
import uuid

import yaml
from fleet import NO_STOCK
from support import ROOT, free_port

sys.path.append(str(ROOT / "examples/externalgrpc"))
import server  # noqa: E402


def issue(folder, name, authority=None):
    """A key and its certificate. Without an authority, it is one."""
    command = ["openssl", *f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}".split()]
    if authority:
        command += ["-CA", folder / f"{authority}.crt", "-CAkey", folder / f"{authority}.key"]
        command += "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE".split()
    files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"]
    subprocess.run([*command, *files], check=True, capture_output=True)


class Machines(server.Machines):
    def __init__(self):
        super().__init__()
        self.dry = set()

    def launch(self, group):
        self.of(group)[f"example://{group}-{uuid.uuid4().hex[:8]}"] = NO_STOCK if group in self.dry else ""


class Faulty:
    """The provider, with a record of its calls. A fault takes the request, the context and the usual answer."""

    def __init__(self, provider):
        self.provider, self.faults, self.requests = provider, {}, []

    def __getattr__(self, method):
        def handle(request, context):
            def usual():
                return getattr(self.provider, method)(request, context)

            self.requests.append((method, request))
            fault = self.faults.get(method)
            return fault(request, context, usual) if fault else usual()

        return handle


class ExternalGrpc:
    LIST, RAISE, END = "Refresh", "NodeGroupIncreaseSize", "NodeGroupDeleteNodes"
    env = {}

    def __init__(self, folder):
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        self.groups, self.fleet, self.node_taints = {}, Machines(), {}
        self.provider = Faulty(server.Provider(self.groups, self.fleet))
        self.faults = self.provider.faults
        self.config = folder / "grpc.yaml"
        self.values = {"cloudProvider": "externalgrpc", "customArgs": [f"--cloud-config={self.config}"]}
        self.flags = ["--cloud-provider=externalgrpc", f"--cloud-config={self.config}"]
        files = {"cert": "client.crt", "key": "client.key", "cacert": "authority.crt"}
        paths = {key: str(folder / name) for key, name in files.items()}
        self.config.write_text(yaml.safe_dump({"address": self.address, "grpc_timeout": "3s"} | paths))

    def __enter__(self):
        """Each start has a new authority."""
        issue(self.folder, "authority")
        for name in ("server", "client"):
            issue(self.folder, name, "authority")
        files = [self.folder / name for name in ("server.crt", "server.key", "authority.crt")]
        self.server = server.serve(self.provider, self.address, files)
        return self

    def __exit__(self, *_):
        self.server.stop(None).wait()

    def add_group(self, name, size=0, least=0, cost=1, dry=False):
        self.fleet.dry |= {name} if dry else set()
        for _ in range(size):
            self.fleet.launch(name)
        self.groups[name] = server.Group({"cpu": "3920m", "memory": "14Gi"}, cost, least)

    def declare_taint(self, group, is_present):
        self.groups[group].taints = [{"key": "special", "value": "yes", "effect": "NoSchedule"}] * is_present

    def pause(self, group, is_paused):
        self.groups[group].annotations = {"scaleplan/paused": str(is_paused)}

    def sizes(self):
        return {name: len(self.fleet.of(name)) for name in list(self.groups)}

    def machines(self):
        return {
            machine.removeprefix("example://"): (machine, self.node_taints.get(group, []))
            for group in list(self.groups)
            for machine, failure in dict(self.fleet.of(group)).items()
            if not failure
        }

    def calls(self, method):
        return [request for called, request in list(self.provider.requests) if called == method]
