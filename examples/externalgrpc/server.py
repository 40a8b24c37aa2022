"""A server for --cloud-provider=externalgrpc. Its machines are pretend ones: replace the class `Machines`.

Needs: pip install grpcio grpcio-tools
Usage: python server.py 127.0.0.1:8086 [SERVER_CERT SERVER_KEY CLIENTS_AUTHORITY]
"""

import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

protos, services = grpc.protos_and_services("provider.proto")
kubernetes = grpc.protos("node.proto")
OUT_OF_RESOURCES = 1


@dataclass
class Group:
    allocatable: dict[str, str]
    hourly_cost: float
    min_size: int = 0
    max_size: int = 10
    boot_seconds: int = 0
    taints: list[dict[str, str]] = field(default_factory=list)
    annotations: dict[str, str] = field(default_factory=dict)


class Machines:
    """Your machine API. A machine's ID must be the `spec.providerID` that its Node gets."""

    def __init__(self) -> None:
        self.by_group: dict[str, dict[str, str]] = {}

    def of(self, group: str) -> dict[str, str]:
        """By ID: why its launch has failed, or an empty text."""
        return self.by_group.setdefault(group, {})

    def launch(self, group: str) -> None:
        self.of(group)[f"example://{group}-{uuid.uuid4().hex[:8]}"] = ""

    def end(self, group: str, machine: str) -> None:
        del self.of(group)[machine]


class Provider:
    """A group's target is the number of its machines, and a launch that has failed counts until it is deleted."""

    def __init__(self, groups: dict[str, Group], machines: Machines) -> None:
        self.groups, self.machines = groups, machines

    def describe(self, name: str) -> Any:
        return protos.NodeGroup(id=name, minSize=self.groups[name].min_size, maxSize=self.groups[name].max_size)

    def Refresh(self, request: Any, context: Any) -> Any:
        return protos.RefreshResponse()

    def NodeGroups(self, request: Any, context: Any) -> Any:
        return protos.NodeGroupsResponse(nodeGroups=[self.describe(name) for name in list(self.groups)])

    def NodeGroupForNode(self, request: Any, context: Any) -> Any:
        own = (self.describe(name) for name in self.groups if request.node.providerID in self.machines.of(name))
        return protos.NodeGroupForNodeResponse(nodeGroup=next(own, None))

    def NodeGroupTargetSize(self, request: Any, context: Any) -> Any:
        return protos.NodeGroupTargetSizeResponse(targetSize=len(self.machines.of(request.id)))

    def NodeGroupNodes(self, request: Any, context: Any) -> Any:
        response = protos.NodeGroupNodesResponse()
        for machine, failure in self.machines.of(request.id).items():
            error = {"errorCode": "NotLaunched", "errorMessage": failure, "instanceErrorClass": OUT_OF_RESOURCES}
            failed = {"instanceState": "instanceCreating", "errorInfo": error}
            response.instances.add(id=machine, status=failed if failure else {"instanceState": "instanceRunning"})
        return response

    def NodeGroupIncreaseSize(self, request: Any, context: Any) -> Any:
        if not 0 < request.delta <= self.groups[request.id].max_size - len(self.machines.of(request.id)):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the delta must be positive, and within the maximum")
        for _ in range(request.delta):
            self.machines.launch(request.id)
        return protos.NodeGroupIncreaseSizeResponse()

    def NodeGroupDecreaseTargetSize(self, request: Any, context: Any) -> Any:
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, "every part of the target has a machine")

    def NodeGroupDeleteNodes(self, request: Any, context: Any) -> Any:
        if any(node.providerID not in self.machines.of(request.id) for node in request.nodes):
            context.abort(grpc.StatusCode.NOT_FOUND, "a node is not of this group")
        for node in request.nodes:
            self.machines.end(request.id, node.providerID)
        return protos.NodeGroupDeleteNodesResponse()

    def NodeGroupTemplateNodeInfo(self, request: Any, context: Any) -> Any:
        group = self.groups[request.id]
        node = kubernetes.Node(
            metadata={"name": request.id, "annotations": group.annotations},
            spec={"taints": group.taints},
            status={"allocatable": {name: {"string": amount} for name, amount in group.allocatable.items()}},
        )
        return protos.NodeGroupTemplateNodeInfoResponse(nodeBytes=node.SerializeToString())

    def PricingNodePrice(self, request: Any, context: Any) -> Any:
        """scaleplan asks for one hour of a template node."""
        return protos.PricingNodePriceResponse(price=self.groups[request.node.name].hourly_cost)

    def NodeGroupGetOptions(self, request: Any, context: Any) -> Any:
        """The actuator's flags, with more time for a group that boots slowly."""
        provision = request.defaults.MaxNodeProvisionDuration
        provision.seconds = max(provision.seconds, 2 * self.groups[request.id].boot_seconds)
        return protos.NodeGroupAutoscalingOptionsResponse(nodeGroupAutoscalingOptions=request.defaults)


def serve(provider: Provider, address: str, tls_files: list[Path]) -> grpc.Server:
    # One call at a time, so that the provider needs no lock.
    server = grpc.server(ThreadPoolExecutor(1))
    services.add_CloudProviderServicer_to_server(provider, server)
    if tls_files:
        cert, key, authority = (file.read_bytes() for file in tls_files)
        server.add_secure_port(address, grpc.ssl_server_credentials([(key, cert)], authority, require_client_auth=True))
    else:
        server.add_insecure_port(address)
    server.start()
    return server


if __name__ == "__main__":
    groups = {"small": Group({"cpu": "4", "memory": "16Gi"}, 0.2), "large": Group({"cpu": "16", "memory": "64Gi"}, 0.7)}
    serve(Provider(groups, Machines()), sys.argv[1], [Path(file) for file in sys.argv[2:]]).wait_for_termination()
