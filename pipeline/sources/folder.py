"""The scans in a folder, dated by their names or by a sheet index."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from pipeline.errors import BadCatalogue, BadScan, BadSettings, NotGeoreferenced
from pipeline.scans.files import composed
from pipeline.scans.placement import Placement, read_placement
from pipeline.scans.unpack import SCAN_SUFFIXES, is_packed, one_of_each, scans_in
from pipeline.sources.listing import Entry, Listing
from pipeline.sources.sheet_index import IndexSheet, SheetIndex
from pipeline.sources.usgs import dates_by_scan_id
from pipeline.sources.years import years_in
from pipeline.years import Years, parse_years

_MAX_SCANS = 200_000
_USGS_NAME = re.compile(r"[A-Z]{2}_(?P<sheet>.+)_(?P<id>\d+)_(?P<year>\d{4})_(?P<scale>\d{4,7})(_geo\w*)?")
_USUAL_SCALE = re.compile(r"(?<!\d)\d{4}[_ -](10000|10560|2[045]000|31680|48000|50000|62500|63360|(100|125|250)000)$")
_log = logging.getLogger(__name__)


@dataclass
class _Scan:
    path: Path
    name: str  # Its path from the folder.
    placement: Placement
    crs: str | None  # Only where the scan has none of its own.
    usgs: re.Match[str] | None
    matches: list[IndexSheet] = field(default_factory=list)
    years: Years | None = None
    presence_only: bool = False
    problem: str = "no year"
    sheet: str | None = None


def list_folder(
    folder: Path,
    *,
    pattern: str | None = None,
    year: int | None = None,
    scale: float | None = None,
    crs: str | None = None,
    index_file: Path | None = None,
    inventory: Path | None = None,
) -> Listing:
    """`year` and `crs` are for the scans that have none."""
    compiled = _compiled(composed(pattern)) if pattern else None
    index = SheetIndex(index_file) if index_file else None
    listing, scans = Listing(), []
    for path in _images(folder):
        try:
            scans.append(_opened(path, folder, crs, index))
        except BadScan as error:
            if isinstance(error, NotGeoreferenced) and path.suffix.lower() == ".pdf" and not index:
                _log.warning("%s is not georeferenced, and is passed over as a document.", path)
                continue
            listing.failures.append(f"{error}{' Or give --crs.' if 'no CRS' in str(error) else ''}")
    if not scans:
        raise BadScan(" ".join(listing.failures) or f"{folder}: holds no georeferenced scan. Give --index.")
    for scan in scans:
        _date_by_name(scan, folder, compiled)
    if not compiled:
        _date_usgs(scans, inventory)
    if index:
        _match(scans, index)
    problems: dict[str, list[str]] = {}
    for scan in scans:
        if not (years := scan.years or (Years(year, year) if year and scan.problem == "no year" else None)):
            problems.setdefault(scan.problem, []).append(scan.name)
            continue
        match = scan.matches[0] if scan.matches else None
        usual = _USUAL_SCALE.search(scan.path.stem)
        listing.entries.append(
            Entry(
                scan=scan.path,
                years=years,
                presence_only=scan.presence_only,
                sheet=scan.sheet or (match and match.name) or (scan.usgs["sheet"] if scan.usgs else scan.path.stem),
                scale=scale or (int(scan.usgs["scale"]) if scan.usgs else int(usual[1]) if usual else None),
                crs=scan.crs,
                neatline=match.outline if match else None,
                neatline_crs=index.crs if index and match else None,
            )
        )
    if problems:
        listed = "; ".join(f"{', '.join(names)} ({problem})" for problem, names in problems.items())
        raise BadCatalogue(
            f"{folder}: the year is unclear for {listed}. Say where it stands in the names, like "
            "--pattern '_(?P<year>\\d{4})\\.', or give --index, or --year for names that have none."
        )
    return listing


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise BadSettings(f"--pattern {pattern}: not a regular expression ({error}). Correct it.") from None
    if "year" not in compiled.groupindex and (compiled.groupindex or compiled.groups != 1):
        raise BadSettings(f"--pattern {pattern}: does not mark the year. Put (?P<year>\\d{{4}}) in its place.")
    return compiled


def _images(folder: Path) -> list[Path]:
    """Hidden files and runs are passed over. A linked folder is entered once."""
    if not folder.is_dir():
        raise BadSettings(f"{folder}: not a folder. Give the folder that holds the scans.")

    def unreadable(error: OSError) -> None:
        raise BadSettings(f"{error.filename}: cannot be read ({error.strerror}). Allow it, or move it away.")

    found: dict[Path, Path] = {}
    entered = set()
    for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in entered or "cube.zarr" in folders:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for path in _scans_among(Path(parent), sorted(name for name in files if not name.startswith("."))):
            found.setdefault(Path(os.path.realpath(path)), path)
        if len(found) > _MAX_SCANS:
            raise BadSettings(f"{folder}: holds more than {_MAX_SCANS:,} images, the limit. Give a folder inside it.")
    if not found:
        raise BadSettings(f"{folder}: holds no scans. Give a folder with files such as .tif, .jpg, .png or .jp2.")
    return list(found.values())


def _scans_among(folder: Path, names: list[str]) -> Iterator[Path]:
    """A zip or a PDF beside an image of its name is that image again."""
    first = set(one_of_each(names))
    for path in (folder / name for name in names if name in first or not is_packed(name)):
        if path.suffix.lower() == ".zip":
            yield from _scans_in_zip(path)
        elif path.suffix.lower() in SCAN_SUFFIXES:
            yield path


def _scans_in_zip(path: Path) -> list[Path]:
    try:
        with ZipFile(path) as archive:
            names = scans_in(archive)
    except OSError, BadZipFile:
        return [path]  # Opening it gives the error.
    return [path] if len(names) == 1 else [path / name for name in names]


def _opened(path: Path, folder: Path, crs: str | None, index: SheetIndex | None) -> _Scan:
    name = composed(path.relative_to(folder).as_posix())
    if "\\" in name or not name.isprintable():
        raise BadScan(f"{name!a}: a catalogue cannot hold this name. Rename the file.")
    try:
        placement, crs = read_placement(str(path), None), None
    except NotGeoreferenced as error:
        if not index:
            raise NotGeoreferenced(f"{error} Or give --index.") from None
        if not (named := index.sheets_named_in(path.stem)):
            raise NotGeoreferenced(
                f"{path}: the scan is not georeferenced, and its name fits no single sheet of the index. Rename it."
            ) from None
        placement, crs = read_placement(str(path), index.crs, named[0].outline), index.crs
    except BadScan:
        if not crs:
            raise
        placement = read_placement(str(path), crs)
    return _Scan(path, name, placement, crs, _USGS_NAME.fullmatch(path.stem))


def _date_by_name(scan: _Scan, folder: Path, pattern: re.Pattern[str] | None) -> None:
    try:
        if not pattern:
            scan.years = None if scan.usgs else _years_of_path(scan.name, folder)
        elif (found := pattern.search(scan.name)) and (last := found["year" if pattern.groupindex else 1]):
            scan.sheet = found.groupdict().get("sheet")
            years = *parse_years(found.groupdict().get("year_from") or last), *parse_years(last)
            scan.years = Years(min(years), max(years))
    except ValueError as error:
        scan.problem = str(error).partition(". ")[0]


def _years_of_path(name: str, folder: Path) -> Years | None:
    """Folders may narrow down to the file's year, as in `1900-1950/1920/a_1920.tif`, but not contradict it."""
    found = [years for part in Path(name).with_suffix("").parts if (years := years_in(part))]
    if not found:
        return years_in(folder.resolve().name)
    for outer in found[:-1]:
        if outer.last < found[-1].first or outer.first > found[-1].last:
            raise ValueError(f"it could be {outer.last} or {found[-1].last}")
    return found[-1]


def _date_usgs(scans: list[_Scan], inventory: Path | None) -> None:
    """The year in a USGS name is the base edition's, which all its revisions share."""
    named = [(scan, scan.usgs) for scan in scans if scan.usgs]
    known = dates_by_scan_id(inventory, {name["id"] for _, name in named}) if inventory else {}
    editions = Counter(name.group("sheet", "year", "scale") for _, name in named)
    for scan, name in named:
        if inventory:
            scan.years, scan.presence_only = known.get(name["id"], (None, False))
            scan.problem = "not in the USGS inventory"
        elif editions[name.group("sheet", "year", "scale")] > 1:
            scan.problem = "revisions of one USGS edition, which --usgs with the inventory CSV tells apart"
        else:
            scan.years = years_in(name["year"])
    if not inventory and any(scan.years for scan, _ in named):
        _log.warning("USGS names give the base edition's year, which is wrong for a revised sheet. Add --usgs CSV.")


def _match(scans: list[_Scan], index: SheetIndex) -> None:
    """A year in the name wins, since an index often has one entry for all editions of a sheet."""
    for scan in scans:
        scan.matches = index.sheets_of(scan.path.stem, scan.placement.extent, scan.placement.crs)
        if not scan.matches:
            _log.warning("%s matches no sheet of the index, and gets no neatline.", scan.name)
    uses = Counter(sheet.number for scan in scans for sheet in scan.matches)
    for scan in (scan for scan in scans if scan.matches and not scan.years):
        try:
            years = {sheet.years() for sheet in scan.matches}
        except ValueError as error:
            scan.problem = f"in the index, {error}"
            continue
        if len(years) > 1:
            scan.problem = "the index has several editions there"
        elif any(years) and uses[scan.matches[0].number] > len(scan.matches):
            scan.problem = "the index has one year for several scans"
        else:
            scan.years = years.pop()
