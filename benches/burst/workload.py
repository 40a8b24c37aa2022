"""Seeded deployments of mixed sizes, the machine types for them, and the least that they could cost."""

import random
from dataclasses import dataclass
from itertools import combinations
from typing import Any


@dataclass(frozen=True)
class Machine:
    name: str
    millicores: int
    mebibytes: int
    hourly_cost: float

    def room(self) -> dict[str, str]:
        return {"cpu": f"{self.millicores}m", "memory": f"{self.mebibytes}Mi", "pods": "110"}


@dataclass(frozen=True)
class Pod:
    name: str
    millicores: int
    mebibytes: int

    def manifest(self) -> dict[str, Any]:
        requests = {"cpu": f"{self.millicores}m", "memory": f"{self.mebibytes}Mi"}
        container = {"name": "main", "image": "app", "resources": {"requests": requests}}
        return {"metadata": {"name": self.name}, "spec": {"containers": [container]}}


# A family has its GiB for each core, and its on-demand price for each core in us-east-1.
MACHINES = [
    Machine(f"{family}.{size}", 1000 * cores - 100, 1024 * cores * gibibytes * 9 // 10, cores * price)
    for family, gibibytes, price in [("c5", 2, 0.0425), ("m5", 4, 0.048), ("r5", 8, 0.063)]
    for size, cores in [("xlarge", 4), ("2xlarge", 8), ("4xlarge", 16)]
]


def burst(count: int, seed: int) -> list[Pod]:
    dice = random.Random(seed)
    pods: list[Pod] = []
    while len(pods) < count:
        millicores = dice.choice([100, 250, 250, 500, 500, 1000, 1000, 2000, 4000, 6000])
        mebibytes, app = millicores * dice.randint(1, 6), f"app{len(pods)}"
        pods += [Pod(f"{app}-{copy}", millicores, mebibytes) for copy in range(2 << dice.randrange(6))]
    return pods[:count]


def lower_bound(pods: list[Pod]) -> float:
    """The cost if pods and machines could be cut up. With two resources, the best mix has at most two types."""
    cpu, memory = sum(pod.millicores for pod in pods), sum(pod.mebibytes for pod in pods)
    costs = [it.hourly_cost * max(cpu / it.millicores, memory / it.mebibytes) for it in MACHINES]
    for a, b in combinations(MACHINES, 2):
        if determinant := a.millicores * b.mebibytes - b.millicores * a.mebibytes:
            of_a = (cpu * b.mebibytes - memory * b.millicores) / determinant
            of_b = (memory * a.millicores - cpu * a.mebibytes) / determinant
            if of_a >= 0 and of_b >= 0:
                costs.append(of_a * a.hourly_cost + of_b * b.hourly_cost)
    return min(costs)
