"""What a run remembers of its scans' headers, so that it opens only the files that have changed."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import requests
from affine import Affine

from pipeline.catalogue.rows import PIXELS, Row
from pipeline.errors import UnreadableScan
from pipeline.files import fingerprint
from pipeline.scans.files import OUT_OF_REACH, composed, is_on_the_web, sampled_digest, split_zip
from pipeline.scans.placement import Placement, read_placement
from pipeline.scans.unpack import is_packed
from pipeline.storage.location import locate

log = logging.getLogger(__name__)
_VERSION = 1  # Raise it when `read_placement` reads any file differently.


class Header(NamedTuple):
    placement: Placement
    revision: str | None  # For a remote scan that has changed since it was first seen, a name for what it is now.
    digest: str | None  # Of samples of its file.


class Headers:
    """`stored` is an earlier run's `entries`, or empty."""

    def __init__(self, rows: Iterable[Row], stored: dict[str, Any]) -> None:
        self.entries, self.is_changed = stored, False
        self._stamps: dict[tuple[str, str], str] = {}
        self._families: dict[tuple[str, str], str] = {}
        for folder in {os.path.dirname(row.file) for row in rows if not is_on_the_web(row.file)}:
            families = defaultdict(list)
            with suppress(*OUT_OF_REACH):  # What cannot be listed may still be readable.
                for name, stamp in sorted(locate(folder).stamps().items()):
                    self._stamps[folder, name] = stamp
                    families[_family(name)].append((name, stamp))
            self._families |= {(folder, family): fingerprint(files) for family, files in families.items()}

    def read(self, row: Row) -> Header:
        folder, name = os.path.split(row.file)
        entry = self.entries.get(key := fingerprint(row.source, row.name, row.year), {})
        new, is_remote = dict(entry), "://" in row.location
        stamp = _web_stamp(row.file) if is_on_the_web(row.file) else self._stamps.get((folder, name))
        if stamp and is_remote:
            new |= {"first": entry.get("first", stamp), "latest": stamp}
        family, corners = self._families.get((folder, _family(name))), fingerprint(row.neatline, row.neatline_crs)
        # Nothing lists the files beside a scan on the web, but these kinds need none, and are read whole.
        family = family or (stamp if "corners" in entry or is_packed(row.location) else None)
        files = family and fingerprint(_VERSION, family, row.crs)
        if not files or files != entry.get("files") or entry.get("corners", corners) != corners:
            try:
                outline = None if row.neatline_crs == PIXELS else row.outline
                own = read_placement(row.location, row.crs, outline, row.neatline_crs)
                new.pop("corners", None)
                new |= {"corners": corners} if own.by_neatline else {}
                listed = [own.crs, list(own.size_xy), list(own.transform)[:6], [*map(list, own.points)], own.neatline]
                new |= {"files": files, "crs": row.crs, "placement": listed}
            except UnreadableScan:
                # A server that is down for an hour must not cost the work that was done on its scans.
                if not (is_remote and "placement" in entry and new == entry and entry.get("crs") == row.crs):
                    raise
                log.warning("%s cannot be opened just now, and is taken to be unchanged", row.source)
        if stamp and stamp != entry.get("sampled") and (digest := sampled_digest(row.file)):
            new |= {"sampled": stamp, "digest": fingerprint(digest, composed(split_zip(row.location)[1]))}
        crs, size, transform, points, neatline = new["placement"]
        points = tuple(map(tuple, points))
        place = Placement(
            crs=crs,
            size_xy=tuple(size),
            transform=Affine(*transform),
            points=points,
            neatline=neatline,
            by_neatline="corners" in new,
        )
        if new != entry:
            self.entries[key], self.is_changed = new, True
        return Header(place, new["latest"] if new.get("first") != new.get("latest") else None, new.get("digest"))


def _family(name: str) -> str:
    """The same for a scan and for any file beside it that can georeference it."""
    return name.partition(".")[0].casefold()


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
