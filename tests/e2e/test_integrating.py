"""The API as other programs meet it: the example client, generated clients, and requests made from its schema."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import serve, uids
from kubernetes import PODS
from support import ROOT, session, until

sys.path.append(str(ROOT / "examples"))
import client  # noqa: E402

SPEC = ROOT / "openapi/scaleplan.json"
REQUEST = ROOT / "examples/request.json"


class Platform:
    """The real API server, and the machines of the example gRPC server as a cloud that refuses when it is dry."""

    def __init__(self, world):
        self.cluster, self.groups, self.fleet = world.cluster, world.cloud.groups, world.cloud.fleet
        self.options = {"scaleDown": {"unneededSeconds": 2, "delayAfterAddSeconds": 0, "taintSeconds": 1}}

    def snapshot(self):
        groups = [
            {
                "name": name,
                "maxSize": group.max_size,
                "hourlyCost": group.hourly_cost,
                "template": {"allocatable": group.allocatable},
                "instances": [{"providerID": machine} for machine in self.fleet.of(name)],
            }
            for name, group in self.groups.items()
        ]
        objects = {"nodes": self.cluster.items("/api/v1/nodes"), "pods": self.cluster.items("/api/v1/pods")}
        return {"options": self.options, "nodeGroups": groups} | objects

    def resize(self, group, old_size, new_size):
        assert len(self.fleet.of(group)) == old_size
        if group in self.fleet.dry:
            raise client.Refused("OutOfCapacity", "no stock")
        for _ in range(new_size - old_size):
            self.fleet.launch(group)

    def terminate(self, group, provider_id, keep_target):
        assert not keep_target
        self.fleet.end(group, provider_id)

    def set_taint(self, node, taint, is_wanted):
        taints = self.cluster.call("GET", f"/api/v1/nodes/{node}")["spec"].get("taints", [])
        taints = [it for it in taints if it["key"] != taint["key"]] + [taint] * is_wanted
        self.cluster.call("PATCH", f"/api/v1/nodes/{node}", {"spec": {"taints": taints}})

    def evict(self, pod, uid, grace_seconds):
        name, options = pod.split("/")[1], {"preconditions": {"uid": uid}, "gracePeriodSeconds": grace_seconds}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options}
        self.cluster.call("POST", f"{PODS}/{name}/eviction", eviction)


@pytest.mark.parametrize("world", ["externalgrpc"], indirect=True)
def test_the_example_client_scales_up_falls_back_drains_and_replaces(world, tmp_path):
    platform, memory = Platform(world), tmp_path / "memory.json"

    def run_until(pods, **sizes):
        def step():
            time.sleep(min(client.step(world.planner.url, platform, memory), 0.5))
            return world.cloud.sizes() == sizes and len(world.cluster.running_pods()) == pods

        until(step, 150)

    assert len((ROOT / "examples/client.py").read_text().splitlines()) < 100
    memory.write_text(json.dumps({"state": "damaged"}))
    world.cloud.add_group("spot", cost=1, dry=True)
    world.cloud.add_group("sure", cost=3)
    world.cluster.deploy("large", 2, "3")
    run_until(2, spot=0, sure=2)

    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
    spread |= {"labelSelector": {"matchLabels": {"app": "web"}}, "nodeTaintsPolicy": "Honor"}
    world.cluster.deploy("web", 2, "900m", topologySpreadConstraints=[spread])
    run_until(4, spot=0, sure=2)
    world.cluster.kubectl("scale", "deployment/large", "--replicas=0")
    run_until(2, spot=0, sure=1)

    before = uids(world.cluster.running_pods())
    world.cloud.add_group("cheap", cost=1)
    platform.options["consolidation"] = {"enabled": True}
    run_until(2, spot=0, sure=0, cheap=1)
    assert not before & uids(world.cluster.running_pods())


PYTHON_CALLER = """
import json, sys
from scaleplan_client import Client
from scaleplan_client.api.planning import plan
from scaleplan_client.models import ActionResult, Outcome, Snapshot

client = Client(base_url=sys.argv[1])
snapshot = Snapshot.from_dict(json.load(open(sys.argv[2])))
first = plan.sync(client=client, body=snapshot)
snapshot.state = first.state
snapshot.results = [ActionResult(id=it.id, outcome=Outcome.FAILED, code="Dry") for it in first.actions]
second = plan.sync(client=client, body=snapshot)
print(json.dumps([first.to_dict(), second.to_dict()]))
"""

TYPESCRIPT_CALLER = """
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

const client = createClient<paths>({ baseUrl: "URL" });
const snapshot: components["schemas"]["Snapshot"] = REQUEST;
const first = (await client.POST("/v1/plan", { body: snapshot })).data!;
const results = first.actions.map(({ id }) => ({ id, outcome: "failed" as const, code: "Dry" }));
const second = (await client.POST("/v1/plan", { body: { ...snapshot, state: first.state, results } })).data!;
console.log(JSON.stringify([first, second]));
"""


def run(*command, **settings):
    done = subprocess.run(command, text=True, capture_output=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_plans_and_reports(printed):
    first, second = json.loads(printed)
    assert {action["kind"] for action in first["actions"]} == {"resize"}
    refused = {group["name"] for group in second["nodeGroups"] if group.get("backoff", {}).get("code") == "Dry"}
    assert refused == {action["nodeGroup"] for action in first["actions"]}


def test_a_generated_python_client_plans(stack, tmp_path):
    # The generator does not know the type of the metrics' text.
    (tmp_path / "config.yaml").write_text("content_type_overrides: {application/openmetrics-text: text/plain}")
    options = ["--meta=none", "--fail-on-warning", "--config=config.yaml", "--output-path=scaleplan_client"]
    run("openapi-python-client", "generate", f"--path={SPEC}", *options, cwd=tmp_path)
    url = f"http://{serve(stack, tmp_path)}"
    assert_plans_and_reports(run(sys.executable, "-c", PYTHON_CALLER, url, REQUEST, cwd=tmp_path))


def test_a_generated_typescript_client_plans(stack, tmp_path):
    (tmp_path / "node_modules").symlink_to(Path(shutil.which("openapi-typescript")).parents[1])
    (tmp_path / "package.json").write_text('{"type": "module"}')
    caller = TYPESCRIPT_CALLER.replace("URL", f"http://{serve(stack, tmp_path)}")
    (tmp_path / "caller.ts").write_text(caller.replace("REQUEST", REQUEST.read_text()))
    run("openapi-typescript", SPEC, "--output=api.ts", cwd=tmp_path)
    run("tsc", "--strict", "--target", "es2022", "--module", "nodenext", "--skipLibCheck", "caller.ts", cwd=tmp_path)
    assert_plans_and_reports(run("node", "caller.js", cwd=tmp_path))


def test_what_the_schema_allows_gets_a_plan_that_fits_the_schema(stack, tmp_path):
    url = f"http://{serve(stack, tmp_path)}"
    hooks = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schema_hooks.py"))}
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,is_planned"
    )
    options = [f"--checks={checks}", "--mode=positive", "--seed=1", "--max-examples=150", "--suppress-health-check=all"]
    run("schemathesis", "run", SPEC, f"--url={url}", *options, cwd=tmp_path, env=os.environ | hooks)
    metrics = session().get(f"{url}/metrics").text
    assert int(re.search(r"^scaleplan_plan_duration_seconds_count (\d+)", metrics, re.MULTILINE)[1]) > 100
