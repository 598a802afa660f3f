"""The zoom at which a model sees a sheet."""

from dataclasses import replace

from model_core.card import ModelCard
from model_core.scale import READER_DPI, ZOOM_RANGE
from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.sheet import Sheet
from pipeline.grid import Grid


def scan_zoom(placed: PlacedSheet, card: ModelCard, grid: Grid) -> float:
    """Of the scan's own pixels, as the catalogue's `zoom` gives it."""
    return cube_zoom(placed, card, grid) * placed.sheet.scale_on(grid).zoom


def cube_zoom(placed: PlacedSheet, card: ModelCard, grid: Grid) -> float:
    """Of the cube's pixels. A reader goes by the size of the symbols, and other models by the sheet's `scale`."""
    sheet, scale = placed.sheet, placed.sheet.scale_on(grid)
    if sheet.row.zoom and not card.layer:
        return float(f"{sheet.row.zoom / scale.zoom:.3g}")
    if card.reader:
        scale = replace(scale, dpi=READER_DPI * scale.zoom / (placed.survey.zoom or _guess(sheet)))
    return card.zoom_from(scale)


def _guess(sheet: Sheet) -> float:
    """For a sheet that is blank or not measured yet. A plan's true scale would ask for far more than any scan needs."""
    hinted = READER_DPI / (sheet.dpi or READER_DPI)
    return hinted if ZOOM_RANGE[0] <= hinted <= ZOOM_RANGE[1] else 1
