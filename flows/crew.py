"""The pool's actors: started where the cluster has room and work waits, and ended when they idle or fail."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from flows.seats import Seat, cpu_seats, gpu_seats
from flows.worker import Fitness, Worker

_IDLE_S = 60  # Then an actor ends, so that an autoscaler can take its node away.
_SLOW_START_S, _FAILED_START_S = 20, 300
_BAD_STARTS, _STRIKES = 3, 5  # In a row, and a node is left out.
_LEFT_OUT_S = 900  # What looked like its fault may have been an outage.
_ACTOR: Any = ray.remote(Worker)


@dataclass(eq=False)
class Actor:
    seat: Seat
    handle: Any
    since: float = field(default_factory=time.monotonic)  # When it last began or ended something.
    is_ready: bool = False
    is_warm: bool = False
    is_retiring: bool = False
    calls: list[Any] = field(default_factory=list)


@ray.remote(num_cpus=0, num_gpus=1, max_retries=0)
def _want_gpu() -> None:
    """While it waits for a GPU, an autoscaler sees the demand. Unlike `request_resources`, it dies with the driver."""


class Crew:
    """Used by the pool's thread alone. `when_done(ref, handle)` has that thread call `handle` with the future."""

    def __init__(
        self,
        workers: int | None,
        gpus: int | None,
        fitness: Fitness | None,
        surroundings: tuple[str | None, str | None],
        when_done: Callable[[Any, Callable[[Any], None]], None],
        say: Callable[[str], None],
    ) -> None:
        self.actors: dict[tuple[str, bool, int], Actor] = {}
        self.has_gpus = bool(gpus)  # Once true, models wait for a GPU.
        self.seats: dict[bool, list[Seat]] = {False: [], True: []}  # By whether they have a GPU.
        self.unfit: dict[str, str] = {}
        self._workers, self._gpus, self._fitness, self._surroundings = workers, gpus or 0, fitness, surroundings
        self._when_done, self._say = when_done, say
        self.names: dict[str, str] = {}
        self._bad_starts: dict[str, int] = {}
        self._pardons: dict[str, float] = {}
        self._strikes = Counter[tuple[str, object]]()
        self._demands: list[Any] = []

    def look_around(self) -> None:
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        for node in alive.keys() - self.names.keys() if self.names else ():
            self._say(f"Node {alive[node]['NodeManagerHostname']} has joined")
        for node in self.names.keys() - alive.keys():
            self._say(f"Node {self.names[node]} has left")
        self.names = {node: own["NodeManagerHostname"] for node, own in alive.items()}
        self.unfit = {node: why for node, why in self.unfit.items() if time.monotonic() < self._pardons[node]}
        nodes = {node: own["Resources"] for node, own in alive.items() if node not in self.unfit}
        self.seats[True] = gpu_seats(nodes, self._workers)
        self.has_gpus |= bool(self.seats[True])
        self.seats[False] = cpu_seats(nodes, None if self.has_gpus else self._workers)
        wanted = {seat.key for seats in self.seats.values() for seat in seats}
        for actor in list(self.actors.values()):
            actor.is_retiring |= actor.seat.key not in wanted
            if not actor.calls and time.monotonic() - actor.since > (_IDLE_S if actor.is_ready else _FAILED_START_S):
                actor.is_retiring = True
            if actor.is_retiring and not actor.calls:
                self.end(actor)

    @property
    def has_plain_nodes(self) -> bool:
        """Whether work that needs no GPU can be done without a GPU's node."""
        return bool({seat.node for seat in self.seats[False]} - {seat.node for seat in self.seats[True]})

    def hire(self, on_gpu: bool, calls: int) -> None:
        """Have an actor for each of so many calls, as far as there are seats."""
        now, own = time.monotonic(), [actor for actor in self.actors.values() if bool(actor.seat.gpus) == on_gpu]
        short = calls - sum(actor.is_ready or now - actor.since < _SLOW_START_S for actor in own)
        free = [seat for seat in self.seats[on_gpu] if seat.key not in self.actors and seat.node not in self.unfit]
        for seat in free[: max(short, 0)]:
            options = _ACTOR.options(
                num_cpus=seat.cpus,
                num_gpus=seat.gpus,
                max_concurrency=seat.depth,
                scheduling_strategy=NodeAffinitySchedulingStrategy(seat.node, soft=False),
                enable_task_events=False,
            )
            self.actors[seat.key] = actor = Actor(seat, options.remote(seat.threads, *self._surroundings))
            self._examine(actor)

    def ask_for_gpus(self, calls: int) -> None:
        """From the autoscaler, for so many calls, and no more than the user allows."""
        self.hire(True, wanted := min(self._gpus, calls))  # Only what no free GPU can meet shows as demand.
        count = wanted - len(self.seats[True])
        self._demands = ray.wait(self._demands, num_returns=len(self._demands), timeout=0)[1] if self._demands else []
        while len(self._demands) > max(count, 0):
            ray.cancel(self._demands.pop())
        self._demands += [_want_gpu.remote() for _ in range(count - len(self._demands))]

    def _examine(self, actor: Actor) -> None:
        def answered(answer: Any) -> None:
            node = actor.seat.node
            if self.actors.get(actor.seat.key) is not actor:
                return
            if not answer.exception() and not answer.result():
                actor.is_ready, actor.since, self._bad_starts[node] = True, time.monotonic(), 0
                return
            self.end(actor)
            if isinstance(answer.exception(), ActorUnschedulableError):  # Its node has gone.
                return
            if not any(other.seat.node == node for other in self.actors.values()):
                self._bad_starts[node] = self._bad_starts.get(node, 0) + 1
            if self._bad_starts.get(node, 0) >= _BAD_STARTS:
                self._leave_out(node, lack_of(answer))

        actor.is_ready, actor.since = False, time.monotonic()
        self._when_done(actor.handle.lack.remote(self._fitness), answered)

    def note_success(self, node: str, failed_on: Iterable[str], kind: object) -> None:
        """A node is to blame when call after call of one kind fails there and then succeeds elsewhere."""
        self._strikes[node, kind] = 0
        for other in set(failed_on) - {node}:
            self._strikes[other, kind] += 1
            if self._strikes[other, kind] >= _STRIKES:
                self._leave_out(other, "fails at work that other nodes can do. Check its GPU and its libraries.")

    def _leave_out(self, node: str, why: str | None) -> None:
        if node in self.names and node not in self.unfit:
            self.unfit[node] = f"Node {self.names[node]} {why}"
            self._pardons[node] = time.monotonic() + _LEFT_OUT_S
            self._say(f"{self.unfit[node]} It is left out for {_LEFT_OUT_S // 60} minutes.")

    def doubt(self, node: str) -> None:
        """After one of its actors has died, the idle ones must show that the node itself has not."""
        for actor in list(self.actors.values()):
            if actor.seat.node == node and actor.is_ready and not actor.calls:
                self._examine(actor)

    def end(self, actor: Actor) -> None:
        if self.actors.get(actor.seat.key) is actor:
            del self.actors[actor.seat.key]
            ray.kill(actor.handle)

    def disband(self) -> None:
        self.ask_for_gpus(0)
        for actor in list(self.actors.values()):
            self.end(actor)


def lack_of(answer: Any) -> str | None:
    """From the future of `Fitness.lack`."""
    if error := answer.exception():
        cause = "".join(re.findall(r"No module named \S+", str(error))[-1:]) or type(error).__name__
        return f"could not start a worker ({cause}). Install the same Mapstrata on every node."
    return answer.result()
