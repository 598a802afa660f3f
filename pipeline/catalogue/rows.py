"""The catalogue, a row for each scan."""

import os
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError
from shapely.geometry.base import BaseGeometry

from pipeline.catalogue.secrets import public, without_secrets
from pipeline.errors import BadCatalogue, Problems
from pipeline.scans.files import as_stored, split_zip
from pipeline.spreadsheet import parse_number, read_table
from pipeline.storage.location import Address, locate
from pipeline.years import parse_years

PIXELS = "pixels"  # As a neatline's CRS: the scan's own pixels, from its top left corner.
MAX_ROWS, MAX_YEARS = 250_000, 300
_EDGES = ("west", "south", "east", "north")
_COLUMNS = ("year_from", "proves", "sheet", "scale", "zoom", "aligned", "crs", "neatline", "neatline_crs", *_EDGES)
_ZOOMS = 0.05, 6
_YES, _NO = ("yes", "y", "true", "1", "x"), ("no", "n", "false", "0")


@dataclass(frozen=True, kw_only=True)
class Row:
    location: str  # An absolute path or a URL.
    name: str
    year: int
    year_from: int
    presence_only: bool = False  # What it leaves out may have stood there all the same.
    scale: float | None = None
    zoom: float | None = None  # Of the scan, for buildings, in the place of the one that is measured.
    is_aligned: bool = False  # Its georeferencing is right, so it is not matched or moved.
    crs: str | None = None
    neatline: tuple[float, ...] | str | None = None  # West, south, east, north; or a polygon in WKT.
    neatline_crs: str | None = None  # None for the sheet's own.

    @property
    def source(self) -> str:
        """The location as it may be shown and stored."""
        return public(self.location)

    @property
    def file(self) -> str:
        """The location of the scan, or of the zip that holds it."""
        return split_zip(self.location)[0]

    @property
    def outline(self) -> BaseGeometry | None:
        """The neatline, in its own CRS."""
        if isinstance(self.neatline, str):
            return shapely.from_wkt(self.neatline).buffer(0)
        return shapely.box(*self.neatline) if self.neatline else None


def read_rows(catalogue: Address, problems: Problems | None = None) -> list[Row]:
    """The rows that are sound. The others are added to `problems`; without that list, they are refused."""
    rows: dict[str, Row] = {}
    folder = str(locate(catalogue).absolute().parent)
    found = Problems() if problems is None else problems
    if sum(1 for _ in zip(read_table(catalogue, [{"path", "year"}]), range(MAX_ROWS + 1), strict=False)) > MAX_ROWS:
        raise BadCatalogue(f"{catalogue}: has more than {MAX_ROWS:,} rows, which is the limit. Split it by region.")
    for line, cells in read_table(catalogue, [{"path", "year"}], _COLUMNS):
        try:
            row = _row(cells, folder)
            if rows.setdefault(os.path.normpath(row.location), row) != row:
                raise ValueError(
                    f"{public(cells['path'])} is listed above with other values. Keep one row for each scan."
                )
        except ValueError as error:
            found.append(BadCatalogue(f"{catalogue}, line {line}: {without_secrets(str(error))}"))
    if not rows and not found:
        raise BadCatalogue(f"{catalogue}: lists no sheet. Add a row with a path and a year for each scan.")
    if (years := len({row.year for row in rows.values()})) > MAX_YEARS:
        raise BadCatalogue(f"{catalogue}: has {years} different years, and the limit is {MAX_YEARS}. Check them.")
    if problems is None:
        found.refuse()
    return list(rows.values())


def _row(cells: dict[str, str], folder: str) -> Row:
    def optional[Value](column: str, parse: Callable[[str], Value]) -> Value | None:
        return parse(cells[column]) if cells.get(column) else None

    if separator := cells[""]:
        raise ValueError(f"it has more cells than the header. Quote cells that hold '{separator}'.")
    if not (path := cells.get("path")):
        raise ValueError("the path is missing. Give the scan's path, relative to the catalogue.")
    shown = public(path)
    if (years := optional("year", parse_years)) is None:
        raise ValueError(f"{shown} has no year. Give the year of the map's content.")
    if (start := optional("year_from", parse_years) or years).last > years.last:
        raise ValueError(f"year_from {start.last} is after year {years.last}. Give the earlier year as year_from.")
    edges = [value for edge in _EDGES if (value := optional(edge, parse_number)) is not None]
    if edges and (len(edges) < 4 or edges[0] >= edges[2] or edges[1] >= edges[3]):
        raise ValueError(f"the neatline of {shown} is not a box. Give all of west < east and south < north, or none.")
    if edges and cells.get("neatline"):
        raise ValueError(f"{shown} has two neatlines. Give either the four edges or the polygon.")
    return Row(
        location=as_stored(path if "://" in path else _within(folder, path.replace("\\", "/"))),
        name=cells.get("sheet") or Path(shown.replace("\\", "/")).stem,
        year=years.last,
        year_from=min(start.first, years.first),
        presence_only=bool(optional("proves", _is_presence_only)),
        scale=optional("scale", _scale),
        zoom=optional("zoom", parse_zoom),
        is_aligned=bool(optional("aligned", _is_yes)),
        crs=optional("crs", parse_crs),
        neatline=tuple(edges) or optional("neatline", _polygon),
        neatline_crs=optional("neatline_crs", lambda text: PIXELS if text.lower() == PIXELS else parse_crs(text)),
    )


def _within(folder: str, path: str) -> str:
    scheme, _, key = folder.rpartition("://")
    if not scheme or path.startswith("/"):
        return str(Path(folder, path))
    return f"{scheme}://{posixpath.normpath(f'{key}/{path}')}"


def _is_presence_only(text: str) -> bool:
    if text.lower() not in ("presence", "both"):
        raise ValueError(
            f"{text!r} is not what a sheet proves. Write presence for one that leaves buildings out, "
            "or else both or nothing."
        )
    return text.lower() == "presence"


def _is_yes(text: str) -> bool:
    if text.lower() not in _YES + _NO:
        raise ValueError(f"{text!r} is not yes or no. Write yes if the scan is aligned as it lies, or else nothing.")
    return text.lower() in _YES


def _polygon(text: str) -> str:
    shape = shapely.from_wkt(text, on_invalid="ignore")
    if not isinstance(shape, shapely.Polygon | shapely.MultiPolygon) or not 0 < shape.envelope.area < float("inf"):
        raise ValueError(f"the neatline {text[:40]!r} is no polygon. Write it like POLYGON ((0 0, 9 0, 9 9, 0 0)).")
    return str(shape.wkt)


def _scale(text: str) -> float:
    plain = re.sub(r"^1\s*[:/]\s*", "", text)
    grouped = re.match(r"\d{1,3}[.,]\d{3}(\D|$)", plain)
    scale = parse_number(re.sub(r"[.,](?=\d{3}(\D|$))", "", plain) if grouped else plain)
    if not 100 <= scale <= 5_000_000:
        raise ValueError(f"{text!r} is not a map's scale. Write it like 25000 or 1:25,000.")
    return scale


def parse_zoom(text: str) -> float:
    least, most = _ZOOMS
    with suppress(ValueError):
        if least <= (zoom := parse_number(text.strip("xX× "))) <= most:
            return zoom
    raise ValueError(
        f"{text!r} is not a possible zoom. Give how many times to enlarge the scan, from {least} to {most}, "
        "or leave it empty."
    )


@cache
def parse_crs(text: str) -> str:
    try:
        return CRS.from_user_input(text).to_string()
    except CRSError as error:
        raise ValueError(f"{text!r} is not a known CRS. Write it like EPSG:2056.") from error
