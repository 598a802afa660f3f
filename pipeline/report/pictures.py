"""The report's pictures: the map, and strips of one building across editions."""

import base64
from dataclasses import dataclass
from math import ceil
from typing import Any

import cv2
import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.cube.ingest import BLOCK_PX
from pipeline.cube.store import NO_SHEET, WHITE, Cube
from pipeline.grid import Grid, Region

_BACKDROP_PX = 2400
_MAX_BACKDROP_PIXELS = 2e8  # Read from the cube; beyond this the scans would be unreadably small anyway.
_MAX_OUTLINES = 40_000
_STRIP_PX = 132


@dataclass(frozen=True)
class MapView:
    """SVG coordinates are grid pixels from the top left of `region`."""

    cube: Cube
    grid: Grid
    region: Region

    def backdrop(self) -> str | None:
        """The newest edition of each place."""
        height, width = self.region.shape
        if height * width > _MAX_BACKDROP_PIXELS:
            return None
        step = 2 ** max(ceil(np.log2(max(height, width) / _BACKDROP_PX)), 0)
        step, whole = min(step, BLOCK_PX), self.region.snapped(min(step, BLOCK_PX))
        picture = np.full((whole.shape[0] // step, whole.shape[1] // step, 3), WHITE, np.uint8)
        for block in whole.cells(BLOCK_PX):
            part = block & whole
            pixels, empty = np.full((*part.shape, 3), WHITE, np.uint8), np.ones(part.shape, bool)
            for year in reversed(self.cube.years):
                layer = self.cube.read(year, part)
                np.copyto(pixels, layer.pixels, where=empty[..., None])
                empty &= layer.sheets == NO_SHEET
                if empty.mean() < 0.05:
                    break
            rows, columns = (slice(at.start // step, at.stop // step) for at in part.within(whole))
            picture[rows, columns] = cv2.resize(pixels, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        return _data_url(picture)

    def path(self, outlines: gpd.GeoSeries, total: int) -> str:
        """SVG path data. When there are too many buildings in `total` to draw, squares show where they are."""
        if total <= _MAX_OUTLINES:
            return svg_path(outlines.to_numpy(), self.grid, self.region)
        size = ceil(max(self.region.shape) / 300)
        centres = self.grid.to_pixels(shapely.get_coordinates(outlines.centroid)) - self.region.edges[:2]
        return "".join(
            f"M{x} {y}h{size}v{size}h-{size}z" for x, y in np.unique(centres // size, axis=0).astype(int) * size
        )

    def coarse_path(self, shapes: gpd.GeoSeries) -> str:
        """SVG path data with no more detail than a page shows."""
        dot_m = max(self.region.shape) / _BACKDROP_PX * self.grid.resolution_m
        seen = shapes[shapes.area > 4 * dot_m**2].simplify(dot_m / 2, preserve_topology=False)
        return svg_path(seen[~seen.is_empty].to_numpy(), self.grid, self.region)

    def crop(self, year: int, around: BaseGeometry, outline: BaseGeometry | None, context_px: int) -> dict[str, Any]:
        box = self.grid.region_of(around)
        region = self.grid.region_of(around.envelope.centroid).padded(max(box.shape) // 2 + context_px)
        pixels = cv2.resize(self.cube.read(year, region).pixels, (_STRIP_PX, _STRIP_PX), interpolation=cv2.INTER_CUBIC)
        path = svg_path([outline or around], self.grid, region)
        return {"image": _data_url(pixels), "path": path, "size": region.shape[1]}


def svg_path(outlines: Any, grid: Grid, region: Region) -> str:
    rings = shapely.get_rings(shapely.get_parts(outlines))
    points = (grid.to_pixels(shapely.get_coordinates(ring)[:-1]) - region.edges[:2] for ring in rings)
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.tolist()) + "z" for ring in points)


def _data_url(rgb: NDArray[Any]) -> str:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
