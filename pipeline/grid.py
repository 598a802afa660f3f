"""The one pixel grid of a run. It hangs on the origin of its CRS, so a pixel's address never changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import ceil, floor
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import Transformer
from shapely.geometry.base import BaseGeometry

from pipeline.errors import BadSettings

LON_LAT = "EPSG:4326"
LonLatBox = tuple[float, float, float, float]


@dataclass(frozen=True, order=True, slots=True)
class Region:
    """Pixels `left <= column < right` and `top <= row < bottom`. Rows grow southwards."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def edges(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.right, self.bottom

    def __bool__(self) -> bool:
        return bool(min(self.shape) > 0)

    def __and__(self, other: Region) -> Region:
        lefts, tops, rights, bottoms = zip(self.edges, other.edges, strict=True)
        return Region(max(lefts), max(tops), min(rights), min(bottoms))

    def __or__(self, other: Region) -> Region:
        lefts, tops, rights, bottoms = zip(self.edges, other.edges, strict=True)
        return Region(min(lefts), min(tops), max(rights), max(bottoms))

    def padded(self, px: int) -> Region:
        return Region(self.left - px, self.top - px, self.right + px, self.bottom + px)

    def moved(self, right: int, down: int) -> Region:
        return Region(self.left + right, self.top + down, self.right + right, self.bottom + down)

    def snapped(self, size: int) -> Region:
        """Grown to whole cells."""
        return Region(*(e // size * size for e in self.edges[:2]), *(-(-e // size) * size for e in self.edges[2:]))

    def reduced(self, factor: int) -> Region:
        """The same ground, in pixels that are so many times as large."""
        return Region(*(edge // factor for edge in self.snapped(factor).edges))

    def cells(self, size: int) -> Iterator[Region]:
        """The squares of the global grid of this size that hold any of these pixels."""
        whole = self.snapped(size)
        for top, left in product(range(whole.top, whole.bottom, size), range(whole.left, whole.right, size)):
            yield Region(left, top, left + size, top + size)

    def within(self, outer: Region) -> tuple[slice, slice]:
        """Where these pixels lie in an array of `outer`."""
        return slice(self.top - outer.top, self.bottom - outer.top), slice(
            self.left - outer.left, self.right - outer.left
        )


@dataclass(frozen=True)
class Grid:
    crs: str
    resolution_m: float

    def to_metres(self, pixels_xy: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(pixels_xy * np.array([self.resolution_m, -self.resolution_m]))

    def to_pixels(self, metres_xy: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(metres_xy / np.array([self.resolution_m, -self.resolution_m]))

    def region_of(self, shape: BaseGeometry) -> Region:
        west, south, east, north = np.array(shape.bounds) / self.resolution_m
        return Region(floor(west), floor(-north), ceil(east), ceil(-south))

    def transform_of(self, region: Region) -> Affine:
        """From the pixels of an array of `region` to metres."""
        return Affine.scale(self.resolution_m, -self.resolution_m) @ Affine.translation(region.left, region.top)

    def outline_of(self, region: Region) -> shapely.Polygon:
        return shapely.box(*(px * self.resolution_m for px in (region.left, -region.bottom, region.right, -region.top)))


@cache
def transformer(source_crs: str, target_crs: str) -> Transformer:
    return Transformer.from_crs(source_crs, target_crs, always_xy=True)


def reprojected(shape: BaseGeometry, source_crs: str, target_crs: str) -> BaseGeometry:
    """With points added along the edges, which bend."""
    dense = shapely.segmentize(shape, shape.length / 64) if shape.length else shape
    return shapely.transform(dense, transformer(source_crs, target_crs).transform, interleaved=False)


def checked_box(box: LonLatBox) -> LonLatBox:
    west, south, east, north = box
    typed = " ".join(f"{edge:.10g}" for edge in (box[:2] if box[:2] == box[2:] else box))
    if not (np.abs(box) <= [180, 90, 180, 90]).all():
        raise BadSettings(f"{typed}: not longitude and latitude. Give WGS 84 degrees, longitude first.")
    if west > east or south > north:
        raise BadSettings(f"{typed}: the box's edges are out of order. Give west, south, east, north.")
    return box


def box_on_ground(box: LonLatBox, mapped_bounds: NDArray[np.float64], crs: str) -> BaseGeometry:
    """A box or point in `crs`, cut to the mapped ground's surroundings: a projection holds only so much."""
    west, south, east, north = transformer(crs, LON_LAT).transform_bounds(*mapped_bounds)
    spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
    around = shapely.union_all([shapely.box(a - 0.01, south - 0.01, b + 0.01, north + 0.01) for a, b in spans])
    corners = shapely.MultiPoint([box[:2], box[2:]])
    near = (corners.envelope if corners.envelope.area else corners.convex_hull) & around
    return shapely.union_all([reprojected(part, LON_LAT, crs) for part in shapely.get_parts(near)])
