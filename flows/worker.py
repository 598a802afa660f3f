"""The Ray actor. It runs whatever it is given, and what that loads, such as the model, stays loaded."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from flows.garbage import collect_garbage_seldom
from model_core.batches import halve_batches
from model_core.errors import BadInput
from pipeline.catalogue.secrets import public
from pipeline.errors import WorkFailed
from pipeline.run.workers import explained
from pipeline.storage.location import Location


@dataclass(frozen=True)
class Fitness:
    """What a node must have in common with the driver."""

    release: str
    beacon: Location
    scans: list[str]  # A sample of those that the driver can read.

    def lack(self) -> str | None:
        if (own := version("mapstrata")) != self.release:
            return f"has Mapstrata {own}, and this is {self.release}. Install the same on every node."
        out = self.beacon.parent.parent
        try:
            if not self.beacon.exists():
                return f"cannot see {out}. Put OUT on S3, or on a disk that every node has under the same path."
            self.beacon.write(b"seen")
        except (OSError, WorkFailed) as error:
            return f"cannot use {out}: {explained(error)} Each node needs access of its own."
        if unseen := next((scan for scan in self.scans if not can_read(scan)), None):
            fix = "Give it credentials" if "://" in unseen else "Put the scans on S3, or on a disk that every node has"
            return f"cannot read {public(unseen)}. {fix}."
        return None


def can_read(scan: str) -> bool:
    from pipeline.scans.pixels import open_scan

    with suppress(BadInput), open_scan(scan):
        return True
    return False


class Worker:
    def __init__(self, threads: int, home: str | None, folder: str | None) -> None:
        collect_garbage_seldom()
        import cv2
        import pyarrow

        if home and folder:  # An embedded Ray starts in a private folder. The user's caches and credentials are here.
            os.environ["HOME"] = home
            os.chdir(folder)
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
        os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = "256"  # Every batch size adds kernels and their buffers.
        cv2.setNumThreads(threads)
        pyarrow.set_cpu_count(threads)

    def lack(self, fitness: Fitness | None) -> str | None:
        return fitness.lack() if fitness else None

    def call(self, work: Callable[[], Any], halvings: int) -> tuple[Any, Exception | None]:
        """An error is returned, and as plain text, so that Ray logs no secret and the driver imports no torch."""
        halve_batches(halvings)
        try:
            return work(), None
        except (BadInput, WorkFailed) as error:
            return None, type(error)(explained(error))
        except Exception as error:
            return None, Crashed(explained(error))


class Crashed(WorkFailed):
    """An error that nothing foresaw. It may have left its worker, or its GPU, in a bad state."""
