"""How many actors each node of a cluster is to hold, and what each of them takes."""

import re
from dataclasses import dataclass
from math import ceil, floor
from typing import Any

WORKER_BYTES = 3 * 10**9
READERS_A_GPU = 2  # Chunks that a GPU's actor reads or writes while its model has another.
_APPLE_GPU = re.compile(r"accelerator_type:M\d(-\w+)?")  # Ray counts it, but the model cannot use it.


@dataclass(frozen=True)
class Seat:
    node: str
    number: int  # Among the node's seats of its kind.
    cpus: float
    gpus: float
    threads: int

    @property
    def key(self) -> tuple[str, bool, int]:
        return self.node, bool(self.gpus), self.number

    @property
    def depth(self) -> int:
        return 1 + READERS_A_GPU * bool(self.gpus)


def cpu_seats(nodes: dict[str, dict[str, Any]], workers: int | None) -> list[Seat]:
    """`nodes` gives each node's resources. By default there is a seat for each core that has memory to go with it."""
    cores = {node: own["CPU"] for node, own in nodes.items() if own.get("CPU")}
    room = {node: max(min(int(cores[node]), int(nodes[node].get("memory", 0) // WORKER_BYTES)), 1) for node in cores}
    counts = _dealt(room, workers)
    return [
        Seat(node, number, min(_share(cores[node], counts[node]), 1), 0, max(int(cores[node] // counts[node]), 1))
        for node, number in _in_turns(counts)
    ]


def gpu_seats(nodes: dict[str, dict[str, Any]], workers: int | None) -> list[Seat]:
    gpus = {
        node: int(own["GPU"])
        for node, own in nodes.items()
        if own.get("GPU", 0) >= 1 and not any(map(_APPLE_GPU.fullmatch, own))
    }
    counts = _dealt(gpus, workers)
    return [
        Seat(
            node,
            n,
            0,
            _share(1, ceil(counts[node] / gpus[node])),
            max(int(nodes[node].get("CPU", 0) // counts[node]), 1),
        )
        for node, n in _in_turns(counts)
    ]


def _dealt(room: dict[str, int], workers: int | None) -> dict[str, int]:
    """Each seat goes to the node that is then least crowded."""
    if workers is None or not room:
        return room
    counts = dict.fromkeys(room, 0)
    for _ in range(workers):
        counts[min(room, key=lambda node: (counts[node] / room[node], node))] += 1
    return counts


def _in_turns(counts: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(((node, n) for node, count in counts.items() for n in range(count)), key=lambda seat: seat[::-1])


def _share(amount: float, among: int) -> float:
    return floor(amount / among * 1e4) / 1e4  # Ray counts in ten-thousandths.
