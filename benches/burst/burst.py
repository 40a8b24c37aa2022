"""A burst of pending pods meets both programs, a real API server and scheduler, and emulated Auto Scaling groups."""

import argparse
import heapq
import random
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from aws import RESIZE, TAG, emulated_aws
from kubernetes import PODS, control_plane, make_ready, register_node
from support import BINARIES, free_port, repeating, running, session, until
from workload import MACHINES, burst, lower_bound

BY_NAME = {machine.name: machine for machine in MACHINES}


class Boots:
    """Gives each launched instance a Node, and later makes it Ready."""

    def __init__(self, cluster: Any, cloud: Any, options: argparse.Namespace) -> None:
        self.cluster, self.cloud, self.options = cluster, cloud, options
        self.dice, self.resizes = random.Random(options.seed), 0
        self.launched: set[str] = set()
        # When, whether the Node exists by then, the instance and its group.
        self.due: list[tuple[float, bool, str, str]] = []
        cloud.faults[RESIZE] = self.count_resize

    def count_resize(self, _: dict[str, str], answer: Any) -> Any:
        answered = answer()
        self.resizes += 1
        return answered

    def step(self) -> None:
        # Reading the groups is slow enough in moto to disturb the run.
        if resizes := self.resizes:
            self.resizes -= resizes
            self.note_launches()
        while self.due and self.due[0][0] <= time.monotonic():
            _, exists, name, group = heapq.heappop(self.due)
            if exists:
                make_ready(self.cluster, name)
            else:
                register_node(self.cluster, name, f"aws:///us-east-1a/{name}", BY_NAME[group].room(), [], False)

    def note_launches(self) -> None:
        now, options = time.monotonic(), self.options
        for group, described in self.cloud.groups().items():
            for name in sorted({it["InstanceId"] for it in described["Instances"]} - self.launched):
                self.launched.add(name)
                ready_at = now + options.boot + options.scatter * (self.dice.random() - 0.5)
                heapq.heappush(self.due, (ready_at - options.unready, False, name, group))
                heapq.heappush(self.due, (ready_at, True, name, group))


def add_groups(cloud: Any) -> None:
    for machine in MACHINES:
        tags = {f"{TAG}node-template/resources/{name}": amount for name, amount in machine.room().items()}
        tags |= cloud.ours() | {"scaleplan/hourly-cost": str(machine.hourly_cost)}
        template = cloud.launch_template(machine.name, machine.name)
        cloud.create(machine.name, tags, MaxSize=2000, LaunchTemplate=template)


def peak_mebibytes(process: Any) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(stack: ExitStack, folder: Path, options: argparse.Namespace, flags: list[str]) -> None:
    cluster, cloud = stack.enter_context(control_plane(folder, options.qps)), stack.enter_context(emulated_aws())
    pods = burst(options.pods, options.seed)
    add_groups(cloud)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda pod: cluster.call("POST", PODS, pod.manifest()), pods))
    until(lambda: all("conditions" in pod["status"] for pod in cluster.items(PODS)), 600)
    stack.enter_context(repeating(Boots(cluster, cloud, options).step))

    release, planner, address = BINARIES.parent / "release", f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    service = [release / "scaleplan", "serve", f"--listen={planner}"]
    actuator = [release / "scaleplan-actuator", f"--kubeconfig={cluster.admin}", f"--planner-url=http://{planner}"]
    actuator += [f"--address={address}", "--debug-address=", f"--node-group-auto-discovery=asg:tag={TAG}enabled"]
    began = time.monotonic()
    processes = [stack.enter_context(running(it, folder / "log", cloud.env)) for it in (service, actuator + flags)]
    while cluster.items(f"{PODS}?fieldSelector=spec.nodeName%3D&limit=1"):
        if time.monotonic() > began + options.seconds:
            raise TimeoutError(f"pods still wait after {options.seconds} s:\n{(folder / 'log').read_text()}")
        time.sleep(1)
    seconds = time.monotonic() - began

    cost, bound = sum(BY_NAME[name].hourly_cost * size for name, size in cloud.sizes().items()), lower_bound(pods)
    print(f"{len(pods)} pods bound after {seconds:.0f} s, with {sum(map(peak_mebibytes, processes)):.0f} MiB")
    print(f"${cost:.2f} an hour, {cost / bound - 1:.1%} over the bound of ${bound:.2f}")
    metrics = session().get(f"http://{address}/metrics").text
    print(*sorted(re.findall(r"^scaleplan_(?:nominations|steered_pods)_total.* [1-9]\d*$", metrics, re.M)), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the actuator.", allow_abbrev=False)
    parser.add_argument("--pods", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--boot", type=float, default=60, help="mean seconds until a node is Ready")
    parser.add_argument("--scatter", type=float, default=20, help="boot times differ by up to this")
    parser.add_argument("--unready", type=float, default=15, help="a node registers this long before it is Ready")
    parser.add_argument("--qps", type=int, default=500, help="the scheduler's request rate; its own default is 50")
    parser.add_argument("--seconds", type=float, default=600, help="give up after this long")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        measure(stack, Path(folder), options, flags)


if __name__ == "__main__":
    main()
