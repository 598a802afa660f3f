"""What only a scan's pixels can tell: whether it is whole, its collar, its paper and the size of its symbols."""

from dataclasses import dataclass, replace
from itertools import product
from math import ceil

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from model_core.paper import WHITE_PAPER, Colour, ground_colours, paper_colour
from pipeline.catalogue.sheet import Sheet
from pipeline.scans.collar import find_neatline
from pipeline.scans.pixels import ScanPixels, reduced, scan_pixels
from pipeline.scans.zoom import sheet_zoom

_OVERVIEW_PX = 2560
_STRIP_PX = 512
_MOSAIC_PIXELS = 10**9  # No sheet of paper is so large. Such a scan has no collar, and is only sampled.


@dataclass(frozen=True, kw_only=True)
class Survey:
    neatline: list[list[float]] | None = None  # Corners in scan pixels, if none was stated and one was found.
    paper: Colour | None = None  # None if there is no ink on it.
    opaque: float = 1  # The share of the scan that is not transparent.
    zoom: float | None = None  # Brings its symbols to the reader's size. None if no ink was found to measure.


def survey(sheet: Sheet) -> Survey:
    found = _paper_and_collar(sheet)
    return replace(found, zoom=sheet_zoom(sheet, found.neatline, found.paper)) if found.paper else found


def _paper_and_collar(sheet: Sheet) -> Survey:
    width, height = sheet.placement.size_xy
    scan = scan_pixels(sheet.row.location, sheet.id)
    if width * height > _MOSAIC_PIXELS:
        starts = product(*(np.linspace(0, side - _STRIP_PX, 8, dtype=int).tolist() for side in (width, height)))
        samples = (scan.read(Window(x, y, _STRIP_PX, _STRIP_PX))[0] for x, y in starts)
        return Survey(paper=paper_colour(np.concatenate([*map(ground_colours, samples)])) or WHITE_PAPER)
    step = min(ceil(max(width, height) / _OVERVIEW_PX), width, height)
    overview, opaque = _overview(scan, width, height, step)
    corners = None if sheet.neatline else find_neatline(overview)
    neatline = None if corners is None else (corners * step).round(2).tolist()
    return Survey(neatline=neatline, paper=paper_colour(ground_colours(overview)), opaque=opaque)


def _overview(scan: ScanPixels, width: int, height: int, step: int) -> tuple[NDArray[np.uint8], float]:
    """Made from every pixel, and not from the file's own overviews, so that damage anywhere shows now."""
    strips, clear, rows = [], 0, ceil(_STRIP_PX / step) * step
    for top in range(0, height, rows):
        rgb, opaque = scan.read(Window(0, top, width, min(rows, height - top)))
        clear += 0 if opaque is None else opaque.size - int(np.count_nonzero(opaque))
        if min(shape := (len(rgb) // step, width // step)):
            strips.append(reduced(rgb[: shape[0] * step, : shape[1] * step], shape))
    return np.concatenate(strips), round(1 - clear / (width * height), 3)
