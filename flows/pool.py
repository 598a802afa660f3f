"""Hands calls to Ray actors, with a deadline for each and a few tries, while nodes come and go.

One thread makes every decision. Others reach it through a queue of events.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from queue import Empty, SimpleQueue
from typing import Any

from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from flows.crew import Actor, Crew
from flows.progress import say
from flows.worker import Crashed, Fitness
from model_core.errors import BadInput
from pipeline.errors import WorkFailed
from pipeline.run.settings import Settings
from pipeline.run.units import DEADLINE_S
from pipeline.run.workers import Workers, explained, wait_until

PAUSES_S = (1, 4)  # Before the second try and the third, which is the last.
_LOOK_S = 1
_OTHER_NODE_S = 60  # How long a retry waits for an actor to start on a node that it has not failed on.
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
    failed_on: tuple[str, ...] = ()  # Nodes.
    since: float = 0  # When it was sent, or when its next try is due.
    is_warm_up: bool = False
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
        self._retrying: list[_Call] = []
        self._warm_ups: list[_Call] = []
        self._results: set[Any] = set()
        self._open: set[_Call] = set()
        self._stopped: BaseException | None = None
        self._stalled_since, self._has_said = time.monotonic(), False
        self._crew.look_around()

    def start(self, call: Callable[[], Any], needs_model: bool = False, deadline_s: float = DEADLINE_S) -> Future[Any]:
        own = _Call(call, needs_model, self._deadline_s or deadline_s)
        self._events.put(partial(self._accept, own))
        return own.future

    def warm_up(self, call: Callable[[], Any], actors: int) -> None:
        """Have up to so many of the model's actors make this call, each when it has nothing else to do."""
        calls = [_Call(call, True, DEADLINE_S, is_warm_up=True) for _ in range(min(actors, self.model_seats))]
        self._events.put(partial(self._warm_ups.extend, calls))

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
    def working(self) -> Iterator[Pool]:
        closed = threading.Event()
        (thread := threading.Thread(target=self._serve, args=(closed,), name="mapstrata-pool", daemon=True)).start()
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
        if call.needs_model:
            self._warm_ups.clear()
        self._open.add(call)
        return self._waiting[call.needs_model].append(call)

    def _dispatch(self) -> None:
        if not self._is_safe():
            return
        held = {self._retry(call) for call in list(self._retrying) if call.since <= time.monotonic()}
        for needs_model in (True, False):
            if waiting := self._waiting[needs_model]:
                own = [actor for actor in self._actors_for(needs_model, len(waiting)) if actor not in held]
                while waiting and (free := [actor for actor in own if _has_room(actor)]):
                    self._send(waiting.popleft(), min(free, key=lambda actor: len(actor.calls)))
        if self._warm_ups:
            self._send_warm_ups()

    def _send_warm_ups(self) -> None:
        """One actor is kept for other work, since the editions of a place are aligned one after another."""
        own = self._actors_for(True, len(self._warm_ups) + sum(actor.is_warm for actor in self._crew.actors.values()))
        room = max(self.model_seats - 1, 1) - sum(call.is_warm_up for actor in own for call in actor.calls)
        for actor in [actor for actor in own if not actor.calls and not actor.is_warm][
            : min(room, len(self._warm_ups))
        ]:
            actor.is_warm = True
            self._open.add(call := self._warm_ups.pop())
            self._send(call, actor)

    def _actors_for(self, needs_model: bool, calls: int) -> list[Actor]:
        """Those that can take such calls. More are started if there are seats for them."""
        crew, on_gpu = self._crew, needs_model and self._crew.has_gpus
        own = [actor for actor in crew.actors.values() if bool(actor.seat.gpus) == on_gpu]
        if len(own) < len(crew.seats[on_gpu]):
            crew.hire(on_gpu, calls + sum(len(actor.calls) for actor in own))
        return [actor for actor in own if actor.is_ready and not actor.is_retiring]

    def _retry(self, call: _Call) -> Actor | None:
        """Send it, or return the actor that is to take nothing else meanwhile.

        A broken node is always the first to be free, so the call waits for one that it has not failed on.
        """
        seats = self._crew.seats[call.needs_model and self._crew.has_gpus]
        untried = {seat.node for seat in seats} - set(call.failed_on)
        own = self._actors_for(call.needs_model, len(seats) if call.failed_on and untried else 1)
        others = [actor for actor in own if actor.seat.node in untried]
        may_stay = not untried or time.monotonic() - call.since > _OTHER_NODE_S
        actor = min(others or (own if may_stay else []), key=lambda actor: len(actor.calls), default=None)
        if actor and not actor.calls:
            self._retrying.remove(call)
            self._send(call, actor)
        return actor

    def _send(self, call: _Call, actor: Actor) -> None:
        if not actor.calls:
            actor.since = time.monotonic()
        actor.calls.append(call)
        call.since = time.monotonic()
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
            self._crew.note_success(actor.seat.node, call.failed_on, call.needs_model)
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
                self._retrying.append(call)

    def _fail(self, call: _Call, actor: Actor, error: Exception) -> None:
        call.failures, call.failed_on, call.alone = call.failures + 1, (*call.failed_on, actor.seat.node), True
        if call.failures <= len(PAUSES_S):
            call.since = time.monotonic() + PAUSES_S[call.failures - 1]
            return self._retrying.append(call)
        if len(self._crew.names) > 1 and not isinstance(error, BadInput):
            error = type(error)(f"{error} (last on node {self._crew.names.get(actor.seat.node, 'that has left')})")
        self._open.remove(call)
        return call.future.set_exception(error)

    def _look(self) -> None:
        crew, now = self._crew, time.monotonic()
        crew.look_around()
        for actor in list(crew.actors.values()):
            deadline_s = max((call.deadline_s for call in actor.calls), default=inf)
            # A call may have had to wait for the model while each of the actor's other calls had its turn.
            if now - actor.since > deadline_s or any(
                now - c.since > deadline_s * actor.seat.depth for c in actor.calls
            ):
                self._lose(actor, WorkFailed(f"it took over {deadline_s:,.0f} s. If it needs more, raise --deadline."))
        crew.ask_for_gpus(sum(call.needs_model for call in self._open) if crew.has_plain_nodes else len(self._open))
        if not self._open or any(actor.calls for actor in crew.actors.values()):
            self._stalled_since, self._has_said = now, False
            return
        wanted = "GPU" if crew.has_gpus and any(call.needs_model for call in self._open) else "core"
        if crew.unfit and not any(crew.seats.values()):
            raise WorkFailed(f"no node can work. {next(iter(crew.unfit.values()))}")
        if now - self._stalled_since > _PATIENCE_S:
            raise WorkFailed(f"the cluster has had no free {wanted} for {_PATIENCE_S // 60} minutes. Add a node.")
        if now - self._stalled_since > _SAY_WAITING_S and not self._has_said:
            say(f"Waiting for a node with a free {wanted}")
            self._has_said = True


def _has_room(actor: Actor) -> bool:
    return not actor.calls or (len(actor.calls) < actor.seat.depth and not actor.calls[0].alone)
