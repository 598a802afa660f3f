"""The stages on the Ray pool, with their progress shown on stderr and to any other watcher."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from flows.pool import Pool
from flows.progress import progress_bar, say
from pipeline.errors import WorkFailed
from pipeline.run.job import Job
from pipeline.run.stages import Stages


class ShownStages(Stages):
    """The flow's one parameter. Being a plain class, it is not searched or stored by Prefect."""

    def __init__(self, job: Job, pool: Pool, out: str) -> None:
        super().__init__(job, pool, self._shown)
        self.out, self._pool = out, pool
        self.watcher: Callable[[float], None] = lambda share: None
        self._aligned: Future[None] = Future()
        self._device = job.files_of(job.buildings).device
        if not job.settings.ray_address:
            pool.warm_up(self._device, len(self.left_to_segment()))
        # It need not wait for Prefect.
        threading.Thread(target=self._align, name="mapstrata-align", daemon=True).start()

    def align(self) -> None:
        self._aligned.result()

    def _align(self) -> None:
        try:
            self._aligned.set_result(super().align())
        except BaseException as error:
            self._aligned.set_exception(error)

    def _models_shared(self) -> None:
        if self._pool.has_gpus:
            # Asked, not assumed: Ray can see a GPU that this build of torch cannot use.
            with suppress(WorkFailed):
                device = self._pool.start(self._device, needs_model=True).result()
                say(f"Model workers: {self._pool.model_seats}, on {device}")

    @contextmanager
    def _shown(self, stage: str, done: int, total: int | None) -> Iterator[Callable[[], None]]:
        def advance() -> None:
            bar.update()
            if total:
                self.watcher(bar.n / total)

        with progress_bar(stage, done, total) as bar:
            yield advance
