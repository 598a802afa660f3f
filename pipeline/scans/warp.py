"""A sheet's pixels on a grid: reprojected, shifted and clipped in one resampling."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import rasterize
from rasterio.windows import Window

from pipeline.align.placed import PlacedSheet
from pipeline.grid import Grid, Region, transformer
from pipeline.scans.pixels import scan_pixels

_LATTICE_PX = 32  # Positions are computed exactly this far apart, and interpolated between.
_EXACT_PX = 0.01


@dataclass(frozen=True, eq=False)
class Patch:
    """RGB, which goes on beyond the neatline, and where the sheet maps the ground."""

    pixels: NDArray[np.uint8]
    covered: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class SheetReader:
    placed: PlacedSheet
    grid: Grid

    def read(self, region: Region) -> Patch:
        sheet, places = self.placed.sheet, self._lattice(region)
        drawn = (places + self.placed.shift.at(places)).reshape(-1, 2)
        on_sheet = np.stack(transformer(self.grid.crs, sheet.crs).transform(*drawn.T), axis=-1)
        x, y = sheet.placement.to_pixels(on_sheet).T.reshape(2, *places.shape[:2])
        # A scan much finer than the grid is averaged down as it is read, or it would alias.
        reduction = step if (step := min(_slope(x), _slope(y))) > 1.4 else 1
        pad, (width, height) = ceil(2 * reduction), sheet.placement.size_xy
        left, top = (max(int(v.min()) - pad, 0) for v in (x, y))
        right, bottom = min(int(x.max()) + pad + 1, width), min(int(y.max()) + pad + 1, height)
        if left >= right or top >= bottom:
            return Patch(np.full((*region.shape, 3), 255, np.uint8), np.zeros(region.shape, bool))
        shape = max(round((bottom - top) / reduction), 1), max(round((right - left) / reduction), 1)
        scan = scan_pixels(sheet.row.location, sheet.id)
        rgb, opaque = scan.read(Window(left, top, right - left, bottom - top), shape)
        at = np.stack([(x - left) * shape[1] / (right - left), (y - top) * shape[0] / (bottom - top)], axis=-1) - 0.5
        whole_pixels = np.abs((at + 1) % 1 - 0.5).max() < _EXACT_PX and abs(step - 1) < 1e-4
        at, covered = _spread(at, region), self._covered(region)
        if opaque is not None:
            covered &= _remapped(opaque.view(np.uint8), at, cv2.INTER_NEAREST) > 0
        return Patch(_remapped(rgb, at, cv2.INTER_NEAREST if whole_pixels else cv2.INTER_CUBIC), covered)

    def depth(self, region: Region) -> NDArray[np.float32]:
        """About how far each pixel lies inside the sheet's ground, in metres."""
        points, ground = shapely.points(self._lattice(region)), self.placed.ground
        edge = ground.simplify(self.grid.resolution_m / 4).boundary
        return _spread(shapely.distance(points, edge) * np.where(shapely.contains(ground, points), 1, -1), region)

    def _covered(self, region: Region) -> NDArray[np.bool_]:
        if self.placed.ground.contains(self.grid.outline_of(region)):
            return np.ones(region.shape, bool)
        inside = rasterize([self.placed.ground], region.shape, transform=self.grid.transform_of(region), dtype="uint8")
        return np.asarray(inside.view(bool))

    def _lattice(self, region: Region) -> NDArray[np.float64]:
        outer = _ringed(region)
        rows, columns = np.mgrid[outer.top : outer.bottom : _LATTICE_PX, outer.left : outer.right : _LATTICE_PX]
        return self.grid.to_metres(np.stack([columns, rows], axis=-1) + _LATTICE_PX / 2)


def _ringed(region: Region) -> Region:
    """The lattice reaches beyond the region, because resizing does not extrapolate."""
    return region.padded(_LATTICE_PX // 2).snapped(_LATTICE_PX)


def _spread(lattice: NDArray[Any], region: Region) -> NDArray[Any]:
    outer = _ringed(region)
    return cv2.resize(lattice.astype(np.float32), outer.shape[::-1])[region.within(outer)]


def _remapped(image: NDArray[Any], at: NDArray[Any], interpolation: int) -> NDArray[np.uint8]:
    return np.asarray(cv2.remap(image, at, None, interpolation, borderMode=cv2.BORDER_REPLICATE))


def _slope(lattice: NDArray[Any]) -> float:
    """How fast a nearly linear field changes, per grid pixel."""
    return float(np.hypot(lattice[0, 1] - lattice[0, 0], lattice[1, 0] - lattice[0, 0])) / _LATTICE_PX
