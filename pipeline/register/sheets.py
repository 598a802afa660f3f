"""A register in a CSV or an xlsx file, with every cell as the text that it was."""

import csv
import re
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path

import pandas as pd

from pipeline.errors import BadRegister
from pipeline.register.columns import coordinate_columns
from pipeline.spreadsheet import MAX_LINE, SEPARATORS, TITLE_LINES

Named = tuple[str, str] | None
_QUOTE = "Quote the cells that hold the separator, or save it with semicolons."


def read_csv(path: Path, named: Named) -> pd.DataFrame:
    try:
        with path.open(encoding="utf-8-sig", newline="") as text, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # It would drop cells.
            for line in islice(iter(lambda: text.readline(MAX_LINE), ""), TITLE_LINES):
                for separator in SEPARATORS:
                    if coordinate_columns(header := next(csv.reader([line], delimiter=separator), []), named):
                        # One column more than the header, to catch a row that has more cells.
                        options = {"names": range(len(header) + 1), "index_col": False, "na_filter": False}
                        return _tidied(path, header, pd.read_csv(text, sep=separator, dtype="str", **options))
    except OSError as error:
        raise BadRegister(f"{path}: cannot be read ({error.strerror}). Give a CSV, xlsx or GIS file.") from error
    except UnicodeError as error:
        raise BadRegister(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8', or as xlsx.") from error
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        line = "".join(re.findall(r"(?:line|row) \d+", str(error))[:1]) or "a row"
        raise BadRegister(f"{path}: {line} below the header has too many cells, or an open quote. {_QUOTE}") from error
    raise _no_header(path, named)


def read_workbook(path: Path, named: Named, sheet: str | None) -> pd.DataFrame:
    """The sheet that is named, or the only one that has coordinates."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False)
            for name in ([sheet] if sheet else book.sheet_names)
        }
    except (CalamineError, OSError) as error:
        raise BadRegister(f"{path}: not a readable workbook ({error}). Check its name and --layer.") from error
    found = {}
    for name, own in sheets.items():
        rows: Iterator[list[str]] = ([_text(cell) for cell in row] for row in (own.iter_rows() if own.height else ()))
        if header := next((row for row in islice(rows, TITLE_LINES) if coordinate_columns(row, named)), None):
            found[name] = header, rows
    if len(found) > 1:
        raise BadRegister(f"{path}: the sheets {', '.join(found)} all have coordinates. Choose one with --layer.")
    for header, rows in found.values():
        return _tidied(
            path, header, pd.DataFrame(([*row, ""] for row in rows), columns=range(len(header) + 1), dtype="str")
        )
    raise _no_header(path, named)


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)


def _no_header(path: Path, named: Named) -> BadRegister:
    wanted = f"the columns {' and '.join(named)}" if named else "coordinates, such as lon and lat, x and y, or wkt"
    return BadRegister(f"{path}: has no header with {wanted}. Name its own with --xy EAST NORTH.")


def _tidied(path: Path, header: list[str], cells: pd.DataFrame) -> pd.DataFrame:
    """Without its empty rows, and with a name of its own for each column."""
    is_blank = (cells := cells.fillna("")).apply(lambda column: column.str.strip() == "").astype(bool)
    if not (is_whole := is_blank.pop(len(header))).all():
        raise BadRegister(f"{path}: row {is_whole.argmin() + 1} below the header has more cells than it. {_QUOTE}")
    names: dict[str, tuple[int, str]] = {}
    for number, name in enumerate(header):
        if name.strip() or not is_blank[number].all():
            name = name if name.strip() else f"column_{number + 1}"
            while name.casefold() in names:
                name += f"_{number + 1}"
            names[name.casefold()] = number, name
    kept = dict(names.values())
    return cells.loc[~is_blank.all(axis=1), list(kept)].rename(columns=kept).reset_index(drop=True)
