"""What only a scan's pixels can tell: whether it is whole, its collar and fill, its paper and its zoom."""

from dataclasses import dataclass, replace
from itertools import product
from math import ceil

import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask
from rasterio.windows import Window
from shapely.geometry.base import BaseGeometry

from model_core.paper import WHITE_PAPER, Colour, ground_colours, paper_colour
from pipeline.catalogue.sheet import Sheet
from pipeline.scans.collar import OVERVIEW_PX, find_neatline
from pipeline.scans.fill import outline_without_fill
from pipeline.scans.pixels import scan_pixels
from pipeline.scans.zoom import sheet_zoom

_SAMPLE_PX = 512
_MOSAIC_PIXELS = 10**9  # No sheet of paper is so large. Such a scan has no collar, and is only sampled.
_STRAY = 0.05  # Of a mosaic. More than this outside a neatline is other sheets, and no legend.


@dataclass(frozen=True, kw_only=True)
class Survey:
    neatline: list[list[float]] | None = None  # Corners in scan pixels, if none was stated and one was found.
    without_fill: str | None = None  # WKT in scan pixels, if the scan has uniform fill.
    paper: Colour | None = None  # None if there is no ink on it.
    opaque: float = 1  # The share of the scan that is not transparent.
    zoom: float | None = None  # Brings its symbols to the reader's size. None if no ink was found to measure.

    @property
    def outline(self) -> BaseGeometry | None:
        """The map in scan pixels, without collar and fill. None if the scan has neither."""
        limits = [self.neatline and shapely.Polygon(self.neatline), shapely.from_wkt(self.without_fill)]
        return shapely.intersection_all(found) if (found := list(filter(None, limits))) else None


def survey(sheet: Sheet, with_zoom: bool = True) -> Survey:
    found = _paper_and_outline(sheet)
    return replace(found, zoom=sheet_zoom(sheet, found.outline, found.paper)) if found.paper and with_zoom else found


def _paper_and_outline(sheet: Sheet) -> Survey:
    width, height = sheet.placement.size_xy
    scan = scan_pixels(sheet.row.location, sheet.id)
    if width * height > _MOSAIC_PIXELS:
        starts = product(*(np.linspace(0, side - _SAMPLE_PX, 8, dtype=int).tolist() for side in (width, height)))
        samples = (scan.read(Window(x, y, _SAMPLE_PX, _SAMPLE_PX))[0] for x, y in starts)
        return Survey(paper=paper_colour(np.concatenate([*map(ground_colours, samples)])) or WHITE_PAPER)
    step = min(ceil(max(width, height) / OVERVIEW_PX), width, height)
    overview, opaque = scan.overview(step)
    corners = None if sheet.neatline else find_neatline(overview)
    neatline = None if corners is None else (corners * step).round(2).tolist()
    if (sheets := outline_without_fill(overview, step)) is None:
        return Survey(neatline=neatline, paper=paper_colour(ground_colours(overview)), opaque=opaque)
    if not (sheet.placement.on_ground(sheets).buffer(0) & sheet.mapped).area:
        return Survey(opaque=opaque)  # The stated neatline holds nothing but fill, so the sheet is blank.
    if neatline and _cuts_off_sheets(shapely.Polygon(neatline), sheets):
        neatline = None
    # Blacked out, since the edge of a light fill would pass for ink on paper of the fill's colour.
    overview[geometry_mask([sheets], overview.shape[:2], Affine.scale(step))] = 0
    paper = paper_colour(ground_colours(overview))
    return Survey(neatline=neatline, without_fill=sheets.wkt, paper=paper, opaque=opaque)


def _cuts_off_sheets(neatline: BaseGeometry, sheets: BaseGeometry) -> bool:
    """A gap in a mosaic looks like the moat around a map. But a collar is on the same paper as its map."""
    parts = shapely.get_parts(sheets)
    is_outside = shapely.area(shapely.intersection(parts, neatline)) < 0.1 * shapely.area(parts)
    return bool(shapely.area(parts[is_outside]).sum() > _STRAY * sheets.area)
