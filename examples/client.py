"""A whole autoscaler on scaleplan's API. Give `run` a Platform that talks to your cloud and your API server."""

import json
import os
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, Protocol

Json = dict[str, Any]


class Refused(Exception):
    """A call was answered with no. Its arguments are a code and a message."""


class Platform(Protocol):
    """A call raises Refused, or TimeoutError if it is not known what became of it."""

    def snapshot(self) -> Json: ...
    def resize(self, group: str, old_size: int, new_size: int) -> None: ...
    def terminate(self, group: str, provider_id: str, keep_target: bool) -> None: ...
    def set_taint(self, node: str, taint: Json, is_wanted: bool) -> None: ...
    def evict(self, pod: str, uid: str | None, grace_seconds: int) -> None: ...


def request_plan(url: str, snapshot: Json) -> Json:
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("SCALEPLAN_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    request = urllib.request.Request(f"{url}/v1/plan", json.dumps(snapshot).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            plan: Json = json.load(response)
            return plan
    except urllib.error.HTTPError as error:
        if error.code == 422 and json.load(error).get("pointer") == "/state":
            return request_plan(url, snapshot | {"state": ""})
        raise


def perform(platform: Platform, action: Json) -> Json | None:
    """Returns the result, or None while the call may still take effect."""
    try:
        match action["kind"]:
            case "resize":
                platform.resize(action["nodeGroup"], action["from"], action["to"])
            case "terminate":
                platform.terminate(action["nodeGroup"], action["providerID"], action["keepTarget"])
            case "taint" | "untaint":
                platform.set_taint(action["node"], action["taint"], action["kind"] == "taint")
            case "evict":
                platform.evict(action["pod"], action.get("uid"), action["gracePeriodSeconds"])
            case _:
                return {"id": action["id"], "outcome": "skipped"}
    except Refused as refusal:
        return {"id": action["id"], "outcome": "failed", "code": refusal.args[0], "message": refusal.args[1]}
    except TimeoutError:
        return None
    return {"id": action["id"], "outcome": "done"}


def store(file: Path, memory: Json) -> None:
    file.with_suffix(".new").write_text(json.dumps(memory))
    file.with_suffix(".new").replace(file)


def step(url: str, platform: Platform, file: Path) -> float:
    """Plans and acts once. Returns the seconds until the next step."""
    memory = json.loads(file.read_text()) if file.exists() else {}
    plan = request_plan(url, platform.snapshot() | memory)
    memory = {"state": plan["state"], "results": []}
    store(file, memory)  # before any action, so that a crash cannot make the next plan repeat it
    for action in plan["actions"]:
        print(f"{action['kind']}: {action['message']}")
        if result := perform(platform, action):
            memory["results"].append(result)
    store(file, memory)
    for note in plan["events"] + plan["rejections"] + plan["warnings"]:
        print(note["message"])
    return float(min(plan["askAgainSeconds"], 10))


def run(url: str, platform: Platform, file: Path) -> None:
    while True:
        try:
            time.sleep(step(url, platform, file))
        except OSError as error:
            print(f"no plan: {error}")
            time.sleep(5)
