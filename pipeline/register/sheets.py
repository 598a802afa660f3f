"""A register in a CSV or an xlsx file, with every cell as the text that it was."""

import csv
import warnings
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from pipeline.errors import BadRegister
from pipeline.gis_files import distinct
from pipeline.register.columns import coordinate_columns
from pipeline.spreadsheet import SEPARATORS, TITLE_LINES, texts_of

Named = tuple[str, str] | None
_ROWS_A_BATCH = 50_000
_QUOTE = "Put cells that hold the separator or a quote in quotes, as a spreadsheet saves them."


def read_csv(path: Path, named: Named) -> pd.DataFrame:
    try:
        for separator in SEPARATORS:
            with path.open(encoding="utf-8-sig", newline="") as text:
                header = None
                with suppress(csv.Error):  # With another separator than its own, its quotes make no sense.
                    header = _header(csv.reader(text, delimiter=separator), named)
                if header:
                    return _table(path, header, rows := csv.reader(text, delimiter=separator, strict=True))
    except OSError as error:
        raise BadRegister(f"{path}: cannot be read ({error.strerror}). Give a CSV, xlsx or GIS file.") from error
    except UnicodeError as error:
        raise BadRegister(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8', or as xlsx.") from error
    except csv.Error as error:
        raise BadRegister(f"{path}: a quote is left open by line {rows.line_num} below the header. {_QUOTE}") from error
    raise _no_header(path, named)


def read_workbook(path: Path, named: Named, sheet: str | None) -> pd.DataFrame:
    """The sheet that is named, or the only one that has coordinates."""
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, True, data_only=True)) as book:
            found = {}
            for own in [book[sheet]] if sheet else book.worksheets:
                if header := _header(rows := texts_of(own), named):
                    found[own.title] = header, rows
            if len(found) > 1:
                raise BadRegister(f"{path}: the sheets {', '.join(found)} have coordinates. Choose one with --layer.")
            for header, rows in found.values():
                return _table(path, header, rows)
    except (OSError, BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise BadRegister(f"{path}: not a readable workbook ({error}). Check its name and --layer.") from error
    raise _no_header(path, named)


def _header(rows: Iterator[list[str]], named: Named) -> list[str] | None:
    return next((row for row in islice(rows, TITLE_LINES) if coordinate_columns(row, named)), None)


def _no_header(path: Path, named: Named) -> BadRegister:
    wanted = f"the columns {' and '.join(named)}" if named else "coordinates, such as lon and lat, x and y, or wkt"
    return BadRegister(f"{path}: has no header with {wanted}. Name its own with --xy EAST NORTH.")


def _table(path: Path, header: list[str], rows: Iterator[list[str]]) -> pd.DataFrame:
    """Without its empty rows, and with a name of its own for each column."""
    width = len(header)

    def whole() -> Iterator[list[str]]:
        for number, row in enumerate(rows, start=1):
            if len(row) > width and "".join(row[width:]).strip():
                raise BadRegister(f"{path}: row {number} below the header has more cells than it. {_QUOTE}")
            if "".join(row).strip():
                yield row if len(row) == width else (row + [""] * width)[:width]

    batches, left = [pd.DataFrame(columns=range(width), dtype="str")], whole()
    while batch := list(islice(left, _ROWS_A_BATCH)):
        batches.append(pd.DataFrame(batch, dtype="str"))
    cells = pd.concat(batches, ignore_index=True)
    kept = [n for n, name in enumerate(header) if name.strip() or (cells[n].str.strip() != "").any()]
    return cells[kept].set_axis(distinct([header[n] if header[n].strip() else f"column_{n + 1}" for n in kept]), axis=1)
