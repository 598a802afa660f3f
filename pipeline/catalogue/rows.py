"""The catalogue CSV, read as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypeVar

from pyproj import CRS
from pyproj.exceptions import CRSError

from pipeline.catalogue.secrets import without_secrets
from pipeline.errors import BadCatalogue

Value = TypeVar("Value")
_EDGES = ("west", "south", "east", "north")
_COLUMNS = ("path", "year", "year_from", "sheet", "scale", "crs", *_EDGES)
_EARLIEST_YEAR = 1000


@dataclass(frozen=True, kw_only=True)
class Row:
    location: str  # An absolute path or a URL.
    name: str
    year: int
    year_from: int
    scale: float | None = None
    crs: str | None = None
    neatline: tuple[float, ...] | None = None  # West, south, east, north, in the sheet's CRS.

    @property
    def source(self) -> str:
        """The location as it may be shown and stored."""
        return without_secrets(self.location)


def read_rows(catalogue: Path) -> list[Row]:
    try:
        text = catalogue.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadCatalogue(
            f"{catalogue}: cannot be read ({error.strerror}). Give the path of a catalogue CSV."
        ) from error
    except UnicodeError as error:
        raise BadCatalogue(f"{catalogue}: not UTF-8 text. Give a catalogue CSV, saved as 'CSV UTF-8'.") from error
    try:
        records = _records(text)
    except (ValueError, csv.Error) as error:
        raise BadCatalogue(f"{catalogue}: {error}") from error
    rows: dict[str, Row] = {}
    for line, cells in records:
        try:
            row = _row(cells, catalogue.absolute().parent)
            if rows.setdefault(row.location, row) != row:
                raise ValueError(f"{cells['path']} is listed above with other values. Keep one row for each scan.")
        except ValueError as error:
            raise BadCatalogue(f"{catalogue}, line {line}: {without_secrets(str(error))}") from None
    if not rows:
        raise BadCatalogue(f"{catalogue}: lists no sheet. Add a row with a path and a year for each scan.")
    return list(rows.values())


def _records(text: str) -> list[tuple[int, dict[str, str]]]:
    """The rows below the header, which is the first line that names both required columns."""
    lines = io.StringIO(text).readlines()
    for start, line in enumerate(lines[:50]):
        for separator in ",;\t|":
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in names]
            if not {"path", "year"} <= set(header):
                continue
            if twice := [name for name in _COLUMNS if header.count(name) > 1]:
                raise ValueError(f"has two columns named {twice[0]}. Remove or rename one.")
            reader, records = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True), []
            for raw in reader:
                cells, number = [cell.strip() for cell in raw], start + 1 + reader.line_num
                if any(cells[len(header) :]):
                    raise ValueError(
                        f"line {number} has more cells than the header. Quote cells that hold '{separator}'."
                    )
                if any(cells) and raw != names:
                    records.append((number, dict(zip(header, cells, strict=False))))
            return records
    if not text.strip():
        return []
    raise ValueError("has no header with the columns path and year. Add one above the sheets.")


def _row(cells: dict[str, str], folder: Path) -> Row:
    def optional(column: str, parse: Callable[[str], Value]) -> Value | None:
        return parse(cells[column]) if cells.get(column) else None

    if not (path := cells.get("path")):
        raise ValueError("the path is missing. Give the scan's path, relative to the catalogue.")
    if (year := optional("year", parse_year)) is None:
        raise ValueError(f"{path} has no year. Give the year of the map's content.")
    if (year_from := optional("year_from", parse_year) or year) > year:
        raise ValueError(f"year_from {year_from} is after year {year}. Give the earlier year as year_from.")
    edges = [value for edge in _EDGES if (value := optional(edge, _number)) is not None]
    if edges and (len(edges) < 4 or edges[0] >= edges[2] or edges[1] >= edges[3]):
        raise ValueError(f"the neatline of {path} is not a box. Give all of west < east and south < north, or none.")
    return Row(
        location=path if "://" in path else str(folder / path.replace("\\", "/")),
        name=cells.get("sheet") or Path(without_secrets(path).replace("\\", "/")).stem,
        year=year,
        year_from=year_from,
        scale=optional("scale", _scale),
        crs=optional("crs", parse_crs),
        neatline=tuple(edges) or None,
    )


def parse_year(text: str) -> int:
    """A year, alone or in a date; the order of day and month does not matter."""
    plain = re.sub(r"^(\d)[,.'’\s](\d{3})$", r"\1\2", text)
    years = re.findall(r"(?<![\d.,])\d{4}(?![\ds])|(?<=\d\.)\d{4}$", plain)
    span = re.fullmatch(r"\d{4}\s*[-–/]\s*(1[3-9]|[2-9]\d)", plain)
    odd_number = re.fullmatch(r"-.*|\d{4}[.,]\d*[1-9]\d*", plain)
    if len(years) != 1 or span or odd_number or not _EARLIEST_YEAR <= int(years[0]) <= date.today().year:
        raise ValueError(
            f"{text!r} is not a possible year. Give one year from {_EARLIEST_YEAR} to {date.today().year}, "
            "and the start of a span as year_from."
        )
    return int(years[0])


def _number(text: str) -> float:
    plain = re.sub(r"[\s'’]", "", text).replace("−", "-")
    marks = re.findall(r"[.,]", plain)
    # The last mark is the decimal one unless it repeats. A neatline misread by a factor of a
    # thousand misses its scan, and is refused for that.
    decimal = marks[-1] if marks and marks.count(marks[-1]) == 1 else None
    plain = re.sub(r"[.,]", lambda mark: "." if mark[0] == decimal else "", plain)
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", plain):
        raise ValueError(f"{text!r} is not a number. Write it like -122.5.")
    return float(plain)


def _scale(text: str) -> float:
    plain = re.sub(r"^1\s*[:/]\s*", "", text)
    scale = _number(re.sub(r"[.,](?=\d{3}(\D|$))", "", plain) if re.match(r"\d{1,3}[.,]\d{3}(\D|$)", plain) else plain)
    if not 100 <= scale <= 5_000_000:
        raise ValueError(f"{text!r} is not a map's scale. Write it like 25000 or 1:25,000.")
    return scale


def parse_crs(text: str) -> str:
    try:
        return CRS.from_user_input(text).to_string()
    except CRSError as error:
        raise ValueError(f"{text!r} is not a known CRS. Write it like EPSG:2056.") from error
