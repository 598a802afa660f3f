"""The sheets that a run has and its catalogue no longer lists. A half-saved file must not erase them."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from pipeline.catalogue.archive import Archive
from pipeline.catalogue.sheet import Sheet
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
    return [
        entry
        for entry, successor in _successors(entries, archive, crs)
        if successor is None and (area is None or area.intersects(shapely.box(*entry["bounds"])))
    ]


def earlier_years(entries: Sequence[Entry], archive: Archive, crs: str) -> dict[Sheet, list[int]]:
    """The years that sheets had before their rows were changed, oldest listing first. Corrections may name those."""
    stored = {_key(entry): entry.get("earlier_years", []) for entry in entries}
    found = {sheet: stored.get(_key_of(sheet), []) for sheet in archive.sheets}
    for entry, successor in _successors(entries, archive, crs):
        if successor:
            years = [*entry.get("earlier_years", []), entry["year"]]
            found[successor] = [year for year in years if year != successor.year]
    return {sheet: years for sheet, years in found.items() if years}


def _successors(entries: Sequence[Entry], archive: Archive, crs: str) -> Iterator[tuple[Entry, Sheet | None]]:
    """Each unlisted entry with the new row in its place: one of its year, or else its scan under another year."""
    known = set(map(_key, entries))
    new = [sheet for sheet in archive.sheets if _key_of(sheet) not in known]
    index, redated = shapely.STRtree([sheet.footprint(crs) for sheet in new]), set()
    for entry in unlisted(entries, archive):
        if entry.get("dropped"):
            continue
        there = [new[number] for number in index.query(shapely.box(*entry["bounds"]).centroid, "intersects")]
        successor = next((sheet for sheet in there if sheet.year == entry["year"]), None)
        if successor is None:
            same = (sheet for sheet in there if _is_scan_of(sheet, entry) and sheet not in redated)
            successor = min(same, key=lambda sheet: abs(sheet.year - entry["year"]), default=None)
            redated.add(successor)
        yield entry, successor


def _is_scan_of(sheet: Sheet, entry: Entry) -> bool:
    """By its name or its content. Where years come from file names, a new year is a new name too."""
    return sheet.file_name == entry["file"] or (sheet.digest is not None and sheet.digest == entry.get("digest"))


def check_lost(catalogue: object, lost: Sequence[Entry], entries: Sequence[Entry], is_meant: bool) -> None:
    """`entries` are all that the run has."""
    if not lost:
        return
    total = sum(not entry.get("dropped") for entry in entries)
    names = ", ".join(f"{entry['file']} ({entry['year']})" for entry in lost[:_NAMED])
    names += f" and {len(lost) - _NAMED:,} more" if len(lost) > _NAMED else ""
    said = f"{catalogue}: no longer lists {len(lost):,} of the run's {total:,} sheets: {names}."
    if not is_meant and len(lost) > min(_FEW, total / 2):
        raise BadCatalogue(f"{said} Restore their rows, or drop them with `mapstrata run --drop-sheets`.")
    log.warning("%s They are dropped from the cube and the tables.", said)


def kept_outside(entries: Sequence[Entry], archive: Archive, crs: str, area: BaseGeometry | None) -> list[Entry]:
    """The unlisted ones that reach beyond a box, where they stay.

    Those that the box touches, or that another row has taken over from, are marked as `dropped`: no later run is
    to count them as lost.
    """
    if area is None:
        return []
    lost, kept = set(map(_key, lost_sheets(entries, archive, crs, None))), []
    for entry in unlisted(entries, archive):
        box = shapely.box(*entry["bounds"])
        if not area.covers(box):
            kept.append(entry if _key(entry) in lost and not area.intersects(box) else entry | {"dropped": True})
    return kept


def _key(entry: Entry) -> tuple[str, str, int]:
    return entry["file"], entry["sheet"], entry["year"]


def _key_of(sheet: Sheet) -> tuple[str, str, int]:
    return sheet.file_name, sheet.row.name, sheet.year
