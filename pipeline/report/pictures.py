"""The report's pictures: the map, and strips of one building across editions."""

import base64
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.cube.store import NO_SHEET, WHITE, Cube, Layer
from pipeline.errors import DamagedCube
from pipeline.grid import Grid, Region
from pipeline.storage.location import Location

_BACKDROP_PX = 2400
_STRIP_PX = 132


@dataclass(frozen=True)
class MapView:
    """SVG coordinates are grid pixels from the top left of `region`."""

    cube_path: Location
    grid: Grid
    region: Region

    @cached_property
    def cube(self) -> Cube:
        return Cube(self.cube_path)

    def backdrop(self) -> str:
        """The newest edition of each place."""
        levels = [1, *self.cube.levels]
        level = next((own for own in levels if max(self.region.shape) / own <= 2 * _BACKDROP_PX), levels[-1])
        cube, region = Cube(self.cube_path, level=level), self.region.reduced(level)
        picture, empty = np.full((*region.shape, 3), WHITE, np.uint8), np.ones(region.shape, bool)
        for year in reversed(cube.years):
            layer = _readable(cube, year, region)
            cv2.copyTo(layer.pixels, empty.view(np.uint8), picture)
            empty &= layer.sheets == NO_SHEET
            if empty.mean() < 0.01:
                break
        shrink = min(_BACKDROP_PX / max(region.shape), 1)
        size = [max(round(side * shrink), 1) for side in region.shape[::-1]]
        return _data_url(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))

    def path(self, outlines: gpd.GeoSeries) -> str:
        return svg_path(outlines.dropna().to_numpy(), self.grid, self.region)

    def coarse_path(self, shapes: gpd.GeoSeries) -> str:
        """SVG path data with no more detail than a page shows."""
        dot_m = max(self.region.shape) / _BACKDROP_PX * self.grid.resolution_m
        seen = shapes[shapes.area > 4 * dot_m**2].simplify(dot_m / 2, preserve_topology=False)
        return svg_path(seen[~seen.is_empty].to_numpy(), self.grid, self.region)

    def crop(self, year: int, around: BaseGeometry, outline: BaseGeometry | None, context_px: int) -> dict[str, Any]:
        box = self.grid.region_of(around)
        region = self.grid.region_of(around.envelope.centroid).padded(max(box.shape) // 2 + context_px)
        pixels = cv2.resize(
            _readable(self.cube, year, region).pixels, (_STRIP_PX, _STRIP_PX), interpolation=cv2.INTER_CUBIC
        )
        path = svg_path([outline or around], self.grid, region)
        return {"image": _data_url(pixels), "path": path, "size": region.shape[1]}


def _readable(cube: Cube, year: int, region: Region) -> Layer:
    """The stages that need the pixels have reported any damage, and the page is there to show that."""
    try:
        return cube.read(year, region)
    except DamagedCube:
        return Layer.blank(region)


def svg_path(outlines: Any, grid: Grid, region: Region) -> str:
    rings = shapely.get_rings(shapely.get_parts(outlines))
    points = (grid.to_pixels(shapely.get_coordinates(ring)[:-1]) - region.edges[:2] for ring in rings)
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.tolist()) + "z" for ring in points)


def _data_url(rgb: NDArray[Any]) -> str:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
