"""Squares of the sheets at the model's scale, with the vectors burnt on to the same pixels."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from numpy.typing import NDArray
from rasterio.features import rasterize
from shapely.geometry.base import BaseGeometry

from model_core.adaptation.material import Sample, drawn_map
from model_core.frame import PAPER
from pipeline.adaptation.vectors import Vectors
from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.default_grid import utm_zone
from pipeline.cube.store import Layer
from pipeline.grid import LON_LAT, Grid, Region, transformer
from pipeline.scans.warp import SheetReader

Zooms = dict[PlacedSheet, float]  # Of the grid's pixels.
SIDE_PX = 512
_LEAST_PX = 32
_MOST_DRAWS = 2000
_WITH_VECTORS = 3  # Samples, for each that may have none.


@dataclass(frozen=True, eq=False)
class Sampler:
    vectors: Vectors
    grid: Grid
    rng: Generator

    def of_sheets(self, sheets: list[PlacedSheet], zooms: Zooms, count: int, twins: list[PlacedSheet]) -> list[Sample]:
        """The years take turns, and within each its sheets. `twins` is the contemporary edition, if it is wanted."""
        by_year: dict[int, list[Iterator[Sample]]] = {}
        for placed in sheets:
            by_year.setdefault(placed.sheet.year, []).append(self._of_sheet(placed, zooms[placed], twins))
        return list(islice(_in_turns(map(_in_turns, by_year.values())), count))

    def drawn(self, resolution_m: float, count: int) -> list[Sample]:
        """Of a map that has nothing but the vectors, wherever on Earth they are."""
        squares: dict[tuple[Grid, Region], None] = {}
        for centre in self.vectors.spots(np.arange(len(self.vectors)), _MOST_DRAWS, self.rng):
            grid = Grid(utm_zone(*centre), resolution_m)
            point = shapely.Point(transformer(LON_LAT, grid.crs).transform(*centre))
            squares[grid, next(grid.region_of(point.buffer(resolution_m)).cells(SIDE_PX))] = None
        everywhere = np.ones((SIDE_PX, SIDE_PX), bool)
        burnt = ((region, ids) for grid, region in squares if (ids := self._burnt(grid, region)).any())
        return [
            Sample(
                place=_name(region),
                year=None,
                image=drawn_map(ids),
                mapped=everywhere,
                vectors=ids,
                surveyed=everywhere,
            )
            for region, ids in islice(burnt, count)
        ]

    def _of_sheet(self, placed: PlacedSheet, zoom: float, twins: list[PlacedSheet]) -> Iterator[Sample]:
        grid = replace(self.grid, resolution_m=self.grid.resolution_m / zoom)
        numbers = self.vectors.near(placed.ground, grid.crs)
        reach = self.vectors.reach(numbers, grid.crs) if len(numbers) else shapely.Polygon()
        for region in self._regions(placed, grid, numbers):
            if (patch := SheetReader(placed, grid).read(region)).covered.any():
                image = np.where(patch.covered[..., None], patch.pixels, np.uint8(PAPER))
                ids = self._burnt(grid, region)
                surveyed = (_mask([reach], grid, region) > 0) | (ids > 0)
                sample = Sample(
                    place=_name(region),
                    year=placed.sheet.year,
                    image=image,
                    mapped=patch.covered,
                    vectors=ids,
                    surveyed=surveyed,
                )
                yield replace(sample, twin=_mosaic(twins, grid, region, patch.covered))

    def _regions(self, placed: PlacedSheet, grid: Grid, numbers: NDArray[np.intp]) -> Iterator[Region]:
        """In a random order that favours those with vectors. A small sheet is not cut."""
        whole = grid.region_of(placed.ground)
        if max(whole.shape) <= 1.5 * SIDE_PX:
            yield whole
            return
        lon, lat = self.vectors.spots(numbers, _MOST_DRAWS, self.rng).T
        on_vectors = grid.to_pixels(np.column_stack(transformer(LON_LAT, grid.crs).transform(lon, lat)))
        anywhere = self.rng.uniform(whole.edges[:2], whole.edges[2:], (_MOST_DRAWS, 2))
        favoured, others = (
            list(dict.fromkeys(map(tuple, (p // SIDE_PX).astype(int).tolist()))) for p in (on_vectors, anywhere)
        )
        turns = zip_longest(*(favoured[n::_WITH_VECTORS] for n in range(_WITH_VECTORS)), others)
        for x, y in dict.fromkeys(filter(None, chain(*turns))):
            region = Region(0, 0, SIDE_PX, SIDE_PX).moved(x * SIDE_PX, y * SIDE_PX) & whole
            if min(region.shape) >= _LEAST_PX and placed.ground.intersects(grid.outline_of(region)):
                yield region

    def _burnt(self, grid: Grid, region: Region) -> NDArray[np.int32]:
        """What touches is one feature, as it is on a map."""
        ground = grid.outline_of(region).buffer(self.vectors.buffer_m or 0)
        shapes = self.vectors.polygons(self.vectors.near(ground, grid.crs), grid.crs)
        return np.asarray(cv2.connectedComponents(_mask(list(shapes), grid, region))[1], np.int32)


def _in_turns(supplies: Iterable[Iterator[Sample]]) -> Iterator[Sample]:
    """No sample is read before it is asked for."""
    waiting = deque(supplies)
    while waiting:
        if sample := next(supply := waiting.popleft(), None):
            waiting.append(supply)
            yield sample


def _mosaic(
    sheets: list[PlacedSheet], grid: Grid, region: Region, wanted: NDArray[np.bool_]
) -> NDArray[np.uint8] | None:
    """None unless the sheets map nearly all that is wanted."""
    layer = Layer.blank(region)
    for placed in (placed for placed in sheets if placed.ground.intersects(grid.outline_of(region))):
        patch = SheetReader(placed, grid).read(region)
        layer.paint(np.s_[:, :], patch.pixels, 1, patch.covered)
    return layer.pixels if layer.sheets[wanted].mean() > 0.9 else None


def _mask(shapes: list[BaseGeometry], grid: Grid, region: Region) -> NDArray[np.uint8]:
    mask = np.zeros(region.shape, np.uint8)
    if shapes := [shape for shape in shapes if not shape.is_empty]:
        rasterize(shapes, out=mask, transform=grid.transform_of(region))
    return mask


def _name(region: Region) -> str:
    return f"square {region.left // SIDE_PX}, {region.top // SIDE_PX}"
