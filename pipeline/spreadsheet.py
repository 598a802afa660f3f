"""A CSV or a workbook and its numbers, read as spreadsheets save them."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from typing import Any, BinaryIO, TextIO
from zipfile import BadZipFile

from pipeline.errors import BadCatalogue, StoreFailed
from pipeline.storage.location import Address, locate

Records = Iterator[tuple[int, dict[str, str]]]
TITLE_LINES = 50
MAX_LINE = 2**20
SEPARATORS = ",;\t|"


def read_table(path: Address, required: Sequence[set[str]], used: Sequence[str] = ()) -> Records:
    """Each row's line number, and its cells by column name in lower_snake_case.

    The header is the first line that has all of any one set of `required` names. None of those, and
    none of the `used` ones, may stand in it twice. A row with more cells than the header has the
    separator under the name "".
    """
    try:
        file = locate(path)
        if file.name.lower().endswith((".xlsx", ".xlsm")):
            with file.open() as content:
                yield from _in_workbook(content, required, used)
        else:
            with io.TextIOWrapper(file.open(), encoding="utf-8-sig", newline="") as text:
                yield from _in_text(text, required, used)
    except OSError as error:
        raise BadCatalogue(f"{path}: cannot be read ({error.strerror}). Give the path of a CSV file.") from error
    except StoreFailed as error:
        raise BadCatalogue(str(error)) from None
    except UnicodeError as error:
        raise BadCatalogue(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8', or as xlsx.") from error
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise BadCatalogue(f"{path}: not a readable workbook ({error}). Save it again, as xlsx or CSV.") from error
    except (ValueError, csv.Error) as error:
        raise BadCatalogue(f"{path}: {error}") from error


def _in_text(text: TextIO, required: Sequence[set[str]], used: Sequence[str]) -> Records:
    lines, blank = iter(lambda: text.readline(MAX_LINE), ""), True
    for start, line in enumerate(islice(lines, TITLE_LINES), start=1):
        blank &= not line.strip()
        for separator in SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if _is_header(names, required, used):
                reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
                yield from _records(names, ((start + reader.line_num, raw) for raw in reader), separator)
                return
    if not blank:
        raise _no_header(required)


def _in_workbook(content: BinaryIO, required: Sequence[set[str]], used: Sequence[str]) -> Records:
    """From the one sheet that has the header."""
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"), closing(load_workbook(content, True, data_only=True)) as book:
        found = {}
        for sheet in (own for own in book.worksheets if own.sheet_state == "visible"):
            rows = enumerate(texts_of(sheet), start=1)
            if names := next((raw for _, raw in islice(rows, TITLE_LINES) if _is_header(raw, required, used)), None):
                found[sheet.title] = _records(names, rows, separator="")  # A cell beyond the header is a note.
        if len(found) > 1:
            raise ValueError(f"its sheets {', '.join(found)} each have such a table. Keep one, or hide the others.")
        if not found:
            raise _no_header(required)
        yield from found.popitem()[1]


def texts_of(sheet: Any) -> Iterator[list[str]]:
    """The rows of a workbook's sheet, with every cell as text."""
    sheet.reset_dimensions()  # Some programs state a wrong size.
    return ([*map(_text, row)] for row in sheet.rows)


def _text(cell: Any) -> str:
    if isinstance(value := cell.value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        # A postcode is usually a number with a format that shows its leading zeros.
        return f"{int(value):0{len(cell.number_format) if re.fullmatch('0+', cell.number_format) else 1}}"
    return (
        "" if value is None else str(value.date() if isinstance(value, datetime) and value.time() == time() else value)
    )


def _snake_case(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _is_header(names: list[str], required: Sequence[set[str]], used: Sequence[str]) -> bool:
    header = [*map(_snake_case, names)]
    if not (found := next((own for own in required if own <= set(header)), None)):
        return False
    if twice := [name for name in (*sorted(found), *used) if header.count(name) > 1]:
        raise ValueError(f"has two columns named {twice[0]}. Remove or rename one.")
    return True


def _no_header(required: Sequence[set[str]]) -> ValueError:
    return ValueError(f"has no header with the columns {' and '.join(sorted(required[0]))}. Add one above the rows.")


def _records(names: list[str], rows: Iterable[tuple[int, list[str]]], separator: str) -> Records:
    header = [*map(_snake_case, names)]
    for line, raw in rows:
        if any(cells := [cell.strip() for cell in raw]) and raw != names:
            yield line, dict(zip(header, cells, strict=False)) | {"": separator if any(cells[len(header) :]) else ""}


def parse_number(text: str) -> float:
    plain = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", text)).replace("−", "-")
    marks = re.findall(r"[.,]", plain)
    # The last mark is the decimal one unless it repeats. A neatline misread by a factor of a
    # thousand misses its scan, and is refused for that.
    decimal = marks[-1] if marks and marks.count(marks[-1]) == 1 else None
    plain = re.sub(r"[.,]", lambda mark: "." if mark[0] == decimal else "", plain)
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", plain):
        raise ValueError(f"{text!r} is not a number. Write it like -122.5.")
    return float(plain)
