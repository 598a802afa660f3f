"""Long-lived Ray actors, and the loop that feeds them units of work."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from model_core.errors import BadInput
from pipeline.run.units import Unit

WORKER_BYTES = 3 * 10**9
_RETRIES = 2  # After an actor's death. An exception would only come again.


class Worker:
    """Runs whatever it is given. What that loads and caches, such as the model, stays loaded."""

    def __init__(self, home: str, folder: str, threads: int) -> None:
        import cv2

        # Ray was started in a private folder. The user's caches and credentials are found from these.
        os.environ["HOME"] = home
        os.chdir(folder)
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
        os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = "256"  # Every batch size adds kernels and their buffers.
        cv2.setNumThreads(threads)

    def call(self, work: Callable[[Path], object], path: Path) -> object:
        return work(path)


class Pool:
    """`size` actors that share the cores, and that each hold `gpus` of a GPU."""

    def __init__(self, size: int, gpus: float = 0) -> None:
        threads = max(int(ray.cluster_resources()["CPU"]) // size, 1)
        actor: Any = ray.remote(num_cpus=0, num_gpus=gpus, max_restarts=-1, max_task_retries=_RETRIES)(Worker)
        self.actors = [actor.remote(str(Path.home()), os.getcwd(), threads) for _ in range(size)]

    def warm(self, load: Callable[[Path], object], path: Path, count: int) -> None:
        """Have some actors start on something that they will need. A failure shows when they do."""
        for actor in self.actors[:count]:
            actor.call.remote(load, path)

    def ask(self, question: Callable[[Path], object], path: Path) -> object:
        """The first actor's answer, or None if it has none."""
        answer = self.actors[0].call.remote(question, path)
        return None if _error_of(answer) else ray.get(answer)

    def run(self, units: Sequence[Unit]) -> Iterator[tuple[Unit, str | None]]:
        """Yield each unit as it ends, with its error if it failed."""
        waiting, idle = deque(units), deque(self.actors)
        busy: dict[Any, tuple[Unit, Any]] = {}
        while waiting or busy:
            while waiting and idle:
                unit, actor = waiting.popleft(), idle.popleft()
                busy[actor.call.remote(unit.work, unit.record)] = unit, actor
            for result in ray.wait(list(busy), timeout=0.5)[0]:
                unit, actor = busy.pop(result)
                idle.append(actor)
                yield unit, _error_of(result)


def _error_of(result: Any) -> str | None:
    try:
        ray.get(result)
    except RayTaskError as error:
        cause = " ".join(str(error.cause).split())
        return cause if isinstance(error.cause, BadInput) else f"{type(error.cause).__name__}: {cause}"
    except RayError as error:
        return f"its worker died ({type(error).__name__}). If memory ran out, lower --workers or --chunk."
    return None


def start_pools(workers: int | None, most_units: int) -> tuple[Pool, Pool]:
    """The pool that reads scans and the pool that runs the model; without a GPU they are one."""
    resources = ray.cluster_resources()
    by_cores = max(min(int(resources["CPU"]), int(resources["memory"] // WORKER_BYTES), most_units), 1)
    if not (gpus := int(resources.get("GPU", 0))):
        pool = Pool(workers or by_cores)
        return pool, pool
    workers = workers or gpus
    return Pool(by_cores), Pool(workers, gpus=1 / ceil(workers / gpus))
