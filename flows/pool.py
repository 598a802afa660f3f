"""Hands calls to Ray actors, with a deadline for each and a few tries, while nodes come and go.

One thread makes every decision. Others reach it through a queue of events.
"""

import heapq
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from flows.crew import Actor, Crew
from flows.progress import say
from flows.worker import Crashed, Fitness
from pipeline.errors import WorkFailed
from pipeline.run.settings import Settings
from pipeline.run.units import DEADLINE_S
from pipeline.run.workers import Workers, explained, wait_until

PAUSES_S = (1, 4)  # Before the second try and the third, which is the last.
_LOOK_S = 1
_SAY_WAITING_S, _PATIENCE_S = 30, 1800


@dataclass(eq=False, slots=True)
class _Call:
    work: Callable[[], Any]
    needs_model: bool
    deadline_s: float
    future: Future[Any] = field(default_factory=Future)
    failures: int = 0
    deaths: int = 0
    halvings: int = 0
    failed_on: str | None = None  # A node.
    alone: bool = False  # It was on an actor that went wrong, so now it must show whether it was the cause.


class Pool(Workers):
    at_once = 2048

    def __init__(
        self,
        settings: Settings,
        is_safe: Callable[[], bool],
        fitness: Fitness | None,
        surroundings: tuple[str | None, str | None],
    ) -> None:
        self._deadline_s, self._is_safe = settings.deadline, is_safe
        self._events: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._crew = Crew(settings.workers, settings.gpus, fitness, surroundings, self._when_done, say)
        self._waiting: dict[bool, deque[_Call]] = {False: deque(), True: deque()}  # By whether they need the model.
        self._pausing: list[tuple[float, int, _Call]] = []
        self._results: set[Any] = set()
        self._open: set[_Call] = set()
        self._stopped: BaseException | None = None
        self._stalled_since, self._has_said = time.monotonic(), False
        self._crew.look_around()

    def start(self, call: Callable[[], Any], needs_model: bool = False, deadline_s: float = DEADLINE_S) -> Future[Any]:
        own = _Call(call, needs_model, self._deadline_s or deadline_s)
        self._events.put(partial(self._accept, own))
        return own.future

    def check(self) -> None:
        if self._stopped:
            raise self._stopped
        wait_until(self._is_safe)

    @property
    def model_seats(self) -> int:
        return len(self._crew.seats[self._crew.has_gpus])

    @property
    def has_gpus(self) -> bool:
        return self._crew.has_gpus

    @contextmanager
    def working(self) -> Iterator["Pool"]:
        closed = threading.Event()
        (thread := threading.Thread(target=self._serve, args=(closed,), daemon=True)).start()
        try:
            yield self
        finally:
            self._events.put(closed.set)
            thread.join(10)

    def _serve(self, closed: threading.Event) -> None:
        looked = time.monotonic()
        while not closed.is_set():
            try:
                with suppress(Empty):
                    self._events.get(timeout=0.2)()
                    for _ in range(self._events.qsize()):
                        self._events.get()()
                if not self._stopped and not closed.is_set():
                    if time.monotonic() - looked > _LOOK_S:
                        self._look()
                        looked = time.monotonic()
                    self._dispatch()
            except Exception as error:
                self._stop(error if isinstance(error, WorkFailed) else WorkFailed(f"Ray failed: {explained(error)}"))
        with suppress(Exception):  # The cluster may be gone.
            self._crew.disband()

    def _stop(self, error: WorkFailed) -> None:
        self._stopped = self._stopped or error
        while self._open:
            self._open.pop().future.set_exception(self._stopped)

    def _when_done(self, result: Any, handle: Callable[[Future[Any]], None]) -> None:
        def handled(future: Future[Any]) -> None:
            self._results.remove(result)
            handle(future)

        self._results.add(result)  # Or Ray would forget it.
        result.future().add_done_callback(lambda future: self._events.put(partial(handled, future)))

    def _accept(self, call: _Call) -> None:
        if self._stopped:
            return call.future.set_exception(self._stopped)
        self._open.add(call)
        return self._waiting[call.needs_model].append(call)

    def _dispatch(self) -> None:
        while self._pausing and self._pausing[0][0] <= time.monotonic():
            call = heapq.heappop(self._pausing)[2]
            self._waiting[call.needs_model].appendleft(call)
        if not self._is_safe():
            return
        crew = self._crew
        for needs_model in (True, False):
            if not (waiting := self._waiting[needs_model]):
                continue
            on_gpu = needs_model and crew.has_gpus
            own = [actor for actor in crew.actors.values() if bool(actor.seat.gpus) == on_gpu]
            if len(own) < len(crew.seats[on_gpu]):
                crew.hire(on_gpu, len(waiting) + sum(len(actor.calls) for actor in own))
            while waiting and (actor := _best_for(waiting[0], own)):
                self._send(waiting.popleft(), actor)

    def _send(self, call: _Call, actor: Actor) -> None:
        if not actor.calls:
            actor.since = time.monotonic()
        actor.calls.append(call)
        self._when_done(actor.handle.call.remote(call.work, call.halvings), partial(self._answered, call, actor))

    def _answered(self, call: _Call, actor: Actor, answer: Future[Any]) -> None:
        if call not in actor.calls or self._stopped:
            return None
        if isinstance(trouble := answer.exception(), RayActorError | OutOfMemoryError) and not isinstance(
            trouble, RayTaskError
        ):
            cause = "ran out of memory" if isinstance(trouble, OutOfMemoryError) else "died"
            error = WorkFailed(f"its worker {cause}. If memory is short, lower --workers or --chunk.")
            for own in actor.calls:
                own.deaths += 1
                # The kernel's out-of-memory kill looks like any other death, but it comes again.
                own.halvings += isinstance(trouble, OutOfMemoryError) or own.deaths > 1
            self._lose(actor, error)
            return self._crew.doubt(actor.seat.node)
        result, failure = (None, Crashed(explained(getattr(trouble, "cause", trouble)))) if trouble else answer.result()
        actor.calls.remove(call)
        actor.since = time.monotonic()
        if failure:
            actor.is_retiring |= isinstance(failure, Crashed)
            self._fail(call, actor, failure)
        else:
            self._open.remove(call)
            call.future.set_result(result)
        return self._crew.end(actor) if actor.is_retiring and not actor.calls else None

    def _lose(self, actor: Actor, error: Exception) -> None:
        calls, actor.calls = actor.calls, []
        self._crew.end(actor)
        for call in calls:
            if len(calls) == 1:
                self._fail(call, actor, error)
            else:
                call.alone = True
                self._waiting[call.needs_model].appendleft(call)

    def _fail(self, call: _Call, actor: Actor, error: Exception) -> None:
        call.failures, call.failed_on, call.alone = call.failures + 1, actor.seat.node, True
        if call.failures > len(PAUSES_S):
            self._open.remove(call)
            call.future.set_exception(error)
        else:
            heapq.heappush(self._pausing, (time.monotonic() + PAUSES_S[call.failures - 1], id(call), call))

    def _look(self) -> None:
        crew, now = self._crew, time.monotonic()
        crew.look_around()
        for actor in list(crew.actors.values()):
            if actor.calls and now - actor.since > (deadline_s := max(call.deadline_s for call in actor.calls)):
                self._lose(actor, WorkFailed(f"it took over {deadline_s:,.0f} s. If it needs more, raise --deadline."))
        crew.ask_for_gpus(sum(call.needs_model for call in self._open) if crew.has_plain_nodes else len(self._open))
        if not any(self._waiting.values()) or any(actor.calls for actor in crew.actors.values()):
            self._stalled_since, self._has_said = now, False
            return
        wanted = "GPU" if self._waiting[True] and crew.has_gpus else "core"
        if crew.unfit and not any(crew.seats.values()):
            raise WorkFailed(f"no node can work. {next(iter(crew.unfit.values()))}")
        if now - self._stalled_since > _PATIENCE_S:
            raise WorkFailed(f"the cluster has had no free {wanted} for {_PATIENCE_S // 60} minutes. Add a node.")
        if now - self._stalled_since > _SAY_WAITING_S and not self._has_said:
            say(f"Waiting for a node with a free {wanted}")
            self._has_said = True


def _best_for(call: _Call, actors: list[Actor]) -> Actor | None:
    free = (
        actor
        for actor in actors
        if actor.is_ready
        and not actor.is_retiring
        and (not actor.calls or (len(actor.calls) < actor.seat.depth and not call.alone and not actor.calls[0].alone))
    )
    return min(free, key=lambda actor: (actor.seat.node == call.failed_on, len(actor.calls)), default=None)
