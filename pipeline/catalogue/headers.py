"""What a run remembers of its scans' headers, so that it opens only the files that have changed."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import requests
from affine import Affine

from model_core.errors import BadInput
from pipeline.catalogue.rows import Row
from pipeline.errors import StoreFailed
from pipeline.files import fingerprint
from pipeline.scans.placement import Placement, read_placement
from pipeline.storage.location import locate

_VERSION = 1  # Raise it when `read_placement` reads any file differently.


class Headers:
    """`stored` is an earlier run's `entries`, or empty."""

    def __init__(self, rows: Iterable[Row], stored: dict[str, Any]) -> None:
        self.entries, self.is_changed = stored, False
        self._stamps: dict[tuple[str, str], str] = {}
        self._families: dict[tuple[str, str], str] = {}
        for folder in {os.path.dirname(row.location) for row in rows if not _is_on_the_web(row)}:
            families = defaultdict(list)
            with suppress(OSError, StoreFailed, BadInput):  # What cannot be listed may still be readable.
                for name, stamp in sorted(locate(folder).stamps().items()):
                    self._stamps[folder, name] = stamp
                    families[_family(name)].append((name, stamp))
            self._families |= {(folder, family): fingerprint(files) for family, files in families.items()}

    def read(self, row: Row) -> tuple[Placement, str | None]:
        """The placement, and for a remote scan that has changed since it was first seen, a name for what it is now."""
        folder, name = os.path.split(row.location)
        entry = self.entries.get(key := fingerprint(row.source, row.name, row.year), {})
        new = dict(entry)
        files = (family := self._families.get((folder, _family(name)))) and fingerprint(_VERSION, family, row.crs)
        if files and files == entry.get("files"):
            crs, size, transform, points, neatline = entry["placement"]
            points = tuple(map(tuple, points))
            place = Placement(
                crs=crs, size_xy=tuple(size), transform=Affine(*transform), points=points, neatline=neatline
            )
        else:
            place = read_placement(row.location, row.crs)
            if files:
                new["files"] = files
                new["placement"] = place.crs, place.size_xy, tuple(place.transform)[:6], place.points, place.neatline
        stamp = _web_stamp(row.location) if _is_on_the_web(row) else self._stamps.get((folder, name))
        if stamp and "://" in row.location:
            new |= {"first": entry.get("first", stamp), "latest": stamp}
        if new != entry:
            self.entries[key], self.is_changed = new, True
        return place, new["latest"] if new.get("first") != new.get("latest") else None


def _family(name: str) -> str:
    """The same for a scan and for any file beside it that can georeference it."""
    return name.partition(".")[0].casefold()


def _is_on_the_web(row: Row) -> bool:
    return row.location.lower().startswith(("http://", "https://"))


def _web_stamp(url: str) -> str | None:
    """By GET, since a signed address often allows nothing else."""
    with (
        suppress(requests.RequestException),
        requests.get(url, headers={"Range": "bytes=0-0"}, stream=True, timeout=30) as answer,
    ):
        if answer.status_code == 206:
            said = answer.headers
            return f"{said.get('Content-Range')} {said.get('Last-Modified') or said.get('ETag')}"
    return None
