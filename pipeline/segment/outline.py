"""From logits to polygons."""

from typing import Any

import contourpy
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from model_core.footprint import Footprint
from pipeline.grid import Grid

SIMPLIFY_PX = 0.3
_PINHOLE_PX = 16
_TRACER: dict[str, Any] = {  # `contour_generator` would take longer to check these than a house takes to trace.
    "corner_mask": False,
    "line_type": contourpy.LineType.Separate,
    "fill_type": contourpy.FillType.OuterOffset,
    "quad_as_tri": False,
    "z_interp": contourpy.ZInterp.Linear,
}


def traced(logits: NDArray[np.float32], zoom: float = 1) -> BaseGeometry:
    """Where the logits cross zero, which is finer than a pixel and leaves no staircase. A pixel's centre is whole.

    `zoom` takes these pixels to the model's, which are the measure of what is too small to keep.
    """
    y, x = np.indices(logits.shape, float)
    tracer = contourpy.SerialContourGenerator(x, y, logits.astype(float), np.array(False), **_TRACER)
    parts = []
    for points, offsets in zip(*tracer.filled(0, np.inf), strict=True):
        shell, *holes = np.split(np.asarray(points), np.asarray(offsets)[1:-1])
        parts.append(shapely.Polygon(shell, [h for h in holes if shapely.Polygon(h).area > _PINHOLE_PX / zoom**2]))
    # One by one: together, every corner is checked against every part, and a noisy layer has tens of thousands.
    simple = shapely.simplify(np.array(parts, object), SIMPLIFY_PX / zoom)
    return valid(simple[0] if len(simple) == 1 else shapely.MultiPolygon(list(simple)))


def valid(shape: BaseGeometry) -> BaseGeometry:
    return shape if shape.is_valid else shapely.make_valid(shape, method="structure", keep_collapsed=False)


def outline(footprint: Footprint, zoom: float, grid: Grid) -> BaseGeometry:
    """A building's polygon on the ground."""
    corner = [footprint.x + 0.5, footprint.y + 0.5]
    return valid(shapely.transform(traced(footprint.logits), lambda xy: grid.to_metres((xy + corner) / zoom)))
