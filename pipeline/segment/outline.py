"""From a footprint's logits to a polygon on the ground."""

import contourpy
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from model_core.footprint import Footprint
from pipeline.grid import Grid

_SIMPLIFY_PX = 0.3
_PINHOLE_PX = 16


def outline(footprint: Footprint, zoom: float, grid: Grid) -> BaseGeometry:
    """Traced where the logits cross zero, which is finer than a pixel and leaves no staircase."""
    tracer = contourpy.contour_generator(z=footprint.logits, fill_type="OuterOffset")
    parts = []
    for points, offsets in zip(*tracer.filled(0, np.inf), strict=True):
        shell, *holes = np.split(np.asarray(points), np.asarray(offsets)[1:-1])
        parts.append(shapely.Polygon(shell, [hole for hole in holes if shapely.Polygon(hole).area > _PINHOLE_PX]))
    shape = shapely.simplify(parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts), _SIMPLIFY_PX)
    placed = shapely.transform(shape, lambda xy: grid.to_metres((xy + [footprint.x + 0.5, footprint.y + 0.5]) / zoom))
    return placed if placed.is_valid else shapely.make_valid(placed, method="structure", keep_collapsed=False)
