"""What the stages ask of whoever does their work, and the plainest answer: the calling process."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any

from model_core.errors import BadInput
from pipeline.catalogue.secrets import redacted
from pipeline.errors import WorkFailed
from pipeline.run.units import DEADLINE_S, Unit


class Workers(ABC):
    at_once = 1  # Calls that are started and not ended, at most.

    @abstractmethod
    def start(self, call: Callable[[], Any], needs_model: bool = False, deadline_s: float = DEADLINE_S) -> Future[Any]:
        """The future fails only when the call has had all its tries."""

    @abstractmethod
    def check(self) -> None:
        """Raise if the run must not go on. It is asked before anything that readers will see."""

    def run(self, units: Iterable[Unit]) -> Iterator[tuple[Unit, BaseException | None]]:
        """Yield each unit as it ends, with its error if it failed."""
        ended: SimpleQueue[Future[Any]] = SimpleQueue()
        waiting = iter(units)
        started: dict[Future[Any], Unit] = {}
        while True:
            while len(started) < self.at_once and (unit := next(waiting, None)):
                future = self.start(partial(unit.work, unit.record), unit.needs_model, unit.deadline_s)
                started[future] = unit
                future.add_done_callback(ended.put)
            if not started:
                return
            if error := (future := ended.get()).exception():
                self.check()
            yield started.pop(future), error

    def compute(self, tasks: list[Any], on_task: Callable[[], object] = lambda: None) -> list[Any]:
        """The results of these Dask tasks. Data that is not small goes from task to task through the run's folder."""
        import dask
        from dask.local import get_async

        def submit(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
            return self.start(partial(function, *arguments))

        callbacks = [(None, None, None, lambda *_: on_task(), None)]
        scheduler = partial(get_async, submit, self.at_once, callbacks=callbacks)
        return list(dask.compute(*tasks, scheduler=scheduler, optimize_graph=False, traverse=False))


class InProcess(Workers):
    def __init__(self, is_safe: Callable[[], bool] = lambda: True) -> None:
        self._is_safe = is_safe

    def check(self) -> None:
        wait_until(self._is_safe)

    def start(self, call: Callable[[], Any], needs_model: bool = False, deadline_s: float = DEADLINE_S) -> Future[Any]:
        self.check()
        future: Future[Any] = Future()
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)
        return future


def wait_until(is_safe: Callable[[], bool]) -> None:
    while not is_safe():
        time.sleep(0.2)


def explained(error: BaseException) -> str:
    """One line that may be shown and stored."""
    message = redacted(" ".join(str(error).split()))
    return message if isinstance(error, BadInput | WorkFailed) else f"{type(error).__name__}: {message[:1000]}"
