"""How far a scan must be enlarged for the reader: measured on a sample of its map, and rounded with its hints."""

from math import ceil

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window
from shapely.geometry.base import BaseGeometry

from model_core.paper import Colour, ground_colours, on_standard_paper, paper_colour
from model_core.scale import rounded_zoom
from pipeline.catalogue.sheet import Sheet
from pipeline.scans.pixels import scan_pixels

_SQUARES, _MOST_TRIED = 16, 128
_LEAST_SPREAD = 6  # Of a square's pixels, if it has some ink.


def sheet_zoom(sheet: Sheet, outline: BaseGeometry | None = None, paper: Colour | None = None) -> float | None:
    """Of the scan's own pixels; None if the sample has no ink. `outline` and `paper` are those of a survey."""
    from model_core.reading.zoom import SAMPLE_PX, measure_zoom, spread_out  # It imports torch.

    scan, size = scan_pixels(sheet.row.location, sheet.id), np.array(sheet.placement.size_xy)
    inside = shapely.transform(sheet.mapped, sheet.placement.to_pixels).buffer(0)
    inside = inside & outline if outline else inside
    low, high = np.reshape(inside.bounds, (2, 2))
    places = low + spread_out(round(_MOST_TRIED * min(inside.envelope.area / inside.area, 50))) * (high - low)
    places = places[shapely.contains_xy(inside, *places.T)]

    def square(place: NDArray[np.float64], zoom: float) -> NDArray[np.uint8]:
        """Mirrored at its edges where the map is smaller."""
        extent = np.minimum(ceil(SAMPLE_PX / zoom), np.minimum(high - low, size).clip(1).astype(int))
        corner = np.clip(place - extent / 2, low, high - extent).clip(0, size - extent).astype(int)
        width, height = np.rint(extent * zoom).astype(int).clip(1, SAMPLE_PX).tolist()
        rgb = scan.read(Window(*corner.tolist(), *extent.tolist()), (height, width) if zoom < 1 else None)[0]
        zoomed = np.asarray(cv2.resize(rgb, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)
        return np.pad(zoomed, ((0, SAMPLE_PX - height), (0, SAMPLE_PX - width), (0, 0)), "symmetric")

    # From the top down, as a JPEG is decoded.
    inked = (place for place in places if square(place, 1).std(axis=(0, 1)).max() > _LEAST_SPREAD)
    chosen = sorted((place for place, _ in zip(inked, range(_SQUARES), strict=False)), key=lambda place: place[1])

    def sample(zoom: float) -> NDArray[np.uint8]:
        column = np.concatenate([square(place, zoom) for place in chosen])
        if own := paper or paper_colour(ground_colours(column)):
            column = on_standard_paper(column, own)
        return column.reshape(-1, SAMPLE_PX, SAMPLE_PX, 3)

    measured = measure_zoom(sample) if chosen else None
    return measured and rounded_zoom(measured, [sheet.dpi, scan.dpi])
