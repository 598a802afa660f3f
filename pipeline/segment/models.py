"""A model as a worker gets it: loaded once, and used by one chunk at a time."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from model_core.batches import within_memory
from pipeline.storage.location import Location

_TURN = threading.Lock()  # While one thread of a worker has the model, the others read and write their chunks.


@dataclass(frozen=True)
class ModelFiles:
    folder: Location
    digest: str
    base: Location | None = None  # The folder of SAM2's weights, unless they come from this machine's cache.

    def use[Result](self, work: Callable[[Any], Result]) -> Result:
        with _TURN:
            return within_memory(partial(work, _loaded(self)))

    def device(self) -> str:
        return str(self.use(lambda model: model.device.type))


@cache
def _loaded(files: ModelFiles) -> Any:
    """A driver never imports torch."""
    from model_core.loading import load

    with files.folder.as_folder() as folder, files.base.as_folder() if files.base else nullcontext() as base:
        return load(folder, base and next(base.glob("[!.]*.safetensors")))
