"""CRDs of Cluster API's shape on the real API server, and a stand-in for its controllers."""

import itertools

from support import until

GROUP, INFRASTRUCTURE = "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
SCALABLE = ["MachineDeployment", "MachineSet", "MachinePool"]


def definition(group, kind, version):
    plural = f"{kind.lower()}s"
    scale = {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": scale if kind in SCALABLE else {},
    }
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [served]}
    return {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}


class ClusterApi:
    values = {"cloudProvider": "clusterapi"}
    env = {}

    def __init__(self, cluster, version):
        self.cluster, self.version = cluster, version
        self.kinds, self.dry, self.node_taints, self.numbers = {}, set(), {}, itertools.count()
        self.unmarked_victims = []
        self.makes_machines = self.machines_join = True
        for kind in [*SCALABLE, "Machine", "Cluster", "TestMachineTemplate"]:
            body = definition(self.group_of(kind), kind, version)
            cluster.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", body)
            until(lambda kind=kind: cluster.call("GET", self.path(kind), allow=(404,)))
        self.create("Cluster", "test")
        self.create("TestMachineTemplate", "small", status={"capacity": {"cpu": "4", "memory": "16Gi"}})

    def group_of(self, kind):
        return INFRASTRUCTURE if kind == "TestMachineTemplate" else GROUP

    def path(self, kind, name=""):
        return f"/apis/{self.group_of(kind)}/{self.version}/namespaces/default/{kind.lower()}s/{name}".rstrip("/")

    def create(self, kind, name, annotations=None, owner=None, **fields):
        metadata = {"name": name, "annotations": annotations or {}}
        if owner:
            metadata["ownerReferences"] = [
                {"apiVersion": f"{GROUP}/{self.version}", "uid": owner[1], "kind": owner[0], "name": owner[1]}
            ]
        head = {"apiVersion": f"{self.group_of(kind)}/{self.version}", "kind": kind, "metadata": metadata}
        self.cluster.call("POST", self.path(kind), head | fields)

    def add_group(
        self,
        name,
        size=0,
        least=0,
        cost=1,
        dry=False,
        kind="MachineDeployment",
        cluster="test",
        infrastructure="TestMachineTemplate",
    ):
        bound = f"{GROUP}/cluster-api-autoscaler-node-group"
        annotations = {f"{bound}-min-size": str(least), f"{bound}-max-size": "10", "scaleplan/hourly-cost": str(cost)}
        where = (
            {"apiGroup": INFRASTRUCTURE} if self.version == "v1beta2" else {"apiVersion": f"{INFRASTRUCTURE}/v1beta1"}
        )
        template = {"spec": {"infrastructureRef": where | {"kind": infrastructure, "name": "small"}}}
        spec = {"clusterName": cluster, "replicas": size, "template": template}
        self.dry |= {name} if dry else set()
        if kind == "MachineDeployment":
            self.create("MachineSet", name, annotations, owner=(kind, name), spec=spec)
        self.create(kind, name, annotations, spec=spec)
        self.kinds[name] = kind

    def patch(self, group, change):
        self.cluster.call("PATCH", self.path(self.kinds[group], group), change)

    def declare_taint(self, group, is_present):
        self.patch(
            group,
            {"metadata": {"annotations": {f"{CAPACITY}taints": "special=yes:NoSchedule" if is_present else None}}},
        )

    def pause(self, group, is_paused):
        self.patch(group, {"metadata": {"annotations": {f"{GROUP}/paused": "" if is_paused else None}}})

    def sizes(self):
        kinds = dict(self.kinds)
        found = ((kind, it) for kind in set(kinds.values()) for it in self.cluster.items(self.path(kind)))
        return {
            it["metadata"]["name"]: it["spec"]["replicas"]
            for kind, it in found
            if kinds.get(it["metadata"]["name"]) == kind
        }

    def machines(self):
        """Also does the controllers' work."""
        sizes, machines = self.sizes(), self.cluster.items(self.path("Machine"))

        def group_of(machine):
            return machine["metadata"]["ownerReferences"][0]["name"]

        def is_unmarked(machine):
            return f"{GROUP}/delete-machine" not in machine["metadata"].get("annotations", {})

        for group, size in sizes.items():
            own = sorted((it for it in machines if group_of(it) == group), key=is_unmarked)
            for victim in own[: max(0, len(own) - size)]:
                self.unmarked_victims += [victim] if is_unmarked(victim) else []
                self.cluster.call("DELETE", self.path("Machine", victim["metadata"]["name"]))
            for _ in range(size - len(own) if self.makes_machines else 0):
                self.launch(group)
        return {
            it["metadata"]["name"]: (it["spec"]["providerID"], self.node_taints.get(group_of(it), []))
            for it in machines
            if "providerID" in it["spec"]
        }

    def launch(self, group):
        name = f"{group}-m{next(self.numbers)}"
        owner = ("MachinePool" if self.kinds[group] == "MachinePool" else "MachineSet", group)
        if group in self.dry:
            failure = {"failureReason": "CreateError", "failureMessage": "There is no Spot capacity available."}
            status = {"deprecated": {"v1beta1": failure}} if self.version == "v1beta2" else failure
            self.create("Machine", name, owner=owner, spec={}, status=status)
        elif not self.machines_join:
            self.create("Machine", name, owner=owner, spec={})
        else:
            self.create(
                "Machine", name, owner=owner, spec={"providerID": f"test:///{name}"}, status={"nodeRef": {"name": name}}
            )
