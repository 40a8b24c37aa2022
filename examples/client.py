"""A platform's side of the API: it asks for plans, applies them, and remembers what the service does not.

Usage: python client.py http://127.0.0.1:8080
"""

import json
import os
import sys
import urllib.request
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]


def request_plan(url: str, snapshot: Json) -> Json:
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("SCALEPLAN_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    request = urllib.request.Request(f"{url}/v1/plan", json.dumps(snapshot).encode(), headers)
    with urllib.request.urlopen(request, timeout=30) as response:
        plan: Json = json.load(response)
    return plan


def reconcile(url: str, snapshot: Json, resize: Callable[[str, int], None]) -> None:
    """Plans once. What it writes into `snapshot` must be in the next one too, even after a restart."""
    plan = request_plan(url, snapshot)
    now = datetime.now(UTC).isoformat()
    groups = {group["name"]: group for group in snapshot["nodeGroups"]}
    for scale_up in plan["scaleUps"]:
        group = groups[scale_up["nodeGroup"]]
        try:
            resize(group["name"], scale_up["to"])
        except RuntimeError as refusal:
            count = group.get("failure", {}).get("count", 0) + 1
            group["failure"] = {"code": "Refused", "message": str(refusal), "at": now, "count": count}
        else:
            group.update(targetSize=scale_up["to"], resizedAt=now)
            group.pop("failure", None)
    snapshot["unneededSince"] = {entry["node"]: entry["since"] for entry in plan["scaleDown"]["unneeded"]}
    snapshot["boughtInVain"] = plan.get("boughtInVain")
    for report in plan["nodeGroups"]:
        groups[report["name"]]["joinFailedAt"] = report.get("joinFailedAt")
    for rejection in plan["rejections"]:
        print(f"{rejection['pods'][0]}: {rejection['message']}")


def resize_in_a_pretend_cloud(group: str, size: int) -> None:
    if group == "spot":
        print(f"{group} refuses size {size}")
        raise RuntimeError("no spot capacity")
    print(f"{group} now has size {size}")


def main() -> None:
    template = {"allocatable": {"cpu": 4, "memory": "16Gi"}}
    containers = [{"resources": {"requests": {"cpu": 2, "memory": "1Gi"}}}]
    snapshot = {
        "nodeGroups": [
            {"name": "spot", "maxSize": 10, "hourlyCost": 0.07, "template": template},
            {"name": "on-demand", "maxSize": 10, "hourlyCost": 0.19, "template": template},
        ],
        "pods": [{"metadata": {"name": "worker"}, "replicas": 5, "spec": {"containers": containers}}],
    }
    for _ in range(3):
        reconcile(sys.argv[1], snapshot, resize_in_a_pretend_cloud)


if __name__ == "__main__":
    main()
