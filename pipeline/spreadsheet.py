"""A CSV and its numbers, read as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TextIO

from pipeline.errors import BadCatalogue, StoreFailed
from pipeline.storage.location import Address, locate

TITLE_LINES = 50
MAX_LINE = 2**20
SEPARATORS = ",;\t|"


def read_table(
    path: Address, required: Sequence[set[str]], used: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its cells by column name in lower_snake_case.

    The header is the first line that has all of any one set of `required` names. None of those, and
    none of the `used` ones, may stand in it twice. A row with more cells than the header has the
    separator under the name "".
    """
    try:
        with io.TextIOWrapper(locate(path).open(), encoding="utf-8-sig", newline="") as text:
            yield from _records(text, required, used)
    except OSError as error:
        raise BadCatalogue(f"{path}: cannot be read ({error.strerror}). Give the path of a CSV file.") from error
    except StoreFailed as error:
        raise BadCatalogue(str(error)) from None
    except UnicodeError as error:
        raise BadCatalogue(f"{path}: not UTF-8 text. Give a CSV file, saved as 'CSV UTF-8'.") from error
    except (ValueError, csv.Error) as error:
        raise BadCatalogue(f"{path}: {error}") from error


def _records(text: TextIO, required: Sequence[set[str]], used: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    lines, blank = iter(lambda: text.readline(MAX_LINE), ""), True
    for start, line in enumerate(islice(lines, TITLE_LINES), start=1):
        blank &= not line.strip()
        for separator in SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in names]
            if not (found := next((own for own in required if own <= set(header)), None)):
                continue
            if twice := [name for name in (*sorted(found), *used) if header.count(name) > 1]:
                raise ValueError(f"has two columns named {twice[0]}. Remove or rename one.")
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            for raw in reader:
                if any(cells := [cell.strip() for cell in raw]) and raw != names:
                    beyond = {"": separator if any(cells[len(header) :]) else ""}
                    yield start + reader.line_num, dict(zip(header, cells, strict=False)) | beyond
            return
    if not blank:
        raise ValueError(f"has no header with the columns {' and '.join(sorted(required[0]))}. Add one above the rows.")


def parse_number(text: str) -> float:
    plain = re.sub(r"[\s'’]", "", text).replace("−", "-")
    marks = re.findall(r"[.,]", plain)
    # The last mark is the decimal one unless it repeats. A neatline misread by a factor of a
    # thousand misses its scan, and is refused for that.
    decimal = marks[-1] if marks and marks.count(marks[-1]) == 1 else None
    plain = re.sub(r"[.,]", lambda mark: "." if mark[0] == decimal else "", plain)
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", plain):
        raise ValueError(f"{text!r} is not a number. Write it like -122.5.")
    return float(plain)
