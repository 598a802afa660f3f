"""A folder of real scans without labels, for `train-starter`."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rasterio.windows import Window

from model_core.errors import BadLabels
from pipeline.catalogue.rows import parse_zoom
from pipeline.labels.folders import pictures_in
from pipeline.scans.pixels import ScanPixels, open_scan
from pipeline.spreadsheet import read_table

if TYPE_CHECKING:
    from model_core.training.real_ink import RealSheet

NOTES_FILE = "sheets.csv"
_LEAST_CHROMA = 20
MAX_PIXELS = 2e9  # They are all held in memory.


def read_real_sheets(folder: Path) -> list[RealSheet]:
    """Every picture in it. `sheets.csv` may give each a `credit`, a `zoom`, and the `inks` of its buildings."""
    paths = {path.relative_to(folder).as_posix(): path for path in pictures_in(folder).values()}
    if not paths:
        raise BadLabels(f"{folder}: not a folder that holds scans. Give a folder of images, or leave out --sheets.")
    notes = _notes(folder / NOTES_FILE, set(paths)) if (folder / NOTES_FILE).exists() else {}
    images, pixels = {}, 0
    for name, path in paths.items():
        with open_scan(str(path)) as scan:
            if (pixels := pixels + scan.width * scan.height) > MAX_PIXELS:
                raise BadLabels(f"{folder}: holds over {MAX_PIXELS:.0e} pixels, which is the limit. Give fewer scans.")
            images[name] = ScanPixels(scan, str(path)).read(Window(0, 0, scan.width, scan.height))[0]
    from model_core.training.real_ink import RealSheet  # It imports torch.

    return [replace(RealSheet(name, image, credit=name), **notes.get(name, {})) for name, image in images.items()]


def _notes(path: Path, names: set[str]) -> dict[str, dict[str, Any]]:
    notes = {}
    readers: dict[str, Callable[[str], Any]] = {"credit": str, "zoom": parse_zoom, "inks": _colours}
    for line, cells in read_table(path, [{"path"}], ("credit", "zoom", "inks")):
        try:
            if (name := cells.get("path", "").replace("\\", "/")) not in names:
                raise ValueError(f"the folder has no scan {name!r}. Correct its path.")
            notes[name] = {column: read(cells[column]) for column, read in readers.items() if cells.get(column)}
        except ValueError as error:
            raise BadLabels(f"{path}, line {line}: {error}") from None
    return notes


def _colours(text: str) -> tuple[tuple[int, ...], ...]:
    if not all(re.fullmatch(r"#[\da-fA-F]{6}", word) for word in text.split()):
        raise ValueError(f"{text!r} is not a list of colours. Write it like #c83228 #f0e678.")
    colours = tuple(tuple(bytes.fromhex(word[1:])) for word in text.split())
    if any(max(colour) - min(colour) < _LEAST_CHROMA for colour in colours):
        raise ValueError(f"{text!r} has a black or grey, which tells no building from a line. Leave the inks out.")
    return colours
