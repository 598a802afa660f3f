"""The stitch's Dask tasks. What one has worked out is kept, and is found again by a hash of its inputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dask import delayed

from pipeline.files import fingerprint
from pipeline.run.folder import RunFolder
from pipeline.run.units import VERSIONS
from pipeline.storage.location import Location


def task(work: Callable[..., Any], *waits_for: Any) -> Any:
    """Bind plain arguments beforehand, or Dask would search and copy them."""
    return delayed(work, name="stitch", pure=False)(*waits_for)


class Drafts:
    """The folder of the places' drafts. It notes what is asked for, so that all else can be cleared away."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.state / "places"
        self._wanted: set[str] = set()

    def note(self, *inputs: object) -> Location:
        self._wanted.add(name := fingerprint(VERSIONS["stitch"], inputs))
        return self._path / f"{name}.json"

    def clear_stale(self) -> None:
        stale = [name for name in self._path.names() if name.partition(".")[0] not in self._wanted]
        self._path.each(lambda name: (self._path / name).remove(), stale)


def beside(note: Location, table: str) -> Location:
    return note.with_name(note.name.replace("json", f"{table}.parquet"))


def noted(note: Location, work: Callable[..., Any], *waits_for: Any) -> Any:
    """A task that is skipped once its result is in `note`."""
    return task(partial(_once, note, work), *waits_for)


def _once(note: Location, work: Callable[..., Any], *arguments: Any) -> Any:
    if (result := note.read_json(None)) is None:
        note.write_json(result := work(*arguments))
    return result
