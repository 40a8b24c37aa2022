"""A stand-in for Google Cloud: the metadata server, managed instance groups, GKE pools and prices."""

import hashlib

from fleet import NO_STOCK, PAGE, SECRET, Fleet, merged

ZONE, PROJECT = "us-central1-a", "/compute/v1/projects/p1"
LINK = f"https://links.invalid{PROJECT}"
MIGS = f"{PROJECT}/zones/{ZONE}/instanceGroupManagers"
TOKEN = f"{SECRET}-token"
FLAVOR = ("Metadata-Flavor", "Google")
METADATA = {
    "project/project-id": "p1",
    "instance/zone": f"projects/1/zones/{ZONE}",
    "instance/attributes/cluster-name": "test",
    "instance/attributes/cluster-location": "us-central1",
    "instance/service-accounts/default/token": {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"},
}


class Gce(Fleet):
    values = {"cloudProvider": "gce", "autoscalingGroupsnamePrefix": [{"name": "test-", "minSize": 0, "maxSize": 10}]}
    flags = ["--cloud-provider=gce", "--node-group-auto-discovery=mig:namePrefix=test-,min=0,max=10"]
    LIST, MEMBERS = f"GET {MIGS}$", "POST .*/listManagedInstances$"
    RAISE, END = "POST .*/createInstances$", "POST .*/deleteInstances$"

    def __init__(self, _folder):
        super().__init__()
        services = {"COMPUTE": "/compute/v1/", "CONTAINER": "", "CLOUDRESOURCEMANAGER": "", "CLOUDBILLING": ""}
        self.env = {f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{name}": self.url + path for name, path in services.items()}
        self.env["GCE_METADATA_HOST"] = self.url.removeprefix("http://")
        self.skus, self.regional, self.denied, self.answered = [], [], [], {}

    def node_name(self, group, machine):
        return f"test-{group.name}-{machine.id}"

    def provider_id(self, group, machine):
        return f"gce://p1/{ZONE}/{self.node_name(group, machine)}"

    def error(self, status, reason, message="injected"):
        return status, {"error": {"code": status, "message": message, "errors": [{"reason": reason}]}}

    def throttled(self, _seconds):
        return self.error(403, "rateLimitExceeded")

    def over_quota(self):
        return self.operation("QUOTA_EXCEEDED")

    def operation(self, code=None):
        error = {"error": {"errors": [{"code": code, "message": "injected"}]}} if code else {}
        self.operations[name := str(len(self.operations))] = {"status": "DONE"} | error
        return 200, {"name": name, "status": "RUNNING"}

    def answer(self, request):
        if request.method == "POST" and "Content-Length" not in request.headers:
            return self.error(411, "lengthRequired")
        if "Metadata-Flavor" not in request.headers and not request.headers.get("Authorization", "").startswith(
            "Bearer "
        ):
            return self.error(401, "authError")
        return super().answer(request)

    def routes(self):
        def page(key, items):
            return lambda request, *names: self.page(request, key, items(*names))

        shown, machine_type = self.shown(), {"guestCpus": 4, "memoryMb": 16384, "maximumPersistentDisks": 128}
        return {
            f"GET /computeMetadata/v1/({'|'.join(METADATA)})$": lambda _, path: (200, METADATA[path], FLAVOR),
            "POST /v1/projects/p1:testIamPermissions$": self.held,
            "GET /v1/services/.*/skus$": page("skus", lambda: self.skus),
            "GET /v1/projects/p1/locations/us-central1/clusters/test/nodePools/(.*)": self.pool,
            "GET .*/regions/us-central1$": lambda _: (
                200,
                {"zones": [f"{LINK}/zones/us-central1-{it}" for it in "ab"]},
            ),
            "GET .*/instanceTemplates/(.*)-": lambda _, name: (200, self.template(shown[name])),
            "GET .*/machineTypes/(.*)": lambda _, name: (200, machine_type | {"name": name}),
            "GET .*/operations/(.*)": lambda _, name: (200, self.operations[name]),
            self.LIST: page("items", lambda: [self.mig(group) for group in shown.values()]),
            "GET .*/regions/us-central1/instanceGroupManagers$": page("items", lambda: self.regional),
            "GET .*/instanceGroupManagers$": page("items", list),
            f"GET {MIGS}/test-(.*)": lambda _, name: (200, self.mig(shown[name])),
            f"POST {MIGS}/test-(.*)/listManagedInstances$": page("managedInstances", self.members),
            self.MEMBERS: page("managedInstances", list),
            f"POST {MIGS}/test-(.*)/createInstances$": self.create,
            f"POST {MIGS}/test-(.*)/deleteInstances$": self.delete,
        }

    def page(self, request, key, items):
        end = int(request.query.get("pageToken", "+0")[1:]) + PAGE
        content = {key: items[end - PAGE : end], "nextPageToken": items[end:] and f"+{end}"}
        return 200, {name: value for name, value in content.items() if value}

    def held(self, request):
        return 200, {"permissions": [it for it in request.json()["permissions"] if it not in self.denied]}

    def pool(self, _, name):
        return 200, {"status": "RUNNING"} | self.shown()[name].pool

    def template_link(self, group):
        """A template never changes, so other taints make another."""
        version = hashlib.sha256(str(group.taints).encode()).hexdigest()[:6]
        return f"{LINK}/regions/us-central1/instanceTemplates/{group.name}-{version}"

    def template(self, group):
        declared = f"node_labels=cloud.google.com/gke-nodepool={group.name};node_taints={','.join(group.taints)}"
        metadata = {
            "kube-env": f"KUBELET_KEY: {SECRET}\nAUTOSCALER_ENV_VARS: {declared}\n",
            "user-data": SECRET,
            "cluster-name": "test",
            "cluster-location": "us-central1",
        }
        properties = {
            "machineType": "n2-standard-4",
            "metadata": {"items": [{"key": key, "value": value} for key, value in metadata.items()]},
            "disks": [{"boot": True, "initializeParams": {"diskSizeGb": "100"}}],
            "scheduling": {"provisioningModel": "SPOT" if group.spot else "STANDARD"},
        }
        return {"properties": merged(properties, group.template)}

    def mig(self, group):
        cost = f"scaleplan/hourly-cost={group.cost}" if group.cost else ""
        states = [machine.state for machine in group.machines]
        return {
            "id": "1",
            "name": f"test-{group.name}",
            "baseInstanceName": f"test-{group.name}",
            "description": f"For tests. scaleplan/paused={group.paused} {cost}",
            "targetSize": len(states),
            "currentActions": {"none": states.count("running"), "creating": states.count("failed")},
            "instanceTemplate": self.template_link(group),
        } | group.extra

    def members(self, name):
        group = self.shown()[name]
        error = {"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": NO_STOCK}
        states = {
            "running": {"currentAction": "NONE", "instanceStatus": "RUNNING"},
            "failed": {"currentAction": "CREATING", "lastAttempt": {"errors": {"errors": [error]}}},
        }
        links = (f"{LINK}/zones/{ZONE}/instances/{self.node_name(group, it)}" for it in group.machines)
        return [{"instance": link} | states[it.state] for link, it in zip(links, group.machines, strict=True)]

    def create(self, request, name):
        if (id := request.query["requestId"]) not in self.answered:
            ids = [it["name"].removeprefix(f"test-{name}-") for it in request.json()["instances"]]
            self.launch(self.groups[name], len(ids), ids)
            self.answered[id] = self.operation()
        return self.answered[id]

    def delete(self, request, name):
        (link,) = request.json()["instances"]
        self.end(self.groups[name], link.removeprefix(f"zones/{ZONE}/instances/test-{name}-"))
        return self.operation()
