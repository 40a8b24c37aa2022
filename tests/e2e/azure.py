"""A stand-in for Azure: logins, scale sets, AKS pools and prices."""

import json
import ssl
import subprocess
import time
from urllib.parse import parse_qsl, urlencode

from fleet import NO_STOCK, PAGE, SECRET, Fleet, merged

GROUP = "/subscriptions/s1/resourceGroups/MC_Test"
SETS = f"{GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets"
CLUSTER = "/subscriptions/s1/resourcegroups/test/providers/Microsoft.ContainerService/managedClusters/test"
TOKEN = f"{SECRET}-token"
TAG = "k8s.io_cluster-autoscaler_node-template_"


def certified(folder):
    """The login must be HTTPS, and rustls takes no authority's own certificate from a server."""
    for options in (
        "-subj /CN=authority -keyout authority.key -out authority.crt",
        "-subj /CN=azure -keyout azure.key -out azure.crt -CA authority.crt -CAkey authority.key"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
    ):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes {options}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "azure.crt", folder / "azure.key")
    return context


class Azure(Fleet):
    values = {"cloudProvider": "azure", "azureResourceGroup": "MC_Test"}
    flags = ["--cloud-provider=azure", "--node-group-auto-discovery=label:cluster-autoscaler-name=test"]
    LIST, MEMBERS = f"GET {SETS}$", "GET .*/virtualMachines$"
    RAISE, END = f"PATCH {SETS}/", "POST .*/delete$"

    def __init__(self, folder):
        super().__init__(certified(folder))
        endpoints = dict.fromkeys(["resourceManagerEndpoint", "activeDirectoryEndpoint", "tokenAudience"], self.url)
        (folder / "endpoints.json").write_text(json.dumps(endpoints))
        self.env = {
            "ARM_CLOUD": "AzureStackCloud",
            "AZURE_ENVIRONMENT_FILEPATH": str(folder / "endpoints.json"),
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": self.url,
            "AZURE_RETAIL_PRICES_ENDPOINT": self.url,
            "IDENTITY_ENDPOINT": f"{self.url}/identity",
            "IDENTITY_HEADER": "dummy",
            "SSL_CERT_FILE": str(folder / "authority.crt"),
            "ARM_SUBSCRIPTION_ID": "s1",
            "ARM_RESOURCE_GROUP": "MC_Test",
            "ARM_TENANT_ID": "tenant",
            "ARM_CLIENT_ID": "client",
            "ARM_CLIENT_SECRET": SECRET,
        }
        self.meters, self.autoscaled, self.denied = [], [], []

    def node_name(self, group, machine):
        return f"{group.name}{machine.id:0>6}"

    def provider_id(self, group, machine):
        return f"azure://{SETS.lower()}/{group.name}/virtualMachines/{machine.id}"

    def error(self, status, code, message="injected"):
        return status, {"error": {"code": code, "message": message}}

    def throttled(self, seconds):
        return *self.error(429, "TooManyRequests"), ("Retry-After", seconds)

    def over_quota(self):
        return self.error(409, "OperationNotAllowed", "It results in exceeding approved Cores quota.")

    def operation(self, code=None):
        error = {"status": "Failed", "error": {"code": code, "message": NO_STOCK}}
        self.operations[name := str(len(self.operations))] = error if code else {"status": "Succeeded"}
        return 202, "", ("Azure-AsyncOperation", f"{self.url}/subscriptions/s1/operations/{name}?api-version=1")

    def answer(self, request):
        is_for_manager = request.path.startswith("/subscriptions/")
        if is_for_manager and (
            request.headers["Authorization"] != f"Bearer {TOKEN}" or "api-version" not in request.query
        ):
            return self.error(401, "AuthenticationFailed")
        return super().answer(request)

    def routes(self):
        def page(items):
            return lambda request, *names: self.page(request, items(*names))

        shown = self.shown()
        return {
            "POST /tenant/oauth2/v2.0/token$": self.log_in,
            "GET /identity$": self.managed_token,
            "GET /metadata/instance/compute/subscriptionId$": lambda _: (200, "s1"),
            "GET /api/retail/prices$": lambda _: (200, {"Items": self.meters, "NextPageLink": None}),
            f"GET {GROUP}$": lambda _: (200, {"managedBy": CLUSTER}),
            f"GET {CLUSTER}/agentPools$": page(lambda: [self.pool(group) for group in shown.values()]),
            "GET .*/skus$": page(lambda: [self.size()]),
            "GET .*/permissions$": page(lambda: [{"actions": ["*"], "notActions": self.denied}]),
            "GET .*/autoscalesettings$": page(lambda: self.autoscaled),
            "GET .*/operations/(.*)": lambda _, name: (200, self.operations[name]),
            self.LIST: page(lambda: [self.scale_set(group) for group in shown.values()]),
            f"GET {SETS}/([^/]*)$": lambda _, name: (200, self.scale_set(shown[name])),
            f"GET {SETS}/(.*)/virtualMachines$": page(lambda name: [self.vm(it) for it in shown[name].machines]),
            f"PATCH {SETS}/(.*)": self.resize,
            f"POST {SETS}/(.*)/delete$": self.delete,
        }

    def page(self, request, items):
        end = int(request.query.get("skip", 0)) + PAGE
        link = f"{self.url}{request.path}?{urlencode(request.query | {'skip': end})}"
        return 200, {"value": items[end - PAGE : end], "nextLink": link if items[end:] else None}

    def log_in(self, request):
        form = dict(parse_qsl(request.text))
        if form.get("client_secret", form.get("client_assertion")) != SECRET:
            return 401, {"error_description": "The secret is wrong."}
        return 200, {"access_token": TOKEN, "expires_in": 3600}

    def managed_token(self, _):
        expiry = str(int(time.time()) + 3600)
        return 200, {"access_token": TOKEN, "expires_on": expiry, "token_type": "Bearer", "resource": self.url}

    def size(self):
        facts = {"vCPUs": "8", "vCPUsAvailable": "4", "MemoryGB": "16", "MaxDataDiskCount": "8"}
        capabilities = [{"name": name, "value": value} for name, value in facts.items()]
        return {"resourceType": "virtualMachines", "name": "Standard_D4s_v5", "capabilities": capabilities}

    def scale_set(self, group):
        tags = {"cluster-autoscaler-enabled": "true", "cluster-autoscaler-name": "test", "min": str(group.least)}
        tags |= {"max": "10", "aks-managed-poolName": group.name, "scaleplan_paused": str(group.paused)}
        tags |= {"scaleplan_hourly-cost": str(group.cost)} if group.cost else {}
        profile = {
            "priority": "Spot" if group.spot else "Regular",
            "osProfile": {"customData": SECRET},
            "storageProfile": {"osDisk": {"diskSizeGB": 128}},
        }
        model = {
            "id": f"{SETS}/{group.name}",
            "name": group.name,
            "location": "eastus",
            "zones": ["1"],
            "etag": f'"{group.writes}"',
            "tags": tags,
            "sku": {"name": "Standard_D4s_v5", "capacity": len(group.machines)},
            "properties": {"provisioningState": "Succeeded", "overprovision": False, "virtualMachineProfile": profile},
        }
        return merged(model, group.extra)

    def vm(self, machine):
        failure = {"code": "ProvisioningState/failed/ZonalAllocationFailed", "message": NO_STOCK}
        has_failed = machine.state == "failed"
        properties = {
            "provisioningState": "Failed" if has_failed else "Succeeded",
            "timeCreated": machine.created,
            "instanceView": {"statuses": [failure if has_failed else {"code": f"PowerState/{machine.state}"}]},
        }
        return {"instanceId": machine.id, "zones": ["1"], "properties": properties}

    def pool(self, group):
        return {"name": group.name, "properties": {"mode": "User", "nodeTaints": group.taints} | group.pool}

    def resize(self, request, name):
        group, capacity = self.groups[name], request.json()["sku"]["capacity"]
        if request.headers["If-Match"] != f'"{group.writes}"':
            return self.error(412, "PreconditionFailed")
        self.unmarked_victims += group.machines[capacity:]
        self.launch(group, max(capacity - len(group.machines), 0))
        return self.operation("ZonalAllocationFailed" if group.dry else None)

    def delete(self, request, name):
        (id,) = request.json()["instanceIds"]
        self.end(self.groups[name], id)
        return self.operation()
