"""Times the actuator on a large cluster whose nodes belong to Cluster API groups: idle, and while nodes join."""

import argparse
import base64
import json
import os
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from burst import peak_mebibytes
from clusterapi import GROUP, ClusterApi
from kubernetes import PODS, control_plane, register_node
from support import BINARIES, free_port, running, session, until
from workload import Pod

NODES_PER_GROUP, PODS_PER_NODE = 100, 30
ROOM = {"cpu": "4", "memory": "16Gi", "pods": "110"}
LONG_AGO = "2026-01-01T00:00:00Z"
Stored = tuple[str, dict[str, Any]]


def stored(path: str, version: str, kind: str, metadata: dict[str, Any], **fields: Any) -> Stored:
    name = metadata["name"]
    metadata |= {"uid": f"{kind}-{name}", "creationTimestamp": LONG_AGO}
    return f"/registry/{path}/{name}", {"apiVersion": version, "kind": kind, "metadata": metadata} | fields


def full_node(index: int) -> Iterator[Stored]:
    """A Node, its Machine and its pods. Each app has 50 replicas."""
    name, group = f"node-{index}", f"group-{index // NODES_PER_GROUP}"
    spec = {"providerID": f"test:///{name}"}
    status = {"capacity": ROOM, "allocatable": ROOM, "conditions": [{"type": "Ready", "status": "True"}]}
    labels = {"kubernetes.io/hostname": name}
    yield stored("minions", "v1", "Node", {"name": name, "labels": labels}, spec=spec, status=status)
    owner = {"apiVersion": f"{GROUP}/v1beta2", "kind": "MachineSet", "name": group, "uid": group}
    metadata = {"name": name, "namespace": "default", "ownerReferences": [owner]}
    status = {"nodeRef": {"name": name}}
    yield stored(f"{GROUP}/machines/default", f"{GROUP}/v1beta2", "Machine", metadata, spec=spec, status=status)
    for slot in range(PODS_PER_NODE):
        app = f"app-{index // 50}-{slot}"
        owner_of_pod = {"apiVersion": "batch/v1", "kind": "Job", "name": app, "uid": app, "controller": True}
        metadata = {"name": f"{app}-{index}", "namespace": "default", "ownerReferences": [owner_of_pod]}
        pod_spec = Pod(app, 133, 128).manifest()["spec"] | {"nodeName": name}
        labelled = metadata | {"labels": {"app": app}}
        yield stored("pods/default", "v1", "Pod", labelled, spec=pod_spec, status={"phase": "Running"})


def put_in_etcd(url: str, objects: Iterator[Stored]) -> None:
    """Through the API server this would take ten times as long."""

    def encoded(text: str) -> str:
        return base64.b64encode(text.encode()).decode()

    until(lambda: session().get(f"{url}/health").ok)
    while batch := list(islice(objects, 128)):
        puts = [{"requestPut": {"key": encoded(key), "value": encoded(json.dumps(it))}} for key, it in batch]
        session().post(f"{url}/v3/kv/txn", json={"success": puts}).raise_for_status()


def cpu_seconds(processes: list[Any]) -> float:
    stats = [Path(f"/proc/{process.pid}/stat").read_text().rsplit(")")[-1].split() for process in processes]
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


class Phases:
    """Prints what the programs did since the last phase."""

    def __init__(self, address: str, processes: list[Any]) -> None:
        self.address, self.processes = address, processes
        self.began, self.cpu = time.monotonic(), 0.0
        self.totals: dict[tuple[str, str], float] = {}

    def read(self) -> dict[tuple[str, str], float]:
        metrics = session().get(f"http://{self.address}/metrics").text
        found = re.findall(r'duration_seconds_(sum|count)\{function="(main|plan|steer)"\} (\S+)', metrics)
        return {(function, part): float(value) for part, function, value in found}

    def end(self, name: str) -> None:
        now, cpu, totals = time.monotonic(), cpu_seconds(self.processes), self.read()
        new = {key: value - self.totals.get(key, 0) for key, value in totals.items()}
        counts = {function: new.get((function, "count"), 0) for function in ("main", "plan", "steer")}
        means = [f"{n:.0f} x {it} of {1000 * new[it, 'sum'] / n:.0f} ms" for it, n in counts.items() if n]
        share = (cpu - self.cpu) / (now - self.began)
        print(f"{name}: {now - self.began:.1f} s, {share:.1%} of a core; {', '.join(means)}", flush=True)
        self.began, self.cpu, self.totals = now, cpu, totals


def join_nodes(cluster: Any, cloud: Any, sizes: dict[str, int]) -> list[float]:
    """Registers the new nodes one by one. Returns how long each waited for its first nomination."""

    def has_a_nomination(node: str) -> bool:
        pending = cluster.items(f"{PODS}?fieldSelector=spec.nodeName%3D&resourceVersion=0")
        return any(pod["status"].get("nominatedNodeName") == node for pod in pending)

    new = [group for group, size in sizes.items() for _ in range(size - NODES_PER_GROUP)]
    names = [f"new-{index}" for index in range(len(new))]
    for name, group in zip(names, new, strict=True):
        cloud.create("Machine", name, owner=("MachineSet", group), spec={"providerID": f"test:///{name}"})
    time.sleep(15)
    waits = []
    for name in names:
        began = time.monotonic()
        register_node(cluster, name, f"test:///{name}", ROOM, [], False)
        until(lambda name=name: has_a_nomination(name))
        waits.append(time.monotonic() - began)
    return waits


def measure(stack: ExitStack, folder: Path, options: argparse.Namespace) -> None:
    groups = [f"group-{index}" for index in range(options.nodes // NODES_PER_GROUP)]
    nodes = len(groups) * NODES_PER_GROUP
    objects = (it for index in range(nodes) for it in full_node(index))
    cluster = stack.enter_context(control_plane(folder, fill_etcd=lambda url: put_in_etcd(url, objects)))
    cloud = ClusterApi(cluster, "v1beta2")
    for group in groups:
        cloud.add_group(group, size=NODES_PER_GROUP)
        cloud.patch(
            group, {"metadata": {"annotations": {f"{GROUP}/cluster-api-autoscaler-node-group-max-size": "200"}}}
        )
    last = f"{PODS}?fieldSelector=spec.nodeName%3Dnode-{nodes - 1}&resourceVersion=0"
    until(lambda: len(cluster.items(last)) == PODS_PER_NODE, 600)
    # The scheduler and the controllers have yet to read all that.
    time.sleep(nodes / 200)

    planner, address = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    service = [options.programs / "scaleplan", "serve", f"--listen={planner}"]
    actuator = [options.programs / "scaleplan-actuator", f"--kubeconfig={cluster.admin}", f"--address={address}"]
    actuator += [f"--planner-url=http://{planner}", "--debug-address=", "--cloud-provider=clusterapi"]
    processes = [stack.enter_context(running(it, folder / "log")) for it in (service, actuator)]
    phases = Phases(address, processes)
    until(lambda: ("plan", "count") in phases.read(), 300)
    time.sleep(1)
    phases.end("Start, with the first lists")
    time.sleep(options.idle)
    phases.end("Idle")

    for index in range(options.joining):
        cluster.call("POST", PODS, Pod(f"burst-{index}", 3000, 1024).manifest())
    until(lambda: sum(cloud.sizes().values()) >= nodes + options.joining)
    phases.end("From the first pod to the last resize")
    waits = join_nodes(cluster, cloud, cloud.sizes())
    phases.end("Booting and joining")
    print(f"From a Node to its nomination: median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s")
    print("Peak MiB of the service and the actuator:", *(f"{peak_mebibytes(it):.0f}" for it in processes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--joining", type=int, default=15, help="nodes that join, each for one pod")
    parser.add_argument("--idle", type=float, default=60, help="seconds")
    parser.add_argument("--programs", type=Path, default=BINARIES.parent / "release", help="their folder")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        measure(stack, Path(folder), parser.parse_args())


if __name__ == "__main__":
    main()
