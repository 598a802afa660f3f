"""The sheets that a run has and its catalogue no longer lists. A half-saved file must not erase them."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from pipeline.catalogue.archive import Archive
from pipeline.errors import BadCatalogue

log = logging.getLogger(__name__)
Entry = dict[str, Any]  # A sheet as `run.json` lists it.
_FEW, _NAMED = 2, 5


def unlisted(entries: Sequence[Entry], archive: Archive) -> list[Entry]:
    """Those for which no row has the same file name, sheet name and year."""
    rows = [*(sheet.row for sheet in archive.sheets), *archive.unreadable]
    left, found = Counter((Path(row.source).name, row.name, row.year) for row in rows), []
    for entry in entries:
        left[_key(entry)] -= 1
        if left[_key(entry)] < 0:
            found.append(entry)
    return found


def lost_sheets(entries: Sequence[Entry], archive: Archive, crs: str, area: BaseGeometry | None) -> list[Entry]:
    """Those that this run would drop. One that was renamed, replaced or given another year is not lost."""
    known = set(map(_key, entries))
    new = [sheet for sheet in archive.sheets if (sheet.file_name, sheet.row.name, sheet.year) not in known]
    index, redated, lost = shapely.STRtree([sheet.footprint(crs) for sheet in new]), set(), []
    for entry in unlisted(entries, archive):
        box = shapely.box(*entry["bounds"])
        if entry.get("dropped") or (area is not None and not area.intersects(box)):
            continue
        there = [new[number] for number in index.query(box.centroid, "intersects")]
        if any(sheet.year == entry["year"] for sheet in there):
            continue
        if same := [sheet for sheet in there if sheet.file_name == entry["file"] and sheet not in redated]:
            redated.add(same[0])
        else:
            lost.append(entry)
    return lost


def check_lost(catalogue: object, lost: Sequence[Entry], total: int, is_meant: bool) -> None:
    """`total` is the number of sheets that the run has."""
    if not lost:
        return
    names = ", ".join(f"{entry['file']} ({entry['year']})" for entry in lost[:_NAMED])
    names += f" and {len(lost) - _NAMED:,} more" if len(lost) > _NAMED else ""
    said = f"{catalogue}: no longer lists {len(lost):,} of the run's {total:,} sheets: {names}."
    if not is_meant and len(lost) > min(_FEW, total / 2):
        raise BadCatalogue(f"{said} Restore their rows, or drop them with `mapstrata run --drop-sheets`.")
    log.warning("%s They are dropped from the cube and the tables.", said)


def kept_outside(entries: Sequence[Entry], archive: Archive, area: BaseGeometry | None) -> list[Entry]:
    """The unlisted ones that reach beyond a box, where they stay. Those that it touches are marked as `dropped`."""
    if area is None:
        return []
    boxes = ((entry, shapely.box(*entry["bounds"])) for entry in unlisted(entries, archive))
    return [
        entry | {"dropped": True} if area.intersects(box) else entry for entry, box in boxes if not area.covers(box)
    ]


def _key(entry: Entry) -> tuple[str, str, int]:
    return entry["file"], entry["sheet"], entry["year"]
